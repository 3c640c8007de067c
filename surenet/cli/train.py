"""``surenet train``, which is also ``python train.py``."""

import os
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from surenet.cli.messages import progress_bar, say
from surenet.training.config import parse_overrides, read_config
from surenet.training.estimator import train_estimator
from surenet.training.loop import train


def run(arguments: Namespace) -> int:
    config = read_config(arguments.config, parse_overrides(arguments.overrides))
    with progress_bar("step") as progress:
        if config.estimator:
            best: Mapping[str, Any] = train_estimator(config, progress)
        else:
            best = train(config.model_dump(), progress=progress).provenance
    if os.environ.get("RANK", "0") == "0":
        path = Path(config.output) / "model.safetensors"
        say(f"{path}: the model of step {best['step']}, validation risk {best['validation']:.4g}")
    return 0
