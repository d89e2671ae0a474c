"""The race and the surrogate, on a scripted model whose sets differ in bias and skill."""

import asyncio
from random import Random
from statistics import fmean

import numpy as np
import pytest

from evosearch.exemplars.data import Example
from evosearch.exemplars.grading import LabelGrader
from evosearch.exemplars.racing import Race, balanced
from evosearch.exemplars.surrogate import Surrogate

LABELS = np.arange(24) % 3  # of the candidates
ITEMS = [Example(str(n), "abc"[n % 3]) for n in range(128)]
GRADER = LabelGrader("abc", "accuracy")
EFFECTS = np.random.default_rng(0).normal(0, 0.6, (128, 3)) + np.eye(3)[np.arange(128) % 3]


def logits(exemplars):
    """A set favours the labels that it shows, most of all the last. Exemplar 0 pushes for `c`."""
    labels = LABELS[list(exemplars)]
    shift = 1.5 * np.log1p(np.bincount(labels, minlength=3)) + 0.5 * np.eye(3)[labels[-1]]
    noise = np.random.default_rng(exemplars).normal(0, 0.2, EFFECTS.shape)
    return EFFECTS + shift + [0, 0, 1.5 * (0 in exemplars)] + noise


def grade(responses, items):
    return GRADER.grade(responses, items, None)


def accuracy(exemplars):
    return grade(logits(exemplars), ITEMS).score


class Scripted:
    def is_left_out(self, item):
        return False

    async def responses(self, exemplars, items, purpose):
        await asyncio.sleep(0)
        return logits(exemplars)[[int(item.text) for item in items]].tolist()


def random_sets(count, seed):
    rng = Random(seed)
    return [rng.sample(range(24), 6) for _ in range(count)]


def raced(sets, together=False):
    surrogate = Surrogate(LABELS, GRADER.truth(ITEMS), 3, evenly=False)
    race = Race(Scripted(), grade, ITEMS, surrogate)

    async def run():
        if together:
            return await asyncio.gather(*map(race.run, sets))
        return [await race.run(exemplars) for exemplars in sets]

    return asyncio.run(run()), surrogate


@pytest.mark.parametrize("together", [False, True])
def test_a_race_finds_a_top_set_on_few_items(together):
    sets = random_sets(64, 0)
    results, _ = raced(sets, together)
    leader = max(range(64), key=lambda n: results[n].utility)
    assert fmean(len(result.behaviour) for result in results) <= 30
    assert results[leader].utility == accuracy(sets[leader]) > max(map(accuracy, sets)) - 0.03


def test_sets_that_keep_improving_still_average_40_items():
    results, _ = raced(sorted(random_sets(200, 1), key=accuracy)[::4])
    assert 30 < fmean(len(result.behaviour) for result in results) <= 40 + 120 / 50


def test_eight_items_estimate_a_set_far_better_than_their_accuracy():
    _, surrogate = raced(random_sets(20, 0))
    errors = []
    for exemplars in random_sets(50, 2):
        grades = grade(logits(exemplars)[:8], ITEMS[:8])
        errors.append(np.subtract([surrogate.estimate(grades), grades.score], accuracy(exemplars)))
    estimated, counted = np.abs(errors).mean(axis=0)
    assert estimated < counted / 2


def test_the_surrogate_forecasts_unseen_sets_and_knows_the_harmful_exemplar():
    _, surrogate = raced(random_sets(60, 0))
    unseen = random_sets(100, 3)
    assert np.corrcoef(surrogate.forecast(unseen), list(map(accuracy, unseen)))[0, 1] > 0.8
    with_it, without = surrogate.forecast([[0, 1, 4, 6, 2, 5], [3, 1, 4, 6, 2, 5]])
    assert without > with_it + 0.05


def test_labels_take_turns():
    labels = np.array([0, 0, 0, 0, 1, 0, 2, 1])
    assert labels[balanced(labels)].tolist() == [0, 1, 2, 0, 1, 0, 0, 0]
