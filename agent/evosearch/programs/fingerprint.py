"""Hashes the files that scores depend on, so that a run notices when one has changed."""

import hashlib
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from evosearch.errors import RunError
from evosearch.execution.sandbox.grants import stamp
from evosearch.execution.setup import Setup
from evosearch.task.fields import FUNCTION_FILE

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr/bin", "/usr/lib", "/usr/share", "/bin", "/lib")


class Fingerprint:
    def __init__(self, setup: Setup, starts: Collection[Path], read: Iterable[Path]) -> None:
        """`starts` are read only once, and `read` are the files that the evaluator opened."""
        others = [*map(Path, _SYSTEM), Path(__file__).parents[1], *setup.write]
        own = (file for file in read if not any(map(file.is_relative_to, others)))
        home = setup.home
        files = sorted(filter(Path.is_file, {*starts, *setup.code, *setup.private, *own}))
        files = [file for file in files if not FUNCTION_FILE.fullmatch(file.name)]
        self._home = home
        self._stamps = {file: stamp(file) for file in files if file not in starts}
        self.digests = {os.path.relpath(file, home): digest(file) for file in files}

    def with_registered(self, names: Iterable[str]) -> dict[str, Any]:
        """The digests, with those of any registered files that the start did not read now."""
        by_name = {Path(name).name: value for name, value in self.digests.items()}
        # If the task's folder has moved, a file outside it has another relative path.
        return self.digests | {
            name: digest(self._home / name)
            or (name.startswith("..") and by_name.get(Path(name).name))
            for name in names
            if name not in self.digests
        }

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
