"""The brightness of a few places of a movie over time, before and after."""

import numpy as np
import torch
from torch import Tensor

from surenet.pipeline.apply import Plan
from surenet.pipeline.planes import Planes, Window
from surenet.report.charts import Curve, chart
from surenet.transforms.borders import local_mean

_SIDE = 128
_FEWEST_FRAMES, _SHOWN_FRAMES = 8, 32
_PLACES = 3
_RADIUS = 2  # A trace is the mean of 5x5 pixels.
_APART = 12


@torch.no_grad()
def traces_section(planes: Planes, plan: Plan) -> str:
    """Charts of the liveliest places near a movie's centre, as HTML; "" if it is no movie."""
    if plan.model is None or planes.depth < _FEWEST_FRAMES:
        return ""
    # Files often leave a movie's axis unnamed, or call it Z. How it was denoised tells as well.
    if planes.axes.letters[planes.axes.stack[-1]] != "T" and plan.stack_method in ("off", "volume"):
        return ""
    sizes, wanted = (planes.depth, *planes.size), (max(plan.depth, _SHOWN_FRAMES), _SIDE, _SIDE)
    starts = [max(0, (size - length) // 2) for size, length in zip(sizes, wanted, strict=True)]
    cuts = [slice(start, start + length) for start, length in zip(starts, wanted, strict=True)]
    noisy, noise = planes.load(Window(planes.runs // 2, *cuts), plan.noise)
    before, after = (local_mean(x.mean(1), 2, _RADIUS) for x in (noisy, plan.apply(noisy, noise)))
    frames, cell = starts[0] + np.arange(len(noisy)), 1 + planes.mosaic
    charts = []
    for row, column in _liveliest(after):
        curves = [
            Curve("before", frames, before[:, row, column].numpy(), "guide"),
            Curve("after", frames, after[:, row, column].numpy(), "a"),
        ]
        title = f"Row {cell * (starts[1] + row)}, column {cell * (starts[2] + column)}"
        charts.append(chart(title, "frame", "mean of 5x5 pixels", curves))
    return f'<h3>Traces</h3><div class="charts">{"".join(charts)}</div>' if charts else ""


def _liveliest(movie: Tensor) -> list[tuple[int, int]]:
    """The places of (frame, row, column) that vary most, some way apart and with no gap."""
    change = movie.std(0).nan_to_num(-1)
    places: list[tuple[int, int]] = []
    while len(places) < _PLACES and change.max() >= 0:
        row, column = divmod(int(change.argmax()), change.shape[1])
        change[max(0, row - _APART) : row + _APART, max(0, column - _APART) : column + _APART] = -1
        places.append((row, column))
    return places
