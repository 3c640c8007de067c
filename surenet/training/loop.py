"""The training loop."""

import copy
import math
import os
import time
from collections.abc import Callable, Mapping
from contextlib import closing, nullcontext
from typing import Any

import torch

from surenet import checkpoint
from surenet.denoiser import Denoiser
from surenet.devices import own_defaults
from surenet.errors import InputError
from surenet.fitting.descent import descend
from surenet.fitting.losses import PatchRisk
from surenet.fitting.optimizer import Optimizer
from surenet.fitting.patches import Patches
from surenet.shrinkers import Shrinker
from surenet.training.batches import Batches
from surenet.training.config import Config, read_config
from surenet.training.model import build_model
from surenet.training.ranks import Ranks, join_ranks
from surenet.training.records import Records, State
from surenet.training.sources import Source, fingerprint, load_sources, seeded

Progress = Callable[[int, int], None]
_VALIDATION_BATCHES = 16


@own_defaults()
def train(
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    images: Any = None,
    shrinker: Shrinker | None = None,
    progress: Progress | None = None,
    **overrides: Any,
) -> Denoiser:
    """Train on noisy images, or go on with the run in ``output``, and return the best model.

    Args:
        config: A TOML file or a mapping; docs/training.md lists the keys.
        images: Arrays, tensors or a ``Dataset`` of them, in place of the key ``data``.
        shrinker: Your own shrinker, in place of the key ``method``.
        progress: Called with the steps done and the steps in all.
        overrides: Config keys.
    """
    settings = read_config(config, overrides)
    model = build_model(settings, shrinker)
    with join_ranks(settings.device) as ranks:
        training, held_out = load_sources(settings, images)
        with closing(Records(settings)) if ranks.index == 0 else nullcontext() as records:
            return _Training(settings, model, training, held_out, ranks, records).finish(progress)


class _Training:
    """Step ``n`` depends on the seed, ``n`` and the rank alone, so resuming is exact."""

    def __init__(
        self,
        config: Config,
        model: Denoiser,
        training: list[Source],
        held_out: list[Source],
        ranks: Ranks,
        records: Records | None,
    ) -> None:
        self.config, self.ranks, self.records = config, ranks, records
        self.best = copy.deepcopy(model).eval()
        self.model = model.to(ranks.device).train()
        if config.precision == "bfloat16":
            model.shrinker.precision = torch.bfloat16
        self.batches = Batches(training, model, config)
        batches, generator = Batches(held_out, model, config), seeded(config.seed, 2)
        self.held_out = [batches.draw(generator, 16) for _ in range(_VALIDATION_BATCHES)]
        self.optimizer = Optimizer(model, config.weight_decay)
        checksum = fingerprint(training)
        self.state: State = ranks.from_first(records.resume(checksum) if records else State())
        if self.state.tensors:
            model.shrinker.load_state_dict(self.state.part("model"))
            self.optimizer.load_state_tensors(self.state.part("optimizer"))

    def finish(self, progress: Progress | None) -> Denoiser:
        config, state, ranks = self.config, self.state, self.ranks
        if not state.history:
            self._validate({})  # The starting model competes too.
        risk = ranks.parallel(PatchRisk(self.model, config.balance))

        def draw(step: int) -> Patches:
            return self.batches.draw(seeded(config.seed, 3, step, ranks.index), config.batch)

        steps = descend(
            risk, self.optimizer, draw, steps=config.steps, rate=config.rate, start=state.step
        )
        losses, clock = [], time.monotonic()
        for done, loss in enumerate(steps, state.step + 1):
            losses.append(loss)
            if done % config.validate_every == 0 or done == config.steps:
                state.step, state.seconds = done, state.seconds + time.monotonic() - clock
                self._validate({"loss": torch.stack(losses).mean().item()})
                losses, clock = [], time.monotonic()
            if progress and ranks.index == 0:
                progress(done, config.steps)
        self._publish()
        return self.best

    @torch.no_grad()
    def _validate(self, row: dict[str, float]) -> None:
        state, risk = self.state, PatchRisk(self.model)
        batches = [patches.to(self.ranks.device) for patches in self.held_out]
        value = torch.cat([risk(patches) for patches in batches]).mean().item()
        if not math.isfinite(value):
            raise InputError(f"training diverged by step {state.step}; lower config key 'rate'")
        if all(value < earlier["validation"] for earlier in state.history):
            state.store("best", self.model.shrinker.state_dict())
        row = {"step": state.step, "seconds": round(state.seconds, 1), "validation": value, **row}
        state.history.append(row)
        if self.records:
            state.store("model", self.model.shrinker.state_dict())
            state.store("optimizer", self.optimizer.state_tensors())
            self.records.save(state)
            noisy = batches[0].frame.pixels
            denoised = noisy - self.model.noise_in(batches[0].frame)
            self.records.show(row, noisy[:8], denoised[:8])
            self._publish()

    def _publish(self) -> None:
        """Put the best weights so far into ``self.best``, and into model.safetensors."""
        self.best.shrinker.load_state_dict(self.state.part("best"))
        row = min(self.state.history, key=lambda row: row["validation"])
        # Paths stay out of a file that is made to be shared.
        settings = self.config.model_dump(exclude={"data", "output", "init", "noise"})
        self.best.provenance = {
            "config": settings,
            "step": row["step"],
            "validation": row["validation"],
        }
        if self.records:
            checkpoint.save(self.best, self.records.model_path)
