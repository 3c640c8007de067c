"""The channels that are denoised together, and the noise that is found or stated for them."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from surenet.estimation import Estimate, estimate
from surenet.estimation.misfit import checked_for_evenness, stated_estimate
from surenet.frame import Frame, is_rgb, prepare
from surenet.noise import Gaussian, Noise, PerChannel
from surenet.noise.base import maps_of
from surenet.pipeline.planes import Planes
from surenet.pipeline.sampling import Sample, take_sample


@dataclass(frozen=True)
class Group:
    """Channels that are denoised together: their sample, and their noise without its maps."""

    sample: Sample
    found: Estimate

    @property
    def silent(self) -> bool:
        """Whether there is no noise to remove."""
        return _is_silent(self.found.noise)

    def load(self) -> tuple[Tensor, Noise]:
        """The sample's pixels and their noise."""
        return self.sample.load(self.found.noise)

    def frame(self) -> Frame:
        pixels, noise = self.load()
        return prepare(pixels, noise, pixels.shape[1] > 1)[0].to(pixels.device)


def find_groups(
    planes: Planes, stated: Noise | str, split: bool = True, mosaic: str = "auto"
) -> list[Group]:
    """Each group of channels with its noise. ``split`` lets RGB that is not colour come apart."""
    planes = replace(planes.with_maps(stated), mosaic=mosaic not in ("auto", "none"))
    samples = [take_sample(group) for group in planes.groups()]
    model = None if isinstance(stated, str) else stated
    if split and len(samples) == 1 and planes.color and not is_rgb(samples[0].pixels, model):
        samples = [take_sample(group) for group in planes.groups(joint=False)]
    return [Group(sample, _noise_of(sample, stated)) for sample in samples]


def joined_noise(groups: list[Group]) -> Noise:
    """One model for the whole image, which ``noise=`` takes back."""
    models = [group.found.noise for group in groups]
    return models[0] if all(model == models[0] for model in models) else PerChannel(models)


def _noise_of(sample: Sample, stated: Noise | str) -> Estimate:
    if isinstance(stated, str):
        found = estimate(sample.pixels, stated)
        return found if _is_silent(found.noise) else checked_for_evenness(sample.pixels, found)
    own = sample.planes.own(stated)
    return replace(stated_estimate(*sample.load(own)), noise=own)


def _is_silent(noise: Noise) -> bool:
    return isinstance(noise, Gaussian) and not maps_of(noise) and not np.any(noise.sigma)
