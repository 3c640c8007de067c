"""A quick check of a stated noise model against the pixels."""

import math

import torch
from torch import Tensor

from surenet.estimation.blocks import OFF_AXIS, ORDER, SIDE, quantile
from surenet.estimation.physical import Estimate
from surenet.noise import Noise
from surenet.transforms import Decimated
from surenet.transforms.borders import local_mean
from surenet.transforms.cosine import cosine_basis
from surenet.utils.devices import constant

_BLOCKS, _FEWEST = 600, 30
# How many times the stated deviation the finest detail may have. Correlated noise is seldom even.
_ALLOWED, _ALLOWED_IF_CORRELATED = (0.75, 1.5), (0.3, 2.5)


def stated_estimate(pixels: Tensor, noise: Noise) -> Estimate:
    """``noise`` as an estimate without error, and a warning if the pixels plainly contradict it.

    Texture can only add to the finest detail. So the noise is overstated if the typical block has
    far less, and understated if even the flattest blocks have far more.
    """
    if min(pixels.shape[2:]) < SIDE:
        return Estimate(noise, 0.0)
    profile = noise.profile(Decimated("haar", 1), pixels.shape[1], False)
    least, most = _ALLOWED if profile is None else _ALLOWED_IF_CORRELATED
    basis = _finest_detail(white=profile is None)
    # Squares may leave the range of float32. A variance that is no straight line in the level, as
    # speckle's, would be overstated at the noisy pixels themselves.
    variances = noise.variance(local_mean(pixels.double(), 2))
    parts = zip(_blocks(pixels), _blocks(variances).mean(2), strict=True)
    for channel, (blocks, variance) in enumerate(parts):
        power = ((blocks - blocks[:, :1]) @ basis.T).square().mean(1)
        measured = (power > 0) & power.isfinite()
        if measured.any() and variance[measured].mean() < 0:
            return _misfit(noise, "the image lies below its offset; lower that")
        ratios = (power / variance)[measured & (variance > 0)]
        if len(ratios) < _FEWEST:
            continue
        ratios = ratios if profile is None else ratios / profile[channel, 0, 2] ** 2
        # Pure noise has a twentieth of its blocks below 0.6.
        typical, flattest = ratios.median() ** 0.5, (quantile(ratios, 0.05) / 0.6) ** 0.5
        if typical < least or flattest > most:
            ratio = typical if typical < least else flattest
            cause = f"the finest detail has {ratio:.2g} times its deviation"
            return _misfit(noise, f"{cause}; leave it out to have it estimated")
    return Estimate(noise, 0.0)


@constant
def _finest_detail(white: bool) -> Tensor:
    """The patterns that measure the noise in a block, (pattern, pixel)."""
    if white:
        return torch.kron(cosine_basis(SIDE), cosine_basis(SIDE))[OFF_AXIS & (ORDER >= 8)].double()
    # Such noise may have nothing at the highest frequencies, as after JPEG. So it is measured in
    # the very subband that the profile describes.
    haar = torch.kron(torch.eye(SIDE // 2), torch.tensor([[1.0, -1.0]]))
    return torch.kron(haar, haar).double() / 2


def _blocks(pixels: Tensor) -> Tensor:
    """Some blocks from all over (plane, channel, row, column), as (channel, block, pixel)."""
    step = SIDE * math.ceil((pixels[0, 0].numel() / SIDE**2 / _BLOCKS) ** 0.5)
    planes = pixels[:: math.ceil(len(pixels) / 8)]
    blocks = planes.unfold(2, SIDE, step).unfold(3, SIDE, step)
    return blocks.transpose(0, 1).flatten(1, 3).flatten(2).double()


def _misfit(noise: Noise, cause: str) -> Estimate:
    return Estimate(noise, math.inf, [f"the stated noise does not fit: {cause}"])
