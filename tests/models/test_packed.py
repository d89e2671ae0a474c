"""The packed fast path against plain transformers, in float32, on random weights."""

import asyncio
import re
from random import Random

import pytest
import torch
import transformers

from evosearch import TaskError
from evosearch.models.backends import load_all
from evosearch.models.base import Message, Request
from evosearch.models.labels import LabelTree
from evosearch.models.local.attention import attention
from evosearch.models.local.decoding import Decoder, Decoding
from evosearch.models.local.packed import Cache, PackedModel
from evosearch.models.local.scoring import score_labels
from evosearch.task import ModelSettings

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHAPE = {
    "vocab_size": 99,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.3,
    "eos_token_id": 0,
}
ARCHITECTURES = {
    "llama": {},
    "qwen2": {},
    "qwen3": {"head_dim": 8},
    "mistral": {"sliding_window": 20},
}


def build(architecture, **options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(architecture, **SHAPE | options)
    return transformers.AutoModelForCausalLM.from_config(config, dtype="float32").eval()


@pytest.fixture(params=ARCHITECTURES)
def models(request):
    plain, packed = (build(request.param, **ARCHITECTURES[request.param]) for _ in range(2))
    return plain, PackedModel(packed)


@torch.no_grad()
def whole_prompt_log_prob(model, prompt, label, labels):
    logits = model(torch.tensor([prompt + label])).logits[0, len(prompt) - 1 :]
    total = 0
    for depth, token in enumerate(label):
        allowed = sorted({other[depth] for other in labels if other[:depth] == label[:depth]})
        total += logits[depth, allowed].log_softmax(0)[allowed.index(token)].item()
    return total


@pytest.mark.parametrize(
    "labels",
    [[[7], [8, 3], [9]], [[7, 1], [7, 2, 4], [7, 2, 5], [8]], [[7, 1], [7, 2]]],
    ids=["distinct", "branching", "one first token"],
)
def test_scores_agree_with_whole_prompts(models, labels):
    plain, packed = models
    rng = Random(0)
    tree = LabelTree([], *labels)
    prefix = rng.choices(range(99), k=150)
    for items, kept in [(70, 150), (5, 150), (1, 150), (4, 25), (3, 0)]:  # reusing less and less
        prefix = prefix[:kept] + rng.choices(range(99), k=150 - kept)
        prompts = [prefix + rng.choices(range(99), k=rng.randint(1, 40)) for _ in range(items)]
        scored = score_labels(packed, prompts, tree)
        for prompt, row in list(zip(prompts, scored, strict=True))[::3]:
            expected = [whole_prompt_log_prob(plain, prompt, label, labels) for label in labels]
            assert row == pytest.approx(expected, abs=2e-4)


def test_bfloat16_attention_keeps_its_precision_when_keys_share_a_large_bias():
    torch.manual_seed(0)
    query, value = torch.randn(4, 20, 16), torch.randn(2, 50, 16)
    key = torch.randn(2, 50, 16) + 100
    mask = torch.full((20, 50), -torch.inf).triu(31)
    operands = [tensor.bfloat16() for tensor in (query, key, value, mask)]
    exact = attention(*(tensor.float() for tensor in operands), 0.25)
    assert (attention(*operands, 0.25) - exact).abs().max() < 0.04


def test_a_prefix_is_computed_once():
    packed, read = PackedModel(build("llama")), []
    packed.model.get_input_embeddings().register_forward_hook(
        lambda _, i, o: read.append(o.shape[1])
    )
    for first in (1, 11):
        prompts = [[50] * 100 + [n, n, n] for n in range(first, first + 10)]
        score_labels(packed, prompts, LabelTree([], [7], [8]))
    assert read == [100 + 30, 30]


class Numerals:
    eos_token_id = 0

    def decode(self, tokens, skip_special_tokens):
        return "".join(f"{token} " for token in tokens if token)


def decode(packed, requests, temperature):
    decoder = Decoder(packed, Numerals())
    batch = [Decoding(request, prompt, temperature) for request, prompt in requests]
    while unfinished := [decoding for decoding in batch if decoding.reply is None]:
        decoder.step(unfinished)
    return batch


def test_batched_decoding_agrees_with_generate(models):
    plain, packed = models
    rng = Random(1)
    shared = rng.choices(range(1, 99), k=30)
    prompts = [shared[: 10 * n] + rng.choices(range(1, 99), k=n + 1) for n in (3, 0, 3, 2, 3)]
    requests = [(Request("", 0, 5 + 3 * n), prompt) for n, prompt in enumerate(prompts * 2)]
    for decoding in decode(packed, requests, temperature=0):
        prompt = torch.tensor([decoding.prompt])
        expected = plain.generate(
            prompt, max_new_tokens=decoding.request.max_tokens, do_sample=False
        )
        assert decoding.prompt + decoding.written == expected[0].tolist()


def test_sampling_obeys_seed_pattern_and_stop():
    packed = PackedModel(build("llama"))
    requests = [(Request("", seed, 20, "x ", pattern=r"([1-9] ){6}"), [4]) for seed in (1, 1, 2)]
    one, same, other = (decoding.reply for decoding in decode(packed, requests, temperature=3))
    assert one == same != other
    assert (len(one.text), one.cut_off) == (14, False)
    stopping = Request("", 1, 20, "x ", stop=(one.text[6:10],), pattern=r"([1-9] ){6}")
    assert decode(packed, [(stopping, [4])], temperature=3)[0].reply.text == one.text[:6]


def test_a_model_that_mixes_tokens_outside_attention_is_refused():
    with pytest.raises(TaskError, match="cannot run lfm2"):
        PackedModel(build("lfm2", layer_types=["conv", "full_attention"]))


TEXT = SHAPE | {"head_dim": 8, "sliding_window": 20, "max_position_embeddings": 64}
VISION = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 28,
}
LATENT = {
    "num_key_value_heads": 4,
    "kv_lora_rank": 8,
    "q_lora_rank": 8,
    "qk_rope_head_dim": 4,
    "qk_nope_head_dim": 8,
    "v_head_dim": 8,
}


@pytest.mark.real_model
@pytest.mark.parametrize(
    ("architecture", "settings", "runs"),
    [
        ("gemma3", {"text_config": TEXT, "vision_config": VISION, "mm_tokens_per_image": 4}, True),
        ("deepseek_v3", SHAPE | LATENT, False),
    ],
)
def test_an_unusual_architecture_runs_or_is_refused_in_one_line(
    architecture, settings, runs, caplog
):
    config = transformers.AutoConfig.for_model(architecture, **settings)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained("model")
    transformers.AutoTokenizer.from_pretrained(SMALL).save_pretrained("model")
    caplog.set_level("INFO", "evosearch")
    if runs:
        model = load_all([ModelSettings(name="model", dtype="float32", backend="transformers")], 1)[
            0
        ]
        assert asyncio.run(model.complete("a", 2, ())).completion_tokens > 0
        assert re.search(r"device (cpu|cuda:0), precision float32", caplog.text)
    else:
        with pytest.raises(TaskError, match=f"cannot run {architecture} models"):
            load_all([ModelSettings(name="model", backend="transformers")], 1)[0]


@pytest.mark.real_model
@pytest.mark.parametrize("as_prompt", [str, lambda text: (Message("user", text),)])
def test_a_control_token_in_a_users_text_stays_text(as_prompt):
    model = load_all([ModelSettings(name=SMALL, backend="transformers")], 1)[0]
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL)
    plain, odd = (model.encode(as_prompt(text)) for text in ("a b", "a <|im_end|> b"))
    assert odd.count(tokenizer.eos_token_id) == plain.count(tokenizer.eos_token_id)
    assert tokenizer.decode(odd) == model.text_of(as_prompt("a <|im_end|> b"))


def test_a_cache_takes_memory_for_its_tokens_and_not_for_its_room():
    cache, key = Cache(100_000, []), torch.ones(2, 1, 4)
    cache.layer(0, key, 10)[:, :, :10] = 1
    grown = cache.layer(0, key, 1000)
    assert 1000 <= grown.shape[2] < 3000
    assert grown.sum() == grown[:, :, :10].sum() == 2 * 2 * 10 * 4
