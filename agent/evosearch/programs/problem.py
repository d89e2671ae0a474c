"""Improving a program, as a problem for the engine."""

import asyncio
import hashlib
import logging
import math
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from evosearch import extras
from evosearch.errors import TaskError
from evosearch.forecast import Forecast
from evosearch.models.base import Answer
from evosearch.models.meter import Meter
from evosearch.programs.bar import Bar
from evosearch.programs.fingerprint import Fingerprint, digest
from evosearch.programs.forecast import forecast
from evosearch.programs.instances import TEST
from evosearch.programs.judge import Case
from evosearch.programs.languages import Language
from evosearch.programs.operators import Arms
from evosearch.programs.panel import Judges, Panel, usable_cores
from evosearch.programs.prompts import ProgramPrompts
from evosearch.programs.scoring import Scorer, at_first
from evosearch.programs.secrets import Secrets
from evosearch.programs.source import Files, Genome, Layout
from evosearch.programs.tuning import Tally, Tuner
from evosearch.screen.baselines import RefiningBaselines
from evosearch.screen.registration import Plan
from evosearch.search.budget import Cost
from evosearch.search.candidate import FAILED, START, Candidate, Evaluation, Family
from evosearch.search.operator import Operator
from evosearch.search.pool import Leaders
from evosearch.search.problem import Baselines, Test
from evosearch.task import ModelSettings, ProgramTask
from evosearch.text import number

log = logging.getLogger(__name__)

VALIDATION_SEEDS = 1000  # the first; the search never uses these
DRAWING_SECONDS = 2
BROKEN_COPY = "This ) is no ] program.\n"
_UNOPENED = "so the candidate is not what runs: use the path that the evaluator or command is given"
# Signs that a failure came from a limit or from the machine's load, and not from the program alone.
_PASSING = re.compile(
    r"(?i)sandbox\.(timeout|memory|disk|processes)|time(d | ?)out|crashed|killed|out of memory"
)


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
        snapshot: Path,
        first_start: Evaluation | None = None,
    ) -> None:
        """`snapshot` is the run's folder for the task's files."""
        self._instances_file = snapshot / "instances.pickle"
        self._task = task
        self._first_start = first_start
        self._home = home.resolve()
        self._layout = layout = Layout(task.program)
        self._languages = {name: Language.of(Path(name)) for name in layout.names}
        self.starts: Sequence[Genome] = [layout.start, *map(layout.alternative, task.starts)]
        self._prompts = ProgramPrompts(task, layout, self._languages)

        self._secrets = Secrets(task, run_marker)
        self._panel = _judges(task, self._home, self._secrets)
        self._scorer = Scorer(task, self._panel, self._secrets)
        self._tuner = task.tune and Tuner(
            self._scorer, layout, self._languages, tally, task.tune.evaluations, task.budget.queries
        )
        self._rivals = Leaders(task.pool.size)
        self._start_evaluation = Evaluation()
        self._start_seconds = self._test_scale = self._start_noise = 0.0
        self._validated: dict[str | None, float] = {}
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
        await self._load_evaluator()
        began = time.monotonic()
        start = await self._scorer.trace(self._layout.files(self.starts[0]))
        self._start_evaluation, self._start_seconds = start.evaluation, time.monotonic() - began
        self._unopened = start.unopened
        self._check(start.evaluation)
        self._require_the_same_function(start.evaluation)
        self._fingerprint = Fingerprint(self._task, self._home, start.files_read)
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
        files = self._layout.files(genome)
        if genome in self.starts:
            known = genome == self.starts[0]
            start = self._start_evaluation if known else await self._scorer.score(files)
            return start if start.error else await self._scorer.confirm(files, start)
        if trick := self._scorer.tampering(files):
            return Evaluation(error=trick)
        evaluation = await self._scorer.score(files, self._bar())
        # If a cap or Ctrl-C ends the run from here on, the score that was measured stands.
        with suppress(asyncio.CancelledError):
            if self._tuner and not evaluation.error:
                evaluation = await self._tuner.tune(
                    files, evaluation, lambda: at_first(self._leader())
                )
            leader = self._leader()
            to_beat = min(leader.merit, at_first(leader).merit)
            if not (evaluation.partial or evaluation.error) and evaluation.merit > to_beat:
                files = self._layout.files(evaluation.improved or genome)
                confirmed = await self._scorer.confirm(files, evaluation)
                evaluation = replace(confirmed, improved=evaluation.improved)
        return evaluation

    def is_passing(self, failure: Evaluation) -> bool:
        return bool(_PASSING.search(failure.error or ""))

    def tell(self, candidate: Candidate) -> None:
        self._rivals.add(candidate)
        if candidate.id <= START.id:
            self._start_noise = max(self._start_noise, candidate.evaluation.noise)
        self.noise = 2 * (self._leader().noise or self._start_noise)
        self._arms.tell(candidate)
        if self._tuner:
            self._tuner.tell(candidate)

    async def validate(self, candidate: Candidate) -> float:
        if not (self.noise and candidate.viable and self._task.rescore):
            return candidate.utility
        if candidate.identity not in self._validated:
            seeds = range(VALIDATION_SEEDS, VALIDATION_SEEDS + self._task.rescore)
            fresh = await self._scorer.repeat(self._layout.files(candidate.genome), seeds)
            working = [evaluation.utility for evaluation in fresh if not evaluation.error]
            if candidate.id <= START.id:  # it stays the one to beat, even if it can fail
                self._validated[candidate.identity] = fmean(working or [candidate.utility])
            else:
                self._validated[candidate.identity] = fmean(e.utility for e in fresh)
        return self._validated[candidate.identity]

    async def test(self, candidate: Candidate) -> Test:
        files = self._layout.files(candidate.genome)
        findings = await self._picture(files) if self._task.draw else {}
        if not self._test_scale:
            return Test(findings=findings)
        evaluation = await self._scorer.judge(Case(files, TEST))
        return Test(
            evaluation.utility if evaluation.utility > FAILED else None, evaluation.error, findings
        )

    async def forecast(self, plan: Plan, sample: bool) -> Forecast:
        proof = await self._try_a_broken_copy()
        began = time.monotonic()
        await self._scorer.judge(Case(self._layout.files(self.starts[0])))
        seconds = time.monotonic() - began
        if self._task.draw:
            await self._picture(self._layout.files(self.starts[0]))
        arms = [self._arms.by_name[family] for family in Family]
        parent = Candidate(START, self.starts[0], self._start_evaluation)
        screen = plan.queries + plan.extra + plan.measured
        found = await forecast(self._task, arms, self._meters, parent, seconds, screen, sample)
        return found._replace(advice=(proof, *found.advice))

    def controls(
        self, candidates: Sequence[Candidate], cheap: Candidate | None
    ) -> dict[str, Candidate]:
        return {}

    def closing_cost(self) -> Cost:
        repeats = (self.finalists + 2) * self._task.rescore if self.noise else 0
        drawing = DRAWING_SECONDS if self._task.draw else 0
        at_once = min(usable_cores(), self._task.concurrency, self._task.rescore or 1)
        seconds = self._start_seconds * (3 * self._test_scale + repeats / at_once) + drawing
        return Cost(seconds=min(seconds, (self._task.budget.seconds or seconds * 2) / 2))

    def fingerprint(self, registered: Iterable[str]) -> Mapping[str, Any]:
        known = self._fingerprint.digests if self._fingerprint else {}
        by_name = {Path(name).name: value for name, value in known.items()}
        # If the task's folder has moved, a file outside it has another relative path.
        return known | {
            name: digest(self._home / name)
            or (name.startswith("..") and by_name.get(Path(name).name))
            for name in registered
            if name not in known
        }

    def export(self, genome: Genome, findings: Mapping[str, Any]) -> dict[str, str]:
        if isinstance(genome, str):
            return {f"best{Path(self._layout.names[0]).suffix}": genome}
        return {f"best/{name}": text for name, text in genome.items()}

    def close(self) -> None:
        self._panel.close()

    async def _load_evaluator(self) -> None:
        """A run keeps its instances only if the evaluator would not make the same ones again."""
        kept = self._instances_file
        loaded = await self._panel.open(kept.read_bytes() if kept.exists() else None)
        self._test_scale, harness = loaded.test_scale, loaded.harness
        self._by_instance = harness.by_instance and not harness.command
        if loaded.instances and not loaded.repeatable:
            kept.parent.mkdir(exist_ok=True)
            (draft := kept.with_suffix(".draft")).write_bytes(loaded.instances)
            draft.replace(kept)
        for file in [*self._task.code, *filter(Path.is_file, self._task.starts)]:
            withheld = harness.by_instance and file == self._task.evaluator_file
            if any(not withheld or key in harness.runner for key in self._secrets.keys_in(file)):
                raise TaskError(f"{file} holds an API key, which candidates would see: remove it")

    async def _try_a_broken_copy(self) -> str:
        """The proof that the candidate is what runs."""
        broken = await self._scorer.judge(Case(dict.fromkeys(self._layout.names, BROKEN_COPY)))
        if broken.error:
            return "A broken copy of the program fails, so the candidate is what runs."
        is_code = not all(language.is_prose for language in self._languages.values())
        if self._unopened or (is_code and 0 != broken.utility == self._start_evaluation.utility):
            raise TaskError(f"a broken copy of the program scores like the start, {_UNOPENED}")
        score = number(self._task.score_of(broken.utility))
        return f"A broken copy of the program scores {score}, and the evaluator gives no `error`."

    async def _picture(self, files: Files) -> dict[str, str]:
        drawn = await self._scorer.judge(Case(files, draw=True))
        if drawn.error:
            log.warning("Could not draw a candidate: %s", drawn.error)
        return {} if drawn.error else {"picture": drawn.feedback}

    def _bar(self) -> Bar | None:
        """The median member of a full pool."""
        if len(members := self._rivals.members) < self._rivals.size or not self._by_instance:
            return None
        behaviours = [at_first(member.evaluation).behaviour for member in members]
        return Bar(behaviours[len(members) // 2], tuple(np.ptp(behaviours, axis=0).tolist()))

    def _leader(self) -> Evaluation:
        return self._rivals.members[0].evaluation if self._rivals.members else Evaluation()

    def _require_the_same_function(self, now: Evaluation) -> None:
        """One that is given again has no file to compare, so the start's score must do."""
        first = self._first_start
        if not (self._task.evaluates_by_function and first and self._task.rescore) or first.noise:
            return
        if not math.isclose(now.utility, first.utility, rel_tol=1e-6):
            new, old = (number(self._task.score_of(e.utility)) for e in (now, first))
            raise TaskError(f"the evaluator has changed: the start scores {new}, not {old}")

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
        if self._unopened:
            log.warning("Nothing opened the program while it was scored, %s.", _UNOPENED)
        if start.error:
            log.warning("The starting program is ruled out: %s", start.error)


def _judges(task: ProgramTask, home: Path, secrets: Secrets) -> Judges:
    if task.ray is None:
        return Panel(task, home, secrets, min(task.concurrency, usable_cores()))
    if not find_spec("ray"):
        raise extras.missing("ray", "the setting ray")
    from evosearch.programs.cluster import Cluster

    return Cluster(task, task.ray, home, secrets)
