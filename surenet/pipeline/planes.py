"""An array of any axis order, read block by block as (plane, channel, row, column)."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from surenet.defects import invalid
from surenet.errors import InputError
from surenet.noise import Noise
from surenet.noise.base import maps_of, with_values
from surenet.noise.poisson import without_pattern
from surenet.utils.axes import Axes, resolve_axes

ALL = slice(None)
BANDS = ("row offsets", "column offsets")


class Window(NamedTuple):
    """A block of one run of neighbouring planes. ``run`` counts over the other stack axes."""

    run: int
    planes: slice = ALL
    rows: slice = ALL
    columns: slice = ALL


@dataclass(frozen=True)
class Planes:
    """Some channels of an array. ``data`` needs only ``shape``, ``dtype`` and slicing.

    Attributes:
        mask, maps: Shaped like the data. The maps are the values of a noise model by name, and
            the ``BANDS`` that reading takes off.
        channel: The position on axis C.
        samples: The positions on axis S: three for colour, or one. Channels that are denoised
            together have their axis in that role.
        mosaic: Whether a plane is a Bayer mosaic. It is then read as four channels of half its
            size, and windows count in those.
    """

    data: Any
    axes: Axes
    mask: Any = None
    maps: dict[str, Any] = field(default_factory=dict)
    channel: int = 0
    samples: tuple[int, ...] = (0,)
    mosaic: bool = False

    @classmethod
    def of(
        cls,
        data: Any,
        *,
        axes: str | None = None,
        channel_axis: int | None = None,
        mask: Any = None,
    ) -> "Planes":
        hidden = np.ma.getmaskarray(data) if isinstance(data, np.ma.MaskedArray) else None
        data = as_array(data)
        if np.dtype(data.dtype).kind not in "uif" or np.dtype(data.dtype).itemsize > 8:
            raise InputError(
                f"cannot denoise values of type {data.dtype}; give integers, float32 or float64"
            )
        roles = resolve_axes(tuple(data.shape), axes, channel_axis)
        count = 1 if roles.samples is None else data.shape[roles.samples]
        planes = cls(data, roles, samples=(0, 1, 2) if count >= 3 else (0,))
        if mask is not None:
            mask = planes.spread(mask, "mask")
            hidden = mask if hidden is None else np.logical_or(hidden, mask)
        return replace(planes, mask=hidden)

    def spread(self, other: Any, name: str) -> Any:
        """``other`` with the data's shape. It may lack the channel axes, or be one plane."""
        other, shape = as_array(other), tuple(self.data.shape)
        if tuple(other.shape) == shape:
            return other
        for lacking in (
            (self.axes.samples, self.axes.channels),
            set(range(len(shape))) - set(self.axes.plane),
        ):
            if tuple(other.shape) == tuple(n for i, n in enumerate(shape) if i not in lacking):
                kept = [1 if i in lacking else n for i, n in enumerate(shape)]
                return np.broadcast_to(np.reshape(other, kept), shape)
        if len(other.shape) == len(shape) and all(
            n in (1, m) for n, m in zip(other.shape, shape, strict=True)
        ):
            return np.broadcast_to(other, shape)
        raise InputError(f"the {name} has shape {tuple(other.shape)} but the image has {shape}")

    def with_maps(self, noise: Noise | str) -> "Planes":
        """These planes, holding the maps of a stated noise."""
        if isinstance(noise, str):
            return self
        if any(map(maps_of, noise.parts)) and not maps_of(noise):
            raise InputError(
                "a map describes all channels; give one of the image's shape, not PerChannel"
            )
        maps = {
            name: self.spread(values, f"{'variance' if name == 'values' else name} map")
            for name, values in maps_of(noise).items()
        }
        return replace(self, maps=self.maps | maps)

    @property
    def size(self) -> tuple[int, int]:
        rows, columns = (-(-self._length(axis) // (1 + self.mosaic)) for axis in self.axes.plane)
        return rows, columns

    @property
    def depth(self) -> int:
        """The number of planes in a run."""
        return self._length(self.axes.stack[-1] if self.axes.stack else None)

    @property
    def runs(self) -> int:
        return math.prod(self._length(axis) for axis in self.axes.stack[:-1])

    @property
    def repeats(self) -> int:
        """The length of the second stack axis, along which consecutive runs lie."""
        return self._length(self.axes.stack[-2] if len(self.axes.stack) > 1 else None)

    @property
    def channels(self) -> int:
        return 4 if self.mosaic else len(self.samples)

    @property
    def color(self) -> bool:
        return self.channels == 3 and self.rgb

    @property
    def rgb(self) -> bool:
        """As in ``Frame``: whether there are several channels, and they are colours."""
        samples = self.axes.samples
        return self.mosaic or (self.channels > 1 and self.axes.letters[samples or 0] == "S")

    @property
    def alpha(self) -> int | None:
        """The position of alpha on axis S."""
        return (
            {2: 1, 4: 3}.get(self._length(self.axes.samples)) if "S" in self.axes.letters else None
        )

    @property
    def dtype(self) -> np.dtype:
        """The floating-point type that holds the data exactly."""
        return np.result_type(self.data.dtype, np.float32).newbyteorder("=")

    def groups(self, joint: bool = True) -> list["Planes"]:
        """The parts that are denoised apart: each channel, and each colour unless ``joint``."""
        parts = [self.samples] if joint else [(sample,) for sample in self.samples]
        channels = range(self._length(self.axes.channels))
        return [replace(self, channel=c, samples=part) for c in channels for part in parts]

    def own(self, noise: Noise) -> Noise:
        """This group's part of a model that was stated for the whole array, without its maps."""
        noise = with_values(noise, dict.fromkeys(maps_of(noise), torch.ones(1, 1)))
        channels = self._length(self.axes.channels)
        if channels > 1:
            noise = noise.channel(self.channel, channels)
        elif len(noise.parts) == 1:
            (noise,) = noise.parts
        if self.channels == 1:
            return noise.channel(self.samples[0], 3 if self._length(self.axes.samples) > 2 else 1)
        noise.variance(torch.zeros(1, self.channels, 1, 1))  # Refuses another number of values.
        return noise

    def index(self, window: Window) -> tuple[slice, ...]:
        """Where ``window`` lies in the array."""
        axes = self.axes
        outer = axes.stack[:-1]
        places = np.unravel_index(window.run, [self._length(axis) for axis in outer])
        cuts: dict[int | None, slice] = {
            axis: slice(int(place), int(place) + 1)
            for axis, place in zip(outer, places, strict=True)
        }
        cuts[axes.stack[-1] if axes.stack else None] = window.planes
        for axis, cut in zip(axes.plane, (window.rows, window.columns), strict=True):
            cuts[axis] = slice(2 * cut.start, 2 * cut.stop) if self.mosaic and cut != ALL else cut
        cuts[axes.channels] = slice(self.channel, self.channel + 1)
        cuts[axes.samples] = slice(self.samples[0], self.samples[-1] + 1)
        return tuple(cuts[axis] for axis in range(len(axes.letters)))

    def gather(self, array: Any, window: Window, dtype: Any = None) -> Tensor:
        """A copy of a window of an array like the data, as (plane, channel, row, column)."""
        block = np.asarray(array[self.index(window)])
        shape = [1 if axis is None else block.shape[axis] for axis in self._order()]
        block = block.transpose(self._permutation()).reshape(shape)
        if self.mosaic:  # An odd side gets a copy of the last row or column of the same colours.
            block = np.pad(block, [(0, 0), (0, 0), *((0, n % 2) for n in shape[2:])], "reflect")
        planes = torch.from_numpy(np.array(block, dtype or self.dtype, order="C"))
        return torch.pixel_unshuffle(planes, 2) if self.mosaic else planes

    def scatter(self, block: Tensor) -> np.ndarray:
        """The inverse of ``gather``: ``block`` in the array's own axis order."""
        if self.mosaic:
            rows, columns = map(self._length, self.axes.plane)
            block = torch.pixel_shuffle(block, 2)[..., :rows, :columns]
        lengths = dict(zip(self._order(), block.shape, strict=True))
        permutation = self._permutation()
        array = block.cpu().numpy().reshape([lengths.get(axis, 1) for axis in permutation])
        return array.transpose(np.argsort(permutation))

    def read(self, window: Window) -> Tensor:
        """The pixels of ``window``, with NaN where they are masked or not finite."""
        pixels = self.gather(self.data, window)
        if np.dtype(self.data.dtype).kind == "f":
            pixels.nan_to_num_(math.nan, math.nan, math.nan)
        if self.mask is not None:
            pixels.masked_fill_(self.gather(self.mask, window, bool), math.nan)
        if bands := [self.gather(self.maps[name], window) for name in BANDS if name in self.maps]:
            gaps = invalid.gaps(pixels)
            pixels = pixels - sum(bands) * (1 if gaps is None else ~gaps)
        return pixels

    def load(self, window: Window, noise: Noise) -> tuple[Tensor, Noise]:
        """The pixels of ``window`` without any camera pattern, and their noise with its maps."""
        return without_pattern(self.read(window), self.noise_in([window], noise))

    def noise_in(self, windows: list[Window], noise: Noise) -> Noise:
        """``noise`` with its maps for these windows, one after another."""
        names = self.maps.keys() - BANDS
        parts = {name: [self.gather(self.maps[name], w) for w in windows] for name in names}
        return with_values(noise, {name: torch.cat(part) for name, part in parts.items()})

    def _length(self, axis: int | None) -> int:
        return 1 if axis is None else self.data.shape[axis]

    def _order(self) -> list[int | None]:
        axes = self.axes
        return [axes.stack[-1] if axes.stack else None, axes.samples, *axes.plane]

    def _permutation(self) -> list[int]:
        main = [axis for axis in self._order() if axis is not None]
        return main + [axis for axis in range(len(self.axes.letters)) if axis not in main]


def as_array(data: Any) -> Any:
    """Tensors and lists as NumPy arrays. Lazy arrays stay lazy."""
    if isinstance(data, Tensor):
        data = data.detach().cpu()
        return (data.float() if data.dtype == torch.bfloat16 else data).numpy()
    if hasattr(data, "shape") and hasattr(data, "dtype") and not hasattr(data, "dims"):
        return data
    try:
        return np.asarray(data)
    except ValueError:
        raise InputError("the image is not a rectangular array") from None
