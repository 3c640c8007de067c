"""What a denoiser needs of a transform."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

import torch
from torch import Tensor

from surenet.errors import InputError
from surenet.transforms.borders import local_mean


class Transform(ABC):
    """A linear map from images to subbands, and back.

    A subclass needs ``analyse``, ``synthesise`` and ``reach``, and ``period`` if it decimates. Its
    filters may have any norm: the noise in each subband is measured by transforming a draw of it.
    """

    kind: ClassVar[str] = "custom"
    ndim: int = 2

    @abstractmethod
    def analyse(self, x: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Each level's low-pass (batch, channel, *space) and details (.., orientation, *space).

        Levels run from fine to coarse, and have the same number of orientations. A level's
        low-pass and details have the same spatial shape, and no detail responds to a constant.
        """

    @abstractmethod
    def synthesise(self, low: Tensor, details: Sequence[Tensor], shape: Sequence[int]) -> Tensor:
        """The image of spatial ``shape`` that has this coarsest low-pass and these details."""

    @property
    @abstractmethod
    def reach(self) -> int:
        """How many pixels away an input can change an output, through one coefficient."""

    @property
    def period(self) -> int:
        """The smallest shift of the input that only shifts the subbands."""
        return 1

    @cached_property
    def _counts(self) -> tuple[int, int]:
        """The levels and the orientations, found by a trial that also checks the contract."""
        shape = (self.period * -(-64 // self.period),) * self.ndim
        x = torch.randn(1, 1, *shape, generator=torch.Generator().manual_seed(0))
        lows, details = self.analyse(x)
        name, count = type(self).__name__, details[0].shape[2]
        if [d.shape for d in details] != [(1, 1, count, *low.shape[2:]) for low in lows]:
            raise InputError(
                f"{name}.analyse must give a list of low-passes (batch, channel, *space), and a "
                "list of as many details (batch, channel, orientation, *space)"
            )
        back = self.synthesise(lows[-1], details, shape)
        if back.shape != x.shape or not torch.allclose(back, x, atol=1e-3):
            raise InputError(f"{name}.synthesise does not give back the image that was analysed")
        return len(details), count

    @cached_property
    def levels(self) -> int:
        return self._counts[0]

    @cached_property
    def wavelet(self) -> str:
        """What a checkpoint calls the filters."""
        return type(self).__name__

    @property
    def orientations(self) -> int:
        return self._counts[1]

    def interior(self, band: Tensor) -> Tensor:
        """A subband without any margin that was added around the image."""
        return band

    def spacing(self, level: int) -> int:
        """The distance in samples between a level's coefficients whose noise is independent."""
        return 2**level if self.period == 1 else 1

    def power_responses(self, frequencies: Tensor) -> Tensor:
        """What a noise model works out its ``profile`` from, which only a wavelet can give."""
        raise InputError(f"{self.wavelet} is no separable wavelet, and has no power responses")

    def _unread(self, level: int) -> int:
        """How many samples at each end of a level's details have no say in the image."""
        return 0

    def _support_means(self, x: Tensor) -> list[Tensor]:
        """For each level, the mean of a positive ``x`` over the pixels that a coefficient spans."""
        pairs = zip(self.analyse(x)[0], self.analyse(torch.ones_like(x[:1, :1]))[0], strict=True)
        means = [low / gain for low, gain in pairs]
        # A low-pass may ring, which could make the mean negative.
        return [mean.maximum(local_mean(mean.abs(), self.ndim) / 2) for mean in means]
