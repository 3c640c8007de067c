"""Any image-to-image network as a denoiser, with the reach and period that tiling needs."""

import warnings

import torch
from torch import Tensor, nn

from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame
from surenet.errors import InputError, SurenetWarning
from surenet.shrinkers.base import Shrinker
from surenet.transforms import Decimated, from_opponent, to_opponent
from surenet.transforms.borders import mirror, wide_mean
from surenet.utils.devices import computing_in

_SIGMA = 0.1  # The noise that a network sees. Most are designed for 25 in 255, or thereabouts.
_MEAN_REACH = 13  # Of ``wide_mean``.
_LEVELS = range(3, 8)  # The periods that are tried are two to these powers.
_STRIP = 2 ** _LEVELS[-1]
_LENGTHS = (4 * _STRIP, 16 * _STRIP)
_GLOBAL = (128, 5)  # The reach and the levels of a network that reads its whole input.


class Network(Shrinker):
    """Holds a user's module. Its transform only states the period, and serves the reports."""

    method = "network"

    def __init__(self, network: nn.Module, channels: int) -> None:
        reach, levels = _extent(network, channels)
        super().__init__(Decimated("haar", levels), channels)
        self.network, self._reach = network, reach

    @property
    def reach(self) -> int:
        return self._reach


class NetworkDenoiser(Denoiser):
    """``network`` maps noisy (batch, channel, row, column) to clean ones.

    It is given ``0.1 (y - m) / s``, for the pixels' local mean ``m`` and local deviation ``s``. So
    it need not ignore offsets or know of noise models, and one network serves any units.
    """

    shrinker: Network

    def __init__(self, network: nn.Module, channels: int = 1) -> None:
        if not isinstance(network, nn.Module) or isinstance(network, Denoiser | Shrinker):
            raise InputError("network must be a torch.nn.Module from images to images")
        super().__init__(Network(network, channels))

    @property
    def reach(self) -> int:
        return self.shrinker.reach + 2 * _MEAN_REACH

    def noise_in(self, frame: Frame) -> Tensor:
        pixels, variance = frame.pixels, frame.deviation.pixel_variance()
        # A grey network does better on brightness and colour differences than on the colours.
        rotated = frame.rgb and not self.color
        if rotated:
            pixels = to_opponent(pixels)
            variance = None if variance is None else variance.mean(1, keepdim=True)
        unit = 1 / _SIGMA if variance is None else wide_mean(variance).sqrt() / _SIGMA
        x = (pixels - wide_mean(pixels)) / unit
        x = x if self.color else x.flatten(0, 1)[:, None]
        for axis in -2, -1:
            x = mirror(x, axis, 0, -x.shape[axis] % self.transform.period)
        x = x.to(next(self.parameters(), x).dtype)
        with computing_in(self.shrinker.precision, x.device):
            clean = self.shrinker.network(x.clone())  # A first layer may work in place.
        removed = (x - clean)[..., : pixels.shape[2], : pixels.shape[3]].to(pixels.dtype)
        removed = removed.reshape(pixels.shape) * unit
        removed = removed - wide_mean(removed)  # Whatever the network does, the sum is kept.
        return from_opponent(removed) if rotated else removed


@torch.no_grad()
def _extent(network: nn.Module, channels: int) -> tuple[int, int]:
    """A network's reach in pixels, and the power of two that is its period.

    A line of NaN spreads to every output that reads it, whatever the weights are. The period is
    the least shift of the line that only shifts that footprint.
    """
    modes = {module: module.training for module in network.modules()}
    network.cpu().eval()  # A GPU's fast convolutions would spread NaN over whole blocks.
    try:
        extents = [_extent_along(network, channels, axis) for axis in (-2, -1)]
    finally:
        for module, mode in modes.items():
            module.training = mode
    if extents[0] is None or extents[1] is None:
        warnings.warn(
            "the network reads its whole input, as attention and instance norm do, so its result "
            "on a large image depends a little on the tiles",
            SurenetWarning,
            stacklevel=4,
        )
        return _GLOBAL
    return max(extents[0][0], extents[1][0]), max(extents[0][1], extents[1][1])


def _extent_along(network: nn.Module, channels: int, axis: int) -> tuple[int, int] | None:
    for length in _LENGTHS:
        middle = length // 2 - _STRIP
        first = _footprint(network, channels, axis, length, middle)
        if first is None:
            continue
        for levels in _LEVELS:
            moved = _footprint(network, channels, axis, length, middle + 2**levels)
            if moved == first:
                # A line elsewhere within the period may reach that much further.
                return max(first) + 2**levels, levels
    return None


def _footprint(
    network: nn.Module, channels: int, axis: int, length: int, place: int
) -> tuple[int, int] | None:
    """How far back and forth a line of NaN spreads in a strip; None if it reaches an end."""
    shape = [1, channels, _STRIP, _STRIP]
    shape[axis] = length
    x = next(network.parameters(), torch.zeros(())).new_zeros(shape)
    x.select(axis, place).fill_(torch.nan)
    demand = f"the network must map {tuple(shape)} to the same shape; config key 'color' sets "
    demand += "the channels, and any sides that are multiples of 128 must do"
    try:
        result = network(x)
    except (RuntimeError, TypeError, ValueError, AssertionError) as error:
        raise InputError(f"{demand}: {str(error).splitlines()[0] if str(error) else ''}") from error
    if not isinstance(result, Tensor) or result.shape != x.shape:
        raise InputError(f"{demand}, but it gave {getattr(result, 'shape', type(result))}")
    reached = result.isnan().movedim(axis, 0).flatten(1).any(1)
    reached[place] = True
    first, last = reached.nonzero()[[0, -1], 0].tolist()
    return None if first == 0 or last == length - 1 else (place - first, last - place)
