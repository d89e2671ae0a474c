"""Improving a program, as a problem for the engine."""

import hashlib
import os
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from evosearch.errors import TaskError
from evosearch.models.meter import Meter
from evosearch.programs.baselines import ProgramBaselines
from evosearch.programs.judge import TEST, TRAIN, Brief
from evosearch.programs.languages import Language
from evosearch.programs.operators import ProgramPrompts
from evosearch.programs.panel import Panel, clean_environment
from evosearch.programs.source import read_program
from evosearch.prompting import Prompted
from evosearch.sandbox.rules import Rules
from evosearch.search.budget import Cost
from evosearch.search.candidate import Candidate, Evaluation, Family
from evosearch.search.operator import Operator
from evosearch.search.problem import Baselines
from evosearch.task import ModelSettings, ProgramTask


class ProgramProblem:
    finalists = 1

    def __init__(
        self,
        task: ProgramTask,
        home: Path,
        connect: Callable[[ModelSettings], Meter],
    ) -> None:
        self._task = task
        self._language = Language.of(task.program)
        self.start, frame = read_program(task.program)
        prompts = ProgramPrompts(task, self.start, frame, self._language)
        limits = task.sandbox
        rules = Rules(limits.memory, limits.disk, limits.processes)
        brief = Brief(task.evaluator, task.program.name, task.sign, limits.timeout, rules)
        seats = min(task.concurrency, os.cpu_count() or 1)
        self._panel = Panel(brief, home, clean_environment(), seats)
        self._start_evaluation = Evaluation()
        self._start_seconds = 0.0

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
        self._start_evaluation = await self._panel.evaluate(self.start, TRAIN)
        self._start_seconds = time.monotonic() - began
        if error := self._start_evaluation.error:
            raise TaskError(f"the starting program {self._task.program} fails: {error}")

    def identity(self, genome: str) -> str:
        return _digest(self._language.canonical(genome).encode())

    async def evaluate(self, genome: str) -> Evaluation:
        if genome == self.start:
            return self._start_evaluation
        return await self._panel.evaluate(genome, TRAIN)

    async def validate(self, candidate: Candidate) -> float:
        return candidate.utility

    async def test(self, candidate: Candidate) -> Evaluation | None:
        return (
            await self._panel.evaluate(candidate.genome, TEST) if self._panel.test_scale else None
        )

    def closing_cost(self) -> Cost:
        return Cost(seconds=3 * self._start_seconds * self._panel.test_scale)

    def fingerprint(self) -> Mapping[str, str]:
        files = (self._task.program, self._task.evaluator)
        return {file.name: _digest(file.read_bytes()) for file in files}

    def export(self, genome: str) -> dict[str, str]:
        return {f"best{self._task.program.suffix}": genome}

    def close(self) -> None:
        self._panel.close()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
