import json
import re
from pathlib import Path

import pytest

import evosearch
from conftest import evo

COUNTER = """
from evosearch.plugins import Plugin, baseline, operator

class Counter(Plugin):
    step: float = 1

    def score(self, genome):
        return genome[0]

    @operator
    def fresh(self, rng):
        return (rng.random(),)

    @operator
    def grow(self, rng, parent):
        parent[0] += self.step
        return parent

    def policies(self, pool_size):
        return {"chain": Chain()}

class Chain:
    def ask(self, pool, turn, rng):
        return ("grow", pool[-1:]) if pool else ("fresh", [])

    def keep(self, pool, turn, child):
        return [child]
"""


def test_the_manuals_example_runs(home):
    manual = (Path(__file__).parents[1] / "docs" / "plugins.md").read_text()
    blocks = re.findall(r"```\w+\n# (\w+\.\w+)\n(.*?)```", manual, re.DOTALL)
    for name, text in blocks:
        with (home / name).open("a") as file:
            file.write(text)
    result = json.loads(evo("search", home, "--json", "--out", "run").stdout)
    assert result["best"]["score"] == sum(json.loads(Path("run/best.json").read_text())) > 50
    assert evosearch.search(home, overrides=["policy=climb"]).best.score > 50


def test_a_policy_runs_alone_with_the_tasks_parameters(plugin_task):
    result = evosearch.search(plugin_task(COUNTER, policy="chain", parameters={"step": "2"}))
    assert (result.verdict, result.screen.r_screen, result.start.score) == ("searched", None, None)
    assert (int(result.best.score), result.pool.peak) == (398, 1)
    assert result.spent.by_policy == {"chain": {"fresh": 1, "grow": 199}}


@pytest.mark.parametrize("policy", ["chain", None])
def test_an_extended_run_is_the_one_that_was_never_stopped(plugin_task, policy):
    task = plugin_task(COUNTER, policy=policy, screen={"queries": 12})
    evosearch.search(task, "run", overrides=["budget.queries=50"])
    resumed, whole = (
        evosearch.resume("run", overrides=["budget.queries=200"]),
        evosearch.search(task),
    )
    assert (resumed.best, resumed.arms, resumed.pool) == (whole.best, whole.arms, whole.pool)
    with pytest.raises(evosearch.TaskError, match="parameters was fixed"):
        evosearch.resume("run", overrides=["parameters.step=3"])


def test_compare_takes_a_plugins_policy(plugin_task):
    task = plugin_task(COUNTER, budget={"queries": 20})
    assert evosearch.compare(task, "out", ["sampling", "chain", "even"], 2).best_policy == "chain"


def test_a_module_beside_it_is_imported_afresh_and_registered(plugin_task, home):
    task = plugin_task(
        "import helper" + COUNTER.replace("self.step", "helper.STEP"), policy="chain"
    )
    for step in (1, 100):
        (home / "helper.py").write_text(f"STEP = {step}")
        assert int(evosearch.search(task, f"run{step}").best.score) == 199 * step
    with pytest.raises(evosearch.TaskError, match=r"helper\.py has changed"):
        evosearch.resume("run1")


def test_a_second_opinion_picks_among_noisy_leaders(plugin_task):
    code = COUNTER.replace(
        "    @operator\n    def fresh",
        "    def validation_score(self, genome):\n        return -genome[0]\n\n    @operator\n    def fresh",
    )
    result = evosearch.search(plugin_task(code, policy="chain", parameters={"step": 0.1}))
    assert result.best.query == 198
    assert result.best.score < 0


def test_no_finite_score_is_a_failed_candidate(plugin_task):
    code = COUNTER.replace(
        "return genome[0]", "return genome[0] if genome[0] < 0.7 else float('nan')"
    )
    result = evosearch.search(plugin_task(code, parameters={"step": 0.01}), force=True)
    assert result.spent.failures > 0
    assert 0.69 < result.best.score < 0.7


@pytest.mark.parametrize(
    ("old", "new", "settings", "message"),
    [
        ("", "", {"parameters": {"stpe": 1}}, "unknown key stpe; did you mean step"),
        ("", "", {"parameters": {"step": "far"}}, "parameters: step: Input should be a valid"),
        ("", "", {"policy": "chian"}, "no policy chian; it has chain"),
        ("", "", {"budget": {"tokens": 5}}, "calls no model"),
        ("class Chain:", "1 / 0\nclass Chain:", {}, r"problem\.py:22: ZeroDivisionError"),
        ("class Chain:", "class Chain", {}, r"SyntaxError.*line 22"),
        ("class Chain:", "class Chain(Counter):", {}, "one subclass of Plugin, not 2"),
        ("def score", "def scroe", {}, "abstract.*score"),
        ("@operator\n    def fresh", "def fresh", {}, "an @operator that takes no parents"),
        ("@operator\n    def grow", "@baseline\n    def grow", {}, "takes no parents"),
        ('"chain"', '"greedy"', {}, "the name greedy is taken"),
    ],
)
def test_a_mistake_is_named_before_any_query(plugin_task, old, new, settings, message):
    with pytest.raises(evosearch.TaskError, match=message):
        evosearch.search(plugin_task(COUNTER.replace(old, new), **settings), "run")
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("+= self.step", "+= self.stpe", r"problem\.py:16: AttributeError"),
        ("return parent", "return {1}", "set is not JSON serializable"),
        ('("grow", pool', '("gorw", pool', "'gorw', which is not an operator"),
        ("return [child]", "return [*pool, child]", "kept 17, and pool.size is 16"),
        (
            "return [child]",
            "self.first = getattr(self, 'first', child); return [self.first if turn > 2 else child]",
            "not in the live pool",
        ),
    ],
)
def test_a_fault_later_on_stops_the_run_and_keeps_its_best(plugin_task, old, new, message):
    with pytest.raises(evosearch.Stopped, match=message) as stop:
        evosearch.search(plugin_task(COUNTER.replace(old, new), policy="chain"))
    assert stop.value.result.best.path == "best.json"


def test_a_parameter_with_a_default_is_no_parent(plugin_task):
    code = COUNTER.replace("rng, parent)", "rng, parent, by=1, *, to=2)")
    assert evosearch.search(plugin_task(code)).spent.by_operator["recombination"] == 0


def test_a_baseline_is_enough_where_no_draw_works(plugin_task):
    known = "return None\n\n    @baseline\n    def known(self, rng):\n        return [1]"
    result = evosearch.search(plugin_task(COUNTER.replace("return (rng.random(),)", known)))
    assert result.best.score > result.screen.floor == 1
