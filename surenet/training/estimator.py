"""Training the noise estimator to predict the noise that the simulator added."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, binary_cross_entropy_with_logits, pad

from surenet.denoisers import checkpoint
from surenet.estimation.cells import CELL, LEVELS, Cells, measure_cells, rough_unit
from surenet.estimation.network import Estimator, with_three_channels
from surenet.fitting.descent import descend
from surenet.fitting.optimizer import Optimizer
from surenet.simulation import QUIET, WHITE, Pair
from surenet.training.config import Config
from surenet.training.records import Records
from surenet.training.simulated import SIDE, Pool
from surenet.training.sources import fingerprint, load_sources
from surenet.transforms import Decimated, to_opponent
from surenet.transforms.borders import local_mean
from surenet.utils.seeds import seeded

# Noise this far below the picture's own detail does no harm, so its exact size is not asked for.
_NEGLIGIBLE = 0.12
# The share of the loss that falls on too low a deviation, which costs a denoiser the more.
_TOO_LOW = 0.67
_HELD_OUT_BATCHES = 12


class Examples(NamedTuple):
    """Cells, with the mean square of the added noise in each: (image, 3, level, 3, row, column)."""

    cells: Cells
    noise: Tensor
    color: Tensor
    white: Tensor

    def to(self, device: torch.device) -> "Examples":
        cells = Cells(*(part.to(device) for part in self.cells))
        return Examples(cells, *(part.to(device) for part in self[1:]))  # type: ignore[attr-defined]


def example(pair: Pair) -> Examples:
    unit = rough_unit(pair.noisy) or 1.0
    cells = with_three_channels(measure_cells((pair.noisy - pair.noisy.mean()) / unit))
    added = (pair.noisy - pair.quiet) / (unit * (1 + QUIET**2) ** 0.5)
    color = added.shape[1] == 3
    details = Decimated("haar", LEVELS).analyse(to_opponent(added) if color else added)[1]
    energies = [avg_pool2d(d[0].square(), CELL >> (i + 1)) for i, d in enumerate(details)]
    noise = pad(torch.stack(energies, 1)[None], (0, 0) * 4 + (0, 0 if color else 2))
    half = cells._replace(sizes=cells.sizes.half(), shapes=cells.shapes.half())
    return Examples(
        half,
        noise.bfloat16(),
        torch.tensor([float(color)]),
        torch.tensor([float(pair.kind in WHITE)]),
    )


def batch_of(examples: list[Examples], generator: torch.Generator) -> Examples:
    """The examples cropped alike to a random size, since small images must work too."""
    most = SIDE // CELL
    size = min(most, int(torch.randint(3, 2 * most, (), generator=generator)))
    top, left = torch.randint(most - size + 1, (2,), generator=generator).tolist()

    def join(parts: tuple[Tensor, ...]) -> Tensor:
        return torch.cat([x[..., top : top + size, left : left + size] for x in parts]).float()

    cells, noise, color, white = zip(*examples, strict=True)
    joined = Cells(*map(join, zip(*cells, strict=True)))
    return Examples(joined, join(noise), torch.cat(color), torch.cat(white))


class EstimatorRisk(nn.Module):
    """Each example's loss: on the profile, the local factors, whiteness and the stated doubt."""

    def __init__(self, estimator: Estimator) -> None:
        super().__init__()
        self.estimator = estimator

    def forward(self, examples: Examples) -> Tensor:
        cells, color = examples.cells, examples.color
        present = torch.stack([torch.ones_like(color), color, color], 1)[..., None, None]
        present = present.expand(-1, -1, LEVELS, 3) / (3 * LEVELS * (1 + 2 * color)).view(
            -1, 1, 1, 1
        )
        profile, factors, floor = _truth(examples, present)
        reading = self.estimator(cells, color)
        miss = (
            torch.logaddexp(2 * reading.profile, floor) / 2
            - torch.logaddexp(2 * profile, floor) / 2
        )
        # A weak pull remains below the floor, or a far too low guess could never recover.
        pull = 0.03 * (reading.profile - torch.maximum(profile, floor / 2 - 1)).abs()
        loss = ((_tilted(miss) + pull) * present).sum((1, 2, 3))
        size = (miss.detach().abs() * present).sum((1, 2, 3))
        loss = loss + 0.03 * ((size + 0.02) * (-reading.doubt).exp() + reading.doubt)
        noisy = (profile - floor / 2)[:, 0, 1, 2] > 0
        white = binary_cross_entropy_with_logits(reading.white, examples.white, reduction="none")
        # The second part is told the first one's profile, and so learns to make up for its errors.
        told = reading.profile.detach()
        wanted = factors + ((profile - told) * present).sum((1, 2, 3), keepdim=True)
        off = _tilted(self.estimator.factors(cells, color, told) - wanted.clamp(-2.5, 2.5))
        local = (off * cells.valid).sum((1, 2, 3)) / cells.valid.sum((1, 2, 3)).clamp(min=1)
        return loss + 0.15 * white + 0.5 * local * noisy


def _truth(examples: Examples, present: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The added noise as log deviations and log factors, and a negligible log variance."""
    cells, noise = examples.cells, examples.noise.clamp(1e-8, 1e12)
    count = cells.valid.sum((2, 3), keepdim=True).clamp(min=1)

    def mean(x: Tensor) -> Tensor:
        return ((x.flatten(1, -3) * cells.valid).sum((2, 3), keepdim=True) / count).view(
            x.shape[:-2]
        )

    # The finer levels have the more coefficients in a cell, and so tell its factor the better.
    weights = present * present.new_tensor([1, 1, 0.4, 0.1])[:, None]
    weights = (weights / weights.sum((1, 2, 3), keepdim=True))[..., None, None]
    ratio = (noise / mean(noise).clamp(min=1e-8)[..., None, None] * weights).sum((1, 2, 3))[:, None]
    factors = (ratio.lerp(local_mean(ratio, 2), 0.5) + 1e-3).log() / 2
    factors = factors - mean(factors)[..., None, None]
    profile = mean(noise / (2 * factors[:, None, None]).exp()).clamp(min=1e-8).log() / 2
    detail = mean(cells.sizes[:, :1, :, :3]).expand_as(profile)
    return profile, factors, 2 * detail + 2 * torch.tensor(_NEGLIGIBLE).log()


def _tilted(miss: Tensor) -> Tensor:
    return 2 * torch.maximum((1 - _TOO_LOW) * miss, -_TOO_LOW * miss)


def train_estimator(
    config: Config, progress: Callable[[int, int], None] | None
) -> dict[str, float]:
    """Train, or resume, and write model.safetensors. Gives the last row of the metrics."""
    training, held_out = load_sources(config)
    pool, unseen = (Pool(sources, config, example, grey=0.6) for sources in (training, held_out))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        estimator = Estimator()
    risk, optimizer = EstimatorRisk(estimator), Optimizer(estimator, config.weight_decay)

    def draw(step: int, source: Pool[Examples] = pool) -> Examples:
        generator = seeded(config.seed, 3, step)
        return batch_of(source.draw(generator, config.batch), generator)

    with closing(Records(config)) as records:
        state, clock = records.resume(fingerprint(training)), time.monotonic()
        if state.tensors:
            estimator.load_state_dict(state.part("model"))
            optimizer.load_state_tensors(state.part("optimizer"))
        steps = descend(
            risk, optimizer, draw, steps=config.steps, rate=config.rate, start=state.step
        )
        for done, _ in enumerate(steps, state.step + 1):
            if done % config.validate_every == 0 or done == config.steps:
                with torch.no_grad():
                    losses = [risk(draw(index, unseen)) for index in range(_HELD_OUT_BATCHES)]
                state.step, state.seconds = done, state.seconds + time.monotonic() - clock
                row = {"step": done, "validation": torch.cat(losses).mean().item()}
                state.history.append(row | {"seconds": round(state.seconds, 1)})
                state.store("model", estimator.state_dict())
                state.store("optimizer", optimizer.state_tensors())
                records.save(state)
                settings = config.model_dump(exclude={"data", "output", "init", "noise"})
                recipe = {"estimator": 1, "provenance": row | {"config": settings}}
                checkpoint.write_tensors(records.model_path, estimator.state_dict(), recipe)
                clock = time.monotonic()
            if progress:
                progress(done, config.steps)
    return state.history[-1]
