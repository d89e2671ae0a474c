"""What evo needs of any back end. By default: the embedded model, and a scripted server.

For another:  pytest tests/models/test_conformance.py --model '{name: NAME, base_url: "URL"}'
"""

import asyncio
import math
import re

import pytest
from ruamel.yaml import YAML

from evosearch.models.backends import load_all
from evosearch.models.base import Message, Overflow, Request, token_bound
from evosearch.task import ModelSettings
from scripted import ScriptedServer, completion, error, prompt_of

EMBEDDED = "HuggingFaceTB/SmolLM2-135M-Instruct"
COUNT = "Continue counting up to 100: 1, 2, 3, 4, 5, 6, 7, 8, 9, 10"
WORDS = ["cat", "dog", "dog house"]  # two of them share a first token
SHOTS = [*WORDS, *WORDS[::-1]]


def obedient(body):
    """A word is a token."""
    prompt = " ".join(message["content"] for message in body["messages"])
    if len(prompt.split()) > 4096:
        return error(400, "This model's maximum context length is 4096 tokens")
    text = ", ".join(map(str, range(1, 101)))
    if not prompt_of(body).startswith(COUNT):
        text = re.findall(r"Word: (.*)", body["messages"][-1]["content"])[-1]
    for stop in body.get("stop", ()):
        text = text.partition(stop)[0]
    words = text.split()[: body["max_tokens"]]
    ending = "length" if len(words) == body["max_tokens"] else "stop"
    return completion(" ".join(words), ending, len(prompt.split()), len(words))


def pytest_generate_tests(metafunc):
    ours = ["scripted", pytest.param("embedded", marks=pytest.mark.real_model)]
    given = metafunc.config.getoption("--model")
    metafunc.parametrize("model", ["given"] if given else ours, indirect=True, scope="module")


@pytest.fixture(scope="module")
def run():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture(scope="module")
def model(request, run):
    server = ScriptedServer(obedient)
    settings = {
        "scripted": {"name": "scripted", "base_url": server.url},
        "embedded": {"name": EMBEDDED, "backend": "transformers"},
        "given": YAML(typ="safe").load(request.config.getoption("--model") or ""),
    }[request.param]
    opened = load_all([ModelSettings(**{"temperature": 0} | settings)], 8)[0]
    try:
        run(opened.open())
        yield opened
    finally:
        run(opened.close())
        server.stop()


def few_shot(word, chat):
    if not chat:
        return "".join(f"Word: {shot}\nCopy: {shot}\n\n" for shot in SHOTS) + f"Word: {word}\nCopy:"
    turns = [Message("system", "Reply with the word alone.")]
    for shot in SHOTS:
        turns += [Message("user", f"Word: {shot}"), Message("assistant", shot)]
    return (*turns, Message("user", f"Word: {word}"))


def test_generation_is_cut_off_at_its_limit(model, run):
    reply = run(model.generate(Request(COUNT, 0, 8)))
    assert reply.text.strip()
    assert (reply.cut_off, reply.completion_tokens) == (True, 8)


def test_generation_ends_before_a_stop_string(model, run):
    whole = run(model.generate(Request(COUNT, 0, 16))).text.strip()
    reply = run(model.generate(Request(COUNT, 0, 16, stop=(" ",))))
    assert (reply.text.strip(), reply.cut_off) == (whole.partition(" ")[0], False)


def test_a_begun_reply_is_continued(model, run):
    if not model.continues:
        pytest.skip("evo does not begin this back end's replies")
    reply = run(model.generate(Request(COUNT, 0, 6, prefill="51, 52, 53, 54,")))
    assert reply.text.startswith("51, 52, 53, 54, 55")


def test_constrained_output_from_several_requests_at_once(model, run):
    if not model.continues:
        pytest.skip("evo does not constrain this back end's replies")

    async def ask(patterns):
        requests = (Request("Name a colour.", 0, 16, pattern=pattern) for pattern in patterns)
        return await asyncio.gather(*map(model.generate, requests))

    patterns = [r"(7|9), (1|3)", r"zebra|yak", r"[2-4]{3}"]
    for pattern, reply in zip(patterns, run(ask(patterns)), strict=True):
        assert re.fullmatch(pattern, reply.text)


@pytest.mark.parametrize("chat", [False, True], ids=["plain", "chat"])
def test_label_scores_are_a_distribution_that_follows_the_prompt(model, run, chat):
    reader = run(model.label_reader(few_shot("cat", chat), WORDS))
    for right, word in enumerate(WORDS):
        prompts = [few_shot(word, chat)]
        scores, bound = run(reader.read(prompts, reader.room)), reader.bound(prompts)
        [log_probs] = scores.log_probs
        assert log_probs.index(max(log_probs)) == right
        assert sum(map(math.exp, log_probs)) == pytest.approx(1, abs=0.01)
        assert 0 < scores.prompt_tokens <= bound.prompt_tokens
        assert scores.completion_tokens <= bound.completion_tokens


def test_a_free_form_answer(model, run):
    prompt = few_shot("dog", chat=True)
    run(model.fits(prompt))
    assert "dog" in run(model.complete(prompt, 8, ("\n",))).text.lower()


def test_overflow_is_reported_and_not_cut_in_silence(model, run):
    with pytest.raises(Overflow):
        run(model.generate(Request(COUNT + " a" * 300_000, 0, 8)))


def test_usage_counts_the_whole_prompt_even_when_it_is_cached(model, run):
    longer = COUNT + " please" * 50
    counts = [run(model.generate(Request(p, 0, 2))).prompt_tokens for p in (COUNT, longer, longer)]
    assert counts[2] == counts[1] == pytest.approx(counts[0] + 50, abs=3)
    assert counts[1] < token_bound(longer)
