"""Labels as a tree of tokens, so that only the points where they part need the model."""

import os
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from evosearch.errors import TaskError

Tokens = Sequence[int]


def shared_length(sequences: Sequence[Tokens]) -> int:
    """How many tokens all of the sequences start with."""
    return len(os.path.commonprefix(sequences))  # type: ignore[arg-type]  # noqa: RUF071


def probes(prompt: str, labels: Sequence[str]) -> list[str]:
    """The texts to tokenize for a tree. The newline ends a label that another one extends."""
    return [prompt, *(f"{prompt}{label}\n" for label in labels)]


class LabelTree:
    """A label's probability is that of decoding it when only labels can be decoded."""

    def __init__(self, prompt: Tokens, *labelled: Tokens) -> None:
        """Takes the tokens of each of `probes`."""
        if shared_length([prompt, *labelled]) < len(prompt):
            raise TaskError("the prompt's last token merges with the label: end it with a colon")
        self._labels = [tuple(tokens[len(prompt) :]) for tokens in labelled]
        following: defaultdict[tuple[int, ...], set[int]] = defaultdict(set)
        for label in self._labels:
            for depth, token in enumerate(label):
                following[label[:depth]].add(token)
        # The tokens that lead to each fork, and the tokens that part there.
        self.forks = {path: sorted(nexts) for path, nexts in following.items() if len(nexts) > 1}
        self.tokens = sorted({token for nexts in self.forks.values() for token in nexts})

    def log_probs(self, logits: Sequence[ArrayLike]) -> list[float]:
        """Each label's log-probability, from the logits of each fork's tokens."""
        steps: dict[tuple[int, ...], float] = {}
        for (path, tokens), row in zip(self.forks.items(), logits, strict=True):
            normalised = np.asarray(row, float) - np.logaddexp.reduce(np.asarray(row, float))
            steps |= {(*path, t): float(p) for t, p in zip(tokens, normalised, strict=True)}
        return [
            sum(steps.get(label[: depth + 1], 0.0) for depth in range(len(label)))
            for label in self._labels
        ]
