"""Provides the class that evaluators import from OpenEvolve or SkyDiscover, if those are absent."""

import sys
from dataclasses import dataclass, field
from importlib.util import find_spec
from types import ModuleType
from typing import Any

_MODULES = {
    "openevolve": ["", ".evaluation_result"],
    "skydiscover": [
        root + rest
        for root in ("", ".optimize")
        for rest in ("", ".evaluation", ".evaluation.evaluation_result")
    ],
}


@dataclass
class EvaluationResult:
    metrics: dict[str, Any]
    artifacts: dict[str, str | bytes] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, metrics: dict[str, Any]) -> EvaluationResult:
        return cls(metrics)

    def to_dict(self) -> dict[str, Any]:
        return self.metrics


def provide_peer_modules() -> None:
    for package, suffixes in _MODULES.items():
        if find_spec(package) is None:
            for name in (package + suffix for suffix in suffixes):
                sys.modules[name] = module = ModuleType(name)
                vars(module).update(EvaluationResult=EvaluationResult, __path__=[])
