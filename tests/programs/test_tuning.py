"""Tuning constants. The scripted model gives the right shape, with the wrong numbers."""

from pathlib import Path

import pytest

import evosearch
from conftest import events
from evosearch.programs.code.languages import Language
from evosearch.programs.tuning.constants import constants_of, substituted, written

LINE = """
def instances(split):
    return range(6) if split == "train" else [9]
def run(program, x):
    return program.value(x)
def score(x, output):
    return (output - (0.3 * x - 4)) ** 2
"""
START = "SCALE = 1.0\n# EVOLVE-BLOCK-START\ndef value(x):\n    return x\n# EVOLVE-BLOCK-END\n"


def found(name, code):
    return constants_of({name: code}, {name: Language.of(Path(name))})


def test_only_plain_numbers_in_blocks_are_constants():
    block = "y = 2 * x[0] ** 3 - 1.5e-2 + v2 + 4j + 0x1f + sum(range(1, 5)) + [7][-1]  # 8\ns = '9'"
    code = f"A = 11\n# EVOLVE-BLOCK-START\n{block}\n# EVOLVE-BLOCK-END\nB = 12\n"
    assert [constant.text for constant in found("a.py", code)] == ["2", "1.5e-2", "7"]


def test_new_values_keep_the_meaning_of_the_code():
    code = "float f(float x) { return x-0.5f * x - 2 + 010 + 3u; }"
    constants = found("a.c", code)
    texts = [written(constant, -1.25, constant.whole) for constant in constants]
    assert substituted({"a.c": code}, constants, texts)["a.c"] == code.replace(
        "0.5f", "(-1.25f)"
    ).replace("2 +", "(-1) +")


@pytest.fixture
def line(serve, program_task):
    def search(code, evaluations, **options):
        server = serve(
            lambda body: f"def value(x):\n    return {code} + 0 * {'-' * (body['seed'] % 9)}x"
        )
        settings = {"direction": "minimize", "budget": {"queries": 16}, "concurrency": 2}
        task = program_task(server, START, LINE, tune={"evaluations": evaluations}, **settings)
        return evosearch.search(task, force=True, **options), server

    return search


def test_tuning_finds_the_constants_within_its_own_cap(line):
    result, server = line("2 * x + 1", 600, overrides=["concurrency=1"])  # so that it repeats
    best = (result.folder / "best.py").read_text()
    exec(best, names := {})
    assert result.best.score < 1
    assert sum((names["value"](x) - 0.3 * x + 4) ** 2 for x in range(6)) / 6 == pytest.approx(
        result.best.score
    )
    assert best.startswith("SCALE = 1.0\n")
    assert result.screen.cheap < 20  # the baselines were tuned too; untuned, they score over 90
    assert result.spent.queries == len(server.requests) == 16
    assert 0 < result.spent.tuning_evaluations <= 600
    more = evosearch.resume(result.folder, overrides=["budget.queries=24"])
    assert result.spent.tuning_evaluations <= more.spent.tuning_evaluations <= 600


def test_a_count_stays_whole(line):
    result, _ = line("-len('a' * 9)", 400)
    assert result.best.score < 5
    assert all(not candidate["error"] for candidate in events(result.folder, "candidate"))
