"""Handles a command's signals, standard output, standard error and exit code."""

import os
import re
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from evosearch.errors import RunError, TaskError, Unfinished

if TYPE_CHECKING:
    from evosearch.runs.history import Watcher


@contextmanager
def watched() -> Iterator[Watcher]:
    """For work that takes a while: shows its progress, and lets a signal stop it in good order."""
    from evosearch.results.terminal.progress import progress

    signal.signal(signal.SIGINT, signal.default_int_handler)  # shells ignore it in background jobs
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    with exit_codes(), _output_to_stderr(), progress() as watcher:
        yield watcher


@contextmanager
def exit_codes(os_error: int = 1) -> Iterator[None]:
    """Turns any failure but an unfinished run into one line."""
    try:
        yield
    except Unfinished, BrokenPipeError:
        raise
    except (TaskError, RunError, OSError, KeyboardInterrupt) as error:
        say(str(error) or "interrupted")
        codes = {TaskError: 2, OSError: os_error}
        sys.exit(next((code for kind, code in codes.items() if isinstance(error, kind)), 1))


def command(*words: object) -> str:
    return shlex.join(["evo", *map(str, words)])


def printable(text: str) -> str:
    """Without control characters, through which a model's text could drive the terminal."""
    lines = text.replace("\r\n", "\n")
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda char: repr(char[0])[1:-1], lines)


def say(message: str) -> None:
    print(f"evo: {printable(message)}", file=sys.stderr, flush=True)


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Plug-ins, metrics and Ray all print, and standard output is for the result alone."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)
