"""What each array of a FITS file is for: science, its errors, its flags, or something else.

The standard does not say, so this follows the names that observatories and astropy use.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

Planes = dict[int, Any]
"""The parts of a file that hold arrays, by their places in it."""

SCIENCE = re.compile(r"SCI(ENCE)?|DATA|FLUX|IMAGE|PRIMARY")
ERRORS = re.compile(r"ERR(OR)?S?|I?VAR(IANCE)?|INVVAR|SIG(MA)?|UNC(ERT\w*)?|STAT|STD(DEV)?|"
                    r"RMS|NOISE|WHT|WEIGHTS?|WGT")  # fmt: skip
FLAGS = re.compile(r"DQ|QUAL(ITY)?|MASK|MSK|FLAGS?|BPM")
PREVIEWS = re.compile(r"THUMB(NAIL)?|PREVIEW")
OTHERS = re.compile(r"CON|CTX|CONTEXT|EXP(OSURE|MAP)|COVERAGE|SEGMAP|PSF|WAVE(LENGTH)?")

# The power that makes an error plane a variance. astropy states the kind in UTYPE, and ESO in
# HDUCLAS3. Of the names, only these are certain: a weight's scale, for one, is not.
STATED_POWERS = {"VarianceUncertainty": 1, "StdDevUncertainty": 2, "InverseVariance": -1}
STATED_POWERS |= {"MSE": 1, "RMSE": 2, "INVMSE": -1, "INVRMSE": -2}
NAMED_POWERS = {
    re.compile(r"VAR(IANCE)?"): 1,
    re.compile(r"ERR(OR)?S?|SIG(MA)?|STD(DEV)?|RMS"): 2,
    re.compile(r"IVAR(IANCE)?|INVVAR"): -1,
}


def _is_named(hdu: Any, *kinds: re.Pattern[str]) -> bool:
    words = re.findall("[A-Z]+", f"{hdu.name} {hdu.header.get('HDUCLAS2', '')}".upper())
    return any(kind.fullmatch(word) for kind in kinds for word in words)


def is_error(hdu: Any) -> bool:
    return _is_named(hdu, ERRORS)


def is_preview(hdu: Any) -> bool:
    return _is_named(hdu, PREVIEWS)


def science(planes: Planes) -> list[int]:
    """Extensions named SCI if there are any, and otherwise all that are not named as helpers."""
    return [index for index, hdu in planes.items() if hdu.name in ("SCI", "SCIENCE")] or [
        index
        for index, hdu in planes.items()
        if not _is_named(hdu, ERRORS, FLAGS, PREVIEWS, OTHERS)
    ]


def power(hdu: Any) -> int:
    """The power of an error plane that is a variance, or 0 if that is not known."""
    for key in "UTYPE", "HDUCLAS3":
        if hdu.header.get(key) in STATED_POWERS:
            return STATED_POWERS[hdu.header[key]]
    return next((own for kind, own in NAMED_POWERS.items() if _is_named(hdu, kind)), 0)


def errors_of(index: int, planes: Planes, images: list[int]) -> int | None:
    """The place of the error plane of the science image at ``index``."""
    return _partner(index, planes, images, [at for at, hdu in planes.items() if power(hdu)])


def flags_of(index: int, planes: Planes, images: list[int]) -> int | None:
    """The place of the flags of the science image at ``index``."""
    flags = [at for at, hdu in planes.items() if _is_named(hdu, FLAGS) and hdu.header["BITPIX"] > 0]
    return _partner(index, planes, images, flags)


def _partner(index: int, planes: Planes, images: list[int], helpers: list[int]) -> int | None:
    """The one helper that belongs to an image: by its name and version, or else by its place."""

    def chip(at: int) -> tuple[Any, ...]:
        """CCD1.SCI and CCD1.ERR are one chip's, as are SCI and ERR with the same EXTVER."""
        words = re.findall(r"[A-Z]+|\d+", planes[at].name.upper())
        own = [w for w in words if not any(k.fullmatch(w) for k in (SCIENCE, ERRORS, FLAGS))]
        return planes[at].ver, *own

    helpers = [at for at in helpers if at != index and planes[at].shape == planes[index].shape]
    if len(named := [at for at in helpers if chip(at) == chip(index)]) == 1:
        return named[0]
    end = next((at for at in images if at > index), max(planes) + 1)
    others = {chip(at) for at in images} - {chip(index)}
    placed = [at for at in named or helpers if index < at < end and chip(at) not in others]
    # Two planes under whole names, such as ERR and VAR, say the same. VAR_POISSON is only a part.
    return placed[0] if placed and (named or len(placed) == 1) else None


def flagged(header: Any, primary: Any) -> Callable[[np.ndarray], np.ndarray]:
    """The function that says where a plane of flags marks a pixel as bad.

    As a rule any bit does. But JWST's first bit alone means "do not use", and the Rubin
    Observatory's pipeline also has bits for the pixels of sources.
    """
    if primary.get("TELESCOP") == "JWST":
        return partial(_has_bits, bits=1)
    harmless = [key for key in header if re.fullmatch(r"MP_(DETECTED\w*|NOT_DEBLENDED)", key)]
    return partial(_has_bits, bits=~sum(1 << header[key] for key in harmless))


def _has_bits(flags: np.ndarray, bits: int) -> np.ndarray:
    return np.nan_to_num(flags, nan=1).astype(np.int64) & bits != 0
