"""The first step: decide once, from a sample, how a group of channels is to be denoised."""

import copy
from dataclasses import replace

import torch

from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame, concatenated, typical_level
from surenet.denoisers.function import FunctionDenoiser
from surenet.denoisers.mixture import Mixture
from surenet.fitting.adaptation import adapt
from surenet.fitting.methods import fit_method
from surenet.fitting.mixing import mixture_of, with_safeguards
from surenet.pipeline.apply import LEAST_SIDE, Plan
from surenet.pipeline.groups import Group
from surenet.pipeline.options import Options, shipped
from surenet.pipeline.stacking import with_stack_method
from surenet.pipeline.strength import overstated
from surenet.utils.devices import quickest_precision
from surenet.utils.seeds import seeded

_TRIAL_SIDE = 48
_MOST_ROUNDING = 0.008  # Of the noise, rms. The manual promises 1% for the whole image.


def decide(group: Group, options: Options) -> Plan:
    """The model, its mixture, and for a stack the way that its planes help each other."""
    planes = group.sample.planes
    models = options.trained_models(planes.color, line=1 in planes.size)
    level = typical_level(group.load()[0])
    plan = Plan(planes.channel, planes.samples, group.found.noise, None, level)
    if planes.rgb:
        plan = replace(plan, strength=options.strength, luma=options.luma, chroma=options.chroma)
    else:  # A grey image is all brightness.
        plan = replace(plan, strength=options.strength * options.luma)
    plan = replace(plan, despike=options.despike, mosaic=planes.mosaic, rgb=planes.rgb)
    plan = replace(plan, keep_flux=(options.keep_flux or 0) / (1 + planes.mosaic))
    if group.silent:
        return plan
    frame = group.frame(options.despike)
    if not models:
        shape = options.transform, options.wavelet, options.levels
        fitted = fit_method([frame], options.fitted_method, *shape, options.seed, planes.size)
        models, plan = {options.fitted_method: fitted}, replace(plan, fitted_here=True)
    models = {name: _ready(model, frame, options) for name, model in models.items()}
    if options.adapt and not plan.fitted_here:
        tuned = {name: _adapted(model, group, options) for name, model in models.items()}
        models = {name: tuned[name] or model for name, model in models.items()}
        plan = replace(plan, adapted=any(tuned.values()))
    # A strength above 1 overstates the noise, and the mixture must not undo that.
    mixture = _mixed(models, overstated(frame, plan.strength), group, options)
    for part, factor in enumerate((plan.luma, plan.chroma)):
        for own in mixture.modules() if factor > 1 else ():
            if isinstance(own, Mixture) and own.weights.shape[1] > 1:
                own.weights[:, part] = 0  # Nor may it put back either part, if that is overstated.
    plan = replace(plan, model=mixture).on(options.place)
    if planes.depth > 1 and options.stack != "off" and min(planes.size) >= LEAST_SIDE:
        plan = with_stack_method(plan, group, options.seed)
    # Last of all, since the choices above probe the model.
    return _quickened(plan, frame) if options.precision == "auto" else plan


@torch.no_grad()
def _quickened(plan: Plan, frame: Frame) -> Plan:
    """The plan in its device's quickest precision, unless that shows in two windows of ``frame``.

    A network rounds to a share of all that it sees, so contrast far above the noise can show.
    """
    if (quick := plan.in_precision(quickest_precision(plan.device))) is plan:
        return plan
    trial = concatenated(frame.windows(2 * _TRIAL_SIDE**2, _TRIAL_SIDE))
    change = (quick.noise_in(trial) - plan.noise_in(trial)) / trial.noise_size()
    return quick if change.square().mean().sqrt() < _MOST_ROUNDING else plan


def _mixed(models: dict[str, Denoiser], frame: Frame, group: Group, options: Options) -> Mixture:
    if len(models) > 1:
        return mixture_of(models, frame, options.seed)
    ((name, model),) = models.items()
    mixture = model if isinstance(model, Mixture) else Mixture(name, model)
    # The methods that are fitted to an image are the baselines, and have had their SURE already.
    if options.listed or model.shrinker._fit is not None:
        return mixture
    gray = _ready(shipped("gray"), frame, options) if model.color else model
    gray = gray.leader if isinstance(gray, Mixture) else gray
    return with_safeguards(mixture, frame, group.sample.planes.size, gray, options.seed)


def _ready(model: Denoiser, frame: Frame, options: Options) -> Denoiser:
    """The model on its device and in full precision, which the probes of SURE need."""
    if isinstance(model, FunctionDenoiser):
        model = copy.copy(model)  # Each group of channels has a sigma of its own.
        model.sigma = frame.typical_deviation()
    return model if options.place.type == "cpu" else copy.deepcopy(model).to(options.place)


def _adapted(model: Denoiser, group: Group, options: Options) -> Denoiser | None:
    if model.transform.ndim != 2 or not list(model.parameters()):
        return None
    return adapt(model, *group.load(), group.sample.planes.rgb, options.adapt, seeded(options.seed))
