"""How a model does on the held-out images."""

import math
from functools import cached_property

import torch
from torch import Tensor

from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.network import NetworkDenoiser
from surenet.fitting.patch_risk import PatchRisk, risk_of_input
from surenet.fitting.patches import Sampler
from surenet.fitting.validation import Validator
from surenet.training.batches import Batches
from surenet.training.config import Config
from surenet.training.records import Row, best_row
from surenet.training.sources import Source
from surenet.utils.seeds import seeded

_BATCHES, _PATCHES = 16, 16
_WINDOWS, _WINDOW_SIDE = 32, 2  # The side is in patches.
# Masked pixels are few. With one mask a window, a gain of 0.1 dB would often be lost in chance.
_MASKS = 4
# A squared error is never negative. Its estimate may be, by chance, and by this share of the noise
# variance where the noise model is as good as one can be.
_SLACK = 0.05
# A network that removes this much of the noise's variance from the start is no fresh one.
_TRAINED = 0.1


class Validation:
    """The loss on fixed patches ranks the models of a run, and a ``Validator`` admits them.

    The validator guards a start that has been trained. The loss alone decides for a fresh
    model, which has nothing to lose, and under simulated noise, which is known exactly.
    """

    def __init__(self, sources: list[Source], start: Denoiser, config: Config) -> None:
        self.sources, self.start, self.config = sources, start, config
        batches, generator = Batches(sources, start, config), seeded(config.seed, 2)
        self.batches = [batches.draw(generator, _PATCHES) for _ in range(_BATCHES)]
        self.device = next(iter(start.state_dict().values())).device

    @cached_property
    def validator(self) -> Validator:
        side, generator = _WINDOW_SIDE * self.config.patch, seeded(self.config.seed, 4)
        sampler = Sampler([source.exposure for source in self.sources], side)
        windows = [sampler.crop(generator) for _ in range(_WINDOWS)]
        return Validator(self.start, windows, _MASKS, generator)

    @torch.no_grad()
    def __call__(self, model: Denoiser, history: list[Row]) -> Row:
        """The fields of the next row of ``history``, which docs/training.md describes."""
        risk = PatchRisk(model)
        risks = torch.cat([risk(patches.to(self.device)) for patches in self.batches])
        value, error = risks.mean().item(), risks.std().item() / math.sqrt(len(risks))
        row: Row = {"validation": value}
        if self.config.simulate or not math.isfinite(value):
            return row
        if value < -_SLACK - 3 * error:
            row["impossible"] = True
        if history and self._was_trained(history[0]):
            row["admitted"] = False
            if value < best_row(history)["validation"]:
                found = self.validator(model)
                row |= {"admitted": found.better, "gain": found.gain}
        return row

    def _was_trained(self, first: Row) -> bool:
        if self.config.init or not isinstance(self.start, NetworkDenoiser):
            return bool(self.config.init)
        untouched = torch.cat([risk_of_input(patches) for patches in self.batches]).mean().item()
        return first["validation"] < untouched - _TRAINED

    @torch.no_grad()
    def examples(self, model: Denoiser, count: int) -> tuple[Tensor, Tensor]:
        """Some noisy patches, and what the model makes of them."""
        frame = self.batches[0].frame.to(self.device)
        return frame.pixels[:count], (frame.pixels - model.noise_in(frame))[:count]
