"""Copies an evaluator's instances between processes, and keeps their private parts back."""

import io
import pickle
from collections.abc import Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any

TRAIN, TEST = "train", "test"

Instances = dict[str, list[Any]]  # by split


def pickled(instances: Instances) -> bytes | None:
    """For other processes to use in place of their own. A private part need not be picklable."""
    with suppress(Exception):
        return pickle.dumps(instances)
    return None


def public(instance: Any) -> Any:
    """What a candidate is given at once."""
    if not isinstance(instance, Mapping):
        return instance
    return {k: v for k, v in instance.items() if k not in ("private", "stream")}


def stream_of(instance: Any) -> Any:
    return instance.get("stream") if isinstance(instance, Mapping) else None


def has_answers(instance: Any) -> bool:
    return isinstance(instance, Mapping) and "private" in instance


def names_used(instances: Instances, evaluator: ModuleType) -> set[str]:
    """The evaluator's classes and functions that a candidate's process needs to unpickle them."""
    names = set()

    class Noting(pickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if callable(value) and getattr(value, "__module__", None) == evaluator.__name__:
                names.add(getattr(value, "__qualname__", "").partition(".")[0])
            return NotImplemented

    for instance in (one for split in instances.values() for one in split):
        with suppress(Exception):  # which is reported when the instance is sent
            Noting(io.BytesIO()).dump((public(instance), stream_of(instance)))
    return names
