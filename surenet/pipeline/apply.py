"""The second step: apply what was decided to each tile. No result depends on how they are cut."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surenet.defects.saturation import highlights
from surenet.denoisers import frame
from surenet.denoisers.frame import Frame, prepare
from surenet.denoisers.mixture import Mixture
from surenet.denoisers.parts import noise_in_parts
from surenet.estimation.local import localised, localising_extent
from surenet.noise import Noise
from surenet.pipeline import flux
from surenet.pipeline.planes import Planes, Window
from surenet.pipeline.strength import in_part, with_strength
from surenet.shrinkers.net import Net
from surenet.stacks.blocks import in_blocks
from surenet.stacks.methods import METHODS
from surenet.stacks.stack import Stack
from surenet.utils.axes import Axes
from surenet.utils.devices import own_defaults, quickest_precision
from surenet.utils.tiling import Tile

LEAST_SIDE = 8
"""Narrower planes are always denoised alone."""
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Plan:
    """All that is decided once for a group of channels. It holds no pixels, so it travels lightly.

    Attributes:
        channel, samples: The position on axis C, and those on axis S, that this plan is for.
        noise: Without its maps, which each tile fills in.
        model: None if there is no noise to remove.
        level: Each channel's typical value, which stands in far from any valid pixel.
        mosaic: As in ``Planes``. ``reach`` and ``period`` count in its cells.
        rgb: As in ``Frame``.
        keep_flux: The radius of ``with_flux``, or 0. It counts in a mosaic's cells too.
        blend: The weight of the neighbouring planes.
        stack_method: How the planes help each other: a key of ``stacks.methods.METHODS``, or "off".
        depth: How many consecutive planes ``apply`` needs to act as it does on the whole stack.
        runs: How many runs of planes ``apply`` is given, one after another.
        fitted_here: Whether the leading model was fitted to this image.
        adapted: Whether fine-tuning was kept; None if there was none.
    """

    channel: int
    samples: tuple[int, ...]
    noise: Noise
    model: Mixture | None
    level: Tensor
    strength: float = 1.0
    despike: bool = False
    luma: float = 1.0
    chroma: float = 1.0
    mosaic: bool = False
    rgb: bool = False
    keep_flux: float = 0.0
    blend: float = 0.0
    device: torch.device = _CPU
    precision: torch.dtype = torch.float32
    stack_method: str = "off"
    depth: int = 1
    runs: int = 1
    fitted_here: bool = False
    adapted: bool | None = None

    @property
    def reach(self) -> int:
        """How many pixels away an input can change an output.

        A stack method works in blocks, so its reach holds for tiles that are cut at whole periods.
        """
        if self.model is None:
            return 0
        if self.stack_method != "off":
            return METHODS[self.stack_method].overlap
        preparing = (self.noise.reach + frame.REACH) * (2 if self.despike else 1)
        preparing += localising_extent(self.noise)[0]
        return self.model.reach + preparing + flux.reach_of(self.keep_flux)

    @property
    def period(self) -> int:
        """The smallest shift of a tile that only shifts its result."""
        if self.stack_method != "off":
            return METHODS[self.stack_method].step
        return math.lcm(self.model.period if self.model else 1, localising_extent(self.noise)[1])

    def on(self, device: torch.device) -> "Plan":
        """This plan with its model on ``device``."""
        if self.model is None or device == self.device:
            return self
        return replace(self, model=copy.deepcopy(self.model).to(device), device=device)

    def in_precision(self, precision: torch.dtype) -> "Plan":
        """This plan with its networks of method ``net`` in ``precision``.

        Those estimate the noise, so they round to a small share of it. A user's own network may
        estimate the image, and would round to a share of that.
        """
        if self.model is None or precision == self.precision:
            return self
        if not any(isinstance(module, Net) for module in self.model.modules()):
            return self
        model = copy.deepcopy(self.model)
        for module in model.modules():
            if isinstance(module, Net):
                module.precision = precision
        return replace(self, model=model, precision=precision)

    def exact(self) -> "Plan":
        """This plan in full precision, which the finite differences of SURE need."""
        return self.in_precision(torch.float32)

    def here(self) -> "Plan":
        """This plan for a worker, whose processor may lack the instructions for its precision."""
        return self if self.precision == quickest_precision(self.device) else self.exact()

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
        pixels, noise = localised(pixels, noise)
        if self.despike:
            pixels = frame.without_spikes(pixels, noise, self.level)
        if self.stack_method != "off" and len(pixels) > 1 and min(pixels.shape[2:]) >= LEAST_SIDE:
            estimate = self._together(pixels, noise)
        else:
            estimate = self._apart(pixels, noise)
        if self.keep_flux:
            estimate = flux.with_flux(pixels, estimate, self.keep_flux)
        return in_part(pixels, estimate, self.strength, self.luma, self.chroma)

    def _apart(self, pixels: Tensor, noise: Noise) -> Tensor:
        own, restore = self.prepare(pixels, noise)
        return restore(self.noise_in(own))

    def _together(self, pixels: Tensor, noise: Noise) -> Tensor:
        method, stack = METHODS[self.stack_method], Stack.of(pixels, noise, self.level, self.rgb)
        runs = self.runs if method.runs > 1 else 1
        stack = replace(stack, excess=max(self.strength, 1) ** 2, runs=runs)
        if self.blend:
            alone = None if method.long else self.alone(stack)
        else:  # The planes' own results are the outcome here, so they take no short cut.
            removed = (pixels - self._apart(pixels, noise)).nan_to_num(0, 0, 0) / stack.unit
            alone = stack.pixels - removed.float()
        return stack.restored(method(stack, self.noise_in_combinations, alone, self.blend), pixels)

    def alone(self, stack: Stack) -> Tensor:
        """The estimate of each plane of a stack by itself, which the stack methods start from."""
        return stack.pixels - replace(self, strength=1.0).noise_in(stack.own_frame())

    def noise_in_combinations(self, own: Frame) -> Tensor:
        """The noise in combinations of a stack's planes, whose variance holds the strength.

        They are unlike the planes that the mixture was weighed on, so its leader works alone.
        """
        assert self.model is not None
        remove = partial(noise_in_parts, self.model.alone)
        return with_strength(remove, own, 1, self.luma, self.chroma)

    def prepare(self, pixels: Tensor, noise: Noise) -> tuple[Frame, Any]:
        """``frame.prepare``, in float32: few GPUs have more, and only an offset needs it."""
        hide = not (self.model and self.model.takes_outliers)
        own, restore = prepare(pixels, noise, self.rgb, self.level, hide)
        return own.to(_CPU), restore

    def noise_in(self, own: Frame) -> Tensor:
        """The noise that the model finds in each plane alone."""
        assert self.model is not None
        return with_strength(self.model.noise_in, own, self.strength, self.luma, self.chroma)


def plans_for(tile: Tile, axes: Axes, plans: Sequence[Plan]) -> list[Plan]:
    """The plans of the one position on axis C that a tile has."""
    channel = 0 if axes.channels is None else tile.inner[axes.channels].start
    return [plan for plan in plans if plan.channel == channel]


@own_defaults()
def denoise_tile(
    axes: Axes, plans: Sequence[Plan], tile: Tile, data: Any, mask: Any, maps: dict[str, Any]
) -> np.ndarray:
    """The result for ``tile.inner``, from the arrays cut to ``tile.outer``."""
    block, window = Planes(np.asarray(data), axes, mask, maps), Window(0)
    plans = [plan.here() for plan in plans_for(tile, axes, plans) if plan.model is not None]
    parts = [replace(block, samples=plan.samples, mosaic=plan.mosaic) for plan in plans]
    estimates = [
        _but_highlights(plan, *part.load(window, plan.noise))
        for plan, part in zip(plans, parts, strict=True)
    ]
    # Made only now, past the peak of memory. Alpha and gaps stay as they are.
    result = np.array(block.data[tile.kept], block.dtype)
    for part, estimate in zip(parts, estimates, strict=True):
        values, target = part.scatter(estimate)[tile.kept], result[part.index(window)]
        np.copyto(target, values, where=~np.isnan(values) if estimate.sum().isnan() else True)
    return result


def _but_highlights(plan: Plan, pixels: Tensor, noise: Noise) -> Tensor:
    """``plan.apply``, with NaN in clipped highlights, where any change would show as specks."""
    estimate, marks = plan.apply(pixels, noise), highlights(pixels, plan.mosaic)
    return estimate if marks is None else estimate.masked_fill(marks, math.nan)
