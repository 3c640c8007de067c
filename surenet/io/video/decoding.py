"""A video as an array of frames, decoded as they are asked for."""

import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np

from surenet.errors import InputError
from surenet.io.boxes import Box, box_shape
from surenet.io.failures import DAMAGED, check_declared
from surenet.io.image import Image, ImageFile
from surenet.io.lazy import LazyArray, file_stamp
from surenet.io.spill import SPILL
from surenet.io.video.colour import Coding

RECORD = "encoded_by"
"""The tag for the provenance: all four containers have it, and it is not the user's text."""
COLOUR_TAGS = ("color_range", "colorspace", "color_primaries", "color_trc")
_HDR = ("MASTERING_DISPLAY", "CONTENT_LIGHT", "DYNAMIC_HDR", "DOVI")
# A playlist with a video's suffix would make FFmpeg open whatever it names.
_ONLY_THIS_FILE = {"format_whitelist": "mov,matroska,avi", "protocol_whitelist": "file"}


@dataclass(frozen=True)
class Native:
    """What one pass through a video finds.

    Attributes:
        times: When each frame is shown, and then when the last ends, in units of ``time_base``.
        starts: The frames at which decoding can begin.
        tags: The ``COLOUR_TAGS``.
        display: The matrix by which a player turns the picture, if any.
    """

    coding: Coding
    times: np.ndarray
    time_base: Fraction
    rate: Fraction
    starts: np.ndarray
    lossless: bool
    tags: dict[str, int]
    display: list[int] | None = None
    hdr: bool = False


def opened(path: Path) -> Any:
    name = f"file:{path.absolute()}"
    return av.open(name, container_options=_ONLY_THIS_FILE, metadata_errors="replace")


def is_cover(stream: Any) -> bool:
    return bool(stream.disposition & av.stream.Disposition.attached_pic)


def main_stream(container: Any) -> Any:
    for stream in container.streams.video:
        if not is_cover(stream):
            if stream.codec_context is None:
                raise InputError("its codec is not read; export it as H.264, ProRes or FFV1")
            return stream
    raise InputError("it holds no video; give a file with pictures")


def read(path: Path) -> ImageFile:
    with opened(path) as container:
        stream = main_stream(container)
        native, size = _scan(container, stream)
        tags = {key.lower(): value for key, value in container.metadata.items()}
        others = sum(not is_cover(each) for each in container.streams.video) - 1
        names = ["sound"] * bool(container.streams.audio) + ["the video's tags and frame times"]
    shape = (len(native.times) - 1, *size, *native.coding.samples)
    check_declared(shape, native.coding.dtype)
    interval = float(np.median(np.diff(native.times)) * native.time_base)
    calibration = {"frame_interval": interval, "units": {"T": "s"}}
    image = Image(Frames(path, shape, native), "TYXS"[: len(shape)], path.stem, calibration)
    file = ImageFile(path, "video", [image], native=native, native_names=names)
    file.record = tags.get(RECORD, "")
    file.skipped = ["only the first of its video tracks is denoised and kept"] * bool(others)
    return file


def _scan(container: Any, stream: Any) -> tuple[Native, tuple[int, int]]:
    """Decode everything once. No header tells how many frames there are, or if all are sound."""
    context = stream.codec_context
    context.options = {"export_side_data": "venc_params"}
    stamps: list[Any] = []
    first, starts, neutral, duration = None, [0], True, 0
    begin = end = 0.0  # Of all tracks. Sound may begin before zero.
    for packet in container.demux():
        if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
            begin = min(begin, float(stamp * packet.time_base))
            end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index != stream.index:
            continue
        frames = packet.decode()
        if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
            raise InputError(f"it is damaged near frame {len(stamps) + 1}; {DAMAGED}")
        for frame in frames:
            if first is None:
                first, coding = frame, Coding.of(frame)
            if str(frame.format) != str(first.format):
                raise InputError(
                    f"its size or colour format changes at frame {len(stamps) + 1}; split it there"
                )
            starts += [len(stamps)] * frame.key_frame
            stamps.append(frame.pts)
            neutral, duration = neutral and coding.is_neutral(frame), frame.duration
    rate = stream.guessed_rate or stream.average_rate or Fraction(25)
    declared = (container.duration or 0) / av.time_base
    if container.format.name == "avi":  # FFmpeg shortens the duration to what is left of the file.
        declared = float(stream.frames * stream.time_base)
    if first is None or end - begin < 0.98 * declared - 2 / rate:
        raise InputError(f"truncated: it ends after {end:.3g} of {declared:.3g} s; {DAMAGED}")

    step = max(1, round(1 / (rate * stream.time_base)))
    # AVI has no times of its own for frames that are stored out of order.
    if None in stamps or len(set(stamps)) < len(stamps):
        stamps, starts = [at * step for at in range(len(stamps))], [0]
    elif stamps != sorted(stamps):
        stamps, starts = sorted(stamps), [0]
    side = {kind.name: data for kind, data in first.side_data.items()}
    display = side.get("DISPLAYMATRIX")
    native = Native(
        replace(coding, neutral=neutral),
        np.array([*stamps, stamps[-1] + (duration or step)]),
        Fraction(stream.time_base),
        Fraction(rate),
        np.unique(starts),
        _is_lossless(context, side),
        {name: int(getattr(first, name)) for name in COLOUR_TAGS},
        None if display is None else np.frombuffer(display, np.int32).tolist(),
        any(name.startswith(_HDR) for name in side),
    )
    return native, (first.height, first.width)


def _is_lossless(context: Any, side: dict[str, Any]) -> bool:
    if parameters := side.get("VIDEO_ENC_PARAMS"):  # H.264 and VP9 are, at a quantiser of 0.
        return context.name in ("h264", "vp9") and parameters.qp == 0
    if context.name == "hevc":  # x265 lists its settings in the stream.
        notes = bytes(side.get("SEI_UNREGISTERED") or b"") + (context.extradata or b"")
        return b" lossless" in notes
    return bool(context.codec.lossless)


class Frames(LazyArray):
    """Decoded frames wait in the spill file, because every tile of a frame needs it again."""

    def __init__(self, path: Path, shape: tuple[int, ...], native: Native) -> None:
        super().__init__(path, "video", shape, native.coding.dtype)
        self.native, self.stamp = native, file_stamp(path)

    def read(self, box: Box) -> np.ndarray:
        block = np.empty(box_shape(box), self.dtype)
        for at, index in enumerate(range(box[0].start, box[0].stop)):
            decode = partial(_PLAYER.codes, self, index)
            components = 1 if self.native.coding.model == "gray" else 3 + self.native.coding.alpha
            part = (*box[1:3], slice(0, components))
            codes = SPILL.read((self.path, self.stamp, index), decode, part)
            values = self.native.coding.values(codes)
            block[at] = values[..., box[3]] if values.ndim == 3 else values
        return block

    def from_frame(self, start: int) -> Iterator[Any]:
        """The frames from one of the ``starts`` on."""
        with opened(self.path) as container:
            stream = main_stream(container)
            if start:
                container.seek(int(self.native.times[start]), stream=stream)
                frames = container.decode(stream)
                frame = next((f for f in frames if f.pts >= self.native.times[start]), None)
                if frame and frame.pts == self.native.times[start]:
                    yield frame
                    yield from frames
                    return
        with opened(self.path) as container:  # A file without an index cannot be sought in.
            frames = enumerate(container.decode(main_stream(container)))
            yield from (frame for index, frame in frames if index >= start)


class _Player:
    """The one decoder that stays open, since most reads go on where the last one ended."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._key: Any = None
        self._frames: Iterator[Any] = iter(())
        self._next = 0

    def codes(self, video: Frames, index: int) -> np.ndarray:
        starts = video.native.starts
        start = int(starts[np.searchsorted(starts, index, "right") - 1])
        with self._lock:
            key = video.path, video.stamp, os.getpid()
            if key != self._key or not start <= self._next <= index:
                self._frames, self._next = video.from_frame(start), start
            self._key = None  # Until the frame is there, so that a failure starts afresh.
            for _ in range(self._next, index + 1):
                frame = next(self._frames)
            if index + 1 < video.shape[0]:
                self._key, self._next = key, index + 1
            else:
                self._frames = iter(())  # This closes the file, which Windows could not replace.
            return video.native.coding.codes(frame)


_PLAYER = _Player()
