"""`evo compare`, on scripted models."""

import json

import numpy as np
import pytest

import evosearch
from conftest import evo
from evosearch.results.comparing.table import Estimate, reach
from scripted import classifier, climbing, landscape


def test_every_policy_gets_the_same_budget_and_a_second_call_asks_nothing(serve, program_task):
    server = serve(climbing)
    task = program_task(server, budget={"queries": 16}, concurrency=2)
    done = evo("compare", task, "--seeds", 2, "--out", "out", "--json")
    table = json.loads(done.stdout)
    rows = table["policies"]
    assert list(rows) == ["sampling", "greedy", "beam", "even", "adaptive"]
    assert len(server.requests) == 5 * 2 * 16
    assert table["best_policy"] == "greedy"
    assert (
        rows["greedy"]["best_after"]["16"]["mean"]
        > 2
        > rows["sampling"]["best_after"]["16"]["mean"]
    )
    assert rows["sampling"]["to_reach"]["queries"] is None
    assert 8 < rows["greedy"]["to_reach"]["queries"] <= 16

    again = evo("compare", task, "--seeds", 2, "--out", "out")
    assert "Queries to target" in again.stdout
    assert len(server.requests) == 5 * 2 * 16
    assert (task.parents[1] / "cwd/out/compare.png").read_bytes().startswith(b"\x89PNG")
    other = evo("compare", task, "--out", "out", "--set", "pool.size=2")
    assert (other.returncode, "another pool" in other.stderr) == (2, True)


def test_minimising_with_a_split_of_ones_own(serve, program_task):
    falling = landscape(lambda parents, rng: min(parents, default=0) - 1)
    task = program_task(serve(falling), direction="minimize", budget={"queries": 8}, concurrency=1)
    table = evosearch.compare(task, policies=["sampling", "0:1:0", "greedy"], seeds=1, epsilon=2)
    assert (table.best_policy, table.target) == ("greedy", -6)
    assert table.policies["greedy"].to_reach.queries == 6
    assert table.policies["greedy"].test_score == Estimate(mean=-7, interval=None, by_seed=[-7])
    assert (
        table.policies["0:1:0"].best_after[8].mean < table.policies["sampling"].best_after[8].mean
    )


def test_exemplar_policies_compare_too(serve, exemplar_task):
    task = exemplar_task(serve(classifier), budget={"queries": 24})
    table = evosearch.compare(task, policies=["sampling", "beam", "adaptive"], seeds=1)
    assert all(0 < row.test_score.mean <= 1 for row in table.policies.values())


@pytest.mark.parametrize(
    "options", [{"policies": ["greedy", "bean"]}, {"policies": ["even", "0:0:0"]}, {"seeds": 0}]
)
def test_a_bad_comparison_spends_nothing(serve, program_task, options):
    server = serve(climbing)
    with pytest.raises(evosearch.TaskError):
        evosearch.compare(program_task(server), **options)
    assert server.requests == []


def test_intervals():
    assert Estimate.of([1, 2, 3]).interval == pytest.approx((-0.484, 4.484), abs=1e-3)
    assert Estimate.of([1, None]).mean is None
    reached = reach(np.array([[0, 4, 4, 4], [0, 0, 0, 4], [0, 0, 0, 1]]), 3)
    assert (reached.queries, reached.interval, reached.by_seed) == (3, (1, None), [1, 3, None])


def test_earlier_runs_get_the_budget_that_the_task_has_now(serve, program_task):
    server = serve(climbing)
    evosearch.compare(program_task(server, budget={"queries": 2}), "out", ["greedy"], 1)
    evosearch.compare(program_task(server, budget={"queries": 8}), "out", ["greedy", "sampling"], 1)
    assert len(server.requests) == 16
