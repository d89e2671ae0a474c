"""One run from end to end: task, screen, verdict, search, result."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

from evosearch.errors import RunError, TaskError
from evosearch.forecast import Check, Forecast
from evosearch.models.backends import Backends
from evosearch.models.meter import Meter
from evosearch.plugins.adapters import PoolBased
from evosearch.plugins.problem import PluginProblem
from evosearch.reporting.page import write_report
from evosearch.runs import folder as folders
from evosearch.runs import journal
from evosearch.runs.history import History
from evosearch.runs.ranking import rank
from evosearch.runs.result import Outcome, Result, result_of, winner
from evosearch.runs.stored import Run
from evosearch.screen.registration import Plan, honour, register
from evosearch.screen.tier import run_screen, sample_seeds
from evosearch.search.allocator import Adaptive, Allocator, FixedSplit
from evosearch.search.budget import NOTHING, TARGET_REACHED, Budget, Cost, Exhausted
from evosearch.search.candidate import Family
from evosearch.search.loop import Loop
from evosearch.search.policies import Evolution, Policy, Sampling
from evosearch.search.pool import Pool
from evosearch.search.problem import Problem
from evosearch.task import ModelSettings, PluginTask, ProgramTask, Task

log = logging.getLogger(__name__)

WINDING_UP = Cost(seconds=0.25)


class Kind(Problem, Protocol):
    """A problem, with what a run needs besides the search."""

    policies: Mapping[str, PoolBased]  # its own, which can run alone

    async def open(self) -> None:
        """Finish checking the task, once the models are open."""

    async def forecast(self, plan: Plan, sample: bool) -> Forecast:
        """Once the starts are scored. Only with `sample` is a server asked for more."""

    def fingerprint(self, registered: Iterable[str]) -> Mapping[str, Any]:
        """All that scores depend on, or its hash, as JSON under a name that the user knows."""

    def export(self, genome: Any, findings: Mapping[str, Any]) -> dict[str, str]:
        """The files that make a winner ready to use, the main one first."""

    def close(self) -> None: ...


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
        self._backends = Backends(task.models, task.concurrency, task.evaluates_on_gpu)
        self._meters: list[Meter] = []
        self._pool: Pool | None = None
        self._problem = _kind(task, home, folder, self._connect, history)

    async def run(self, opening: dict[str, Any]) -> tuple[Outcome, str | None]:
        """Go on from wherever the journal ends. Returns the outcome and any limit that was hit.

        Only requests are written until every check has passed.
        """
        force, screen_only, task = opening["force"], opening["screen_only"], self._task
        alone = opening["policy"]  # run for a comparison, without the screen
        async with self._opened() as plan:
            self._history.record("open", **opening, task=task.model_dump(mode="json"))
            self.began = True
            folders.snapshot(self._folder, task)
            loop = self._loop()
            work = (
                self._run_alone(loop, alone)
                if alone
                else self._explore(loop, plan, force, screen_only)
            )
            limit = await self._within_budget(work)
            reason = self._accounted_for(limit) if limit else None
            self._budget.set_aside = lambda: NOTHING
            history = self._history
            if not history.ranked and (
                cut := await self._within_budget(rank(self._problem, history))
            ):
                reason = f"the final scores are incomplete, because {cut}"
        if self._budget.is_met_by(self._history.leader):
            return "searched", TARGET_REACHED
        if (verdict := self._history.verdict) is None:
            return "searched" if alone else "stopped", reason
        if verdict.refused and (screen_only or not force):
            return "refused", reason
        return "passed" if screen_only else "searched", reason

    async def check(self, sample: bool) -> Check:
        async with self._opened() as plan:
            try:
                await self._loop().starts()
                start = self._history.start
                works = start and not start.evaluation.error
                utility = await self._problem.validate(start) if start and works else None
                forecast = await self._problem.forecast(plan, sample)
            except Exhausted as limit:
                raise TaskError(f"the run cannot start: {limit}") from None
        return Check.of(self._task, utility, forecast, self._history.committed)

    def deliver(self, outcome: Outcome, reason: str | None) -> Result:
        """Write the winner, the result and the report, and close this stretch of the journal."""
        holder = self._problem.policies.get(self._history.opening["policy"], self._pool)
        peak = None if holder is None else holder.peak
        self._history.record("end", verdict=outcome, reason=reason, peak=peak)
        best = winner(self._history)
        findings = self._history.standings.get("best", {}).get("findings", {})
        files = self._problem.export(best.genome, findings) if best else {}
        result = result_of(self._history, self._task, self._folder, next(iter(files), None))
        files[folders.RESULT] = result.model_dump_json(indent=2) + "\n"
        for name, text in files.items():
            folders.write(self._folder / name, text)
        try:
            write_report(Run(self._task, self._history, result))
        except OSError as error:  # the run is whole without it
            log.warning("Could not write the report: %s. `evo report` tries again.", error)
        return result

    @asynccontextmanager
    async def _opened(self) -> AsyncIterator[Plan]:
        async with AsyncExitStack() as resources:
            resources.callback(self._problem.close)
            for meter in self._meters:
                resources.push_async_callback(meter.model.close)
            for opener in [*(meter.model.open for meter in self._meters), self._problem.open]:
                if limit := await self._within_budget(opener()):
                    raise TaskError(f"the run cannot start: {limit}")
            yield self._register()

    def _loop(self) -> Loop:
        task = self._task
        return Loop(self._problem, self._budget, self._history, task.concurrency, task.seed)

    def _connect(self, settings: ModelSettings) -> Meter:
        for meter in self._meters:
            if meter.settings == settings:
                return meter
        model, concurrency = self._backends.load(settings), self._task.concurrency
        self._meters.append(Meter(model, settings, self._budget, self._history, concurrency))
        return self._meters[-1]

    def _register(self) -> Plan:
        """Fix the terms before the first query, and hold a resumed run to them."""
        history, problem = self._history, self._problem
        sources = problem.fingerprint(history.registration.get("sources", ()))
        if not history.registration:
            history.record("registration", **register(self._task, problem.baselines, sources))
        return honour(history.registration, sources)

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

    async def _explore(self, loop: Loop, plan: Plan, force: bool, screen_only: bool) -> None:
        history = self._history
        await self._begin(loop)
        if history.verdict is None:
            history.record("verdict", **asdict(await run_screen(loop, plan)))
        if screen_only or (history.verdict and history.verdict.refused and not force):
            return
        await loop.run([(self._evolution(), self._budget.queries)])

    async def _run_alone(self, loop: Loop, name: str) -> None:
        await self._begin(loop)
        baselines, queries = self._problem.baselines, self._budget.queries
        if own := self._problem.policies.get(name):
            own.begin(await loop.starts())
            await loop.run([(own, queries)])
            return
        seeds = await sample_seeds(loop, 0)
        policies: list[Policy] = [Sampling("sampling", baselines.sampler)]
        policies += [self._evolution()] if name == Evolution.name else []
        policies += [policy for policy, _ in baselines.climbers(seeds, 2 * queries)]
        if not (chosen := [policy for policy in policies if policy.name == name]):
            raise TaskError(f"budget.queries is too small for {name} search to finish once")
        await loop.run([(chosen[0], queries)])

    async def _begin(self, loop: Loop) -> None:
        await loop.starts()
        self._budget.set_aside = lambda: self._problem.closing_cost().plus(WINDING_UP)
        earlier, now = (o["task"].get("sandbox") for o in (self._history.openings * 2)[-2:])
        if earlier != now:
            await loop.retry_failures()

    def _evolution(self) -> Policy:
        problem, candidates = self._problem, self._history.candidates.values()
        seeds = [c for c in candidates if c.query.policy != Evolution.name]
        pool = self._pool = Pool(self._task.pool.size, self._task.repairs)
        return Evolution(problem.operators, _allocator(self._task, problem), pool, seeds)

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


def _kind(
    task: Task, home: Path, folder: Path, connect: Callable[[ModelSettings], Meter], past: History
) -> Kind:
    if isinstance(task, ProgramTask):
        from evosearch.programs.problem import ProgramProblem

        start = past.candidates[0].evaluation if 0 in past.candidates else None
        snapshot = folder / folders.SNAPSHOT
        return ProgramProblem(task, home, connect, past, journal.FILE, snapshot, start)
    if isinstance(task, PluginTask):
        return PluginProblem(task)
    from evosearch.exemplars.problem import ExemplarProblem

    return ExemplarProblem(task, connect, past.candidates.values(), past)


def _allocator(task: Task, problem: Problem) -> Allocator:
    if split := task.allocator.split:
        return FixedSplit({Family(name): weight for name, weight in split})
    return Adaptive(task.allocator.min_share, problem.overhead)
