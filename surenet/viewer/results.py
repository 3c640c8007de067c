"""A job's pictures as layers of the viewer."""

from typing import TYPE_CHECKING, Any

import numpy as np
from napari.utils.transforms import CompositeAffine

from surenet.viewer.source import Source

if TYPE_CHECKING:
    from surenet.viewer.jobs import Picture

_KIND = "surenet result"


def kind_of(layer: Any) -> str | None:
    """What a layer that the panel made holds, such as "residual"; None for any other layer."""
    return layer.metadata.get(_KIND)


def remove_previews(viewer: Any) -> None:
    for layer in [layer for layer in viewer.layers if kind_of(layer) == "preview"]:
        viewer.layers.remove(layer)


def add_picture(viewer: Any, source: Source, picture: "Picture", report: dict[str, Any]) -> None:
    """Add a layer in the source's place. The residual and the error start hidden."""
    settings = source.placement | source.look | picture.look
    if picture.corner is not None:
        parts = {name: settings[name] for name in ("scale", "translate", "rotate", "shear")}
        corner = np.array(picture.corner[: len(settings["scale"])])
        settings["translate"] = CompositeAffine(**parts)(corner)
    multiscale, selected = len(picture.levels) > 1, set(viewer.layers.selection)
    # A layer that starts visible computes its first plane, before it learns of the sliders.
    layer = viewer.add_image(
        picture.levels if multiscale else picture.levels[0],
        name=f"{source.name} {picture.kind}",
        rgb=source.rgb,
        multiscale=multiscale,
        visible=False,
        metadata={_KIND: picture.kind, "report": report},
        **settings,
    )
    layer.visible = picture.kind in ("preview", "denoised")
    viewer.layers.selection = selected
