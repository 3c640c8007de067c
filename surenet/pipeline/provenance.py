"""How a result was made, in values that can be stored with it and shared: they hold no paths."""

import hashlib
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np
import safetensors.torch

from surenet import __version__
from surenet.denoisers import checkpoint
from surenet.noise import Noise
from surenet.noise.base import with_values
from surenet.pipeline.apply import Plan
from surenet.pipeline.groups import joined_noise
from surenet.pipeline.options import Options
from surenet.pipeline.run import Run

# The first three may be paths, and have entries of their own. The others do not change a result.
_LEFT_OUT = ("sigma", "noise", "model", "tile", "device")


def provenance(run: Run) -> dict[str, Any]:
    """The version, the options, the noise and the models of a run, as values that JSON can hold."""
    options = run.options
    names = [field.name for field in fields(options) if field.name not in _LEFT_OUT]
    models = [model for plan in run.plans if plan.model for model in _models(plan, options)]
    return {
        "software": "surenet",
        "version": __version__,
        "axes": run.planes.axes.letters,
        # A caller may have given NumPy's numbers, which JSON refuses.
        "options": {name: np.asarray(getattr(options, name)).tolist() for name in names},
        "precision": _precision(run.plans),
        "noise": _without_paths(noise_of(run)),
        "noise_estimated": isinstance(options.stated, str),
        "models": [model for index, model in enumerate(models) if model not in models[:index]],
    }


def methods_text(made: dict[str, Any], stack: str, batch: bool) -> str:
    """``made``, which ``provenance`` gave, as a sentence. A batch's is that of its first item."""
    if not made:
        return ""
    software = f"{made['software']} {made['version']}"
    if not made["models"] and not batch:
        return f"Images were checked with {software}, which found no noise to remove."
    models = " and ".join(dict.fromkeys(map(_described, made["models"])))
    noise = f"the noise model {made['noise']}, which was "
    noise += "estimated from the data" if made["noise_estimated"] else "stated"
    if batch:
        noise = f"noise that was {'estimated' if made['noise_estimated'] else 'stated'} for each"
    defaults = {field.name: field.default for field in fields(Options)}
    chosen = [f"{k}={v}" for k, v in made["options"].items() if v != defaults[k]]
    parts = [
        f"Images were denoised with {software}",
        f" using {models}" if models else "",
        f", under {noise}",
        "" if stack == "off" else f", with the planes of a stack combined ({stack})",
        f", and with the options {', '.join(chosen)}" if chosen else "",
    ]
    return "".join(parts) + "."


def _described(model: dict[str, Any]) -> str:
    if model["name"] == "fitted":
        return f"the method '{model['method']}' fitted to the noisy data"
    name = "a custom model" if model["name"] == "custom" else f"the model '{model['name']}'"
    if model["adapted"]:
        return f"{name} fine-tuned on the noisy data"
    return f"{name} (weights' SHA-256 {model['sha256'][:12]})"


def noise_of(run: Run) -> Noise:
    """The model that was stated, with its maps, or else the one that was found."""
    stated = run.options.stated
    return joined_noise(run.groups) if isinstance(stated, str) else stated


def _precision(plans: list[Plan]) -> str:
    """The lowest precision that a network ran in."""
    lowest = min((plan.precision for plan in plans), key=lambda dtype: dtype.itemsize)
    return str(lowest).removeprefix("torch.")


def _without_paths(noise: Noise) -> str:
    return "+".join(str(with_values(part, {"_files": {}})) for part in noise.parts)


def _models(plan: Plan, options: Options) -> Iterator[dict[str, Any]]:
    """Each model's name, and the SHA-256 of its weights as a safetensors file without metadata."""
    assert plan.model is not None
    # A single model may have been fitted or tuned since. A list is named as it was given.
    only = next(iter(options.given), plan.model.name)
    models = options.given if len(options.given) > 1 else {only: plan.model}
    asked = options.model if isinstance(options.model, list | tuple) else [options.model]
    for (name, model), given in zip(models.items(), asked, strict=True):
        if plan.fitted_here:
            name = "fitted"
        elif given is not None and given not in checkpoint.SHIPPED:
            name = "custom"
        state = model.shrinker.state_dict()
        weights = {key: x.cpu().contiguous().clone() for key, x in state.items()}
        yield {
            "name": name,
            "method": model.shrinker.method,
            "adapted": bool(plan.adapted),
            "sha256": hashlib.sha256(safetensors.torch.save(weights)).hexdigest(),
        }
