"""Model-free operators. Each draws many moves, and proposes the one with the best forecast."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from evosearch.exemplars.prompt import ExemplarSet
from evosearch.exemplars.surrogate import Surrogate
from evosearch.models.meter import Meter
from evosearch.search.candidate import Candidate, Query
from evosearch.search.operator import Operator, Proposal

OPTIONS = 256


@dataclass
class Guided(Operator):
    name: str
    arity: int
    move: Callable[..., ExemplarSet]  # of a random generator and the parents
    surrogate: Surrogate
    meter: Meter

    async def propose(self, query: Query, parents: Sequence[Candidate]) -> Proposal:
        sets = [parent.genome for parent in parents]
        return Proposal(self.meter.decide(query.key, lambda: self._best(Random(query.seed), sets)))

    def _best(self, rng: Random, parents: Sequence[ExemplarSet]) -> ExemplarSet:
        drawn = [tuple(self.move(rng, *parents)) for _ in range(OPTIONS)]
        options = [option for option in drawn if option not in self.surrogate.tried] or drawn
        chosen = options[self.surrogate.forecast(options).argmax()]
        self.surrogate.tried.add(chosen)
        return list(chosen)


def guided_moves(candidates: int, shots: int, surrogate: Surrogate, meter: Meter) -> list[Operator]:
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

    moves = [
        Guided("draw", 0, draw, surrogate, meter),
        Guided("swap", 1, swap, surrogate, meter),
        Guided("reorder", 1, reorder, surrogate, meter),
        Guided("crossover", 2, crossover, surrogate, meter),
    ]
    return [move for move in moves if shots > 1 or move.name in ("draw", "swap")]
