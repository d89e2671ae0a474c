"""Generation, mutation and recombination of exemplar sets, by a model that picks from a menu."""

import re
import textwrap
from collections.abc import Sequence
from random import Random

from evosearch.exemplars.data import Example
from evosearch.models.base import Reply, Request, without_reasoning
from evosearch.models.meter import Meter
from evosearch.prompting import Question, Template, Unusable
from evosearch.search.candidate import Candidate, Family, Query
from evosearch.task import ExemplarTask

EXCERPT = 64  # characters of an exemplar; whole texts would cost more than scoring the set
ALTERNATIVES = 4  # unused candidates offered to a mutation


class ExemplarPrompts:
    def __init__(self, task: ExemplarTask, candidates: Sequence[Example]) -> None:
        self._goal = task.goal.strip()
        self._shots = task.shots
        self._candidates = candidates
        self._templates = {family: Template("exemplars", family, task.prompts) for family in Family}
        menu = list(range(task.shots + 1))
        for arity, family in enumerate(Family):  # a broken template fails before any query
            self._prompt(family, menu, [(menu[:-1], 0.0)] * arity)

    def pose(self, meter: Meter, query: Query, parents: Sequence[Candidate]) -> Question:
        menu = self._menu([parent.genome for parent in parents], Random(query.seed))
        prompt = self._prompt(query.family, menu, [(p.genome, p.utility) for p in parents])
        option = _one_of(len(menu))
        if query.family is Family.MUTATION:
            begun, pattern, read = (
                "Replace",
                rf" {_one_of(self._shots)} with {option}\.",
                self._swapped,
            )
        else:
            begun, pattern, read = (
                "Examples",
                rf" {option}(, {option}){{{self._shots - 1}}}\.",
                self._listed,
            )
        room = meter.max_tokens(16 + 6 * self._shots)
        request = Request(prompt, query.seed, room)
        if meter.begins_replies:
            request = Request(prompt, query.seed, room, begun, pattern=pattern)
        return Question(
            request, lambda reply: [menu[i] for i in read(_picks(reply, len(menu)), len(menu))]
        )

    def _menu(self, parents: Sequence[Sequence[int]], rng: Random) -> list[int]:
        """A mutation's parent comes first. The rest is shuffled, as models favour the top."""
        used = list(dict.fromkeys(index for parent in parents for index in parent))
        unused = sorted(set(range(len(self._candidates))) - set(used))
        rng.shuffle(unused)
        match parents:
            case []:
                return unused[: 2 * self._shots]
            case [_]:
                return used + unused[:ALTERNATIVES]
        return rng.sample(used, len(used))

    def _prompt(
        self, family: Family, menu: list[int], parents: Sequence[tuple[Sequence[int], float]]
    ) -> str:
        options = [
            {"number": number, "label": example.label, "text": _excerpt(example.text)}
            for number, example in enumerate((self._candidates[index] for index in menu), 1)
        ]
        shown = [
            {"numbers": [menu.index(index) + 1 for index in parent], "score": f"{score:.0%}"}
            for parent, score in parents
        ]
        return self._templates[family].render(
            goal=self._goal, shots=self._shots, options=options, parents=shown
        )

    def _listed(self, picks: list[int], options: int) -> list[int]:
        """A list that repeats itself or stops short is filled up from the menu."""
        return list(dict.fromkeys([*picks, *range(options)]))[: self._shots]

    def _swapped(self, picks: list[int], options: int) -> list[int]:
        if len(picks) >= max(self._shots, 3):  # it wrote out the new list instead
            return self._listed(picks, options)
        if len(picks) < 2 or min(picks[:2]) >= self._shots:
            raise Unusable("the reply does not say which example to replace, and with which")
        order, (one, other) = list(range(options)), picks[:2]
        order[one], order[other] = other, one
        return order[: self._shots]


def _excerpt(text: str) -> str:
    line = " ".join(text[: 4 * EXCERPT].split())
    return line if len(line) <= EXCERPT else textwrap.wrap(line, EXCERPT)[0]


def _one_of(count: int) -> str:
    return f"({'|'.join(map(str, range(1, count + 1)))})"


def _picks(reply: Reply, options: int) -> list[int]:
    """The menu positions that a reply names, in order."""
    numbers = map(int, re.findall(r"(?<!\d)\d{1,5}(?!\d|%)", without_reasoning(reply.text)))
    if picks := [number - 1 for number in numbers if 1 <= number <= options]:
        return picks
    raise Unusable("the reply names no example")
