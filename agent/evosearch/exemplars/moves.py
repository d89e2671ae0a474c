"""Proposes sets without a model: draws many random changes, and picks the most promising."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from evosearch.evolution.candidate import Candidate, Query
from evosearch.evolution.memo import Memo
from evosearch.evolution.operator import Operator, Proposal
from evosearch.exemplars.prompt import ExemplarSet
from evosearch.exemplars.surrogate import Surrogate

OPTIONS = 256


@dataclass
class Guided(Operator):
    name: str
    move: Callable[..., ExemplarSet]  # of a random generator and the parents
    surrogate: Surrogate
    memo: Callable[[], Memo]
    arity: int
    in_search: bool
    in_screen = False

    async def propose(self, query: Query, parents: Sequence[Candidate]) -> Proposal:
        sets = [parent.genome for parent in parents]
        if query.key not in (memo := self.memo()):  # a resume must score the same one
            memo[query.key] = self._best(Random(query.seed), sets)
        return Proposal(memo[query.key])

    def _best(self, rng: Random, parents: Sequence[ExemplarSet]) -> ExemplarSet:
        drawn = [tuple(self.move(rng, *parents)) for _ in range(OPTIONS)]
        options = [option for option in drawn if option not in self.surrogate.tried] or drawn
        chosen = options[self.surrogate.forecast(options).argmax()]
        self.surrogate.tried.add(chosen)
        return list(chosen)


def guided_moves(
    candidates: int, shots: int, surrogate: Surrogate, memo: Callable[[], Memo], in_search: bool
) -> list[Operator]:
    def draw(rng: Random) -> ExemplarSet:
        return rng.sample(range(candidates), shots)

    def swap(rng: Random, parent: ExemplarSet) -> ExemplarSet:
        child = list(parent)
        unused = (n for n in rng.sample(range(candidates), shots + 1) if n not in parent)
        child[rng.randrange(shots)] = next(unused)
        return child

    def reorder(rng: Random, parent: ExemplarSet) -> ExemplarSet:
        child, (source, target) = list(parent), rng.sample(range(shots), 2)
        child.insert(target, child.pop(source))
        return child

    def crossover(rng: Random, *parents: ExemplarSet) -> ExemplarSet:
        by_position = [rng.choice(column) for column in zip(*parents, strict=True)]
        return list(dict.fromkeys([*by_position, *parents[0]]))[:shots]

    arities: dict[Callable[..., ExemplarSet], int]
    arities = {draw: 0, swap: 1, reorder: 1, crossover: 2} if shots > 1 else {draw: 0, swap: 1}
    return [Guided(m.__name__, m, surrogate, memo, n, in_search) for m, n in arities.items()]
