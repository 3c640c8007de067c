"""``surenet denoise``."""

import json
import sys
from argparse import Namespace
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from surenet import io
from surenet.api import files
from surenet.api.files import Outputs, Source
from surenet.cli.inputs import Input, Search
from surenet.cli.messages import (
    USER_ERRORS,
    explained,
    fail,
    memory_errors,
    progress_bar,
    say,
    shown_warnings,
    stages,
    status,
    warn,
)
from surenet.cli.options import options_from
from surenet.cli.outputs import Task, folder_made, plan
from surenet.errors import InputError
from surenet.pipeline import cluster
from surenet.pipeline.options import Options
from surenet.report.folder import render_folder_page
from surenet.report.rows import Figures, Row, tally, write_table
from surenet.utils.atomic import Batch, check_apart, check_free, writing


def run(arguments: Namespace) -> int:
    if arguments.scheduler:
        arguments.device = cluster.worker_device(arguments.device)
    arguments.noise, variances = files.split_variances(arguments.noise)
    options = options_from(arguments)
    mask = io.MaskFile.read(arguments.mask) if arguments.mask else None
    given = Source("", arguments.axes, arguments.sequence, mask=mask, variances=variances)
    also_read = files.also_read(given, options)
    inputs, rows = _inputs(arguments, also_read)
    tasks = plan(inputs, arguments.output, arguments.skip_existing, arguments.sequence)
    if (arguments.residual or arguments.error_map) and len(tasks) > 1:
        raise InputError("--residual and --error-map name one file each; give one input with them")
    # One input gets a page of its own, with much more on it.
    page, arguments.report = (
        (arguments.report, None) if len(tasks) > 1 else (None, arguments.report)
    )
    with ExitStack() as stack:
        if arguments.output and io.names_folder(arguments.output):
            stack.enter_context(folder_made(Path(arguments.output)))
        _check_overviews([arguments.summary, page], tasks, also_read, arguments)
        address = arguments.scheduler
        client = stack.enter_context(cluster.connect(address)) if address else None
        worker = _Worker(arguments, given, options, client)
        with progress_bar("file", len(tasks)) if len(tasks) > 1 else nullcontext() as progress:
            for done, task in enumerate(tasks, 1):
                rows.append(worker.row_for(task))
                if progress:
                    progress(done, len(tasks))
        if len(rows) > 1 or str(tasks[0].source) not in map(str, map(Path, arguments.inputs)):
            say(f"surenet: {tally(rows)}", sys.stderr)
        _write_overviews(rows, arguments.summary, page, arguments.overwrite)
    return int(any(row.status == "failed" for row in rows))


def _inputs(arguments: Namespace, also_read: list[Path]) -> tuple[list[Input], list[Row]]:
    if arguments.sequence:
        if arguments.recursive:
            raise InputError("--sequence takes each folder as one movie; leave out --recursive")
        return [Input(path) for path in dict.fromkeys(map(Path, arguments.inputs))], []
    aside = list(map(str, also_read))
    if arguments.output and io.names_folder(arguments.output):
        aside.append(arguments.output)
    with status("looking for images"):
        search = Search(arguments.inputs, aside, arguments.recursive, arguments.output is None)
    for row in search.left_out:
        if row.status == "failed":
            fail(row.notes[0], row.source)
        else:
            warn(f"{row.source}: skipped, because {row.notes[0]}")
    if not search.inputs:
        raise InputError(f"{', '.join(arguments.inputs)}: no images found that can be denoised")
    return search.inputs, search.left_out


def _check_overviews(
    names: list[str | None], tasks: list[Task], also_read: list[Path], arguments: Namespace
) -> None:
    if not (paths := [Path(name) for name in names if name]):
        return
    extras = filter(None, (arguments.report, arguments.residual, arguments.error_map))
    taken = [path for task in tasks for pair in task.pairs() for path in pair if not path.is_dir()]
    check_apart([*taken, *also_read, *map(Path, extras)], paths)
    for path in paths:
        # Which frames and linked files are read is not known yet, but all have such names.
        if io.formats.lookup(path) or path.is_dir():
            raise InputError(f"{path}: this names an image or a folder; give a .csv or .html name")
        check_free(path, arguments.overwrite)


def _write_overviews(rows: list[Row], table: str | None, page: str | None, overwrite: bool) -> None:
    with Batch(overwrite) as batch:
        if table:
            # Excel reads UTF-8 only after a byte order mark.
            settings: Any = {"encoding": "utf-8-sig", "errors": "backslashreplace", "newline": ""}
            with writing(Path(table)), batch.scratch(Path(table)).open("w", **settings) as stream:
                write_table(rows, stream)
        if page:
            html = render_folder_page(rows)
            with writing(Path(page)):
                batch.scratch(Path(page)).write_text(html, "utf-8", "backslashreplace")


@dataclass(frozen=True)
class _Worker:
    """What all inputs share. ``given`` lacks only the path."""

    arguments: Namespace
    given: Source
    options: Options
    client: Any

    def row_for(self, task: Task) -> Row:
        """Do one task, and print how it went."""
        row = Row(task.source, "done", task.target, files=len(task.series) or 1)
        # A folder that the user named for a single file must exist, in case it is a slip.
        to_make = task.target.parent if io.names_folder(self.arguments.output or "a.b") else Path()
        try:
            with shown_warnings() as shown, memory_errors(), folder_made(to_make):
                row = self._do(task, row)
        except USER_ERRORS as error:
            fail(error, task.source)
            note = explained(error).removeprefix(f"{task.source}: ")
            return replace(row, status="failed", target=None, notes=(note,))
        others = (text.removeprefix(f"{task.target}: ") for text in shown)
        return replace(row, notes=tuple(dict.fromkeys((*row.notes, *others))))

    def _do(self, task: Task, row: Row) -> Row:
        arguments, source, target = self.arguments, task.source, task.target
        extras = arguments.report, arguments.residual, arguments.error_map
        # The final slash keeps a folder such as "day1.cells" from being taken for a file.
        name = f"{target}/" if task.to_folder else target
        outputs = Outputs(name, arguments.dtype, arguments.overwrite, *extras)
        stack = self.options.stack if arguments.stack else files.default_stack(source)
        options = files.varied(self.options, stack=stack)
        given = replace(self.given, path=source, series=task.series)
        with status(f"reading {source.name}"):
            file = given.read()
        if arguments.recursive and file.provenance:
            why = "it is a result of surenet; leave out --recursive to denoise it again"
            warn(f"{source}: skipped, because {why}")
            return replace(row, status="skipped", target=None, notes=(why,))
        if arguments.skip_existing and task.has_result():
            if not (stale := files.why_stale(file, given, outputs, options)):
                figures = files.stored_figures(file, outputs)
                count = sum(each.warning_count for each in figures)
                note = "it is up to date" + f", and drew {count} warning(s) when made" * bool(count)
                return replace(row, status="skipped", figures=figures, notes=(note,))
            if not arguments.overwrite:
                raise InputError(
                    f"{target} is out of date: {stale}; add --overwrite to make it again"
                )
            warn(f"{target} is out of date, and is made again: {stale}", source)
        with stages(("finding the noise", "step"), ("denoising", "tile")) as (planning, progress):
            results = files.process(file, given, outputs, options, progress, self.client, planning)
        for image, report in results:
            for message in report.warnings:
                warn(message, source)
            if arguments.json:
                names = {"input": str(source), "output": str(target), "image": image}
                say(json.dumps(names | report.to_dict()))
            else:
                part = f" [{image}]" * (len(results) > 1) + f" [{row.files} files]" * (
                    row.files > 1
                )
                say(f"{target}{part}: {report}")
        notes = tuple(message for _, report in results for message in report.warnings)
        return replace(row, figures=tuple(Figures.of(own) for _, own in results), notes=notes)
