"""The program operators. To add one, write its class and its template, and name it in `Arm`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from random import Random

from evosearch.evolution.candidate import Candidate
from evosearch.evolution.pool import Pool
from evosearch.models.base import Request
from evosearch.plugins.operators import Question
from evosearch.programs.code import continuations
from evosearch.programs.code.blocks import Block
from evosearch.programs.code.continuations import Formula
from evosearch.programs.code.replies import Reader
from evosearch.programs.code.source import Files
from evosearch.programs.operators.base import Rewrite

STALLED = 16  # queries without a new best
LONG = 600  # characters in a program, above which an edit is cheaper than a rewrite


class Generation(Rewrite):
    arity, screens = 0, True


class Mutation(Rewrite):
    screens = True


class _Continuation(Rewrite):
    """Where it can, it prefills the reply with most of its first parent's formula."""

    def formula(self, block: Block, versions: Sequence[Files]) -> Formula | None:
        """The first parent's, if the parents differ in nothing else."""
        first, *others = map(block.formula, versions) if self.model.begins_replies else [None]
        return first if first and all(f and f.head == first.head for f in others) else None

    def pose(
        self, request: Request, block: Block, versions: Sequence[Files], focus: str, rng: Random
    ) -> Question:
        if not (formula := self.formula(block, versions)):
            return super().pose(request, block, versions, focus, rng)
        stem = formula.stem(focus, self.prompts.task.tune is not None, self.arity == 1, rng)
        prefill = block.fence + formula.head + stem
        room = min(self.model.max_tokens(continuations.MAX_TOKENS), continuations.MAX_TOKENS)
        request = replace(request, max_tokens=room, prefill=prefill, stop=continuations.STOP)
        return Question(request, partial(self.finished, prefill, block=block, files=versions[0]))


class Extension(_Continuation):
    screens = True

    def open(self) -> None:
        if not (self.model.begins_replies and self.blocks([self.program.start])):
            self.in_search = self.in_screen = False

    def blocks(self, versions: Sequence[Files]) -> Sequence[Block]:
        return [block for block in self.program.blocks if block.formula(versions[0])]

    def template(self, block: Block, versions: Sequence[Files]) -> str:
        return self.arm if self.formula(block, versions) else Mutation.name


class Recombination(_Continuation):
    arity = 2

    def parents(self, pool: Pool, rng: Random) -> Sequence[Candidate] | None:
        if len(pool.members) < 2:
            return None
        [first] = pool.select(1, rng)
        return first, pool.complement(first, rng)

    def blocks(self, versions: Sequence[Files]) -> Sequence[Block]:
        return [b for b in self.program.blocks if b.code(versions[0]) != b.code(versions[1])]


class Edit(Rewrite):
    def parents(self, pool: Pool, rng: Random) -> Sequence[Candidate] | None:
        parents = super().parents(pool, rng)
        return parents if parents and len(str(parents[0].genome)) > LONG else None

    def pose(
        self, request: Request, block: Block, versions: Sequence[Files], focus: str, rng: Random
    ) -> Question:
        reader = Reader(versions[0], self.program.blocks, None)
        request = replace(request, max_tokens=self.model.max_tokens(1024))
        return Question(request, lambda reply: self.program.genome(reader.read(reply)))


class Repair(Rewrite):
    def retains(self, candidate: Candidate) -> bool:
        return bool(candidate.genome and candidate.evaluation.error) and not candidate.duplicate

    def parents(self, pool: Pool, rng: Random) -> Sequence[Candidate] | None:
        return [pool.retained] if pool.retained else None

    def blocks(self, versions: Sequence[Files]) -> Sequence[Block]:
        return [block for block in self.program.blocks if block.code(versions[0]) != block.start]


class Rethink(Rewrite):
    def parents(self, pool: Pool, rng: Random) -> Sequence[Candidate] | None:
        return super().parents(pool, rng) if pool.stalled >= STALLED else None


OPERATORS = (Generation, Mutation, Recombination, Extension, Edit, Repair, Rethink)
