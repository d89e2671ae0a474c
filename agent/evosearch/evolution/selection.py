"""Picks a winner from the leaders, by scores that played no part in making them leaders."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from evosearch.evolution.candidate import FAILED, START, Candidate, fittest

FINALISTS = 3


class Selection(NamedTuple):
    validate: Callable[[Candidate], Awaitable[float]]
    noise: Callable[[], float]  # how far a utility can trail the best by luck alone

    async def winner(
        self, candidates: Sequence[Candidate], *incumbents: Candidate
    ) -> tuple[Candidate, float]:
        """The finalist that validates best, and its validated utility. The start is always one."""
        viable = [candidate for candidate in candidates if candidate.viable]
        leaders = fittest(viable, FINALISTS)
        finalists = fittest((c for c in viable if c.id <= START.id), 1)
        finalists += [c for c in leaders if c.utility >= leaders[0].utility - self.noise()]
        finalists += [c for c in incumbents if c.viable]
        distinct = {c.id: c for c in finalists or candidates[:1]}
        validated = [(c, await self.validate(c)) for c in distinct.values()]
        best, utility = max(validated, key=lambda pair: (pair[1], *pair[0].evaluation.ties))
        if utility == FAILED and (others := [c for c in viable if c.id not in distinct]):
            return await self.winner(others)
        return best, utility if utility > FAILED else best.utility
