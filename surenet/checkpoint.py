"""Checkpoints: one safetensors file, with one JSON recipe in its header. Nothing is pickled."""

import json
import os
import zlib
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from surenet.atomic import atomic_path
from surenet.denoiser import Denoiser
from surenet.devices import own_defaults
from surenet.errors import InputError
from surenet.shrinkers import Shrinker
from surenet.shrinkers.methods import METHODS, make_shrinker

FORMAT = 1
SHIPPED = ("gray", "color", "fast")
_KEY = "surenet"  # The only metadata key: with several, the file's bytes vary from run to run.


def save(model: Denoiser, path: str | os.PathLike[str]) -> None:
    """Write ``model`` to ``path`` atomically, replacing any file there."""
    if not isinstance(model, Denoiser):
        raise InputError("save takes a model from surenet.fit, surenet.load or surenet.train")
    write_tensors(path, model.shrinker.state_dict(), recipe_of(model))


@own_defaults()
def load(name: str | os.PathLike[str], *, shrinker: Shrinker | None = None) -> Denoiser:
    """A shipped model (``"gray"``, ``"color"``, ``"fast"``) or a checkpoint, on the CPU.

    A checkpoint holds no code. For one of your own shrinker, pass a new instance as ``shrinker``.
    """
    tensors, recipe = read_tensors(locate(name))
    if "method" not in recipe:
        raise InputError(f"{name}: this is training state, not a model; load model.safetensors")
    if shrinker is None and recipe["method"] not in METHODS:
        raise InputError(
            f"{name}: made with a shrinker of its own; pass one: surenet.load(path, shrinker=...)"
        )
    try:
        if shrinker is None:
            # Building layers draws random numbers; loading must not move the caller's generator.
            with torch.random.fork_rng(devices=[]):
                shape = [recipe[k] for k in ("transform", "wavelet", "levels", "ndim", "channels")]
                shrinker = make_shrinker(recipe["method"], *shape, **recipe["options"])
        shrinker.load_state_dict(tensors)
        model = Denoiser(shrinker, recipe["passes"])
        model._octaves = recipe.get("octaves", model._octaves)
        model.provenance = recipe["provenance"]
    except (KeyError, TypeError, ValueError, RuntimeError):
        raise InputError(f"{name}: damaged checkpoint: its weights do not fit its recipe") from None
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{name}: damaged checkpoint: some weights are not finite")
    return model.eval()


def locate(name: str | os.PathLike[str]) -> Path:
    """The file behind a shipped name or a path."""
    if name in SHIPPED:
        return Path(__file__).parent / "weights" / f"{name}.safetensors"
    if not os.path.exists(name):
        raise InputError(f"{name}: no such checkpoint; give a path or one of {', '.join(SHIPPED)}")
    return Path(name)


def recipe_of(model: Denoiser) -> dict[str, Any]:
    """All that is needed, beside the tensors, to build ``model`` again."""
    shrinker, transform = model.shrinker, model.transform
    # A subclass of a built-in method is code of the user's, which a recipe cannot rebuild.
    method = shrinker.method if type(shrinker) in METHODS.values() else Shrinker.method
    return {
        "method": method,
        "transform": transform.kind,
        "wavelet": transform.wavelet,
        "levels": transform.levels,
        "ndim": transform.ndim,
        "channels": shrinker.channels,
        "options": shrinker.options,
        "passes": model.passes,
        "octaves": model._octaves,
        "provenance": model.provenance,
    }


def write_tensors(
    path: str | os.PathLike[str], tensors: dict[str, Tensor], recipe: dict[str, Any]
) -> None:
    """Write tensors with a recipe and the format's version."""
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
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
    except (KeyError, TypeError, json.JSONDecodeError):
        raise InputError(f"{path}: a safetensors file, but not a surenet checkpoint") from None
    except (safetensors.SafetensorError, OSError):
        raise InputError(
            f"{path}: not a readable safetensors file; it is damaged, or not a surenet checkpoint"
        ) from None


def _crc(tensors: dict[str, Tensor]) -> int:
    parts = (tensors[name].flatten().view(torch.uint8).numpy() for name in sorted(tensors))
    return zlib.crc32(b"".join(part.tobytes() for part in parts))
