"""The base class of every kind of candidate: programs, exemplar sets and users' own.

A kind needs starts, operators and an evaluation, and all else has a default. The methods that the
run calls have long names, so that they leave the short ones to a plug-in's fields and operators.
"""

import copy
import hashlib
import json
import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

from pydantic import BaseModel, ConfigDict

from evosearch.errors import RunError
from evosearch.evolution.budget import NOTHING, Cost
from evosearch.evolution.candidate import MAX_UTILITY, Candidate, Evaluation
from evosearch.evolution.memo import as_stored
from evosearch.evolution.operator import Operator
from evosearch.evolution.selection import FINALISTS
from evosearch.execution.drawing import svg
from evosearch.models.base import Answer
from evosearch.plugins.context import RunContext
from evosearch.plugins.forecast import Forecast, forecast
from evosearch.plugins.operators import IN_SEARCH, MethodOperator
from evosearch.plugins.policies import Policy
from evosearch.screen.baselines import Baselines
from evosearch.screen.registration import Plan

log = logging.getLogger(__name__)


class Test(NamedTuple):
    utility: float | None = None  # None if there is no test split, or the candidate failed on it
    error: str | None = None
    findings: Mapping[str, Any] = {}  # JSON, for the result


class Plugin(BaseModel):
    """Its fields are the task's `parameters`. A genome is any JSON data."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    seed: int = 0  # the task's
    screen_floor: ClassVar[float | None] = None  # R_screen's zero; by default the start's utility
    source_files: ClassVar[Sequence[Path]] = ()  # of a user's plug-in, the main one first

    def score(self, genome: Any) -> float | None:
        """None if the genome is not a solution."""
        raise NotImplementedError

    def starts(self) -> Sequence[Any]:
        """Genomes that are known before the first query."""
        return []

    def behaviour(self, genome: Any) -> Sequence[float]:
        """Numbers, besides the score, that the live pool keeps varied."""
        return []

    def validation_score(self, genome: Any) -> float | None:
        """If `score` is noisy: a second opinion, which picks among the leaders."""
        return None

    def test_score(self, genome: Any) -> float | None:
        """A held-out score, for the start and the winner."""
        return None

    def picture(self, axes: Any, genome: Any) -> None:
        """A picture for the report, on Matplotlib axes."""

    def policies(self, pool_size: int) -> Mapping[str, Policy]:
        """Those that the task's `policy` can name."""
        return {}

    @property
    def run_context(self) -> RunContext:
        """The models, the live pool and the memo, from `open_run` on."""
        return self._run_context

    async def open_run(self, context: RunContext) -> None:
        """Finish checking the task, now that the models are open."""
        self._run_context = context
        self._validation_errors: list[float] = []

    def close_run(self) -> None:
        """Release whatever `open_run` took, even if that failed."""

    def make_operators(self) -> Sequence[Operator]:
        """By default, the marked methods, in the order of their definitions."""
        members = {name: m for cls in reversed(type(self).__mro__) for name, m in vars(cls).items()}
        marked = (name for name, m in members.items() if callable(m) and hasattr(m, IN_SEARCH))
        return [MethodOperator(name, getattr(self, name)) for name in marked]

    def screen_baselines(self, operators: Sequence[Operator]) -> Baselines:
        ceiling = 0 if self.run_context.sign < 0 else math.inf  # a cost is taken to end at zero
        return Baselines(operators, self.run_context.pool_size, ceiling)

    def genome_identity(self, genome: Any) -> str:
        """Equal for genomes that are bound to score the same."""
        return hashlib.sha256(json.dumps(genome, sort_keys=True).encode()).hexdigest()[:32]

    async def evaluate_genome(self, genome: Any) -> Evaluation:
        if (utility := self._utility_by(self.score, genome)) is None:
            return Evaluation(error="it has no finite score")
        behaviour = as_stored(list(map(float, self.behaviour(copy.deepcopy(genome)))))
        return Evaluation(utility, (utility, *behaviour))

    def observe_candidate(self, candidate: Candidate) -> None:
        """Hear of each in turn, the stored ones too. The first few show how noisy a score is."""
        if (
            candidate.viable
            and not candidate.duplicate
            and len(self._validation_errors) < FINALISTS
        ):
            self._validation_errors.append(self._validated_utility(candidate) - candidate.utility)

    def utility_noise(self) -> float:
        """How far a utility can trail the best by luck alone."""
        return (
            2 * math.hypot(*self._validation_errors) / math.sqrt(len(self._validation_errors) or 1)
        )

    async def validate_candidate(self, candidate: Candidate) -> float:
        """A utility free of the luck that made this candidate a leader."""
        return self._validated_utility(candidate)

    async def test_candidate(self, candidate: Candidate) -> Test:
        genome, findings = candidate.genome, {}
        if type(self).picture is not Plugin.picture:
            try:
                findings["picture"] = svg(lambda axes: self.picture(axes, as_stored(genome)))
            except Exception as error:
                log.warning("Could not draw a candidate: %r", error)
        return Test(self._utility_by(self.test_score, genome), findings=findings)

    def control_candidates(
        self, candidates: Sequence[Candidate], cheap: Candidate | None
    ) -> Mapping[str, Candidate]:
        """Those to test besides the winner and the start, by role."""
        return {}

    def evaluation_lanes(self) -> int:
        """How many evaluations are worth having under way."""
        return 2 * self.run_context.concurrency

    def query_overhead(self) -> float:
        """What the allocator charges any query besides its proposal, in the same unit."""
        return fmean([model.weigh(Answer(100, 0)) for model in self.run_context.models] or [1])

    def closing_cost_estimate(self) -> Cost:
        """For validating the finalists and for every test. The search leaves this much unspent."""
        return NOTHING

    async def forecast_run(
        self, operators: Sequence[Operator], start: Candidate | None, plan: Plan, sample: bool
    ) -> Forecast:
        """For `evo check`. Only with `sample` may a server be asked for more."""
        return await forecast(
            operators, self.evaluate_genome, start, plan, self.run_context, sample
        )

    def input_fingerprint(self, registered: Iterable[str]) -> Mapping[str, Any]:
        """All that scores depend on, or its hash, as JSON under a name that the user knows."""
        return {f.name: hashlib.sha256(f.read_bytes()).hexdigest() for f in self.source_files}

    def export_genome(self, genome: Any, findings: Mapping[str, Any]) -> dict[str, str]:
        """The files that make a winner ready to use, the main one first."""
        return {"best.json": json.dumps(genome) + "\n"}

    @classmethod
    def render_genome(cls, genome: Any, fingerprint: Mapping[str, Any]) -> str:
        """As the report shows it. The run's files may be gone by then."""
        return json.dumps(genome, ensure_ascii=False)

    @classmethod
    def genome_parts(cls, genome: Any, fingerprint: Mapping[str, Any]) -> list[list[str]]:
        """If the report should show a winner as a list: each part's text and label."""
        return []

    @classmethod
    def recordable_task(cls, task: Any, home: Path, snapshot: Path) -> Any:
        """The task with only JSON in it. Anything else can be saved in the folder `snapshot`."""
        return task

    def _validated_utility(self, candidate: Candidate) -> float:
        if type(self).validation_score is Plugin.validation_score or not candidate.viable:
            return candidate.utility
        if (key := f"validated {candidate.identity}") not in (memo := self.run_context.memo):
            if (second := self._utility_by(self.validation_score, candidate.genome)) is None:
                raise RunError(f"validation_score gave query {candidate.id} no finite score")
            memo[key] = second
        return float(memo[key])

    def _utility_by(self, score: Callable[[Any], float | None], genome: Any) -> float | None:
        value = score(copy.deepcopy(genome))
        if value is None or not math.isfinite(value):
            return None
        return self.run_context.sign * max(min(float(value), MAX_UTILITY), -MAX_UTILITY)
