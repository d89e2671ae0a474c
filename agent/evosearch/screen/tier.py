"""Runs the cheap methods on the same loop as the search, and reaches a verdict from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

from evosearch.evolution.budget import Exhausted
from evosearch.evolution.candidate import START, Candidate, fittest
from evosearch.evolution.loop import Loop
from evosearch.evolution.policies import Sampling
from evosearch.evolution.selection import Selection
from evosearch.screen.baselines import Baselines
from evosearch.screen.frontier import Frontier, Trial, project
from evosearch.screen.gate import LEAST_QUERIES, Verdict
from evosearch.screen.registration import MEASURED_FACTOR, Plan

SINGLE_SHOT = "single-shot"


class _Tier(NamedTuple):
    candidates: list[Candidate]  # with the starts
    best: Candidate
    cheap: float
    floor: float


@dataclass
class Screen:
    loop: Loop
    baselines: Baselines
    selection: Selection
    starts: Sequence[Candidate]
    floor: float | None  # None: the start's own utility

    async def run(self, plan: Plan) -> Verdict:
        """While the verdict is in doubt, the baseline that would measure the frontier runs too."""
        loop, tier = self.loop, await self._cheap_tier(plan.queries)
        verdict = await self._verdict(plan, tier, [])
        hopeful = len(_queries(tier.candidates)) + plan.extra >= LEAST_QUERIES
        for queries in [plan.measured] if plan.measured else [plan.extra // 2, plan.extra]:
            if plan.measured or (hopeful and verdict.in_doubt):
                measurer = self.baselines.measurer(tier.candidates, MEASURED_FACTOR * plan.queries)
                await loop.run([(measurer, queries)])
                verdict = await self._verdict(plan, tier, self._made_by(measurer.name)[:queries])
        if plan.budget > loop.budget.queries == loop.log.count:
            raise Exhausted("queries", "below what was registered, and used up within the screen")
        return verdict

    async def seeds(self, shots: int, guesses: Sequence[Candidate] = ()) -> list[Candidate]:
        """The starts, the guesses and so many single shots, or more until one can be a parent."""
        sampling = Sampling(SINGLE_SHOT, *self.baselines.single_shot(self.starts))
        while True:
            await self.loop.run([(sampling, shots)])
            if fittest(seeds := [*self.starts, *self._made_by(SINGLE_SHOT), *guesses], 1):
                return seeds
            if shots >= self.loop.budget.queries:
                raise Exhausted("queries", "used up, and no candidate works")
            shots += shots // 2 + 1

    async def _cheap_tier(self, queries: int) -> _Tier:
        baselines = self.baselines
        await self.loop.run([(Sampling(op.name, op), 1) for op in baselines.heuristics])
        guesses = self._made_by(*(op.name for op in baselines.heuristics))
        seeds = await self.seeds(baselines.single_shots(max(queries - len(guesses), 0)), guesses)
        searches = baselines.local_searches(seeds, max(queries - len(_queries(seeds)), 0))
        await self.loop.run(searches)
        tier = seeds + self._made_by(*(policy.name for policy, _ in searches))
        best, cheap = await self.selection.winner(tier)
        if (floor := self.floor) is None:  # a noisy start must not be found to beat itself
            floor = cheap if best.id <= START.id else await self._floor(tier)
        return _Tier(tier, best, cheap, floor)

    async def _verdict(self, plan: Plan, tier: _Tier, further: list[Candidate]) -> Verdict:
        candidates, best, cheap, floor = tier
        queries = _queries(tried := candidates + further)
        leader, reached = await self.selection.winner(tried, best) if further else (best, cheap)
        reached, noise, ceiling = (
            max(reached, cheap),
            self.selection.noise(),
            self.baselines.ceiling,
        )
        frontier = Frontier(reached, reached, reached)
        if not plan.measured:
            trials = list(map(self._trial, queries))
            frontier = project(trials, floor, reached, ceiling, plan.budget, noise > 0)
        known = cheap if plan.known_best is None else max(cheap, plan.known_best)
        ends = frontier.estimate, frontier.low - noise, frontier.high + noise
        bound = ceiling if frontier.high <= ceiling else ends[-1]
        estimate, low, high = (max(min(end, bound), known) for end in ends)
        working = [candidate for candidate in queries if candidate.viable]
        bests = {
            name: max((c.utility for c in working if c.query.policy == name), default=None)
            for name in dict.fromkeys(c.query.policy for c in queries)
        }
        enough = len(queries) >= LEAST_QUERIES
        return Verdict(
            floor, cheap, estimate, (low, high), plan.threshold, best.id, bests, enough, leader.id
        )

    def _made_by(self, *policies: str) -> list[Candidate]:
        return [c for c in self.loop.log.candidates.values() if c.query.policy in policies]

    async def _floor(self, tier: Sequence[Candidate]) -> float:
        """The best start's utility. If none works, what one query typically brings."""
        viable = [candidate for candidate in tier if candidate.viable]
        if starts := fittest((c for c in viable if c.id <= START.id), 1):
            return await self.selection.validate(starts[0])
        shots = [c.utility for c in viable if c.query.policy == SINGLE_SHOT]
        return median_low(shots) if shots else min(c.utility for c in viable)

    def _trial(self, child: Candidate) -> Trial:
        parents = [self.loop.log.candidates[number] for number in child.query.parents]
        return Trial(
            child.utility if child.viable else None,
            parents[0].utility if parents and parents[0].viable else None,
            climbing=bool(parents) and child.query.policy != SINGLE_SHOT,
        )


def _queries(candidates: Sequence[Candidate]) -> list[Candidate]:
    return [candidate for candidate in candidates if candidate.id > START.id]
