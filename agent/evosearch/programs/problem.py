"""Improving a program, as a problem for the engine."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from evosearch.errors import TaskError
from evosearch.models.meter import Meter
from evosearch.programs.baselines import ProgramBaselines
from evosearch.programs.fingerprint import Fingerprint, digest
from evosearch.programs.isolation import environment_for, explained, rules_for
from evosearch.programs.judge import TEST, TRAIN, Brief
from evosearch.programs.languages import Language
from evosearch.programs.operators import ProgramPrompts
from evosearch.programs.panel import Panel
from evosearch.programs.source import read_program
from evosearch.prompting import Prompted
from evosearch.search.budget import Cost
from evosearch.search.candidate import Candidate, Evaluation, Family
from evosearch.search.operator import Operator
from evosearch.search.problem import Baselines, Test
from evosearch.task import ModelSettings, ProgramTask


class ProgramProblem:
    finalists = 1
    noise = 0.0
    evaluation_cost = 1.0  # next to nothing, as users pay for tokens

    def __init__(
        self,
        task: ProgramTask,
        home: Path,
        connect: Callable[[ModelSettings], Meter],
        run_marker: str,
    ) -> None:
        self._task = task
        self._home = home.resolve()
        self._language = Language.of(task.program)
        self.start, frame = read_program(task.program)
        prompts = ProgramPrompts(task, self.start, frame, self._language)
        rules = rules_for(task, home, run_marker)
        brief = Brief(task.evaluator, task.program.name, task.sign, task.sandbox.timeout, rules)
        seats = min(task.concurrency, os.cpu_count() or 1)
        self._panel = Panel(brief, home, environment_for(task), seats)
        self.lanes = 2 * task.concurrency
        self._start_evaluation = Evaluation()
        self._start_seconds = 0.0
        self._fingerprint: Fingerprint | None = None

        meter = connect(task.model)
        self.operators: Sequence[Operator] = [
            Prompted(family.value, arity, meter, partial(prompts.pose, meter))
            for arity, family in enumerate(Family)
        ]
        self.repertoire: Sequence[Operator] = self.operators
        generation, mutation, _ = self.operators
        self.baselines: Baselines = ProgramBaselines(generation, mutation, task.pool.size)

    async def open(self) -> None:
        began = time.monotonic()
        self._start_evaluation = await self._evaluate(self.start, TRAIN, trace=True)
        self._start_seconds = time.monotonic() - began
        if error := self._start_evaluation.error:
            raise TaskError(f"the starting program {self._task.program} fails: {error}")
        self._fingerprint = Fingerprint(self._task, self._home, self._panel.files_read)

    def identity(self, genome: str) -> str:
        return hashlib.sha256(self._language.canonical(genome).encode()).hexdigest()[:32]

    async def evaluate(self, genome: str) -> Evaluation:
        if genome == self.start:
            return self._start_evaluation
        return await self._evaluate(genome, TRAIN)

    async def validate(self, candidate: Candidate) -> float:
        return candidate.utility

    async def test(self, candidate: Candidate) -> Test:
        if not self._panel.test_scale:
            return Test()
        evaluation = await self._evaluate(candidate.genome, TEST)
        return Test(error=evaluation.error) if evaluation.error else Test(evaluation.utility)

    def controls(
        self, candidates: Sequence[Candidate], cheap: Candidate | None
    ) -> dict[str, Candidate]:
        return {}

    def closing_cost(self) -> Cost:
        return Cost(seconds=3 * self._start_seconds * self._panel.test_scale)

    def fingerprint(self, registered: Iterable[str]) -> Mapping[str, Any]:
        known = self._fingerprint.digests if self._fingerprint else {}
        return known | {name: digest(self._home / name) for name in registered if name not in known}

    def export(self, genome: str, findings: Mapping[str, Any]) -> dict[str, str]:
        return {f"best{self._task.program.suffix}": genome}

    def close(self) -> None:
        self._panel.close()

    async def _evaluate(self, source: str, split: str, trace: bool = False) -> Evaluation:
        evaluation = await self._panel.evaluate(source, split, trace)
        if self._fingerprint:
            self._fingerprint.check()
        return replace(
            evaluation, error=evaluation.error and explained(evaluation.error, self._task)
        )
