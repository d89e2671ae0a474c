"""Notes the files that this process reads, so that a resumed run can tell if one has changed."""

import ctypes
import os
import select
import sys
from collections.abc import Callable, Iterable
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

_IN_OPEN = 0x20


def watch_opening(files: Iterable[Path]) -> Callable[[], bool]:
    """A test of whether any process has opened one of them since. It is true if we cannot tell."""
    libc = ctypes.CDLL(None)
    events = libc.inotify_init1(os.O_CLOEXEC) if sys.platform == "linux" else -1
    if any(events < 0 or libc.inotify_add_watch(events, bytes(f), _IN_OPEN) < 0 for f in files):
        return lambda: True
    return lambda: bool(select.select([events], [], [], 0)[0])


class FileTrace:
    def __init__(self) -> None:
        self._paths: set[str] = set()
        sys.addaudithook(self._note)

    def drain(self) -> list[str]:
        """Those read since the last call."""
        paths, self._paths = self._paths, set()
        return list(paths)

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            path, _, flags = arguments
            if not isinstance(path, int) and not flags & (os.O_WRONLY | os.O_RDWR):
                name = os.path.abspath(os.fsdecode(path))  # noqa: PTH100
                compiled = "/__pycache__/" in name and name.endswith(".pyc")
                self._paths.add(source_from_cache(name) if compiled else name)
        elif event == "subprocess.Popen":  # a command reads the files that it names
            words = [os.fsdecode(argument) for argument in arguments[1]]
            named = filter(os.path.isfile, {*words, *" ".join(words).split()})
            self._paths.update(map(os.path.abspath, named))
