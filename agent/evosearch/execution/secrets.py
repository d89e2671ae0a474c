"""Decides which of the files around a task are secret, and keeps their keys out of messages."""

import filecmp
import os
import re
from contextlib import suppress
from pathlib import Path

from evosearch.execution.sandbox.grants import stamp
from evosearch.execution.setup import Setup
from evosearch.task import keys
from evosearch.task.fields import JOURNAL_FILE

MAX_SEARCHED = 8 << 20  # bytes; a larger file is taken for data
LEAST_COPY = 16  # bytes; smaller files can be equal by chance
_LIBRARIES = {"site-packages", "dist-packages", "node_modules"}  # their examples look like keys
# What editors and people put around a name, or before its extension, to make a backup.
_MARK = r"(?:~|\(\d+\)|(?:bak|backup|bk|old|orig|save|copy|prev|tmp)[ _-]?\d*)"
_MARKS = rf"(?:[ ._-]*{_MARK})"


class Secrets:
    def __init__(self, setup: Setup, configured: set[str]) -> None:
        """`configured` are the keys that the task's models use."""
        self._configured = configured
        self._names = dict.fromkeys(configured, "[key]")
        self._names |= {os.environ.get(name, ""): f"${name}" for name in setup.env}
        self._searched: dict[Path, tuple[int | None, bool]] = {}
        self._private = [(path.stat().st_size, path) for path in setup.private if path.is_file()]
        self._backups = re.compile(
            "|".join(map(_backups_of, setup.private)) or "(?!)", re.IGNORECASE
        )

    def is_secret(self, path: Path) -> bool:
        name = path.name
        if (
            name.startswith((".", JOURNAL_FILE))
            or re.search(r"\.env\b", name)
            or self._backups.fullmatch(name)
        ):
            return True
        if path.is_dir():
            return os.path.exists(path / JOURNAL_FILE)  # noqa: PTH110  (which never raises)
        if self._searched.get(path, (0,))[0] != (now := stamp(path)):
            self._searched[path] = now, self._is_a_copy(path) or bool(self.keys_in(path))
        return self._searched[path][1]

    def keys_in(self, file: Path) -> set[str]:
        """They are redacted from now on."""
        with suppress(OSError):
            if (
                file.is_file()
                and file.stat().st_size <= MAX_SEARCHED
                and _LIBRARIES.isdisjoint(file.parts)
            ):
                with file.open("rb") as content:
                    head = content.read(1024)
                    text = "" if b"\0" in head else (head + content.read()).decode("latin-1")
                found = keys.found_in(text, file.name, self._configured)
                self._names = dict.fromkeys(found, "[key]") | self._names
                return found
        return set()

    def redacted(self, text: str) -> str:
        return keys.redacted(text, self._names)

    def _is_a_copy(self, file: Path) -> bool:
        with suppress(OSError):
            alike = (
                path for size, path in self._private if LEAST_COPY <= size == file.stat().st_size
            )
            return any(filecmp.cmp(file, path, shallow=False) for path in alike)
        return False


def _backups_of(private: Path) -> str:
    """A pattern for their names, which does not match the name itself."""
    name, stem, suffix = map(re.escape, (private.name, private.stem, private.suffix))
    after = rf"{name}(?:{_MARKS}+|c|\.~?\d[\d~-]*)"
    return rf"#{name}#|copy of {name}|{after}|{stem}{_MARKS}+(?:{suffix})?"
