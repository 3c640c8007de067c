"""Train a model: ``python train.py configs/NAME.toml [key=value ...]``."""

import sys

from surenet.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
