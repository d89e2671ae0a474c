"""Caps, outages and secrets, on a scripted model."""

import json
import threading
import time
from pathlib import Path

import pytest

import evosearch
from conftest import events, evo
from evaluating import WHOLE
from scripted import classifier, climbing, completion, error, plateau, prompt_of

KEY = "sk-fake-0123456789abcdef"


def greedy_for_tokens(script, billed):
    """Bills a token for each byte of the prompt, and all the room that it was given."""

    def reply(body):
        usage = len(prompt_of(body).encode()), body["max_tokens"]
        billed.append(sum(usage))
        time.sleep(0.005)
        return completion(script(body), "stop", *usage)

    return reply


@pytest.mark.parametrize("cap", [1000, 9000])
@pytest.mark.parametrize("model", [{}, {"max_tokens": 150}])
def test_the_token_cap_holds_with_requests_in_flight_and_across_resumes(
    serve, program_task, cap, model
):
    billed = []
    server = serve(greedy_for_tokens(climbing, billed))
    spent = evosearch.search(
        program_task(server, budget={"tokens": cap}, model=model, concurrency=8), "run"
    ).spent
    assert cap - 700 < sum(billed) == spent.prompt_tokens + spent.completion_tokens <= cap
    assert "budget.tokens" in evosearch.resume("run").reason
    assert sum(billed) <= cap
    assert evosearch.resume("run", overrides=[f"budget.tokens={2 * cap}"]).spent.queries == len(
        billed
    )
    assert cap < sum(billed) <= 2 * cap


def test_the_dollar_cap_holds(serve, program_task):
    model = {"price": {"prompt": 10, "completion": 30}, "max_tokens": 100}
    task = program_task(
        serve(greedy_for_tokens(climbing, [])), budget={"dollars": 0.1}, model=model
    )
    result = evosearch.search(task)
    spent = result.spent
    assert spent.dollars == pytest.approx(
        (10 * spent.prompt_tokens + 30 * spent.completion_tokens) / 1e6
    )
    assert 0.09 < spent.dollars <= 0.1
    assert (result.verdict, result.best.test_score > 1) == ("searched", True)


def test_a_capped_exemplar_run_keeps_enough_for_its_final_scores(serve, exemplar_task):
    billed = []
    task = exemplar_task(serve(greedy_for_tokens(classifier, billed)), budget={"tokens": 100_000})
    result = evosearch.search(task, force=True)
    assert sum(billed) <= 100_000
    assert result.reason.startswith("budget.tokens")
    assert None not in (result.best.test_score, result.start.test_score)


def test_a_resume_sets_aside_no_more_than_the_run_did(serve, exemplar_task):
    task = exemplar_task(serve(classifier), arms="model-free", budget={"queries": 2})
    spent = evosearch.search(task, "run", force=True).spent
    cap = spent.prompt_tokens + spent.completion_tokens + 20_000
    resumed = evosearch.resume("run", overrides=["budget.queries=6", f"budget.tokens={cap}"])
    assert (resumed.spent.queries, resumed.reason) == (6, None)


def test_a_request_whose_reply_was_lost_counts_against_the_cap(serve, program_task):
    billed = []
    script = greedy_for_tokens(climbing, billed)

    def sometimes_late(body):
        reply = script(body)
        time.sleep(0.6 if len(billed) % 3 == 0 else 0)
        return reply

    model = {"timeout": 0.3, "max_tokens": 150}
    task = program_task(serve(sometimes_late), budget={"tokens": 3000}, model=model, concurrency=1)
    assert evosearch.search(task, "run").spent.unconfirmed_tokens > 0
    evosearch.resume("run")
    assert sum(billed) <= 3000


def test_a_cap_too_small_for_one_query_fails_at_the_start(serve, program_task):
    server = serve(climbing)
    with pytest.raises(evosearch.TaskError, match=r"too small for one query: budget\.tokens"):
        evosearch.search(program_task(server, budget={"tokens": 20}), "run")
    assert (server.requests, Path("run").exists()) == ([], False)


def test_the_time_cap_cuts_off_a_request_that_never_ends(serve, program_task):
    release = threading.Event()
    server = serve(lambda body: (len(server.requests) > 14 and release.wait()) or climbing(body))
    result = evosearch.search(
        program_task(server, budget={"queries": 60, "seconds": 6}, concurrency=1)
    )
    release.set()
    assert (result.verdict, result.reason) == ("searched", "budget.seconds is used up")
    assert (result.spent.queries, result.best.test_score is None) == (14, False)


def test_a_target_ends_the_search(serve, program_task):
    task = program_task(
        serve(climbing), budget={"queries": 500, "target": 12}, screen={"queries": 9}, concurrency=1
    )
    result = evosearch.search(task)
    assert (result.verdict, result.reason) == ("searched", "budget.target is reached")
    assert 12 <= result.best.score < 13
    assert result.best.query == result.spent.queries


def test_unusable_replies_stop_the_run_and_one_is_shown(serve, program_task):
    server = serve(lambda body: "Try [bold]sorting[/] first. \x1b[2J λ")
    task = program_task(server, budget={"queries": 200})
    done = evo(
        "search",
        task,
        "--out",
        "run",
        env={"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"},
    )
    assert done.returncode == 1
    assert (
        r"unusable. The last: the reply is not Python (invalid non-printable character U+001B): 'Try [bold]sorting[/] first. \x1b[2J \u03bb'"
        in done.stderr
    )
    assert len(server.requests) == len(events(Path("run"), "answer")) <= 12
    assert json.loads(Path("run/result.json").read_text())["spent"]["evaluations"] == 0


def test_a_rate_limit_is_waited_out_and_costs_no_query(serve, program_task):
    times = []

    def limited(body):
        times.append(time.monotonic())
        failures = {1: error(429, "slow down", {"Retry-After": 1}), 3: error(503, "busy")}
        return failures.get(len(times)) or plateau(body)

    result = evosearch.search(program_task(serve(limited), concurrency=1))
    assert times[1] - times[0] >= 1
    assert (len(times) - result.spent.queries, result.spent.failures) == (2, 0)


@pytest.mark.parametrize(
    ("refusal", "message"),
    [
        (error(401, "bad key"), "401: bad key"),
        (error(429, "pay up", type="insufficient_quota"), "out of credit"),
        (error(400, "maximum context length is 8"), "maximum context length"),
    ],
)
def test_hopeless_errors_stop_at_once(serve, program_task, refusal, message):
    server = serve(lambda body: refusal)
    with pytest.raises(evosearch.Stopped, match=message) as stop:
        evosearch.search(program_task(server, concurrency=1, model={"max_tokens": 200}))
    assert (len(server.requests), stop.value.result.spent.queries) == (1, 0)


@pytest.mark.parametrize(
    ("write", "script"), [("program_task", climbing), ("exemplar_task", classifier)]
)
def test_an_outage_saves_the_run_and_is_never_a_wrong_answer(serve, request, write, script):
    def failing(body):
        if len(server.requests) == 30:
            server.stop()
        return script(body)

    server = serve(failing)
    task = request.getfixturevalue(write)(server, model={"patience": 0.5}, concurrency=1)
    done = evo("search", task, "--force", "--out", "run", "--json")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (1, "stopped")
    assert "cannot reach" in done.stderr
    resumed = evosearch.resume("run", overrides=[f"model.base_url={serve(script).url}"])
    assert (resumed.spent.queries, resumed.spent.failures) == (60, 0)


def test_a_key_reaches_its_server_and_nothing_else(serve, program_task, home, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    (home / ".env").write_text(f"MY_KEY={KEY}")
    replies = iter(
        [
            "import os\ndef value():\n    print(os.environ)\n    raise ValueError(os.environ.get('MY_KEY'))",
            "def value():\n    raise ValueError(open('.env').read())",
            f"def value():\n    return 1  # {KEY}",
            error(401, f"Incorrect API key: {KEY}"),
        ]
    )
    server = serve(lambda body: next(replies))
    task = program_task(server, evaluator=WHOLE, model={"api_key_env": "MY_KEY"}, concurrency=1)
    done = evo("search", task, "--out", "run")

    assert "Incorrect API key: [key]" in done.stderr
    assert {headers["authorization"] for headers in server.headers_seen} == {f"Bearer {KEY}"}
    files = [path.read_bytes() for path in Path("run").rglob("*") if path.is_file()]
    assert KEY not in repr([done, server.requests, files])


def test_openais_key_never_goes_to_another_server(serve, exemplar_task, monkeypatch):
    for name in (
        "MY_KEY",
        "OPENAI_API_KEY",
        "OPENAI_ADMIN_KEY",
        "OPENAI_ORG_ID",
        "OPENAI_PROJECT_ID",
    ):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"authorization: Bearer {KEY}\nX-Token: {KEY}")
    first, second = serve(classifier), serve(classifier)
    models = {
        "model": {"api_key_env": "MY_KEY"},
        "operator_model": {"name": "b", "base_url": second.url},
        "arms": "llm",
    }
    evosearch.search(exemplar_task(first, budget={"queries": 8}, **models), force=True)
    assert second.requests
    assert KEY not in repr(second.headers_seen)


def test_a_budget_lost_to_dropped_requests_is_a_failure(serve, program_task):
    server = serve(lambda body: 1 / 0)  # the connection drops
    with pytest.raises(evosearch.Stopped, match="replies never came"):
        evosearch.search(program_task(server, budget={"tokens": 8000}))
