"""Programs as a kind of candidate. A genome is a file's text, or several by their names."""

import asyncio
import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from evosearch.evolution.budget import Cost
from evosearch.evolution.candidate import FAILED, START, Candidate, Evaluation
from evosearch.evolution.operator import Operator
from evosearch.evolution.selection import FINALISTS
from evosearch.execution.evaluator_process import Case
from evosearch.execution.instances import TEST
from evosearch.execution.local_executor import usable_cores
from evosearch.execution.pruner import Pruner
from evosearch.models.base import Answer
from evosearch.plugins.base import Plugin, Test
from evosearch.plugins.context import RunContext
from evosearch.plugins.forecast import Forecast, of_proposals
from evosearch.programs import checks, function
from evosearch.programs.code.program import Program
from evosearch.programs.code.source import Files, Genome
from evosearch.programs.operators.prompts import Prompts
from evosearch.programs.operators.rewrites import OPERATORS
from evosearch.programs.scoring import Scorer, at_first
from evosearch.programs.tuning.tuner import Tuner
from evosearch.screen.registration import Plan
from evosearch.task import ProgramTask

log = logging.getLogger(__name__)

VALIDATION_SEEDS = 1000  # the first; the search never uses these
DRAWING_SECONDS = 2


class Programs(Plugin):
    task: ProgramTask
    home: Path
    snapshot: Path

    def model_post_init(self, _: object) -> None:
        self._program = program = Program(self.task.program)
        self._starts = [program.genome(program.start), *map(program.alternative, self.task.starts)]
        prompts, models = Prompts(self.task, program), range(len(self.task.models))
        operators = (kind(prompts, number) for number in models for kind in OPERATORS)
        self._operators = {operator.name: operator for operator in operators}
        self._scorer = Scorer(self.task, self.home)
        self._behaviours: set[int] = set()
        self._start_noise = 0.0

    def starts(self) -> Sequence[Genome]:
        return self._starts

    def make_operators(self) -> Sequence[Operator]:
        return list(self._operators.values())

    async def open_run(self, context: RunContext) -> None:
        await super().open_run(context)
        task, files = self.task, self._program.start
        self._start = await self._scorer.open(files, self.snapshot / "instances.pickle")
        is_empty = not "".join(files.values()).strip()
        checks.check_start(task, self._start, is_empty, context.stored_start)
        self._tuner = task.tune and Tuner(
            self._scorer, self._program, context.memo, task.tune.evaluations, task.budget.queries
        )
        for operator in self._operators.values():
            operator.open()

    def close_run(self) -> None:
        self._scorer.close()

    def genome_identity(self, genome: Genome) -> str:
        return self._program.identity(genome)

    async def evaluate_genome(self, genome: Genome) -> Evaluation:
        files, scorer = self._program.files(genome), self._scorer
        if genome in self._starts:
            start = (
                self._start.evaluation if genome == self._starts[0] else await scorer.score(files)
            )
            return start if start.error else await scorer.confirm(files, start)
        if trick := scorer.tampering(files):
            return Evaluation(error=trick)
        evaluation = await scorer.score(files, self._pruner())
        # If a cap or Ctrl-C ends the run from here on, the score that was measured stands.
        with suppress(asyncio.CancelledError):
            if self._tuner and not evaluation.error:
                evaluation = await self._tuner.tune(
                    files, evaluation, lambda: at_first(self._leader())
                )
            to_beat = min((leader := self._leader()).merit, at_first(leader).merit)
            if not (evaluation.partial or evaluation.error) and evaluation.merit > to_beat:
                files = self._program.files(evaluation.improved or genome)
                evaluation = replace(
                    await scorer.confirm(files, evaluation), improved=evaluation.improved
                )
        return evaluation

    def observe_candidate(self, candidate: Candidate) -> None:
        behaviour = hash(candidate.evaluation.behaviour)
        if operator := self._operators.get(candidate.query.operator):
            operator.note_repeat(
                candidate.duplicate or (candidate.viable and behaviour in self._behaviours)
            )
        else:
            self._start_noise = max(self._start_noise, candidate.evaluation.noise)
        self._behaviours.add(behaviour)
        if self._tuner:
            self._tuner.tell(candidate)

    def utility_noise(self) -> float:
        return 2 * (self._leader().noise or self._start_noise)

    async def validate_candidate(self, candidate: Candidate) -> float:
        if not (self.utility_noise() and candidate.viable and self.task.rescore):
            return candidate.utility
        if (key := f"validated {candidate.identity}") not in (memo := self.run_context.memo):
            seeds = range(VALIDATION_SEEDS, VALIDATION_SEEDS + self.task.rescore)
            fresh = await self._scorer.repeat(self._program.files(candidate.genome), seeds)
            working = [evaluation.utility for evaluation in fresh if not evaluation.error]
            # A start stays the one to beat, even if it can fail.
            counts = candidate.id <= START.id or len(working) == len(fresh)
            memo[key] = fmean(working or [candidate.utility]) if counts else None
        return FAILED if memo[key] is None else float(memo[key])

    async def test_candidate(self, candidate: Candidate) -> Test:
        findings = await self._picture(files := self._program.files(candidate.genome))
        if not self._scorer.test_scale:
            return Test(findings=findings)
        tested = await self._scorer.run(Case(files, TEST))
        return Test(tested.utility if tested.utility > FAILED else None, tested.error, findings)

    def query_overhead(self) -> float:
        """A short query's cost, since even the cheapest uses up one of the budget's."""
        prompt = Answer(len(self._operators["generation"].sample) // 4, 0)
        return fmean(model.weigh(prompt) for model in self.run_context.models)

    def closing_cost_estimate(self) -> Cost:
        task, scorer = self.task, self._scorer
        repeats = (FINALISTS + 2) * task.rescore if self.utility_noise() else 0
        rounds = 3 * scorer.test_scale + repeats / min(
            usable_cores(), task.concurrency, task.rescore or 1
        )
        seconds = scorer.start_seconds * rounds + (DRAWING_SECONDS if task.draw else 0)
        return Cost(seconds=min(seconds, (task.budget.seconds or 2 * seconds) / 2))

    async def forecast_run(
        self, operators: Sequence[Operator], start: Candidate | None, plan: Plan, sample: bool
    ) -> Forecast:
        task, program, cores = self.task, self._program, min(self.task.concurrency, usable_cores())
        broken = await self._scorer.score(dict.fromkeys(program.names, checks.BROKEN_COPY))
        is_code = not all(language.is_prose for language in program.languages.values())
        proof, began = checks.proof(task, broken, self._start, is_code), time.monotonic()
        await self._scorer.score(program.start)
        seconds = time.monotonic() - began
        await self._picture(program.start)
        families = [self._operators[name] for name in ("generation", "mutation", "recombination")]
        found = await of_proposals(families, start, plan, self.run_context, sample)
        evaluations = plan.budget + (task.tune.evaluations if task.tune else 0)
        cost = found.cost.plus(Cost(seconds=evaluations * seconds / cores))
        return found._replace(cost=cost, advice=(proof, checks.advice(task, seconds, cores)))

    def input_fingerprint(self, registered: Iterable[str]) -> Mapping[str, Any]:
        return self._scorer.fingerprint.with_registered(registered)

    def export_genome(self, genome: Genome, findings: Mapping[str, Any]) -> dict[str, str]:
        if isinstance(genome, str):
            return {f"best{Path(self._program.names[0]).suffix}": genome}
        return {f"best/{name}": text for name, text in genome.items()}

    @classmethod
    def render_genome(cls, genome: Genome, fingerprint: Mapping[str, Any]) -> str:
        if isinstance(genome, str):
            return genome
        return "\n".join(f"==> {name} <==\n{text}" for name, text in genome.items())

    @classmethod
    def recordable_task(cls, task: ProgramTask, home: Path, snapshot: Path) -> ProgramTask:
        if callable(task.evaluator):
            return function.saved(task, task.evaluator, home, snapshot)
        function.require_loadable(task)
        return task

    async def _picture(self, files: Files) -> dict[str, str]:
        drawn = await self._scorer.run(Case(files, draw=True)) if self.task.draw else Evaluation()
        if drawn.error:
            log.warning("Could not draw a candidate: %s", drawn.error)
        return {"picture": drawn.feedback} if drawn.feedback else {}

    def _pruner(self) -> Pruner | None:
        """Against the median member of a full pool. The worse half is kept for being unlike."""
        members, size = self.run_context.pool(), self.run_context.pool_size
        if not (self._scorer.can_prune and members) or len(members) < size - (size > 4):
            return None
        better = [at_first(m.evaluation).behaviour for m in members[: len(members) // 2 + 1]]
        return Pruner(better[-1], tuple(np.ptp(better, axis=0).tolist()))

    def _leader(self) -> Evaluation:
        return next((member.evaluation for member in self.run_context.pool()), Evaluation())
