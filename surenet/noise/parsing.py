"""Noise as users write it: in ``--noise``, in a config, or in a file from ``surenet inspect``."""

import json
import os
import re
from dataclasses import MISSING, fields
from pathlib import Path

from surenet.errors import InputError
from surenet.noise.base import Noise
from surenet.noise.correlated import Correlated, CorrelatedPoissonGaussian
from surenet.noise.gaussian import Gaussian, VarianceMap
from surenet.noise.per_channel import PerChannel
from surenet.noise.poisson import Poisson, PoissonGaussian

KINDS: dict[str, type[Noise]] = {
    model.kind: model
    for model in (Gaussian, Poisson, PoissonGaussian, Correlated, CorrelatedPoissonGaussian)
}


def parse(text: str) -> Noise:
    """The model that ``kind:name=value,...`` states; the inverse of ``str(noise)``.

    Values for several channels are joined by ``/``, and models for several channels by ``+``.
    """
    if text.startswith(VarianceMap.kind):
        return _variance_map(text)
    parts = re.split(r"\+(?=\s*[a-zA-Z])", text)  # Not the sign in 1e+09.
    if len(parts) > 1:
        return PerChannel([parse(part) for part in parts])
    kind, _, listed = (part.strip() for part in text.lower().partition(":"))
    if kind not in KINDS:
        raise InputError(
            f"unknown noise {kind!r}; use one of {', '.join([*KINDS, VarianceMap.kind])}"
        )
    known = {field.name: field.default for field in fields(KINDS[kind]) if field.init}
    values = {}
    for item in filter(str.strip, listed.split(",")):
        name, _, value = (part.strip() for part in item.partition("="))
        if name not in known or name in values:
            raise InputError(
                f"cannot read {item.strip()!r} in noise {text!r}; {kind} takes each of "
                f"{', '.join(known)} once, as name=number with a decimal point"
            )
        try:
            values[name] = [float(number) for number in value.split("/")]
        except ValueError:
            raise InputError(f"{name} must be a number, not {value!r}") from None
    for name, default in known.items():
        if default is MISSING and name not in values:
            raise InputError(f"noise {text!r} lacks its {name}; write {kind}:{name}=NUMBER")
    return KINDS[kind](**values)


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
    return parse(_inspected(Path(text)) if text.lower().endswith(".json") else text)


def checked_kind(kind: str) -> str:
    """``kind``, if it can be estimated."""
    if kind not in ("auto", *KINDS):
        raise InputError(f"unknown kind of noise {kind!r}; use one of auto, {', '.join(KINDS)}")
    return kind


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
