"""Small line charts as inline SVG."""

import math
from dataclasses import dataclass
from html import escape

import numpy as np

_WIDTH, _HEIGHT = 340, 240
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 14, 24, 40


@dataclass(frozen=True)
class Curve:
    """``style`` is a CSS class of the page: ``a``, ``b``, ``c``, ``guide`` or ``dots``."""

    label: str
    x: np.ndarray
    y: np.ndarray
    style: str


def chart(title: str, x_label: str, y_label: str, curves: list[Curve]) -> str:
    """A figure with axes that span all the curves, and a legend."""
    x_ticks = _ticks(np.concatenate([s.x for s in curves]))
    y_ticks = _ticks(np.concatenate([[0], *(s.y for s in curves)]))

    def across(x: float) -> float:
        return round(np.interp(x, x_ticks[[0, -1]], [_LEFT, _WIDTH - _RIGHT]).item(), 1)

    def up(y: float) -> float:
        return round(np.interp(y, y_ticks[[0, -1]], [_HEIGHT - _BOTTOM, _TOP]).item(), 1)

    parts = []
    for x in x_ticks:
        parts.append(f'<path class="grid" d="M{across(x)} {_TOP}V{_HEIGHT - _BOTTOM}"/>')
        parts.append(f'<text x="{across(x)}" y="{_HEIGHT - _BOTTOM + 14}">{x:.6g}</text>')
    for y in y_ticks:
        parts.append(f'<path class="grid" d="M{_LEFT} {up(y)}H{_WIDTH - _RIGHT}"/>')
        parts.append(f'<text class="end" x="{_LEFT - 4}" y="{up(y) + 4}">{y:.4g}</text>')
    for each in curves:
        known = np.isfinite(each.x + each.y)
        points = [(across(x), up(y)) for x, y in zip(each.x[known], each.y[known], strict=True)]
        if each.style == "dots":
            parts += [f'<circle cx="{x}" cy="{y}" r="3"/>' for x, y in points]
        else:
            path = " ".join(f"{x},{y}" for x, y in points)
            parts.append(f'<polyline class="{each.style}" points="{path}"/>')
    parts.append(f'<text x="{(_LEFT + _WIDTH) / 2}" y="{_HEIGHT - 6}">{escape(x_label)}</text>')
    parts.append(f'<text class="start" x="4" y="12">{escape(y_label)}</text>')
    legend = "".join(f'<span class="key {s.style}">{escape(s.label)}</span>' for s in curves)
    return (
        f'<figure><figcaption>{escape(title)}</figcaption><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        f'role="img" aria-label="{escape(title)}">{"".join(parts)}</svg><p>{legend}</p></figure>'
    )


def _ticks(values: np.ndarray) -> np.ndarray:
    """Round numbers that enclose the finite values."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
    span = high - low or abs(high) or 1
    power = 10 ** math.floor(math.log10(span / 4))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= span / 4.5)
    first = math.floor(low / step)
    return np.arange(first, max(math.ceil(high / step), first + 1) + 1) * step
