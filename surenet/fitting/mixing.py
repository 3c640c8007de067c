"""Fitting a mixture's weights by SURE, on windows of the image.

Most images are ones that the network knows, and they should not pay for the others. So there are
two looks. The first is at a few small windows, with the candidates that cost next to nothing.
Only if they gain is there a second, at more pixels and with the costly candidates too. A safeguard
gets its weights from the second alone: the first is too small to stand for the image.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from surenet.denoisers.candidates import Apart, Binned, Candidate, Input, Mean, Model
from surenet.denoisers.components import WINDOWS, Components, Guided
from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.fourier import Fourier
from surenet.denoisers.frame import Frame
from surenet.denoisers.mixture import Mixture
from surenet.denoisers.multiscale import most_octaves
from surenet.denoisers.parts import noise_in_parts
from surenet.denoisers.spots import Spots
from surenet.fitting.bumps import fit_bumps
from surenet.fitting.evidence import DOUBT, TRACE, WORTH_RUNNING, Evidence
from surenet.fitting.peaks import WIDTHS, spots_in
from surenet.noise.divergence import response
from surenet.shrinkers.methods import make_shrinker
from surenet.utils.seeds import seeded

# The sides of windows: for a first look, for a second, for NL-Ridge's search, and for binning.
_TINY, _SMALL, _ROOMY, _LARGE = 48, 64, 96, 256
_MOST_PIXELS = 3 * _LARGE**2
_WORTH_A_LOOK = 0.03  # Of the leader's error: 0.13 dB.
_CHANCE = 8.0  # In noise variances. Weights seldom gain as much by chance alone.
_MUCH = 0.05  # Of the error. Where chance is worth more, SURE itself is no longer near normal.
# A share of the noise's energy. A spectrum is only a sketch, and a camera that smooths its noise
# smooths the scene too. On real frames that lets SURE see gains of up to this which are not there.
_MISFIT = 0.07


@torch.no_grad()
def with_safeguards(
    start: Mixture, frame: Frame, shape: tuple[int, ...], gray: Denoiser, seed: int
) -> Mixture:
    """``start``'s members, and whichever safeguards lower the risk on ``frame``.

    Args:
        frame: A sample of the image.
        shape: That of the image's whole planes.
        gray: The model to run on each channel apart.
    """
    doubt = _further_doubt(frame)
    given, area = start.candidates, max(math.prod(shape), frame.pixels[:, 0].numel())
    cheap: list[Candidate] = [the_input := Input(), Fourier(), the_mean := Mean()]
    if frame.rgb:
        cheap.append(Apart(gray))
    elif frame.pixels.shape[1] > 1:
        cheap.append(components := Components(gray, frame))
        cheap += [Guided(components, window, start.leader.reach) for window in WINDOWS]
    side, fewest, share = (_ROOMY, 2, 8) if given else (_TINY, 3 if frame.rgb else 4, 64)
    windows = frame.windows(min(max(fewest * side**2, area // share), _LARGE**2), side)
    scouts = [*cheap, *(Spots(WIDTHS[1], 3.0, sign, 0) for sign in (1, -1))]
    if (first := Evidence.of(start.leader, [*scouts, *given], windows, seed)) is None:
        return start
    misfit = 0.0 if frame.deviation.spectrum is None else _MISFIT * first.energies.sum()

    def gain(*candidates: Candidate) -> float:
        # A look costs only time, so it is taken for a gain that holds under half the doubt.
        chosen, chance = list(map(scouts.index, candidates)), _CHANCE * first.variances.sum()
        return first.weigh(chosen, DOUBT**0.5 * doubt)[1] - (chance + misfit) / first.error()

    # Where the leader keeps a mere trace of the noise, small windows cannot tell what is left.
    # Where the input helps, the leader erases the scene. The others gain most in the busiest
    # window, which counts for far too much here, so they must show twice as much.
    faint, total = first.kept() < TRACE, gain(*scouts)
    erased = total > _WORTH_A_LOOK and gain(the_input) > _WORTH_A_LOOK
    if not (faint or erased or total > 2 * _WORTH_A_LOOK):
        # The members of ``best`` keep little noise, so a wrong level hardly moves their weights.
        return first.mixture(start.name, 1.0, len(scouts)) if given else start
    costly: list[Candidate] = []
    if faint or gain(the_mean) > _WORTH_A_LOOK:  # Where the mean helps, the leader leaves noise.
        windows = frame.windows(_MOST_PIXELS, _LARGE)
        costly += [Binned(start.leader, octaves + 1) for octaves in range(most_octaves(shape))]
    else:
        windows = frame.windows(max(_LARGE**2, min(area // 64, _MOST_PIXELS)), max(side, _SMALL))
    if erased and _nearly_gaussian(frame):
        costly.append(_bumps(windows, min(1, first.level()), seed))
    second = Evidence.of(start.leader, [*cheap, *given, *costly], windows, seed)
    if second is None:
        return start
    # The best of so many candidates gains more by chance than one does. On a small, faint image
    # that is much of the error, and weights that rest on it would lose to the leader.
    chance = _CHANCE * second.variances.sum() / second.error()
    least = -math.inf if given else chance * (1 + chance / _MUCH)
    return _with_spots(second.mixture(start.name, DOUBT * doubt, least=least), windows, seed)


def _with_spots(mixture: Mixture, windows: list[Frame], seed: int) -> Mixture:
    """Spots are sought in what is removed in the end, so they are mixed in after all the rest."""
    spots = spots_in(windows, [mixture.noise_in(window) for window in windows], mixture.reach)
    if spots is None or (evidence := Evidence.of(mixture, [spots], windows, seed)) is None:
        return mixture
    # Edges and ridges have peaks too, so SURE has the last word. It leans to the count, which
    # prevails where the spots are too few to show in the risk. The count has allowed for a wrong
    # noise level, so here it is doubted only as far as the residual suggests.
    doubt = min(max(evidence.level(), 1), DOUBT) * _further_doubt(windows[0])
    weights, gain = evidence.weigh([0], doubt, np.ones(1))
    chance = _CHANCE * evidence.variances.sum() / evidence.error()
    if not weights.any() or gain + chance / 4 < WORTH_RUNNING:
        return mixture
    return Mixture(mixture.name, mixture, [spots], torch.from_numpy(weights).float())


@torch.no_grad()
def mixture_of(models: dict[str, Denoiser], frame: Frame, seed: int) -> Mixture:
    """A mixture of just these models. The one of the least SURE leads, whatever their order."""
    windows = frame.windows(_MOST_PIXELS, _LARGE)

    def risk(name: str) -> float:
        def remove(own: Frame) -> Tensor:
            return noise_in_parts(models[name], own)

        total = 0.0
        for window in windows:
            probe, removed = window.probe(seeded(seed, 2), signs=True), remove(window)
            terms = removed.square() - 2 * probe * response(remove, window, removed, probe)
            total += (terms * window.weights).sum().item()
        return total

    name = min(models, key=risk)
    others = [Model(other, model) for other, model in models.items() if other != name]
    evidence = Evidence.of(models[name], others, windows, seed)
    return (
        evidence.mixture(name, DOUBT * _further_doubt(frame))
        if evidence
        else Mixture(name, models[name])
    )


def _further_doubt(frame: Frame) -> float:
    """Correlated noise is seldom known well. In all, a band's variance may be off by two."""
    return 1.0 if frame.deviation.spectrum is None else 2 / DOUBT


def _bumps(windows: list[Frame], level: float, seed: int) -> Candidate:
    """Bumps, fitted for noise of ``level`` times the variance.

    Fitted for more noise than there is, they would turn what is left into its negative.
    """
    scale, rgb = (
        math.sqrt(max(level, 1 / DOUBT**2)),
        windows[0].rgb and windows[0].pixels.shape[1] == 3,
    )
    model = Denoiser(make_shrinker("bump", channels=3 if rgb else 1)).eval()
    fit_bumps(model, [replace(w, pixels=w.pixels / scale) for w in windows], seeded(seed))
    candidate = Model("bumps", model, scale)
    candidate.freedom = model.shrinker.degrees_of_freedom // model.shrinker.channels
    return candidate


def _nearly_gaussian(frame: Frame) -> bool:
    """Whether few pixels are so dark that their counts stand apart.

    Stein's lemma reads the slope at each value. A fit to values that have gaps between them can
    make those slopes whatever it likes, and SURE would not see the harm.
    """
    variance, photon = frame.deviation.variance, frame.deviation.photon
    return variance is None or (variance < photon**2).float().mean().item() < 0.05
