"""The arms that the allocator chooses among: each prompt, on each model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from random import Random

from evosearch.models.meter import Meter
from evosearch.programs.prompts import ARITIES, ProgramPrompts
from evosearch.prompting import Prompted, Question
from evosearch.search.candidate import Candidate, Query
from evosearch.search.pool import Pool

STALLED = 16  # queries without a new best
LONG = 600  # characters in a program, above which an edit is cheaper than a rewrite


class Repair(Prompted):
    def parents(self, pool: Pool, rng: Random) -> Sequence[Candidate] | None:
        return [pool.broken] if pool.broken else None


class Rethink(Prompted):
    def parents(self, pool: Pool, rng: Random) -> Sequence[Candidate] | None:
        return super().parents(pool, rng) if pool.stalled >= STALLED else None


class Recombination(Prompted):
    def parents(self, pool: Pool, rng: Random) -> Sequence[Candidate] | None:
        if len(pool.members) < 2:
            return None
        [first] = pool.select(1, rng)
        return first, pool.complement(first, rng)


class Edit(Prompted):
    def parents(self, pool: Pool, rng: Random) -> Sequence[Candidate] | None:
        parents = super().parents(pool, rng)
        return parents if parents and len(str(parents[0].genome)) > LONG else None


_OPERATORS = {"repair": Repair, "rethink": Rethink, "recombination": Recombination, "edit": Edit}


class Arms:
    """An arm runs hotter the more of its recent replies behaved like an earlier program."""

    MEMORY = 0.8

    def __init__(self, prompts: ProgramPrompts, meters: Sequence[Meter]) -> None:
        self._prompts = prompts
        self._behaviours: set[int] = set()
        self.by_name: dict[str, Prompted] = {}
        for number, meter in enumerate(meters, 1):
            for arm in prompts.samples:
                name = arm if number == 1 else f"{arm}/{number}"
                pose = partial(self._pose, arm, meter)
                operator = _OPERATORS.get(arm, Prompted)
                self.by_name[name] = operator(name, ARITIES.get(arm, 1), meter, pose)
        self._repeats = dict.fromkeys(self.by_name, 0.0)

    def usable(self, arms: Sequence[str]) -> list[Prompted]:
        """Of `arms`, on every model, those that suit it and the program. The model must be open."""
        return [
            operator
            for name, operator in self.by_name.items()
            if (arm := name.partition("/")[0]) in arms
            and (arm != "extension" or self._prompts.extends(operator.meter))
        ]

    def tell(self, candidate: Candidate) -> None:
        behaviour, name = hash(candidate.evaluation.behaviour), candidate.query.operator
        repeated = candidate.duplicate or (candidate.viable and behaviour in self._behaviours)
        self._behaviours.add(behaviour)
        self._repeats[name] = (
            self.MEMORY * self._repeats.get(name, 0) + (1 - self.MEMORY) * repeated
        )

    def _pose(self, arm: str, meter: Meter, query: Query, parents: Sequence[Candidate]) -> Question:
        request, read = self._prompts.pose(arm, meter, query.seed, parents)
        return Question(replace(request, heat=self._repeats[query.operator]), read)
