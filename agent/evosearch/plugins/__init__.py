"""All that a kind of candidate is made from. docs/plugins.md shows how to write your own."""

from evosearch.evolution.candidate import Candidate, Evaluation
from evosearch.evolution.operator import Operator, Proposal
from evosearch.plugins.base import Plugin
from evosearch.plugins.operators import ModelOperator, baseline, operator
from evosearch.plugins.policies import Move, Policy

__all__ = [
    "Candidate",
    "Evaluation",
    "ModelOperator",
    "Move",
    "Operator",
    "Plugin",
    "Policy",
    "Proposal",
    "baseline",
    "operator",
]
