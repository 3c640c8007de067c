"""The ``surenet`` command. Nothing heavy is imported until a command runs."""

import importlib
import os
import signal
import threading
from collections.abc import Sequence

from surenet.cli.arguments import build_parser
from surenet.cli.messages import USER_ERRORS, fail, memory_errors, shown_warnings, status

_STOPS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def _stop(*_: object) -> None:
    # Both the terminal and the shell send a hang-up, and the second must not stop the cleaning.
    for number in _STOPS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    arguments = build_parser().parse_args(argv)
    if threading.current_thread() is threading.main_thread():
        # A job scheduler's stop, or a terminal that closes, then cleans up like Ctrl-C.
        for number in _STOPS:
            if signal.getsignal(number) != signal.SIG_IGN:  # As it is under nohup.
                signal.signal(number, _stop)
    # With huge pages, torch gets a large tile's memory from Linux in half the time.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    try:
        with shown_warnings(), memory_errors():
            with status("starting surenet"):  # Importing torch takes seconds.
                command = importlib.import_module(f"surenet.cli.{arguments.command}")
            return command.run(arguments)
    except USER_ERRORS as error:
        return fail(error)
    except KeyboardInterrupt:
        hint = "; the same command resumes" if arguments.command == "train" else ""
        fail(f"interrupted{hint}")
        return 130
