"""Only `run` shares a process with a candidate, so no candidate can touch its own score."""

from types import ModuleType


def instances(split: str) -> list[dict]:
    """For "train", and for "test", which scores the winner once. Only `score` sees "private"."""
    from answers import deliveries  # in here, since the sandbox cannot read that file

    return [{"given": given, "private": taken} for given, taken in deliveries(split)]


def run(program: ModuleType, instance: dict) -> float:
    """Call the candidate, and return plain data."""
    return float(program.minutes(**instance["given"]))


def score(instance: dict, output: float) -> float:
    """A candidate's score is the mean of this over the instances."""
    return abs(output - instance["private"])
