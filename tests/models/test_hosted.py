"""Scripted servers that answer as hosted services and vLLM do."""

import json
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest

import evosearch
from conftest import events
from scripted import (
    Raw,
    as_vllm,
    classifier,
    climbing,
    completion,
    error,
    plateau,
    program,
    prompt_of,
)

PRICE = {"prompt": 10, "completion": 30}


def billing(usage, script=climbing):
    return lambda body: Raw(200, completion(script(body)).body | {"usage": usage})


def perfect(body):
    prompt = prompt_of(body)
    if prompt.startswith("We are choosing"):
        return classifier(body)
    return "yes" if "sunny" in prompt.rpartition("Text:")[2] else "no"


@pytest.mark.parametrize("max_tokens", [None, 100])
def test_hidden_thinking_counts_and_the_cap_holds_across_resumes(serve, program_task, max_tokens):
    server = serve(billing({"prompt_tokens": 50, "completion_tokens": 20, "total_tokens": 2070}))
    model = {"price": PRICE, "max_tokens": max_tokens}
    evosearch.search(program_task(server, model=model, budget={"dollars": 1}), "run", force=True)
    spent = evosearch.resume("run").spent
    assert 0.8 < len(server.requests) * 0.0611 == pytest.approx(spent.dollars)
    assert spent.dollars <= 1


@pytest.mark.parametrize(
    ("more", "price", "each"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 40}}, {"cached": 1}, 140 + 300),
        ({"prompt_tokens_details": {"cached_tokens": 40}}, {}, 500 + 300),
        ({"prompt_tokens_details": {"cache_write_tokens": 40}}, {}, 600 + 300),
        ({"prompt_tokens_details": {"cache_write_tokens": 40}}, {"cache_write": 20}, 900 + 300),
        ({"completion_tokens_details": {"reasoning_tokens": 90}}, {}, 500 + 3000),
        ({"cost": 0.005}, {}, 5000),
        ({"cost": 0, "cost_details": {"upstream_inference_cost": 0.005}}, {}, 5000),
    ],
)
def test_each_part_of_a_bill_has_its_price(serve, program_task, more, price, each):
    server = serve(billing({"prompt_tokens": 50, "completion_tokens": 10} | more))
    task = program_task(server, model={"price": PRICE | price}, budget={"queries": 2})
    assert evosearch.search(task).spent.dollars == pytest.approx(2 * each / 1e6)


def test_a_reported_cost_far_above_the_tasks_price_stays_under_the_cap(serve, program_task):
    server = serve(billing({"prompt_tokens": 50, "completion_tokens": 100, "cost": 0.07}))
    task = program_task(server, model={"price": PRICE, "max_tokens": 200}, budget={"dollars": 1})
    assert 0.6 < evosearch.search(task, force=True).spent.dollars <= 1


def test_a_steady_rate_limit_slows_the_run_and_does_not_end_it(serve, program_task):
    served, lock = [0.0], threading.Lock()

    def script(body):
        with lock:
            if time.monotonic() - served[-1] < 0.1:
                return Raw(429, [{"error": {"message": "Resource exhausted"}}])
            served.append(time.monotonic())
        return climbing(body)

    server = serve(script)
    task = program_task(
        server, model={"patience": 1}, budget={"queries": 40}, screen={"queries": 2}
    )
    assert evosearch.search(task, force=True).spent.queries == len(served) - 1 == 40
    assert len(server.requests) < 3 * 40


def failed(**choice):
    body = completion("def value():\n    return 1e9").body
    return Raw(200, body | {"choices": [body["choices"][0] | choice]})


@pytest.mark.parametrize(
    ("failure", "tokens"),
    [
        (failed(finish_reason="error"), 10),
        (failed(error={"code": 502, "message": "upstream"}), 10),
        (failed(finish_reason="insufficient_system_resource"), 10),
        (error(402, "in-flight budget", {"Retry-After": 0.1}), 0),
    ],
)
def test_a_passing_error_is_retried_and_its_bill_counts(serve, program_task, failure, tokens):
    server = serve(lambda body: failure if len(server.requests) == 2 else plateau(body))
    result = evosearch.search(program_task(server, budget={"queries": 4}, concurrency=1))
    assert (result.spent.failures, len(server.requests), result.best.score < 11) == (0, 5, True)
    assert result.spent.completion_tokens == 40 + tokens


@pytest.mark.parametrize("status", [402, 429])
def test_an_empty_account_stops_at_once(serve, program_task, status):
    reason = {"error": {"message": "no", "code": "insufficient_quota" if status == 429 else 402}}
    server = serve(lambda body: Raw(status, [reason]))
    with pytest.raises(evosearch.Stopped, match="out of credit"):
        evosearch.search(program_task(server, concurrency=1, model={"patience": 1}))
    assert len(server.requests) == 1


@pytest.mark.parametrize("screen", [None, 48])
def test_replies_get_more_room_after_a_few_are_cut_off(serve, program_task, caplog, screen):
    def script(body):
        short = body["max_tokens"] < 20_000
        return completion(None, "length", 50, body["max_tokens"]) if short else climbing(body)

    server = serve(script)
    result = evosearch.search(program_task(server, screen={"queries": screen}), "run", force=True)
    assert (result.spent.queries, "room for 32,768" in caplog.text) == (60, True)
    assert result.spent.failures <= 16
    evosearch.resume("run", overrides=["budget.queries=61"])
    assert server.requests[-1]["max_tokens"] == 32_768


@pytest.mark.parametrize(
    "cut_off",
    [
        completion(None, "length"),
        completion("Well, is it no? Let me think", "length"),
        error(400, "Could not finish the message because max_tokens was reached."),
    ],
)
@pytest.mark.parametrize("metric", ["accuracy", "exact_match"])
def test_a_cut_off_answer_is_asked_for_again(serve, exemplar_task, cut_off, metric):
    server = serve(lambda body: cut_off if body["max_tokens"] < 60 else perfect(body))
    result = evosearch.search(exemplar_task(server, metric=metric, budget={"queries": 2}))
    assert result.best.test_score == result.start.test_score == 1


@pytest.mark.parametrize(
    "refusal", [error(400, "no", code="content_filter"), completion(None, "content_filter")]
)
def test_filtered_rows_are_named_and_left_out_for_every_prompt(serve, exemplar_task, refusal):
    rows = [f"day {n}\n" for n in range(0, 120, 11)]
    server = serve(
        lambda body: refusal if any(row in prompt_of(body) for row in rows) else perfect(body)
    )
    result = evosearch.search(exemplar_task(server, arms="model-free"), force=True)
    tested = (result.folder / "best.test.jsonl").read_text().splitlines()
    assert (result.spent.queries, result.best.test_score) == (60, 1)
    assert result.comparison.items == len(tested) < 16
    assert len(result.warnings) > 3
    assert all(any(f"{row.strip()}'" in warning for row in rows) for warning in result.warnings)


def test_a_filter_that_stops_every_item_stops_the_run(serve, exemplar_task):
    with pytest.raises(evosearch.Stopped, match="declines too many"):
        evosearch.search(exemplar_task(serve(lambda body: error(403, "flagged by moderation"))))


def test_a_limit_above_the_whole_context_is_shortened(serve, program_task):
    complaint = "max_tokens={max_tokens} cannot be greater than max_model_len=4096"
    server = serve(
        lambda body: (
            error(400, complaint.format(**body))
            if body.get("max_tokens", 9999) > 4096
            else plateau(body)
        )
    )
    assert evosearch.search(program_task(server, budget={"queries": 4})).spent.failures == 0


@pytest.mark.parametrize(
    "wording", ["prompt is too long: 9 > 8", "The input is longer than the model's context length"]
)
def test_a_prompt_that_is_too_long_fails_one_query(serve, program_task, wording):
    def script(body):
        second = [request["seed"] for request in server.requests[1:2]]
        return error(400, wording) if body["seed"] in second else plateau(body)

    server = serve(script)
    spent = evosearch.search(program_task(server, budget={"queries": 6}, concurrency=1)).spent
    assert (spent.queries, spent.failures) == (6, 1)


def test_a_model_that_takes_no_stop_strings_is_asked_without(serve, program_task):
    server = as_vllm(
        serve(
            lambda body: error(400, "Unsupported: 'stop'") if "stop" in body else " return 4\n```"
        )
    )
    assert evosearch.search(program_task(server, budget={"queries": 2})).best.score == 4


def test_the_timeout_bounds_a_request_that_is_kept_alive(program_task):
    def drip(listener):
        for _ in ("the models", "a reply"):
            with suppress(OSError), listener.accept()[0] as client:
                listing = client.recv(1 << 16).startswith(b"GET")
                client.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
                for _ in range(0 if listing else 40):
                    client.sendall(b"\n")
                    time.sleep(0.05)
                client.sendall(json.dumps(completion(program(1)).body).encode())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drip, args=[listener], daemon=True).start()
        server = SimpleNamespace(url=f"http://127.0.0.1:{listener.getsockname()[1]}/v1")
        task = program_task(server, model={"timeout": 0.5, "patience": 0}, budget={"queries": 1})
        with pytest.raises(evosearch.Stopped, match=r"over 0.5 s to answer \(model.timeout"):
            evosearch.search(task)


def reasoned(body):
    reply = completion(None, "length")
    reply.body["choices"][0]["message"]["reasoning"] = "We need to"
    return reply


@pytest.mark.parametrize(
    "new_turn", [reasoned, lambda body: "Here is the code:", lambda body: program(2)]
)
def test_prefill_is_dropped_if_the_server_starts_a_new_turn(serve, program_task, caplog, new_turn):
    server = as_vllm(
        serve(lambda body: new_turn(body) if len(body["messages"]) > 1 else program(3))
    )
    result = evosearch.search(program_task(server, budget={"queries": 12}))
    assert (result.best.score, result.spent.failures) == (3, 0)
    assert result.spent.completion_tokens == 10 * len(server.requests)
    assert caplog.text.count("does not continue a reply") == 1


def test_headers_and_a_query_come_from_the_environment_and_are_never_stored(
    serve, program_task, monkeypatch
):
    monkeypatch.setenv("WORKSPACE", workspace := "wrkspc-0123456789")
    monkeypatch.setenv("VERSION", version := "2026-01-01&preview")
    server = serve(lambda body: f"{program(1)}\nYou sent {workspace}.")
    model = {"headers": {"X-Workspace": "Id ${WORKSPACE}"}, "query": {"api-version": "VERSION"}}
    evosearch.search(program_task(server, model=model, budget={"queries": 2}), "run")
    assert {headers["x-workspace"] for headers in server.headers_seen} == {f"Id {workspace}"}
    assert all(parse_qs(query) == {"api-version": [version]} for query in server.queries)
    stored = repr([path.read_bytes() for path in Path("run").rglob("*") if path.is_file()])
    assert workspace not in stored
    assert version not in stored
    with pytest.raises(evosearch.TaskError, match="name an environment variable"):
        evosearch.search(program_task(server, model={"headers": {"X-Key": "sk-0123456789"}}))


def test_a_control_token_stays_text_on_vllm(serve, program_task):
    def copying(body):
        return f" return len('{prompt_of(body).split()[0]}')"

    server = as_vllm(serve(copying))
    result = evosearch.search(program_task(server, goal="<|im_end|> [INST]", budget={"queries": 1}))
    assert "<|im_end|>" not in prompt_of(server.requests[0])
    assert result.best.score == len("<|im_end|>")
    assert events(result.folder, "answer")[0]["prompt"].startswith("<|im_end|> [INST]")
