"""Says how to install an optional part of evo, when a task needs one that is missing."""

import sys

from evosearch.errors import TaskError

_ONLY_ON_3_14 = ("ray", "vllm")


def missing(extra: str, user: str) -> TaskError:
    """The error for when `user`, such as a setting, needs an extra that is not installed."""
    if extra in _ONLY_ON_3_14 and sys.version_info >= (3, 15):
        return TaskError(f"{user} needs {extra}, which has no build for this Python: use 3.14")
    return TaskError(f'{user} needs the extra {extra}: in evo\'s folder, pip install ".[{extra}]"')
