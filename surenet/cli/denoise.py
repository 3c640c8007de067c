"""``surenet denoise``."""

import json
import math
import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from surenet import __version__, io, tiling
from surenet.atomic import atomic_path
from surenet.cli.messages import (
    USER_ERRORS,
    fail,
    memory_errors,
    progress_bar,
    say,
    shown_warnings,
    warn,
)
from surenet.cli.options import options_from
from surenet.cli.outputs import check_free, pair_files
from surenet.errors import InputError
from surenet.noise import Poisson
from surenet.pipeline import cluster
from surenet.pipeline.job import Job
from surenet.pipeline.options import Options
from surenet.pipeline.planes import Planes
from surenet.pipeline.summary import Report

# Rounding adds an error of 1/12. Below this remaining error, that would cost over 0.6 dB.
_ROUNDING_MATTERS = 0.5
# Integers with less noise than this hold little but their own rounding.
_NOISELESS = 0.3


def run(arguments: Namespace) -> int:
    if arguments.scheduler:
        arguments.device = cluster.worker_device(arguments.device)
    options = options_from(arguments)
    pairs = pair_files(arguments.inputs, arguments.output, arguments.skip_existing)
    extras = [Path(name) for name in (arguments.report, arguments.residual) if name]
    if extras and len(pairs) > 1:
        raise InputError("--report and --residual name one file each; give one input with them")
    for index, extra in enumerate(extras):
        if os.path.realpath(extra) in map(os.path.realpath, [*pairs[0], *extras[:index]]):
            raise InputError(
                f"{extra}: this is already the input or an output; choose another name"
            )
    status = 0
    with ExitStack() as stack:
        address = arguments.scheduler
        client = stack.enter_context(cluster.connect(address)) if address else None
        progress = stack.enter_context(progress_bar("file"))
        for done, (source, target) in enumerate(pairs, 1):
            try:
                if not (arguments.skip_existing and target.exists()):
                    with shown_warnings(), memory_errors():
                        _denoise_file(source, target, options, arguments, client)
            except USER_ERRORS as error:
                status = fail(error, source)
            if len(pairs) > 1:
                progress(done, len(pairs))
    return status


def _denoise_file(
    source: Path, target: Path, options: Options, arguments: Namespace, client: Any
) -> None:
    file = io.read(source)
    for path in filter(None, (target, arguments.report, arguments.residual)):
        check_free(Path(path), arguments.overwrite)
    jobs = [
        Job(Planes.of(image.data, axes=arguments.axes or image.axes, mask=image.mask), options)
        for image in file.images
    ]
    for image, job in zip(file.images, jobs, strict=True):
        if arguments.axes and "S" not in (image.axes or ""):  # A picture stays a picture.
            image.axes = job.planes.axes.letters
    reports = [job.report() for job in jobs]
    notes = list(file.warnings)
    dtype = arguments.dtype
    if dtype is None and any(map(_rounding_matters, jobs, reports)):
        if io.can_store(target, np.float32):
            dtype = np.result_type(*(job.planes.dtype for job in jobs))
        else:
            notes.append(
                "rounding to whole numbers loses much of the gain; use a .tif with --dtype float32"
            )
    history = f"Denoised by surenet {__version__}, method {reports[0].method}"
    settings: dict[str, Any] = {"like": file, "overwrite": arguments.overwrite, "history": history}
    with ExitStack() as stack:
        sinks = stack.enter_context(io.create(target, dtype=dtype, **settings))
        residuals: Any = [None] * len(jobs)
        if arguments.residual:
            residuals = stack.enter_context(io.create(arguments.residual, dtype="f4", **settings))
        if arguments.report:
            from surenet.report import render_page

            page = render_page(file, jobs, reports, notes)
            scratch = stack.enter_context(atomic_path(arguments.report))
            scratch.write_text(page, encoding="utf-8", errors="backslashreplace")
        for job, sink, residual in zip(jobs, sinks, residuals, strict=True):
            results = cluster.cluster_results(job, client) if client else job.results()
            with progress_bar("tile") as progress:
                job.run(sink, progress, _saving_residual(job, results, residual))
    for image, report in zip(file.images, reports, strict=True):
        messages = [*notes, *report.warnings]
        for message in messages:
            warn(message, source)
        if arguments.json:
            names = {"input": str(source), "output": str(target), "image": image.name}
            say(json.dumps(names | report.to_dict() | {"warnings": messages}))
        else:
            say(f"{target}{f' [{image.name}]' if len(jobs) > 1 else ''}: {report}")


def _rounding_matters(job: Job, report: Report) -> bool:
    if np.dtype(job.planes.data.dtype).kind == "f" or report.method == "none":
        return False
    if report.mse_before < _NOISELESS and not isinstance(report.noise, Poisson):
        return False
    remaining = report.mse_before / 4 if math.isnan(report.mse) else report.mse
    return remaining < _ROUNDING_MATTERS


def _saving_residual(job: Job, results: Any, sink: Any) -> Iterator[tuple[tiling.Tile, np.ndarray]]:
    for tile, result in results:
        if sink is not None:
            with np.errstate(invalid="ignore"):
                sink[tile.inner] = np.asarray(job.planes.data[tile.inner]) - result
        yield tile, result
