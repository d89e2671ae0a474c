"""A plug-in, as a problem for the engine."""

import copy
import hashlib
import json
import logging
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from evosearch.drawing import svg
from evosearch.errors import RunError, TaskError
from evosearch.forecast import Forecast
from evosearch.plugins import interface
from evosearch.plugins.adapters import Method, PoolBased, stored
from evosearch.plugins.loading import blamed, load
from evosearch.screen.baselines import RefiningBaselines
from evosearch.screen.registration import Plan
from evosearch.search.budget import NOTHING, Cost
from evosearch.search.candidate import MAX_UTILITY, START, Candidate, Evaluation
from evosearch.search.operator import Operator
from evosearch.search.problem import Baselines, Test
from evosearch.task import PluginTask

log = logging.getLogger(__name__)

_OURS = {"start", "sampling", "greedy", "beam", "frontier", "evolution", "even", "adaptive"}


class PluginProblem:
    finalists = 3
    lanes = 1
    overhead = 1.0

    def __init__(self, task: PluginTask) -> None:
        self._task = task
        self._plugin, self._files = load(task)
        self.noise = 0.0
        self._opinions: dict[str | None, float] = {}
        self._errors: list[float] = []
        operators, heuristics = self._marked(interface.operator), self._marked(interface.baseline)
        generators, steps = ([op for op in operators if op.arity == arity] for arity in (0, 1))
        if not generators:
            raise TaskError(f"{task.plugin} needs an @operator that takes no parents")
        self.climbs = bool(steps)
        self.operators: Sequence[Operator] = operators
        self.repertoire: Sequence[Operator] = [*operators, *heuristics]
        self.baselines: Baselines = RefiningBaselines(task, generators[0], steps, None, heuristics)
        by_name = {op.name: op for op in operators}
        with blamed(task.plugin, TaskError):
            self.starts: Sequence[Any] = stored(list(self._plugin.starts()))
            self.policies: Mapping[str, PoolBased] = {
                name: PoolBased(name, policy, by_name, task.pool.size, task.plugin)
                for name, policy in self._plugin.policies(task.pool.size).items()
            }
        self._check(heuristics)

    async def open(self) -> None:
        """There is no model to wait for."""

    def identity(self, genome: Any) -> str:
        return hashlib.sha256(json.dumps(genome, sort_keys=True).encode()).hexdigest()[:32]

    async def evaluate(self, genome: Any) -> Evaluation:
        if (utility := self._utility(self._plugin.score, genome)) is None:
            return Evaluation(error="it has no finite score")
        with blamed(self._task.plugin):
            behaviour = stored(list(map(float, self._plugin.behaviour(copy.deepcopy(genome)))))
        return Evaluation(utility, (utility, *behaviour))

    def is_passing(self, failure: Evaluation) -> bool:
        return False

    def tell(self, candidate: Candidate) -> None:
        """The first few get a second opinion too, which shows how noisy a score is."""
        if candidate.viable and not candidate.duplicate and len(self._errors) < self.finalists:
            self._errors.append(self._opinion(candidate) - candidate.utility)
            self.noise = 2 * math.hypot(*self._errors) / math.sqrt(len(self._errors))

    async def validate(self, candidate: Candidate) -> float:
        return self._opinion(candidate) if candidate.viable else candidate.utility

    async def test(self, candidate: Candidate) -> Test:
        genome, findings = candidate.genome, {}
        if type(self._plugin).picture is not interface.Plugin.picture:
            try:
                with blamed(self._task.plugin):
                    findings["picture"] = svg(lambda on: self._plugin.picture(on, stored(genome)))
            except RunError as error:
                log.warning("Could not draw a candidate: %s", error)
        return Test(self._utility(self._plugin.test_score, genome), findings=findings)

    async def forecast(self, plan: Plan, sample: bool) -> Forecast:
        began = time.monotonic()
        proposal = await self.baselines.sampler.propose(START, [])
        if proposal.genome is not None:
            await self.evaluate(proposal.genome)
        seconds = (time.monotonic() - began) * plan.budget
        return Forecast(Cost(seconds=seconds), "from making and scoring one candidate")

    def controls(
        self, candidates: Sequence[Candidate], cheap: Candidate | None
    ) -> dict[str, Candidate]:
        return {}

    def closing_cost(self) -> Cost:
        return NOTHING

    def fingerprint(self, registered: Iterable[str]) -> Mapping[str, Any]:
        return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in self._files}

    def export(self, genome: Any, findings: Mapping[str, Any]) -> dict[str, str]:
        return {"best.json": json.dumps(genome) + "\n"}

    def close(self) -> None:
        """A plug-in holds nothing of ours."""

    def _opinion(self, candidate: Candidate) -> float:
        if type(self._plugin).validation_score is interface.Plugin.validation_score:
            return candidate.utility
        if candidate.identity not in self._opinions:
            if (second := self._utility(self._plugin.validation_score, candidate.genome)) is None:
                raise RunError(f"validation_score gave query {candidate.id} no finite score")
            self._opinions[candidate.identity] = second
        return self._opinions[candidate.identity]

    def _marked(self, role: Callable[..., Any]) -> list[Method]:
        """In the order of their definitions."""
        classes = reversed(type(self._plugin).__mro__)
        members = {name: member for cls in classes for name, member in vars(cls).items()}
        return [
            Method(name, getattr(self._plugin, name), self._task.plugin)
            for name, member in members.items()
            if callable(member) and getattr(member, interface.ROLE, None) is role
        ]

    def _check(self, heuristics: Sequence[Method]) -> None:
        file, names = self._task.plugin, [*self.policies, *(op.name for op in heuristics)]
        if taken := [name for name in names if name in _OURS or names.count(name) > 1]:
            raise TaskError(f"{file}: the name {taken[0]} is taken; choose another")
        if parented := [op.name for op in heuristics if op.arity]:
            raise TaskError(f"{file}: {parented[0]} is a @baseline, so it takes no parents")
        if self._task.policy and self._task.policy not in self.policies:
            known = ", ".join(self.policies) or "none"
            raise TaskError(f"{file} has no policy {self._task.policy}; it has {known}")

    def _utility(self, score: Callable[[Any], float | None], genome: Any) -> float | None:
        with blamed(self._task.plugin):
            value = score(copy.deepcopy(genome))
            if value is None or not math.isfinite(value):
                return None
            return self._task.sign * max(min(float(value), MAX_UTILITY), -MAX_UTILITY)
