"""An append-only list of events in SQLite, held by one process at a time."""

import fcntl
import json
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from evosearch.errors import RunError, TaskError

FILE = "journal.sqlite"
FORMAT_VERSION = 1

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
    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE
        self._lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._db = self._connect()
        except (BlockingIOError, sqlite3.Error) as error:
            os.close(self._lock)
            if isinstance(error, BlockingIOError):
                raise TaskError(f"{folder} is in use by another evo process") from None
            raise RunError(f"cannot open {self.path}: {error}") from None

    def append(self, event: Event) -> None:
        """Once this returns, the event survives the death of the process."""
        row = event.seconds, event.kind, json.dumps(event.data, allow_nan=False)
        try:
            self._db.execute("INSERT INTO events (seconds, kind, data) VALUES (?, ?, ?)", row)
        except sqlite3.OperationalError as error:
            raise RunError(f"cannot write to {self.path}: {error}. Is the disk full?") from None

    def read(self) -> Iterator[Event]:
        rows = self._db.execute("SELECT seconds, kind, data FROM events ORDER BY number")
        return (Event(seconds, kind, json.loads(data)) for seconds, kind, data in rows)

    def close(self) -> None:
        self._db.close()
        os.close(self._lock)

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self.path, isolation_level=None)
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        [(version,)] = db.execute("PRAGMA user_version")
        if version > FORMAT_VERSION:
            db.close()
            raise sqlite3.DatabaseError(f"its format is version {version}; upgrade evo to read it")
        if version == 0:
            db.executescript(_SCHEMA)
        return db
