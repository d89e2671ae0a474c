"""Your own kind of candidate, with its operators and policies: see docs/plugins.md."""

from evosearch.plugins.interface import Move, Plugin, Policy, baseline, operator
from evosearch.search.candidate import Candidate

__all__ = ["Candidate", "Move", "Plugin", "Policy", "baseline", "operator"]
