"""Runs the cheap tier on the search's own loop, and judges it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import median_low

from evosearch.errors import TaskError
from evosearch.screen.frontier import headroom
from evosearch.screen.gate import Verdict
from evosearch.search.budget import Exhausted
from evosearch.search.candidate import Candidate, fittest
from evosearch.search.loop import Loop
from evosearch.search.policies import Sampling
from evosearch.search.problem import Baselines, champion
from evosearch.task import Task

SINGLE_SHOT = "single-shot"
MEASURED_FACTOR = 10  # the paper's frontier gets ten times the screen's queries


@dataclass(frozen=True)
class Plan:
    """The screen's terms, fixed before its first query."""

    queries: int
    budget: int
    threshold: float
    measured: int  # queries for measuring the frontier; 0 to project it
    known_best: float | None  # as a utility

    @classmethod
    def of(cls, task: Task, baselines: Baselines) -> "Plan":
        screen, budget = task.screen, task.budget.queries
        wanted = max(budget // 10, baselines.least_queries)
        queries = screen.queries or min(wanted, max(budget // 2, 1))
        measured = 0
        if screen.frontier == "measured":
            share = 1 + 2 * MEASURED_FACTOR  # the screen, the frontier, and a search as large
            queries = screen.queries or max(budget // share, baselines.least_queries)
            measured = MEASURED_FACTOR * queries
            if budget < share * queries:
                raise TaskError(
                    f"frontier: measured with a screen of {queries} queries needs "
                    f"budget.queries of {share * queries}, not {budget}"
                )
        known_best = None if screen.known_best is None else task.sign * screen.known_best
        return cls(queries, budget, screen.threshold, measured, known_best)


async def run_screen(loop: Loop, plan: Plan) -> Verdict:
    problem, baselines = loop.problem, loop.problem.baselines

    def made_by(*policies: str) -> list[Candidate]:
        return [c for c in loop.log.candidates.values() if c.query.policy in policies]

    seeds = await sample_seeds(loop, baselines.single_shots(plan.queries))
    shots = made_by(SINGLE_SHOT)
    climbers = baselines.climbers(seeds, max(plan.queries - len(shots), 0))
    await loop.run(climbers)

    names = [policy.name for policy, _ in climbers]
    tier = [*seeds, *made_by(*names)]
    best, cheap = await champion(problem, tier)
    floor = _floor(seeds) if baselines.floor is None else baselines.floor
    if plan.measured:
        measurer = baselines.measurer(tier, plan.measured)
        await loop.run([(measurer, plan.measured)])
        _, reached = await champion(problem, tier + made_by(measurer.name), best)
        ends = [reached] * 3
    else:
        samples = [max(shot.utility, floor) for shot in shots]
        climbs = [_curve(max(samples), made_by(name)) for name in names]
        ends = [cheap + room for room in headroom(samples, climbs, plan.budget, loop.seed)]
    known = cheap if plan.known_best is None else max(cheap, plan.known_best)
    frontier, low, high = (max(min(end, baselines.ceiling), known) for end in ends)
    bests = {
        name: max((c.utility for c in made_by(name) if c.viable), default=None)
        for name in (SINGLE_SHOT, *names)
    }
    return Verdict(floor, cheap, frontier, (low, high), plan.threshold, best.id, bests)


async def sample_seeds(loop: Loop, shots: int) -> list[Candidate]:
    """The starts and as many single shots, or more until one of them can be a parent."""
    baselines, starts = loop.problem.baselines, await loop.starts()
    sampler, parents = baselines.sampler, []
    if baselines.repair and starts[0].genome and not fittest(starts, 1):
        sampler, parents = baselines.repair, starts[:1]
    while True:
        await loop.run([(Sampling(SINGLE_SHOT, sampler, parents), shots)])
        seeds = starts + [c for c in loop.log.candidates.values() if c.query.policy == SINGLE_SHOT]
        if fittest(seeds, 1):
            return seeds
        if shots >= loop.budget.queries:
            raise Exhausted("queries", "used up, and no candidate works")
        shots += shots // 2 + 1


def _floor(seeds: Sequence[Candidate]) -> float:
    """The best start's utility. If none works, what one query typically brings."""
    starts = [c.utility for c in seeds if c.viable and c.query.policy != SINGLE_SHOT]
    return max(starts) if starts else median_low(c.utility for c in seeds if c.viable)


def _curve(origin: float, candidates: Sequence[Candidate]) -> list[float]:
    utilities = (c.utility if c.viable else origin for c in candidates)
    return list(accumulate(utilities, max, initial=origin))
