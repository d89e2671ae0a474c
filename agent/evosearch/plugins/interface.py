"""What a plug-in's author fills in. A genome is any JSON data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Any, Protocol

from pydantic import BaseModel, ConfigDict

from evosearch.search.candidate import Candidate

Move = tuple[str, Sequence[Candidate]]  # an operator's name, and its parents
ROLE = "_evo_role"


def operator[Method: Callable[..., Any]](method: Method) -> Method:
    """Marks `method(self, rng, *parents)`, which returns a child. Its signature is its arity."""
    setattr(method, ROLE, operator)
    return method


def baseline[Method: Callable[..., Any]](method: Method) -> Method:
    """Marks `method(self, rng)`, a single-shot answer that the screen tries once."""
    setattr(method, ROLE, baseline)
    return method


class Policy(Protocol):
    """The paper's pool-based policy: the live pool and the turn, from 0, are all that it knows."""

    def ask(self, pool: Sequence[Candidate], turn: int, rng: Random) -> Move | None:
        """The next query, or None to stop."""

    def keep(self, pool: Sequence[Candidate], turn: int, child: Candidate) -> Sequence[Candidate]:
        """The next pool, chosen from this one and the child."""


class Plugin(BaseModel, ABC):
    """A problem. Its fields are the task's `parameters`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    seed: int = 0  # the task's

    @abstractmethod
    def score(self, genome: Any) -> float | None:
        """None if the genome is not a solution."""

    def starts(self) -> Sequence[Any]:
        """Genomes that are known before the first query."""
        return []

    def behaviour(self, genome: Any) -> Sequence[float]:
        """Numbers, besides the score, that the live pool keeps varied."""
        return []

    def validation_score(self, genome: Any) -> float | None:
        """If `score` is noisy: a second opinion, which picks among the leaders."""
        return None

    def test_score(self, genome: Any) -> float | None:
        """A held-out score, for the start and the winner."""
        return None

    def picture(self, axes: Any, genome: Any) -> None:
        """A picture for the report, on Matplotlib axes."""

    def policies(self, pool_size: int) -> Mapping[str, Policy]:
        """Those that the task's `policy` can name."""
        return {}
