"""Settings that a run would pass over, so that their owner hears of it."""

import warnings
from collections.abc import Iterator

from surenet.denoisers.denoiser import Denoiser
from surenet.errors import SurenetWarning
from surenet.fitting.optimizer import is_hidden_convolution
from surenet.fitting.patches import is_white
from surenet.training.config import Config
from surenet.training.sources import Source

_DESCENT = "steps batch rate weight_decay precision validate_every loss added balance"
_RECORRUPTION = "added correlated binned weak"


def warn_of_unused(
    config: Config, model: Denoiser, sources: list[Source], images: bool, shrinker: bool
) -> None:
    """Name each key that differs from its default and has no effect, with the reason.

    ``images`` and ``shrinker`` say whether those arguments of ``train`` were given.
    """
    changed = set(config.model_dump(exclude_defaults=True))
    for keys, reason in _causes(config, model, sources, images, shrinker):
        if unused := [key for key in keys.split() if key in changed]:
            changed -= set(unused)
            names = f"key {unused[0]!r} has" if len(unused) == 1 else f"keys {unused} have"
            warnings.warn(f"config {names} no effect: {reason}", SurenetWarning, stacklevel=4)


def _causes(
    config: Config, model: Denoiser, sources: list[Source], images: bool, shrinker: bool
) -> Iterator[tuple[str, str]]:
    if images:
        yield "data", "images= takes the place of the files"
    if shrinker:
        yield "method transform wavelet levels options", "shrinker= is the model"
    if config.simulate:
        yield "noise", "with 'simulate', the images are taken as clean"
    if config.color:
        yield "luminance", "with 'color', the model takes RGB"
    if not config.simulated:
        yield "simulator exposures scene_model", "'simulated' is 0"
    if not model.shrinker._trainable:
        yield _DESCENT, f"method {config.method!r} is fitted in one go"
    if not any(map(is_hidden_convolution, model.parameters())):
        yield "weight_decay", "it acts on hidden convolutions, and the model has none"
    if all(source.exposure.second is not None for source in sources):
        yield _RECORRUPTION, "the second exposures are the targets"
    if config.loss in ("sure", "blind_spot"):
        yield "added", f"loss {config.loss!r} adds no noise"
    if not any(source.frame and is_white(source.frame) for source in sources):
        yield (
            "correlated binned",
            "it applies to even white noise, with loss 'recorrupted' or 'sure'",
        )
