"""The table of stack methods, and the one way in which all of them are run."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from surenet.denoisers.frame import Remover
from surenet.stacks.events import with_events
from surenet.stacks.flow import along_flow
from surenet.stacks.low_rank import low_rank
from surenet.stacks.shake import registered
from surenet.stacks.stack import Stack
from surenet.stacks.volume import across_planes


@dataclass(frozen=True)
class Method:
    """A way to denoise a block of planes. Blocks overlap, and are faded into each other.

    Attributes:
        estimate: Takes the stack, a 2-D remover and, unless ``long``, each plane's own estimate.
        depth: The most planes in a block.
        step, overlap: A block starts every ``step`` pixels, and is ``overlap`` wider than that.
        long: Whether it is for long movies. It then never runs the denoiser on every frame.
        runs: The most runs in a block: repeats of its planes along a second stack axis.
    """

    estimate: Callable[..., Tensor]
    depth: int
    step: int
    overlap: int
    long: bool = False
    runs: int = 1

    def __call__(self, stack: Stack, remove: Remover, alone: Tensor | None, blend: float) -> Tensor:
        """The estimate of ``stack.pixels``. It has the weight ``blend`` against ``alone``."""
        if alone is None:
            return with_events(stack, self.estimate(stack, remove))
        return with_events(stack, alone.lerp(self.estimate(stack, remove, alone), blend))


# From the cheapest to the dearest. A later one is chosen only if it is clearly better.
METHODS = {
    "low-rank": Method(low_rank, 512, 128, 16, long=True),
    "registered low-rank": Method(registered, 512, 128, 16, long=True),
    "volume": Method(across_planes, 48, 256, 16),
    "flow": Method(along_flow, 48, 256, 32),
    "volume and time": Method(across_planes, 24, 128, 16, runs=8),
}
BLINKS = "blinks only"
"""For planes that are alike but gain nothing from each other: each alone, with its events kept."""
METHODS[BLINKS] = Method(lambda stack, remove, alone: alone, 48, 512, 32)
