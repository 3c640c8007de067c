"""The model that a config describes."""

import inspect

import torch
from torch import nn

from surenet.denoisers import checkpoint
from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.network import NetworkDenoiser
from surenet.errors import InputError
from surenet.shrinkers import Shrinker
from surenet.shrinkers.methods import METHODS, make_shrinker
from surenet.training.config import Config
from surenet.transforms import Wavelet


def build_model(
    config: Config, shrinker: Shrinker | None = None, network: nn.Module | None = None
) -> Denoiser:
    """A model from scratch, from ``config.init``, or around the user's shrinker or network."""
    if network is not None and shrinker is not None:
        raise InputError("give either shrinker= or network=, not both")
    model = _of_shrinker(config, shrinker) if network is None else _of_network(config, network)
    learns = any(parameter.requires_grad for parameter in model.parameters())
    if model.shrinker._trainable and not learns:
        raise InputError("the model has nothing to train: no parameter requires a gradient")
    return model


def _of_network(config: Config, network: nn.Module) -> Denoiser:
    given = config.model_dump(include={*_SHAPE, "options", "passes"}, exclude_defaults=True)
    for key in given:
        raise InputError(f"config key {key!r} does not apply to network=; leave it out")
    if not config.init:
        return NetworkDenoiser(network, 3 if config.color else 1)
    model = checkpoint.load(config.init, network=network)
    if model.color != config.color:
        raise InputError(f"config key 'color' must be {str(model.color).lower()} to fit 'init'")
    return model


def _of_shrinker(config: Config, shrinker: Shrinker | None) -> Denoiser:
    channels = 3 if config.color else 1
    if shrinker is not None:
        if not isinstance(shrinker, Shrinker) or shrinker.channels != channels:
            raise InputError(
                f"shrinker must be a surenet.shrinkers.Shrinker of {channels} channels, to fit "
                "config key 'color'"
            )
        if (config.correlated or config.simulated) and not isinstance(shrinker.transform, Wavelet):
            raise InputError("config keys 'correlated' and 'simulated' need a wavelet transform")
        if config.init:
            checkpoint.load(config.init, shrinker=shrinker)
        return Denoiser(shrinker, config.passes or 1)
    start = checkpoint.load(config.init) if config.init else None
    recipe = checkpoint.recipe_of(start) if start else {}
    shape = {key: getattr(config, key) or recipe.get(key) for key in _SHAPE}
    method = shape["method"] = shape["method"] or "net"
    for key, value in shape.items():
        if recipe.get(key, value) != value:
            raise InputError(f"config key {key!r} is {value!r}, but 'init' has {recipe[key]!r}")
    if start and not METHODS[method]._trainable:
        raise InputError(f"config key 'init': method {method!r} is fitted anew, and has no start")
    options = recipe.get("options", {}) | config.options.model_dump(exclude_none=True)
    for name in options.keys() - inspect.signature(METHODS[method]).parameters.keys():
        raise InputError(f"config key 'options.{name}' does not belong to method {method!r}")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)  # torch.manual_seed would reseed GPUs too.
        shrinker = make_shrinker(**shape, channels=channels, **options)  # type: ignore[arg-type]
    if start:
        if start.color and not config.color:
            raise InputError("config key 'color' must be true to go on from a colour model")
        _grow(start.shrinker, shrinker)
    return Denoiser(shrinker, config.passes or recipe.get("passes", 1))


_SHAPE = ("method", "transform", "wavelet", "levels")


@torch.no_grad()
def _grow(old: Shrinker, new: Shrinker) -> None:
    """Copy ``old`` into the leading corner of each of ``new``'s weights, which may be larger.

    Luminance is the first channel, so a grey model is a good start for a colour one. Fresh weights
    are damped, so that they disturb little of what is already learnt.
    """
    fresh = new.state_dict()
    for name, weight in old.state_dict().items():
        if name not in fresh or any(map(int.__gt__, weight.shape, fresh[name].shape)):
            raise InputError("config key 'options' describes a smaller model than 'init'")
        fresh[name].mul_(new._growth_damping)
        fresh[name][tuple(map(slice, weight.shape))] = weight
