"""``surenet export``."""

import logging
import warnings
from argparse import Namespace
from pathlib import Path

from surenet.cli.messages import say
from surenet.denoisers import checkpoint
from surenet.export import write_onnx
from surenet.utils.atomic import check_free


def run(arguments: Namespace) -> int:
    path = Path(arguments.output)
    check_free(path, arguments.overwrite)
    model = checkpoint.load(arguments.model)
    # The exporter's notes on its own workings are nothing that a user can act on.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        write_onnx(model, path, arguments.overwrite)
    channels = 3 if model.color else "C"
    say(f"{path}: takes image (N, {channels}, H, W) and sigma (N, 1, 1, 1), as float32")
    return 0
