"""Fits a program's terms to half of an experiment, and measures the error on the other half."""

from types import ModuleType
from typing import Any

import numpy as np

MAX_TERMS = 8


def instances(split: str) -> list[dict[str, Any]]:
    from measurements import SEEDS, experiment  # private, so not imported where `run` runs

    return [experiment(seed) for seed in SEEDS[split]]


def run(program: ModuleType, instance: dict[str, Any]) -> list[np.ndarray]:
    x, y, z = instance["variables"]
    return [
        np.broadcast_to(term, x.shape).astype(float) for term in program.terms(x, y, z)[:MAX_TERMS]
    ]


def score(instance: dict[str, Any], output: list[list[float]]) -> float:
    measured = instance["private"]
    terms = np.array(output, dtype=float)
    if terms.ndim != 2 or len(terms) > MAX_TERMS or terms.shape[1] != len(measured):
        raise ValueError(f"terms() must return a list of 1 to {MAX_TERMS} arrays like x")
    if not np.isfinite(terms).all():
        raise ValueError("a term is not finite everywhere")
    design = np.vstack([np.ones(len(measured)), terms]).T
    design /= np.maximum(np.abs(design).max(axis=0), 1e-300)
    half = len(measured) // 2
    weights = np.linalg.lstsq(design[:half], measured[:half])[0]
    unexplained = np.mean((design[half:] @ weights - measured[half:]) ** 2) / np.var(
        measured[half:]
    )
    return round(min(unexplained, 2.0), 9)  # rounding noise is not a new behaviour
