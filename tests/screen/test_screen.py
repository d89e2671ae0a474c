"""The rule, the projection, and the screen on small simulated landscapes."""

import json
import math
from itertools import pairwise
from pathlib import Path
from random import Random
from statistics import fmean

import pytest

import evosearch
from conftest import events, evo
from evosearch import api
from evosearch.screen.frontier import Trial, project
from evosearch.screen.gate import Verdict, recovery, result_ratio
from scripted import climbing, plateau

LINE = """
from evosearch.plugins import Plugin, operator

class Line(Plugin):
    def starts(self):
        return [[{start}, 0]]

    def score(self, genome):
        return genome[0]

    @operator
    def generate(self, rng):
        return {generate}, rng.random()

    @operator
    def mutate(self, rng, parent):
        x = parent[0]
        return {mutate}, rng.random()
"""
NEAR_TEN = "rng.gauss(10, 0.1)"


@pytest.fixture
def line(plugin_task):
    def write(generate, mutate, start=0, **settings):
        return plugin_task(LINE.format(generate=generate, mutate=mutate, start=start), **settings)

    return write


def test_recovery_is_a_ratio_of_gains():
    assert recovery(-10, -9, -6) == 0.25
    assert recovery(0, 0.324, 0.302) == 1
    assert recovery(1, 1, 1) is None


def test_the_result_ratio_needs_scores_of_one_sign():
    assert result_ratio(3, 4, 1) == result_ratio(-4, -3, -1) == 0.75
    assert result_ratio(-4, -3, 1) is result_ratio(-1, 2, 1) is None


@pytest.mark.parametrize(("cheap", "refused"), [(9, True), (8.99, False)])
def test_the_threshold_itself_refuses(cheap, refused):
    verdict = Verdict(
        0, cheap, 10, (9.5, 12), threshold=0.9, champion=1, baselines={}, enough=True, leader=1
    )
    assert verdict.refused is refused
    assert verdict.in_doubt
    assert verdict.interval == pytest.approx((cheap / 12, cheap / 9.5))


def shots(*utilities):
    return [Trial(utility) for utility in utilities]


def climb(*utilities):
    return [Trial(child, parent, True) for parent, child in pairwise(utilities)]


def test_a_plateau_has_little_headroom_and_copies_do_not_make_one():
    assert project(shots(1, 3, 5, 5, 5, 5), 0, 5, math.inf, 200).estimate < 5.3
    assert project(shots(1, 3, 5) + climb(5, 5, 5, 5), 0, 5, math.inf, 200).estimate > 7


def test_the_projection_is_about_right_for_exponential_draws():
    rng = Random(0)
    rows = [[rng.expovariate(1) for _ in range(1000)] for _ in range(100)]
    projected = [project(shots(*r[:30]), 0, max(r[:30]), math.inf, 1000).estimate for r in rows]
    assert fmean(projected) == pytest.approx(fmean(map(max, rows)), abs=0.5)


def test_a_steady_climb_is_sure_to_go_on_and_one_early_gain_is_not():
    steady = project(shots(10) + climb(*range(10, 21)), 0, 20, math.inf, 200)
    once = project(shots(10) + climb(10, *[20] * 10), 0, 20, math.inf, 200)
    assert steady.low > 23
    assert once.low == 20 < 23 < once.estimate < steady.estimate


@pytest.mark.parametrize("seed", range(50))
def test_a_projection_is_ordered(seed):
    rng = Random(seed)
    utilities = [-(10 ** rng.uniform(-9, 9)) for _ in range(rng.randint(2, 30))]
    trials = [*shots(*utilities[1:], None), *climb(*utilities)]
    frontier = project(trials, utilities[0], max(utilities), 0, rng.randint(1, 10**6))
    assert max(utilities) <= frontier.low <= frontier.estimate <= frontier.high < math.inf


def test_a_ceiling_that_was_passed_is_not_believed():
    assert project(shots(-1) + climb(-1, 1, 3), -2, 3, 0, 200).estimate > 10


def refusals(task, seeds=20):
    runs = (evosearch.search(task, overrides=[f"seed={n}"], screen_only=True) for n in range(seeds))
    return fmean(result.verdict == "refused" for result in runs)


@pytest.mark.parametrize(
    ("generate", "mutate"),
    [
        (NEAR_TEN, NEAR_TEN),
        (NEAR_TEN, "x - rng.random()"),
        ("rng.choice([3, 7, 10, 10])", "rng.choice([3, 7, 10])"),
        ("rng.uniform(9, 10)", "min(10, x + rng.random())"),
    ],
    ids=["noise", "harmful mutation", "plateau", "ceiling"],
)
def test_landscapes_where_iteration_is_useless_are_refused(line, generate, mutate):
    assert refusals(line(generate, mutate)) >= 0.85


@pytest.mark.parametrize(
    ("generate", "mutate"),
    [
        (NEAR_TEN, "x + rng.gauss(0, 0.3)"),
        (NEAR_TEN, "x + 0.03"),
        (NEAR_TEN, "x + (rng.random() < 0.3) - rng.random() / 100"),
        ("rng.expovariate(1)", "rng.expovariate(1)"),
    ],
    ids=["random walk", "slow climb", "jumps", "long tail"],
)
def test_landscapes_where_more_queries_pay_are_searched(line, generate, mutate):
    assert refusals(line(generate, mutate)) <= 0.15


def test_only_doubt_costs_more_queries_and_twice_at_most(line):
    clear = evosearch.search(line("1", "x + 1"), screen_only=True)
    doubted = evosearch.search(line(NEAR_TEN, NEAR_TEN), screen_only=True)
    assert (clear.verdict, clear.spent.queries) == ("passed", 20)
    assert (doubted.verdict, doubted.spent.queries) == ("refused", 40)
    assert doubted.screen.interval[0] < doubted.screen.r_screen <= doubted.screen.interval[1]


def test_a_gain_in_the_further_queries_overturns_a_refusal_and_ends_them(line):
    task = line("10", "x + 5 * (rng.random() < 0.05)")
    runs = [evosearch.search(task, overrides=[f"seed={n}"], screen_only=True) for n in range(20)]
    late = [run for run in runs if run.screen.cheap == 10 and run.best.score > 10]
    assert {run.verdict for run in late} == {"passed"}
    assert 30 in {run.spent.queries for run in late}


@pytest.mark.parametrize("concurrency", [1, 64])
def test_refinement_keeps_its_rounds_at_any_concurrency(serve, program_task, concurrency):
    evosearch.search(
        program_task(serve(climbing), concurrency=concurrency), "run", screen_only=True
    )
    greedy = [query for query in events(Path("run"), "query") if query["policy"] == "greedy"]
    assert len({tuple(query["parents"]) for query in greedy}) == 4


def test_a_budget_too_small_to_judge_says_so_and_searches(line):
    task = line("10", "x", budget={"queries": 10})
    result = evosearch.search(task)
    assert (result.verdict, result.screen.too_small, result.spent.queries) == ("searched", True, 10)
    assert "too small to judge" in evo("screen", task).stdout


def test_a_refusal_shows_its_ledger(serve, program_task):
    price = {"price": {"prompt": 1, "completion": 2}}
    result = evosearch.search(program_task(serve(plateau), model=price, budget={"queries": 100}))
    spent, avoided = result.screen.ledger.spent, result.screen.ledger.avoided
    assert (spent.queries, spent.dollars) == (result.spent.queries, result.spent.dollars)
    assert spent.tokens == result.spent.prompt_tokens + result.spent.completion_tokens
    assert spent.queries + avoided.queries == 100
    assert avoided.dollars / avoided.queries == pytest.approx(spent.dollars / spent.queries)
    assert 0 < spent.seconds <= result.spent.seconds
    assert result.screen.hindsight is None

    forced = evosearch.resume(result.folder, force=True).screen
    assert (forced.ledger.spent, forced.ledger.avoided.queries) == (spent, 0)


def test_what_is_avoided_is_within_every_cap(serve, program_task):
    budget = {"queries": 100, "tokens": 100_000}
    ledger = evosearch.search(program_task(serve(plateau), budget=budget), "run").screen.ledger
    cap = ledger.spent.tokens * 2
    capped = evosearch.resume("run", overrides=[f"budget.tokens={cap}"]).screen.ledger
    assert capped.avoided.tokens == pytest.approx(ledger.spent.tokens, abs=1)


def test_both_ratios_and_the_headroom_of_a_cost(line):
    task = line("6", "x", start=10, direction="minimize", screen={"known_best": 4})
    screen = evosearch.search(task).screen
    assert (screen.floor, screen.cheap, screen.frontier, screen.headroom) == (10, 6, 4, 2)
    assert screen.r_screen == screen.gain_ratio == pytest.approx(4 / 6)
    assert screen.result_ratio == pytest.approx(4 / 6)
    assert screen.baselines == {"single-shot": 6, "greedy": 6, "beam": 6}
    assert (screen.hindsight.beat_cheap, screen.hindsight.verdict_right) == (False, False)


def test_hindsight_bears_out_a_pass(line):
    result = evosearch.search(line("1", "x + 1"))
    hindsight = result.screen.hindsight
    assert hindsight.gain == result.best.score - result.screen.cheap > 0
    assert hindsight.beat_frontier == (result.best.score > result.screen.frontier)
    assert hindsight.cheap_share == result.screen.cheap / result.best.score
    assert hindsight.beat_cheap and hindsight.verdict_right


def test_the_terms_are_registered_first_and_a_resume_cannot_hide_a_change(line):
    first = evosearch.search(line("10", "x"), "run")
    [terms] = events(first.folder, "registration")
    assert (terms["plan"]["queries"], terms["metric"]["direction"]) == (20, "maximize")
    assert first.screen.amended == []

    done = evo("resume", "run", "--set", "budget.queries=5000")
    after = json.loads((first.folder / "result.json").read_text())["screen"]
    assert (after["registration"], after["r_screen"]) == (terms["hash"], first.screen.r_screen)
    assert "were registered: budget.queries." in done.stdout
    with pytest.raises(evosearch.TaskError, match="screen was fixed"):
        evosearch.resume("run", overrides=["screen.threshold=1"])


@pytest.mark.parametrize("stop", [5, 20, 25, 30, 35])
def test_a_screen_that_is_cut_short_resumes_to_the_same_verdict(line, stop):
    def interrupt(history, event):
        if event.kind == "query" and history.count == stop:
            raise evosearch.RunError("cut")

    task = line(NEAR_TEN, NEAR_TEN)
    with pytest.raises(evosearch.Stopped):
        api.begin(task, "run", (), interrupt)
    whole, resumed = evosearch.search(task).screen, evosearch.resume("run").screen
    assert resumed.model_dump(exclude={"ledger"}) == whole.model_dump(exclude={"ledger"})


def test_a_resume_cannot_cut_the_registered_screen_short(line):
    def interrupt(history, event):
        if history.count == 3 and event.kind == "query":
            raise evosearch.RunError("cut")

    task = line("1", "x + 1", budget={"queries": 300}, screen={"frontier": "measured"})
    with pytest.raises(evosearch.Stopped):
        api.begin(task, "run", (), interrupt)
    cut = evosearch.resume("run", overrides=["budget.queries=14", "allocator.split.mutation=1"])
    assert (cut.verdict, cut.screen.r_screen) == ("stopped", None)
    whole = evosearch.resume("run", overrides=["budget.queries=300", "allocator.split="])
    assert whole.verdict == "searched"
    assert whole.screen.amended == ["allocator.split", "budget.queries"]


def test_a_noisy_start_does_not_beat_itself(plugin_task):
    code = LINE.format(start=5, generate=0, mutate=0) + (
        "\n    def validation_score(self, genome):\n        return genome[0] + 0.1"
    )
    assert evosearch.search(plugin_task(code), screen_only=True).screen.r_screen is None


def test_a_cost_that_keeps_its_pace_is_not_taken_to_end_at_zero():
    steady = [-10 + 0.8 * n for n in range(13)]
    slowing = [-10 * 0.7**n for n in range(13)]
    assert project(climb(*steady), -10, steady[-1], 0, 200).estimate > 10
    assert project(climb(*slowing), -10, slowing[-1], 0, 200).estimate <= 0
