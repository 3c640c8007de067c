"""Denoise images without ever seeing a clean one.

The names below and the modules ``losses``, ``noise``, ``scalar``, ``shrinkers`` and ``transforms``
(each by its ``__all__``) are the public interface. They load on first use, so importing is quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

from surenet.errors import InputError, SurenetWarning

if TYPE_CHECKING:
    from surenet import losses, noise, scalar, shrinkers, transforms
    from surenet.api.arrays import denoise, estimate_noise, fit
    from surenet.api.files import denoise_file
    from surenet.denoisers.checkpoint import load, save
    from surenet.denoisers.denoiser import Denoiser
    from surenet.pipeline.summary import Report
    from surenet.risk.sure import sure
    from surenet.training.loop import train

__version__ = "0.2.0"
__all__ = [
    "Denoiser",
    "InputError",
    "Report",
    "SurenetWarning",
    "denoise",
    "denoise_file",
    "estimate_noise",
    "fit",
    "load",
    "losses",
    "noise",
    "save",
    "scalar",
    "shrinkers",
    "sure",
    "train",
    "transforms",
]

_HOMES = {
    "Denoiser": "denoisers.denoiser",
    "Report": "pipeline.summary",
    "denoise": "api.arrays",
    "denoise_file": "api.files",
    "estimate_noise": "api.arrays",
    "fit": "api.arrays",
    "load": "denoisers.checkpoint",
    "save": "denoisers.checkpoint",
    "sure": "risk.sure",
    "train": "training.loop",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        from surenet.utils.devices import own_defaults

        with own_defaults():  # Some modules make tensors as they are imported.
            return getattr(importlib.import_module(f"surenet.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"surenet.{name}")
    raise AttributeError(f"module 'surenet' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
