"""A job's pictures as layers of the viewer."""

from typing import TYPE_CHECKING, Any

import numpy as np
from napari.utils.transforms import CompositeAffine

from surenet.viewer.source import KIND, MADE_FROM, Source

if TYPE_CHECKING:
    from surenet.viewer.jobs import Picture

_STANDS_FOR = "surenet layer"
_COVERING = ("translucent", "translucent_no_depth", "opaque")


def kind_of(layer: Any) -> str | None:
    """What a layer that the panel made holds, such as "residual"; None for any other layer."""
    return layer.metadata.get(KIND)


def latest_result(viewer: Any, source: Any) -> Any:
    """The denoised layer of ``source`` that shows, or else the newest. None if it has none."""
    found = [each for each in _stand_ins(viewer, source) if kind_of(each) == "denoised"]
    return max(found, key=lambda each: each.visible, default=None)


def _stand_ins(viewer: Any, source: Any) -> list[Any]:
    return [each for each in viewer.layers if each.metadata.get(_STANDS_FOR) == source.unique_id]


def remove_previews(viewer: Any) -> None:
    for layer in [layer for layer in viewer.layers if kind_of(layer) == "preview"]:
        viewer.layers.remove(layer)


def add_picture(
    viewer: Any, source: Source, picture: "Picture", report: dict[str, Any], axes: str
) -> None:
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
        metadata={
            KIND: picture.kind,
            MADE_FROM: source.origin,
            "report": report,
            "axes": axes,
            "source type": str(source.levels[0].dtype),
        },
        **settings,
    )
    if picture.kind in ("preview", "denoised"):
        _stand_in(viewer, source.layer, layer)
        layer.visible = True
    viewer.layers.selection = selected


def _stand_in(viewer: Any, source: Any, result: Any) -> None:
    """Put a result just above its source, which then hides whenever the result shows.

    Channels are blended by adding, so both together would look like neither.
    """
    if source not in viewer.layers:
        return
    for earlier in _stand_ins(viewer, source):
        earlier.visible = False
    result.metadata[_STANDS_FOR] = source.unique_id
    viewer.layers.move(viewer.layers.index(result), viewer.layers.index(source) + 1)
    if kind_of(result) == "preview" and result.blending in _COVERING and result.opacity == 1:
        source.visible = True  # It covers its own part, and the rest should still be seen.
        return

    def swap(_: Any) -> None:
        source.visible = not result.visible

    def restore(event: Any) -> None:
        if event.value.unique_id in (result.unique_id, source.unique_id):
            viewer.layers.events.removed.disconnect(restore)
            result.events.visible.disconnect(swap)
            source.visible |= result.visible

    result.events.visible.connect(swap)
    viewer.layers.events.removed.connect(restore)
