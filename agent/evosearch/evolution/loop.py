"""Runs policies: asks them for queries, keeps several under way, and tells them the results."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from random import Random
from typing import Any, Protocol

from evosearch.errors import RunError
from evosearch.evolution.budget import Budget, Exhausted
from evosearch.evolution.cache import EvaluationCache
from evosearch.evolution.candidate import START, Candidate, Query
from evosearch.evolution.operator import Operator, Proposal
from evosearch.evolution.policies import Policy, Quotas

MAX_EMPTY_AT_FIRST = 10  # replies without a candidate, before any that had one
MAX_FAILURES = 50  # in a row, of those that were paid for


class Log(Protocol):
    """The loop's view of the journal."""

    candidates: dict[int, Candidate]  # in the order told
    pending: dict[int, Query]
    leader: Candidate | None
    count: int  # of the queries asked

    def asked(self, query: Query) -> None: ...

    def told(self, candidate: Candidate) -> None: ...


@dataclass
class Loop:
    log: Log
    budget: Budget
    cache: EvaluationCache
    operators: Mapping[str, Operator]
    observers: Sequence[Callable[[Candidate], None]]  # hear of every candidate, the stored ones too
    concurrency: int  # proposals under way
    lanes: int  # evaluations under way
    seed: int

    def __post_init__(self) -> None:
        self._in_flight: dict[int, asyncio.Task[None]] = {}
        self._proposing: set[int] = set()
        self._progress = asyncio.Event()
        self._failure: Exception | None = None
        self._failures_in_a_row = 0
        self._understood = any(map(_from_a_reply, self.log.candidates.values()))
        self.cache.restore(self.log.candidates.values())
        for candidate, observe in product(self.log.candidates.values(), self.observers):
            observe(candidate)

    async def start_from(self, genomes: Sequence[Any]) -> list[Candidate]:
        """The starting candidates. Scoring them is not a query."""
        queries = [replace(START, id=START.id - n) for n in range(len(genomes))]
        for query, genome in zip(queries, genomes, strict=True):
            if query.id not in self.log.candidates:
                await self._evaluate(query, Proposal(genome))
        return [self.log.candidates[query.id] for query in queries]

    async def retry_failures(self) -> None:
        """Evaluate again those that a limit stopped. Each takes its own place in the log."""
        failed = [c for c in self.log.candidates.values() if c.evaluation.is_transient]
        distinct = {c.identity: c for c in failed if c.identity and not c.duplicate}.values()
        await asyncio.gather(
            *(self._evaluate(c.query, Proposal(c.genome, cost=c.cost)) for c in distinct)
        )

    async def run(self, quotas: Quotas) -> None:
        """Run policies until each has had its queries, counting those already in the log."""
        policies = {policy.name: policy for policy, _ in quotas}
        left = Counter({policy.name: queries for policy, queries in quotas})
        for candidate in self.log.candidates.values():
            if policy := policies.get(candidate.query.policy):
                policy.tell(candidate)
                left[policy.name] -= 1
        unanswered = [query for query in self.log.pending.values() if query.policy in policies]
        left.subtract(query.policy for query in unanswered)
        try:
            while True:
                while self._has_room():
                    query = unanswered.pop(0) if unanswered else self._ask(policies, left)
                    if query is None:
                        break
                    self._proposing.add(query.id)
                    work = self._answer(query, policies[query.policy])
                    self._in_flight[query.id] = asyncio.create_task(work)
                    await asyncio.sleep(0)  # a proposal that takes no time now takes its lane
                if not self._in_flight:
                    break
                self._progress.clear()
                await self._progress.wait()
        finally:
            for task in self._in_flight.values():
                task.cancel()
            await asyncio.gather(*self._in_flight.values(), return_exceptions=True)
        if self._failure:
            raise self._failure

    def _has_room(self) -> bool:
        # Evaluations overlap with requests, but at concurrency 1 nothing does, so runs repeat.
        return (
            self._failure is None
            and len(self._proposing) < self.concurrency
            and len(self._in_flight) - len(self._proposing) < self.lanes
            and len(self._in_flight) < 2 * self.concurrency - 1
        )

    def _ask(self, policies: Mapping[str, Policy], left: Counter[str]) -> Query | None:
        number = self.log.count + 1
        if number > self.budget.queries:
            return None
        if self.budget.is_met_by(self.log.leader):
            self._failure = Exhausted("target", "reached")
            return None
        for name, _ in (+left).most_common():
            rng = Random(f"{self.seed}/{number}")
            pending = [query for query in self.log.pending.values() if query.policy == name]
            if move := policies[name].ask(pending, rng):
                parents = tuple(parent.id for parent in move.parents)
                query = Query(number, name, move.operator.name, parents, rng.getrandbits(31))
                self.log.asked(query)
                left[name] -= 1
                return query
        return None

    async def _answer(self, query: Query, policy: Policy) -> None:
        try:
            parents = [self.log.candidates[parent] for parent in query.parents]
            proposal = await self.operators[query.operator].propose(query, parents)
            self._proposing.remove(query.id)
            self._progress.set()
            policy.tell(candidate := await self._evaluate(query, proposal))
            if not proposal.excused:
                self._stop_if_futile(candidate)
        except Exception as failure:
            self._failure = self._failure or failure
        finally:
            self._proposing.discard(query.id)
            del self._in_flight[query.id]
            self._progress.set()

    async def _evaluate(self, query: Query, proposal: Proposal) -> Candidate:
        self.log.told(candidate := await self.cache.candidate(query, proposal))
        for observe in self.observers:
            observe(candidate)
        return candidate

    def _stop_if_futile(self, candidate: Candidate) -> None:
        error = candidate.evaluation.error
        self._failures_in_a_row = self._failures_in_a_row + bool(candidate.cost) if error else 0
        self._understood |= _from_a_reply(candidate)
        if self._failures_in_a_row >= (MAX_FAILURES if self._understood else MAX_EMPTY_AT_FIRST):
            raise RunError(
                f"{self._failures_in_a_row} replies in a row were unusable. The last: {error}"
            )


def _from_a_reply(candidate: Candidate) -> bool:
    return candidate.cost > 0 and candidate.genome is not None
