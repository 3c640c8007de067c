"""The second step: apply what was decided to each tile. No result depends on how they are cut."""

import copy
import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surenet.defects import spikes
from surenet.denoisers import faint, frame
from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame, prepare
from surenet.estimation.settling import settled, settling_extent
from surenet.noise import Noise
from surenet.pipeline.planes import Planes, Window
from surenet.pipeline.strength import with_strength
from surenet.stacks.blocks import in_blocks
from surenet.stacks.methods import METHODS
from surenet.stacks.stack import Stack
from surenet.utils import tiling
from surenet.utils.axes import Axes
from surenet.utils.devices import own_defaults
from surenet.utils.tiling import Tile

SIDE = 1280
"""The side, without overlap, that a model takes at once. It holds the memory near 1 GiB."""
SMALL_PLANE = 512
"""Up to this side, each plane of a stack decides for itself how faint it is."""
LEAST_SIDE = 8
"""Narrower planes are always denoised alone."""
_BATCH_PIXELS = 2**17  # Small planes go through the model together, while they fit the cache.
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Plan:
    """All that is decided once for a group of channels. It holds no pixels, so it travels lightly.

    Attributes:
        samples: The positions on axis S that this plan is for.
        noise: Without its maps, which each tile fills in.
        model: None if there is no noise to remove.
        level: Each channel's typical value, which stands in far from any valid pixel.
        mosaic: As in ``Planes``. ``reach`` and ``period`` count in its cells.
        octaves: How many times a faint scene is binned; see ``faint``. With None, each
            plane decides, so every tile must hold whole planes.
        blend: The weight of the neighbouring planes.
        stack_method: How the planes help each other: a key of ``stacks.methods.METHODS``, or "off".
        depth: How many consecutive planes ``apply`` needs to act as it does on the whole stack.
        runs: How many runs of planes ``apply`` is given, one after another.
    """

    samples: tuple[int, ...]
    noise: Noise
    model: Denoiser | None
    level: Tensor
    strength: float = 1.0
    despike: bool = False
    chroma: float = 1.0
    mosaic: bool = False
    octaves: float | None = 0.0
    blend: float = 0.0
    device: torch.device = _CPU
    stack_method: str = "off"
    depth: int = 1
    runs: int = 1

    @property
    def reach(self) -> int:
        """How many pixels away an input can change an output.

        A stack method works in blocks, so its reach holds for tiles that are cut at whole periods.
        """
        if self.model is None:
            return 0
        if self.stack_method != "off":
            return METHODS[self.stack_method].overlap
        if self.octaves is None:
            return SMALL_PLANE
        preparing = (self.noise.reach + frame.REACH) * (2 if self.despike else 1)
        preparing += settling_extent(self.noise)[0]
        return faint.reach_of(self.model.reach, self.octaves) + preparing

    @property
    def period(self) -> int:
        """The smallest shift of a tile that only shifts its result."""
        if self.stack_method != "off":
            return METHODS[self.stack_method].step
        own = (self.model._period if self.model else 1) * 2 ** math.ceil(self.octaves or 0)
        return math.lcm(own, settling_extent(self.noise)[1])

    def on(self, device: torch.device) -> "Plan":
        """This plan with its model on ``device``."""
        if self.model is None or device == self.device:
            return self
        model = copy.deepcopy(self.model).to(device)
        model.shrinker.precision = torch.float16 if device.type == "cuda" else None
        return replace(self, model=model, device=device)

    def exact(self) -> "Plan":
        """This plan in full precision, which the finite differences of SURE need."""
        if self.model is None or self.model.shrinker.precision is None:
            return self
        model = copy.deepcopy(self.model)
        model.shrinker.precision = None
        return replace(self, model=model)

    @torch.no_grad()
    def apply(self, pixels: Tensor, noise: Noise) -> Tensor:
        """Denoise what ``Planes.load`` gives. NaN goes in and out for what stays unchanged."""
        if self.model is None or self.strength == 0:
            return pixels
        if self.stack_method == "off":
            return self._whole(pixels, noise)
        method = METHODS[self.stack_method]
        return in_blocks(self._whole, pixels, noise, method, self.depth, self.runs)

    def _whole(self, pixels: Tensor, noise: Noise) -> Tensor:
        pixels, noise = settled(pixels, noise)
        if self.despike:
            size = self.prepare(pixels, noise)[0].noise_size()
            marks = spikes.find_spikes(noise.standardise(pixels).pixels, size)
            pixels = spikes.without(pixels, marks, self.level.to(pixels))
        if self.stack_method != "off" and len(pixels) > 1 and min(pixels.shape[2:]) >= LEAST_SIDE:
            estimate = self._together(pixels, noise)
        else:
            estimate = self._apart(pixels, noise)
        return estimate if self.strength >= 1 else pixels.lerp(estimate, self.strength)

    def _apart(self, pixels: Tensor, noise: Noise) -> Tensor:
        own, restore = self.prepare(pixels, noise)
        return restore(self.noise_in(own))

    def _together(self, pixels: Tensor, noise: Noise) -> Tensor:
        method, stack = METHODS[self.stack_method], Stack.of(pixels, noise, self.level)
        runs = self.runs if method.runs > 1 else 1
        stack = replace(stack, excess=max(self.strength, 1) ** 2, runs=runs)
        if self.blend:
            alone = None if method.long else self.alone(stack)
        else:  # The planes' own results are the outcome here, so they take no short cut.
            removed = (pixels - self._apart(pixels, noise)).nan_to_num(0, 0, 0) / stack.unit
            alone = stack.pixels - removed.float()
        return stack.restored(method(stack, self.noise_in_mixture, alone, self.blend), pixels)

    def alone(self, stack: Stack) -> Tensor:
        """The estimate of each plane of a stack by itself, which the stack methods start from."""
        return stack.pixels - replace(self, strength=1.0).noise_in(stack.own_frame())

    def noise_in_mixture(self, own: Frame) -> Tensor:
        """The noise in combinations of a stack's planes, whose variance holds the strength."""
        return with_strength(self._in_parts, own, 1, self.chroma)

    def prepare(self, pixels: Tensor, noise: Noise) -> tuple[Frame, Any]:
        """``frame.prepare``, in float32: few GPUs have more, and only an offset needs it."""
        own, restore = prepare(pixels, noise, pixels.shape[1] > 1, self.level)
        return own.to(_CPU), restore

    def noise_in(self, own: Frame) -> Tensor:
        """The noise that the model finds in each plane alone."""
        remove = partial(faint.across_scales, self._in_parts, octaves=self.octaves)
        return with_strength(remove, own, self.strength, self.chroma)

    def _in_parts(self, own: Frame) -> Tensor:
        """The model's work, in parts that fit its cache and its memory."""
        model, shape = self.model, own.pixels.shape
        assert model is not None
        scale = 1 if self.device == _CPU else 2
        count = max(1, _BATCH_PIXELS * scale**5 // own.pixels[0].numel())
        cuts = [tiling.cuts(tiling.even_edges(shape[0], count)), tiling.cuts([0, shape[1]])]
        # The tile's own overlap is already on it, so only a far larger one is worth cutting.
        whole = (
            scale * SIDE + 2 * self.reach if not self.octaves else scale * SIDE + 4 * model.reach
        )
        for size in shape[2:]:
            edges = tiling.even_edges(size, size if size <= whole + self.period else scale * SIDE)
            cuts.append(tiling.cuts(edges, model.reach, model._period))
        removed = torch.empty_like(own.pixels)
        for part in tiling.tiles(cuts):
            removed[part.inner] = model.noise_in(own.crop(part.outer).to(self.device))[part.kept]
        return removed


@dataclass(frozen=True)
class TileFunction:
    """Denoises any tile of one array. It holds no pixels, so it can be sent to workers."""

    axes: Axes
    plans: list[list[Plan]]  # By channel.

    @own_defaults()
    def __call__(self, tile: Tile, data: Any, mask: Any, maps: dict[str, Any]) -> np.ndarray:
        """The result for ``tile.inner``, from the arrays cut to ``tile.outer``."""
        block, window = Planes(np.asarray(data), self.axes, mask, maps), Window(0)
        channel = 0 if self.axes.channels is None else tile.inner[self.axes.channels].start
        plans = [plan for plan in self.plans[channel] if plan.model is not None]
        parts = [replace(block, samples=plan.samples, mosaic=plan.mosaic) for plan in plans]
        estimates = [
            plan.apply(*part.load(window, plan.noise))
            for plan, part in zip(plans, parts, strict=True)
        ]
        # Made only now, past the peak of memory. Alpha and gaps stay as they are.
        result = np.array(block.data[tile.kept], block.dtype)
        for part, estimate in zip(parts, estimates, strict=True):
            values, target = part.scatter(estimate)[tile.kept], result[part.index(window)]
            np.copyto(target, values, where=~np.isnan(values) if estimate.sum().isnan() else True)
        return result
