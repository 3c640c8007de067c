"""The channels that are denoised together, and the noise that is found or stated for them."""

from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from surenet.defects.banding import stripe_shares
from surenet.denoisers.frame import Frame, is_rgb, prepare, without_spikes
from surenet.errors import InputError
from surenet.estimation import Estimate, estimate
from surenet.estimation.misfit import stated_estimate
from surenet.estimation.mosaics import is_mosaic
from surenet.noise import Noise, PerChannel
from surenet.noise.base import silent_channels
from surenet.pipeline.banding import room_for_bands, take_bands
from surenet.pipeline.planes import Planes
from surenet.pipeline.sampling import Sample, take_sample

# Planes this far apart are compared. Nearer ones may share their noise, as after interpolation.
_LAG = 4


@dataclass(frozen=True)
class Group:
    """Channels that are denoised together: their sample, and their noise without its maps.

    ``found`` is what is left to remove once any bands are taken off, and ``whole`` includes them.
    """

    sample: Sample
    found: Estimate
    whole: Noise

    @property
    def silent(self) -> bool:
        """Whether there is no noise to remove."""
        return bool(silent_channels(self.found.noise, self.sample.planes.channels).all())

    def load(self) -> tuple[Tensor, Noise]:
        """The sample's pixels and their noise."""
        return self.sample.load(self.found.noise)

    def frame(self, despike: bool = False) -> Frame:
        pixels, noise = self.load()
        pixels = without_spikes(pixels, noise) if despike else pixels
        return prepare(pixels, noise, self.sample.planes.rgb)[0].to(pixels.device)


def find_groups(
    planes: Planes,
    stated: Noise | str,
    split: bool = True,
    mosaic: str = "auto",
    despike: bool = False,
) -> list[Group]:
    """Each group of channels with its noise. ``split`` lets RGB that is not colour come apart."""
    planes = planes.with_maps(stated)
    samples = [take_sample(group) for group in planes.groups()]
    model = None if isinstance(stated, str) else stated
    if split and len(samples) == 1 and planes.color and not is_rgb(samples[0].pixels, model):
        samples = [take_sample(group) for group in planes.groups(joint=False)]
    notes = []
    if mosaic == "auto" and not planes.color and all(is_mosaic(s.pixels) for s in samples):
        notes.append(
            "the pixels look like a Bayer mosaic, and are denoised as one; if they are not, "
            "set mosaic to none"
        )
    if notes or mosaic not in ("auto", "none"):
        if planes.color or min(planes.size) < 4:
            raise InputError("a Bayer mosaic is one grey plane of some size; leave mosaic out")
        samples = [take_sample(group) for group in replace(planes, mosaic=True).groups()]
    groups = [_with_noise(sample, stated, despike) for sample in samples]
    groups[0].found.warnings.extend(notes)
    if any(any(stripe_shares(g.whole)) for g in groups) and not samples[0].planes.mosaic:
        maps = room_for_bands(planes).maps
        groups = [
            _without_bands(group, replace(group.sample.planes, maps=maps)) for group in groups
        ]
    return groups


def joined_noise(groups: list[Group]) -> Noise:
    """One model for the whole image, which ``noise=`` takes back."""
    models = [group.whole for group in groups]
    return models[0] if all(model == models[0] for model in models) else PerChannel(models)


def _with_noise(sample: Sample, stated: Noise | str, despike: bool) -> Group:
    if isinstance(stated, str):
        found = estimate(sample.pixels, stated, later := _later(sample))
        if despike:  # Dense spikes count as noise at first, but will be gone when it is removed.
            calm = partial(without_spikes, noise=found.noise)
            found = estimate(calm(sample.pixels), stated, None if later is None else calm(later))
    else:
        own = sample.planes.own(stated)
        found = replace(stated_estimate(*sample.load(own)), noise=own)
    return Group(sample, found, found.noise)


def _later(sample: Sample) -> Tensor | None:
    """The sample's windows a few planes on, or back near the end; None for a single plane."""
    planes, parts = sample.planes, []
    if not (lag := min(_LAG, planes.depth // 2)):
        return None
    for window in sample.windows:
        start = window.planes.start
        start += lag if start + lag < planes.depth else -lag
        parts.append(planes.read(window._replace(planes=slice(start, start + 1))))
    return torch.cat(parts)


def _without_bands(group: Group, planes: Planes) -> Group:
    found = group.found
    if any(stripe_shares(found.noise)):
        noise, warnings = take_bands(planes, found.noise)
        found = Estimate(noise, found.error, found.warnings + warnings)
    return Group(take_sample(planes), found, group.whole)
