"""The order of frames, from the numbers in their names."""

import re
from pathlib import Path
from typing import Any

from surenet.io.formats import split_suffix

# Digits with more than one point or comma among them are a date or a time, and no decimal.
_NUMBER = re.compile(r"(-?)((?<!\d[.,])\d+[.,]\d+(?![.,]?\d)(?:e[-+]\d+)?|\d+(?:e[-+]\d+)?)")


def in_order(paths: list[Path]) -> tuple[list[Path], str | None]:
    """The paths by the values of their numbers, and a warning if they could be read otherwise."""
    parts = {path: _NUMBER.split(split_suffix(path)[0].casefold()) for path in paths}
    # Each is a text, then for each number its dash, its digits and the text after it.
    keys: dict[Path, list[Any]] = {path: [own[0]] for path, own in parts.items()}
    for at in range(1, max(map(len, parts.values()), default=0), 3):
        found = {path: own[at - 1 : at + 3] for path, own in parts.items() if len(own) > at}
        dashed = [text for text, dash, _, _ in found.values() if dash]
        # In frame-1 the dash only separates. It is a sign if it follows a separator of its own,
        # or if some names do without it.
        signed = len(dashed) < len(found) or not any(
            text[-1:].isalnum() or (at > 1 and not text) for text in dashed
        )
        values = [float(digits.replace(",", ".")) for _, _, digits, _ in found.values()]
        # 1.1 and 1.10 can only be two counters.
        spellings = {digits.lstrip("0") for _, _, digits, _ in found.values()}
        counters = len(set(values)) < len(spellings)
        for (path, (_, dash, digits, text)), value in zip(found.items(), values, strict=True):
            number: list[Any] = _counters(digits) if counters or digits.isdecimal() else [value]
            keys[path] += [[-each for each in number] if dash and signed else number, text]
    ordered = sorted(paths, key=lambda path: (keys[path], path.name))
    if ordered == sorted(paths, key=lambda path: (_natural(path.name), path.name)):
        return ordered, None
    names = ", ".join(path.name for path in ordered[:4])
    return ordered, f"the names are read as signed or decimal numbers, in the order {names}"


def _counters(digits: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", digits)]


def _natural(name: str) -> list[Any]:
    """A key that knows only whole numbers, as file managers do."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]
