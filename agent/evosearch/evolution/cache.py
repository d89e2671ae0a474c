"""Turns proposals into candidates, and evaluates each distinct genome only once."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from evosearch.evolution.candidate import Candidate, Evaluation, Query
from evosearch.evolution.operator import Proposal


@dataclass
class EvaluationCache:
    identity: Callable[[Any], str]
    evaluate: Callable[[Any], Awaitable[Evaluation]]
    _known: dict[str, Evaluation] = field(default_factory=dict)
    _running: dict[str, asyncio.Future[Evaluation]] = field(default_factory=dict)
    _retried: set[str] = field(default_factory=set)

    def restore(self, stored: Collection[Candidate]) -> None:
        # Another Python, or another release, may have worked out the stored identities.
        plain = [c for c in stored if c.identity and not c.evaluation.improved]
        stale = any(c.identity != self.identity(c.genome) for c in plain[:1] + plain[-1:])
        for candidate in stored:
            if candidate.identity and not candidate.duplicate:
                identity = self.identity(candidate.genome) if stale else candidate.identity
                self._keep(identity, candidate.evaluation)

    async def candidate(self, query: Query, proposal: Proposal) -> Candidate:
        if proposal.genome is None:
            return Candidate(query, None, Evaluation(error=proposal.error), cost=proposal.cost)
        known = self._known.get(identity := self.identity(proposal.genome))
        if known and known.is_transient and identity not in self._retried:
            self._retried.add(identity)
            del self._known[identity]
        duplicate = identity in self._known or identity in self._running
        if not duplicate:
            self._running[identity] = asyncio.ensure_future(self.evaluate(proposal.genome))
        if identity not in self._known:
            self._keep(identity, await self._running[identity])
            self._running.pop(identity, None)
        evaluation = self._known[identity]
        genome = evaluation.improved or proposal.genome
        return Candidate(query, genome, evaluation, identity, duplicate, proposal.cost)

    def _keep(self, identity: str, evaluation: Evaluation) -> None:
        self._known[identity] = evaluation
        if evaluation.improved:
            self._known[self.identity(evaluation.improved)] = evaluation
