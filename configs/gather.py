"""Check a folder of images against images.tsv, and copy them apart by their use.

    python configs/gather.py FOLDER runs/images

The shipped configs train on runs/images/training. No crop in runs/images/validation shares its
source picture with those.
"""

import argparse
import csv
import hashlib
import shutil
from pathlib import Path

MANIFEST = Path(__file__).with_name("images.tsv")


def gather(source: Path, destination: Path, manifest: Path = MANIFEST) -> None:
    rows = list(csv.DictReader(manifest.read_text().splitlines(), delimiter="\t"))
    for row in rows:
        path = source / row["file"]
        if not path.is_file():
            raise SystemExit(f"{path} is missing; {manifest} lists the images")
        if hashlib.sha256(path.read_bytes()).hexdigest() != row["sha256"]:
            raise SystemExit(f"{path} is not the image that {manifest} lists: its hash differs")
    for row in rows:
        copy = destination / row["use"] / row["file"]
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / row["file"], copy)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path)
    parser.add_argument("destination", type=Path)
    gather(**vars(parser.parse_args()))
