"""Write reference.md, beside this file, from the docstrings: python docs/reference.py."""

import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MODULES = ("", ".losses", ".noise", ".scalar", ".shrinkers", ".transforms")
HEAD = """# API reference

`python docs/reference.py` writes this page from the docstrings. [Python API](api.md) has examples.
"""


def signature(name: str, thing: Any) -> str:
    """The call, without annotations; of a property or an exception, just the name."""
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return name
    parameters = inspect.signature(thing).parameters.values()
    shown = [p.replace(annotation=p.empty) for p in parameters if not re.match("self$|_", p.name)]
    return name + str(inspect.Signature(shown))


def markdown(docstring: str) -> str:
    """A section such as ``Args:`` becomes a list, with an item for each of its entries."""
    lines, listing = [], False
    for line in inspect.cleandoc(docstring).replace("``", "`").splitlines():
        if re.fullmatch(r"[A-Z]\w+:", line):
            lines, listing = [*lines, line, ""], line in ("Args:", "Attributes:")
        elif listing and (entry := re.match(r" {4}(\w[\w, ]*): (.*)", line)):
            lines.append(f"- `{entry[1]}`: {entry[2]}")
        else:
            lines.append(re.sub("^ +", "  ", line))
    return "\n".join(lines)


def members(owner: type) -> Iterator[str]:
    """One line for each documented method and property that the class itself defines."""
    for name, member in vars(owner).items():
        if not name.startswith("_") and (inspect.isfunction(member) or type(member) is property):
            summary = " ".join((member.__doc__ or "").split("\n\n")[0].split())
            if summary:
                yield f"- `.{signature(name, member)}`: {markdown(summary)}"


def sections() -> Iterator[str]:
    homes: dict[Any, str] = {}
    for module in (importlib.import_module(f"surenet{suffix}") for suffix in MODULES):
        yield f"## {module.__name__}"
        for name in sorted(module.__all__, key=str.lower):
            thing = getattr(module, name)
            if not (inspect.isclass(thing) or inspect.isfunction(thing)):
                continue
            yield f"### {name}"
            if (home := homes.setdefault(thing, module.__name__)) != module.__name__:
                yield f"The same as `{home}.{name}`."
                continue
            yield f"`{signature(name, thing)}`\n\n{markdown(thing.__doc__ or '')}"
            if inspect.isclass(thing) and (listed := "\n".join(members(thing))):
                yield listed


def page() -> str:
    return "\n\n".join(part.strip() for part in (HEAD, *sections())) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(page(), "utf-8")
