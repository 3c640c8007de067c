"""The dock widget: settings in, a job in a thread, layers and messages out."""

import logging
import threading
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import napari
import numpy as np
from magicgui import widgets
from napari.settings import get_settings
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QApplication, QLabel, QPlainTextEdit, QProgressBar, QVBoxLayout, QWidget
from superqt.utils import FunctionWorker

from surenet.errors import InputError, SurenetWarning
from surenet.viewer import results
from surenet.viewer.settings import Settings
from surenet.viewer.source import Source

if TYPE_CHECKING:
    from surenet.viewer.jobs import Outcome

_log = logging.getLogger(__name__)

_NOISES = (
    "auto",
    "gaussian",
    "poisson",
    "poisson-gaussian",
    "correlated",
    "correlated-poisson-gaussian",
)
_LAZY_NOTE = (
    "The layers are lazy: other planes are denoised when you move to them. To keep napari "
    "responsive meanwhile, turn on Preferences > Experimental > Render Images Asynchronously."
)


class _Cancelled(Exception):
    """Raised from the progress callback, to leave ``denoise`` between two tiles."""


@dataclass
class _Job:
    """One press of a button. ``name`` is that of the function in ``jobs``.

    The panel polls ``tiles``, the count done and in all. A signal of its own would crash the
    program if the job's thread emitted it after the panel had been closed.
    """

    name: str
    source: Source
    settings: Settings
    cancelled: threading.Event = field(default_factory=threading.Event)
    warnings: list[str] = field(default_factory=list)
    tiles: tuple[int, int] = (0, 0)

    def work(self) -> "Outcome | str":
        """The outcome, or a message in its place."""

        def progress(done: int, total: int) -> None:
            if self.cancelled.is_set():
                raise _Cancelled
            self.tiles = done, total

        try:
            # This imports torch, which takes seconds, so it happens in the job's own thread.
            from surenet.viewer import jobs

            return getattr(jobs, self.name)(self.source, self.settings, progress)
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
        self.cancel = widgets.PushButton(text="Cancel")
        self._buttons = widgets.Container(
            widgets=[self.preview, self.denoise, self.cancel], layout="horizontal", labels=False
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
        self.cancel.native.clicked.connect(self._cancel)
        self._poll = QTimer(self, interval=100)
        self._poll.timeout.connect(self._show_progress)
        # Qt waits for its threads before it lets the program end.
        QApplication.instance().aboutToQuit.connect(self._cancel)
        events = napari_viewer.layers.events
        for event in (events.inserted, events.removed, events.renamed):
            event.connect(self._list_layers)
        napari_viewer.layers.selection.events.active.connect(self._follow_selection)
        self._follow_selection()
        self._set_job(None)

    @property
    def busy(self) -> bool:
        return self._job is not None

    def _choices(self, _: Any = None) -> list[tuple[str, Any]]:
        images = [each for each in self._viewer.layers if isinstance(each, napari.layers.Image)]
        return [(layer.name, layer) for layer in images if results.kind_of(layer) is None]

    def _list_layers(self, _: Any = None) -> None:
        self.layer.reset_choices()

    def _follow_selection(self, _: Any = None) -> None:
        self.layer.reset_choices()
        if (active := self._viewer.layers.selection.active) in self.layer.choices:
            self.layer.value = active

    def _set_job(self, job: _Job | None, status: str = "") -> None:
        self._job = job
        self.preview.enabled = self.denoise.enabled = job is None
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
        try:
            job = _Job(name, Source.of(self.layer.value, self._viewer.dims), settings)
        except Exception as error:
            self.status.setText(_message(error))
            return
        self._set_job(job, f"Denoising {job.source.name}…")
        self.details.clear()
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
        self.progress.setFormat("tile %v of %m" if total else "preparing")
        self.progress.setValue(done)

    def _note_warning(self, warning: tuple) -> None:
        if self._job and isinstance(warning[0], SurenetWarning):
            self._job.warnings.append(str(warning[0]))

    def _finish(self, outcome: "Outcome | str") -> None:
        job = self._job
        assert job is not None
        if job.cancelled.is_set():
            self._set_job(None, "Cancelled.")
        elif isinstance(outcome, str):
            self._set_job(None, outcome)
        else:
            self.cancel.enabled = False
            self.details.setPlainText(_details(job, outcome))
            results.remove_previews(self._viewer)
            self._add_layers(job, outcome, 0)

    def _add_layers(self, job: _Job, outcome: "Outcome", index: int) -> None:
        """Add one layer, and the next once the viewer has had its turn."""
        if index == len(outcome.pictures):
            self._set_job(
                None, f"{'Preview' if job.name == 'preview' else 'Done'}: {outcome.report}"
            )
            return
        try:
            report = outcome.report.to_dict()
            results.add_picture(self._viewer, job.source, outcome.pictures[index], report)
        except Exception as error:
            self._set_job(None, _message(error))
            return
        # A timer that belongs to the panel dies with it.
        timer = QTimer(self, singleShot=True)
        timer.timeout.connect(partial(self._add_layers, job, outcome, index + 1))
        timer.timeout.connect(timer.deleteLater)
        timer.start(20)


def _setting_widgets() -> list[Any]:
    """A widget for each field of ``Settings``, under the field's name."""
    default = Settings()
    axes = widgets.LineEdit(name="axes", label="Axes", tooltip="Letters such as TZYX or YXS")
    axes.native.setPlaceholderText("from the layer")
    return [
        widgets.ComboBox(name="noise", label="Noise", choices=_NOISES, value=default.noise),
        widgets.ComboBox(name="model", label="Model", choices=("auto", "fast", "best")),
        widgets.FloatSpinBox(
            name="strength", label="Strength", value=default.strength, min=0, max=5, step=0.1
        ),
        axes,
        widgets.CheckBox(name="despike", text="Remove hot pixels", value=default.despike),
        widgets.CheckBox(name="error_map", text="Error map (slower)", value=default.error_map),
    ]


def _details(job: _Job, outcome: "Outcome") -> str:
    source, report = job.source, outcome.report
    parts = [f"Noise: {report.noise}\nAxes: {job.settings.axes_for(source)}"]
    parts += [f"Warning: {text}" for text in dict.fromkeys(job.warnings + report.warnings)]
    lazy = not isinstance(outcome.pictures[0].levels[0], np.ndarray)
    if lazy and not get_settings().experimental.async_:
        parts.append(_LAZY_NOTE)
    parts.append(f"Command:\n{job.settings.command(source)}")
    if job.name == "run":
        parts.append(f"For a methods section:\n{report.methods_text}")
    return "\n\n".join(parts)
