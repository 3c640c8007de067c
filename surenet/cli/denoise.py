"""``surenet denoise``."""

import json
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from surenet import io
from surenet.api.files import Outputs, Source, default_stack, process, split_variances, why_stale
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
from surenet.cli.outputs import has_result, pair_files
from surenet.errors import InputError
from surenet.pipeline import cluster
from surenet.pipeline.options import Options


def run(arguments: Namespace) -> int:
    if arguments.scheduler:
        arguments.device = cluster.worker_device(arguments.device)
    arguments.noise, arguments.variances = split_variances(arguments.noise)
    options = options_from(arguments)
    pairs = pair_files(
        arguments.inputs, arguments.output, arguments.skip_existing, arguments.sequence
    )
    if (arguments.report or arguments.residual or arguments.error_map) and len(pairs) > 1:
        raise InputError(
            "--report, --residual and --error-map name one file each; give one input with them"
        )
    status = 0
    with ExitStack() as stack:
        address = arguments.scheduler
        client = stack.enter_context(cluster.connect(address)) if address else None
        progress = stack.enter_context(progress_bar("file"))
        for done, (source, target) in enumerate(pairs, 1):
            try:
                with shown_warnings(), memory_errors():
                    _one_file(source, target, options, arguments, client)
            except USER_ERRORS as error:
                status = fail(error, source)
            if len(pairs) > 1:
                progress(done, len(pairs))
    return status


def _one_file(
    source: Path, target: Path, options: Options, arguments: Namespace, client: Any
) -> None:
    extras = arguments.report, arguments.residual, arguments.error_map
    # The final slash keeps a folder such as "day1.cells" from being taken for a file.
    frames = arguments.sequence and io.names_folder(arguments.output or ".")
    outputs = Outputs(
        f"{target}/" if frames else target, arguments.dtype, arguments.overwrite, *extras
    )
    if (stack := arguments.stack or default_stack(source)) != options.stack:
        options = replace(options, stack=stack)
    given = Source(source, arguments.axes, arguments.sequence, variances=arguments.variances)
    if arguments.skip_existing and has_result(source, target):
        if not (why := why_stale(given, outputs, options)):
            return
        if not arguments.overwrite:
            raise InputError(f"{target} is out of date: {why}; add --overwrite to make it again")
        warn(f"{target} is out of date, and is made again: {why}", source)
    with progress_bar("tile") as progress:
        results = process(given, outputs, options, progress, client)
    for name, report in results:
        for message in report.warnings:
            warn(message, source)
        if arguments.json:
            names = {"input": str(source), "output": str(target), "image": name}
            say(json.dumps(names | report.to_dict()))
        else:
            say(f"{target}{f' [{name}]' if len(results) > 1 else ''}: {report}")
