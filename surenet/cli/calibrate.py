"""``surenet calibrate``."""

import json
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import tifffile

from surenet.api.calibration import calibrate
from surenet.cli.messages import say
from surenet.errors import InputError
from surenet.utils.atomic import atomic_path, check_free

_NAMES = ("gain", "offset", "read")


def run(arguments: Namespace) -> int:
    target = Path(arguments.output)
    if target.suffix.lower() != ".json":
        raise InputError(
            f"{target}: the result is JSON, with its maps beside it; give a .json name"
        )
    paths = {name: target.with_name(f"{target.stem}-{name}.tif") for name in _NAMES}
    for path in target, *paths.values():
        check_free(path, arguments.overwrite)
    camera = calibrate(arguments.darks, arguments.flats, arguments.gain)
    maps = {name: np.asarray(getattr(camera, name)) for name in _NAMES}
    words = [f"{n}={paths[n].name if values.ndim else values}" for n, values in maps.items()]
    with ExitStack() as stack:
        text = json.dumps({"noise": f"{camera.kind}:{','.join(words)}"}, indent=2)
        stack.enter_context(atomic_path(target)).write_text(text + "\n")
        for name, values in maps.items():
            if values.ndim:
                tifffile.imwrite(stack.enter_context(atomic_path(paths[name])), values)
    medians = ", ".join(f"{name} {np.median(values):.4g}" for name, values in maps.items())
    say(f"{target}: median {medians}")
    return 0
