"""Improving a program, as a problem for the engine."""

import hashlib
import logging
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any

from evosearch import extras
from evosearch.errors import TaskError
from evosearch.forecast import Forecast
from evosearch.models.base import Answer
from evosearch.models.meter import Meter
from evosearch.programs.bar import Bar
from evosearch.programs.fingerprint import Fingerprint, digest
from evosearch.programs.forecast import forecast
from evosearch.programs.judge import TEST, Case
from evosearch.programs.languages import Language
from evosearch.programs.operators import Arms
from evosearch.programs.panel import Judges, Panel
from evosearch.programs.prompts import ProgramPrompts
from evosearch.programs.scoring import Scorer, at_first
from evosearch.programs.source import Files, Genome, Layout
from evosearch.programs.tuning import Tally, Tuner
from evosearch.screen.baselines import RefiningBaselines
from evosearch.screen.registration import Plan
from evosearch.search.budget import Cost
from evosearch.search.candidate import START, Candidate, Evaluation, Family
from evosearch.search.operator import Operator
from evosearch.search.pool import Leaders
from evosearch.search.problem import Baselines, Test
from evosearch.task import ModelSettings, ProgramTask

log = logging.getLogger(__name__)

VALIDATION_SEEDS = 1000  # the first; the search never uses these
DRAWING_SECONDS = 2


class ProgramProblem:
    finalists = 3
    operators: Sequence[Operator]  # these two depend on what the open models can do
    baselines: Baselines

    def __init__(
        self,
        task: ProgramTask,
        home: Path,
        connect: Callable[[ModelSettings], Meter],
        tally: Tally,
        run_marker: str,
    ) -> None:
        self._task = task
        self._home = home.resolve()
        self._layout = layout = Layout(task.program)
        self._languages = {name: Language.of(Path(name)) for name in layout.names}
        self.starts: Sequence[Genome] = [layout.start, *map(layout.alternative, task.starts)]
        self._prompts = ProgramPrompts(task, layout, self._languages)

        self._panel = _judges(task, home, run_marker)
        self._scorer = Scorer(task, self._panel)
        self._tuner = task.tune and Tuner(
            self._scorer, layout, self._languages, tally, task.tune.evaluations, task.budget.queries
        )
        self._rivals = Leaders(task.pool.size)
        self._start_evaluation = Evaluation()
        self._start_seconds = 0.0
        self._fingerprint: Fingerprint | None = None
        self.lanes = 2 * task.concurrency
        self.noise = 0.0
        self.policies: Mapping[str, Any] = {}

        self._meters = list(map(connect, task.models))
        self._arms = Arms(self._prompts, self._meters)
        self.repertoire: Sequence[Operator] = list(self._arms.by_name.values())

    @property
    def overhead(self) -> float:
        """A short query's cost, since even the cheapest uses up one of the budget's."""
        prompt = Answer(len(self._prompts.samples["generation"]) // 4, 0)
        return fmean(meter.weigh(prompt) for meter in self._meters)

    async def open(self) -> None:
        began = time.monotonic()
        start = await self._scorer.judge(Case(self._layout.files(self.starts[0]), trace=True))
        self._start_evaluation, self._start_seconds = start, time.monotonic() - began
        self._check(start)
        self._fingerprint = Fingerprint(self._task, self._home, self._panel.files_read)
        self._scorer.check = self._fingerprint.check
        self.operators = self._arms.usable(self._task.arms)
        sampler, *steps = (
            op for op in self.operators if op.name in ("generation", "mutation", "extension")
        )
        repair = self._arms.by_name["repair"] if "repair" in self._task.arms else None
        self.baselines = RefiningBaselines(self._task, sampler, steps, repair)

    def identity(self, genome: Genome) -> str:
        files = self._layout.files(genome).items()
        canonical = "\0".join(self._languages[name].canonical(text) for name, text in files)
        return hashlib.sha256(canonical.encode()).hexdigest()[:32]

    async def evaluate(self, genome: Genome) -> Evaluation:
        files, members = self._layout.files(genome), self._rivals.members
        if genome in self.starts:
            known = genome == self.starts[0]
            start = self._start_evaluation if known else await self._scorer.score(files)
            return start if start.error else await self._scorer.confirm(files, start)
        full = len(members) == self._rivals.size
        bar = Bar(at_first(members[len(members) // 2].evaluation).behaviour) if full else None
        evaluation = await self._scorer.score(files, bar)
        if self._tuner and not evaluation.error:
            evaluation = await self._tuner.tune(files, evaluation, lambda: at_first(self._leader()))
        leader = self._leader()
        to_beat = leader.utility + min(leader.luck, 0), leader.ties
        if evaluation.partial or (evaluation.utility, evaluation.ties) <= to_beat:
            return evaluation
        files = self._layout.files(evaluation.improved or genome)
        return replace(await self._scorer.confirm(files, evaluation), improved=evaluation.improved)

    def tell(self, candidate: Candidate) -> None:
        self._rivals.add(candidate)
        self.noise = 2 * self._leader().noise
        self._arms.tell(candidate)
        if self._tuner:
            self._tuner.tell(candidate)

    async def validate(self, candidate: Candidate) -> float:
        if not (self.noise and candidate.viable and self._task.rescore):
            return candidate.utility
        seeds = range(VALIDATION_SEEDS, VALIDATION_SEEDS + self._task.rescore)
        fresh = await self._scorer.repeat(self._layout.files(candidate.genome), seeds)
        worst = min(member.utility for member in self._rivals.members)  # what a failure counts as
        return fmean(worst if evaluation.error else evaluation.utility for evaluation in fresh)

    async def test(self, candidate: Candidate) -> Test:
        files = self._layout.files(candidate.genome)
        findings = await self._picture(files) if self._task.draw else {}
        if not self._panel.test_scale:
            return Test(findings=findings)
        evaluation = await self._scorer.judge(Case(files, TEST))
        return Test(None if evaluation.error else evaluation.utility, evaluation.error, findings)

    async def forecast(self, plan: Plan, sample: bool) -> Forecast:
        began = time.monotonic()  # the first evaluation also started a judge
        await self._scorer.judge(Case(self._layout.files(self.starts[0])))
        seconds = time.monotonic() - began
        if self._task.draw:
            await self._picture(self._layout.files(self.starts[0]))
        arms = [self._arms.by_name[family] for family in Family]
        parent = Candidate(START, self.starts[0], self._start_evaluation)
        screen = plan.queries + plan.extra + plan.measured
        return await forecast(self._task, arms, self._meters, parent, seconds, screen, sample)

    def controls(
        self, candidates: Sequence[Candidate], cheap: Candidate | None
    ) -> dict[str, Candidate]:
        return {}

    def closing_cost(self) -> Cost:
        repeats = (self.finalists + 2) * self._task.rescore if self.noise else 0
        drawing = DRAWING_SECONDS if self._task.draw else 0
        return Cost(seconds=self._start_seconds * (3 * self._panel.test_scale + repeats) + drawing)

    def fingerprint(self, registered: Iterable[str]) -> Mapping[str, Any]:
        known = self._fingerprint.digests if self._fingerprint else {}
        return known | {name: digest(self._home / name) for name in registered if name not in known}

    def export(self, genome: Genome, findings: Mapping[str, Any]) -> dict[str, str]:
        if isinstance(genome, str):
            return {f"best{Path(self._layout.names[0]).suffix}": genome}
        return {f"best/{name}": text for name, text in genome.items()}

    def close(self) -> None:
        self._panel.close()

    async def _picture(self, files: Files) -> dict[str, str]:
        drawn = await self._scorer.judge(Case(files, draw=True))
        if drawn.error:
            log.warning("Could not draw a candidate: %s", drawn.error)
        return {} if drawn.error else {"picture": drawn.feedback}

    def _leader(self) -> Evaluation:
        return self._rivals.members[0].evaluation if self._rivals.members else Evaluation()

    def _check(self, start: Evaluation) -> None:
        """A start that cannot be scored points to a broken task, unless it is empty."""
        task = self._task
        if not start.behaviour:
            if any(text.strip() for text in self._layout.files(self.starts[0]).values()):
                raise TaskError(f"the starting program {task.program[0]} fails: {start.error}")
            return
        if unknown := [m for m in [*task.constraints, *task.tie_breaks] if m not in start.metrics]:
            given = ", ".join(start.metrics) or "none"
            raise TaskError(f"the evaluator gives no metric {unknown[0]}; its others are: {given}")
        if start.error:
            log.warning("The starting program is ruled out: %s", start.error)


def _judges(task: ProgramTask, home: Path, run_marker: str) -> Judges:
    if task.ray is None:
        return Panel(task, home, run_marker, min(task.concurrency, os.cpu_count() or 1))
    if not find_spec("ray"):
        raise extras.missing("ray", "the setting ray")
    from evosearch.programs.cluster import Cluster

    return Cluster(task, task.ray, home.resolve(), run_marker)
