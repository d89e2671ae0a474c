"""The embedded back end beside plain transformers, on the same model, dtype and work.

Usage: python benchmarks/embedded.py LABELLED.csv [MODEL]
"""

import asyncio
import csv
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers

from evosearch.models.base import Request
from evosearch.models.embedded import Embedded
from evosearch.models.hardware import fastest_dtype
from evosearch.models.labels import shared_length
from evosearch.task import ModelSettings

SETS, SHOTS, ITEMS = 4, 8, 48
REPLIES, REPLY_TOKENS = 16, 48
Rows = list[dict[str, str]]


def prompts_of(rows: Rows, number: int) -> list[str]:
    shots = rows[number * SHOTS :][:SHOTS]
    prefix = "".join(f"Text: {row['text']}\nLabel: {row['label']}\n\n" for row in shots)
    return [f"{prefix}Text: {row['text']}\nLabel:" for row in rows[-ITEMS:]]


@torch.inference_mode()
def score_plainly(model: Any, tokenizer: Any, prompts: list[str]) -> None:
    """The prefix's cache is reused, item by item."""
    encoded = tokenizer(prompts).input_ids
    shared = shared_length(encoded)
    cache = model(torch.tensor([encoded[0][:shared]]), logits_to_keep=1).past_key_values
    for tokens in encoded:
        model(torch.tensor([tokens[shared:]]), past_key_values=cache, logits_to_keep=1)
        cache.crop(shared - len(tokens))


def generate_plainly(model: Any, tokenizer: Any, prompts: list[str]) -> int:
    chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
    batch = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    output = model.generate(**batch, max_new_tokens=REPLY_TOKENS, do_sample=False)
    return int((output[:, batch.input_ids.shape[1] :] != tokenizer.pad_token_id).sum())


def report(what: str, ours: float, theirs: float) -> None:
    print(f"{what:16} evo {ours:6.1f}  transformers {theirs:6.1f}  ratio {ours / theirs:.2f}")


async def main(data: str, name: str = "HuggingFaceTB/SmolLM2-135M-Instruct") -> None:
    warnings.simplefilter("ignore", FutureWarning)  # for past_key_values, which all versions know
    rows = list(csv.DictReader(Path(data).read_text("utf-8").splitlines()))
    ours = Embedded(ModelSettings(name=name, temperature=0))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    theirs = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=fastest_dtype("cpu"))
    await ours.learn_labels("Label:", sorted({f" {row['label']}" for row in rows}))

    seconds = []
    for number in range(SETS + 1):
        prompts, began = prompts_of(rows, number), time.perf_counter()
        await ours.score(prompts)
        between = time.perf_counter()
        score_plainly(theirs, tokenizer, prompts)
        seconds.append((between - began, time.perf_counter() - between))
    timed = zip(*seconds[1:], strict=True)  # the first set warms both up
    report("items a second", *(SETS * ITEMS / sum(column) for column in timed))

    # As in a search: a shared instruction, and then something of each prompt's own.
    instruction = f"Write a long story in the style of this one: {rows[0]['text']}\nIt is about: "
    prompts = [instruction + row["text"] for row in rows[1 : REPLIES + 1]]
    began = time.perf_counter()
    replies = await asyncio.gather(*(ours.generate(Request(p, 0, REPLY_TOKENS)) for p in prompts))
    between = time.perf_counter()
    tokens = generate_plainly(theirs, tokenizer, prompts)
    rate = sum(reply.completion_tokens for reply in replies) / (between - began)
    report("tokens a second", rate, tokens / (time.perf_counter() - between))
    await ours.close()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
