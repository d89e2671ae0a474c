"""From a program to the evaluation that the search goes by."""

import asyncio
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from statistics import fmean, stdev

import numpy as np

from evosearch.errors import TaskError
from evosearch.programs.bar import Bar
from evosearch.programs.instances import TEST
from evosearch.programs.isolation import explained
from evosearch.programs.judge import Case, Outcome
from evosearch.programs.panel import Judges
from evosearch.programs.secrets import Secrets
from evosearch.programs.source import Files
from evosearch.programs.tampering import tricks
from evosearch.search.candidate import FAILED, Evaluation
from evosearch.task import ProgramTask, sign_of


def at_first(evaluation: Evaluation) -> Evaluation:
    """About as it scored on the first seed, which is all that a newcomer has been scored on."""
    luck = evaluation.luck
    behaviour = tuple(utility + luck for utility in evaluation.behaviour)
    return replace(evaluation, utility=evaluation.utility + luck, behaviour=behaviour)


class Scorer:
    def __init__(self, task: ProgramTask, panel: Judges, secrets: Secrets) -> None:
        self.check: Callable[[], None] = lambda: None  # raises if the task's files have changed
        self._task = task
        self._panel = panel
        self._secrets = secrets
        self._in_place = task.command is not None
        self._evaluator = task.evaluator_file.stem if task.evaluator_file else None
        self._tolerated: set[str] = set()

    async def trace(self, start: Files) -> Outcome:
        """Scores the start, which shows how the evaluator works and what is innocent under it."""
        outcome = await self._panel.evaluate(Case(start, trace=True, in_place=self._in_place))
        if outcome.unopened and not self._in_place:  # it may look for the program by its own path
            self._in_place, reads_original = True, outcome.files_read & set(self._task.program)
            outcome = await self._panel.evaluate(Case(start, trace=True, in_place=True))
            if outcome.unopened and reads_original:
                raise TaskError(
                    "the evaluator scores the original program: use the path that it is given"
                )
        self._tolerated = outcome.suspicions | tricks(start, self._evaluator)
        return replace(outcome, evaluation=self._finished(outcome))

    async def judge(self, case: Case) -> Evaluation:
        outcome = await self._panel.evaluate(case._replace(in_place=self._in_place))
        self.check()
        evaluation = self._finished(outcome)
        if case.split == TEST and outcome.evaluation.behaviour:  # a constraint leaves it its score
            return replace(evaluation, utility=outcome.evaluation.utility)
        return evaluation

    def tampering(self, files: Files) -> str | None:
        return min(tricks(files, self._evaluator) - self._tolerated, default=None)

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
        cases = (Case(files, seed=seed, urgent=True) for seed in seeds)
        return await asyncio.gather(*map(self.judge, cases))

    def _finished(self, outcome: Outcome) -> Evaluation:
        evaluation, redacted = outcome.evaluation, self._secrets.redacted
        if not evaluation.error and (suspicions := outcome.suspicions - self._tolerated):
            evaluation = Evaluation(error=min(suspicions))
        elif evaluation.behaviour and not evaluation.error:
            evaluation = self._constrained(evaluation)
        return replace(
            evaluation,
            error=evaluation.error and explained(redacted(evaluation.error), self._task),
            feedback=redacted(evaluation.feedback),
        )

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
