"""Runs the cheap tier on the search's own loop, and judges it."""

from collections.abc import Sequence
from functools import partial
from statistics import median_low

from evosearch.screen.frontier import Frontier, Trial, project
from evosearch.screen.gate import LEAST_QUERIES, Verdict
from evosearch.screen.registration import MEASURED_FACTOR, Plan
from evosearch.search.budget import Exhausted
from evosearch.search.candidate import START, Candidate, fittest
from evosearch.search.loop import Loop
from evosearch.search.policies import Sampling
from evosearch.search.problem import champion

SINGLE_SHOT = "single-shot"


async def run_screen(loop: Loop, plan: Plan) -> Verdict:
    """While the verdict is in doubt, the baseline that would measure the frontier makes a start."""
    tier = await _cheap_tier(loop, plan.queries)
    judge = partial(_judge, loop, plan, tier, *await champion(loop.problem, tier))
    verdict = await judge([])
    if len(_queries(tier)) + plan.extra + plan.measured < LEAST_QUERIES:
        return verdict
    for queries in [plan.measured] if plan.measured else [plan.extra // 2, plan.extra]:
        if plan.measured or verdict.in_doubt:
            measurer = loop.problem.baselines.measurer(tier, MEASURED_FACTOR * plan.queries)
            await loop.run([(measurer, queries)])
            verdict = await judge(_made_by(loop, measurer.name)[:queries])
    return verdict


async def sample_seeds(loop: Loop, shots: int) -> list[Candidate]:
    """The starts and as many single shots, or more until one of them can be a parent."""
    baselines, starts = loop.problem.baselines, await loop.starts()
    sampler, parents = baselines.sampler, []
    if baselines.repair and starts[0].genome and not fittest(starts, 1):
        sampler, parents = baselines.repair, starts[:1]
    while True:
        await loop.run([(Sampling(SINGLE_SHOT, sampler, parents), shots)])
        if fittest(seeds := starts + _made_by(loop, SINGLE_SHOT), 1):
            return seeds
        if shots >= loop.budget.queries:
            raise Exhausted("queries", "used up, and no candidate works")
        shots += shots // 2 + 1


async def _cheap_tier(loop: Loop, queries: int) -> list[Candidate]:
    baselines = loop.problem.baselines
    await loop.run([(Sampling(op.name, op), 1) for op in baselines.heuristics])
    guesses = _made_by(loop, *(op.name for op in baselines.heuristics))
    seeds = await sample_seeds(loop, baselines.single_shots(max(queries - len(guesses), 0)))
    seeds += guesses
    climbers = baselines.climbers(seeds, max(queries - len(_queries(seeds)), 0))
    await loop.run(climbers)
    return seeds + _made_by(loop, *(policy.name for policy, _ in climbers))


async def _judge(
    loop: Loop,
    plan: Plan,
    tier: list[Candidate],
    best: Candidate,
    cheap: float,
    further: list[Candidate],
) -> Verdict:
    problem, baselines, queries = loop.problem, loop.problem.baselines, _queries(tier + further)
    floor = _floor(tier) if baselines.floor is None else baselines.floor
    leader, reached = await champion(problem, tier + further, best) if further else (best, cheap)
    reached = max(reached, cheap)
    frontier = Frontier(reached, reached, reached)
    if not plan.measured:
        trials = [_trial(loop, candidate) for candidate in queries]
        frontier = project(trials, floor, reached, baselines.ceiling, plan.budget)
    known = cheap if plan.known_best is None else max(cheap, plan.known_best)
    ends = frontier.estimate, frontier.low - problem.noise, frontier.high + problem.noise
    bound = baselines.ceiling if frontier.high <= baselines.ceiling else ends[-1]
    estimate, low, high = (max(min(end, bound), known) for end in ends)
    bests = {
        name: max((c.utility for c in queries if c.query.policy == name and c.viable), default=None)
        for name in dict.fromkeys(c.query.policy for c in queries)
    }
    enough = len(queries) >= LEAST_QUERIES
    return Verdict(
        floor, cheap, estimate, (low, high), plan.threshold, best.id, bests, enough, leader.id
    )


def _made_by(loop: Loop, *policies: str) -> list[Candidate]:
    return [c for c in loop.log.candidates.values() if c.query.policy in policies]


def _queries(candidates: Sequence[Candidate]) -> list[Candidate]:
    return [candidate for candidate in candidates if candidate.id > START.id]


def _floor(tier: Sequence[Candidate]) -> float:
    """The best start's utility. If none works, what one query typically brings."""
    starts = [c.utility for c in tier if c.viable and c.id <= START.id]
    shots = [c.utility for c in tier if c.viable and c.query.policy == SINGLE_SHOT]
    return max(starts) if starts else median_low(shots)


def _trial(loop: Loop, child: Candidate) -> Trial:
    parents = [loop.log.candidates[number] for number in child.query.parents]
    return Trial(
        child.utility if child.viable else None,
        parents[0].utility if parents and parents[0].viable else None,
        climbing=bool(parents) and child.query.policy != SINGLE_SHOT,
    )
