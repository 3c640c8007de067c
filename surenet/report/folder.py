"""One page about a run on many files. Every piece of the user's text goes through ``escape``."""

import base64
import os
import warnings
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

import imagecodecs
import numpy as np

from surenet import io
from surenet.errors import InputError
from surenet.report.rows import Row, numbers, tally
from surenet.utils.axes import resolve_axes

_PICTURED, _SIDE = 48, 128
_HEADINGS = ("File", "Before | after", "Noise", "rms before", "rms after", "Gain, dB", "Notes")
_STYLE = (
    "table { border-collapse: collapse; width: 100%; } td img { width: 256px; } "
    "td { border-top: 1px solid #e4e7eb; padding: .4em 1em .4em 0; vertical-align: top; } "
    "td:nth-child(n+4):not(:last-child) { white-space: nowrap; } td p { margin: 0 0 .3em; }"
)


def render_folder_page(rows: list[Row]) -> str:
    """Failures come first, then files without a result, and then results by their ``doubt``."""
    root = Path(os.path.commonpath([os.path.abspath(row.source.parent) for row in rows]))
    rows = sorted(
        rows,
        key=lambda row: (row.status == "failed", not row.target, row.worst.doubt),
        reverse=True,
    )
    pictured = [row for row in rows if row.figures][:_PICTURED]
    lines = ["".join(f"<th>{heading}</th>" for heading in _HEADINGS)]
    for row in rows:
        name = os.path.relpath(row.source, root)
        name += f" and {row.files - 1} more of its series" * (row.files > 1)
        notes = "".join(
            f'<p class="warning">{escape(_without_folders(text, row))}</p>' for text in row.notes
        )
        cells = (
            f"{escape(name)}<br><b>{row.status}</b>",
            _pictures(row) if row in pictured else "",
            escape(row.worst.noise),
            *numbers(row.worst)[:3],
            notes,
        )
        lines.append("".join(f"<td>{cell}</td>" for cell in cells))
    body = (
        f'<style>{_STYLE}</style><p class="lead">{tally(rows)}.</p>'
        "<p>Failures and doubtful results come first, then the smallest gains. "
        f"The first {_PICTURED} results are pictured, at their centres. "
        "For more about one file, denoise it alone with --report.</p>"
        f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"
    )
    template = Template(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    return template.substitute(title=escape(root.name), body=body)


def _without_folders(text: str, row: Row) -> str:
    """A page is passed on, so it does not tell where the files lie."""
    for path in filter(None, (row.source, row.target)):
        if path.parent.name:
            text = text.replace(f"{path.parent}{os.sep}", "")
    return text


def _pictures(row: Row) -> str:
    """Read back from the files, so that the run need keep no pixels."""
    assert row.target is not None
    target = row.target / io.output_name(row.source) if row.files > 1 else row.target
    if os.path.realpath(target) == os.path.realpath(row.source):
        return ""
    at = row.figures.index(row.worst)
    try:
        with warnings.catch_warnings(action="ignore"):
            pair = np.hstack([_centre(path, at) for path in (row.source, target)])
    except (InputError, IndexError, ValueError):  # Such as axes that only --axes makes plain.
        return ""
    finite = pair[np.isfinite(pair)]
    low, high = np.quantile(finite, [0.005, 0.995]) if finite.size else (0, 1)
    pixels = np.nan_to_num((pair - low) / (high - low or 1)).clip(0, 1) * 255
    data = base64.b64encode(imagecodecs.png_encode(pixels.round().astype(np.uint8))).decode()
    return f'<img alt="before and after" src="data:image/png;base64,{data}">'


def _centre(path: Path, at: int) -> np.ndarray:
    image = (io.read(path) if io.is_image(path) else io.read_sequence(path)).images[at]
    axes = resolve_axes(image.data.shape, image.axes, None)
    rows, columns = axes.plane
    if rows is None or columns is None:
        raise InputError("a signal has no picture")
    box = []
    for axis, size in enumerate(image.data.shape):
        length = _SIDE if axis in axes.plane else 3 if axis == axes.samples and size >= 3 else 1
        start = 0 if axis == axes.samples else max(0, (size - length) // 2)
        box.append(slice(start, start + length))
    block = np.moveaxis(np.asarray(image.data[tuple(box)], float), (rows, columns), (0, 1))
    return block.reshape(*block.shape[:2], -1)
