"""A plug-in's methods and policies, as the loop's operators and policies."""

import copy
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any

from evosearch.errors import TaskError
from evosearch.plugins import interface
from evosearch.plugins.loading import blamed
from evosearch.search.candidate import Candidate, Query
from evosearch.search.operator import Operator, Proposal
from evosearch.search.policies import Move
from evosearch.search.pool import Pool


def stored(genome: Any) -> Any:
    """As a resumed run would read it from the journal."""
    return json.loads(json.dumps(genome, allow_nan=False))


class Method(Operator):
    """One that takes `*parents` is a recombination of the whole pool."""

    def __init__(self, name: str, method: Callable[..., Any], file: Path) -> None:
        kinds = [
            parameter.kind
            for parameter in inspect.signature(method).parameters.values()
            if parameter.default is parameter.empty and parameter.kind < parameter.KEYWORD_ONLY
        ]
        if not kinds:
            raise TaskError(f"{file}: {name} should take a random generator, then its parents")
        self._variadic = inspect.Parameter.VAR_POSITIONAL in kinds
        self.name = name
        self.arity = max(len(kinds) - 2, 2) if self._variadic else len(kinds) - 1
        self._method = method
        self._file = file

    def parents(self, pool: Pool, rng: Random) -> Sequence[Candidate] | None:
        if self._variadic and len(pool.members) >= self.arity:
            return list(pool.members)
        return super().parents(pool, rng)

    async def propose(self, query: Query, parents: Sequence[Candidate]) -> Proposal:
        genomes = [copy.deepcopy(parent.genome) for parent in parents]
        with blamed(self._file):
            child = stored(self._method(Random(query.seed), *genomes))
        return Proposal(error=f"{self.name} gave no child") if child is None else Proposal(child)


class PoolBased:
    """Holds a policy's pool, and holds the policy to it. One query runs at a time."""

    def __init__(
        self,
        name: str,
        policy: interface.Policy,
        operators: Mapping[str, Operator],
        size: int,
        file: Path,
    ) -> None:
        self.name = name
        self.peak = 0
        self._policy = policy
        self._operators = operators
        self._size = size
        self._file = file
        self._pool: tuple[Candidate, ...] = ()
        self._turn = 0

    def begin(self, starts: Sequence[Candidate]) -> None:
        self._hold(starts[: self._size])

    def ask(self, pending: Sequence[Query], rng: Random) -> Move | None:
        with blamed(self._file):
            if pending or (move := self._policy.ask(self._pool, self._turn, rng)) is None:
                return None
            name, parents = move
            if name not in self._operators:
                raise ValueError(f"{self.name} asked for {name!r}, which is not an operator")
            self._require_live(parents, self._pool)
        return Move(self._operators[name], parents)

    def tell(self, candidate: Candidate) -> None:
        with blamed(self._file):
            if candidate.genome is not None:
                kept = tuple(self._policy.keep(self._pool, self._turn, candidate))
                self._require_live(kept, [*self._pool, candidate])
                self._hold(kept)
        self._turn += 1

    def _hold(self, pool: Sequence[Candidate]) -> None:
        if len(pool) > self._size:
            raise ValueError(f"{self.name} kept {len(pool)}, and pool.size is {self._size}")
        self._pool, self.peak = tuple(pool), max(self.peak, len(pool))

    def _require_live(self, used: Sequence[Candidate], live: Sequence[Candidate]) -> None:
        if not set(map(id, used)) <= set(map(id, live)):
            raise ValueError(f"{self.name} used something that is not in the live pool")
