"""Scores programs on a task, in evo's sandbox, whoever wrote them."""

import asyncio
import math
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace

from evosearch.models.meter import Meter
from evosearch.models.server import Server
from evosearch.programs.problem import ProgramProblem
from evosearch.runs import journal
from evosearch.search.candidate import START, Candidate, Evaluation
from evosearch.task import ModelSettings
from evosearch.taskfile import load_task


def scores(folder: Path, programs: Sequence[str], held_out: bool = True) -> list[float]:
    """NaN for a program that fails."""
    task = load_task(folder / "task.yaml", ["model.base_url=http://127.0.0.1/v1", "rescore=0"])

    def unopened(settings: ModelSettings) -> Meter:
        return Meter(Server(settings, 1, []), settings, None, SimpleNamespace(memo={}), 1)

    async def score() -> list[float]:
        problem = ProgramProblem(task, folder, unopened, None, journal.FILE, folder)
        try:
            await problem.open()
            if held_out:
                results = [await problem.test(Candidate(START, p, Evaluation())) for p in programs]
            else:
                results = [await problem.evaluate(program) for program in programs]
        finally:
            problem.close()
        return [math.nan if one.error else task.score_of(one.utility) for one in results]

    return asyncio.run(score())
