"""A fitted plan for one group of channels, and how it denoises a block."""

import copy
import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from surenet import invalid
from surenet.denoiser import Denoiser, centred
from surenet.noise import Noise
from surenet.pipeline import neighbours, spikes
from surenet.transforms import Decimated, from_opponent, to_opponent

_BATCH_PIXELS = 2**17  # Small planes go through the model together, while they fit the cache.


@dataclass(frozen=True)
class Plan:
    """All that is decided once for a whole image. It holds no pixels, so it travels lightly.

    Attributes:
        samples: The positions on axis S that this plan is for.
        model: None if there is no noise to remove.
        level: Each channel's typical value, which stands in far from any valid pixel.
        blend: The weight of the neighbouring planes.
    """

    samples: tuple[int, ...]
    noise: Noise
    model: Denoiser | None
    level: tuple[float, ...]
    strength: float = 1.0
    despike: bool = False
    blend: float = 0.0
    device: torch.device = torch.device("cpu")  # noqa: RUF009

    @property
    def reach(self) -> int:
        """How many pixels away an input can change an output."""
        if self.model is None:
            return 0
        reach = self.model.reach + self.noise.reach + invalid.REACH
        reach += neighbours.REACH if self.blend else 0
        return reach + (spikes.REACH + invalid.REACH if self.despike else 0)

    def on(self, device: torch.device) -> "Plan":
        """This plan with its model on ``device``."""
        if self.model is None or device == self.device:
            return self
        model = copy.deepcopy(self.model).to(device)
        model.shrinker.precision = torch.float16 if device.type == "cuda" else None
        return replace(self, model=model, device=device)

    def exact(self) -> "Plan":
        """This plan in full precision, which the finite differences of SURE need."""
        if self.model is None or self.model.shrinker.precision is None:
            return self
        model = copy.deepcopy(self.model)
        model.shrinker.precision = None
        return replace(self, model=model)

    @torch.no_grad()
    def apply(self, pixels: Tensor, noise: Noise) -> Tensor:
        """Denoise (plane, channel, row, column). NaN goes in and out for what stays unchanged.

        ``noise`` is ``self.noise``, cut to this block if it is a map.
        """
        if self.model is None or self.strength == 0:
            return pixels
        level = pixels.new_tensor(self.level).view(1, -1, 1, 1)
        whole, gaps, dark = invalid.without_filled(pixels), None, None
        if whole.sum().isnan():
            gaps = whole.isnan()
            # A region without one photon is a measurement. Bridged, it would draw light into it.
            dark = gaps & (noise.variance(pixels) == 0)
            whole = invalid.bridged(torch.where(dark, pixels, whole), level)
        stable = noise.stabilise(whole)
        if self.despike:
            marks = spikes.find_spikes(stable, self._deviations(noise, stable)[0])
            whole = invalid.bridged(whole.masked_fill(marks, math.nan), level)
            stable = noise.stabilise(whole)
        shortfall = noise.shortfall(whole) if self.model.takes_shortfall else None
        local = self.model.local_deviation(noise, stable, shortfall)
        estimate = noise.restore(stable - self._removed(stable, noise, local))
        estimate = noise.rebalance(estimate if dark is None else whole.where(dark, estimate), whole)
        if self.strength < 1:
            estimate = whole.lerp(estimate, self.strength)
        return estimate if gaps is None else estimate.masked_fill_(gaps, math.nan)

    def remover(
        self, noise: Noise, stable: Tensor, local: Tensor | None, mixed: bool = False
    ) -> neighbours.Remover:
        """The model as a function of stabilised planes. ``mixed`` planes share ``local``."""
        model = self.model
        assert model is not None
        # Colour differences are much smoother than colours, which helps a grey model too.
        rotate = stable.shape[1] == 3 and not model.color
        profile = noise.profile(model.transform, stable.shape[1], stable.shape[1] == 3)
        profile = None if profile is None else profile[None].float().to(self.device)
        if local is not None:
            local = local.square().mean((0, 1) if mixed else 1, True).sqrt().expand_as(stable)
        count = max(
            1, _BATCH_PIXELS * (1 if self.device.type == "cpu" else 32) // stable[0].numel()
        )

        def remove_some(planes: Tensor, deviation: Tensor | None) -> Tensor:
            if planes.dtype == torch.float64:  # Few GPUs have it, and only the offset needs it.
                planes = centred(planes).float()
            x = planes.to(self.device)
            deviation = None if deviation is None else deviation.float().to(self.device)
            x = to_opponent(x) if rotate else x
            if model.transform.ndim == 1:
                x, deviation = x.flatten(2), None if deviation is None else deviation.flatten(2)
            x = model.removed(x, profile, deviation).reshape(planes.shape)
            return (from_opponent(x) if rotate else x).to(planes.device)

        def remove(planes: Tensor) -> Tensor:
            parts = [
                remove_some(planes[i : i + count], None if local is None else local[i : i + count])
                for i in range(0, len(planes), count)
            ]
            return (parts[0] if len(parts) == 1 else torch.cat(parts)).to(planes.dtype)

        return remove

    def _removed(self, stable: Tensor, noise: Noise, local: Tensor | None) -> Tensor:
        alone = self.remover(noise, stable, local)(stable)
        if not self.blend or len(stable) == 1:
            return alone
        together = neighbours.across_planes(self.remover(noise, stable, local, mixed=True), stable)
        return neighbours.blend(alone, together, self.blend, *self._deviations(noise, stable))

    @staticmethod
    def _deviations(noise: Noise, stable: Tensor) -> tuple[Tensor, Tensor]:
        """The stabilised noise's deviation in a pixel, and at the scale of eight pixels."""
        local = noise.local_deviation(stable)
        fine = stable.new_ones(()) if local is None else local
        profile = noise.profile(Decimated("haar", 4), stable.shape[1], False)
        return fine, fine if profile is None else profile[:, 3].amax(1).to(stable).view(-1, 1, 1)
