"""Scores programs on a task's test split, in evo's sandbox, whoever wrote them."""

import asyncio
import math
from collections.abc import Sequence
from pathlib import Path

from evosearch.models.meter import Meter
from evosearch.models.server import Server
from evosearch.programs.problem import ProgramProblem
from evosearch.runs import journal
from evosearch.search.candidate import START, Candidate, Evaluation
from evosearch.task import ModelSettings
from evosearch.taskfile import load_task


def held_out(folder: Path, programs: Sequence[str]) -> list[float]:
    """NaN for a program that fails there."""
    task = load_task(folder / "task.yaml", ["model.base_url=http://127.0.0.1/v1"])

    def unopened(settings: ModelSettings) -> Meter:
        return Meter(Server(settings, 1), settings, None, None, 1)

    async def score() -> list[float]:
        problem = ProgramProblem(task, folder, unopened, journal.FILE)
        try:
            await problem.open()
            tests = [await problem.test(Candidate(START, code, Evaluation())) for code in programs]
        finally:
            problem.close()
        return [math.nan if test.error else task.score_of(test.utility) for test in tests]

    return asyncio.run(score())
