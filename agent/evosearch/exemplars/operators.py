"""Asks a model to generate, mutate or recombine exemplar sets, by picking from a numbered menu.

Small models mostly pick the first numbers. Each menu is therefore numbered so that this lazy
answer is still a sound move: a random set, a random swap, or a crossover by position.
"""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace
from random import Random
from typing import Any

from evosearch.errors import Unusable
from evosearch.evolution.candidate import Candidate, Family, Query
from evosearch.exemplars.data import Example
from evosearch.exemplars.prompt import ExemplarSet
from evosearch.models.base import Reply, Request, without_reasoning
from evosearch.plugins.operators import ModelOperator, Question
from evosearch.plugins.templates import Template
from evosearch.task import ExemplarTask

EXCERPT = 64  # characters of an exemplar; whole texts would cost more than scoring the set
ALTERNATIVES = 6  # unused candidates offered to a mutation


class MenuChoice(ModelOperator):
    model_number, in_screen = 1, False

    def __init__(self, arity: int, task: ExemplarTask, candidates: Sequence[Example]) -> None:
        self.name, self.arity = Family.of(arity).value, arity
        self.in_search = task.arms != "model-free"
        self._goal = task.goal.strip()
        self._shots = task.shots
        self._candidates = candidates
        self._template = Template("exemplars", self.name, getattr(task.prompts, self.name))
        menu = list(range(task.shots + 1))
        self._prompt(menu, [(menu[:-1], 0.0)] * arity)  # a broken template fails before any query

    def question(self, query: Query, parents: Sequence[Candidate]) -> Question:
        sets = [parent.genome for parent in parents]
        menu = self._menu(sets, Random(query.seed))
        prompt = self._prompt(menu, [(p.genome, p.utility) for p in parents])
        request = Request(prompt, query.seed, self.model.max_tokens(16 + 6 * self._shots))
        option = _one_of(range(len(menu)))
        if self.arity == 1:
            prefill, pattern = "Replace", rf" {_one_of(map(menu.index, sets[0]))} with {option}\."
        else:
            prefill, pattern = "Examples", rf" {option}(, {option}){{{self._shots - 1}}}\."
        if self.model.begins_replies:
            request = replace(request, prefill=prefill, pattern=pattern)

        def read(reply: Reply) -> ExemplarSet:
            picks = _picks(reply, menu)
            if self.arity == 1 and len(picks) < max(self._shots, 3):
                return _swapped(sets[0], picks)
            # A list that repeats itself or stops short is filled up from the menu.
            return list(dict.fromkeys(picks + menu))[: self._shots]

        return Question(request, read)

    def _menu(self, parents: Sequence[ExemplarSet], rng: Random) -> list[int]:
        if len(parents) > 1:
            columns = [rng.sample(column, len(column)) for column in zip(*parents, strict=True)]
            return list(dict.fromkeys(index for row in zip(*columns, strict=True) for index in row))
        used = list(parents[0]) if parents else []
        unused = sorted(set(range(len(self._candidates))) - set(used))
        menu = used + rng.sample(
            unused, min(ALTERNATIVES if used else 2 * self._shots, len(unused))
        )
        return rng.sample(menu, len(menu))

    def _prompt(self, menu: list[int], parents: Sequence[tuple[ExemplarSet, float]]) -> str:
        options: dict[int, dict[str, Any]] = {
            index: {
                "number": number,
                "label": _excerpt(self._candidates[index].label),
                "text": _excerpt(self._candidates[index].text),
            }
            for number, index in enumerate(menu, 1)
        }
        shown = [
            {"options": [options[index] for index in parent], "score": f"{score:.0%}"}
            for parent, score in parents
        ]
        return self._template.render(
            goal=self._goal, shots=self._shots, options=list(options.values()), parents=shown
        )


def _excerpt(text: str) -> str:
    line = " ".join(text[: 4 * EXCERPT].split())
    return line if len(line) <= EXCERPT else textwrap.wrap(line, EXCERPT)[0]


def _one_of(positions: Iterable[int]) -> str:
    return f"({'|'.join(str(position + 1) for position in positions)})"


def _picks(reply: Reply, menu: list[int]) -> list[int]:
    """The candidates that a reply names, in order."""
    numbers = map(int, re.findall(r"(?<!\d)\d{1,5}(?!\d|%)", without_reasoning(reply.text)))
    if picks := [menu[number - 1] for number in numbers if 1 <= number <= len(menu)]:
        return picks
    raise Unusable("the reply names no example")


def _swapped(parent: ExemplarSet, picks: list[int]) -> ExemplarSet:
    if len(picks) < 2 or not set(picks[:2]) & set(parent):
        raise Unusable("the reply does not say which example to replace, and with which")
    one, other = picks[:2]
    return [{one: other, other: one}.get(index, index) for index in parent]
