"""``model="best"``: a mixture of several passes of a network with a non-local estimate."""

import torch
from torch import Tensor

from surenet.denoisers import non_local
from surenet.denoisers.candidates import Candidate
from surenet.denoisers.denoiser import Denoiser, noise_in_views
from surenet.denoisers.frame import Frame
from surenet.denoisers.mixture import Mixture
from surenet.transforms import from_opponent, to_opponent
from surenet.transforms.symmetries import View

# No view is negated. Light and shade are not alike in pictures, and the networks have learnt that.
_VIEWS = (
    View(),
    View(11, 11, turned=True),
    View(6, 13, transposed=True),
    View(13, 6, turned=True, mirrored=True, transposed=True),
    View(3, 7, mirrored=True),
    View(8, 2, turned=True, transposed=True),
)


class Best(Mixture):
    """Half of each when it is called directly. ``denoise`` fits the weights to the image."""

    def __init__(self, gray: Denoiser, color: Denoiser) -> None:
        leader = _SixPasses(gray, color)
        super().__init__("six passes", leader, [_NonLocal(leader.reach)], 0.5)


class _SixPasses(Denoiser):
    """The mean over six views, by the network that suits the frame's channels."""

    def __init__(self, gray: Denoiser, color: Denoiser) -> None:
        super().__init__(gray.shrinker)
        self.for_gray, self.for_color = gray, color

    @property
    def reach(self) -> int:
        return max(self.for_gray.reach, self.for_color.reach)

    def noise_in(self, frame: Frame) -> Tensor:
        model = self.for_color if frame.rgb and frame.pixels.shape[1] == 3 else self.for_gray
        return noise_in_views(model, frame, _VIEWS)


class _NonLocal(Candidate):
    """NL-Ridge, with the leader's result as its pilot.

    It works on brightness alone: colour differences are smooth, and gain more from the network's
    wide view than from small patches.
    """

    name, period = "NL-Ridge", non_local.BLOCK

    def __init__(self, reach_of_pilot: int) -> None:
        super().__init__()
        self.reach = reach_of_pilot + non_local.REACH
        self.register_buffer("like", torch.zeros(()))  # It follows the module to its device.

    def forward(self, frame: Frame, removed: Tensor) -> Tensor:
        if frame.deviation.spectrum is not None:
            return removed  # Overlapping patches share such noise, and would not average it out.
        variance = frame.deviation.pixel_variance()
        variance = torch.ones_like(removed) if variance is None else variance.expand_as(removed)
        planes = [frame.pixels, frame.pixels - removed, variance]
        if frame.rgb:
            planes = [*(to_opponent(x)[:, :1] for x in planes[:2]), variance.mean(1, keepdim=True)]
        flat = [x.flatten(0, 1).to(self.get_buffer("like")) for x in planes]
        change = torch.stack(list(map(non_local.correction, *flat))).to(removed).view_as(planes[0])
        if frame.rgb:
            change = from_opponent(torch.cat([change, torch.zeros_like(removed[:, 1:])], 1))
        return removed - change
