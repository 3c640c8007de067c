"""Imports run one way, through the layers that docs/architecture.md lists."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_module_imports_from_a_later_layer():
    table = (ROOT / "docs/architecture.md").read_text().split("## Layers")[1].split("\n## ")[0]
    rows = [
        re.findall(r"`(\w+)", line.split("|")[1]) for line in re.findall(r"^\| `.*", table, re.M)
    ]
    layer = {name: number for number, row in enumerate(rows) for name in row}
    backwards = set()
    for path in (ROOT / "surenet").rglob("*.py"):
        own = path.relative_to(ROOT / "surenet").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())) if not own.startswith("__") else ():
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("surenet"):
                names = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                backwards |= {(own, name) for name in names if layer.get(name, 0) > layer[own]}
    assert not backwards
