"""Racing, and how replies become sets."""

import asyncio
from random import Random
from statistics import fmean
from types import SimpleNamespace

import pytest

from evosearch.exemplars.data import Example
from evosearch.exemplars.operators import ExemplarPrompts
from evosearch.exemplars.racing import Race
from evosearch.models.base import Reply
from evosearch.prompting import Unusable
from evosearch.search.candidate import Candidate, Evaluation, Query
from evosearch.task import ExemplarTask


class Skilled:
    """A scripted scorer: set [n] is right with probability n%."""

    async def margins(self, exemplars, items, purpose):
        await asyncio.sleep(0)
        return [exemplars[0] / 50 - 2 * Random(item).random() for item in items]


def test_a_race_finds_the_best_on_few_items_in_whatever_order_they_come():
    async def race():
        race = Race(Skilled(), range(128), [])
        return await asyncio.gather(*(race.run([skill]) for skill in range(20, 84)))

    results = asyncio.run(race())
    assert fmean(len(result.behaviour) for result in results) <= 26
    assert len(results[-1].behaviour) == 128
    assert results[-1].utility == max(result.utility for result in results)


def propose(said, *parents):
    """The set that a reply makes, with `said` given each candidate's number on the menu."""
    task = ExemplarTask(
        kind="exemplars", goal="g", model={"name": "m"}, data={"path": "d"}, shots=3
    )
    prompts = ExemplarPrompts(task, [Example(f"text{n}", "a") for n in range(6)])
    meter = SimpleNamespace(begins_replies=False, max_tokens=lambda tokens: tokens)
    pool = [Candidate(None, parent, Evaluation(0.5)) for parent in parents]
    request, read = prompts.pose(meter, Query(1, "p", "o", (0,) * len(parents), 5), pool)
    lines = [line for line in request.prompt.splitlines() if line[:1].isdigit()]
    numbers = {line.split()[-1]: line.split(".")[0] for line in lines}
    return read(Reply(0, 0, said.format(**numbers), False))


def test_replies_become_sets():
    assert propose("{text4}, {text0} and {text2}") == [4, 0, 2]
    assert propose("Replace {text1} with {text5}.", [0, 1, 2]) == [0, 5, 2]
    assert propose("Replace {text2} with {text0}.", [0, 1, 2]) == [2, 1, 0]
    assert propose("{text5}, {text1}, {text0}", [0, 1, 2]) == [5, 1, 0]
    assert propose("<think>1, 2</think>{text3} {text1} {text5}", [0, 1, 2], [3, 4, 5]) == [3, 1, 5]


def test_a_list_with_repeats_is_filled_up_and_the_lazy_recombination_keeps_positions():
    assert len(set(propose("1, 1, 99"))) == 3
    assert [index % 3 for index in propose("1, 2, 3", [0, 1, 2], [3, 4, 5])] == [0, 1, 2]


@pytest.mark.parametrize("said", ["No idea.", "Replace {text1}.", "Replace {text4} with {text5}."])
def test_a_mutation_must_name_a_change(said):
    with pytest.raises(Unusable):
        propose(said, [0, 1, 2])
