"""Whole runs on a scripted model."""

import json
import threading
import time

import pytest

import evosearch
from conftest import events
from scripted import climbing, landscape, plateau, program, prompt_of


def test_it_searches_where_iteration_pays(serve, program_task):
    server = serve(climbing)
    result = evosearch.search(program_task(server, concurrency=4))

    assert result.verdict == "searched"
    assert result.screen.r_screen < 0.9
    assert result.best.score > result.screen.cheap > result.start.score == 0
    assert result.best.test_score == pytest.approx(result.best.score + 1)
    assert result.spent.queries == len(server.requests) == 60
    assert sum(result.spent.by_operator.values()) == 60
    assert min(result.spent.by_operator.values()) >= 4
    assert result.pool.peak == 16
    assert f"{result.best.score:.6f}" in (result.folder / result.best.path).read_text()
    assert json.loads((result.folder / "result.json").read_text())["verdict"] == "searched"


def test_it_refuses_where_iteration_is_useless(serve, program_task):
    server = serve(plateau)
    result = evosearch.search(program_task(server, budget={"queries": 200}))

    assert result.verdict == "refused"
    assert result.screen.r_screen >= 0.9
    assert 20 <= len(server.requests) == result.spent.queries <= 40
    assert set(result.screen.baselines) >= {"single-shot", "greedy", "beam"}
    assert result.screen.cheap <= result.best.score == max(result.screen.baselines.values())
    assert (result.folder / "best.py").exists()


def test_force_screens_and_then_searches(serve, program_task):
    result = evosearch.search(program_task(serve(plateau)), force=True)
    assert (result.verdict, result.screen.forced, result.spent.queries) == ("searched", True, 60)
    assert result.screen.r_screen >= 0.9


def test_it_searches_when_nothing_beat_the_start(serve, program_task):
    result = evosearch.search(program_task(serve(landscape(lambda _, rng: -rng.random()))))
    assert (result.verdict, result.screen.r_screen, result.best.score) == ("searched", None, 0)


def test_minimising(serve, program_task):
    falling = landscape(lambda parents, rng: min(parents, default=-1) - rng.random())
    result = evosearch.search(program_task(serve(falling), direction="minimize", concurrency=2))
    assert result.best.score < result.screen.cheap < result.screen.floor == 0
    assert result.screen.frontier < result.screen.cheap


def test_a_known_best_raises_the_frontier(serve, program_task):
    result = evosearch.search(program_task(serve(plateau), screen={"known_best": 20}))
    assert (result.verdict, result.screen.frontier) == ("searched", 20)


def test_a_measured_frontier_runs_ten_times_the_screen(serve, program_task):
    screen = {"frontier": "measured", "queries": 3}
    with pytest.raises(evosearch.TaskError, match="of 63, not 60"):
        evosearch.search(program_task(serve(plateau), screen=screen))
    result = evosearch.search(program_task(serve(plateau), screen=screen, budget={"queries": 63}))
    assert result.spent.by_policy["frontier"] == {"mutation": 30}
    assert (result.verdict, result.screen.frontier) == ("refused", result.best.score)


def test_a_fixed_split_is_kept(serve, program_task):
    allocator = {"split": {"generation": 1, "recombination": 3}}
    result = evosearch.search(program_task(serve(climbing), allocator=allocator), force=True)
    assert result.spent.by_policy["evolution"] == {"generation": 12, "recombination": 36}


def test_a_prompt_shows_exactly_its_parents(serve, program_task):
    result = evosearch.search(program_task(serve(climbing), pool={"size": 3}), force=True)
    scores = {
        candidate["id"]: candidate["utility"] for candidate in events(result.folder, "candidate")
    }
    prompts = {answer["key"]: answer["prompt"] for answer in events(result.folder, "answer")}
    for query in events(result.folder, "query"):
        shown = [
            line for line in prompts[f"query {query['id']}"].splitlines() if "  return" in line
        ]
        assert [float(line.split()[1]) for line in shown] == [scores[p] for p in query["parents"]]
    assert result.pool.peak == 3


def test_requests_overlap_up_to_the_concurrency(serve, program_task):
    lock, load = threading.Lock(), [0]

    def slow(body):
        with lock:
            load.append(load[-1] + 1)
        time.sleep(0.1)
        with lock:
            load.append(load[-1] - 1)
        return climbing(body)

    evosearch.search(program_task(serve(slow), concurrency=6), force=True)
    assert max(load) == 6


def test_duplicates_are_counted_and_evaluated_once(serve, program_task):
    def script(body):
        return f"```python\n# {body['seed']}\ndef value( ):\n\n  # Try {body['seed']}.\n  return (5)\n```"

    result = evosearch.search(program_task(serve(script), budget={"queries": 10}), force=True)
    assert (result.spent.queries, result.spent.evaluations, result.spent.duplicates) == (10, 1, 9)


def test_the_best_survives_a_small_pool_and_a_resume(serve, program_task):
    values = iter([-3, -1, -4, -6, -7, -8])
    server, start = serve(lambda body: program(next(values))), "def value():\n    return -9\n"
    task = program_task(server, start, pool={"size": 2}, budget={"queries": 4}, concurrency=1)
    first = evosearch.search(task, force=True)
    second = evosearch.resume(first.folder, overrides=["budget.queries=6"])
    assert first.best.score == second.best.score == -1
    assert second.spent.queries == 6
    assert "-1" in (first.folder / "best.py").read_text()


def test_a_task_can_replace_a_prompt(serve, program_task, home):
    (home / "mine.jinja").write_text("Beat {{ parents[0].score }} at: {{ goal }}")
    server = serve(plateau)
    evosearch.search(program_task(server, prompts={"mutation": "mine.jinja"}, goal="{{ 7 * 7 }} λ"))
    assert any(prompt_of(body).endswith("at: {{ 7 * 7 }} λ") for body in server.requests)
