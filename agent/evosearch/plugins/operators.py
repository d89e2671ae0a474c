"""Two ways to write an operator: a marked method of a plug-in, or a class that asks a model."""

import copy
import inspect
from collections.abc import Callable, Sequence
from random import Random
from typing import Any, NamedTuple

from evosearch.errors import TaskError, Unusable
from evosearch.evolution.candidate import Candidate, Query
from evosearch.evolution.memo import as_stored
from evosearch.evolution.operator import Operator, Proposal
from evosearch.evolution.pool import Pool
from evosearch.models.base import (
    Answer,
    Declined,
    PrefillIgnored,
    Reply,
    Request,
    without_reasoning,
)
from evosearch.models.meter import DEFAULT_ROOM, Meter

IN_SEARCH = "_evo_in_search"  # the mark on a method


def operator[Method: Callable[..., Any]](method: Method) -> Method:
    """Marks `method(self, rng, *parents)`, which returns a child. Its signature is its arity."""
    setattr(method, IN_SEARCH, True)
    return method


def baseline[Method: Callable[..., Any]](method: Method) -> Method:
    """Marks `method(self, rng)`, a single-shot answer that the screen tries once."""
    setattr(method, IN_SEARCH, False)
    return method


class MethodOperator(Operator):
    """One that takes `*parents` is a recombination of the whole pool."""

    def __init__(self, name: str, method: Callable[..., Any]) -> None:
        kinds = [
            parameter.kind
            for parameter in inspect.signature(method).parameters.values()
            if parameter.default is parameter.empty and parameter.kind < parameter.KEYWORD_ONLY
        ]
        self._method = method
        self._variadic = inspect.Parameter.VAR_POSITIONAL in kinds
        self.name = name
        self.arity = max(len(kinds) - 2, 2) if self._variadic else len(kinds) - 1
        self.in_search = getattr(method, IN_SEARCH)
        if not kinds:
            raise TaskError(f"{name} should take a random generator, then its parents")
        if self.arity and not self.in_search:
            raise TaskError(f"{name} is a @baseline, so it takes no parents")

    def parents(self, pool: Pool, rng: Random) -> Sequence[Candidate] | None:
        if self._variadic and len(pool.members) >= self.arity:
            return list(pool.members)
        return super().parents(pool, rng)

    async def propose(self, query: Query, parents: Sequence[Candidate]) -> Proposal:
        genomes = [copy.deepcopy(parent.genome) for parent in parents]
        child = as_stored(self._method(Random(query.seed), *genomes))
        return Proposal(error=f"{self.name} gave no child") if child is None else Proposal(child)


class Question(NamedTuple):
    request: Request
    read: Callable[[Reply], Any]  # gives the genome in a reply


class ModelOperator(Operator):
    """Asks a model for a child. Write `prompt` and `parse` or, for full control, `question`."""

    model: Meter  # the run sets this, before it asks for anything
    model_number = 0  # its place among the task's models

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__.lower())

    def prompt(self, rng: Random, parents: Sequence[Candidate]) -> str:
        raise NotImplementedError(f"{type(self).__name__} must define prompt(rng, parents)")

    def parse(self, reply: str) -> Any:
        """The genome in a reply, which is without its reasoning. An exception fails that query."""
        return reply.strip() or None

    def question(self, query: Query, parents: Sequence[Candidate]) -> Question:
        def read(reply: Reply) -> Any:
            if reply.cut_off or (genome := self.parse(without_reasoning(reply.text))) is None:
                raise Unusable("the reply holds no candidate")
            return genome

        prompt = self.prompt(Random(query.seed), parents)
        return Question(Request(prompt, query.seed, self.model.max_tokens(DEFAULT_ROOM)), read)

    async def propose(self, query: Query, parents: Sequence[Candidate]) -> Proposal:
        request, read = self.question(query, parents)
        try:
            reply = await self.model.generate(query.key, request)
        except PrefillIgnored:
            return await self.propose(query, parents)
        except Declined as error:
            if not (parents or self.model.has_proposed):
                raise  # the task itself is what the server objects to
            billed = self.model.weigh(error.billed) if isinstance(error.billed, Answer) else 0
            return Proposal(error=str(error), cost=billed)
        cost = self.model.weigh(reply)
        try:
            return Proposal(as_stored(read(reply)), cost=cost)
        except Exception as error:  # a journalled reply must not stop the run on every resume
            reason = (
                error if isinstance(error, Unusable) else f"the reply cannot be read: {error!r}"
            )
            hint = ", cut off at model.max_tokens" if reply.cut_off else ""
            excused = reply.cut_off and self.model.max_tokens(0) > request.max_tokens
            return Proposal(None, f"{reason}{hint}: {reply.text[:200]!r}", cost, excused)
