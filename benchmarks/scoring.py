"""Scores programs on a task, in evo's sandbox, whoever wrote them."""

import asyncio
import math
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace

from evosearch.evolution.candidate import START, Candidate, Evaluation
from evosearch.plugins.context import RunContext
from evosearch.programs.plugin import Programs
from evosearch.task.file import load_task


def scores(folder: Path, programs: Sequence[str], held_out: bool = True) -> list[float]:
    """NaN for a program that fails."""
    task = load_task(folder / "task.yaml", ["model.base_url=http://127.0.0.1/v1", "rescore=0"])

    async def score() -> list[float]:
        plugin = Programs(task=task, home=folder.resolve(), snapshot=Path("task"))
        for operator in plugin.make_operators():
            operator.model = SimpleNamespace(begins_replies=False)
        try:
            await plugin.open_run(RunContext([], {}, tuple, 1, task.sign, 1, None))
            if held_out:
                results = [
                    await plugin.test_candidate(Candidate(START, p, Evaluation())) for p in programs
                ]
            else:
                results = [await plugin.evaluate_genome(program) for program in programs]
        finally:
            plugin.close_run()
        return [math.nan if one.error else task.score_of(one.utility) for one in results]

    return asyncio.run(score())
