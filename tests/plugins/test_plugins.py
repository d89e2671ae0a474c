import json
import re
import subprocess
import time
from pathlib import Path
from random import Random
from string import ascii_lowercase

import pytest

import evosearch
from conftest import EVO, evo
from scripted import prompt_of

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


def write_the_manuals_examples(home):
    manual = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text()
    for name, text in re.findall(r"```\w+\n# (\w+\.\w+)\n(.*?)```", manual, re.DOTALL):
        (home / name).write_text(text)


def test_the_manuals_model_example_is_killed_and_resumed(serve, home):
    def script(body):
        time.sleep(0.02)
        rng, shown = Random(body["seed"]), re.findall(r'"(.*)"', prompt_of(body))
        return f'<think>Hm.</think>Try "{"".join(shown[:1])[-60:]}{rng.choice(ascii_lowercase)}"'

    write_the_manuals_examples(home)
    server = serve(script)
    settings = ["--set", f"model.base_url={server.url}", "--set", "concurrency=1"]
    assert evosearch.check(home / "pangram.yaml", overrides=settings[1::2]).tokens > 0
    with subprocess.Popen(
        [*EVO, "search", home / "pangram.yaml", "--force", "--out", "run", *settings]
    ) as run:
        while len(server.requests) < 20 and run.poll() is None:
            time.sleep(0.005)
        run.kill()
    result = evosearch.resume("run")
    assert (run.returncode, result.spent.queries) == (-9, 40)
    assert len(server.requests) <= 41
    assert result.best.score > result.start.score
    assert result.arms["improve"].kind == "llm"
    assert evosearch.load("run").candidate[result.best.query] == json.loads(
        Path("run/best.json").read_text()
    )


def test_a_plugin_has_the_models_the_pool_and_a_memo(serve, plugin_task):
    code = COUNTER.replace(
        "    def score",
        """    async def evaluate_genome(self, genome):
        context = self.run_context
        context.memo["most"] = max(context.memo.get("most", 0), len(context.pool()))
        reply = await context.models[0].ask("The same question")
        return __import__("evosearch").plugins.Evaluation(len(reply) + context.memo["most"], tuple(genome))

    def evaluate""",
    )
    server = serve(lambda body: "four")
    task = plugin_task(
        code,
        model={"name": "scripted", "base_url": server.url},
        budget={"queries": 30},
        pool={"size": 5},
    )
    evosearch.search(task, "run", force=True)
    result = evosearch.resume("run", overrides=["budget.queries=35"])
    assert (result.best.score, len(server.requests), result.spent.completion_tokens) == (9, 1, 10)


def test_the_manuals_example_runs(home):
    write_the_manuals_examples(home)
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
