"""The training config: a flat TOML file, with ``key=value`` overrides."""

import difflib
import os
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
)

from surenet.denoisers import checkpoint
from surenet.errors import InputError
from surenet.noise import Noise
from surenet.noise.parsing import parse, resolve
from surenet.simulation import NOISES
from surenet.transforms.filters import orthogonal_taps
from surenet.utils.devices import choose_device

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
Text = Annotated[str, BeforeValidator(lambda v: os.fspath(v) if isinstance(v, os.PathLike) else v)]
ListOf = BeforeValidator(lambda v: list(v) if isinstance(v, list | tuple) else [v])
PATH_KEYS = ("data", "pairs", "output", "init", "scene_model")
_SHIPPED = Path(__file__).parents[1] / "configs"


def _noise(value: object) -> Noise | str:
    if not isinstance(value, Noise | str | os.PathLike):
        raise ValueError("give a noise model or its text, such as gaussian:sigma=10")
    return os.fspath(value) if isinstance(value, os.PathLike) else value


# A model is used as it is, and recorded as its text.
NoiseKey = Annotated[Noise | str, PlainValidator(_noise), PlainSerializer(str)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class Sizes(_Strict):
    """The sizes of the shrinkers. Each belongs to one method."""

    widths: Annotated[list[Count], Field(min_length=1)] | None = None
    down: list[Annotated[int, Field(ge=0)]] | None = None
    up: list[Annotated[int, Field(ge=0)]] | None = None
    hidden: Count | None = None
    count: Annotated[int, Field(ge=2)] | None = None
    context: bool | None = None


class Config(_Strict):
    """docs/training.md describes each key."""

    data: Annotated[list[Text], ListOf] = []
    pairs: Annotated[list[Text], ListOf] = []
    output: Text
    axes: str | None = None
    color: bool = False
    luminance: bool = False
    noise: NoiseKey = "auto"
    simulate: NoiseKey | None = None
    simulator: dict[str, Positive] = {}
    simulated: Annotated[float, Field(ge=0, le=1)] = 0.0
    exposures: Count = 4000
    scene_model: Text = "fast"
    estimator: bool = False

    method: Literal["net", "mlp", "bump", "sparse-em", "prior-free", "soft"] | None = None
    transform: Literal["swt", "dwt"] | None = None
    wavelet: str | None = None
    levels: Annotated[int, Field(ge=1, le=8)] | None = None
    options: Sizes = Sizes()
    passes: Annotated[int, Field(ge=1, le=4)] | None = None
    init: Text | None = None

    loss: Literal["auto", "split", "recorrupted", "sure", "blind_spot"] = "auto"
    added: Annotated[list[Positive], ListOf, Field(min_length=1, max_length=2)] = [0.5, 1.0]
    correlated: Annotated[float, Field(ge=0, le=1)] = 0.0
    binned: Annotated[float, Field(ge=0, le=1)] = 0.0
    weak: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    misstated: Annotated[float, Field(ge=0, le=1)] = 0.0
    balance: Annotated[float, Field(ge=0, le=1)] = 0.0
    steps: Count = 2000
    batch: Count = 12
    patch: Annotated[int, Field(ge=16)] = 64
    candidates: Count = 1
    rate: Positive = 0.01
    weight_decay: Annotated[float, Field(ge=0)] = 0.0
    precision: Literal["float32", "bfloat16"] = "float32"
    seed: Annotated[int, Field(ge=0, lt=2**62)] = 0

    validation: Annotated[float, Field(gt=0, lt=1)] = 0.05
    validate_every: Count = 250
    device: str = "auto"
    tensorboard: bool = False


def read_config(
    source: str | os.PathLike[str] | Mapping[str, Any] | None, overrides: Mapping[str, Any]
) -> Config:
    """The config in a TOML file or a mapping, or a shipped one by its name.

    In ``overrides``, ``a.b`` is key b of table a.
    """
    values = dict(source or {}) if source is None or isinstance(source, Mapping) else _read(source)
    for key, value in overrides.items():
        table, dot, name = key.partition(".")
        inner = values.get(table)
        values[table] = (
            {**(inner if isinstance(inner, dict) else {}), name: value} if dot else value
        )
    try:
        config = Config(**values)
    except ValidationError as error:
        # A misspelt key also makes the right one missing; the misspelling is the cause.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError(_describe(first)) from None
    checks: dict[str, Callable[[Any], object]] = {
        "noise": lambda text: resolve(text, None),
        "simulate": lambda noise: isinstance(noise, Noise) or parse(noise),
        "wavelet": orthogonal_taps,
        "device": choose_device,
        "init": checkpoint.locate,
        "scene_model": checkpoint.locate,
    }
    for key, check in checks.items():
        try:
            if getattr(config, key) is not None:
                check(getattr(config, key))
        except InputError as error:
            raise InputError(f"config key {key!r}: {error}") from None
    for kind in config.simulator.keys() - NOISES.keys():
        raise InputError(f"config key 'simulator': {kind!r} is not one of {', '.join(NOISES)}")
    if (config.estimator or config.simulated) and not config.simulator:
        raise InputError("config keys 'estimator' and 'simulated' need the table 'simulator'")
    if config.estimator and config.pairs:
        raise InputError("config key 'estimator' learns from simulated noise, not from 'pairs'")
    if config.loss in ("sure", "split", "blind_spot") and config.correlated:
        raise InputError("config key 'correlated' adds noise, which needs loss = 'recorrupted'")
    if config.loss in ("sure", "blind_spot") and config.weak:
        raise InputError(f"config key 'weak' sets the added noise, and {config.loss!r} adds none")
    if config.weak + config.simulated > 1:
        raise InputError("config keys 'weak' and 'simulated' are shares, and sum to more than 1")
    if config.loss == "sure" and config.simulated:
        raise InputError("config key 'simulated' gives targets, which loss 'sure' cannot use")
    if config.loss in ("sure", "blind_spot") and config.misstated:
        raise InputError(f"config key 'misstated' needs added noise, and {config.loss!r} adds none")
    if config.loss == "sure" and config.balance:
        raise InputError("config key 'balance' needs a target, and so loss = 'recorrupted'")
    if config.loss == "sure" and config.precision != "float32":
        raise InputError(
            "config key 'precision' must be float32 for the differences in loss 'sure'"
        )
    return config


def parse_overrides(words: Sequence[str]) -> dict[str, Any]:
    """``key=value`` words. A value is read as TOML, or else taken as text."""
    overrides = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals or not key:
            raise InputError(f"cannot read {word!r}; after the config, give key=value pairs")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        # A folder may be named 2026 or 2026-01-31.
        is_path = key in PATH_KEYS and not isinstance(value, str | list)
        overrides[key] = text if is_path else value
    return overrides


def _read(path: str | os.PathLike[str]) -> dict[str, Any]:
    if not os.path.isfile(path):  # A folder, such as the output of a run, may have a config's name.
        names = sorted(file.stem for file in _SHIPPED.glob("*.toml"))
        if path not in names:
            raise InputError(
                f"{path}: no such config; give a TOML file, or one of {', '.join(names)}"
            )
        path = _SHIPPED / f"{path}.toml"
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save the config as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path}: not valid TOML: {error}; text needs straight quotes, and a path with "
            "backslashes needs 'single' ones"
        ) from None


def _describe(problem: Mapping[str, Any]) -> str:
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    if problem["type"] == "extra_forbidden":
        known = [*Config.model_fields, *(f"options.{name}" for name in Sizes.model_fields)]
        close = difflib.get_close_matches(key.lower(), known, 1)
        return f"unknown config key {key!r}" + (f"; did you mean {close[0]!r}?" if close else "")
    if problem["type"] == "missing":
        return f"config key {key!r} is missing"
    cause = problem["msg"].removeprefix("Value error, ").lower()
    return f"config key {key!r}: {cause}, not {problem['input']!r}"
