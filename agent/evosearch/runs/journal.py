"""Stores a run's events in SQLite. Events are only ever added, by one process at a time."""

import fcntl
import json
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

from evosearch.errors import RunError, TaskError
from evosearch.task.fields import JOURNAL_FILE

FILE = JOURNAL_FILE
FORMAT_VERSION = 1
_DECODER = json.JSONDecoder()

_SCHEMA = f"""
BEGIN;
CREATE TABLE events (
    number INTEGER PRIMARY KEY, seconds REAL NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Event(NamedTuple):
    seconds: float  # of running time, over all of the run's starts
    kind: str
    data: dict[str, Any]


class Journal:
    def __init__(self, folder: Path, read_only: bool = False) -> None:
        """A reader takes no lock, and sees the journal as it was at its first read."""
        self.path = folder / FILE
        self.read_only = read_only
        self._lock = os.open(folder, os.O_RDONLY)
        try:
            if not read_only:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._db = self._connect()
        except (BlockingIOError, sqlite3.Error) as error:
            os.close(self._lock)
            if isinstance(error, BlockingIOError):
                raise TaskError(f"{folder} is in use by another evo process") from None
            raise RunError(f"cannot open {self.path}: {error}") from None

    @classmethod
    def existing(cls, folder: Path, read_only: bool = False) -> Self:
        if not (folder / FILE).is_file():
            raise TaskError(f"{folder} is not a run's folder: it has no {FILE}")
        return cls(folder, read_only)

    def append(self, event: Event) -> None:
        """Once this returns, the event survives the death of the process."""
        row = event.seconds, event.kind, json.dumps(event.data, allow_nan=False)
        try:
            self._db.execute("INSERT INTO events (seconds, kind, data) VALUES (?, ?, ?)", row)
        except sqlite3.OperationalError as error:
            raise RunError(f"cannot write to {self.path}: {error}. Is the disk full?") from None

    def read(self, kind: str | None = None) -> Iterator[Event]:
        query = (
            "SELECT seconds, kind, data FROM events WHERE kind = ifnull(?, kind) ORDER BY number"
        )
        try:
            for seconds, its_kind, data in self._db.execute(query, [kind]):
                yield Event(seconds, its_kind, _DECODER.raw_decode(data)[0])
        except sqlite3.DatabaseError as error:
            raise RunError(f"cannot read {self.path}: {error}") from None

    def close(self) -> None:
        self._db.close()
        os.close(self._lock)

    def _connect(self) -> sqlite3.Connection:
        # Even a reader makes files beside a journal, unless SQLite is told that it cannot change.
        frozen = self.read_only and not os.access(self.path.parent, os.W_OK)
        still = frozen and not self.path.with_name(f"{FILE}-wal").exists()
        uri = f"{self.path.absolute().as_uri()}?immutable={still:d}"
        db = sqlite3.connect(uri, isolation_level=None, check_same_thread=False, uri=True)
        [(version,)] = db.execute("PRAGMA user_version")
        if version > FORMAT_VERSION:
            db.close()
            raise sqlite3.DatabaseError(f"its format is version {version}; upgrade evo to read it")
        if self.read_only:
            db.execute("BEGIN")
        else:
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            db.executescript(_SCHEMA * (version == 0))
        return db
