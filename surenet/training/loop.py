"""The training loop."""

import copy
import math
import os
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import closing, nullcontext
from typing import Any, cast

import torch
from torch import nn

from surenet.denoisers import checkpoint
from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame
from surenet.errors import InputError, SurenetWarning
from surenet.fitting.descent import descend, own_randomness
from surenet.fitting.optimizer import Optimizer
from surenet.fitting.patch_risk import PatchRisk
from surenet.fitting.patches import Patches
from surenet.fitting.subbands import fit_scalar
from surenet.noise.base import with_values
from surenet.noise.parsing import parse, resolve
from surenet.shrinkers import Shrinker
from surenet.training.batches import Batches
from surenet.training.config import PATH_KEYS, Config, read_config
from surenet.training.model import build_model
from surenet.training.ranks import Ranks, join_ranks
from surenet.training.records import Records, Row, State, best_row, loss_of_run
from surenet.training.sources import Source, fingerprint, load_sources
from surenet.training.unused import warn_of_unused
from surenet.training.validation import Validation
from surenet.utils.devices import own_defaults
from surenet.utils.seeds import seeded

Progress = Callable[[int, int], None]
_FITTED_PIXELS = 2**21  # What a method that takes no steps is fitted to.


@own_defaults()
def train(
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    images: Any = None,
    pairs: Any = None,
    shrinker: Shrinker | None = None,
    network: nn.Module | None = None,
    progress: Progress | None = None,
    **overrides: Any,
) -> Denoiser:
    """Train on noisy images, or go on with the run in ``output``, and return the best model.

    Args:
        config: A TOML file, a mapping, or the name of a shipped config such as ``"finetune"``.
            docs/training.md lists the keys.
        images: Arrays, tensors or a ``Dataset`` of them, in place of the key ``data``. An item may
            be (image, second exposure).
        pairs: A second exposure of each of ``images``. Paths are the config key of this name.
        shrinker: Your own shrinker, in place of the key ``method``.
        network: Your own module from noisy images to clean ones, likewise.
        progress: Called with the steps done and the steps in all.
        overrides: Config keys. ``noise`` and ``simulate`` also take a noise model.
    """
    if _are_paths(pairs):
        overrides, pairs = overrides | {"pairs": pairs}, None
    settings = read_config(config, overrides)
    if settings.estimator:
        raise InputError("config key 'estimator' is for the command: surenet train estimator")
    model = build_model(settings, shrinker, network)
    with join_ranks(settings.device) as ranks:
        loss = ranks.from_first(loss_of_run(settings) if ranks.index == 0 else None)[0]
        # A method that is fitted in one go sees the images as they are, and so must its validation.
        stated, loss = settings, loss if model.shrinker._trainable else "sure"
        settings = settings.model_copy(update={"loss": loss})
        training, held_out = load_sources(settings, images, pairs)
        if ranks.index == 0:
            warn_of_unused(stated, model, training, images is not None, shrinker is not None)
        with closing(Records(settings)) if ranks.index == 0 else nullcontext() as records:
            return _Training(settings, model, training, held_out, ranks, records).finish(progress)


def _are_paths(value: Any) -> bool:
    first = value[0] if isinstance(value, list | tuple) and value else value
    return isinstance(first, str | os.PathLike)


class _Training:
    """Step ``n`` depends on the seed, ``n`` and the rank alone, so resuming is exact.

    The first rank alone has ``records``, validates, and tells the others what it found.
    """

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
        self.best = copy.deepcopy(model).cpu().eval()
        self.paired = any(source.exposure.second is not None for source in training)
        self.model = model.to(ranks.device).train()
        if config.precision == "bfloat16":
            model.shrinker.precision = torch.bfloat16
        self.batches = Batches(training, model, config)
        self.optimizer = Optimizer(model, config.weight_decay)
        self.state = self._shared(records.resume(fingerprint(training)) if records else State())
        start = copy.deepcopy(model)
        start.shrinker.eval()
        if self.state.tensors:
            self._resume(start)
        else:  # A user's network may be made with other weights when the run is resumed.
            self.state.store("start", model.shrinker.state_dict())
        if records:
            self.validation = Validation(held_out, start, config)

    def finish(self, progress: Progress | None) -> Denoiser:
        if not self.state.history:
            self._validate({})  # The starting model competes too.
        if not self.state.history[-1].get("impossible"):
            if self.model.shrinker._trainable:
                self._descend(progress)
            elif not self.state.step:
                self._fit()
        self.state = self._shared(self.state)
        self._publish()
        self._explain()
        return self.best

    def _descend(self, progress: Progress | None) -> None:
        config, state, ranks = self.config, self.state, self.ranks
        risk = ranks.parallel(PatchRisk(self.model, config.balance))
        with own_randomness(ranks.device) as seed:

            def draw(step: int) -> Patches:
                seed(seeded(config.seed, 5, step, ranks.index).initial_seed())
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
                if state.history[-1].get("impossible"):
                    return

    @torch.no_grad()
    def _fit(self) -> None:
        """Fit a scalar estimator to each subband of many patches. That counts as step 1."""
        generator, clock = seeded(self.config.seed, 3), time.monotonic()
        count = max(1, _FITTED_PIXELS // self.config.patch**2)
        frames = [self.batches.sampler.crop(generator) for _ in range(count)]
        fit_scalar(self.model.cpu(), cast(list[Frame], frames), generator)
        self.model.to(self.ranks.device)
        self.state.step, self.state.seconds = 1, time.monotonic() - clock
        self._validate({})

    def _shared(self, state: State) -> State:
        scalars, tensors = self.ranks.from_first(state.scalars(), state.tensors)
        return State(**scalars, tensors=tensors)

    def _resume(self, start: Denoiser) -> None:
        state = self.state
        try:
            self.best.shrinker.load_state_dict(state.part("best"))
            self.model.shrinker.load_state_dict(state.part("model"))
            self.optimizer.load_state_tensors(state.part("optimizer"))
            start.shrinker.load_state_dict(state.part("start") or start.shrinker.state_dict())
        except (LookupError, ValueError, RuntimeError):
            raise InputError(
                f"{self.config.output} holds a run of another model; choose another 'output'"
            ) from None

    def _validate(self, row: Row) -> None:
        state, model = self.state, self.model
        model.shrinker.eval()  # For dropout and batch norm. The model itself stays at one pass.
        found = self.validation(model, state.history) if self.records else {}
        row = {"step": state.step, "seconds": round(state.seconds, 1), **found, **row}
        row = self.ranks.from_first(row)[0]
        if not math.isfinite(row["validation"]):
            raise InputError(f"training diverged by step {state.step}; lower config key 'rate'")
        state.history.append(row)
        if self.records:
            if best_row(state.history) is row:
                state.store("best", model.shrinker.state_dict())
            state.store("model", model.shrinker.state_dict())
            state.store("optimizer", self.optimizer.state_tensors())
            self.records.save(state)
            self.records.show(row, *self.validation.examples(model, 8))
            self._publish()
        model.shrinker.train()

    def _publish(self) -> None:
        """Put the best weights so far into ``self.best``, and into model.safetensors."""
        self.best.shrinker.load_state_dict(self.state.part("best"))
        row = best_row(self.state.history)
        if simulate := self.config.simulate:
            simulate = str(
                with_values(
                    parse(simulate) if isinstance(simulate, str) else simulate, {"_files": {}}
                )
            )
        self.best.provenance = {
            # Paths stay out of a file that is made to be shared.
            "config": self.config.model_dump(exclude={*PATH_KEYS, "noise"})
            | {"simulate": simulate},
            "step": row["step"],
            "validation": row["validation"],
        } | ({"pairs": True} if self.paired else {})
        if self.records:
            checkpoint.save(self.best, self.records.model_path)

    def _explain(self) -> None:
        """Say why a run stopped early, or came to nothing."""
        history = self.state.history
        last, step = history[-1], best_row(history)["step"]
        kept = f"the model of step {step} is kept" if step else "the starting model is kept"
        if last.get("impossible"):
            stop = f"training stopped at step {last['step']}: its validation risk of "
            stop += f"{last['validation']:.2g} is below zero, so the images hold less noise than"
            if not isinstance(resolve(self.config.noise, None), str):
                raise InputError(f"{stop} config key 'noise' states; correct that, or leave it out")
            message = f"{stop} was estimated; state 'noise' or give 'pairs'; {kept}"
        elif step:
            return
        elif any(row["validation"] < history[0]["validation"] for row in history):
            message = (
                "the validation risk fell, but no gain was clear in the checks that do not trust "
                f"the noise model; {kept}"
            )
        else:
            message = f"no step beat the start; {kept}; a lower 'rate' or more images may help"
        if self.records:
            warnings.warn(message, SurenetWarning, stacklevel=5)
