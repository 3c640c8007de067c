"""``model="best"``: several passes of a network, blended by SURE with a non-local estimate."""

import math

import torch
from torch import Tensor

from surenet.denoisers import non_local
from surenet.denoisers.denoiser import Denoiser, noise_in_views
from surenet.denoisers.frame import Frame
from surenet.noise.divergence import STEP
from surenet.transforms import from_opponent, to_opponent
from surenet.transforms.symmetries import View
from surenet.utils.seeds import seeded

# No view is negated. Light and shade are not alike in pictures, and the networks have learnt that.
_VIEWS = (
    View(),
    View(11, 11, turned=True),
    View(6, 13, transposed=True),
    View(13, 6, turned=True, mirrored=True, transposed=True),
    View(3, 7, mirrored=True),
    View(8, 2, turned=True, transposed=True),
)
# The share is fitted on up to this many windows of this side, one for each six that would fit.
_WINDOWS, _SIDE, _SPARSITY = 4, 128, 6
# A few windows do not show the whole image, so their share is pulled this far towards a half.
_DOUBT = 0.2


class Best(Denoiser):
    """The mean ``p`` of the network's passes, plus ``share * (non-local estimate - p)``.

    The non-local stage works on brightness alone: colour differences are smooth, and gain more
    from the network's wide view than from small patches.

    Args:
        color: The network for RGB, where ``model`` is for grey.
    """

    def __init__(self, model: Denoiser, color: Denoiser | None = None) -> None:
        super().__init__(model.shrinker)
        self.for_color, self.share = color, 0.0
        self.eval()

    @property
    def reach(self) -> int:
        return super().reach + non_local.REACH

    @property
    def _period(self) -> int:
        return math.lcm(super()._period, non_local.BLOCK)

    @torch.no_grad()
    def _suited_to(self, frame: Frame) -> "Best":
        """With the network for the frame's channels, and the share of the least SURE.

        For the network's noise estimate ``r`` and the correction ``d``, SURE is a quadratic in the
        share, whose minimum is at ``(<r, d> - cov(noise, d)) / <d, d>``.
        """
        rgb = frame.rgb and frame.pixels.shape[1] == 3
        model = Best(self.for_color if rgb and self.for_color else self)
        model._shares = model._shares_for(frame)
        if frame.deviation.spectrum is not None:
            return model  # Overlapping patches share such noise, and would not average it out.
        generator, device = seeded(0), next(model.parameters()).device
        gain = size = 0.0
        count = round(frame.pixels[:, 0].numel() / _SIDE**2 / _SPARSITY)
        for window in frame.windows(min(max(1, count), _WINDOWS), _SIDE):
            window = window.to(device)
            probe = window.probe(generator)
            removed, change = model._stages(window, 1)
            moved = model._stages(window + STEP * probe, 1)[1]
            terms = removed * change - probe * (moved - change) / STEP
            gain += (terms * window.weights).sum().item()
            size += (change.square() * window.weights).sum().item()
        if 0 < size < math.inf:
            model.share = min(max((1 - _DOUBT) * gain / size + _DOUBT / 2, 0), 1)
        return model

    def noise_in(self, frame: Frame) -> Tensor:
        if self.training or not self.share:
            return noise_in_views(self, frame, _VIEWS[: 1 if self.training else None])
        removed, change = self._stages(frame, len(_VIEWS))
        return removed - self.share * change

    def _stages(self, frame: Frame, passes: int) -> tuple[Tensor, Tensor]:
        """The noise that the network finds, and the non-local correction to its estimate."""
        removed = noise_in_views(self, frame, _VIEWS[:passes])
        variance = frame.deviation.pixel_variance()
        variance = torch.ones_like(removed) if variance is None else variance.expand_as(removed)
        planes = [frame.pixels, frame.pixels - removed, variance]
        if frame.rgb:
            planes = [*(to_opponent(x)[:, :1] for x in planes[:2]), variance.mean(1, keepdim=True)]
        flat = [x.flatten(0, 1).to(next(self.parameters()).dtype) for x in planes]
        change = torch.stack(list(map(non_local.correction, *flat))).view_as(planes[0]).to(removed)
        if frame.rgb:
            change = from_opponent(torch.cat([change, torch.zeros_like(removed[:, 1:])], 1))
        return removed, change
