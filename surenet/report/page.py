"""Putting the page together. Every piece of the user's text goes through ``escape``."""

import base64
import json
import math
from html import escape
from importlib.resources import files
from statistics import fmean
from string import Template

import imagecodecs
import torch
from torch import Tensor

from surenet import io
from surenet.pipeline.apply import Plan
from surenet.pipeline.error_map import pixel_errors
from surenet.pipeline.planes import Planes, Window
from surenet.pipeline.probes import Place
from surenet.pipeline.provenance import provenance
from surenet.pipeline.run import Run
from surenet.pipeline.summary import Report
from surenet.report import diagnostics
from surenet.report.traces import traces_section

_SIDE = 640
# A view of a stack needs all the planes that help its own, so a deep one is narrower.
_STACK_PIXELS, _LEAST_SIDE = 1_000_000, 64
_MOST_VIEWS = 8


def render_page(
    file: io.ImageFile, runs: list[Run], reports: list[Report], notes: list[str]
) -> str:
    """One self-contained page about the images of ``file``."""
    sections, views = [], 0
    for image, run, report in zip(file.images, runs, reports, strict=True):
        sections.append(_summary(image, run, report, notes))
        for index, (group, plan) in enumerate(zip(run.groups, run.plans, strict=True)):
            if (views := views + 1) <= _MOST_VIEWS:
                title = f"Channel {index + 1}" if len(run.plans) > 1 else "Result"
                view = _view(group.sample.planes, plan, run.options.seed)
                traces = traces_section(group.sample.planes, plan)
                sections.append(f"<h2>{title}</h2>{view}{traces}")
    if views > _MOST_VIEWS:
        sections.append(f"<p>Only the first {_MOST_VIEWS} of {views} channels are pictured.</p>")
    template = Template(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    return template.substitute(title=escape(file.path.name), body="\n".join(sections))


def _summary(image: io.Image, run: Run, report: Report, notes: list[str]) -> str:
    def error(mse: float, spread: float) -> str:
        if math.isnan(mse):
            return "cannot be estimated"
        return f"{mse:.4g} \N{PLUS-MINUS SIGN} {spread:.2g}" if spread > 0 else f"{mse:.4g}"

    layout = f"{image.data.dtype.name} {image.data.shape} {run.planes.axes.letters}"
    rows = {
        "Image": f"{image.name} {layout}",
        "Noise": provenance(run)["noise"],  # A page is passed on, so it names no map's path.
        "Mean squared error before": error(report.mse_before, report.mse_before_error),
        "Mean squared error after": error(report.mse, report.mse_error),
        "Clipped pixels": f"{report.clipped:.2%}",
    }
    if len(report.mixture) > 1:
        shares = (f"{name} {fmean(weights):.0%}" for name, weights in report.mixture.items())
        rows["Mixture, as the mean over bands"] = ", ".join(shares)
    if report.stack != "off":
        rows["Planes combined as"] = report.stack
    if image.calibration:
        rows["Calibration"] = json.dumps(image.calibration, ensure_ascii=False)
    rows["For a methods section"] = report.methods_text
    table = "".join(
        f"<tr><th>{name}</th><td>{escape(text)}</td></tr>" for name, text in rows.items()
    )
    warnings = "".join(f'<p class="warning">{escape(text)}</p>' for text in notes + report.warnings)
    return f'<p class="lead">{escape(str(report))}</p>{warnings}<table>{table}</table>'


@torch.no_grad()
def _view(planes: Planes, plan: Plan, seed: int) -> str:
    """The pictures and charts for the centre of the middle plane."""

    def centre(size: int, length: int) -> slice:
        start = max(0, (size - length) // 2)
        return slice(start, min(size, start + length))

    side = min(_SIDE, max(_LEAST_SIDE, math.isqrt(_STACK_PIXELS // plan.depth)))
    depth = centre(planes.depth, plan.depth)
    window = Window(planes.runs // 2, depth, *(centre(size, side) for size in planes.size))
    noisy, noise = planes.load(window, plan.noise)
    result = plan.apply(noisy, noise)
    errors = pixel_errors(plan, noisy, noise, Place((seed,), planes.size))
    middle = (centre(len(noisy), 1), slice(None), slice(None), slice(None))
    noisy, result, noise = noisy[middle], result[middle], noise.crop(middle)
    result = torch.where(result.isnan(), noisy, result)
    removed = noisy - result
    low, high = result.double().nanquantile(torch.tensor([0.001, 0.999]).double()).tolist()
    spread = 3 * removed.double().square().nanmean().sqrt().item()
    low, high = min(low, (low + high) / 2 - spread), max(high, (low + high) / 2 + spread)
    largest = errors[middle].double().nanquantile(0.995).nan_to_num().item()
    html = (
        '<div class="pictures"><figure><figcaption>Before | after</figcaption><div class="compare">'
        f'<img alt="after" src="{_picture(result, low, high)}">'
        f'<img alt="before" class="before" src="{_picture(noisy, low, high)}"></div>'
        '<input type="range" aria-label="Divider" value="50">'
        f"<p>Black is {low:.4g}, white is {high:.4g}. Up to {side * (1 + planes.mosaic)} pixels a "
        "side, from the centre.</p></figure><figure><figcaption>Removed</figcaption>"
        f'<img alt="residual" src="{_picture(removed, -spread, spread)}">'
        f"<p>From {-spread:.3g} to {spread:.3g}. Outlines here mean that detail was lost; stronger "
        "grain on bright parts is shot noise.</p></figure>"
        "<figure><figcaption>Estimated error</figcaption>"
        f'<img alt="error map" src="{_picture(errors[middle], 0, largest)}">'
        f"<p>Each pixel's rms error, from 0 to {largest:.3g}. The truth lies within twice that of "
        "the result for about 19 pixels in 20.</p></figure></div>"
    )
    if plan.model is None:
        return html
    before, after = (plan.prepare(x, noise)[0] for x in (noisy, result))
    taken = before.pixels - after.pixels
    taken -= taken.mean((2, 3), keepdim=True)  # Each frame was centred on its own.
    model = plan.exact().on(torch.device("cpu")).model
    assert model is not None
    fit = diagnostics.variance_chart(noisy, noise, before) + diagnostics.spectrum_chart(
        taken, before
    )
    curves = "".join(diagnostics.shrinkage_charts(model, before, taken))
    return (
        f'{html}<h3>Noise model</h3><div class="charts">{fit}</div>'
        f'<h3>Shrinkage of each subband</h3><div class="charts">{curves}</div>'
    )


def _picture(plane: Tensor, low: float, high: float) -> str:
    plane = torch.pixel_shuffle(plane, 2) if plane.shape[1] == 4 else plane  # A mosaic's cells.
    scaled = ((plane[0].double() - low) / (high - low or 1)).nan_to_num().clamp(0, 1)
    pixels = (255 * scaled).round().to(torch.uint8).permute(1, 2, 0).squeeze(2).numpy().copy()
    return "data:image/png;base64," + base64.b64encode(imagecodecs.png_encode(pixels)).decode()
