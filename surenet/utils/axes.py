"""Which axis of an array means what."""

from dataclasses import dataclass
from numbers import Integral

from surenet.errors import InputError

_LETTERS = "XYZTCSQIAPRHELVMJK"  # tifffile's codes.
_LONG_MOVIE = 32


@dataclass(frozen=True)
class Axes:
    """The positions of an array's axes, by their role.

    Attributes:
        plane: The rows and the columns; None for one that the array lacks.
        samples: The colour axis ``S``, if any.
        channels: The axis ``C`` of unrelated channels, if any.
        stack: The other axes. The last is the one along which planes count as neighbours, and
            the one before it holds repeats of them.
    """

    letters: str
    plane: tuple[int | None, int | None]
    samples: int | None
    channels: int | None
    stack: tuple[int, ...]


def resolve_axes(shape: tuple[int, ...], axes: str | None, channel_axis: int | None) -> Axes:
    """The roles that ``axes`` or ``channel_axis`` state, or that the shape alone makes plain."""
    if not shape or 0 in shape:
        raise InputError(f"the image is empty: its shape is {shape}")
    if axes is not None and channel_axis is not None:
        raise InputError("give axes or channel_axis, not both")
    letters = _implied(shape, channel_axis) if axes is None else str(axes).upper()
    if len(letters) != len(shape):
        raise InputError(f"axes {letters!r} names {len(letters)} axes but the shape is {shape}")
    if set(letters) - set(_LETTERS) or any(letters.count(letter) > 1 for letter in "XYZTCS"):
        raise InputError(f"axes {letters!r} must use letters such as T, Z, C, Y, X, S, each once")
    if "X" not in letters and "Y" not in letters:
        raise InputError(f"axes {letters!r} names neither Y nor X")
    found = {letter: index for index, letter in enumerate(letters)}
    if "S" in found and shape[found["S"]] > 4:
        raise InputError(
            f"axis S is colour, of at most 4 samples, not {shape[found['S']]}; use C for channels"
        )
    others = [index for index, letter in enumerate(letters) if letter not in "XYCS"]

    def worth(index: int) -> tuple[bool, int, int]:
        """A long movie offers more than any depth, and a very short axis offers little."""
        return letters[index] == "T" and shape[index] >= _LONG_MOVIE, min(shape[index], 8), index

    stack = tuple(sorted(others, key=worth))
    return Axes(letters, (found.get("Y"), found.get("X")), found.get("S"), found.get("C"), stack)


def _implied(shape: tuple[int, ...], channel_axis: int | None) -> str:
    if channel_axis is None:
        if len(shape) > 3 or (len(shape) == 3 and {shape[0], shape[-1]} & {3, 4}):
            raise InputError(
                f"the axes of shape {shape} are ambiguous; give axes (such as 'YXS' for colour, "
                "'ZYX' for a stack) or channel_axis"
            )
        # One plane with a trailing axis of 1 is no stack of one-column images.
        return "YXC" if len(shape) == 3 and shape[-1] == 1 else "ZYX"[-len(shape) :]
    if not isinstance(channel_axis, int | Integral) or not -len(shape) <= channel_axis < len(shape):
        raise InputError(f"channel_axis {channel_axis!r} is not an axis of shape {shape}")
    if not 2 <= len(shape) <= 4:
        raise InputError(f"channel_axis alone cannot describe shape {shape}; give axes")
    letters = list("ZYX"[1 - len(shape) :])
    letters.insert(channel_axis % len(shape), "S" if shape[channel_axis] == 3 else "C")
    return "".join(letters)
