"""Measure how long napari stalls while the plugin works. It needs napari and a display.

    python benchmarks/viewer.py [--side 1024] [--model auto] [--screenshot docs/images/napari.png]

A timer in the GUI's thread asks to run every 10 ms, and the table gives the gaps between its runs.
They are given by the clock, and in this process's CPU time, which other programs cannot lengthen.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import dask.array
import napari
import numpy as np
from measuring import machine, table
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtWidgets import QWidget

SAMPLE = Path(__file__).parents[1] / "data/samples/cell.png"


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def watch(panel: QWidget, start: Callable[[], object] = list) -> list[str]:
    """Start something, and run the GUI until the job is over and has been drawn."""
    loop, timer, ticks = QEventLoop(), QTimer(interval=10), [clocks()]
    finished = [np.zeros(2)]

    def tick() -> None:
        ticks.append(clocks())
        if panel.busy:
            finished[0] = ticks[-1] - ticks[0]
        elif (ticks[-1] - ticks[0] - finished[0])[0] > 1:
            loop.quit()

    timer.timeout.connect(tick)
    timer.start()
    start()
    loop.exec()
    timer.stop()
    if panel.status.text().startswith("Error"):
        raise SystemExit(panel.status.text())
    gaps = 1000 * np.diff(ticks, axis=0)
    figures = [*np.quantile(gaps[:, 0], [0.5, 1]), *np.quantile(gaps[:, 1], [0.99, 1])]
    return [f"{finished[0][1]:.1f}", *(f"{gap:.0f}" for gap in figures)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=1024)
    parser.add_argument("--model", default="auto", choices=["auto", "fast"])
    parser.add_argument("--screenshot", type=Path)
    arguments = parser.parse_args()

    viewer = napari.Viewer()
    viewer.window.resize(1150, 720)
    panel = viewer.window.add_plugin_dock_widget("surenet", "Denoise")[1]
    panel.form["model"].value = arguments.model
    (layer,) = viewer.open(SAMPLE, plugin="surenet")
    watch(panel)
    rows = {"first preview, which imports torch": watch(panel, panel.preview.native.click)}
    if arguments.screenshot:
        watch(panel, panel.denoise.native.click)
        for each in viewer.layers:
            each.visible = True
        viewer.canvas.grid.enabled = True
        # Its command would show this machine's folders.
        panel.details.setPlainText(panel.details.toPlainText().replace(f"{SAMPLE.parent}/", ""))
        watch(panel)
        picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
        picture.quantize(96, dither=Image.Dither.NONE).save(arguments.screenshot, optimize=True)
        viewer.canvas.grid.enabled = False

    side = arguments.side
    image = np.pad(layer.data, (0, side), "symmetric")[:side, :side]
    movie = dask.array.random.default_rng(0).normal(0, 10, (100, 128, 128), chunks=(1, -1, -1))
    cases = {f"{side}²": image, "lazy 100 x 128²": movie + image[:128, :128]}
    for name, data in cases.items():
        viewer.layers.clear()
        rows[f"napari alone, adding {name}"] = watch(panel, partial(viewer.add_image, data))
        rows[f"preview of {name}"] = watch(panel, panel.preview.native.click)
        rows[f"run on {name}"] = watch(panel, panel.denoise.native.click)
    viewer.close()
    header = ["CPU s", "median gap, ms", "longest", "99% of gaps, CPU ms", "longest"]
    table(f"napari {napari.__version__} on {machine()}", header, rows)


if __name__ == "__main__":
    main()
