"""Works out each label's probability from a tree of the labels' tokens.

The model is only asked at the points where two labels begin to differ.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress, count
from operator import ne

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evosearch.errors import TaskError
from evosearch.models.base import Message, Prompt

Tokens = Sequence[int]


def shared_length(sequences: Sequence[Tokens]) -> int:
    """How many tokens all of the sequences start with."""
    first, last = min(map(list, sequences)), max(map(list, sequences))  # these two differ soonest
    return next(compress(count(), map(ne, first, last, strict=False)), len(first))


def probes(prompt: Prompt, labels: Sequence[str]) -> list[Prompt]:
    """What to tokenize for a tree. Each label is ended, since another one may extend it."""
    if not isinstance(prompt, str):
        return [prompt, *((*prompt, Message("assistant", label)) for label in labels)]
    space = "" if prompt[-1:].isspace() else " "
    return [prompt, *(f"{prompt}{space}{label}\n" for label in labels)]


class LabelTree:
    """A label's probability is that of decoding it when only labels can be decoded."""

    def __init__(self, prompt: Tokens, *labelled: Tokens) -> None:
        """Takes the tokens of each of `probes`."""
        if shared_length([prompt, *labelled]) < len(prompt):
            raise TaskError(
                "the prompt's last token merges with the label: use format: plain, "
                "and end the template with a colon"
            )
        self._labels = [tuple(tokens[len(prompt) :]) for tokens in labelled]
        following: defaultdict[tuple[int, ...], set[int]] = defaultdict(set)
        for label in self._labels:
            for depth, token in enumerate(label):
                following[label[:depth]].add(token)
        if len(set(self._labels)) < len(self._labels):
            raise TaskError("two labels have the same tokens: rename one with data.label_names")
        # The tokens that lead to each fork, and the tokens that part there.
        self.forks = {path: sorted(nexts) for path, nexts in following.items() if len(nexts) > 1}
        self.tokens = sorted({token for nexts in self.forks.values() for token in nexts})

    def log_probs(self, logits: Sequence[ArrayLike]) -> list[list[float]]:
        """[prompt][label], from each fork's logits: [prompt][token of that fork]."""
        steps: dict[tuple[int, ...], NDArray[np.float64]] = {}
        for (path, tokens), rows in zip(self.forks.items(), logits, strict=True):
            columns = np.asarray(rows, float).T
            normalised = columns - np.logaddexp.reduce(columns)
            steps |= {(*path, t): column for t, column in zip(tokens, normalised, strict=True)}
        totals = [
            sum(steps.get(label[: depth + 1], 0.0) for depth in range(len(label)))
            for label in self._labels
        ]
        return list(np.array(totals).T.round(5).tolist())
