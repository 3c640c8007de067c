"""Where the frames of DICOM files lie, and how they form a volume."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_SAME_PLACE = 0.01
"""In millimetres. Positions are decimal text, which scanners round in their own ways."""


def frame_count(dataset: Any) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def frame_value(dataset: Any, frame: int, group: str, name: str) -> Any:
    """An attribute of one frame. Enhanced files keep it in a functional group; None if absent."""
    own = dataset.get("PerFrameFunctionalGroupsSequence") or []
    for holder in (*own[frame : frame + 1], *(dataset.get("SharedFunctionalGroupsSequence") or ())):
        for item in holder.get(group) or ():
            if item.get(name) is not None:
                return item.get(name)
    return dataset.get(name)


@dataclass(frozen=True)
class Place:
    """A frame in the patient's coordinates (left, posterior, superior), in millimetres.

    ``directions`` are those in which the column and the row number grow, and ``spacing`` the steps
    along them.
    """

    corner: np.ndarray | None
    directions: np.ndarray | None
    spacing: tuple[float, float] | None
    thickness: float

    @classmethod
    def of(cls, dataset: Any, frame: int = 0) -> "Place":
        def numbers(group: str, name: str, count: int) -> Any:
            values = np.ravel(np.array(frame_value(dataset, frame, group, name) or (), float))
            return values if len(values) == count else None

        directions = numbers("PlaneOrientationSequence", "ImageOrientationPatient", 6)
        spacing = numbers("PixelMeasuresSequence", "PixelSpacing", 2)
        thickness = numbers("PixelMeasuresSequence", "SliceThickness", 1)
        return cls(
            numbers("PlanePositionSequence", "ImagePositionPatient", 3),
            None if directions is None else directions.reshape(2, 3),
            # DICOM gives the distance between rows first.
            None if spacing is None else (float(spacing[1]), float(spacing[0])),
            1.0 if thickness is None else float(thickness[0]),
        )

    @property
    def known(self) -> bool:
        return self.corner is not None and self.directions is not None

    def is_parallel(self, other: "Place") -> bool:
        return (
            self.directions is not None
            and other.directions is not None
            and np.allclose(self.directions, other.directions, atol=1e-3)
        )


@dataclass(frozen=True)
class Volume:
    """``order`` has a frame's index for each position on the leading ``axes``."""

    order: np.ndarray
    axes: str
    calibration: dict[str, Any]
    warnings: list[str]


def arrange(places: Sequence[Any]) -> Volume:
    """Sort frames by their depth. Those at one depth, such as times or echoes, keep their order."""
    first = places[0]
    spacing = dict(zip("XY", first.spacing or (), strict=False))

    def volume(order: Any, axes: str, *warnings: str, **more: Any) -> Volume:
        known = {"spacing": spacing, "units": dict.fromkeys(spacing, "mm")} if spacing else {}
        return Volume(np.array(order), axes, known | more, list(warnings))

    if not all(place.known and place.is_parallel(first) for place in places):
        return volume(range(len(places)), "I") if len(places) > 1 else volume(0, "")
    normal = np.cross(*first.directions)
    depths = [float(place.corner @ normal) for place in places]
    at_depth, level = defaultdict[float, list[int]](list), -np.inf
    for index in np.argsort(depths).tolist():
        level = depths[index] if depths[index] - level > _SAME_PLACE else level
        at_depth[level].append(index)
    slices = [sorted(indices) for indices in at_depth.values()]
    if len({len(indices) for indices in slices}) > 1:
        ranked = [(rank, at, i) for at, own in enumerate(slices) for rank, i in enumerate(own)]
        text = "some positions have more images than others, so the series is a plain stack"
        return volume([index for *_, index in sorted(ranked)], "I", text)
    order = np.transpose(slices)
    axes = "".join(letter for letter, n in zip("TZ", order.shape, strict=True) if n > 1)
    corners = np.array([places[index].corner for index in order[0]])
    steps = np.diff(corners, axis=0) if "Z" in axes else [normal * first.thickness]
    step = np.mean(steps, axis=0)
    if np.abs(steps - step).max() > _SAME_PLACE + 0.01 * np.linalg.norm(step):
        text = "the slices are unevenly spaced, or some are missing; only DICOM keeps their places"
        return volume(order.squeeze(), axes, text)
    if not spacing:
        return volume(order.squeeze(), axes)
    columns = [*(first.directions * np.array(first.spacing)[:, None]), step, corners[0]]
    affine = np.vstack([np.transpose(columns) * [[-1], [-1], [1]], [0, 0, 0, 1]])
    if "Z" in axes:
        spacing["Z"] = float(step @ normal)
    return volume(order.squeeze(), axes, affine=affine.tolist())
