"""Training the noise estimator on simulated exposures."""

import time
from collections.abc import Callable
from contextlib import closing

import torch

from surenet.denoisers import checkpoint
from surenet.estimation.network import Estimator
from surenet.fitting.descent import descend
from surenet.fitting.optimizer import Optimizer
from surenet.training.config import PATH_KEYS, Config
from surenet.training.exposures import Examples, Shelves, simulated_examples
from surenet.training.mistakes import EstimatorRisk
from surenet.training.records import Records
from surenet.training.sources import fingerprint, load_sources
from surenet.utils.seeds import seeded

_HELD_OUT, _HELD_OUT_BATCHES = 500, 40


def train_estimator(
    config: Config, progress: Callable[[int, int], None] | None
) -> dict[str, float]:
    """Train, or resume, and write model.safetensors. Gives the last row of the metrics."""
    training, held_out = load_sources(config)
    pool = Shelves(simulated_examples(training, config, config.exposures))
    unseen = Shelves(simulated_examples(held_out, config, min(config.exposures, _HELD_OUT)))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        estimator = Estimator()
    if config.init:  # Layers that the file lacks start at random.
        start = checkpoint.read_tensors(checkpoint.locate(config.init))[0]
        estimator.load_state_dict(start, strict=False)
    risk, optimizer = EstimatorRisk(estimator), Optimizer(estimator, config.weight_decay)

    def draw(step: int, source: Shelves = pool) -> Examples:
        return source.draw(seeded(config.seed, 3, step), config.batch)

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
                settings = config.model_dump(exclude={*PATH_KEYS, "noise", "simulate"})
                recipe = {"estimator": 1, "provenance": row | {"config": settings}}
                checkpoint.write_tensors(records.model_path, estimator.state_dict(), recipe)
                clock = time.monotonic()
            if progress:
                progress(done, config.steps)
    return state.history[-1]
