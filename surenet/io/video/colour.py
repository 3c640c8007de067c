"""From a video frame to RGB or grey values and back, with nothing lost on the way.

FFmpeg's own conversion rounds, blurs the chroma, and clips what lies outside RGB's range, as noise
in the shadows does. So YCbCr becomes unclipped floats here, by the matrices of ITU-T H.273. A
subsampled chroma value is repeated over its pixels, and their mean gives it back.
"""

from dataclasses import dataclass
from typing import Any

import av
import numpy as np

from surenet.errors import InputError

FULL_RANGE = 2
# The weights of red and blue in luma, by a stream's matrix code. Untagged video is BT.601.
_WEIGHTS = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593)}
_BT_601 = (0.299, 0.114)
_SUBSAMPLING = {(1, 1): 444, (1, 2): 422, (2, 2): 420, (2, 1): 440, (1, 4): 411, (4, 4): 410}


@dataclass(frozen=True)
class Coding:
    """How a video stores its pixels. ``codes`` are those numbers, as (row, column, component).

    Attributes:
        model: "gray", "gbr" or "yuv", as FFmpeg's planar formats begin.
        cell: The rows and columns that share a chroma value.
        neutral: Whether a YCbCr video has no colour at all, and so counts as grey.
    """

    model: str
    bits: int = 8
    alpha: bool = False
    cell: tuple[int, int] = (1, 1)
    matrix: int = 2
    full: bool = True
    neutral: bool = False

    @classmethod
    def of(cls, frame: Any) -> "Coding":
        format = frame.format
        bits, alpha = format.components[0].bits, any(c.is_alpha for c in format.components)
        if format.has_palette:
            palette = frame.to_ndarray()[1][:, 1:]
            return cls("gray" if (palette == palette[:, :1]).all() else "gbr")
        if format.is_bayer or bits == 1 or "f16" in format.name or bits > 16:
            raise InputError(
                f"video of {format.name} pixels is not read; save its frames for --sequence: "
                "ffmpeg -i INPUT FOLDER/%05d.tif"
            )
        if format.is_rgb or len(format.components) == 2:
            return cls("gbr", max(bits, 8), alpha)
        if len(format.components) == 1:
            return cls("gray", bits)
        cell = 64 // format.chroma_height(64), 64 // format.chroma_width(64)
        full = frame.color_range == FULL_RANGE or format.name.startswith("yuvj")
        return cls("yuv", bits, alpha, cell, frame.colorspace, full)

    @property
    def planar(self) -> str:
        """The name of the pixel format that has a plane for each component."""
        cell = _SUBSAMPLING[self.cell] if self.model == "yuv" else ""
        name = "gray" if self.model == "gray" else f"{self.model}{'a' * self.alpha}{cell}p"
        return name + (f"{self.bits}le" if self.bits > 8 else "")

    @property
    def code_type(self) -> np.dtype:
        return np.dtype("u1" if self.bits == 8 else "<u2")

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float32) if self.model == "yuv" else self.code_type

    @property
    def samples(self) -> tuple[int, ...]:
        """The length of the values' colour axis, if they have one."""
        return () if self.model == "gray" or self.neutral else (3 + self.alpha,)

    def is_neutral(self, frame: Any) -> bool:
        if self.model != "yuv" or self.alpha:
            return False
        return all((plane == 2 ** (self.bits - 1)).all() for plane in self._planes(frame)[1:])

    def codes(self, frame: Any) -> np.ndarray:
        if frame.format.has_palette:
            indices, palette = frame.to_ndarray()
            return palette[:, [1] if self.model == "gray" else [2, 3, 1]][indices]
        planes = self._planes(frame)
        if self.model == "yuv":
            for at in 1, 2:
                repeated = planes[at].repeat(self.cell[0], 0).repeat(self.cell[1], 1)
                planes[at] = repeated[: frame.height, : frame.width]
        return np.stack(planes, -1)

    def values(self, codes: np.ndarray) -> np.ndarray:
        """RGB or grey, in which white is the greatest code."""
        values = codes.astype(self.dtype)
        if self.model != "gray":
            matrix, offset = self._from_rgb()
            rgb = (codes[..., :3] - offset) @ np.linalg.inv(matrix).T
            values[..., :3] = rgb if self.model == "yuv" else np.rint(rgb)
        return values if self.samples else values[..., 0]

    def frame(self, values: np.ndarray) -> Any:
        """The frame, in the ``planar`` format, that holds these values."""
        codes = np.atleast_3d(values).astype(np.float32)
        if self.model != "gray":
            codes = codes.repeat(3, -1) if self.neutral else codes
            matrix, offset = self._from_rgb()
            codes[..., :3] = codes[..., :3] @ matrix.T + offset
        frame = av.VideoFrame(values.shape[1], values.shape[0], self.planar)
        for at, target in enumerate(self._planes(frame)):
            plane = codes[..., at]
            if plane.shape != target.shape:
                lacking = np.multiply(target.shape, self.cell) - plane.shape
                plane = np.pad(plane, [(0, n) for n in lacking], "edge")
                plane = plane.reshape(len(target), self.cell[0], -1, self.cell[1]).mean((1, 3))
            target[...] = np.rint(plane).clip(0, 2**self.bits - 1)
        return frame

    def _from_rgb(self) -> tuple[np.ndarray, np.ndarray]:
        """codes = matrix @ rgb + offset."""
        if self.model == "gbr":
            return np.eye(3)[[1, 2, 0]], np.zeros(3)
        red, blue = _WEIGHTS.get(self.matrix, _BT_601)
        luma = np.array([red, 1 - red - blue, blue])
        cb, cr = (np.eye(3)[2] - luma) / (2 - 2 * blue), (np.eye(3)[0] - luma) / (2 - 2 * red)
        step = 2 ** (self.bits - 8)
        spans = np.ones(3) if self.full else np.array([219, 224, 224]) * step / (2**self.bits - 1)
        black = 0 if self.full else 16
        return spans[:, None] * [luma, cb, cr], step * np.array([black, 128.0, 128.0])

    def _planes(self, frame: Any) -> list[np.ndarray]:
        if frame.format.name.replace("yuvj", "yuv") != self.planar:
            frame = frame.reformat(format=self.planar)
        rows = [np.frombuffer(p, self.code_type).reshape(p.height, -1) for p in frame.planes]
        return [own[:, : plane.width] for own, plane in zip(rows, frame.planes, strict=True)]
