"""The known results of arXiv 2606.12279, on the bundled tasks; and the sparse-mask example."""

import json
import math
from statistics import fmean

import pytest

import evosearch
from evosearch.task.bundled import bundled
from evosearch.task.file import load_task


def runs(task, *overrides, seeds=5):
    return [
        evosearch.search(
            bundled("tasks") / task, force=True, overrides=[*overrides, f"seed={seed}"]
        )
        for seed in range(seeds)
    ]


def best(task, *overrides, seeds=5):
    return fmean(result.best.score for result in runs(task, *overrides, seeds=seeds))


def gaussian(queries, **parameters):
    settings = (f"parameters.{name}={value}" for name, value in parameters.items())
    return best("gaussian", "policy=paper", f"budget.queries={queries}", *settings)


@pytest.mark.parametrize(
    ("alpha", "parameters"),
    [(1, {"sigma_m": 0.1}), (0.5, {}), (0.25, {"sigma_r": 2})],
    ids=["generation", "mutation", "recombination"],
)
def test_contractive_operators_grow_like_the_gaussian_maximum(alpha, parameters):
    # The limit is approached from below, and slowly.
    assert 0.7 < gaussian(1000, **parameters) * alpha / math.sqrt(2 * math.log(1000)) < 1


@pytest.mark.parametrize("parameters", [{"mu": 1}, {"lambda_1": 0.75}])
def test_an_operator_that_keeps_its_parents_value_grows_linearly(parameters):
    assert gaussian(600, **parameters) / gaussian(200, **parameters) == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize("parameters", [{"mu": 1.05}, {"lambda_1": 0.8}])
def test_one_that_amplifies_it_grows_exponentially(parameters):
    ratio = gaussian(300, **parameters) / gaussian(200, **parameters)
    assert ratio == pytest.approx(1.05**100, rel=0.05)


def test_evolution_finds_the_operator_that_pays():
    [result] = runs("gaussian", "parameters.mu=1", "budget.queries=400", seeds=1)
    assert result.best.score > 40
    assert result.arms["mutation"].queries > 3 * result.arms["generation"].queries


def test_all_three_operators_reach_the_peak():
    results = runs("three_operators", seeds=30)
    assert fmean(result.best.score for result in results) >= 3 - 0.1
    assert results[0].spent.by_operator == {"generation": 100, "mutation": 10, "recombination": 4}


@pytest.mark.parametrize("allowed", ["generation=2", "recombination=3", "mutation=5"])
def test_too_few_of_any_one_does_not(allowed):
    assert best("three_operators", f"parameters.allow.{allowed}", seeds=10) < 3 - 1 / 4


@pytest.mark.parametrize("split", ["generation: 1, mutation: 1", "generation: 1, recombination: 1"])
def test_nor_does_evolution_that_starves_one(split):
    settings = "policy=", f"allocator.split={{{split}}}", "budget.queries=500"
    assert best("three_operators", *settings, seeds=3) < 3 - 1 / 4


@pytest.mark.parametrize("islands", [1, 2])
def test_a_pool_of_n_learns_parity_in_time(islands):
    for result in runs("parity", f"parameters.islands={islands}", seeds=10):
        assert (result.best.score, result.pool.peak) == (1, 16)
        assert result.spent.queries <= 2 * 16 + 16**2


@pytest.mark.parametrize("policy", ["paper", ""])
def test_a_far_smaller_pool_does_not(policy):
    assert best("parity", f"policy={policy}", "pool.size=4") == 0


def test_a_mask_is_screened_against_the_single_shot_statistics():
    [result] = runs("sparse_mask", "budget.queries=40", seeds=1)
    baselines = result.screen.baselines
    assert {"gradient_norm", "fisher", "magnitude", "single-shot"} <= set(baselines)
    assert baselines["gradient_norm"] < baselines["single-shot"] < result.start.score
    assert len(set(json.loads((result.folder / "best.json").read_text()))) == 32
    assert result.best.test_score < result.start.test_score


def test_the_papers_exemplar_protocol():
    task = load_task(bundled("tasks") / "ag_news" / "paper.yaml")
    assert (task.shots, task.candidates, task.screen.frontier) == (8, 64, "measured")
    assert task.budget.queries == 21 * task.screen.queries
