"""Long movies of a scene that stays in place.

Less its mean image, each patch of such a movie is the sum of a few maps, each times its own time
course. A map draws on all the frames and a course on all the patch's pixels, so both have little
noise, and no frame is averaged with the next.

References:
    Buchanan et al., "Penalized matrix decomposition for denoising, compression, and improved
    demixing of functional imaging data", 2018.
"""

import torch
from torch import Tensor

from surenet.denoisers.frame import Remover
from surenet.stacks import courses
from surenet.stacks.patches import SIDE, Patches
from surenet.stacks.stack import Stack
from surenet.transforms import from_opponent
from surenet.transforms.borders import local_mean
from surenet.transforms.cosine import cosine_basis

# A weak component shows only where its noise is summed away, in space and in time. The searches
# are for large and slow things, for small ones, and for fast ones. Each gives the cosines a side,
# the frames in a sum, and how many components are taken beyond those that stand out: a cell that
# fires once does not stand out over the whole movie, but does in its own course.
_SEARCHES = ((4, 6, 1), (7, 4, 0), (5, 1, 0))
_COSINES = max(search[0] for search in _SEARCHES)
# This share of each raw course stays, so that a trace is never flat where an event was too weak.
_FLOOR = 0.1


def low_rank(stack: Stack, remove: Remover) -> Tensor:
    """The estimate of ``stack.pixels``."""
    mean = stack.pixels.mean(0, keepdim=True)
    still = denoised_mean(stack, mean, remove)
    size = stack.steady_variance(still).sqrt()
    patches = Patches((stack.pixels - mean).div_(size))
    draws = stack.field()[0].unfold(1, SIDE, SIDE // 2).unfold(2, SIDE, SIDE // 2)
    draws = draws.permute(1, 2, 0, 3, 4).flatten(2).flatten(0, 1)

    def noise_size(maps: Tensor, found: Tensor) -> Tensor:
        """The deviation of the courses of ``maps``. It cannot exceed their change between frames.

        Noise that was estimated from single planes often includes some of the scene. If it is
        correlated it may also be too weak, up to a factor of two, and the change is then taken.
        """
        stated = (maps.flatten(-3) @ draws.T).square().mean(-1)
        stated *= 1 if stack.deviation.spectrum is None else 2
        change = found.diff().square().mean(-1) / 2
        change = change.mean(0) if change.ndim > stated.ndim else change
        return torch.minimum(stated, change * stack.excess).clamp(min=1e-6).sqrt()[..., None]

    basis = _cosines(stack.pixels.shape[1], stack.rgb)
    features = patches.courses(basis[None])
    features /= noise_size(basis, features[patches.real])
    found, kept = _components(features, patches.real)
    found[kept] = courses.shrunk(found[kept])

    maps = patches.maps(_orthonormal(found - found.mean(2, keepdim=True), kept))
    maps[kept] -= remove(stack.frame(maps[kept], torch.ones(1)))
    maps = _orthonormal(maps.flatten(2), kept).view_as(maps)

    found = patches.courses(maps)
    raw = found[kept]
    unit = noise_size(maps[kept], raw)
    found[kept] = (unit * courses.shrunk(raw / unit)).lerp(raw, _FLOOR)
    return patches.movie(found, maps).mul_(size).add_(still)


def denoised_mean(stack: Stack, mean: Tensor, remove: Remover) -> Tensor:
    """The estimate of a ``mean`` of all the stack's planes."""
    variance = stack.steady_variance(local_mean(mean, 2)) / len(stack.pixels)
    return mean - remove(stack.frame(mean, variance))


def _cosines(channels: int, rgb: bool) -> Tensor:
    """The smoothest maps, (channel * cosine * cosine, channel, SIDE, SIDE), in opponent colour."""
    colors = torch.eye(channels)
    if rgb:
        colors = from_opponent(colors[..., None])[..., 0]
    waves = cosine_basis(SIDE)[:_COSINES].float()
    return torch.einsum("oc,ay,bx->oabcyx", colors, waves, waves).flatten(0, 2)


def _components(features: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """Courses in unit noise, (patch, component, frame), and which of them each patch has.

    They are the principal components of ``features`` (patch, cosine, frame) that noise cannot
    explain. Of ``m`` features in ``n`` samples, noise gives variances up to
    ``(1 + sqrt(m / n))^2``. Below that edge a component's direction is chance, and keeping any of
    it adds to the risk.
    """
    frames = features.shape[2]
    found, marks = [], []
    for side, length, spare in _SEARCHES:
        own = features.unflatten(1, (-1, _COSINES, _COSINES))[:, :, :side, :side].flatten(1, 3)
        length = min(length, frames)
        sums = own.unfold(2, length, max(1, length // 2)).sum(3)
        values, vectors = torch.linalg.eigh(sums.double() @ sums.double().mT)
        # Half-overlapping sums are worth 4/3 as many samples as sums side by side.
        samples = frames / length * (4 / 3 if length > 1 else 1)
        edge = (1 + (own.shape[1] / samples) ** 0.5) ** 2 * length * sums.shape[2]
        rank = ((values > edge).sum(1) + spare).clamp(max=min(own.shape[1:])) * real
        if most := int(rank.max()):
            marks.append(torch.arange(most) < rank[:, None])
            found.append((vectors.flip(2)[..., :most].float() * marks[-1][:, None]).mT @ own)
            known = _orthonormal(found[-1], marks[-1])
            features = features - features @ known.mT @ known
    kept = torch.cat(marks, 1)
    most = min(int(kept.sum(1).max()), frames)
    order = kept.byte().argsort(dim=1, descending=True, stable=True)[:, :most]
    return torch.cat(found, 1).take_along_dim(order[..., None], 1), kept.gather(1, order)


def _orthonormal(rows: Tensor, kept: Tensor) -> Tensor:
    """Each patch's ``rows`` made orthonormal in their order, with zeros after the ``kept`` ones."""
    return torch.linalg.qr(rows.mT)[0].mT * kept[..., None]
