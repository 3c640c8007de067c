"""From a file to a file: what the command does for each input."""

import copy
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from surenet import __version__, io
from surenet.api import freshness, rounding
from surenet.defects.labels import label_planes
from surenet.errors import InputError, SurenetWarning
from surenet.io.lazy import Either
from surenet.noise import VarianceMap
from surenet.pipeline import cluster
from surenet.pipeline.assessment import report_of
from surenet.pipeline.error_map import error_run
from surenet.pipeline.options import PATTERNS, Options
from surenet.pipeline.planes import Planes
from surenet.pipeline.provenance import provenance
from surenet.pipeline.run import Progress, Run
from surenet.pipeline.summary import Report
from surenet.report.rows import Figures
from surenet.utils.atomic import Batch, check_apart, check_free, writing
from surenet.utils.devices import own_defaults
from surenet.utils.tiling import Tile

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Source:
    """An input, and what is said of it beside its own labels. See ``denoise_file``.

    ``variances`` is a file with a variance map for each image of the input. ``series`` has the
    files of a DICOM volume, of which ``path`` is one.
    """

    path: PathLike
    axes: str | None = None
    sequence: bool = False
    channel_axis: int | None = None
    mask: Any = None
    variances: Path | None = None
    series: tuple[Path, ...] = ()

    def read(self) -> io.ImageFile:
        if self.series:
            return io.read_series(list(self.series))
        return io.read_sequence(self.path) if self.sequence else io.read(self.path)


@dataclass(frozen=True)
class Outputs:
    """The files that one input gives, and how they are written. See ``denoise_file``."""

    target: PathLike
    dtype: DTypeLike | None = None
    overwrite: bool = False
    report: PathLike | None = None
    residual: PathLike | None = None
    error_map: PathLike | None = None

    def check(self, file: io.ImageFile, others: list[Path]) -> None:
        """Refuse paths that are taken, that clash, or whose formats cannot hold the results."""
        floats = [path for path in (self.residual, self.error_map) if path]
        extras = [Path(self.report)] if self.report else []
        extras += [path for name in floats for path in _files_of(name, file)]
        own, results = file.frames or [file.path], _files_of(self.target, file)
        check_apart([*own, *file.parts, *others], extras)
        # A result alone may take the place of its own source, with ``overwrite``.
        replaced = {*map(os.path.realpath, own)} & {*map(os.path.realpath, results)}
        if file.frames and not _is_for_frames(self.target, file):
            replaced = set()
        kept = [p for p in (*own, *file.parts, *others) if os.path.realpath(p) not in replaced]
        check_apart(kept, [*results, *extras])
        for path, dtype in (self.target, self.dtype), *((path, "f4") for path in floats):
            # A folder for frames may exist. Its files are checked when it is opened.
            check_free(Path(path), self.overwrite or _is_for_frames(path, file))
            if not _is_for_frames(path, file):
                io.check_output(Path(path), file, dtype, self.overwrite)
        if self.report:
            check_free(Path(self.report), self.overwrite)


def denoise_file(
    source: PathLike,
    target: PathLike,
    *,
    axes: str | None = None,
    channel_axis: int | None = None,
    mask: Any = None,
    dtype: DTypeLike | None = None,
    overwrite: bool = False,
    report: PathLike | None = None,
    residual: PathLike | None = None,
    error_map: PathLike | None = None,
    sequence: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Report:
    """Denoise a file as the command does, keeping its metadata. A large file is streamed.

    Args:
        source, target: The input and the output. Their suffixes name their formats.
        axes, channel_axis: As for ``denoise``, in place of the file's own axes.
        mask: As for ``denoise``, or the path of an image that is not zero where pixels are to stay
            unchanged. It adds to the pixels that the file itself marks.
        dtype: The output's type. By default it is the input's, or a float where rounding would
            lose much of the gain.
        overwrite: Replace files that exist.
        report: Where to write an HTML page about the result.
        residual: Where to write what was removed, as floats.
        error_map: Where to write each pixel's estimated rms error, as floats.
        sequence: Take the folder ``source`` as one movie, whose frames are its images in the order
            of their numbers. ``target`` is then one file, or a folder for frames of the same names.
        progress: Called with the tiles done and the tiles in all, for each image of the file.
        options: Those of ``denoise`` that say how to denoise, such as ``sigma`` or ``model``.
            ``stack`` is "off" by default for ``.mrcs``, and ``mosaic`` follows the file's label.

    Returns:
        The report. Where the file holds several images it is the first one's, with the warnings
        of all.
    """
    outputs = Outputs(target, dtype, overwrite, report, residual, error_map)
    options["stack"] = options.get("stack") or default_stack(source)
    options["noise"], variances = split_variances(options.get("noise"))
    mask = io.MaskFile.read(mask) if isinstance(mask, str | os.PathLike) else mask
    given = Source(source, axes, sequence, channel_axis, mask, variances)
    results = process(given.read(), given, outputs, Options(**options), progress)
    reports = [own for _, own in results]
    messages = list(dict.fromkeys(message for own in reports for message in own.warnings))
    for message in messages:
        warnings.warn(f"{source}: {message}", SurenetWarning, stacklevel=2)
    return replace(reports[0], warnings=messages)


def default_stack(source: PathLike) -> str:
    """An .mrcs file holds particles, whose averages are valid only if they stay independent."""
    return "off" if Path(source).suffix.lower() == ".mrcs" else "auto"


def split_variances(noise: Any) -> tuple[Any, Path | None]:
    """The option ``noise`` and None, or else None and the file of variance maps that it names.

    Such a file may have a map for each image of the input, so it is not one noise model.
    """
    found = isinstance(noise, str) and re.fullmatch(f"{VarianceMap.kind}:file=(.+)", noise.strip())
    return (None, Path(found[1]).expanduser()) if found else (noise, None)


def mosaic_of(image: io.Image, stated: str = "auto") -> str:
    """The ``mosaic`` option for an image: what is stated, or else the file's label."""
    if stated != "auto" or image.mosaic is None:
        return stated
    if image.mosaic not in PATTERNS:
        raise InputError(
            "its colour filters are not a Bayer pattern (X-Trans is not); demosaic it first"
        )
    return image.mosaic


@own_defaults()
def process(
    file: io.ImageFile,
    source: Source,
    outputs: Outputs,
    options: Options,
    progress: Progress | None = None,
    client: Any = None,
    planning: Progress | None = None,
) -> list[tuple[str, Report]]:
    """Write ``outputs``, and give each image's name and report. ``client`` is a Dask cluster's.

    ``planning`` is that of ``Run``, for each image.
    """
    outputs.check(file, also_read(source, options))
    notes, dtype = list(file.warnings), outputs.dtype
    runs = [
        Run(_planes(image, mask, source, own, notes), own, planning)
        for image, mask, own in zip(
            file.images, _masks(file, source), _options_of_each(file, source, options), strict=True
        )
    ]
    for image, run in zip(file.images, runs, strict=True):
        # Given axes label the output, except that of a colour file: its format may hold no other.
        # In FITS, colour is only a guess.
        given = source.axes or source.channel_axis is not None
        if given and ("S" not in (image.axes or "") or file.format == "FITS"):
            image.axes = run.planes.axes.letters
    reports = [report_of(run) for run in runs]
    faint = [
        (image, run.planes.axes)
        for image, run, report in zip(file.images, runs, reports, strict=True)
        if dtype is None and rounding.loses_gain(image, run.planes.axes, report)
    ]
    if faint and rounding.needs_floats(faint, _files_of(outputs.target, file), notes):
        dtype = np.result_type(*(run.planes.dtype for run in runs))
    history = f"Denoised by surenet {__version__}, method {reports[0].method}"
    with Batch(outputs.overwrite) as batch, ExitStack() as stack:
        settings: dict[str, Any] = {"like": file, "batch": batch, "history": history}
        first, *others = map(provenance, runs)
        settings["provenance"] = first | ({"further_images": others} if others else {})
        settings["provenance"]["request"] = _request(file, source, outputs, options)
        settings["provenance"]["figures"] = [asdict(Figures.of(report)) for report in reports]
        # Where the remaining error is not known, a lossy encoder must assume a good result.
        first_error = reports[0].mse if reports[0].mse > 0 else reports[0].mse_before / 30
        settings["error"] = first_error if first_error > 0 else 0.0
        sinks = stack.enter_context(_create(outputs.target, dtype=dtype, **settings))
        residuals, errors = (
            stack.enter_context(_create(path, dtype="f4", **settings)) if path else []
            for path in (outputs.residual, outputs.error_map)
        )
        if outputs.report:
            from surenet.report import render_page

            page, path = render_page(file, runs, reports, notes), Path(outputs.report)
            with writing(path):
                batch.scratch(path).write_text(page, encoding="utf-8", errors="backslashreplace")
        for at, (image, run) in enumerate(zip(file.images, runs, strict=True)):
            results = _results(run, client)
            if residuals:
                results = _saving_residual(image, results, residuals[at])
            run.write(sinks[at], progress, results)
            if errors:
                own = error_run(run)
                own.write(errors[at], progress, _results(own, client))
    return [
        (image.name, replace(report, warnings=notes + report.warnings))
        for image, report in zip(file.images, reports, strict=True)
    ]


def why_stale(file: io.ImageFile, source: Source, outputs: Outputs, options: Options) -> str | None:
    """Why the files that exist are not what ``process`` would write. None if they are."""
    for path in filter(None, (outputs.report, outputs.residual, outputs.error_map)):
        if not os.path.exists(path):
            return f"{path} is missing"
    asked = _request(file, source, outputs, options)
    if not _is_for_frames(outputs.target, file):
        sources = [*(file.frames or [file.path]), *file.parts]
        return freshness.why_stale(Path(outputs.target), file, sources, asked)
    for frame, result in zip(file.frames, _files_of(outputs.target, file), strict=True):
        if why := freshness.why_stale(result, file.native, [frame], asked):
            return f"{result.name}: {why}"
    return None


def stored_figures(file: io.ImageFile, outputs: Outputs) -> tuple[Figures, ...]:
    """The figures of each image, from a result that is up to date. None if it holds none."""
    stored = io.read(_files_of(outputs.target, file)[0]).provenance.get("figures", ())
    names = [field.name for field in fields(Figures)]
    return tuple(Figures(**{key: own[key] for key in names if key in own}) for own in stored)


def _request(
    file: io.ImageFile, source: Source, outputs: Outputs, options: Options
) -> dict[str, Any]:
    """What decides a result, as it was asked for, in values that JSON holds and with no path."""
    named = also_read(source, options)

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        if value is None or isinstance(value, int | float | np.generic):
            return np.asarray(value).tolist()
        return value if isinstance(value, str) and Path(value) not in named else "custom"

    asked = {field.name: plain(getattr(options, field.name)) for field in fields(options)}
    del asked["tile"], asked["device"], asked["sigma"]  # The last is part of the noise.
    # As a hash, because its text names the files of any maps.
    noise = str(options.stated)
    for path in named:
        noise = noise.replace(str(path), "map")
    asked["noise"] = freshness.digest([noise.encode(errors="replace")])
    return asked | {
        "axes": source.axes,
        "dtype": outputs.dtype and np.dtype(outputs.dtype).name,
        "model or maps": freshness.files_digest(named),
        "pixels": freshness.pixels_digest(file),
    }


def also_read(source: Source, options: Options) -> list[Path]:
    """The files that the options name: models, a noise's JSON, maps and a mask."""
    models = options.model if isinstance(options.model, list | tuple) else [options.model]
    maps = getattr(options.stated, "_files", {}).values()
    names = [*models, options.noise, *maps, source.variances]
    names += [source.mask.path] if isinstance(source.mask, io.MaskFile) else []
    paths = [Path(name) for name in names if isinstance(name, str | os.PathLike)]
    return [path for path in paths if os.path.isfile(path) or path.suffix == ".zarr"]


def _options_of_each(file: io.ImageFile, source: Source, options: Options) -> Iterator[Options]:
    """The options for each image, with its own mosaic and variance map."""
    maps = io.read_variances(source.variances) if source.variances else []
    if len(maps) not in (0, 1, len(file.images)):
        raise InputError(
            f"{source.variances}: it holds {len(maps)} variance maps, for {len(file.images)} "
            "images; save those that fit alone"
        )
    for at, image in enumerate(file.images):
        own: dict[str, Any] = {"noise": VarianceMap(maps[at % len(maps)])} if maps else {}
        if (mosaic := mosaic_of(image, options.mosaic)) != options.mosaic:
            own["mosaic"] = mosaic
        yield varied(options, **own, **({"stated": own["noise"]} if maps else {}))


def varied(options: Options, **changes: Any) -> Options:
    """``options`` with values that need no check. ``replace`` would load the model again."""
    options = copy.copy(options)
    vars(options).update(changes)
    return options


def _masks(file: io.ImageFile, source: Source) -> list[Any]:
    """The stated mask of each image."""
    stated = source.mask
    return (
        stated.for_images(file) if isinstance(stated, io.MaskFile) else [stated] * len(file.images)
    )


def _planes(
    image: io.Image, mask: Any, source: Source, options: Options, notes: list[str]
) -> Planes:
    """The image with its axes, masked wherever it is to stay unchanged."""
    axes = source.axes or (image.axes if source.channel_axis is None else None)
    planes = Planes.of(image.data, axes=axes, channel_axis=source.channel_axis, mask=mask)
    masks = [mask for mask in (image.mask, planes.mask) if mask is not None]
    searched = isinstance(options.stated, str)  # A stated noise holds for every plane.
    if searched and (labels := label_planes(image.data, planes.axes)).any():
        masks.append(labels)
        notes.append(f"{labels.sum():,} of {labels.size:,} planes are masks, and stay unchanged")
    if not masks:
        return planes
    mask = Either(Path(source.path), image.data.shape, masks)
    return replace(planes, mask=mask if isinstance(image.data, io.LazyArray) else mask[...])


def _results(run: Run, client: Any) -> Iterable[tuple[Tile, np.ndarray]]:
    return cluster.cluster_results(run, client) if client else run.results()


def _is_for_frames(target: PathLike, like: io.ImageFile) -> bool:
    return bool(like.frames) and io.names_folder(target)


def _files_of(target: PathLike, like: io.ImageFile) -> list[Path]:
    """The files that an output stands for: itself, or in a folder one for each frame."""
    if _is_for_frames(target, like):
        return [Path(target, io.output_name(frame)) for frame in like.frames]
    return [Path(target)]


def _create(
    target: PathLike, *, like: io.ImageFile, **settings: Any
) -> AbstractContextManager[list[io.Sink]]:
    create = io.create_frames if _is_for_frames(target, like) else io.create
    return create(Path(target), like=like, **settings)


def _saving_residual(
    image: io.Image, results: Iterable[tuple[Tile, np.ndarray]], sink: io.Sink
) -> Iterator[tuple[Tile, np.ndarray]]:
    for tile, result in results:
        with np.errstate(invalid="ignore"):
            sink[tile.inner] = image.data[tile.inner] - result
        yield tile, result
