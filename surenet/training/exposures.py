"""The estimator's training data: what it is shown of simulated exposures, and the truth of each.

Two exposures of one scene give both. Their difference is the noise, and the quieter one, less its
share of that noise, is the scene. So no clean pixel is needed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from surenet.defects.invalid import without_filled
from surenet.denoisers import checkpoint
from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import prepare
from surenet.errors import InputError
from surenet.estimation.cells import CELL, LEVELS, Cells, cell_means
from surenet.estimation.evidence import Evidence, measure
from surenet.estimation.knots import Knots, thinned
from surenet.estimation.physical import fit_white
from surenet.noise import Noise
from surenet.noise.parsing import resolve
from surenet.simulation import QUIET, Dice, Pair, simulate
from surenet.training.config import Config
from surenet.training.sources import Source
from surenet.transforms import to_opponent
from surenet.transforms.borders import local_mean, mirror

_SIDES = (64, 128, 128, 128, 192)
_GREY = 0.62
_FLAT = 0.12
# Filters and subbands, as they are when rows and columns trade places.
_TRANSPOSED = [1, 0, 2, 4, 3, 5]


class Examples(NamedTuple):
    """Images of one size. Sizes are logarithms of deviations, in the evidence's unit.

    Attributes:
        profile: The noise of each subband, (image, channel, level, orientation).
        factors: The noise in each cell over that, (image, 1, row, column).
        scene: The scene's detail, (image, channel, level, orientation, row, column).
        curve: The noise of the pixels at each knot, (image, knot).
    """

    evidence: Evidence
    profile: Tensor
    factors: Tensor
    scene: Tensor
    curve: Tensor

    def to(self, device: torch.device) -> "Examples":
        return _each(lambda x: x.to(device, torch.float32), self)


@torch.no_grad()
def simulated_examples(
    sources: list[Source], config: Config, count: int
) -> Iterator[Examples | None]:
    """``count`` exposures of several sizes, since small images must work too."""
    stated = resolve(config.simulate or config.noise, None)
    if isinstance(stated, str):
        raise InputError("config key 'simulator' needs the values of 'noise' or 'simulate'")
    model = checkpoint.load(config.scene_model)
    scene = cache(lambda index: _scene_of(sources[index].pixels.float(), stated, model))

    def pictures(dice: Dice) -> Tensor:
        return scene(dice.below(len(sources)))

    for index in range(count):
        dice, side = Dice(config.seed, len(sources), index), _SIDES[index % len(_SIDES)]
        yield example(simulate(pictures, config.simulator, side, dice, _GREY))


def _scene_of(pixels: Tensor, stated: Noise, model: Denoiser) -> Tensor:
    """A source without its noise, from 0 to 1.

    Many micrographs have more noise than is stated. Left in, it would be taught as scene. It is
    known by a flat spectrum, which gives the physical fit a small error; texture gives a large one.
    """
    own = fit_white(pixels, "auto") if pixels.shape[1] == 1 else None
    noise = own.noise.scaled(1.05) if own and own.error < _FLAT else stated
    frame, restore = prepare(pixels, noise, pixels.shape[1] == 3)
    scene = restore(model.noise_in(frame)).nan_to_num()
    return (scene / scene.max()).clamp(min=0)


def example(pair: Pair) -> Examples | None:
    """One image, in half precision; None if the estimator would not be asked about it."""
    noisy = without_filled(pair.noisy, CELL)
    if not (measured := measure(noisy, fit_white(noisy, "auto"))):
        return None
    evidence, spread, valid = measured.evidence, measured.spread, measured.evidence.cells.valid
    added = (pair.noisy - pair.quiet) / (measured.unit * (1 + QUIET**2) ** 0.5)
    noise = _energies(added)
    scene = (_energies(pair.quiet / measured.unit) - QUIET**2 * noise).clamp(min=1e-8)
    curve = spread.means(thinned(added.square())) + 1e-8

    def mean(x: Tensor) -> Tensor:
        return (x * valid[0, 0]).sum((-2, -1), keepdim=True) / valid.sum()

    # A cell holds few coefficients, so its noise is taken as the image's profile times one factor.
    # The finer levels have the more, and so tell that factor the better.
    weights = torch.tensor([1, 1, 0.4, 0.1])[:, None, None, None]
    ratios = (noise / (mean(noise) + 1e-8) * weights).mean((1, 2, 3))[:, None] / weights.mean()
    of_level = (evidence.shares * curve[..., None, None]).sum(1, keepdim=True)
    rest = (ratios + 1e-3) / (of_level / mean(of_level) + 1e-3)
    around = local_mean(rest * valid, 2) / (local_mean(valid, 2) + 1e-6)
    factors = (ratios + 1e-3) * (1 + around / rest) / 2
    profile = (mean(noise) / mean(factors) + 1e-8)[..., 0, 0]
    logs = (x.log() / 2 for x in (profile, factors, scene, curve))
    return _each(lambda x: x.clamp(-6e4, 6e4).half(), Examples(evidence, *logs))


def _energies(x: Tensor) -> Tensor:
    """The mean square of each Haar subband in each cell, over all shifts of the wavelet's grid."""
    x, levels = to_opponent(x) if x.shape[1] == 3 else x, []
    for step in (2**level for level in range(LEVELS)):
        wide = mirror(mirror(x, 2, step // 2, step - step // 2), 3, step // 2, step - step // 2)
        low, high = wide[:, :, step:] + wide[:, :, :-step], wide[:, :, step:] - wide[:, :, :-step]
        details = [low[..., step:] - low[..., :-step], high[..., step:] + high[..., :-step]]
        details.append(high[..., step:] - high[..., :-step])
        levels.append(torch.stack([cell_means(d.square_(), CELL) / 4 for d in details], 2))
        x = (low[..., step:] + low[..., :-step]) / 2
    return torch.stack(levels, 2)


class Shelves:
    """Examples, sorted by their size and their number of channels."""

    def __init__(self, examples: Iterable[Examples | None]) -> None:
        alike = defaultdict(list)
        for own in filter(None, examples):
            alike[own.scene.shape].append(own)
        self.shelves: list[Examples] = [_each(lambda *x: torch.cat(x), *s) for s in alike.values()]

    def draw(self, generator: torch.Generator, count: int) -> Examples:
        """``count`` examples of one shelf, all flipped and transposed alike at random."""
        sizes = torch.tensor([float(len(shelf.curve)) for shelf in self.shelves])
        shelf = self.shelves[int(sizes.multinomial(1, generator=generator))]
        index = torch.randint(len(shelf.curve), (count,), generator=generator)
        down, across, turned = (torch.rand(3, generator=generator) < 0.5).tolist()

        def moved(x: Tensor) -> Tensor:
            x = x.flip([axis for axis, flip in ((-2, down), (-1, across)) if flip])
            return x.mT.contiguous() if turned else x

        evidence, profile, factors, scene, curve = _each(lambda x: x[index].float(), shelf)
        cells = Cells(*map(moved, evidence.cells))
        if turned:
            cells = cells._replace(sizes=cells.sizes[:, :, :, _TRANSPOSED])
            profile, scene = (x[:, :, :, _TRANSPOSED[:3]] for x in (profile, scene))
        places = {"shares": moved(evidence.shares), "physical": moved(evidence.physical)}
        evidence = evidence._replace(cells=cells, **places)
        return Examples(evidence, profile, moved(factors), moved(scene), curve)


def _each(function: Callable[..., Tensor], *groups: Any) -> Any:
    """``function`` of the tensors that stand in the same place of some nested tuples."""
    if isinstance(groups[0], Examples | Evidence | Cells | Knots):
        return type(groups[0])(*(_each(function, *parts) for parts in zip(*groups, strict=True)))
    return function(*groups)
