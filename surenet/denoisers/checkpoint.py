"""Checkpoints: one safetensors file, with one JSON recipe in its header. Nothing is pickled."""

import json
import math
import os
import zlib
from pathlib import Path
from typing import Annotated, Any

import safetensors
import safetensors.torch
import torch
from pydantic import BaseModel, Field, ValidationError
from torch import Tensor, nn

from surenet.denoisers.best import Best
from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.multiscale import Multiscale
from surenet.denoisers.network import Network, NetworkDenoiser
from surenet.errors import InputError
from surenet.shrinkers import Shrinker
from surenet.shrinkers.methods import METHODS, make_shrinker
from surenet.transforms import Decimated, Stationary
from surenet.utils.atomic import atomic_path
from surenet.utils.devices import own_defaults

FORMAT = 1
SHIPPED = ("gray", "color", "fast", "best")
_KEY = "surenet"  # The only metadata key: with several, the file's bytes vary from run to run.
_NO_FILE = "model 'best' has no weights of its own: it is built on 'gray' and 'color'"


class _Recipe(BaseModel, strict=True):
    """The types and the sensible sizes of a model's header. docs/training.md describes it."""

    method: str
    transform: str
    wavelet: str
    levels: Annotated[int, Field(ge=1, le=8)]
    ndim: Annotated[int, Field(ge=1, le=3)]
    channels: Annotated[int, Field(ge=1, le=64)]
    options: dict[str, Any]
    passes: Annotated[int, Field(ge=1, le=4)]
    octaves: Annotated[float, Field(ge=0, le=8)] | None = None
    provenance: dict[str, Any]


def save(model: Denoiser, path: str | os.PathLike[str]) -> None:
    """Write ``model`` to ``path`` atomically, replacing any file there."""
    if not isinstance(model, Denoiser):
        raise InputError("save takes a model from surenet.fit, surenet.load or surenet.train")
    if isinstance(model, Best):
        raise InputError(_NO_FILE)
    write_tensors(path, model.shrinker.state_dict(), recipe_of(model))


@own_defaults()
def load(
    name: str | os.PathLike[str],
    *,
    shrinker: Shrinker | None = None,
    network: nn.Module | None = None,
) -> Denoiser:
    """A shipped model (``gray``, ``color``, ``fast``, ``best``) or a checkpoint, on the CPU.

    A checkpoint holds no code. For one of your own ``shrinker`` or ``network``, pass an instance.
    """
    if name == "best":
        return Best(load("gray"), load("color")).eval()
    tensors, recipe = read_tensors(locate(name))
    if "method" not in recipe:
        raise InputError(f"{name}: this is training state, not a model; load model.safetensors")
    try:
        _Recipe.model_validate(recipe)
    except ValidationError as error:
        raise damaged_header(name, error) from None
    kind = "network" if recipe["method"] == Network.method else "shrinker"
    own = network if kind == "network" else shrinker
    if own is None and recipe["method"] not in METHODS:
        raise InputError(
            f"{name}: made with a {kind} of its own; pass one: surenet.load(path, {kind}=...)"
        )
    if network is not None and kind != "network":
        raise InputError(f"{name}: not made with a network of your own; leave network= out")
    model: Denoiser | None = (
        None if network is None else NetworkDenoiser(network, recipe["channels"])
    )
    try:
        if model is None:
            model = Denoiser(
                _built(recipe, tensors) if shrinker is None else shrinker, recipe["passes"]
            )
        model.shrinker.load_state_dict(tensors)
    except (KeyError, TypeError, ValueError, RuntimeError):
        if own is not None:
            raise InputError(f"{name}: its weights do not fit the {kind} that was given") from None
        raise InputError(f"{name}: damaged checkpoint: its weights do not fit its recipe") from None
    model.provenance = recipe["provenance"]
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{name}: damaged checkpoint: some weights are not finite")
    octaves = math.ceil(recipe.get("octaves") or 0)
    return (Multiscale(model, octaves) if octaves else model).eval()


def _built(recipe: dict[str, Any], tensors: dict[str, Tensor]) -> Shrinker:
    # Each option counts layers, or the length of an axis give or take one. A far larger number
    # would fill the memory before the weights could be found not to fit.
    most = 1 + max([len(tensors), *(size for x in tensors.values() for size in x.shape)])
    for value in recipe["options"].values():
        for size in value if isinstance(value, list) else [value]:
            if not isinstance(size, int) or not 0 <= size <= most:
                raise ValueError(size)
    shape = [recipe[key] for key in ("transform", "wavelet", "levels", "ndim", "channels")]
    # Building layers draws random numbers; loading must not move the caller's generator.
    with torch.random.fork_rng(devices=[]):
        return make_shrinker(recipe["method"], *shape, **recipe["options"])


def damaged_header(path: str | os.PathLike[str], error: ValidationError) -> InputError:
    """The refusal of a header that has a field of the wrong type or size."""
    problem = error.errors()[0]
    field = ".".join(map(str, problem["loc"]))
    return InputError(f"{path}: damaged checkpoint: field {field!r}: {problem['msg'].lower()}")


def locate(name: str | os.PathLike[str]) -> Path:
    """The file behind a shipped name or a path."""
    if name == "best":
        raise InputError(_NO_FILE)
    if name in SHIPPED:
        return Path(__file__).parents[1] / "weights" / f"{name}.safetensors"
    if not os.path.exists(name):
        raise InputError(f"{name}: no such checkpoint; give a path or one of {', '.join(SHIPPED)}")
    return Path(name)


def recipe_of(model: Denoiser) -> dict[str, Any]:
    """All that is needed, beside the tensors, to build ``model`` again."""
    shrinker, transform = model.shrinker, model.transform
    # A subclass of a method or a transform is code of the user's, which a recipe cannot rebuild.
    known = type(shrinker) in (Network, *METHODS.values())
    known &= type(transform) in (Decimated, Stationary)
    method = shrinker.method if known else Shrinker.method
    return {
        "method": method,
        "transform": transform.kind,
        "wavelet": transform.wavelet,
        "levels": transform.levels,
        "ndim": transform.ndim,
        "channels": shrinker.channels,
        "options": shrinker.options,
        "passes": model.passes,
        "octaves": model.octaves if isinstance(model, Multiscale) else 0,
        "provenance": model.provenance,
    }


def write_tensors(
    path: str | os.PathLike[str], tensors: dict[str, Tensor], recipe: dict[str, Any]
) -> None:
    """Write tensors with a recipe and the format's version."""
    # safetensors refuses tensors that share their memory, as tied weights do.
    plain = {name: x.detach().cpu().contiguous().clone() for name, x in tensors.items()}
    header = {_KEY: json.dumps({**recipe, "format": FORMAT, "crc32": _crc(plain)}, sort_keys=True)}
    try:
        with atomic_path(path) as scratch:
            # safetensors' own writer would leave the file readable by its owner alone.
            scratch.write_bytes(safetensors.torch.save(plain, header))
    except OSError as error:
        raise InputError(f"{path}: cannot write the checkpoint: {error.strerror}") from None


def read_tensors(path: str | os.PathLike[str]) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The inverse of ``write_tensors``."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            recipe = json.loads((file.metadata() or {})[_KEY])
            if recipe["format"] > FORMAT:
                raise InputError(
                    f"{path}: checkpoint format {recipe['format']} is newer than this surenet "
                    f"reads ({FORMAT}); upgrade surenet"
                )
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if recipe["crc32"] != _crc(tensors):
            raise InputError(f"{path}: damaged checkpoint: its checksum is wrong; copy it again")
        return tensors, recipe
    except (KeyError, TypeError, json.JSONDecodeError, RecursionError):
        raise InputError(f"{path}: a safetensors file, but not a surenet checkpoint") from None
    except (safetensors.SafetensorError, OSError):
        raise InputError(
            f"{path}: not a readable safetensors file; it is damaged, or not a surenet checkpoint"
        ) from None


def _crc(tensors: dict[str, Tensor]) -> int:
    parts = (tensors[name].flatten().view(torch.uint8).numpy() for name in sorted(tensors))
    return zlib.crc32(b"".join(part.tobytes() for part in parts))
