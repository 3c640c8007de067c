"""A transform and a shrinker as one module."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import torch
from torch import Tensor, nn

from surenet.defects.banding import stripe_shares, without_bands
from surenet.denoisers.frame import Frame, centred, is_rgb, prepare
from surenet.errors import InputError
from surenet.noise import Gaussian, Noise
from surenet.noise.gaussian import as_noise
from surenet.shrinkers.base import Shrinker, Subbands
from surenet.transforms import Transform, Wavelet, from_opponent, to_opponent
from surenet.transforms.borders import mirror
from surenet.transforms.symmetries import PASSES, View
from surenet.utils.devices import plain_tensors


class Denoiser(nn.Module):
    """``model(batch, noise)``: prepare, transform, shrink, and go back.

    Three channels are RGB, and are denoised in opponent colour. A shrinker of a single channel
    takes any number of channels one at a time. Outside training, the result is the mean of
    ``passes`` shifted and flipped passes, which hides the block grid of a decimated transform.

    This is the model alone. ``denoise`` puts a network into a ``Mixture`` with safeguards.
    """

    takes_noise = True
    takes_outliers = False
    """Whether it gets lone outliers as they are. Otherwise they are hidden from it, and kept."""

    def __init__(self, shrinker: Shrinker, passes: int = 1) -> None:
        super().__init__()
        if not 1 <= passes <= len(PASSES):
            raise InputError(f"passes must be from 1 to {len(PASSES)}, not {passes}")
        self.shrinker = shrinker
        self.passes = passes
        self.provenance: dict[str, object] = {}

    @property
    def transform(self) -> Transform:
        return self.shrinker.transform

    @property
    def color(self) -> bool:
        return self.shrinker.channels == 3

    @property
    def reach(self) -> int:
        """How many pixels away an input can change the output of ``noise_in``."""
        return self.transform.reach + self.shrinker.reach

    @property
    def period(self) -> int:
        """The smallest shift of a frame that only shifts the result of ``noise_in``."""
        return self.transform.period

    @plain_tensors()
    def forward(self, batch: Tensor, noise: Noise | float | Tensor) -> Tensor:
        """Denoise (batch, channel, *space) in its own units, each item as if it were alone.

        ``noise`` is a model, or the sigma of white Gaussian noise: a number, one for each channel,
        or a tensor that broadcasts against the batch.
        """
        self._check(batch)
        noise = as_noise(noise, batch)
        if batch.ndim == 4 and any(stripe_shares(noise)):
            items = [(slice(i, i + 1), *[slice(None)] * 3) for i in range(len(batch))]
            return torch.cat(
                [self._denoised(*without_bands(batch[i], noise.crop(i))) for i in items]
            )
        return self._denoised(batch, noise)

    def _denoised(self, batch: Tensor, noise: Noise) -> Tensor:
        frame, restore = prepare(batch, noise)
        rgb = [is_rgb(item[None], noise) for item in batch]
        if len(set(rgb)) == 1:
            return restore(self.noise_in(replace(frame, rgb=rgb[0])))
        items = [replace(frame.crop((slice(i, i + 1),)), rgb=own) for i, own in enumerate(rgb)]
        return restore(torch.cat([self.noise_in(item) for item in items]))

    def noise_in(self, frame: Frame) -> Tensor:
        """The noise that the model finds in a frame. Every use of a model comes down to this."""
        return noise_in_views(self, frame, PASSES[: 1 if self.training else self.passes])

    def divergence(self, batch: Tensor, noise: Gaussian) -> Tensor | None:
        """Each item's exact divergence under white noise, or None if there is no cheap one."""
        shape, transform = batch.shape[2:], self.transform
        if not isinstance(transform, Wavelet):
            return None
        # The weights take memory in the square of a side.
        if not self.shrinker.pointwise or self.passes > 1 or max(shape) > 1024 or not noise.sigma:
            return None
        frame = prepare(batch, noise)[0]
        rgb, *others = {is_rgb(item[None], noise) for item in batch}
        if others or not torch.equal(frame.pixels, centred(noise.standardise(batch).pixels)):
            return None  # More than the shrinker acts on these pixels.
        wanted = torch.is_grad_enabled()
        with torch.enable_grad():
            bands = subbands_of(self, replace(frame, rgb=rgb))
            details = [d if d.requires_grad else d.requires_grad_() for d in bands.details]
            total = torch.stack([level.sum() for level in self.shrinker(bands).details]).sum()
            slopes = torch.autograd.grad(total, details, create_graph=wanted)
        weights = transform.self_weights(shape)
        lost = [(1 - s) * w.to(s.dtype).to(s.device) for s, w in zip(slopes, weights, strict=True)]
        return batch[0].numel() - torch.cat([x.reshape(len(batch), -1) for x in lost], 1).sum(1)

    def _check(self, batch: Tensor) -> None:
        if batch.ndim != self.transform.ndim + 2 or not batch.is_floating_point():
            raise InputError(
                f"the model takes a floating-point batch (batch, channel, *space) with "
                f"{self.transform.ndim} spatial axes, not {batch.dtype} {tuple(batch.shape)}"
            )
        if self.color and batch.shape[1] != 3:
            raise InputError(
                f"a colour model takes 3 channels, not {batch.shape[1]}; use a grey model"
            )


def noise_in_views(model: Denoiser, frame: Frame, views: Sequence[View]) -> Tensor:
    """The mean of the noise that the model finds in each view of a frame."""
    # A plane of one row or one column is a line.
    own = frame.moved(lambda x: x.flatten(2)) if model.transform.ndim == 1 else frame
    total = _one_pass(model, own, views[0])
    for view in views[1:]:
        total = total + _one_pass(model, own, view)
    mean = total / len(views) if len(views) > 1 else total
    return mean.to(frame.pixels.dtype).reshape(frame.pixels.shape)


def _one_pass(model: Denoiser, frame: Frame, view: View) -> Tensor:
    transform = model.transform
    space = list(range(-transform.ndim, 0))
    shifts = (0, view.down, view.right)[-len(space) :]
    whole = model.shrinker.whole_blocks or view.flips(len(space))

    def viewed(x: Tensor) -> Tensor:
        for axis, shift in zip(space, shifts, strict=True):
            spare = -(x.shape[axis] + shift) % transform.period
            x = mirror(x, axis, shift, spare if whole else 0)
        return view.applied(x, len(space))

    seen = replace(frame, valid=None).moved(viewed)
    if view.transposed and len(space) == 2 and seen.deviation.spectrum is not None:
        profile = seen.deviation.profile(transform, seen.pixels.shape[1], model.color or seen.rgb)
        swapped = None if profile is None else profile[..., [1, 0, 2]]
        seen = replace(seen, deviation=replace(seen.deviation, spectrum=swapped))
    bands = subbands_of(model, replace(seen, pixels=-seen.pixels) if view.negated else seen)
    shrunk = model.shrinker(bands)
    # Synthesising what was removed, not what is left, keeps the image's own precision.
    details = [old - new for old, new in zip(bands.details, shrunk.details, strict=True)]
    if bands.units is not None:
        details = [level * unit for level, unit in zip(details, bands.units, strict=True)]
    low = bands.lows[-1] - shrunk.lows[-1]
    x = transform.synthesise(low, details, seen.pixels.shape[2:]).reshape_as(seen.pixels)
    x = view.undone(from_opponent(x) if model.color or frame.rgb else x, len(space))
    for axis, shift in zip(space, shifts, strict=True):
        x = x.narrow(axis, shift, frame.pixels.shape[axis])
    return -x if view.negated else x


def components(model: Denoiser, frame: Frame, x: Tensor) -> Tensor:
    """``x``, shaped like the frame's pixels, in the channels and items that the shrinker takes."""
    # Colour differences are much smoother than colours, which helps a grey model too.
    return _grouped(model, to_opponent(x) if model.color or frame.rgb else x)


def subbands_of(model: Denoiser, frame: Frame) -> Subbands:
    """What the model's shrinker sees of a frame: each coefficient in units of its own noise."""
    dtype = next(chain(model.shrinker.parameters(), model.shrinker.buffers()), frame.pixels).dtype
    pixels = frame.pixels.to(dtype)
    lows, details = model.transform.analyse(components(model, frame, pixels))
    units, profile = frame.deviation.subbands(model.transform, pixels, model.color or frame.rgb)
    if units is not None:
        if not model.color:
            units = [_grouped(model, u.expand(-1, pixels.shape[1], *u.shape[2:])) for u in units]
        details = [level / unit for level, unit in zip(details, units, strict=True)]
    return Subbands(details, lows, units, None if profile is None else _grouped(model, profile))


def _grouped(model: Denoiser, x: Tensor) -> Tensor:
    """Channels that are shrunk one at a time become items of the batch."""
    return x if model.color else x.flatten(0, 1)[:, None]
