"""The first step: decide once, from a sample, how a group of channels is to be denoised."""

import math
from dataclasses import dataclass, replace

import torch

from surenet import faint
from surenet.denoiser import Denoiser
from surenet.fitting.adaptation import adapt
from surenet.fitting.methods import fit_method
from surenet.frame import typical_level
from surenet.pipeline import neighbours
from surenet.pipeline.apply import SMALL_PLANE, Plan
from surenet.pipeline.groups import Group
from surenet.pipeline.options import Options
from surenet.pipeline.sampling import take_sample

# Unrelated planes gain a trifle from a small weight, but would bleed into each other.
_LEAST_BLEND = 0.35


@dataclass(frozen=True)
class Decision:
    """A plan, with what its report needs to know of how it came about."""

    group: Group
    plan: Plan
    fitted_here: bool = False
    adapted: bool | None = None


def decide(group: Group, options: Options) -> Decision:
    planes = group.sample.planes
    model = options.trained_model(planes.color, line=1 in planes.size)
    level = typical_level(group.load()[0])
    plan = Plan(planes.samples, group.found.noise, None, level, options.strength, options.despike)
    plan = replace(plan, chroma=options.chroma, mosaic=planes.mosaic)
    if group.silent:
        return Decision(group, plan)
    frame, area = group.frame(), math.prod(planes.size)
    fitted_here, adapted = model is None, None
    if model is None:
        shape = options.transform, options.wavelet, options.levels
        model = fit_method([frame], options.fitted_method, *shape, options.seed, area)
    elif options.adapt:
        tuned = _adapted(replace(plan, model=model).on(options.place).exact(), group, options)
        model, adapted = tuned or model, tuned is not None
    octaves = model._octaves
    if octaves is None and (planes.runs * planes.depth == 1 or max(planes.size) > SMALL_PLANE):
        octaves = faint.octaves_for(frame, area)
    plan = replace(plan, model=model, octaves=octaves).on(options.place)
    if planes.depth > 1 and options.stack != "off":
        plan = replace(plan, blend=_blend_weight(plan, group, options.seed))
    return Decision(group, plan, fitted_here, adapted)


def _adapted(plan: Plan, group: Group, options: Options) -> Denoiser | None:
    assert plan.model is not None
    if plan.model.transform.ndim != 2 or not list(plan.model.parameters()):
        return None
    generator = torch.Generator().manual_seed(options.seed)
    tuned = adapt(plan.model, *group.load(), options.adapt, generator)
    return None if tuned is None else tuned.cpu()


@torch.no_grad()
def _blend_weight(plan: Plan, group: Group, seed: int) -> float:
    sample = take_sample(group.sample.planes, 160_000, 80, neighbours.GROUP)
    generator = torch.Generator().manual_seed(seed)
    frames = [plan.prepare(*sample.load(plan.noise, i))[0] for i in range(len(sample.windows))]
    probed = [(frame, frame.probe(generator)) for frame in frames]
    change, expected = torch.stack([neighbours.change_terms(*pair) for pair in probed]).sum(0)
    # The estimate of correlated noise is raised on purpose, so it needs more room.
    if change < (0.65 if frames[0].deviation.spectrum is None else 0.45) * expected:
        group.found.warnings.append("the planes share their noise, so each is denoised alone")
        return 0.0
    remove = plan.exact().noise_in
    terms = torch.stack([neighbours.weight_terms(remove, *pair) for pair in probed]).sum(0)
    weight = (terms[1] / terms[0]).nan_to_num(0, 0, 0).clamp(0, 1).item()
    return weight if weight >= _LEAST_BLEND else 0.0
