"""Which files a command reads, and where each result goes."""

import glob
import os
from collections import Counter
from pathlib import Path

from surenet import io
from surenet.errors import InputError
from surenet.io.formats import images_among, visible_files
from surenet.io.reader import one_of_each_set

_MARK = "_denoised"


def pair_files(
    inputs: list[str], output: str | None, resuming: bool, sequence: bool = False
) -> list[tuple[Path, Path]]:
    """Each input with its output. Clashes are refused here, before any work.

    With ``sequence`` an input is a folder of frames, and its output may be one too.
    """
    beside = output is None
    found = map(Path, inputs) if sequence else [p for n in inputs for p in _expand(n, beside)]
    sources = one_of_each_set(list({os.path.abspath(path): path for path in found}.values()))
    mark = _MARK if beside else ""
    if sequence:
        sources = [Path(os.path.abspath(p)) if p.name in ("", "..") else p for p in sources]
    names = [path.name + mark for path in sources] if sequence else _result_names(sources, mark)
    if output is None:
        targets = list(map(Path.with_name, sources, names))
    elif not io.names_folder(output) and len(sources) > 1:
        raise InputError(f"{output}: {len(sources)} inputs need a folder as their output")
    elif not io.names_folder(output) or (sequence and len(sources) == 1):
        targets = [Path(output)]
    else:
        targets = [Path(output) / name for name in names]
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
    if output is not None and io.names_folder(output) and any(map(Path.exists, sources)):
        targets[0].parent.mkdir(parents=True, exist_ok=True)
    return pairs


def has_result(source: Path, target: Path) -> bool:
    """Whether anything has the result's name: the file, or any frame in a folder."""
    if source.is_dir() and target.is_dir() and not io.is_image(target):
        frames = filter(io.is_image, visible_files(source))
        return any((target / io.output_name(frame)).exists() for frame in frames)
    return target.exists()


def _result_names(sources: list[Path], mark: str) -> list[str]:
    """Where a.heic lies beside a.png, its result is a_heic.png, so that the two do not clash."""
    counts = Counter((path.parent, io.output_name(path).casefold()) for path in sources)
    return [
        io.output_name(path, _own_mark(path) + mark)
        if counts[path.parent, io.output_name(path).casefold()] > 1
        else io.output_name(path, mark)
        for path in sources
    ]


def _own_mark(path: Path) -> str:
    return "" if io.output_name(path) == path.name else f"_{path.suffix[1:]}"


def _same(first: Path, second: Path) -> bool:
    return os.path.realpath(first) == os.path.realpath(second)


def _expand(name: str, beside: bool) -> list[Path]:
    path = Path(name)
    if path.is_dir() and not io.is_image(path):
        listed = visible_files(path)
    elif not path.exists() and glob.has_magic(name):  # Windows' shells leave patterns to us.
        listed = list(map(Path, sorted(glob.glob(name, recursive=True))))
    else:
        return [path]
    found = images_among(listed)
    if beside:  # A second run must not denoise the first one's results.
        results = {
            p.with_name(io.output_name(p, own + _MARK)) for p in found for own in ("", _own_mark(p))
        }
        found = [p for p in found if p not in results]
    if not found:
        raise InputError(f"{name}: no images found; docs/formats.md lists the formats")
    return found
