"""The OpenAI-compatible back end, against a scripted server."""

import asyncio
import math

import pytest

import evosearch
from evosearch.models.backends import load_all
from evosearch.models.base import Message
from evosearch.task import ModelSettings
from scripted import Raw, as_vllm, classifier, completion, error, plateau, prompt_of, with_log_probs


def score(server, labels, prompt="Label:"):
    async def run():
        model = load_all([ModelSettings(name="scripted", base_url=server.url)], 1)[0]
        await model.open()
        reader = await model.label_reader(prompt, labels)
        scores = await reader.read([prompt] * min(reader.batch, 2), reader.room)
        await model.close()
        return reader.method, scores.log_probs[-1]

    return asyncio.run(run())


@pytest.mark.parametrize("prompt", ["Label:", (Message("user", "Which?"),)])
def test_vllm_scores_labels_that_share_tokens(serve, prompt):
    method, log_probs = score(as_vllm(serve(None)), ["aa", "ab", "b"], prompt)
    likelier = 1 / (1 + math.exp(-0.1))
    assert method == "label log-probabilities"
    assert list(map(math.exp, log_probs)) == pytest.approx(
        [likelier**2, likelier * (1 - likelier), 1 - likelier], abs=1e-4
    )


def test_vllm_scores_more_label_tokens_than_one_request_takes(serve):
    method, log_probs = score(as_vllm(serve(None)), [chr(0x4E00 + n) for n in range(300)])
    assert method == "label log-probabilities"
    assert sum(map(math.exp, log_probs)) == pytest.approx(1, abs=1e-4)
    assert log_probs[0] - log_probs[299] == pytest.approx(29.9, abs=1e-4)


def test_llama_cpp_scores_labels_from_the_tokens_that_it_lists(serve):
    tops = [
        {"id": ord(token), "logprob": value} for token, value in [("a", -1), ("b", -2), ("x", -9)]
    ]
    choice = {"logprobs": {"content": [{"top_logprobs": tops}]}}
    server = serve(None)
    server.routes |= {
        "/v1/models": lambda body: Raw(200, {"data": [{"id": "m.gguf", "owned_by": "llamacpp"}]}),
        "/tokenize": lambda body: Raw(200, {"tokens": list(map(ord, body["content"]))}),
        "/v1/completions": lambda body: Raw(200, {"choices": [choice]}),
    }
    method, (a, b, unlisted) = score(server, ["a", "b", "c"])
    assert method == "label log-probabilities"
    assert (a - b, a - unlisted) == pytest.approx((1, 8), abs=1e-4)


def test_vllm_behind_a_proxy_that_hides_its_tokenizer(serve, exemplar_task):
    server = as_vllm(serve(classifier))
    del server.routes["/tokenize"]
    result = evosearch.search(exemplar_task(server, budget={"queries": 2}), screen_only=True)
    assert result.comparison.scoring == "generated labels"


LABELS = ["card", "card arrival", "cash", "体育", "c++"]


@pytest.mark.parametrize(
    ("said", "chosen"),
    [
        ("Card arrival, not card.", 1),
        ("<think>cash?</think>**card**", 0),
        ("Label:cash", 2),
        ("答案是体育。", 3),
        ("C++", 4),
        ("discarded", None),
    ],
)
def test_without_label_logits_the_label_is_generated(serve, said, chosen):
    server = as_vllm(serve(lambda body: said), label_logits=False)
    method, log_probs = score(server, LABELS)
    assert method == "generated labels"
    assert [value == 0 for value in log_probs] == [index == chosen for index in range(5)]


def test_a_chat_server_says_how_near_the_other_labels_came(serve):
    tops = [(" Sp", -0.5), ("sports", -1), (" Bus", -1.5), ("The", -2), ("x", -9)]
    tokens = [("So", [("So", -0.1), ("World", -3)]), (" Sp", tops), ("orts", [("orts", 0)])]
    server = serve(lambda body: with_log_probs(tokens))
    method, (business, sports, world) = score(server, ["Business", "Sports", "World"])
    assert "top log-probabilities" in method
    assert (sports - business, sports - world) == pytest.approx((1, 8.5), abs=1e-4)


def test_a_server_that_refuses_log_probabilities_is_asked_without(serve):
    server = serve(lambda body: error(403, "not allowed") if "logprobs" in body else "cash")
    assert score(server, LABELS) == ("generated labels", [-20, -20, 0, -20, -20])


def test_vllm_continues_a_reply_that_we_begin(serve, program_task):
    server = as_vllm(serve(lambda body: "\n    return 4"))
    assert evosearch.search(program_task(server)).best.score == 4
    body = server.requests[0]
    assert body["messages"][1] == {"role": "assistant", "content": "```python\ndef value():"}
    assert (body["continue_final_message"], body["add_generation_prompt"]) == (True, False)
    assert "\n```" in body["stop"]
    assert len(body["stop"]) <= 4
    assert "seed" not in body
    evosearch.search(program_task(server, concurrency=1))
    assert "seed" in server.requests[-1]


def test_other_servers_get_only_standard_fields_and_a_seed_for_each_query(serve, program_task):
    server = serve(plateau)
    evosearch.search(program_task(server, model={"extra_body": {"top_k": 5}}))
    fields = {"model", "messages", "max_tokens", "temperature", "seed", "top_k"}
    assert all(set(body) == fields and body["top_k"] == 5 for body in server.requests)
    assert len({body["seed"] for body in server.requests}) == len(server.requests)


def test_a_model_that_vllm_does_not_serve_is_named(serve, program_task):
    with pytest.raises(evosearch.TaskError, match="serves scripted, not other"):
        evosearch.search(program_task(as_vllm(serve(plateau)), model={"name": "other"}))


def test_rejected_fields_are_dropped_once_and_remembered(serve, program_task, caplog):
    def fussy(body):
        for field in ("max_tokens", "temperature", "seed"):
            if field in body:
                return error(400, f"Unsupported parameter: '{field}'.", param=field)
        assert body["max_completion_tokens"]
        return "def value():\n    return 1"

    server = serve(fussy)
    result = evosearch.search(program_task(server, concurrency=1))
    assert len(server.requests) == result.spent.queries + 3
    assert len(caplog.records) == 3


@pytest.mark.parametrize(
    "empty",
    [
        completion(None),
        Raw(200, completion("").body | {"choices": [None]}),
        Raw(200, {"choices": [], "usage": completion("").body["usage"]}),
    ],
)
def test_an_empty_reply_is_a_query_and_its_tokens_count(serve, program_task, empty):
    result = evosearch.search(program_task(serve(lambda body: empty), budget={"queries": 4}))
    assert (result.spent.queries, result.spent.failures, result.spent.evaluations) == (4, 4, 0)
    assert result.spent.completion_tokens == 40


@pytest.mark.parametrize(
    "complaint", ["max_tokens is too large: at most 3000", "maximum context length is 3000"]
)
def test_a_reply_too_long_for_the_server_is_shortened(serve, program_task, complaint):
    server = serve(
        lambda body: error(400, complaint) if body["max_tokens"] > 3000 else plateau(body)
    )
    assert evosearch.search(program_task(server)).spent.failures == 0
    assert server.requests[-1]["max_tokens"] == 2048


def test_a_filtered_prompt_fails_only_its_query(serve, program_task):
    def script(body):
        return (
            error(400, "no", code="content_filter")
            if "scores" in prompt_of(body)
            else plateau(body)
        )

    spent = evosearch.search(program_task(serve(script))).spent
    assert spent.failures == spent.queries - spent.by_operator["generation"] > 0


def test_content_may_come_in_parts(serve, program_task):
    parts = [{"type": "text", "text": "def value():"}, {"type": "text", "text": " return 3"}]
    assert evosearch.search(program_task(serve(lambda body: completion(parts)))).best.score == 3


def test_a_model_that_never_names_a_label_stops_the_run(serve, exemplar_task):
    server = serve(lambda body: "I cannot say.")
    with pytest.raises(evosearch.Stopped, match="The last: 'I cannot say"):
        evosearch.search(exemplar_task(server))
    assert len(server.requests) < 100
