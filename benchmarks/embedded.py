"""The embedded back end beside plain transformers and vLLM, on the same model, dtype and work.

Usage: python benchmarks/embedded.py LABELLED.csv [MODEL [VLLM_URL]]
"""

import asyncio
import functools
import sys
import time
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import pandas as pd
import torch
import transformers
from random_search import Vllm

from evosearch.models.backends import load_all
from evosearch.models.base import Model, Request
from evosearch.models.labels import shared_length
from evosearch.models.local.embedded import Embedded
from evosearch.models.local.hardware import fastest_dtype, keep_freed_memory
from evosearch.task import ModelSettings

SETS, SHOTS, ITEMS = 4, 8, 48
REPLIES, REPLY_TOKENS = 16, 48
Rows = list[dict[str, str]]


def prompts_of(rows: Rows, number: int) -> list[str]:
    shots = rows[number * SHOTS :][:SHOTS]
    prefix = "".join(f"Text: {row['text']}\nLabel: {row['label']}\n\n" for row in shots)
    return [f"{prefix}Text: {row['text']}\nLabel:" for row in rows[-ITEMS:]]


@functools.cache
def plain(name: str) -> tuple[Any, Any]:
    warnings.simplefilter("ignore", FutureWarning)  # for past_key_values, which all versions know
    keep_freed_memory()
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=fastest_dtype("cpu"))
    return model, transformers.AutoTokenizer.from_pretrained(name, padding_side="left")


def score_plainly(name: str, prompts: list[str]) -> None:
    """The prefix's cache is reused, item by item."""
    model, tokenizer = plain(name)
    encoded = tokenizer(prompts).input_ids
    shared = shared_length(encoded)
    with torch.inference_mode():
        cache = model(torch.tensor([encoded[0][:shared]]), logits_to_keep=1).past_key_values
        for tokens in encoded:
            model(torch.tensor([tokens[shared:]]), past_key_values=cache, logits_to_keep=1)
            cache.crop(shared - len(tokens))


def generate_plainly(name: str, prompts: list[str]) -> int:
    model, tokenizer = plain(name)
    chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
    batch = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    output = model.generate(**batch, max_new_tokens=REPLY_TOKENS, do_sample=False)
    return int((output[:, batch.input_ids.shape[1] :] != tokenizer.pad_token_id).sum())


async def generation_rate(model: Model, prompts: list[str]) -> float:
    await model.open()
    await model.generate(Request("Hello", 0, 2))
    began = time.perf_counter()
    replies = await asyncio.gather(*(model.generate(Request(p, 0, REPLY_TOKENS)) for p in prompts))
    seconds = time.perf_counter() - began
    await model.close()
    return sum(reply.completion_tokens for reply in replies) / seconds


def report(what: str, rates: dict[str, float]) -> None:
    ours = rates.pop("evo")
    peers = (f"{name} {rate:.1f} (ratio {ours / rate:.2f})" for name, rate in rates.items())
    print(f"{what}: evo {ours:.1f},", ", ".join(peers))


async def main(data: str, name: str = "HuggingFaceTB/SmolLM2-135M-Instruct", url: str = "") -> None:
    rows = pd.read_csv(data).to_dict("records")
    labels = sorted({row["label"] for row in rows})
    ours = Embedded(ModelSettings(name=name, temperature=0))
    reader = await ours.label_reader("Label:", labels)
    # In one process, the two would slow each other's threads.
    theirs = ProcessPoolExecutor(1, get_context("spawn"))
    run = functools.partial(asyncio.get_running_loop().run_in_executor, theirs)
    scorers = {
        "evo": functools.partial(reader.read, room=0),
        "transformers": functools.partial(run, score_plainly, name),
    }
    if url:
        scorers["vLLM"] = functools.partial(asyncio.to_thread, Vllm(url, name, labels).log_probs)

    seconds: Counter[str] = Counter()
    for number in range(SETS + 1):
        for scorer, score in scorers.items():
            await asyncio.sleep(3 * (scorer == "evo"))  # vLLM spins for 2 s after its last request
            began = time.perf_counter()
            await score(prompts_of(rows, number))
            seconds[scorer] += (time.perf_counter() - began) * (number > 0)  # the first warms up
    report("Items a second", {scorer: SETS * ITEMS / total for scorer, total in seconds.items()})

    # As in a search: a shared instruction, and then something of each prompt's own.
    instruction = f"Write a long story in the style of this one: {rows[0]['text']}\nIt is about: "
    prompts = [instruction + row["text"] for row in rows[1 : REPLIES + 1]]
    await asyncio.sleep(3)
    rates = {"evo": await generation_rate(ours, prompts)}
    began = time.perf_counter()
    tokens = await run(generate_plainly, name, prompts)
    rates["transformers"] = tokens / (time.perf_counter() - began)
    if url:
        served = load_all([ModelSettings(name=name, base_url=url, temperature=0)], REPLIES)[0]
        rates["vLLM"] = await generation_rate(served, prompts)
    report("Tokens a second", rates)
    theirs.shutdown()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
