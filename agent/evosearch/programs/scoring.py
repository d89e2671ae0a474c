"""Scores a program: runs it, applies the constraints, and repeats a score that may be luck."""

import asyncio
import math
import time
from collections.abc import Iterable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean, stdev

import numpy as np

from evosearch.errors import TaskError, missing_extra
from evosearch.evolution.candidate import FAILED, Evaluation
from evosearch.execution.evaluator_process import Case, Outcome
from evosearch.execution.instances import TEST
from evosearch.execution.isolation import explained
from evosearch.execution.local_executor import Executor, LocalExecutor, usable_cores
from evosearch.execution.pruner import Pruner
from evosearch.execution.sandbox.rules import Rules
from evosearch.execution.secrets import Secrets
from evosearch.execution.setup import Setup
from evosearch.programs.code.source import Files
from evosearch.programs.code.tampering import tricks
from evosearch.programs.fingerprint import Fingerprint
from evosearch.task import ProgramTask, keys, sign_of


def at_first(evaluation: Evaluation) -> Evaluation:
    """About as it scored on the first seed, which is all that a newcomer has been scored on."""
    luck = evaluation.luck
    behaviour = tuple(utility + luck for utility in evaluation.behaviour)
    return replace(evaluation, utility=evaluation.utility + luck, behaviour=behaviour)


class Scorer:
    def __init__(self, task: ProgramTask, home: Path) -> None:
        self._task = task
        self._setup = setup = setup_of(task, home)
        self._secrets = Secrets(setup, keys.configured(task.models))
        self._evaluator = setup.evaluator.stem if setup.evaluator else None
        # A command that is given $PROGRAM and also names the original means to compare the two.
        named = [file for file in setup.program if file.name in (task.command or "")]
        self._in_place = task.command is not None and not (named and "PROGRAM" in task.command)
        self._tolerated: set[str] = set()
        self._executor: Executor
        if task.ray is None:
            self._executor = LocalExecutor(
                setup, self._secrets, min(task.concurrency, usable_cores())
            )
        elif not find_spec("ray"):
            raise missing_extra("ray", "the setting ray")
        else:
            from evosearch.execution.ray_executor import RayExecutor

            self._executor = RayExecutor(setup, task.ray, self._secrets)

    async def open(self, start: Files, instances: Path) -> Outcome:
        """Scores the start, which shows how the evaluator works and what is innocent under it."""
        await self._load_evaluator(instances)
        began = time.monotonic()
        outcome = await self._executor.evaluate(Case(start, trace=True, in_place=self._in_place))
        self.start_seconds = time.monotonic() - began
        if outcome.unopened and not self._in_place:  # it may look for the program by its own path
            self._in_place, reads_original = True, outcome.files_read & set(self._task.program)
            outcome = await self._executor.evaluate(Case(start, trace=True, in_place=True))
            if outcome.unopened and reads_original:
                raise TaskError(
                    "the evaluator scores the original program: use the path that it is given"
                )
        self._tolerated = outcome.suspicions.keys() | tricks(start, self._evaluator)
        starts = {*self._task.program, *self._task.starts}
        self.fingerprint = Fingerprint(self._setup, starts, outcome.files_read)
        return replace(outcome, evaluation=self._finished(outcome))

    def close(self) -> None:
        self._executor.close()

    async def run(self, case: Case) -> Evaluation:
        outcome = await self._executor.evaluate(case._replace(in_place=self._in_place))
        self.fingerprint.check()
        evaluation = self._finished(outcome)
        if case.split == TEST and outcome.evaluation.behaviour:  # a constraint leaves it its score
            return replace(evaluation, utility=outcome.evaluation.utility)
        return evaluation

    def tampering(self, files: Files) -> str | None:
        return min(tricks(files, self._evaluator) - self._tolerated, default=None)

    async def score(self, files: Files, pruner: Pruner | None = None) -> Evaluation:
        return await self.run(Case(files, pruner=pruner if self.can_prune else None))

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
        return await asyncio.gather(*map(self.run, cases))

    async def _load_evaluator(self, kept: Path) -> None:
        """A run keeps its instances only if the evaluator would not make the same ones again."""
        loaded = await self._executor.open(kept.read_bytes() if kept.exists() else None)
        self.test_scale, harness = loaded.test_scale, loaded.harness
        self.can_prune = bool(harness.runner) and self._task.drop_early
        if loaded.instances and not loaded.repeatable:
            kept.parent.mkdir(exist_ok=True)
            (draft := kept.with_suffix(".draft")).write_bytes(loaded.instances)
            draft.replace(kept)
        for file in self._task.code:
            withheld = harness.by_instance and file == self._setup.evaluator
            if any(not withheld or key in harness.runner for key in self._secrets.keys_in(file)):
                raise TaskError(f"{file} holds an API key, which candidates would see: remove it")

    def _finished(self, outcome: Outcome) -> Evaluation:
        evaluation, redacted = outcome.evaluation, self._secrets.redacted
        if not evaluation.error and (kinds := outcome.suspicions.keys() - self._tolerated):
            evaluation = replace(evaluation, utility=FAILED, error=outcome.suspicions[min(kinds)])
        elif evaluation.behaviour and not evaluation.error:
            evaluation = self._constrained(evaluation)
        return replace(
            evaluation,
            error=evaluation.error and explained(redacted(evaluation.error), self._setup),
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


def setup_of(task: ProgramTask, home: Path) -> Setup:
    box = task.sandbox
    # Plain numbers, or each evaluator's process would import pydantic and fork more slowly.
    rules = Rules(int(box.memory), int(box.disk), box.processes, box.network, box.gpu, box.confine)
    how = task.evaluator_file, task.draw, task.command, task.metric, task.sign, box.timeout
    return Setup(home, task.program, *how, rules, task.private, box.read, box.write, box.env)
