"""Reads a run from its folder, without disturbing a process that is still writing it."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from evosearch.errors import TaskError
from evosearch.results.records import Record, records
from evosearch.results.result import Result, result_of
from evosearch.runs import journal
from evosearch.runs.folder import RESULT
from evosearch.runs.history import History
from evosearch.task import Task
from evosearch.task.file import recall_task


class Run(NamedTuple):
    task: Task
    history: History
    result: Result

    def record(self, query: str) -> Record:
        """By its number, or as `best` or `start`."""
        start = self.history.start
        wanted = {"best": self.result.best.query, "start": start and start.id}.get(query, query)
        for record in records(self.history, self.task):
            if str(record.query) == str(wanted):
                return record
        raise TaskError(
            f"{self.result.folder} has no candidate {query}: "
            f"give best, start or a number up to {max(self.history.candidates, default=0)}"
        )


@contextmanager
def reading(folder: Path) -> Iterator[Run]:
    with closing(journal.Journal.existing(folder, read_only=True)) as store:
        history = History(store)
        if not history.opening:
            raise TaskError(f"{folder} has nothing in it yet")
        task, path = recall_task(history.opening["task"]), None
        if history.ending:
            with suppress(OSError, ValueError, KeyError):
                path = json.loads((folder / RESULT).read_bytes())["best"]["path"]
        yield Run(task, history, result_of(history, task, folder, path))
