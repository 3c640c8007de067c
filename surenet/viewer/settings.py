"""The panel's settings, as arguments of ``denoise`` and as a command."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from surenet import io
from surenet.viewer.source import Source


@dataclass(frozen=True)
class Settings:
    """The defaults are those of the panel. Empty ``axes`` are the layer's own.

    ``stated`` is a sigma, or a noise as ``--noise`` takes it. It overrules the kind in ``noise``.
    """

    noise: str = "auto"
    stated: str = ""
    model: str = "auto"
    strength: float = 1.0
    despike: bool = False
    axes: str = ""
    error_map: bool = True
    all_channels: bool = False
    together: bool = False
    keep_flux: int = 0

    def axes_for(self, source: Source) -> str:
        return self.axes.strip().upper() or source.axes

    def changed_options(self) -> dict[str, Any]:
        """The arguments of ``denoise`` that are not at their defaults. Each is a flag as well."""
        names = ("noise", "model", "strength", "despike", "keep_flux")
        options = {n: getattr(self, n) for n in names if getattr(self, n) != getattr(Settings, n)}
        if self.together:
            options["channels"] = "together"
        if stated := self.stated.strip():
            try:
                options["noise"] = f"gaussian:sigma={float(stated)}"
            except ValueError:
                options["noise"] = stated
        return options

    def command(self, source: Source) -> str:
        """The command that does the same to the layer's file, or to IMAGE.tif if it has none."""
        readable = source.path and (source.origin or io.is_image(source.path))
        path = source.path if source.path and readable else Path("IMAGE.tif")
        words = ["surenet", "denoise", str(path)]
        if axes := self._file_axes(source):
            words += ["--axes", axes]
        for name, value in self.changed_options().items():
            flag = f"--{name.replace('_', '-')}"
            words += [flag] if value is True else [flag, str(value)]
        stem, suffix = io.split_suffix(path)
        suffix = suffix if io.can_store(path, "float32") else ".tif"
        words += ["--residual", str(path.with_name(f"{stem}_residual{suffix}"))]
        if self.error_map:
            words += ["--error-map", str(path.with_name(f"{stem}_error{suffix}"))]
        return shlex.join(words)

    def _file_axes(self, source: Source) -> str | None:
        """The axes in the file's own order, unless the command finds the same by itself."""
        axes, origin = self.axes_for(source), source.origin
        if origin and origin.axes and len(axes) == len(origin.order):
            letters = list(origin.axes)
            for axis, letter in zip(origin.order, axes, strict=True):
                letters[axis] = letter
            return None if "".join(letters) == origin.axes else "".join(letters)
        return None if axes == "YX" else axes
