"""A transform and a shrinker as one module."""

import torch
from torch import Tensor, nn

from surenet.errors import InputError
from surenet.noise import Gaussian, Noise
from surenet.shrinkers.base import Shrinker, Subbands
from surenet.transforms import Transform, from_opponent, to_opponent
from surenet.transforms.borders import local_mean, mirror

# Each pass moves the grid of a decimated transform (down, right) and may flip the image. The
# shifts are odd and unlike in every bit, so that no two passes share block edges at a level.
# A flipped pass is negated too, which cancels any two-pixel pattern in a network's output.
_PASSES = ((0, 0, False), (11, 11, True), (6, 13, False), (13, 6, True))


def centred(stable: Tensor) -> Tensor:
    """(batch, channel, *space) less a typical value of each plane, which no wild pixel can move.

    Shrinkers ignore an offset. Taking it off first keeps float32 precise enough.
    """
    some = stable.detach().flatten(2)
    some = some[..., :: some.shape[2] // 64 | 1]
    return stable - some.sort(2).values[..., some.shape[2] // 2][(..., *[None] * (stable.ndim - 2))]


class Denoiser(nn.Module):
    """``model(batch, noise)``: stabilise, transform, shrink, and go back.

    A shrinker of three channels works on opponent colour; one of a single channel takes any number
    of channels one at a time. Outside training, the result is the mean of ``passes`` shifted and
    flipped passes, which hides the block grid of a decimated transform.
    """

    takes_noise = True

    def __init__(self, shrinker: Shrinker, passes: int = 1) -> None:
        super().__init__()
        if not 1 <= passes <= len(_PASSES):
            raise InputError(f"passes must be from 1 to {len(_PASSES)}, not {passes}")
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
        """How many pixels away an input can change an output."""
        return self.transform.reach + self.shrinker.reach

    @property
    def takes_shortfall(self) -> bool:
        """Whether ``local_deviation`` uses a shortfall, which costs a pass over the pixels."""
        return self.shrinker.method == "net"

    def forward(self, batch: Tensor, noise: Noise | float) -> Tensor:
        """Denoise (batch, channel, *space), in its own units. A number is a Gaussian sigma."""
        noise = noise if isinstance(noise, Noise) else Gaussian(noise)
        self._check(batch)
        stable = noise.stabilise(batch)
        shortfall = noise.shortfall(batch) if self.takes_shortfall else None
        removed = self.removed(stable, *self.noise_layout(noise, stable, shortfall))
        return noise.rebalance(noise.restore(stable - removed), batch)

    def local_deviation(
        self, noise: Noise, stable: Tensor, shortfall: Tensor | None
    ) -> Tensor | None:
        """Each pixel's deviation after stabilising, as this model should be told it.

        Below a few counts a pixel, stabilised noise is weaker than 1. A fit learns that by itself.
        A network must be told, which is worth up to 3 dB. The shortfall is itself noisy, and too
        low a level costs the more, hence the margin and the floor.
        """
        if shortfall is None or not self.takes_shortfall:
            return noise.local_deviation(stable)
        return (1.1 * shortfall).clamp(0.4, 1).to(stable)

    def noise_layout(
        self, noise: Noise, stable: Tensor, shortfall: Tensor | None = None
    ) -> tuple[Tensor | None, Tensor | None]:
        """The ``profile`` and ``local`` arguments that describe ``noise`` on a stabilised batch."""
        profile = noise.profile(self.transform, stable.shape[1], self.color)
        if profile is not None:
            profile = profile[None].to(stable.dtype).to(stable.device)
        return profile, self.local_deviation(noise, stable, shortfall)

    def removed(self, stable: Tensor, profile: Tensor | None, local: Tensor | None) -> Tensor:
        """The estimate of the noise in a stabilised batch.

        Args:
            stable: (batch, channel, *space).
            profile: Each subband's deviation, (batch or 1, channel, level, orientation), or None.
            local: Each pixel's deviation, shaped like ``stable``, or None.
        """
        count = 1 if self.training else self.passes
        total = self._one_pass(stable, profile, local, *_PASSES[0])
        for view in _PASSES[1:count]:
            total = total + self._one_pass(stable, profile, local, *view)
        return (total / count if count > 1 else total).to(stable.dtype)

    def subbands(self, stable: Tensor, profile: Tensor | None, local: Tensor | None) -> Subbands:
        """What the shrinker sees of a stabilised batch."""
        like = next(iter(self.shrinker.state_dict().values()), stable)
        x = centred(stable).to(like.dtype)
        if profile is not None:
            profile = self._grouped(profile.to(x.dtype).expand(len(x), -1, -1, -1))
        lows, details = self.transform.analyse(to_opponent(x) if self.color else self._grouped(x))
        units = self._units(profile, None if local is None else local.to(x.dtype))
        if units is not None:
            details = [level / unit for level, unit in zip(details, units, strict=True)]
        return Subbands(details, lows, units, profile)

    def divergence(self, batch: Tensor, noise: Gaussian) -> Tensor | None:
        """Each item's exact divergence under white noise, or None if there is no cheap one."""
        shape = batch.shape[2:]
        # The weights take memory in the square of a side.
        if not self.shrinker.pointwise or self.passes > 1 or max(shape) > 1024 or not noise.sigma:
            return None
        wanted = torch.is_grad_enabled()
        with torch.enable_grad():
            bands = self.subbands(noise.stabilise(batch), None, None)
            details = [d if d.requires_grad else d.requires_grad_() for d in bands.details]
            total = torch.stack([level.sum() for level in self.shrinker(bands).details]).sum()
            slopes = torch.autograd.grad(total, details, create_graph=wanted)
        weights = self.transform.self_weights(shape)
        lost = [(1 - s) * w.to(s.dtype).to(s.device) for s, w in zip(slopes, weights, strict=True)]
        return batch[0].numel() - torch.cat([x.reshape(len(batch), -1) for x in lost], 1).sum(1)

    def _one_pass(
        self,
        stable: Tensor,
        profile: Tensor | None,
        local: Tensor | None,
        down: int,
        right: int,
        flip: bool,
    ) -> Tensor:
        space = list(range(-self.transform.ndim, 0))
        shifts = (0, down, right)[-len(space) :]

        def padded(x: Tensor) -> Tensor:
            for axis, shift in zip(space, shifts, strict=True):
                spare = -(x.shape[axis] + shift) % self.transform.period
                x = mirror(x, axis, shift, spare if self.shrinker.whole_blocks or flip else 0)
            return x

        def turned(x: Tensor) -> Tensor:
            return x.flip(space).neg_() if flip else x

        x = turned(padded(stable))
        bands = self.subbands(x, profile, None if local is None else turned(padded(local)).abs())
        shrunk = self.shrinker(bands)
        # Synthesising what was removed, not what is left, keeps the image's own precision.
        details = [old - new for old, new in zip(bands.details, shrunk.details, strict=True)]
        if bands.units is not None:
            details = [level * unit for level, unit in zip(details, bands.units, strict=True)]
        x = self.transform.synthesise(bands.lows[-1] - shrunk.lows[-1], details, x.shape[2:])
        x = from_opponent(x) if self.color else x.unflatten(0, stable.shape[:2])[:, :, 0]
        x = turned(x)
        for axis, shift in zip(space, shifts, strict=True):
            x = x.narrow(axis, shift, stable.shape[axis])
        return x

    def _grouped(self, x: Tensor) -> Tensor:
        """Channels that are shrunk one at a time become items of the batch."""
        return x if self.color else x.flatten(0, 1)[:, None]

    def _units(self, profile: Tensor | None, local: Tensor | None) -> list[Tensor] | None:
        ndim = self.transform.ndim
        units = None
        if profile is not None:
            units = [level[(..., *[None] * ndim)] for level in profile.unbind(2)]
        if local is not None:
            variance = local.square().mean(1, keepdim=True) if self.color else local.square()
            # Haar's low-pass is the mean over a coefficient's support, which is its variance.
            # Longer filters ring, so their low-pass is floored by its own neighbourhood.
            lows, _ = self.transform.analyse(self._grouped(variance))
            if len(self.transform.bank[0]) > 2:
                lows = [low.maximum(local_mean(low.abs(), ndim) / 2) for low in lows]
            means = [low.unsqueeze(2) / 2 ** (ndim * (i + 1) / 2) for i, low in enumerate(lows)]
            units = [mean.sqrt() * (units[i] if units else 1) for i, mean in enumerate(means)]
        return units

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
