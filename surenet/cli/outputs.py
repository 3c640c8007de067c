"""Which files a command reads, and where each result goes."""

import glob
import os
from pathlib import Path

from surenet import io
from surenet.errors import InputError

_MARK = "_denoised"


def pair_files(inputs: list[str], output: str | None, resuming: bool) -> list[tuple[Path, Path]]:
    """Each input file with its output. Clashes are refused here, before any work."""
    found = [path for name in inputs for path in _expand(name, beside=output is None)]
    sources = list({os.path.abspath(path): path for path in found}.values())
    if output is None:
        targets = [p.with_name(_MARK.join(io.split_suffix(p))) for p in sources]
    elif not _names_folder(output):
        if len(sources) > 1:
            raise InputError(f"{output}: {len(sources)} inputs need a folder as their output")
        targets = [Path(output)]
    else:
        targets = [Path(output) / path.name for path in sources]
    pairs = list(zip(sources, targets, strict=True))
    if resuming:  # A pattern now also matches the results of the first run.
        results = {os.path.realpath(t) for s, t in pairs if not _same(s, t)}
        pairs = [(s, t) for s, t in pairs if os.path.realpath(s) not in results]
        if clash := next((t for s, t in pairs if _same(s, t)), None):
            raise InputError(f"{clash}: the output is the input, so it would always be skipped")
    owners = {os.path.realpath(source): source for source, _ in pairs}
    for source, target in pairs:
        if (other := owners.setdefault(os.path.realpath(target), source)) != source:
            raise InputError(
                f"{target}: the result of {source} would replace {other} or its result; "
                "denoise them separately, to different folders"
            )
    if output is not None and _names_folder(output) and any(map(Path.exists, sources)):
        Path(output).mkdir(parents=True, exist_ok=True)
    return pairs


def _same(first: Path, second: Path) -> bool:
    return os.path.realpath(first) == os.path.realpath(second)


def _names_folder(output: str) -> bool:
    path = Path(output)
    if path.suffix.lower() == ".zarr":
        return False
    # "out.webp" is a file of a kind that cannot be written, but "sigma0.5" is a folder.
    return path.is_dir() or output.endswith(("/", os.sep)) or not path.suffix[1:2].isalpha()


def _expand(name: str, beside: bool) -> list[Path]:
    path = Path(name)
    if path.is_dir() and not io.is_image(path):
        found = io.find_images(path)
    elif not path.exists() and glob.has_magic(name):  # Windows' shells leave patterns to us.
        matches = map(Path, sorted(glob.glob(name, recursive=True)))
        found = [match for match in matches if io.is_image(match)]
    else:
        return [path]
    if beside:  # A second run must not denoise the first one's results.
        results = {p.with_name(_MARK.join(io.split_suffix(p))) for p in found}
        found = [p for p in found if p not in results]
    if not found:
        raise InputError(f"{name}: no images found; docs/formats.md lists the formats")
    return found
