"""Encoding each frame once all its tiles are there, with the source's sound in between."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from surenet.errors import InputError
from surenet.io import copying
from surenet.io.boxes import Box
from surenet.io.image import Request, Store
from surenet.io.lazy import are_large
from surenet.io.raw import RawStore
from surenet.io.units import SECONDS
from surenet.io.video import codecs
from surenet.io.video.colour import FULL_RANGE, Coding
from surenet.io.video.decoding import RECORD, Native, is_cover, main_stream, opened

_CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".avi": "avi"}
_USUAL_RATE = 25


@contextmanager
def create(path: Path, request: Request) -> Iterator[list[Store]]:
    (image,), kind = request.like.images, _CONTAINERS[path.suffix.lower()]
    native = request.native or _described(request)
    with ExitStack() as stack:
        source = stack.enter_context(opened(request.like.path)) if request.native else None
        options = {"movflags": "use_metadata_tags"} if kind in ("mp4", "mov") else {}
        output = av.open(f"file:{path.absolute()}", "w", kind, container_options=options)
        stack.callback(_abandon, output)
        with _refusals():
            writer = _Writer(output, source, native, request)
        folder = Path(tempfile.mkdtemp(dir=path.parent)) if are_large([image.data]) else None
        yield [_Waiting(writer, image.data.shape[1:], request.dtypes[0], folder)]
        with _refusals():
            writer.finish()


def _abandon(output: Any) -> None:
    with suppress(av.FFmpegError):
        output.close()


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except OSError:
        raise
    except (av.FFmpegError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"this container cannot hold the video or its sound ({cause}); write a .mkv"
        ) from error


def _described(request: Request) -> Native:
    """A lossless video for a stack of another format."""
    (image,), (dtype,) = request.like.images, request.dtypes
    shape, axes = image.data.shape, image.axes or "TYX"
    if (
        len(axes) != len(shape)
        or axes[1:] not in ("YX", "YXS")
        or shape[3:] not in ((), (3,), (4,))
    ):
        raise InputError(f"a video cannot hold shape {shape} with axes {axes}; write a .tif")
    coding = Coding("gbr" if shape[3:] else "gray", 8 * dtype.itemsize, shape[3:] == (4,))
    unit = SECONDS.get(image.calibration.get("units", {}).get("T"), 0)
    if interval := image.calibration.get("frame_interval", 0) * unit:
        # Matroska counts in milliseconds.
        step = max(Fraction(interval).limit_denominator(60000), Fraction(1, 1000))
    else:
        step = Fraction(1, _USUAL_RATE)
    if not math.isclose(step, interval, rel_tol=1e-3):
        request.warnings.append(f"it is written at {float(1 / step):g} frames a second")
    request.drop_all_but("frame_interval", "units", "axes")
    times, tags = np.arange(shape[0] + 1) * step.numerator, {"color_range": FULL_RANGE}
    return Native(coding, times, Fraction(1, step.denominator), 1 / step, times[:1], True, tags)


class _Writer:
    """Takes frames in their order."""

    def __init__(self, output: Any, source: Any, native: Native, request: Request) -> None:
        self.output, self.native, self.count = output, native, 0
        old = main_stream(source) if source else None
        size = request.like.images[0].data.shape[1:3]
        qp = 0 if native.lossless else codecs.quantiser(request.error)
        encoder = codecs.choose(output, old and old.codec_context, native.coding, size, qp)
        # AVI has a slot for every tick of its clock, so that must tick once for each frame.
        self.clock = 1 / native.rate if output.format.name == "avi" else native.time_base
        if len(np.unique(self._ticks(native.times[:-1]))) < len(native.times) - 1:
            raise InputError("AVI cannot hold its uneven frame times; write a .mkv")
        self.stream = output.add_stream(encoder.name, native.rate, encoder.options)
        context = self.stream.codec_context
        (context.height, context.width), context.pix_fmt = size, encoder.pixel_format
        self.stream.time_base = context.time_base = self.clock
        self.tags = native.tags | (
            {"color_range": FULL_RANGE} if "yuvj" in str(old and old.format) else {}
        )
        if native.coding.model == "gbr":
            self.tags["colorspace"] = 0
        for name, value in self.tags.items():
            setattr(context, name, value)
        if encoder.name == "libx265" and output.format.name != "matroska":
            context.codec_tag = "hvc1"  # Apple's players take no other.
        self.copies: dict[int, Any] = {}
        self.packets: Iterator[Any] = iter(())
        if source:
            self._copy_from(source, old, request)
        output.metadata[RECORD] = request.provenance or request.history
        output.start_encoding()

    def _copy_from(self, source: Any, old: Any, request: Request) -> None:
        output, context = self.output, self.stream.codec_context
        output.metadata.update(copying.video_tags(source.metadata, RECORD))
        self.stream.metadata.update(copying.video_tags(old.metadata))
        if old.sample_aspect_ratio:
            context.sample_aspect_ratio = old.sample_aspect_ratio
        context.field_order = old.codec_context.field_order
        self.stream.set_display_matrix(self.native.display)
        output.set_chapters(source.chapters())
        request.dropped += ["HDR mastering data"] * self.native.hdr
        if output.format.name == "avi":
            request.dropped += ["rotation"] * bool(self.native.display)
            if source.format.name != "avi":
                request.dropped.append("exact frame times and colour tags")
        for stream in source.streams:
            codec = stream.codec_context and stream.codec_context.codec.canonical_name
            if stream.type == "audio" or (
                stream.type == "subtitle" and codec in output.supported_codecs
            ):
                copy = self.copies[stream.index] = output.add_stream_from_template(stream)
                copy.metadata.update(copying.video_tags(stream.metadata))
                copy.disposition = stream.disposition
            elif stream.type != "video":
                request.dropped.append(f"{stream.type} tracks")
            elif is_cover(stream):
                request.dropped.append("cover art")
        if self.copies:
            self.packets = source.demux([source.streams[index] for index in self.copies])

    def _ticks(self, times: np.ndarray) -> np.ndarray:
        return np.rint(times * float(self.native.time_base / self.clock)).astype(np.int64)

    def add(self, values: np.ndarray) -> None:
        frame = self.native.coding.frame(values)
        for name, value in self.tags.items():
            setattr(frame, name, value)
        start, end = self._ticks(self.native.times[self.count : self.count + 2]).tolist()
        frame.pts, frame.duration, frame.time_base = start, end - start, self.clock
        self.count += 1
        with _refusals():
            self._mux(self.stream.encode(frame))

    def finish(self) -> None:
        self._mux(self.stream.encode(None))
        self._copy_until(math.inf)
        self.output.close()

    def _mux(self, packets: list[Any]) -> None:
        for packet in packets:
            self._copy_until(packet.pts * packet.time_base)
            if not packet.duration:  # The container would cut the last frame short.
                packet.duration = int(self._ticks(np.diff(self.native.times[-2:]))[0])
            self.output.mux(packet)

    def _copy_until(self, seconds: float) -> None:
        for packet in self.packets:
            if packet.size:
                late = (packet.dts or packet.pts or 0) * packet.time_base >= seconds
                packet.stream = self.copies[packet.stream.index]
                self.output.mux(packet)
                if late:
                    return


class _Waiting:
    """The frames that still lack a tile, or follow one that does. Large ones wait in ``folder``."""

    def __init__(
        self, writer: _Writer, shape: tuple[int, ...], dtype: np.dtype, folder: Path | None
    ) -> None:
        self.writer, self.shape, self.dtype, self.folder = writer, shape, dtype, folder
        self.frames: dict[int, np.ndarray | RawStore] = {}
        self.missing: dict[int, int] = {}

    def __setitem__(self, box: Box, block: np.ndarray) -> None:
        for index, part in enumerate(block, box[0].start):
            if index not in self.frames:
                self.missing[index] = math.prod(self.shape)
                self.frames[index] = (
                    RawStore(self.folder / str(index), self.shape, self.dtype)
                    if self.folder
                    else np.empty(self.shape, self.dtype)
                )
            self.frames[index][box[1:]] = part
            self.missing[index] -= part.size
            while self.missing.get(self.writer.count) == 0:
                del self.missing[self.writer.count]
                frame = self.frames.pop(self.writer.count)
                self.writer.add(frame[...])
                if isinstance(frame, RawStore):
                    frame.path.unlink()
