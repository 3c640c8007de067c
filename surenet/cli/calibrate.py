"""``surenet calibrate``."""

import json
from argparse import Namespace
from pathlib import Path

import numpy as np
import tifffile

from surenet.api.calibration import calibrate, stack_files
from surenet.cli.messages import say
from surenet.errors import InputError
from surenet.utils.atomic import Batch, check_apart, check_free, writing

_NAMES = ("gain", "offset", "read")


def run(arguments: Namespace) -> int:
    target = Path(arguments.output)
    if target.suffix.lower() != ".json":
        raise InputError(
            f"{target}: the result is JSON, with its maps beside it; give a .json name"
        )
    paths = {name: target.with_name(f"{target.stem}-{name}.tif") for name in _NAMES}
    stacks = [arguments.darks, *arguments.flats]
    check_apart([path for each in stacks for path in stack_files(each)], [target, *paths.values()])
    for path in target, *paths.values():
        check_free(path, arguments.overwrite)
    camera = calibrate(arguments.darks, arguments.flats, arguments.gain)
    maps = {name: np.asarray(getattr(camera, name)) for name in _NAMES}
    words = [f"{n}={paths[n].name if values.ndim else values}" for n, values in maps.items()]
    with Batch(arguments.overwrite) as batch, writing(target):
        text = json.dumps({"noise": f"{camera.kind}:{','.join(words)}"}, indent=2)
        batch.scratch(target).write_text(text + "\n")
        for name, values in maps.items():
            if values.ndim:
                tifffile.imwrite(batch.scratch(paths[name]), values)
    medians = ", ".join(f"{name} {np.median(values):.4g}" for name, values in maps.items())
    say(f"{target}: median {medians}")
    return 0
