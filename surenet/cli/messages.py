"""Results go to standard output; warnings and errors go to standard error, one line each."""

import errno
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from surenet.errors import InputError, SurenetWarning

USER_ERRORS = (InputError, OSError, MemoryError)

_NEXT_STEPS: dict[int | None, str] = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), "free some space, or write to another disk"),
    **dict.fromkeys((errno.EACCES, errno.EPERM), "change its permissions, or use another folder"),
    **dict.fromkeys((errno.EEXIST, errno.ENOTDIR), "a file is in the way; choose another name"),
    errno.EROFS: "write to another disk, with -o",
    errno.ENOENT: "check the path",
    errno.EISDIR: "give the name of a file",
    errno.ENAMETOOLONG: "choose a shorter name, with -o",
}


def say(text: str, stream: TextIO | None = None) -> None:
    """Print around any progress bar. A file name that the terminal cannot show is escaped."""
    from tqdm import tqdm

    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    tqdm.write(text.encode(encoding, "backslashreplace").decode(encoding), stream)
    stream.flush()


def explained(error: object) -> str:
    """An error in the user's words, with a next step."""
    if isinstance(error, MemoryError):
        return "out of memory; try a smaller --tile, or in training a smaller batch"
    if isinstance(error, OSError) and error.errno in _NEXT_STEPS:
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror}; {_NEXT_STEPS[error.errno]}"
    return str(error)


def fail(error: object, about: object = "") -> int:
    """Print an error, and return the exit status for it."""
    say(f"surenet: error: {_named(explained(error), about)}", sys.stderr)
    return 1


def warn(text: str, about: object = "") -> None:
    say(f"surenet: warning: {_named(text, about)}", sys.stderr)


@contextmanager
def memory_errors() -> Iterator[None]:
    """torch reports a lack of memory as a RuntimeError, like any fault of the program's own."""
    try:
        yield
    except RuntimeError as error:
        if "allocate memory" in str(error) or "out of memory" in str(error):
            raise MemoryError from error
        raise


@contextmanager
def shown_warnings(about: object = "") -> Iterator[list[str]]:
    """Show each warning as one line, and add it to the list that is yielded."""
    shown = []

    def show(message: Any, *_: Any, **__: Any) -> None:
        shown.append(str(message))
        warn(str(message), about)

    with warnings.catch_warnings():
        warnings.simplefilter("always", SurenetWarning)
        warnings.showwarning = show
        yield shown


@contextmanager
def progress_bar(unit: str, total: int | None = None) -> Iterator[Any]:
    """A ``progress`` callback that draws a bar on a terminal, once the work proves slow."""
    from tqdm import tqdm

    with tqdm(total=total, unit=unit, disable=None, delay=0.5, leave=False) as bar:

        def progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield progress


@contextmanager
def status(text: str) -> Iterator[None]:
    """Show on a terminal what is going on, until the block ends."""
    from tqdm import tqdm

    shown = text.encode("ascii", "backslashreplace").decode()
    with tqdm(desc=shown, bar_format="{desc} ...", disable=None, leave=False):
        yield


@contextmanager
def stages(*names: tuple[str, str]) -> Iterator[list[Any]]:
    """A ``progress`` callback for each stage's name and unit. They share one bar on a terminal.

    A step may take many seconds, so the bar's clock goes on by itself.
    """
    from tqdm import tqdm

    def callback(name: str, unit: str) -> Any:
        def progress(done: int, total: int) -> None:
            if bar.disable:
                return
            if name != bar.desc or done < bar.n:
                bar.desc, bar.unit = name, unit
                bar.reset(total)
            bar.total = total
            bar.update(done - bar.n)

        return progress

    def tick() -> None:
        while not ended.wait(1):
            bar.refresh()

    ended = threading.Event()
    with tqdm(desc=names[0][0], unit=names[0][1], total=1, disable=None, leave=False) as bar:
        clock = threading.Thread(target=tick, daemon=True)
        clock.start()
        try:
            yield [callback(*each) for each in names]
        finally:
            ended.set()
            clock.join()


def _named(text: str, about: object) -> str:
    text = " ".join(text.splitlines())
    return text if str(about) in text else f"{about}: {text}"
