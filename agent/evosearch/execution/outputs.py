"""Encodes a candidate's output for `score`. It goes as JSON, since unpickling could run code.

Each dict and set is wrapped, so that keys and members keep their types. Tuples and arrays become
lists, except where they are keys or members.
"""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

_SCALARS = {str, int, float, bool, type(None)}


def encoded(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return encoded(value.tolist()) if value.dtype.hasobject else value.tolist()
    if isinstance(value, list | tuple):
        return value if set(map(type, value)) <= _SCALARS else list(map(encoded, value))
    if isinstance(value, Mapping):
        return {"keys": encoded(list(value)), "values": encoded(list(value.values()))}
    if isinstance(value, Set):
        return {"frozenset" if isinstance(value, frozenset) else "set": encoded(list(value))}
    if isinstance(value, tuple(_SCALARS)):
        return value
    raise TypeError(f"only plain data can be returned, not {type(value).__name__}")


def decoded(wrapped: dict[str, Any]) -> Any:
    """JSON's `object_hook` for what `encoded` gives."""
    match wrapped:
        case {"keys": list(keys), "values": list(values)}:
            return dict(zip(map(_hashable, keys), values, strict=True))
        case {"set": list(members)}:
            return set(map(_hashable, members))
        case {"frozenset": list(members)}:
            return frozenset(map(_hashable, members))
    raise ValueError("not an encoded dict or set")


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
