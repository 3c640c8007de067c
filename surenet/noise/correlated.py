"""Noise that correlates between neighbouring pixels, and between colours."""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surenet.errors import InputError
from surenet.noise.base import Noise, with_values
from surenet.noise.gaussian import Gaussian
from surenet.noise.poisson import PoissonGaussian
from surenet.noise.spectrum import (
    TABLE,
    blur_spectrum,
    frequency_grid,
    pixel_variance,
    subband_variances,
    table_spectrum,
    table_variances,
)
from surenet.noise.values import Values, against, each, white_like
from surenet.transforms import Transform, from_opponent


@dataclass(frozen=True, eq=False, kw_only=True)
class _Correlation(Noise):
    """The correlation of unit-variance noise within a plane (the last two axes).

    ``white``, ``rows`` and ``columns`` are the shares of the variance that are independent for
    each pixel, row and column. The rest has the spectrum of ``blur_spectrum``. With ``opponent``,
    the relative deviations of luminance and the two colour differences, the noise is independent
    between those three components, and the other values describe them instead of R, G and B.

    ``subbands`` gives the spectrum as a table, in place of ``width``, ``tail``, ``aspect`` and
    ``white``: the relative deviations of the three Haar subbands at each of four levels, from fine
    to coarse. With ``opponent`` it may hold three such tables, one after another.
    """

    width: Values = 1.0
    tail: Values = 0.0
    aspect: Values = 1.0
    white: Values = 0.0
    rows: Values = 0.0
    columns: Values = 0.0
    opponent: Values | None = None
    subbands: Values | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = {name: np.size(value) for name, value in self._shape().items()}
        tables = (TABLE, 3 * TABLE) if self.opponent is not None else (TABLE,)
        if sizes.pop("subbands") not in tables and self.subbands is not None:
            raise InputError(f"subbands must be {TABLE} numbers, or {3 * TABLE} with 'opponent'")
        if self.subbands is not None and not np.all(self.subbands):
            raise InputError("every number in subbands must be above zero")
        count = max(sizes.values())
        shares = [each(share, count) for share in (self.white, self.rows, self.columns)]
        if np.sum(shares, 0).max() > 1 + 1e-4:
            raise InputError("white, rows and columns are shares; they must sum to at most 1")
        if np.min(self.aspect) <= 0:
            raise InputError("aspect must be above zero")
        if self.opponent is not None and (np.size(self.opponent) != 3 or not np.all(self.opponent)):
            raise InputError("opponent must be three deviations above zero")

    def stabilised(self) -> Noise:
        return Correlated(1.0, **self._shape())

    def probe(self, level: Tensor, generator: torch.Generator | None = None) -> Tensor:
        return self.variance(level).clamp(min=0).sqrt() * self._field(level, generator)

    # Stein's lemma, with a probe that is correlated like the noise.
    sample = Noise.sample
    split = Noise.split
    covariance = Noise.covariance

    def profile(self, transform: Transform, channels: int, color: bool) -> Tensor:
        responses = transform.power_responses(torch.zeros(1))[:, 0]  # The gain along a stripe.
        variances = []
        for shape in self._components(channels):
            if shape["subbands"] and transform.wavelet == "haar" and transform.ndim == 2:
                unstriped = 1 - shape["rows"] - shape["columns"]
                variance = unstriped * table_variances(shape["subbands"], transform.levels)
            else:
                variance = subband_variances(_spectrum(shape, frequency_grid()), transform)
            if transform.ndim == 1:
                variance = variance + shape["columns"]
            else:
                stripes = torch.tensor([0, shape["columns"], shape["rows"], 0])
                variance = variance + responses * stripes.tile(2 ** (transform.ndim - 2))[1:]
            variances.append(variance)
        stacked = torch.stack(variances)
        mixing = from_opponent(torch.eye(max(channels, 3) if color else 3).double()[None])[0] ** 2
        if self.opponent is not None:
            stacked = stacked * self._opponent_deviations()[:, None, None] ** 2
            if not color:
                stacked = torch.einsum("co,o...->c...", mixing, stacked)
        elif color:
            stacked = torch.einsum("co,c...->o...", mixing, stacked)
        # A subband that a smooth spectrum leaves empty still holds rounding errors.
        return stacked.clamp(min=1e-5).sqrt()

    def channel(self, index: int, channels: int) -> Noise:
        if self.opponent is not None:
            raise InputError("noise with 'opponent' describes RGB colour; give the axis as S")
        own = super(_Correlation, with_values(self, {"subbands": None})).channel(index, channels)
        return with_values(own, {"subbands": self.subbands})

    def _shape(self) -> dict:
        return {field.name: getattr(self, field.name) for field in fields(_Correlation)}

    def _components(self, channels: int) -> list[dict[str, Any]]:
        shape = self._shape()
        if shape.pop("opponent") is not None and channels != 3:
            raise InputError(f"noise with 'opponent' needs three colours, not {channels}")
        tables = (shape.pop("subbands") or ()) * channels
        return [
            {name: each(value, channels)[c] for name, value in shape.items()}
            | {"subbands": tables[c * TABLE : (c + 1) * TABLE]}
            for c in range(channels)
        ]

    def _opponent_deviations(self) -> Tensor:
        deviations = torch.tensor(self.opponent, dtype=torch.float64)
        return deviations / deviations.square().mean().sqrt()

    def _field(self, like: Tensor, generator: torch.Generator | None) -> Tensor:
        """A draw of the unit-variance noise."""
        planes = like if like.ndim > 3 else like.unsqueeze(-2)
        height, width = planes.shape[-2:]
        margin = math.ceil(8 * np.max(self.width)) + 8  # Keeps opposite edges independent.
        size = (height + margin, width + margin)
        rows = 2 * math.pi * torch.fft.fftfreq(size[0], dtype=torch.float64)
        columns = 2 * math.pi * torch.fft.rfftfreq(size[1], dtype=torch.float64)
        template = planes.new_empty(()).expand(*planes[:, 0].shape[:-2], *size)
        drawn = []
        for shape in self._components(like.shape[1]):
            amplitude = _spectrum(shape, rows, columns).sqrt().to(like.dtype).to(like.device)
            white = torch.fft.rfft2(white_like(template, generator))
            field = torch.fft.irfft2(white * amplitude, s=size)
            field = field + shape["rows"] ** 0.5 * white_like(template[..., :1], generator)
            field = field + shape["columns"] ** 0.5 * white_like(template[..., :1, :], generator)
            drawn.append(field[..., :height, :width])
        field = torch.stack(drawn, 1).view(like.shape)
        if self.opponent is None:
            return field
        return from_opponent(field * against(self._opponent_deviations().tolist(), field))


def _spectrum(shape: dict[str, Any], rows: Tensor, columns: Tensor | None = None) -> Tensor:
    """One component's spectrum without its stripes; its mean is its share of the variance."""
    columns = rows if columns is None else columns
    if shape["subbands"]:
        unstriped = 1 - shape["rows"] - shape["columns"]
        return unstriped * table_spectrum(shape["subbands"], rows, columns)
    form = shape["width"], shape["tail"], shape["aspect"]
    total = blur_spectrum(frequency_grid(), frequency_grid(), *form).mean()
    share = max(0.0, 1 - shape["white"] - shape["rows"] - shape["columns"])
    blurred = blur_spectrum(rows, columns, *form)
    return shape["white"] + share * blurred / total


@dataclass(frozen=True, eq=False)
class Correlated(_Correlation, Gaussian):
    """Stationary Gaussian noise of deviation ``sigma`` that correlates between pixels.

    ``Correlated(10, width=1.5)`` is white noise blurred by a Gaussian of deviation 1.5 pixels,
    then scaled to deviation 10. docs/noise.md describes the other values.
    """

    kind = "correlated"


@dataclass(frozen=True, eq=False)
class CorrelatedPoissonGaussian(_Correlation, PoissonGaussian):
    """Noise with the variance of ``PoissonGaussian`` and the correlation of ``Correlated``.

    This is shot noise after demosaicing, resampling or in-camera processing. Those average many
    counts, so it is taken as Gaussian.
    """

    kind = "correlated-poisson-gaussian"


def from_profile(profile: Tensor) -> Correlated:
    """The noise with these Haar deviations, (channel, 4, 3). Three channels are opponent colour."""
    deviations = pixel_variance(profile.square()).sqrt()
    sigma = deviations.square().mean().sqrt()
    # Three digits are more than an estimate has, and keep the text form short.
    table = [float(f"{x:.3g}") for x in (profile / deviations[:, None, None]).flatten().tolist()]
    opponent = (deviations / sigma).tolist() if len(profile) == 3 else None
    return Correlated(sigma.item(), opponent=opponent, subbands=table)


def with_correlation(noise: Noise, correlation: Correlated) -> Noise:
    """``noise``'s dependence on the level with ``correlation``'s shape and relative deviation."""
    noise = noise.scaled(float(np.mean(correlation.sigma)))
    values = noise.parameters()
    model = CorrelatedPoissonGaussian if "gain" in values else Correlated
    return model(**values, **correlation._shape())


def without_correlation(noise: Noise) -> Noise:
    """White noise of the same variance."""
    shape = {field.name for field in fields(_Correlation)}
    values = {name: value for name, value in noise.parameters().items() if name not in shape}
    return (PoissonGaussian if "gain" in values else Gaussian)(**values)
