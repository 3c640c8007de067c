"""The options of ``denoise``, checked before any work."""

import copy
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import torch

from surenet.denoisers import checkpoint
from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.function import FunctionDenoiser
from surenet.errors import InputError
from surenet.noise import Noise
from surenet.noise.parsing import resolve
from surenet.pipeline.flux import WIDEST
from surenet.shrinkers.methods import METHODS, make_shrinker
from surenet.utils.devices import choose_device

Model = Denoiser | str | os.PathLike[str]
PATTERNS = ("RGGB", "BGGR", "GRBG", "GBRG")
_CHOICES = {
    "mosaic": ("auto", "none", *PATTERNS),
    "stack": ("auto", "off"),
    "channels": ("apart", "together"),
    "precision": ("auto", "float32"),
}
_STRONGEST = 5


@dataclass
class Options:
    """See ``denoise``. One instance serves a whole batch, so that a model is loaded once."""

    sigma: float | None = None
    noise: Noise | str | os.PathLike[str] | None = None
    method: str = "auto"
    transform: str | None = None
    wavelet: str | None = None
    levels: int | None = None
    model: Model | Sequence[Model | Callable[..., Any]] | None = None
    tile: int | None = None
    device: str | torch.device = "auto"
    seed: int = 0
    strength: float = 1.0
    adapt: int = 0
    despike: bool = False
    luma: float = 1.0
    chroma: float = 1.0
    mosaic: str = "auto"
    stack: str = "auto"
    channels: str = "apart"
    keep_flux: float | None = None
    precision: str = "auto"

    def __post_init__(self) -> None:
        self.stated = resolve(self.noise, self.sigma)
        self.place = choose_device(self.device)
        for name, least in ("tile", 1), ("levels", 1), ("adapt", 0), ("seed", 0):
            value = getattr(self, name)
            if value is not None or least == 0:
                if not isinstance(value, Integral) or not least <= int(value) < 2**62:
                    raise InputError(
                        f"{name} must be a whole number from {least} to 2^62, not {value!r}"
                    )
                setattr(self, name, int(value))
        for name in "strength", "luma", "chroma":
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 <= float(value) <= _STRONGEST:
                raise InputError(f"{name} must be from 0 to {_STRONGEST}, not {value!r}")
        radius = self.keep_flux
        if radius is not None and (
            isinstance(radius, bool)
            or not isinstance(radius, Real)
            or not 1 <= float(radius) <= WIDEST
        ):
            raise InputError(f"keep_flux is a radius of 1 to {WIDEST} pixels, not {radius!r}")
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            known = [choice for choice in choices if choice.lower() == str(value).lower()]
            if not known:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
            setattr(self, name, known[0])
        self.listed = isinstance(self.model, list | tuple)
        self.given = self._given_models()
        if not self.given:
            self._check_method()
        if self.adapt and not self._pretrained and not self.given:
            raise InputError(f"method {self.method!r} is fitted to the image anyway; drop adapt")
        fitted = (
            any(model.shrinker._fit for model in self.given.values())
            if self.given
            else not self._pretrained
        )
        if self.channels == "together" and (self.listed or fitted):
            raise InputError(
                "only a network takes channels together; leave out the method or the list"
            )

    @property
    def fitted_method(self) -> str:
        """The method to fit where no trained model serves."""
        return "bump" if self.method == "auto" else self.method

    @property
    def _pretrained(self) -> bool:
        return self.method == "auto" or METHODS[self.method]._pretrained

    def trained_models(self, color: bool, line: bool) -> dict[str, Denoiser]:
        """The models to apply as they are, by name; none if ``method`` is to be fitted."""
        for model in self.given.values():
            if model.color and not color:
                raise InputError(
                    "this model is for RGB colour and the image is not; use a grey one"
                )
            if model.transform.ndim == 1 and not line:
                raise InputError("this model was fitted to 1-D signals, and the image has more")
        if self.given or not self._pretrained or (line and self.method == "auto"):
            return self.given
        name = "color" if color else "gray"
        return {name: shipped(name)}

    def _given_models(self) -> dict[str, Denoiser]:
        if self.model is None:
            return {}
        models: dict[str, Denoiser] = {}
        for each in self.model if isinstance(self.model, list | tuple) else [self.model]:
            name, model = self._loaded(each)
            if model.transform.ndim == 3:
                raise InputError("a 3-D model is called directly: model(batch, noise)")
            self._check_against(model, "the model")
            models[f"{name} {len(models) + 1}" if name in models else name] = model
        if not models:
            raise InputError("the list of models is empty; leave model out for the default")
        return models

    def _loaded(self, model: Any) -> tuple[str, Denoiser]:
        """A model, with its name in ``report.mixture``. The caller's own stays as it is."""
        if isinstance(model, Denoiser):
            return model.shrinker.method, copy.deepcopy(model).cpu().eval()
        if isinstance(model, str | os.PathLike):
            own = shipped(str(model)) if model in checkpoint.SHIPPED else checkpoint.load(model)
            return Path(model).stem, own
        if not (self.listed and callable(model)):
            raise InputError(
                "model must be a name, a path, or a model from surenet.fit or load; a function of "
                "(batch, sigma) goes in a list, as model=[function]"
            )
        name = getattr(model, "__name__", type(model).__name__)
        if isinstance(model, torch.nn.Module):
            model = copy.deepcopy(model).cpu().eval()
        return name, FunctionDenoiser(name, model)

    def _check_method(self) -> None:
        if self.method == "auto" and (self.transform or self.wavelet or self.levels):
            self.method = "bump"  # The shipped networks come with their own transform.
        if self.method in METHODS and self._pretrained:
            self._check_against(shipped("gray"), f"method {self.method!r}")
        elif self.method != "auto":
            make_shrinker(self.method, self.transform, self.wavelet, self.levels)

    def _check_against(self, model: Denoiser, owner: str) -> None:
        recipe = checkpoint.recipe_of(model)
        for name in "method", "transform", "wavelet", "levels":
            if getattr(self, name) not in (None, "auto", recipe[name]):
                raise InputError(
                    f"{name} {getattr(self, name)!r} contradicts {owner}, whose {name} is "
                    f"{recipe[name]!r}; leave one out"
                )


shipped = cache(checkpoint.load)
