"""The one loop on which every policy runs."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from random import Random
from typing import Protocol

from evosearch.errors import RunError
from evosearch.search.budget import Budget, Exhausted
from evosearch.search.candidate import START, Candidate, Evaluation, Query
from evosearch.search.operator import Operator, Proposal
from evosearch.search.policies import Policy
from evosearch.search.problem import Problem, Quotas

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


class Loop:
    def __init__(
        self, problem: Problem, budget: Budget, log: Log, concurrency: int, seed: int
    ) -> None:
        self.problem = problem
        self.budget = budget
        self.log = log
        self.seed = seed
        self._concurrency = concurrency
        self._known: dict[str | None, Evaluation] = {}
        self._evaluating: dict[str, asyncio.Future[Evaluation]] = {}
        self._in_flight: dict[int, asyncio.Task[None]] = {}
        self._proposing: set[int] = set()
        self._progress = asyncio.Event()
        self._failure: Exception | None = None
        self._failures_in_a_row = 0
        self._understood = any(map(_from_a_reply, log.candidates.values()))
        self._retried: set[str] = set()
        # Another Python, or another release, may have worked out the stored identities.
        plain = [c for c in log.candidates.values() if c.identity and not c.evaluation.improved]
        stale = any(c.identity != problem.identity(c.genome) for c in plain[:1] + plain[-1:])
        for candidate in log.candidates.values():
            self._remember(candidate, stale)

    async def starts(self) -> list[Candidate]:
        """The starting candidates. Scoring them is not a query."""
        genomes = {START.id - n: genome for n, genome in enumerate(self.problem.starts)}
        for number, genome in genomes.items():
            if number not in self.log.candidates:
                self._record(await self._assess(replace(START, id=number), Proposal(genome)))
        return [self.log.candidates[number] for number in genomes]

    async def retry_failures(self) -> None:
        """Evaluate again those that a limit stopped. Each takes its own place in the log."""

        async def retry(failed: Candidate) -> None:
            candidate = await self._assess(failed.query, Proposal(failed.genome, cost=failed.cost))
            if not candidate.duplicate:
                self._record(candidate)

        stopped = [c for c in self.log.candidates.values() if self.problem.is_passing(c.evaluation)]
        await asyncio.gather(*(retry(c) for c in stopped if c.identity and not c.duplicate))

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
        operators = {op.name: op for op in self.problem.repertoire}
        try:
            while True:
                while self._has_room():
                    query = unanswered.pop(0) if unanswered else self._ask(policies, left)
                    if query is None:
                        break
                    self._launch(query, operators[query.operator], policies[query.policy])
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
            and len(self._proposing) < self._concurrency
            and len(self._in_flight) - len(self._proposing) < self.problem.lanes
            and len(self._in_flight) < 2 * self._concurrency - 1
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

    def _launch(self, query: Query, operator: Operator, policy: Policy) -> None:
        self._proposing.add(query.id)
        self._in_flight[query.id] = asyncio.create_task(self._answer(query, operator, policy))

    async def _answer(self, query: Query, operator: Operator, policy: Policy) -> None:
        try:
            parents = [self.log.candidates[parent] for parent in query.parents]
            proposal = await operator.propose(query, parents)
            self._proposing.remove(query.id)
            self._progress.set()
            candidate = await self._assess(query, proposal)
            self._record(candidate)
            policy.tell(candidate)
            if not proposal.excused:
                self._stop_if_futile(candidate)
        except Exception as failure:
            self._failure = self._failure or failure
        finally:
            self._proposing.discard(query.id)
            del self._in_flight[query.id]
            self._progress.set()

    async def _assess(self, query: Query, proposal: Proposal) -> Candidate:
        if proposal.genome is None:
            return Candidate(query, None, Evaluation(error=proposal.error), cost=proposal.cost)
        identity = self.problem.identity(proposal.genome)
        known = self._known.get(identity)
        if known and self.problem.is_passing(known) and identity not in self._retried:
            self._retried.add(identity)
            del self._known[identity]
        duplicate = identity in self._known or identity in self._evaluating
        if not duplicate:
            work = self.problem.evaluate(proposal.genome)
            self._evaluating[identity] = asyncio.ensure_future(work)
        if identity not in self._known:
            self._known[identity] = await self._evaluating[identity]
            self._evaluating.pop(identity, None)
        evaluation = self._known[identity]
        genome = evaluation.improved or proposal.genome
        return Candidate(query, genome, evaluation, identity, duplicate, proposal.cost)

    def _record(self, candidate: Candidate) -> None:
        self.log.told(candidate)
        self._remember(candidate)

    def _remember(self, candidate: Candidate, stale: bool = False) -> None:
        if candidate.identity and not candidate.duplicate:
            if not stale:
                self._known[candidate.identity] = candidate.evaluation
            if stale or candidate.evaluation.improved:
                self._known[self.problem.identity(candidate.genome)] = candidate.evaluation
        self.problem.tell(candidate)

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
