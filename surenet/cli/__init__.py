"""The ``surenet`` command. Nothing heavy is imported until a command runs."""

import importlib
import os
import signal
import threading
from collections.abc import Sequence

from surenet.cli.arguments import build_parser
from surenet.cli.messages import USER_ERRORS, fail, memory_errors, shown_warnings


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    arguments = build_parser().parse_args(argv)
    if threading.current_thread() is threading.main_thread():
        # A job scheduler's stop then cleans up like Ctrl-C.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    # With huge pages, torch gets a large tile's memory from Linux in half the time.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    try:
        with shown_warnings(), memory_errors():
            return importlib.import_module(f"surenet.cli.{arguments.command}").run(arguments)
    except USER_ERRORS as error:
        return fail(error)
    except KeyboardInterrupt:
        hint = "; the same command resumes" if arguments.command == "train" else ""
        fail(f"interrupted{hint}")
        return 130
