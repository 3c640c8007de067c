"""``surenet evaluate``."""

import json
import math
import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from surenet.api.evaluation import Pair, real_pairs, simulated_pairs
from surenet.cli.messages import say, warn
from surenet.cli.options import options_from
from surenet.errors import InputError
from surenet.noise import Noise
from surenet.pipeline.planes import Planes
from surenet.pipeline.run import Run

_COLUMNS = {"input_psnr": "input dB", "psnr": "PSNR dB", "ssim": "SSIM", "seconds": "seconds"}


def run(arguments: Namespace) -> int:
    if arguments.peak is not None and not arguments.peak > 0:
        raise InputError(f"--peak must be above zero, not {arguments.peak}")
    options = options_from(arguments)
    pairs = _pairs(arguments, options.stated)
    if arguments.blind:
        options = replace(options, sigma=None, noise=None)
    rows = []
    for pair in pairs:
        start = time.perf_counter()
        work = Run(Planes.of(pair.noisy, axes=pair.axes), options)
        work.write(result := np.empty(pair.noisy.shape, work.planes.dtype))
        seconds = time.perf_counter() - start
        for message in work.warnings:
            warn(message, pair.name)
        values = pair.scores(pair.noisy, arguments.peak)[0], *pair.scores(result, arguments.peak)
        rows.append({"name": pair.name, **dict(zip(_COLUMNS, (*values, seconds), strict=True))})
        if not arguments.json:
            if len(rows) == 1:
                say(f"{'image':32}" + "".join(f"{title:>10}" for title in _COLUMNS.values()))
            say(_line(rows[-1]))
    mean = {"name": "mean", **{key: fmean(row[key] for row in rows) for key in _COLUMNS}}  # type: ignore[misc]
    if arguments.json:
        say(json.dumps({"images": [_finite(row) for row in rows], "mean": _finite(mean)}))
    else:
        say(_line(mean))
    return 0


def _pairs(arguments: Namespace, stated: Noise | str) -> Iterator[Pair]:
    folder = Path(arguments.folder)
    if arguments.references:
        return real_pairs(folder, Path(arguments.references), arguments.axes)
    if (folder / "noisy").is_dir() and (folder / "reference").is_dir():
        return real_pairs(folder / "noisy", folder / "reference", arguments.axes)
    if not folder.exists():
        raise InputError(f"{folder}: no such folder")
    if isinstance(stated, str):
        raise InputError(
            f"{folder}: give the noise to add (--sigma, or --noise with values), or --references"
        )
    # Another seed than the fits', whose probes must be independent of the noise.
    return simulated_pairs(folder, stated, arguments.seed + 1000, arguments.axes)


def _line(row: dict) -> str:
    numbers = (f"{row[key]:10.{4 if key == 'ssim' else 2}f}" for key in _COLUMNS)
    return f"{row['name']:32}{''.join(numbers)}"


def _finite(row: dict) -> dict:
    return {k: v if isinstance(v, str) or math.isfinite(v) else None for k, v in row.items()}
