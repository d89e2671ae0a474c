"""`evo check`, the schema, and other help before a run."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

import evosearch
from conftest import EVALUATOR, evo
from evosearch.task.bundled import bundled
from evosearch.task.file import json_schema
from scripted import Raw, biased, climbing, completion, prompt_of

PRICED = {"price": {"prompt": 1, "completion": 10}}


def test_a_check_is_free_and_leaves_nothing(serve, program_task):
    server = serve(climbing)
    done = evo("check", program_task(server, model=PRICED))
    assert (done.returncode, server.requests, list(Path().iterdir())) == (0, [], [])
    for part in ("Return a large value.", "Start     0\n", "tokens, $0.0", "60 queries", "tune"):
        assert part in done.stdout


def test_a_sample_measures_the_estimate(serve, program_task):
    task = program_task(server := serve(climbing), model=PRICED, concurrency=4)
    found = evosearch.check(task, sample=True)
    assert (len(server.requests), found.prompt) == (5, server.requests[0]["messages"][0]["content"])
    spent = evosearch.search(task, force=True).spent
    assert found.tokens == spent.prompt_tokens + spent.completion_tokens
    assert found.dollars == pytest.approx(spent.dollars)
    capped = evosearch.check(task, overrides=["budget.dollars=0.01", "budget.queries=1000"])
    assert (capped.dollars, capped.queries < 1000) == (pytest.approx(0.01), True)
    assert "budget.dollars will end the run" in capped.advice[-1]


def test_every_model_that_proposes_is_priced(serve, program_task, exemplar_task):
    server = serve(biased)
    free = {"price": {"prompt": 0, "completion": 0}}
    dear = {"name": "dear", "base_url": server.url} | PRICED
    assert evosearch.check(program_task(server, model=free, other_models=[dear])).dollars > 0
    assert evosearch.check(exemplar_task(server, model=free, operator_model=dear)).dollars > 0


def test_tuning_is_not_suggested_for_a_slow_evaluator_and_a_broken_one_exits_2(serve, program_task):
    slow = EVALUATOR.replace("return program", "__import__('time').sleep(0.3); return program")
    assert "tune" not in str(evosearch.check(program_task(serve(None), evaluator=slow)).advice)
    done = evo("check", program_task(serve(None), evaluator=EVALUATOR.replace("value", "valeu")))
    assert (done.returncode, "valeu" in done.stderr) == (2, True)


def test_exemplars_are_estimated_within_a_factor_of_two(serve, exemplar_task):
    def billed_by_length(body):
        reply = biased(body)
        reply = reply if isinstance(reply, Raw) else completion(reply)
        reply.body["usage"] = {"prompt_tokens": len(prompt_of(body)) // 4, "completion_tokens": 1}
        return reply

    task = exemplar_task(serve(billed_by_length))
    found, spent = evosearch.check(task), evosearch.search(task, force=True).spent
    assert (found.prompt.count("Text:"), found.start) == (4 + 1, 0.5)
    assert 0.5 < found.tokens / (spent.prompt_tokens + spent.completion_tokens) < 2


def test_what_a_plugin_prints_stays_off_standard_output(plugin_task):
    code = """
import os
from evosearch.plugins import Plugin, operator
class Chatty(Plugin):
    def score(self, genome):
        print("hello"); os.write(1, b"hello")
        return genome
    def picture(self, axes, genome):
        axes.bar(0, genome)
    @operator
    def draw(self, rng):
        return rng.random()
"""
    task = plugin_task(code, budget={"queries": 20})
    assert json.loads(evo("check", task, "--json").stdout)["queries"] == 20
    assert json.loads(evo("search", task, "--json", "--out", "run").stdout)["best"]["score"] > 0
    assert 'alt="The winner"' in Path("run/report.html").read_text()


@pytest.mark.parametrize(
    "file", sorted(bundled("tasks").glob("*/*.yaml")), ids=lambda f: f.parent.name
)
def test_the_schema_takes_each_bundled_task_and_no_misspelt_key(file):
    task, validator = YAML(typ="safe").load(file), jsonschema.Draft202012Validator(json_schema())
    validator.validate(task)
    assert not validator.is_valid(task | {"budget": {"querys": 5}})
    assert not validator.is_valid(task | {"budget": {"queries": -5}})


def test_init_points_editors_at_the_schema():
    evo("init", "program")
    named = Path("program/task.yaml").read_text().partition("$schema=")[2].split()[0]
    assert json.loads(Path("program", named).read_text()) == json.loads(evo("schema").stdout)


def test_help_imports_nothing_heavy_and_the_shell_completes():
    command = [sys.executable, "-X", "importtime", "-m", "evosearch", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert not {"numpy", "pydantic", "rich", "asyncio"} & set(imports)
    typed = {"_EVO_COMPLETE": "complete_bash", "COMP_WORDS": "evo init ci", "COMP_CWORD": "2"}
    script = Path(sys.executable).with_name("evo")
    assert (
        subprocess.check_output([script], env=os.environ | typed, text=True) == "circle_packing\n"
    )
