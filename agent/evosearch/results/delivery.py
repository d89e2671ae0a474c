"""Writes the winner, result.json and the report into a run's folder."""

import logging
from pathlib import Path

from evosearch.results.report.page import write_report
from evosearch.results.result import Result, result_of
from evosearch.results.stored import Run
from evosearch.runs import folder as folders
from evosearch.runs.history import History
from evosearch.task import Task

log = logging.getLogger(__name__)


def deliver(task: Task, history: History, folder: Path, winner: dict[str, str]) -> Result:
    result = result_of(history, task, folder, next(iter(winner), None))
    for name, text in (winner | {folders.RESULT: result.model_dump_json(indent=2) + "\n"}).items():
        folders.write(folder / name, text)
    try:
        write_report(Run(task, history, result))
    except OSError as error:  # the run is whole without it
        log.warning("Could not write the report: %s. `evo report` tries again.", error)
    return result
