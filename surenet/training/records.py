"""The output folder: the best model, the state to resume from, and the logs."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torchvision.utils import make_grid

from surenet import checkpoint
from surenet.atomic import atomic_path
from surenet.errors import InputError
from surenet.training.config import Config

# These may change between the parts of one run: they do not decide what is learnt.
_FREE_KEYS = {"data", "passes", "output", "device", "tensorboard"}


@dataclass
class State:
    """All that a run needs to go on exactly as if it had not stopped."""

    step: int = 0
    seconds: float = 0.0
    data_checksum: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    tensors: dict[str, Tensor] = field(default_factory=dict)

    def part(self, prefix: str) -> dict[str, Tensor]:
        """The tensors of ``model``, ``best`` or ``optimizer``."""
        items = ((name.partition("/"), tensor) for name, tensor in self.tensors.items())
        return {name: tensor for (head, _, name), tensor in items if head == prefix}

    def store(self, prefix: str, tensors: dict[str, Tensor]) -> None:
        self.tensors |= {f"{prefix}/{k}": t.detach().cpu().clone() for k, t in tensors.items()}


class Records:
    """Reads and writes the files in ``config.output``."""

    def __init__(self, config: Config) -> None:
        self.folder = Path(config.output)
        self.model_path = self.folder / "model.safetensors"
        self.state_path = self.folder / "state.safetensors"
        self.settings = config.model_dump(exclude=_FREE_KEYS)
        self.board: Any = None
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"config key 'output': {self.folder}: {error.strerror}") from None
        if config.tensorboard:
            try:
                from torch.utils.tensorboard import SummaryWriter
            except ImportError:
                raise InputError(
                    "config key 'tensorboard' needs an extra: pip install \".[tensorboard]\""
                ) from None
            self.board = SummaryWriter(self.folder / "tensorboard")

    def resume(self, data_checksum: int) -> State:
        """The saved state of this run, or a new one. Another run's files are never replaced."""
        if not self.state_path.exists():
            if self.model_path.exists():
                raise InputError(f"{self.model_path} exists; choose another 'output', or delete it")
            return State(data_checksum=data_checksum)
        tensors, recipe = checkpoint.read_tensors(self.state_path)
        if "state" not in recipe:
            raise InputError(f"{self.state_path}: a model, not training state; give it as 'init'")
        # Going through Config gives keys that are newer than the file their defaults.
        saved = Config(output="", **recipe["settings"]).model_dump()
        changed = [key for key, value in self.settings.items() if saved[key] != value]
        state = State(**recipe["state"], tensors=tensors)
        if changed or state.data_checksum != data_checksum:
            raise InputError(
                f"{self.folder} holds a run with another {(changed or ['data'])[0]!r}; choose "
                f"another 'output', with init={self.model_path} to go on from its model"
            )
        return state

    def save(self, state: State) -> None:
        scalars = asdict(State(state.step, state.seconds, state.data_checksum, state.history))
        del scalars["tensors"]
        recipe = {"settings": self.settings, "state": scalars}
        checkpoint.write_tensors(self.state_path, state.tensors, recipe)
        with atomic_path(self.folder / "metrics.jsonl") as scratch:
            scratch.write_text("".join(json.dumps(row) + "\n" for row in state.history))

    def show(self, row: dict[str, float], noisy: Tensor, denoised: Tensor) -> None:
        """Add to TensorBoard's curves, and a grid of inputs, results and residuals."""
        if self.board is None:
            return
        for name in row.keys() - {"step"}:
            self.board.add_scalar(name, row[name], row["step"])
        # Patches differ in level and contrast, so each column gets its own scale.
        centre = noisy.mean((1, 2, 3), keepdim=True)
        spread = 6 * noisy.std((1, 2, 3), keepdim=True)
        rows = torch.cat(
            [x / spread for x in (noisy - centre, denoised - centre, noisy - denoised)]
        )
        grid = make_grid((rows + 0.5).clamp(0, 1), len(noisy))
        self.board.add_image("noisy, denoised, removed", grid, row["step"])

    def close(self) -> None:
        if self.board is not None:
            self.board.close()
