"""From a file to a file: what the command does for each input."""

import math
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from surenet import __version__, io
from surenet.atomic import atomic_path, check_free
from surenet.devices import own_defaults
from surenet.errors import InputError, SurenetWarning
from surenet.noise import Poisson
from surenet.pipeline import cluster
from surenet.pipeline.options import Options
from surenet.pipeline.planes import Planes
from surenet.pipeline.run import Progress, Run
from surenet.pipeline.summary import Report
from surenet.tiling import Tile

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

    def check(self, source: PathLike) -> None:
        """Refuse paths that are taken, or that clash with each other."""
        extras = [Path(path) for path in (self.report, self.residual) if path]
        for index, extra in enumerate(extras):
            others = map(os.path.realpath, [source, self.target, *extras[:index]])
            if os.path.realpath(extra) in others:
                raise InputError(
                    f"{extra}: this is already the input or an output; choose another name"
                )
        for path in Path(self.target), *extras:
            check_free(path, self.overwrite)


def denoise_file(
    source: PathLike,
    target: PathLike,
    *,
    axes: str | None = None,
    dtype: DTypeLike | None = None,
    overwrite: bool = False,
    report: PathLike | None = None,
    residual: PathLike | None = None,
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
        progress: Called with the tiles done and the tiles in all, for each image of the file.
        options: Those of ``denoise`` that say how to denoise, such as ``sigma`` or ``model``.

    Returns:
        The report. Where the file holds several images it is the first one's, with the warnings
        of all.
    """
    outputs = Outputs(target, dtype, overwrite, report, residual)
    reports = [own for _, own in process(source, outputs, Options(**options), axes, progress)]
    messages = list(dict.fromkeys(message for own in reports for message in own.warnings))
    for message in messages:
        warnings.warn(f"{source}: {message}", SurenetWarning, stacklevel=2)
    return replace(reports[0], warnings=messages)


@own_defaults()
def process(
    source: PathLike,
    outputs: Outputs,
    options: Options,
    axes: str | None = None,
    progress: Progress | None = None,
    client: Any = None,
) -> list[tuple[str, Report]]:
    """Write ``outputs``, and give each image's name and report. ``client`` is a Dask cluster's."""
    file = io.read(source)
    outputs.check(source)
    runs = [
        Run(Planes.of(image.data, axes=axes or image.axes, mask=image.mask), options)
        for image in file.images
    ]
    for image, run in zip(file.images, runs, strict=True):
        # Given axes label the output, except that of a colour file: its format may hold no other.
        if axes and "S" not in (image.axes or ""):
            image.axes = run.planes.axes.letters
    reports = [run.report() for run in runs]
    notes, dtype = list(file.warnings), outputs.dtype
    if dtype is None and any(map(_rounding_matters, runs, reports)):
        if io.can_store(outputs.target, np.float32):
            dtype = np.result_type(*(run.planes.dtype for run in runs))
        else:
            notes.append(
                "rounding to whole numbers loses much of the gain; use a .tif with --dtype float32"
            )
    history = f"Denoised by surenet {__version__}, method {reports[0].method}"
    settings: dict[str, Any] = {"like": file, "overwrite": outputs.overwrite, "history": history}
    with ExitStack() as stack:
        sinks = stack.enter_context(io.create(outputs.target, dtype=dtype, **settings))
        residuals: Any = [None] * len(runs)
        if outputs.residual:
            residuals = stack.enter_context(io.create(outputs.residual, dtype="f4", **settings))
        if outputs.report:
            from surenet.report import render_page

            page = render_page(file, runs, reports, notes)
            scratch = stack.enter_context(atomic_path(outputs.report))
            scratch.write_text(page, encoding="utf-8", errors="backslashreplace")
        for run, sink, residual in zip(runs, sinks, residuals, strict=True):
            results = cluster.cluster_results(run, client) if client else run.results()
            run.write(sink, progress, _saving_residual(run, results, residual))
    return [
        (image.name, replace(report, warnings=notes + report.warnings))
        for image, report in zip(file.images, reports, strict=True)
    ]


def _rounding_matters(run: Run, report: Report) -> bool:
    if np.dtype(run.planes.data.dtype).kind == "f" or report.method == "none":
        return False
    if report.mse_before < _NOISELESS and not isinstance(report.noise, Poisson):
        return False
    remaining = report.mse_before / 4 if math.isnan(report.mse) else report.mse
    return remaining < _ROUNDING_MATTERS


def _saving_residual(run: Run, results: Any, sink: Any) -> Iterator[tuple[Tile, np.ndarray]]:
    for tile, result in results:
        if sink is not None:
            with np.errstate(invalid="ignore"):
                sink[tile.inner] = np.asarray(run.planes.data[tile.inner]) - result
        yield tile, result
