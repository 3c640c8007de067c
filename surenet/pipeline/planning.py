"""Making a plan: the noise, the model, and the weight of neighbouring planes."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from surenet.denoiser import Denoiser
from surenet.estimation import Estimate, estimate
from surenet.estimation.misfit import checked_for_evenness, stated_estimate
from surenet.fitting.gradient import adapt
from surenet.fitting.methods import fit_method
from surenet.fitting.stable import Stable
from surenet.noise import Gaussian, Noise, PerChannel, VarianceMap
from surenet.pipeline import neighbours
from surenet.pipeline.options import Options
from surenet.pipeline.plan import Plan
from surenet.pipeline.planes import Planes
from surenet.pipeline.sampling import Sample, take_sample

# Unrelated planes gain a trifle from a small weight, but would bleed into each other.
_LEAST_BLEND = 0.35


@dataclass(frozen=True)
class Group:
    """Channels that are denoised together: their sample, and the noise that was found or stated.

    ``variance`` is a variance map's values, shaped like the whole image.
    """

    sample: Sample
    found: Estimate
    variance: Any = None

    @property
    def noise(self) -> Noise:
        """The noise of ``sample.pixels``."""
        return self.sample.noise(self.found.noise, self.variance)

    @property
    def silent(self) -> bool:
        """Whether there is no noise to remove."""
        return _is_silent(self.found.noise)

    def stable(self) -> Stable:
        return Stable.of(self.sample.pixels, self.noise)


@dataclass(frozen=True)
class Fitted:
    """A plan, with what its report needs to know of how it came about."""

    group: Group
    plan: Plan
    fitted_here: bool = False
    adapted: bool | None = None


def find_groups(planes: Planes, stated: Noise | str, split: bool = True) -> list[Group]:
    """Each group of channels with its noise. ``split`` lets RGB that is not colour come apart."""
    variance = None
    if isinstance(stated, VarianceMap):
        variance = planes.fitted(stated.values, "variance map")
        stated = stated.with_values(torch.ones(()))
    samples = [take_sample(group) for group in planes.groups()]
    if split and len(samples) == 1 and planes.color and _not_colour(samples[0], stated):
        samples = [take_sample(group) for group in planes.groups(joint=False)]
    groups = []
    for sample in samples:
        if isinstance(stated, str):
            found = estimate(sample.pixels, stated)
            if not _is_silent(found.noise):
                found = checked_for_evenness(sample.pixels, found)
        else:
            own = sample.planes.own(stated)
            found = replace(stated_estimate(sample.pixels, sample.noise(own, variance)), noise=own)
        groups.append(Group(sample, found, variance))
    return groups


def joined_noise(groups: list[Group]) -> Noise:
    """One model for the whole image, which ``noise=`` takes back."""
    models = [group.found.noise for group in groups]
    return models[0] if all(model == models[0] for model in models) else PerChannel(models)


def make_plan(group: Group, options: Options) -> Fitted:
    planes = group.sample.planes
    model = options.trained_model(planes.color, line=1 in planes.size)
    pixels = group.sample.pixels
    level = tuple(pixels[:, :, ::4, ::4].nanmean((0, 2, 3)).nan_to_num().tolist())
    plan = Plan(planes.samples, group.found.noise, None, level, options.strength, options.despike)
    if group.silent:
        return Fitted(group, plan)
    fitted_here, adapted = model is None, None
    if model is None:
        method = "bump" if options.method == "auto" else options.method
        shape = options.transform, options.wavelet, options.levels
        model = fit_method([group.stable()], method, *shape, options.seed)
    elif options.adapt:
        tuned = _adapted(replace(plan, model=model).on(options.place).exact(), group, options)
        model, adapted = tuned or model, tuned is not None
    plan = replace(plan, model=model).on(options.place)
    if planes.depth > 1:
        plan = replace(plan, blend=_blend_weight(plan, group, options.seed))
    return Fitted(group, plan, fitted_here, adapted)


def _is_silent(noise: Noise) -> bool:
    return isinstance(noise, Gaussian) and not torch.tensor(noise.sigma, dtype=torch.float64).any()


def _not_colour(sample: Sample, stated: Noise | str) -> bool:
    """Whether three samples are grey saved as RGB, or have an empty channel, as overlays do."""
    if getattr(stated, "opponent", None) is not None:
        return False
    if isinstance(stated, PerChannel | Gaussian):
        variances = stated.variance(torch.ones(1, 3, 1, 1, dtype=torch.float64))
        if 0 < (variances == 0).sum() < 3:
            return True
    pixels = sample.pixels.transpose(0, 1).flatten(1)
    pixels = pixels[:, :: max(1, pixels.shape[1] // 20_000) | 1]
    pixels = pixels[:, pixels.isfinite().all(0)]
    return bool(
        (pixels == pixels[:, :1]).all(1).any() or (pixels == pixels.roll(1, 0)).all(1).any()
    )


def _adapted(plan: Plan, group: Group, options: Options) -> Denoiser | None:
    assert plan.model is not None
    if plan.model.transform.ndim != 2 or not list(plan.model.parameters()):
        return None
    generator = torch.Generator().manual_seed(options.seed)
    tuned = adapt(plan.model, group.sample.pixels, group.noise, options.adapt, generator)
    return None if tuned is None else tuned.cpu()


@torch.no_grad()
def _blend_weight(plan: Plan, group: Group, seed: int) -> float:
    sample = take_sample(group.sample.planes, 160_000, 80, neighbours.GROUP)
    generator = torch.Generator().manual_seed(seed)
    images = [
        Stable.of(window, sample.noise(plan.noise, group.variance, index))
        for index, window in enumerate(sample.windows)
    ]
    probed = [(image.pixels, image.probe(generator), image.weights) for image in images]
    change, expected = torch.stack([neighbours.change_terms(*parts) for parts in probed]).sum(0)
    # The estimate of correlated noise is raised on purpose, so it needs more room.
    if change < (0.65 if type(images[0].noise) is Gaussian else 0.45) * expected:
        group.found.warnings.append("the planes share their noise, so each is denoised alone")
        return 0.0
    plan, terms = plan.exact(), torch.zeros(2)
    assert plan.model is not None
    for image, parts in zip(images, probed, strict=True):
        local = plan.model.local_deviation(image.noise, image.pixels, image.shortfall)
        alone, mixed = (plan.remover(image.noise, image.pixels, local, m) for m in (False, True))
        terms += neighbours.weight_terms(alone, mixed, *parts)
    weight = (terms[1] / terms[0]).nan_to_num(0, 0, 0).clamp(0, 1).item()
    return weight if weight >= _LEAST_BLEND else 0.0
