"""The peer for exemplar selection: random search as DSPy does it, on a vLLM server."""

import time
from collections.abc import Callable, Sequence
from random import Random

import numpy as np
import openai
import transformers
from numpy.typing import NDArray

SETS, ITEMS = 32, 256


class Vllm:
    """Scores labels by their first tokens, in one request that the prefix cache serves."""

    def __init__(self, url: str, name: str, labels: Sequence[str]) -> None:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self._tokens = [tokenizer.encode(f" {label}")[0] for label in labels]
        assert len(set(self._tokens)) == len(labels), "two labels share their first token"
        self._client = openai.OpenAI(base_url=url, api_key="none")
        self._name = name
        self.seconds = 0.0

    def log_probs(self, prompts: list[str]) -> NDArray[np.float64]:
        began = time.perf_counter()
        reply = self._client.completions.create(
            model=self._name,
            prompt=prompts,
            max_tokens=1,
            temperature=0,
            logprobs=1,
            extra_body={"logprob_token_ids": self._tokens, "return_tokens_as_token_ids": True},
        )
        self.seconds += time.perf_counter() - began
        choices = sorted(reply.choices, key=lambda choice: choice.index)
        tops = [choice.logprobs.top_logprobs[0] for choice in choices]
        return np.array([[top[f"token_id:{token}"] for token in self._tokens] for top in tops])


def random_search(
    server: Vllm,
    prompts_of: Callable[[list[int]], list[str]],
    truth: Sequence[int],
    candidates: int,
    shots: int,
    seed: int,
) -> list[int]:
    """The most accurate of `SETS` random sets, each scored on every item."""
    rng = Random(seed)
    sets = [rng.sample(range(candidates), shots) for _ in range(SETS)]
    return max(sets, key=lambda s: np.mean(server.log_probs(prompts_of(s)).argmax(axis=1) == truth))
