"""Units of length and time, which each format spells in its own way."""

# The symbol (as in OME-XML and in calibrations), the name in OME-Zarr, and the size in Å.
_LENGTHS = (
    ("pm", "picometer", 1e-2),
    ("Å", "angstrom", 1.0),
    ("nm", "nanometer", 1e1),
    ("µm", "micrometer", 1e4),
    ("mm", "millimeter", 1e7),
    ("cm", "centimeter", 1e8),
    ("in", "inch", 2.54e8),
    ("m", "meter", 1e10),
)
_TIMES = {
    "ns": "nanosecond",
    "µs": "microsecond",
    "ms": "millisecond",
    "s": "second",
    "min": "minute",
    "h": "hour",
    "d": "day",
}

ANGSTROMS = {symbol: size for symbol, _, size in _LENGTHS}
SECONDS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
NAMES = {symbol: name for symbol, name, _ in _LENGTHS} | _TIMES
_SYMBOLS = {name: symbol for symbol, name in NAMES.items()} | {
    **dict.fromkeys(("um", "micron", "microns", "\\u00B5m", "\N{GREEK SMALL LETTER MU}m"), "µm"),
    "\\u00C5": "Å",
    "sec": "s",
    "msec": "ms",
    "hr": "h",
}


def symbol(unit: str) -> str:
    """The usual symbol for a unit, or the unit as given if it is not known."""
    return _SYMBOLS.get(unit, unit)
