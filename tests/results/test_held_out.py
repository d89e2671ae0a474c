"""Metrics, intervals and the paired comparison."""

import numpy as np
import pytest
from scipy.stats import binomtest

from evosearch.exemplars.metrics import UNANSWERED, accuracy, exact_match, macro_f1
from evosearch.results.held_out import paired, wilson


def plain_f1(predicted, truth):
    labels = {*predicted, *truth} - {UNANSWERED}
    hits = [2 * np.sum((predicted == k) & (truth == k)) for k in labels]
    return np.mean(np.divide(hits, [np.sum(predicted == k) + np.sum(truth == k) for k in labels]))


def sample(rng, items):
    truth = rng.choice(4, items, p=[0.6, 0.2, 0.1, 0.1])
    return np.where(rng.random(items) < 0.6, truth, rng.integers(UNANSWERED, 4, items)), truth


@pytest.mark.parametrize("items", [1, 5, 300])
def test_the_mean_credit_is_macro_f1(items):
    for seed in range(20):
        predicted, truth = sample(np.random.default_rng(seed), items)
        assert macro_f1(predicted, truth).mean(axis=1) == pytest.approx(plain_f1(predicted, truth))


@pytest.mark.parametrize(("metric", "most"), [(accuracy, 0.97), (macro_f1, 0.999)])
def test_intervals_cover_the_truth_95_times_in_100(metric, most):
    rng = np.random.default_rng(0)
    true = metric(*sample(rng, 400_000)).mean()
    credits = (metric(*sample(rng, 300)) for _ in range(1000))
    covered = [low <= true <= high for low, high in (wilson(c.mean(), c) for c in credits)]
    assert 0.93 < np.mean(covered) < most


@pytest.mark.parametrize("right", [0, 3, 20])
def test_the_interval_of_an_accuracy_is_wilsons(right):
    expected = binomtest(right, 20).proportion_ci(method="wilson")
    assert wilson(right / 20, np.array([np.arange(20) < right], float)) == pytest.approx(
        tuple(expected)
    )


@pytest.mark.parametrize("items", [8, 400])
def test_chance_rarely_passes_for_a_gain_in_any_row(items):
    rng, claimed = np.random.default_rng(0), 0
    for _ in range(500):
        winner, *rivals = rng.integers(0, 2, (8, 1, items))
        claimed += any(gain > margin for gain, margin in (paired(winner - r, 7) for r in rivals))
    assert claimed / 500 < 0.04


def test_pairing_finds_a_gain_that_the_intervals_hide():
    rival, winner = np.arange(400)[None] < 200, np.arange(400)[None] < 215
    gain, margin = paired(1.0 * winner - rival, 7)
    assert gain > margin
    assert wilson(winner.mean(), winner)[0] < rival.mean()


def test_three_items_of_rare_labels_prove_no_gain_in_macro_f1():
    truth = np.array([0, 1] * 200 + [2, 3, 4])
    gain, margin = paired(macro_f1(truth, truth) - macro_f1(truth % 2, truth), 1)
    assert 0.5 < gain < margin


def test_exact_match_forgives_only_case_spacing_and_a_full_stop():
    assert exact_match(" New  york. ", "New York") == 1
    assert exact_match("1.5", "15") == exact_match("New York City", "New York") == 0
