"""The main case of arXiv 2606.29119, in small: which few weights should adapt to a new task?

A mask is a sorted list of the weights' indices. Its score is the loss after tuning those.
"""

from functools import cached_property
from random import Random

import torch
from pydantic import Field
from torch import Tensor

from evosearch.plugins import Plugin, baseline, operator

INPUTS, HIDDEN, CLASSES = 16, 32, 4
WEIGHTS = HIDDEN * (INPUTS + CLASSES)
Mask = list[int]
Data = tuple[Tensor, Tensor]


def loss(weights: Tensor, inputs: Tensor, labels: Tensor) -> Tensor:
    first, second = weights.split([HIDDEN * INPUTS, HIDDEN * CLASSES])
    logits = torch.tanh(inputs @ first.view(INPUTS, -1)) @ second.view(HIDDEN, -1)
    return torch.nn.functional.cross_entropy(logits, labels)


def descend(weights: Tensor, data: Data, mask: Mask | slice, steps: int) -> Tensor:
    weights = weights.clone()
    for _ in range(steps):
        weights[mask] -= torch.func.grad(loss)(weights, *data)[mask]
    return weights


class SparseMask(Plugin):
    kappa: float = Field(default=0.05, ge=0.01, le=0.9)  # the share of the weights that may move

    @property
    def size(self) -> int:
        return round(self.kappa * WEIGHTS)

    @cached_property
    def data(self) -> dict[str, Data]:
        """Labels by a linear rule, and then by one that has drifted from it."""
        random = torch.Generator().manual_seed(self.seed)
        old, drift = torch.randn(2, INPUTS, CLASSES, generator=random)
        rules = {"old": old} | dict.fromkeys(["train", "search", "test"], old + drift / 2)
        inputs = torch.randn(len(rules), 1024, INPUTS, generator=random)
        return {
            name: (x, (x @ rules[name]).argmax(1)) for name, x in zip(rules, inputs, strict=True)
        }

    @cached_property
    def warm(self) -> Tensor:
        weights = torch.randn(WEIGHTS, generator=torch.Generator().manual_seed(self.seed + 1)) / 4
        return descend(weights, self.data["old"], slice(None), 100)

    def starts(self) -> list[Mask]:
        return [[]]  # no adaptation, which gains are measured from

    def score(self, mask: Mask, split: str = "search") -> float:
        return loss(descend(self.warm, self.data["train"], mask, 30), *self.data[split]).item()

    def test_score(self, mask: Mask) -> float:
        return self.score(mask, "test")

    def top(self, importance: Tensor) -> Mask:
        return sorted(importance.topk(self.size).indices.tolist())

    def filled(self, rng: Random, kept: Mask) -> Mask:
        unused = sorted(set(range(WEIGHTS)).difference(kept))
        return sorted(kept + rng.sample(unused, self.size - len(kept)))

    @baseline
    def gradient_norm(self, rng: Random) -> Mask:
        return self.top(torch.func.grad(loss)(self.warm, *self.data["train"]).abs())

    @baseline
    def fisher(self, rng: Random) -> Mask:
        by_example = torch.vmap(torch.func.grad(loss), in_dims=(None, 0, 0))
        return self.top(by_example(self.warm, *self.data["train"]).square().mean(0))

    @baseline
    def magnitude(self, rng: Random) -> Mask:
        return self.top(self.warm.abs())

    @operator
    def random(self, rng: Random) -> Mask:
        return self.filled(rng, [])

    @operator
    def swap(self, rng: Random, mask: Mask) -> Mask:
        return self.filled(rng, rng.sample(mask, max(len(mask) - rng.randint(1, 3), 0)))

    @operator
    def crossover(self, rng: Random, one: Mask, other: Mask) -> Mask:
        either = sorted({*one, *other})
        return sorted(rng.sample(either, self.size))
