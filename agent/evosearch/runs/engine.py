"""Carries out one run: it checks the task, screens it, searches, and scores the winner."""

import asyncio
import math
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from evosearch.errors import RunError, TaskError
from evosearch.evolution.allocator import Adaptive, Allocator, FixedSplit
from evosearch.evolution.budget import NOTHING, TARGET_REACHED, Budget, Cost, Exhausted
from evosearch.evolution.cache import EvaluationCache
from evosearch.evolution.candidate import Candidate, Family
from evosearch.evolution.loop import Loop
from evosearch.evolution.memo import as_stored
from evosearch.evolution.policies import Evolution, Policy, Sampling
from evosearch.evolution.pool import Pool
from evosearch.evolution.selection import Selection
from evosearch.models.backends import load_all
from evosearch.models.meter import Meter
from evosearch.plugins.context import RunContext
from evosearch.plugins.forecast import Forecast
from evosearch.plugins.loading import blamed
from evosearch.plugins.operators import ModelOperator
from evosearch.plugins.policies import PoolBased
from evosearch.runs import folder as folders
from evosearch.runs.blocking import wait_for
from evosearch.runs.history import History, Outcome
from evosearch.runs.kinds import class_of, plugin_for
from evosearch.runs.ranking import rank
from evosearch.screen.registration import Plan, honour, register
from evosearch.screen.tier import Screen
from evosearch.task import Task

WINDING_UP = Cost(seconds=0.25)
_OUR_POLICIES = ("start", "sampling", "greedy", "beam", "frontier", "evolution", "even", "adaptive")


class Engine:
    def __init__(self, task: Task, home: Path, folder: Path, history: History) -> None:
        """Loads the data and the models. `home` is the folder of the task file."""
        self.began = False  # whether the checks have passed
        self._task = task
        self._folder = folder
        self._history = history
        caps = task.budget
        self._budget = Budget(
            caps.queries,
            Cost(caps.tokens or math.inf, caps.dollars or math.inf, caps.seconds or math.inf),
            history.committed,
            math.inf if caps.target is None else task.sign * caps.target,
        )
        self._plugin = plugin = plugin_for(task, home, folder / folders.SNAPSHOT)
        self._selection = Selection(plugin.validate_candidate, plugin.utility_noise)
        with blamed(plugin.source_files, lambda: TaskError):
            self._starts = as_stored(list(plugin.starts()))
            self._operators = plugin.make_operators()
            self._policies = plugin.policies(task.pool.size)
            self._check_names()
        self._pool: Pool | PoolBased = Pool(task.pool.size)
        models = load_all(task.models, task.concurrency, task.evaluates_on_gpu)
        meters = {
            id(model): Meter(model, settings, self._budget, history, task.concurrency)
            for settings, model in zip(task.models, models, strict=True)
        }
        self._meters = [meters[id(model)] for model in models]

    def run(self, opening: dict[str, Any]) -> tuple[Outcome, str | None]:
        """Go on from wherever the journal ends. Returns the outcome and any limit that was hit."""
        reason, verdict = self._wait_for(self._run(opening)), self._history.verdict
        if self._budget.is_met_by(self._history.leader):
            return "searched", TARGET_REACHED
        if verdict is None:
            return "searched" if opening["policy"] else "stopped", reason
        if verdict.refused and (opening["screen_only"] or not opening["force"]):
            return "refused", reason
        return "passed" if opening["screen_only"] else "searched", reason

    def check(self, sample: bool) -> tuple[float | None, Forecast]:
        """The start's utility, and what a run should cost."""
        return self._wait_for(self._check(sample))

    def finish(self, outcome: Outcome, reason: str | None) -> dict[str, str]:
        """Close this stretch of the journal. Returns the winner's files."""
        self._history.record("end", verdict=outcome, reason=reason, peak=self._pool.peak or None)
        findings = self._history.standings.get("best", {}).get("findings", {})
        with blamed(self._plugin.source_files, lambda: RunError):
            best = self._history.winner
            return self._plugin.export_genome(best.genome, findings) if best else {}

    def _wait_for[T](self, work: Coroutine[Any, Any, T]) -> T:
        with blamed(self._plugin.source_files, lambda: RunError if self.began else TaskError):
            return wait_for(work)

    async def _run(self, opening: dict[str, Any]) -> str | None:
        """Only requests are written to the journal until every check has passed."""
        history = self._history
        async with self._opened() as plan:
            history.record("open", **opening, task=self._task.model_dump(mode="json"))
            self.began = True
            folders.snapshot(self._folder, self._task)
            limit = await self._within_budget(self._explore(plan, opening))
            reason = self._accounted_for(limit) if limit else None
            self._budget.set_aside = lambda: NOTHING
            if not history.ranked:
                cut = await self._within_budget(rank(self._plugin, self._selection, history))
                reason = f"the final scores are incomplete, because {cut}" if cut else reason
        return reason

    async def _check(self, sample: bool) -> tuple[float | None, Forecast]:
        async with self._opened() as plan:
            try:
                await self._loop().start_from(self._starts)
                start, plugin = self._history.start, self._plugin
                works = start and not start.evaluation.error
                utility = await plugin.validate_candidate(start) if start and works else None
                return utility, await plugin.forecast_run(self._operators, start, plan, sample)
            except Exhausted as limit:
                raise TaskError(f"the run cannot start: {limit}") from None

    @asynccontextmanager
    async def _opened(self) -> AsyncIterator[Plan]:
        """Opens the models and the kind, and holds a resumed run to its registered terms."""
        task, history, plugin = self._task, self._history, self._plugin
        stored = history.candidates[0].evaluation if 0 in history.candidates else None
        context = RunContext(
            self._meters,
            history.memo,
            lambda: tuple(self._pool.members),
            task.pool.size,
            task.sign,
            task.concurrency,
            stored,
        )
        for operator in self._operators:
            if isinstance(operator, ModelOperator):
                operator.model = self._meters[operator.model_number]

        async def open_all() -> None:
            for meter in dict.fromkeys(self._meters):
                resources.push_async_callback(meter.model.close)
                await meter.model.open()
            await plugin.open_run(context)

        async with AsyncExitStack() as resources:
            resources.callback(plugin.close_run)
            if limit := await self._within_budget(open_all()):
                raise TaskError(f"the run cannot start: {limit}")
            self._baselines = plugin.screen_baselines(self._operators)
            sources = plugin.input_fingerprint(history.registration.get("sources", ()))
            if not history.registration:
                history.record("registration", **register(task, self._baselines, sources))
            yield honour(history.registration, sources)

    async def _explore(self, plan: Plan, opening: dict[str, Any]) -> None:
        history, name, queries = self._history, opening["policy"], self._budget.queries
        policy = self._policy(name)
        loop = self._loop(*[policy.observe] if isinstance(policy, Evolution) else ())
        starts = await loop.start_from(self._starts)
        self._budget.set_aside = lambda: self._plugin.closing_cost_estimate().plus(WINDING_UP)
        earlier, now = (o["task"].get("sandbox") for o in (history.openings * 2)[-2:])
        if earlier != now:
            await loop.retry_failures()
        screen = Screen(loop, self._baselines, self._selection, starts, self._plugin.screen_floor)
        if isinstance(policy, PoolBased):
            policy.hold(starts[: policy.size])
        elif name:  # one of ours, which runs alone for a comparison
            searches = self._baselines.local_searches(await screen.seeds(0), 2 * queries)
            ours = [policy, Sampling("sampling", self._baselines.sampler), *dict(searches)]
            if not (chosen := [one for one in ours if one.name == name]):
                raise TaskError(f"budget.queries is too small for {name} search to finish once")
            policy = chosen[0]
        else:
            if not (verdict := history.verdict):
                history.record("verdict", **asdict(verdict := await screen.run(plan)))
            if opening["screen_only"] or (verdict.refused and not opening["force"]):
                return
        await loop.run([(policy, queries)])

    def _policy(self, name: str | None) -> Policy:
        """The kind's own of that name, or else evolution. Its pool is the run's live pool."""
        size, settings = self._task.pool.size, self._task.allocator
        if name and name in self._policies:
            by_name = {operator.name: operator for operator in self._operators}
            self._pool = own = PoolBased(name, self._policies[name], by_name, size)
            return own
        allocator: Allocator = Adaptive(settings.min_share, self._plugin.query_overhead())
        if settings.split:
            allocator = FixedSplit({Family(family): weight for family, weight in settings.split})
        searching = [operator for operator in self._operators if operator.in_search]
        self._pool = pool = Pool(size, lambda child: any(op.retains(child) for op in searching))
        return Evolution(searching, allocator, pool)

    def _loop(self, *observers: Callable[[Candidate], None]) -> Loop:
        plugin, task = self._plugin, self._task
        return Loop(
            self._history,
            self._budget,
            EvaluationCache(plugin.genome_identity, plugin.evaluate_genome),
            {operator.name: operator for operator in self._operators},
            [*observers, plugin.observe_candidate, self._keep_rendering],
            task.concurrency,
            plugin.evaluation_lanes(),
            task.seed,
        )

    def _keep_rendering(self, candidate: Candidate) -> None:
        """Reading a run loads no user's plug-in, so the journal keeps what that one would show."""
        memo, render = self._history.memo, self._plugin.render_genome
        is_own = render.__code__ is not class_of(self._task).render_genome.__code__
        if (
            is_own
            and candidate.genome is not None
            and (key := candidate.query.text_key) not in memo
        ):
            memo[key] = render(candidate.genome, self._history.registration["sources"])

    def _check_names(self) -> None:
        operators, wanted = self._operators, getattr(self._task, "policy", None)
        policies = [
            *_OUR_POLICIES,
            *self._policies,
            *(op.name for op in operators if not op.in_search and op.in_screen),
        ]
        for names in (policies, [op.name for op in operators]):
            if taken := [name for name, uses in Counter(names).items() if uses > 1]:
                raise TaskError(f"the name {taken[0]} is taken; choose another")
        if not any(op.arity == 0 and op.in_search for op in operators):
            raise TaskError("the plug-in needs an @operator that takes no parents")
        if not self._task.models and any(isinstance(op, ModelOperator) for op in operators):
            raise TaskError("the plug-in's operators ask a model, so the task needs `model`")
        if wanted and wanted not in self._policies:
            known = ", ".join(self._policies) or "none"
            raise TaskError(f"the plug-in has no policy {wanted}; it has {known}")

    async def _within_budget(self, work: Awaitable[None]) -> Exhausted | None:
        """Run until done, or until a limit is reached, which is then returned."""
        running = asyncio.ensure_future(work)
        try:
            while not running.done():
                if (left := self._budget.left.seconds - self._history.seconds) <= 0:
                    aside = self._budget.set_aside().seconds
                    kept = f", once {aside:.0f} are set aside for the final scores"
                    return Exhausted("seconds", "used up" + kept * (aside >= 1))
                await asyncio.wait([running], timeout=min(left, 1))  # the estimate in it moves
            await running
        except Exhausted as limit:
            return limit
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
        return None

    def _accounted_for(self, limit: Exhausted) -> str:
        """Reaching a limit is a normal end, unless the budget bought nothing or was mostly lost."""
        history = self._history
        reason, lost = str(limit), history.unconfirmed.tokens
        if lost and limit.setting in ("tokens", "dollars"):
            reason += f"; {lost:g} tokens are held for requests whose replies never came"
            if lost > history.committed.tokens / 2:
                raise RunError(f"{reason}. Raise the cap, or lower model.max_tokens")
        if not history.queries and limit.setting != "target":
            raise TaskError(f"the budget is too small for one query: {reason}")
        return reason
