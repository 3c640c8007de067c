"""The output folder: the best model, the state to resume from, and the logs."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import torch
from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError
from torch import Tensor

from surenet.denoisers import checkpoint
from surenet.errors import InputError
from surenet.training.config import Config
from surenet.utils.atomic import atomic_path

# These may change between the parts of one run: they do not decide what is learnt.
_FREE_KEYS = {"data", "pairs", "passes", "output", "device", "tensorboard"}
_STATE = "state.safetensors"

Row = dict[str, float]
"""One validation, as a line of metrics.jsonl."""


@dataclass
class State:
    """All that a run needs to go on exactly as if it had not stopped."""

    step: int = 0
    seconds: float = 0.0
    data_checksum: int = 0
    history: list[Row] = field(default_factory=list)
    tensors: dict[str, Tensor] = field(default_factory=dict)

    def part(self, prefix: str) -> dict[str, Tensor]:
        """The tensors of ``model``, ``best``, ``start`` or ``optimizer``."""
        items = ((name.partition("/"), tensor) for name, tensor in self.tensors.items())
        return {name: tensor for (head, _, name), tensor in items if head == prefix}

    def store(self, prefix: str, tensors: dict[str, Tensor]) -> None:
        self.tensors |= {f"{prefix}/{k}": t.detach().cpu().clone() for k, t in tensors.items()}

    def scalars(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "tensors"}


class _StoredRow(BaseModel, strict=True):
    step: int
    validation: float


class _StoredState(BaseModel, strict=True, extra="forbid"):
    step: Annotated[int, Field(ge=0)]
    seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    data_checksum: int
    history: Annotated[list[_StoredRow], Field(min_length=1)]


class _Header(BaseModel, strict=True):
    settings: dict[str, Any]
    state: _StoredState


def best_row(history: list[Row]) -> Row:
    """The row of the model to keep. A row that needed no comparison with the start is admitted."""
    admitted = [history[0], *(row for row in history[1:] if row.get("admitted", True))]
    return min(admitted, key=lambda row: row["validation"])


def loss_of_run(config: Config) -> str:
    """The config's loss. Runs that began when ``recorrupted`` was the default go on with it."""
    path = Path(config.output) / _STATE
    if config.loss == "auto" and path.is_file() and _read(path)[0].loss == "recorrupted":
        return "recorrupted"
    return config.loss


def _read(path: Path) -> tuple[Config, State]:
    tensors, recipe = checkpoint.read_tensors(path)
    if "state" not in recipe:
        raise InputError(f"{path}: a model, not training state; give it as 'init'")
    try:
        # Going through Config gives keys that are newer than the file their defaults.
        config = Config.model_validate(_Header.model_validate(recipe).settings | {"output": ""})
    except ValidationError as error:
        raise checkpoint.damaged_header(path, error) from None
    if recipe["state"]["step"] > config.steps:
        raise InputError(f"{path}: damaged checkpoint: its 'step' is beyond the run's last")
    return config, State(**recipe["state"], tensors=tensors)


class Records:
    """Reads and writes the files in ``config.output``, which it holds until it is closed."""

    def __init__(self, config: Config) -> None:
        self.folder = Path(config.output)
        self.model_path = self.folder / "model.safetensors"
        self.state_path = self.folder / _STATE
        self.settings = config.model_dump(exclude=_FREE_KEYS)
        self.board: Any = None
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            # The system frees this lock when its process dies, so a killed run can be resumed.
            self.lock = FileLock(self.folder / ".lock")
            self.lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"{self.folder} is in use by another training; choose another 'output'"
            ) from None
        except OSError as error:
            raise InputError(f"config key 'output': {self.folder}: {error.strerror}") from None
        if config.tensorboard:
            try:
                from torch.utils.tensorboard import SummaryWriter
            except ImportError:
                self.close()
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
        config, state = _read(self.state_path)
        saved = config.model_dump()
        changed = [key for key, value in self.settings.items() if saved[key] != value]
        if changed or state.data_checksum != data_checksum:
            raise InputError(
                f"{self.folder} holds a run with another {(changed or ['data'])[0]!r}; choose "
                f"another 'output', with init={self.model_path} to go on from its model"
            )
        return state

    def save(self, state: State) -> None:
        recipe = {"settings": self.settings, "state": state.scalars()}
        checkpoint.write_tensors(self.state_path, state.tensors, recipe)
        with atomic_path(self.folder / "metrics.jsonl") as scratch:
            scratch.write_text("".join(json.dumps(row) + "\n" for row in state.history))

    def show(self, row: Row, noisy: Tensor, denoised: Tensor) -> None:
        """Add to TensorBoard's curves, and a grid of inputs, results and residuals."""
        if self.board is None:
            return
        for name in row.keys() - {"step"}:
            self.board.add_scalar(name, row[name], row["step"])
        from torchvision.utils import make_grid  # Its import takes seconds.

        # Patches differ in level and contrast, so each column gets its own scale.
        centre = noisy.mean((1, 2, 3), keepdim=True)
        spread = 6 * noisy.std((1, 2, 3), keepdim=True)
        rows = torch.cat(
            [x / spread for x in (noisy - centre, denoised - centre, noisy - denoised)]
        )
        grid = make_grid((rows + 0.5).clamp(0, 1), len(noisy))
        self.board.add_image("noisy, denoised, removed", grid, row["step"])

    def close(self) -> None:
        self.lock.release()
        if self.board is not None:
            self.board.close()
