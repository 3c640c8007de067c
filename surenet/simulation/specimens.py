"""Drawn subjects of the kinds that instruments see, and that are easily taken for noise.

Each function gives one grey field, (1, 1, side, side), from 0 to about 1.
"""

import math
import string
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from surenet.simulation.tools import Dice, filtered, grid, polar_frequencies
from surenet.transforms.gaussian import blurred


def cells(side: int, dice: Dice) -> Tensor:
    """A tissue: membranes around cells of uneven brightness, sometimes with nuclei."""
    size = dice.log_uniform(6, 45)
    labels, distance = _regions(side, size, dice)
    walls = (labels != labels.roll(1, 2)) | (labels != labels.roll(1, 3))
    field = _stretched(blurred(walls.float(), dice.log_uniform(0.6, 1 + size / 12)))
    field = field * (1 + dice.uniform(0, 0.3) * dice.smooth_field(side, 2 + dice.below(30)))
    insides = dice.uniform(0, 0.25) * dice.normal(side**2)[labels]
    nuclei = dice.choice([0, dice.uniform(-1, 1)]) * (size / 4 - distance).sigmoid()
    return _stretched(field + blurred(insides + nuclei, dice.uniform(0.6, 1.5)))


def beads(side: int, dice: Dice) -> Tensor:
    """Discs, domes or rings of one size, from a few to a heap."""
    radius = dice.log_uniform(1.5, 14)
    distance = _regions(side, radius * dice.log_uniform(2, 8), dice)[1] / radius
    dome = (1 - distance.square()).relu().sqrt()
    ring = (-(((distance - 1) / dice.uniform(0.15, 0.5)) ** 2)).exp()
    disc = (2 * radius * (1 - distance)).sigmoid()
    field = dice.choice([dome, ring, disc, dome - ring])
    return _stretched(blurred(field, dice.uniform(0.4, 1.4)))


def lattice(side: int, dice: Dice) -> Tensor:
    """A crystal, a grid or a weave: square or hexagonal, straight or strained."""
    period, angle = dice.log_uniform(3.5, 24), dice.uniform(0, math.pi)
    if dice.chance(0.3):  # In step with the pixels.
        period, angle = round(period), 0
    turns = dice.choice([(0, 1 / 2), (0, 1 / 3, 2 / 3), (0, dice.uniform(0.25, 0.5))])
    strain = dice.choice([0, dice.log_uniform(0.2, 3)])
    rows, columns = (x + strain * dice.smooth_field(side, 4) for x in grid(side))
    waves = torch.zeros(1, 1, side, side)
    for turn in turns:
        along = rows * math.sin(angle + math.pi * turn) + columns * math.cos(angle + math.pi * turn)
        waves += (2 * math.pi / period * along).cos()
    atoms = (dice.log_uniform(0.1, period / 5) * waves).exp()
    return _stretched(atoms * (1 + dice.uniform(0, 0.2) * dice.smooth_field(side, 12)))


def granules(side: int, dice: Dice) -> Tensor:
    """Grains that fill the frame, as ribosomes or sand do, perhaps among larger shapes."""
    width = dice.log_uniform(0.9, 5)
    radius, angle = polar_frequencies(side)
    stretch = dice.choice([0, dice.uniform(0, 0.8)]) * (2 * angle + dice.uniform(0, 7)).cos()
    radius = radius * stretch.exp()
    response = (-((width * radius) ** 2) / 2).exp() * radius ** dice.choice([0, dice.uniform(0, 2)])
    field = dice.field(response)
    field = dice.choice([field, (1.5 * field).tanh(), field.relu(), field.abs()], [3, 1, 1, 1])
    shapes = dice.choice([0, dice.uniform(0, 2)]) * dice.smooth_field(side, 3 + dice.below(12))
    return _stretched(field + shapes)


def clouds(side: int, dice: Dice) -> Tensor:
    """Detail at every scale, with a power law for its spectrum: nebulae, terrain, radiographs."""
    radius = polar_frequencies(side)[0]
    optics = (-((dice.uniform(0.4, 2) * radius) ** 2) / 2).exp()
    field = dice.field(optics * (radius + 0.03) ** -dice.uniform(1, 2.6))
    return _stretched(dice.choice([field, (0.7 * field).exp(), field.abs()], [2, 1, 1]))


def ridges(side: int, dice: Dice) -> Tensor:
    """Winding stripes of one spacing, like a fingerprint's or a magnet's domains."""
    frequency = 2 * math.pi / dice.log_uniform(3.5, 18)
    radius, angle = polar_frequencies(side)
    ring = -(((radius / frequency - 1) / dice.log_uniform(0.04, 0.25)) ** 2) / 2
    leaning = dice.choice([0, dice.log_uniform(1, 20)]) * (2 * angle + dice.uniform(0, 7)).cos()
    return _stretched((dice.log_uniform(0.3, 2) * dice.field((ring + leaning).exp())).tanh())


def fringes(side: int, dice: Dice) -> Tensor:
    """Interference: straight or bent fringes, or the rings of a hologram."""
    rows, columns = grid(side)
    frequency = 2 * math.pi / dice.log_uniform(3, 30)
    if dice.chance(0.6):
        angle = dice.choice([0, dice.uniform(0, math.pi)], [1, 3])
        phase = frequency * (rows * math.sin(angle) + columns * math.cos(angle))
        bend = dice.choice([0, dice.log_uniform(0.3, 8)], [1, 3]) * dice.smooth_field(side, 5)
        contrast = 1 + dice.uniform(0, 0.4) * dice.smooth_field(side, 4)
        return _stretched((phase + bend).sin() * contrast)
    field = torch.zeros(1, 1, side, side)
    for _ in range(1 + dice.below(4)):
        distance = torch.hypot(rows - dice.uniform(0, side), columns - dice.uniform(0, side))
        reach = side * dice.uniform(0.15, 0.6)
        field += (frequency * distance**2 / (3 * reach)).cos() * (-((distance / reach) ** 2)).exp()
    return _stretched(field)


def filaments(side: int, dice: Dice) -> Tensor:
    """Curved threads, such as microtubules or vessels."""
    count, numbers = round(dice.log_uniform(3, 150)), dice.numbers
    headings = numbers.normal(0, dice.log_uniform(0.1, 4), (count, 1)) + dice.uniform(0, 7)
    headings = headings + numbers.normal(0, dice.log_uniform(0.005, 0.1), (count, side)).cumsum(1)
    paths = 0.5 * np.stack([np.sin(headings), np.cos(headings)]).cumsum(2)
    rows, columns = (paths + numbers.uniform(0, side, (2, count, 1))).astype(int) % side
    brightness = np.repeat(numbers.lognormal(0, 0.5, count), side)
    field = _points(side, (rows * side + columns).ravel(), brightness)
    return _stretched(blurred(field, dice.log_uniform(0.7, 2.5)))


def spots(side: int, dice: Dice) -> Tensor:
    """Single molecules: spots of one width and of like brightness, on a faint background."""
    count = round(side**2 * dice.log_uniform(0.0002, 0.02)) + 1
    places = dice.numbers.integers(side**2, size=count)
    field = _points(side, places, dice.numbers.lognormal(0, dice.uniform(0, 0.6), count))
    field = _stretched(blurred(field, dice.log_uniform(0.8, 2.5)))
    return field + dice.choice([0, dice.log_uniform(0.03, 0.5)]) * clouds(side, dice)


def stars(side: int, dice: Dice) -> Tensor:
    """Points of light, from a few to a crowd. Faint ones far outnumber bright ones."""
    count = round(side**2 * dice.log_uniform(0.0005, 0.3)) + 1
    fluxes = dice.numbers.uniform(1e-5, 1, count) ** -dice.uniform(0.6, 1.4)
    sky = _points(side, dice.numbers.integers(side**2, size=count), fluxes)
    field = blurred(sky, dice.log_uniform(0.6, 3))
    # Most of the range goes to the common stars. The brightest are far above it, as they are.
    common = field.flatten().quantile(dice.uniform(0.97, 0.9995))
    return 0.6 * field / common.clamp(min=1e-4 * field.max())


def text(side: int, dice: Dice) -> Tensor:
    """Lines of print, as crisp as a screenshot or as soft as a scan."""
    page, size = Image.new("L", (side, side)), round(dice.log_uniform(7, 30))
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(size)
    pen.fontmode = dice.choice(["L", "1"], [4, 1])
    letters = list(3 * string.ascii_lowercase + string.ascii_uppercase + string.digits + " " * 18)
    for top in range(0, side, round(size * dice.uniform(1, 1.6))):
        pen.text((0, top), "".join(dice.numbers.choice(letters, 2 * side // size)), 255, font)
    ink = torch.tensor(np.array(page) / 255).float()[None, None]
    return 1 - blurred(ink, dice.choice([0, dice.uniform(0.3, 1.1)]))


def maps(side: int, dice: Dice) -> Tensor:
    """Depth, phase or labels: smooth patches with jumps between them, and holes."""
    labels = _regions(side, dice.log_uniform(12, 120), dice)[0]
    slopes = dice.choice([0, dice.uniform(0, 1)]) * dice.smooth_field(side, 2 + dice.below(5))
    field = dice.normal(side**2)[labels] + slopes
    wrapped = (dice.uniform(0.3, 2) * dice.smooth_field(side, 4)) % 1
    field = _stretched(dice.choice([field, wrapped], [4, 1]))
    holes = dice.smooth_field(side, 5 + dice.below(30)) > dice.uniform(1, 3)
    return blurred(field.masked_fill(holes, 0), dice.choice([0, dice.uniform(0.4, 1.5)]))


def pebbles(side: int, dice: Dice) -> Tensor:
    """Smooth noise that has been cut into shapes with sharp outlines."""
    width = dice.log_uniform(1, 8)
    base = dice.field((-((width * polar_frequencies(side)[0]) ** 2) / 2).exp())
    field = dice.choice([(4 * base).tanh(), base.abs().sqrt(), (base - 0.5).relu().sqrt()])
    optics = (-((dice.uniform(0, 1.2) * polar_frequencies(side)[0]) ** 2) / 2).exp()
    return _stretched(filtered(field, optics) * (1 + 0.2 * dice.smooth_field(side, 10)))


def shading(side: int, dice: Dice) -> Tensor:
    """Next to nothing: an empty field, or a wall."""
    size = dice.choice([0, dice.log_uniform(0.005, 0.25)], [1, 4])
    return (0.5 + size * dice.smooth_field(side, 2 + dice.below(8))).clamp(0, 1)


Specimen = Callable[[int, Dice], Tensor]
SPECIMENS: dict[Specimen, float] = {
    cells: 9,
    beads: 6,
    lattice: 7,
    granules: 11,
    clouds: 7,
    ridges: 6,
    fringes: 7,
    filaments: 6,
    spots: 7,
    stars: 13,
    text: 7,
    maps: 4,
    pebbles: 4,
    shading: 6,
}
"""Each kind, and how often in a hundred it is drawn."""


def _stretched(field: Tensor) -> Tensor:
    return (field - field.min()) / (field.max() - field.min()).clamp(min=1e-6)


def _points(side: int, places: np.ndarray, fluxes: np.ndarray) -> Tensor:
    return torch.tensor(np.bincount(places, fluxes, side**2)).float().view(1, 1, side, side)


def _regions(side: int, size: float, dice: Dice) -> tuple[Tensor, Tensor]:
    """The Voronoi cells of seeds about ``size`` apart: each pixel's seed, and how far it is."""
    steps = np.arange(0, side, size)
    rows, columns = np.meshgrid(steps, steps, indexing="ij")
    seeds = np.stack([rows, columns + rows / 2])
    seeds = seeds + dice.numbers.normal(0, size * dice.log_uniform(0.1, 1), seeds.shape)
    empty = np.ones((side, side), bool)
    empty[tuple(seeds.astype(int) % side)] = False
    distance, (row, column) = distance_transform_edt(empty, return_indices=True)
    labels = torch.tensor(row * side + column).long()
    return labels[None, None], torch.tensor(distance).float()[None, None]
