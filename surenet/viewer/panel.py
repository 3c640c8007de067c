"""The dock widget: settings in, a job in a thread, layers and messages out."""

import logging
import threading
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import napari
import numpy as np
from magicgui import widgets
from napari.settings import get_settings
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import (
    QApplication,
    QFileDialog,
    QLabel,
    QOpenGLWidget,
    QPlainTextEdit,
    QProgressBar,
    QVBoxLayout,
    QWidget,
)
from superqt.utils import FunctionWorker

from surenet import io
from surenet.errors import InputError, SurenetWarning
from surenet.viewer import results
from surenet.viewer.settings import Settings
from surenet.viewer.source import Source, channels_with
from surenet.viewer.writer import write_layers

if TYPE_CHECKING:
    from surenet.viewer.jobs import Outcome

_log = logging.getLogger(__name__)

_NOISES = (
    "auto",
    "gaussian",
    "poisson",
    "poisson-gaussian",
    "speckle",
    "rician",
    "correlated",
    "correlated-poisson-gaussian",
)
_STATED = (
    "A sigma such as 12, a model such as poisson-gaussian:gain=2,offset=100,read=3, "
    "or a JSON file from surenet inspect or calibrate"
)
_LAZY_NOTE = (
    "The layers are lazy: other planes are denoised when you move to them. To keep napari "
    "responsive meanwhile, turn on Preferences > Experimental > Render Images Asynchronously."
)


class _Cancelled(Exception):
    """Raised from the progress callback, to leave ``denoise`` between two tiles."""


@dataclass
class _Job:
    """One press of a button. ``name`` is that of the function in ``jobs``, or "save".

    The panel polls ``tiles``, the count done and in all. A signal of its own would crash the
    program if the job's thread emitted it after the panel had been closed.
    """

    name: str
    sources: list[Source]
    settings: Settings
    to_save: tuple[str, list[tuple]] | None = None
    cancelled: threading.Event = field(default_factory=threading.Event)
    warnings: list[str] = field(default_factory=list)
    tiles: tuple[int, int] = (0, 0)

    def work(self) -> "list[Outcome] | str":
        """The outcome for each source, or a message in its place."""

        def progress(done: int, total: int) -> None:
            if self.cancelled.is_set():
                raise _Cancelled
            self.tiles = done, total

        try:
            if self.to_save:
                return f"Saved {write_layers(*self.to_save, progress)[0]}"
            # This imports torch, which takes seconds, so it happens in the job's own thread.
            from surenet.viewer import jobs

            return jobs.on_each(self.name, self.sources, self.settings, progress)
        except _Cancelled:
            return "Cancelled."
        except Exception as error:
            return _message(error)


def _message(error: Exception) -> str:
    _log.debug("the job failed", exc_info=error)
    if isinstance(error, MemoryError):
        return "Error: out of memory; use the command, which works through a file tile by tile"
    if isinstance(error, InputError | OSError):
        return f"Error: {error}"
    return f"Error: {type(error).__name__}: {error}"


class Panel(QWidget):
    """Denoises the chosen image layer, one job at a time."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self._viewer = napari_viewer
        self._job: _Job | None = None

        self.layer = widgets.ComboBox(label="Image", choices=self._choices)
        self.form = widgets.Container(widgets=[self.layer, *_setting_widgets()])
        self.preview = widgets.PushButton(text="Preview", tooltip="Denoise the part in view")
        self.denoise = widgets.PushButton(text="Denoise", tooltip="Denoise the whole layer")
        self.save = widgets.PushButton(text="Save…", tooltip="Save the result, with its metadata")
        self.cancel = widgets.PushButton(text="Cancel")
        self._buttons = widgets.Container(
            widgets=[self.preview, self.denoise, self.save, self.cancel],
            layout="horizontal",
            labels=False,
        )
        self.progress = QProgressBar()
        # Messages hold the names of layers and files, which must not be taken for HTML.
        self.status = QLabel(textFormat=Qt.TextFormat.PlainText, wordWrap=True)
        self.details = QPlainTextEdit(readOnly=True)
        self.details.setPlaceholderText("The noise, any warnings and the command appear here.")
        layout = QVBoxLayout(self)
        for part in (self.form.native, self._buttons.native, self.progress, self.status):
            layout.addWidget(part)
        layout.addWidget(self.details, stretch=1)

        self.preview.native.clicked.connect(partial(self._start, "preview"))
        self.denoise.native.clicked.connect(partial(self._start, "run"))
        self.save.native.clicked.connect(self._save)
        self.cancel.native.clicked.connect(self._cancel)
        self._poll = QTimer(self, interval=100)
        self._poll.timeout.connect(self._show_progress)
        # Qt waits for its threads before it lets the program end.
        QApplication.instance().aboutToQuit.connect(self._cancel)
        events = napari_viewer.layers.events
        for event in (events.inserted, events.removed, events.renamed):
            event.connect(self._list_layers)
        events.removing.connect(self._make_canvas_current)
        napari_viewer.layers.selection.events.active.connect(self._follow_selection)
        self._follow_selection()
        self._set_job(None)

    @property
    def busy(self) -> bool:
        return self._job is not None

    def _choices(self, _: Any = None) -> list[tuple[str, Any]]:
        images = [each for each in self._viewer.layers if isinstance(each, napari.layers.Image)]
        return [(layer.name, layer) for layer in images if results.kind_of(layer) is None]

    def _make_canvas_current(self, _: Any) -> None:
        """On removing a layer, napari 0.10 sends its waiting OpenGL commands to whichever context
        is current. After a click in a dock that is not the canvas's, and the next drawing crashes.
        """
        top: Any = self
        while top.parentWidget():  # A floating dock is a window of its own.
            top = top.parentWidget()
        for canvas in top.findChildren(QOpenGLWidget)[:1]:
            canvas.makeCurrent()

    def _list_layers(self, _: Any = None) -> None:
        self.layer.reset_choices()

    def _follow_selection(self, _: Any = None) -> None:
        self.layer.reset_choices()
        active = self._viewer.layers.selection.active
        # Adding a job's layers stirs the selection, which must not undo the user's choice here.
        if not self.busy and active in self.layer.choices:
            self.layer.value = active

    def _set_job(self, job: _Job | None, status: str = "") -> None:
        self._job = job
        self.preview.enabled = self.denoise.enabled = self.save.enabled = job is None
        self.cancel.enabled = job is not None
        self._show_progress()
        (self._poll.start if job else self._poll.stop)()
        self.progress.setVisible(job is not None)
        self.status.setText(status)

    def _start(self, name: str, *_: Any) -> None:
        if self.layer.value is None:
            self.status.setText("Open an image first.")
            return
        settings = Settings(**{key: self.form[key].value for key in asdict(Settings())})
        chosen = (
            self._channels() if settings.all_channels or settings.together else [self.layer.value]
        )
        try:
            job = _Job(name, [Source.of(layer, self._viewer.dims) for layer in chosen], settings)
        except Exception as error:
            self.status.setText(_message(error))
            return
        self.details.clear()
        self._launch(job, f"Denoising {', '.join(source.name for source in job.sources)}…")

    def _channels(self) -> list[Any]:
        return channels_with(self.layer.value, list(self.layer.choices))

    def _save(self, *_: Any) -> None:
        source = self.layer.value
        if source is None or results.latest_result(self._viewer, source) is None:
            self.status.setText("Press Denoise first.")
            return
        origin = Source.of(source, self._viewer.dims).origin
        channels = self._channels() if origin else [source]
        found = [results.latest_result(self._viewer, layer) for layer in channels]
        usual = origin.path if origin and origin.path.suffix else Path(f"{source.name}.tif")
        suggestion = str(usual.parent / io.output_name(usual, "_denoised"))
        if path := QFileDialog.getSaveFileName(self, "Save the result", suggestion)[0]:
            layers = [each.as_layer_data_tuple() for each in found if each is not None]
            job = _Job("save", [], Settings(), (path, layers))
            if len(layers) < len(found):
                job.warnings.append("channels that were not denoised are saved as they were")
            self._launch(job, "Saving…")

    def _launch(self, job: _Job, status: str) -> None:
        self._set_job(job, status)
        self.destroyed.connect(lambda *_, stop=job.cancelled: stop.set())
        worker = FunctionWorker(job.work)
        worker.warned.connect(self._note_warning)
        worker.returned.connect(self._finish)
        worker.start()

    def _cancel(self, *_: Any) -> None:
        if self._job:
            self._job.cancelled.set()
            self.cancel.enabled = False
            self.status.setText("Cancelling after this tile…")

    def _show_progress(self) -> None:
        done, total = self._job.tiles if self._job else (0, 0)
        # Qt's animated bar for work of unknown length would redraw the whole window all the time.
        self.progress.setRange(0, total or 1)
        self.progress.setFormat("tile %v of %m" if total else "finding the noise")
        self.progress.setValue(done)

    def _note_warning(self, warning: tuple) -> None:
        if self._job and isinstance(warning[0], SurenetWarning):
            self._job.warnings.append(str(warning[0]))

    def _finish(self, outcomes: "list[Outcome] | str") -> None:
        job = self._job
        assert job is not None
        if isinstance(outcomes, str):
            self._set_job(None, "\nWarning: ".join([outcomes, *job.warnings]))
        elif job.cancelled.is_set():
            self._set_job(None, "Cancelled.")
        else:
            self.cancel.enabled = False
            pairs = list(zip(job.sources, outcomes, strict=True))
            self.details.setPlainText(_details(job, pairs))
            results.remove_previews(self._viewer)
            waiting = [
                (source, picture, own.report.to_dict(), job.settings.axes_for(source))
                for source, own in pairs
                for picture in own.pictures
            ]
            lines = [f"{_label(job, source)}{own.report}" for source, own in pairs]
            word = "Preview" if job.name == "preview" else "Done"
            self._add_layers(waiting, f"{word}: " + "\n".join(lines))

    def _add_layers(self, waiting: list[Any], status: str) -> None:
        """Add one layer, and the next once the viewer has had its turn."""
        if not waiting:
            self._set_job(None, status)
            return
        try:
            results.add_picture(self._viewer, *waiting[0])
        except Exception as error:
            self._set_job(None, _message(error))
            return
        # A timer that belongs to the panel dies with it.
        timer = QTimer(self, singleShot=True)
        timer.timeout.connect(partial(self._add_layers, waiting[1:], status))
        timer.timeout.connect(timer.deleteLater)
        timer.start(20)


def _setting_widgets() -> list[Any]:
    """A widget for each field of ``Settings``, under the field's name."""
    default = Settings()
    axes = widgets.LineEdit(name="axes", label="Axes", tooltip="Letters such as TZYX or YXS")
    axes.native.setPlaceholderText("from the layer")
    stated = widgets.LineEdit(name="stated", label="Stated noise", tooltip=_STATED)
    stated.native.setPlaceholderText("none: estimate it")
    flux = widgets.SpinBox(name="keep_flux", label="Keep flux", min=0, max=100)
    flux.tooltip = "Sums over apertures of this radius in pixels, or wider, stay the input's"
    flux.native.setSpecialValueText("off")
    return [
        widgets.CheckBox(name="all_channels", text="All channels", value=default.all_channels),
        widgets.CheckBox(
            name="together",
            text="Channels together",
            tooltip="Denoise all channels, and let those that show the same things help each other",
        ),
        widgets.ComboBox(name="noise", label="Noise", choices=_NOISES, value=default.noise),
        stated,
        widgets.ComboBox(name="model", label="Model", choices=("auto", "fast", "best")),
        widgets.FloatSpinBox(
            name="strength", label="Strength", value=default.strength, min=0, max=5, step=0.1
        ),
        flux,
        axes,
        widgets.CheckBox(name="despike", text="Remove hot pixels", value=default.despike),
        widgets.CheckBox(name="error_map", text="Error map (slower)", value=default.error_map),
    ]


def _label(job: _Job, source: Source) -> str:
    return f"{source.name}: " if len(job.sources) > 1 else ""


def _details(job: _Job, pairs: "list[tuple[Source, Outcome]]") -> str:
    source, first = pairs[0]
    noises = "".join(f"Noise: {_label(job, each)}{own.report.noise}\n" for each, own in pairs)
    parts = [f"{noises}Axes: {job.settings.axes_for(source)}"]
    said = {text: _label(job, each) for each, own in pairs for text in own.report.warnings}
    said = dict.fromkeys(job.warnings, "") | said
    parts += [f"Warning: {label}{text}" for text, label in said.items()]
    lazy = not isinstance(first.pictures[0].levels[0], np.ndarray)
    if lazy and not get_settings().experimental.async_:
        parts.append(_LAZY_NOTE)
    parts.append(f"Command:\n{job.settings.command(source)}")
    if job.name == "run":
        texts = (_label(job, each) + own.report.methods_text for each, own in pairs)
        parts.append("\n".join(["For a methods section:", *texts]))
    return "\n\n".join(parts)
