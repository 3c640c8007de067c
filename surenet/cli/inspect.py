"""``surenet inspect``."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from surenet import io
from surenet.api.files import mosaic_of
from surenet.cli import inspect_model
from surenet.cli.messages import say, warn
from surenet.errors import InputError
from surenet.noise.parsing import checked_kind
from surenet.pipeline.assessment import clipped_share
from surenet.pipeline.groups import find_groups, joined_noise
from surenet.pipeline.planes import Planes
from surenet.utils.atomic import atomic_path, check_free


def run(arguments: Namespace) -> int:
    kind = checked_kind(arguments.noise)
    if arguments.output:
        if not arguments.output.lower().endswith(".json"):
            raise InputError(f"{arguments.output}: the findings are JSON; give a .json name")
        check_free(Path(arguments.output), arguments.overwrite)
    others: list[dict[str, Any]] = []
    if inspect_model.is_model(arguments.input):
        if arguments.axes or kind != "auto":
            raise InputError("--axes and --noise are for images, and this is a checkpoint")
        findings = inspect_model.recipe(arguments.input)
        if arguments.plot:
            inspect_model.plot_curves(arguments.input, Path(arguments.plot), arguments.overwrite)
    elif arguments.plot:
        raise InputError("--plot draws a checkpoint's curves; for an image, use denoise --report")
    else:
        file = io.read(arguments.input)
        try:
            first, *others = (_findings(image, arguments.axes, kind) for image in file.images)
        except InputError as error:
            raise InputError(f"{file.path}: {error}") from None
        findings = {"file": str(file.path), "format": file.format, **first}
    text = json.dumps(findings | ({"further_images": others} if others else {}), indent=2)
    if arguments.output:
        with atomic_path(arguments.output, arguments.overwrite) as scratch:
            scratch.write_text(text + "\n")
    if arguments.json:
        say(text)
    for image in findings, *others:
        for message in image.pop("warnings", ()):
            warn(message, findings["file"])
        for key, value in image.items():
            if not arguments.json and value not in ("", {}):
                say(f"{key + ':':13}{value if isinstance(value, str) else json.dumps(value)}")
    return 0


def _findings(image: io.Image, axes: str | None, kind: str) -> dict[str, Any]:
    planes = Planes.of(image.data, axes=axes or image.axes, mask=image.mask)
    groups = find_groups(planes, kind, mosaic=mosaic_of(image))
    return {
        "image": image.name,
        "shape": list(image.data.shape),
        "axes": planes.axes.letters,
        "dtype": image.data.dtype.name,
        **({"mosaic": image.mosaic} if image.mosaic else {}),
        "calibration": image.calibration,
        "noise": str(joined_noise(groups)),
        "clipped": round(sum(map(clipped_share, groups)) / len(groups), 4),
        "warnings": [message for group in groups for message in group.found.warnings],
    }
