"""Runs the cheap tier on the search's own loop, and judges it."""

from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

from evosearch.screen.frontier import Frontier, Trial, project
from evosearch.screen.gate import LEAST_QUERIES, Verdict
from evosearch.screen.registration import MEASURED_FACTOR, Plan
from evosearch.search.budget import Exhausted
from evosearch.search.candidate import START, Candidate, fittest
from evosearch.search.loop import Loop
from evosearch.search.policies import Sampling
from evosearch.search.problem import Problem, champion

SINGLE_SHOT = "single-shot"


class _Tier(NamedTuple):
    candidates: list[Candidate]  # with the starts
    best: Candidate
    cheap: float
    floor: float


async def run_screen(loop: Loop, plan: Plan) -> Verdict:
    """While the verdict is in doubt, the baseline that would measure the frontier makes a start."""
    tier = await _cheap_tier(loop, plan.queries)
    verdict = await _judge(loop, plan, tier, [])
    hopeful = len(_queries(tier.candidates)) + plan.extra >= LEAST_QUERIES
    for queries in [plan.measured] if plan.measured else [plan.extra // 2, plan.extra]:
        if plan.measured or (hopeful and verdict.in_doubt):
            baselines = loop.problem.baselines
            measurer = baselines.measurer(tier.candidates, MEASURED_FACTOR * plan.queries)
            await loop.run([(measurer, queries)])
            verdict = await _judge(loop, plan, tier, _made_by(loop, measurer.name)[:queries])
    if plan.budget > loop.budget.queries == loop.log.count:
        raise Exhausted("queries", "below what was registered, and used up within the screen")
    return verdict


async def sample_seeds(
    loop: Loop, shots: int, guesses: Sequence[Candidate] = ()
) -> list[Candidate]:
    """The starts, the guesses and so many single shots, or more until one can be a parent."""
    baselines, starts = loop.problem.baselines, await loop.starts()
    sampler, parents = baselines.sampler, []
    if baselines.repair and starts[0].genome and not fittest(starts, 1):
        sampler, parents = baselines.repair, starts[:1]
    while True:
        await loop.run([(Sampling(SINGLE_SHOT, sampler, parents), shots)])
        if fittest(seeds := [*starts, *_made_by(loop, SINGLE_SHOT), *guesses], 1):
            return seeds
        if shots >= loop.budget.queries:
            raise Exhausted("queries", "used up, and no candidate works")
        shots += shots // 2 + 1


async def _cheap_tier(loop: Loop, queries: int) -> _Tier:
    baselines = loop.problem.baselines
    await loop.run([(Sampling(op.name, op), 1) for op in baselines.heuristics])
    guesses = _made_by(loop, *(op.name for op in baselines.heuristics))
    seeds = await sample_seeds(
        loop, baselines.single_shots(max(queries - len(guesses), 0)), guesses
    )
    climbers = baselines.climbers(seeds, max(queries - len(_queries(seeds)), 0))
    await loop.run(climbers)
    tier = seeds + _made_by(loop, *(policy.name for policy, _ in climbers))
    best, cheap = await champion(loop.problem, tier)
    if (floor := baselines.floor) is None:  # a noisy start must not be found to beat itself
        floor = cheap if best.id <= START.id else await _floor(loop.problem, tier)
    return _Tier(tier, best, cheap, floor)


async def _judge(loop: Loop, plan: Plan, tier: _Tier, further: list[Candidate]) -> Verdict:
    problem, baselines = loop.problem, loop.problem.baselines
    candidates, best, cheap, floor = tier
    queries = _queries(tried := candidates + further)
    leader, reached = await champion(problem, tried, best) if further else (best, cheap)
    reached = max(reached, cheap)
    frontier = Frontier(reached, reached, reached)
    if not plan.measured:
        trials = [_trial(loop, candidate) for candidate in queries]
        frontier = project(
            trials, floor, reached, baselines.ceiling, plan.budget, problem.noise > 0
        )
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


async def _floor(problem: Problem, tier: Sequence[Candidate]) -> float:
    """The best start's utility. If none works, what one query typically brings."""
    viable = [candidate for candidate in tier if candidate.viable]
    if starts := fittest((c for c in viable if c.id <= START.id), 1):
        return await problem.validate(starts[0])
    shots = [c.utility for c in viable if c.query.policy == SINGLE_SHOT]
    return median_low(shots) if shots else min(c.utility for c in viable)


def _trial(loop: Loop, child: Candidate) -> Trial:
    parents = [loop.log.candidates[number] for number in child.query.parents]
    return Trial(
        child.utility if child.viable else None,
        parents[0].utility if parents and parents[0].viable else None,
        climbing=bool(parents) and child.query.policy != SINGLE_SHOT,
    )
