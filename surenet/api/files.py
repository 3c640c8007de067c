"""From a file to a file: what the command does for each input."""

import math
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from surenet import __version__, io
from surenet.errors import InputError, SurenetWarning
from surenet.noise import Poisson
from surenet.pipeline import cluster
from surenet.pipeline.assessment import report_of
from surenet.pipeline.error_map import error_run
from surenet.pipeline.options import PATTERNS, Options
from surenet.pipeline.planes import Planes
from surenet.pipeline.provenance import provenance
from surenet.pipeline.run import Progress, Run
from surenet.pipeline.summary import Report
from surenet.utils.atomic import Batch, check_free, writing
from surenet.utils.devices import own_defaults
from surenet.utils.tiling import Tile

PathLike = str | os.PathLike[str]

# Rounding adds an error of 1/12. Below this remaining error, that would cost over 0.6 dB.
_ROUNDING_MATTERS = 0.5
# Integers with less noise than this hold little but their own rounding.
_NOISELESS = 0.3


@dataclass(frozen=True)
class Outputs:
    """The files that one input gives, and how they are written. See ``denoise_file``."""

    target: PathLike
    dtype: DTypeLike | None = None
    overwrite: bool = False
    report: PathLike | None = None
    residual: PathLike | None = None
    error_map: PathLike | None = None

    def check(self, source: PathLike, sequence: bool = False) -> None:
        """Refuse paths that are taken, or that clash with each other."""
        extras = [Path(path) for path in (self.report, self.residual, self.error_map) if path]
        for index, extra in enumerate(extras):
            others = map(os.path.realpath, [source, self.target, *extras[:index]])
            if os.path.realpath(extra) in others:
                raise InputError(
                    f"{extra}: this is already the input or an output; choose another name"
                )
        for path in filter(None, (self.target, self.residual, self.error_map)):
            # A folder for frames may exist. Their own names are checked when they are known.
            check_free(Path(path), self.overwrite or (sequence and io.names_folder(path)))
        if self.report:
            check_free(Path(self.report), self.overwrite)


def denoise_file(
    source: PathLike,
    target: PathLike,
    *,
    axes: str | None = None,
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
        axes: Axis letters, in place of the file's own.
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
    results = process(source, outputs, Options(**options), axes, progress, sequence=sequence)
    reports = [own for _, own in results]
    messages = list(dict.fromkeys(message for own in reports for message in own.warnings))
    for message in messages:
        warnings.warn(f"{source}: {message}", SurenetWarning, stacklevel=2)
    return replace(reports[0], warnings=messages)


def default_stack(source: PathLike) -> str:
    """An .mrcs file holds particles, whose averages are valid only if they stay independent."""
    return "off" if Path(source).suffix.lower() == ".mrcs" else "auto"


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
    source: PathLike,
    outputs: Outputs,
    options: Options,
    axes: str | None = None,
    progress: Progress | None = None,
    client: Any = None,
    sequence: bool = False,
) -> list[tuple[str, Report]]:
    """Write ``outputs``, and give each image's name and report. ``client`` is a Dask cluster's."""
    file = io.read_sequence(source) if sequence else io.read(source)
    outputs.check(source, sequence)
    runs = [_run(image, axes, options) for image in file.images]
    for image, run in zip(file.images, runs, strict=True):
        # Given axes label the output, except that of a colour file: its format may hold no other.
        # In FITS, colour is only a guess.
        if axes and ("S" not in (image.axes or "") or file.format == "FITS"):
            image.axes = run.planes.axes.letters
    reports = [report_of(run) for run in runs]
    notes, dtype = list(file.warnings), outputs.dtype
    if dtype is None and any(map(_rounding_matters, runs, reports)):
        if _takes_floats(outputs.target, file):
            dtype = np.result_type(*(run.planes.dtype for run in runs))
        else:
            notes.append(
                "rounding to whole numbers loses much of the gain; use a .tif with --dtype float32"
            )
    history = f"Denoised by surenet {__version__}, method {reports[0].method}"
    with Batch(outputs.overwrite) as batch, ExitStack() as stack:
        settings: dict[str, Any] = {"like": file, "batch": batch, "history": history}
        first, *others = map(provenance, runs)
        settings["provenance"] = first | ({"further_images": others} if others else {})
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


def _run(image: io.Image, axes: str | None, options: Options) -> Run:
    if (mosaic := mosaic_of(image, options.mosaic)) != options.mosaic:
        options = replace(options, mosaic=mosaic)
    return Run(Planes.of(image.data, axes=axes or image.axes, mask=image.mask), options)


def _results(run: Run, client: Any) -> Iterable[tuple[Tile, np.ndarray]]:
    return cluster.cluster_results(run, client) if client else run.results()


def _is_for_frames(target: PathLike, like: io.ImageFile) -> bool:
    return like.format == "sequence" and io.names_folder(target)


def _create(
    target: PathLike, *, like: io.ImageFile, **settings: Any
) -> AbstractContextManager[list[io.Sink]]:
    create = io.create_frames if _is_for_frames(target, like) else io.create
    return create(Path(target), like=like, **settings)


def _takes_floats(target: PathLike, like: io.ImageFile) -> bool:
    """Whether the programs that open such a file would also open it with floats in it."""
    names = map(io.output_name, like.native) if _is_for_frames(target, like) else [target]
    # ImageJ, most viewers and most photo editors cannot open a colour TIFF of floats, or they
    # expect its values to end at 1.
    colour = any("S" in (image.axes or "") for image in like.images)
    return all(
        io.can_store(name, np.float32) and not (colour and io.format_of(name).name == "TIFF")
        for name in names
    )


def _rounding_matters(run: Run, report: Report) -> bool:
    if np.dtype(run.planes.data.dtype).kind == "f" or report.method == "none":
        return False
    if report.mse_before < _NOISELESS and not isinstance(report.noise, Poisson):
        return False
    remaining = report.mse_before / 4 if math.isnan(report.mse) else report.mse
    return remaining < _ROUNDING_MATTERS


def _saving_residual(
    image: io.Image, results: Iterable[tuple[Tile, np.ndarray]], sink: io.Sink
) -> Iterator[tuple[Tile, np.ndarray]]:
    for tile, result in results:
        with np.errstate(invalid="ignore"):
            sink[tile.inner] = image.data[tile.inner] - result
        yield tile, result
