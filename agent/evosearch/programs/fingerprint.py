"""The files that a task's scores depend on, and whether they are still the same."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from evosearch.errors import RunError
from evosearch.sandbox.grants import stamp
from evosearch.task import ProgramTask
from evosearch.task.fields import FUNCTION_FILE

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr/bin", "/usr/lib", "/usr/share", "/bin", "/lib")


class Fingerprint:
    def __init__(self, task: ProgramTask, home: Path, read: Iterable[Path]) -> None:
        others = [*map(Path, _SYSTEM), Path(__file__).parents[1], *task.sandbox.write]
        own = (file for file in read if not any(map(file.is_relative_to, others)))
        starts = {*task.program, *task.starts}  # these are read once
        files = sorted(filter(Path.is_file, {*starts, *task.code, *task.private, *own}))
        files = [file for file in files if not FUNCTION_FILE.fullmatch(file.name)]
        self._home = home
        self._stamps = {file: stamp(file) for file in files if file not in starts}
        self.digests = {os.path.relpath(file, home): digest(file) for file in files}

    def check(self) -> None:
        """Each evaluation reads these afresh, so an edit would put scores on another scale."""
        for file, then in self._stamps.items():
            if (now := stamp(file)) != then:
                name = os.path.relpath(file, self._home)
                if digest(file) != self.digests[name]:
                    raise RunError(f"{name} changed during the run: restore it to go on")
                self._stamps[file] = now


def digest(file: Path) -> str | None:
    with suppress(OSError), file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
    return None
