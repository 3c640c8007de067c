"""``surenet train``, which is also ``python train.py``."""

import os
from argparse import Namespace
from pathlib import Path

from surenet.cli.messages import progress_bar, say
from surenet.training.config import parse_overrides, read_config
from surenet.training.loop import train


def run(arguments: Namespace) -> int:
    config = read_config(arguments.config, parse_overrides(arguments.overrides))
    with progress_bar("step") as progress:
        best = train(config.model_dump(), progress=progress).provenance
    if os.environ.get("RANK", "0") == "0":
        path = Path(config.output) / "model.safetensors"
        say(f"{path}: the model of step {best['step']}, validation risk {best['validation']:.4g}")
    return 0
