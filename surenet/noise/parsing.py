"""Noise as users write it: in ``--noise``, in a config, or in a file from ``surenet inspect``."""

import json
import os
import re
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surenet.errors import InputError
from surenet.noise.base import Noise, with_values
from surenet.noise.correlated import Correlated, CorrelatedPoissonGaussian
from surenet.noise.gaussian import Gaussian, VarianceMap
from surenet.noise.per_channel import PerChannel
from surenet.noise.poisson import Poisson, PoissonGaussian
from surenet.noise.rician import Rician
from surenet.noise.speckle import Speckle

KINDS: dict[str, type[Noise]] = {
    model.kind: model
    for model in (
        Gaussian,
        Poisson,
        PoissonGaussian,
        Correlated,
        CorrelatedPoissonGaussian,
        Speckle,
        Rician,
    )
}


def parse(text: str) -> Noise:
    """The model that ``kind:name=value,...`` states; the inverse of ``str(noise)``.

    Values for several channels are joined by ``/``, and models for several channels by ``+``.
    A camera's map is given as the name of an image file.
    """
    return _parse(text, Path())


def _parse(text: str, folder: Path) -> Noise:
    """``folder`` is where the names of maps start from."""
    if text.startswith(VarianceMap.kind):
        return _variance_map(text)
    # A plus or a comma may also stand in a number or in a file's name.
    parts = re.split(r"\+(?=\s*[a-zA-Z-]+\s*(?::|\+|$))", text)
    if len(parts) > 1:
        return PerChannel([_parse(part, folder) for part in parts])
    kind, _, listed = text.partition(":")
    if (kind := kind.strip().lower()) not in KINDS:
        raise InputError(
            f"unknown noise {kind!r}; use one of {', '.join([*KINDS, VarianceMap.kind])}"
        )
    known = {field.name: field.default for field in fields(KINDS[kind]) if field.init}
    values: dict[str, Any] = {}
    files = {}
    for item in filter(str.strip, re.split(r",(?=\s*\w+\s*=|[\d\s,]*(?:,|$))", listed)):
        name, _, value = (part.strip() for part in item.partition("="))
        if (name := name.lower()) not in known or name in values:
            raise InputError(
                f"cannot read {item.strip()!r} in noise {text!r}; {kind} takes each of "
                f"{', '.join(known)} once, as name=number with a decimal point"
            )
        try:
            values[name] = [float(number) for number in value.split("/")]
        except ValueError:
            if name not in KINDS[kind]._may_be_maps or not Path(value).suffix[1:2].isalpha():
                raise InputError(
                    f"{name} must be a number with a decimal point, not {value!r}"
                ) from None
            files[name] = str(folder / Path(value).expanduser())
            values[name] = _camera_map(files[name])
    for name, default in known.items():
        if default is MISSING and name not in values:
            raise InputError(f"noise {text!r} lacks its {name}; write {kind}:{name}=NUMBER")
    return with_values(KINDS[kind](**values), {"_files": files} if files else {})


def resolve(noise: Noise | str | os.PathLike[str] | None, sigma: float | None) -> Noise | str:
    """The model that the two options state, or else the kind to estimate, ``"auto"`` for any."""
    if sigma is not None:
        if noise is not None:
            raise InputError("give sigma or noise, not both: sigma is short for Gaussian noise")
        return Gaussian(sigma)
    if noise is None or isinstance(noise, Noise):
        return noise or "auto"
    if not isinstance(noise, str | os.PathLike):
        raise InputError(f"noise must be a model or its name, not {noise!r}; did you mean sigma?")
    text = os.fspath(noise).strip()
    if text.lower() in ("auto", *KINDS):
        return text.lower()
    if text.lower().endswith(".json"):
        return _parse(_inspected(Path(text)), Path(text).parent)
    return parse(text)


def checked_kind(kind: str) -> str:
    """``kind``, if it can be estimated."""
    if kind not in ("auto", *KINDS):
        raise InputError(f"unknown kind of noise {kind!r}; use one of auto, {', '.join(KINDS)}")
    return kind


def _camera_map(path: str) -> Tensor:
    from surenet import io

    first, *others = io.read(path).images
    if others:
        raise InputError(f"{path}: it holds several images; save each map in a file of its own")
    return torch.from_numpy(np.array(first.data, np.float32, ndmin=2))


def _variance_map(text: str) -> VarianceMap:
    from surenet import io

    start = f"{VarianceMap.kind}:file="
    if not text.startswith(start):
        raise InputError(f"a variance map is an image; write {start}FILE")
    return VarianceMap(io.read_variance(text.removeprefix(start)))


def _inspected(path: Path) -> str:
    try:
        return str(json.loads(path.read_bytes())["noise"])
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{path}: not a noise file; write one with 'surenet inspect IMAGE -o {path.name}'"
        ) from None
