"""From a program to the evaluation that the search goes by."""

import asyncio
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from statistics import fmean, stdev

import numpy as np

from evosearch.programs.bar import Bar
from evosearch.programs.isolation import explained, redacted
from evosearch.programs.judge import TRAIN, Case
from evosearch.programs.panel import Judges
from evosearch.programs.source import Files
from evosearch.search.candidate import FAILED, Evaluation
from evosearch.task import ProgramTask, sign_of


def at_first(evaluation: Evaluation) -> Evaluation:
    """About as it scored on the first seed, which is all that a newcomer has been scored on."""
    luck = evaluation.luck
    behaviour = tuple(utility + luck for utility in evaluation.behaviour)
    return replace(evaluation, utility=evaluation.utility + luck, behaviour=behaviour)


class Scorer:
    def __init__(self, task: ProgramTask, panel: Judges) -> None:
        self.check: Callable[[], None] = lambda: None  # raises if the task's files have changed
        self._task = task
        self._panel = panel

    async def judge(self, case: Case) -> Evaluation:
        evaluation = await self._panel.evaluate(case)
        self.check()
        if case.split == TRAIN and evaluation.behaviour and not evaluation.error:
            evaluation = self._constrained(evaluation)
        return replace(
            evaluation,
            error=evaluation.error and explained(evaluation.error, self._task),
            feedback=redacted(evaluation.feedback, self._task),
        )

    async def score(self, files: Files, bar: Bar | None = None) -> Evaluation:
        return await self.judge(Case(files, bar=bar if self._task.drop_early else None))

    async def confirm(self, files: Files, first: Evaluation) -> Evaluation:
        """If a second score differs, the mean of fresh ones: the first was picked for its luck."""
        if not self._task.rescore:
            return first
        fresh = await self.repeat(files, [1])
        if (fresh[0].utility, fresh[0].behaviour) == (first.utility, first.behaviour):
            return first
        fresh += await self.repeat(files, range(2, self._task.rescore + 1))
        if failed := next((evaluation for evaluation in fresh if evaluation.error), None):
            return failed
        alike = [e.behaviour for e in fresh if len(e.behaviour) == len(fresh[0].behaviour)]
        utility = fmean(evaluation.utility for evaluation in fresh)
        return replace(
            fresh[0],
            utility=utility,
            luck=first.utility - utility,
            behaviour=tuple(np.mean(alike, axis=0).tolist()),
            noise=stdev(e.utility for e in [first, *fresh]) / math.sqrt(len(fresh)),
        )

    async def repeat(self, files: Files, seeds: Iterable[int]) -> list[Evaluation]:
        return await asyncio.gather(*(self.judge(Case(files, seed=seed)) for seed in seeds))

    def _constrained(self, evaluation: Evaluation) -> Evaluation:
        metrics, task = evaluation.metrics, self._task
        faults = [f"{name} is not given" for name in task.constraints if name not in metrics]
        for name, bounds in task.constraints.items():
            if name in metrics and bounds.min is not None and metrics[name] < bounds.min:
                faults.append(f"{name} is {metrics[name]:g}, and must be at least {bounds.min:g}")
            if name in metrics and bounds.max is not None and metrics[name] > bounds.max:
                faults.append(f"{name} is {metrics[name]:g}, and must be at most {bounds.max:g}")
        if faults:
            error = f"it breaks a constraint: {'; '.join(faults)}"
            return replace(evaluation, utility=FAILED, error=error)
        ties = (
            sign_of(direction) * metrics[name] if name in metrics else np.finfo(float).min.item()
            for name, direction in task.tie_breaks.items()
        )
        return replace(evaluation, ties=tuple(ties))
