"""Starts a small model's reply with most of its parent's formula, and reads how it ends.

Shown a parent, a small model mostly copies it or loses what was good in it.
"""

import ast
import re
from dataclasses import dataclass
from random import Random

from evosearch.errors import Unusable
from evosearch.execution.syntax import statements_of
from evosearch.models.base import Reply

STOP = ("\n", "#")
MAX_TOKENS = 24
MAX_DEPTH = 100
_NUMERIC_CALL = re.compile(r"(abs|min|max|pow|(math|np|numpy)\.\w+)$")
_JOINT = re.compile(r",| ([-+*/]|if|else|and|or) ")


@dataclass(frozen=True)
class Formula:
    """A Python block that ends by returning arithmetic, or a list."""

    head: str  # the block, up to that expression
    value: ast.expr

    @classmethod
    def of(cls, block: str) -> Formula | None:
        match statements_of(block)[-1:]:
            case [ast.FunctionDef(body=[*before, ast.Return(value=ast.expr() as value) as last])]:
                alone = all(isinstance(s, ast.Expr) for s in before)
                if not (_is_formula(value, alone) and _is_printable(value)):
                    return None
                *above, line = re.split(r"\r\n?|\n", block)[: last.lineno]
                indent = line.encode()[: last.col_offset].decode()
                return cls("\n".join([*above, f"{indent}return "]), value)
        return None

    def stem(self, focus: str, tuned: bool, may_drop_all: bool, rng: Random) -> str:
        """Most of the expression, ending where something new must follow."""
        if isinstance(self.value, ast.List):
            items = self.value.elts[: rng.randint(len(self.value.elts) // 2, len(self.value.elts))]
            if items and rng.random() < 0.5:
                del items[rng.randrange(len(items))]
            return "[" + " ".join(f"{ast.unparse(item)}," for item in items)
        kept = _without_a_term(self.value, rng) if rng.random() < 0.25 else self.value
        # Left to itself, a model mostly adds, and with weights too small to change anything.
        weight = f"{rng.choice('+-')} {rng.uniform(0.1, 0.9):.1f} *"
        joints = {weight: 4, "*": 1}
        if tuned and focus:  # a threshold is only worth having if it is tuned
            first_digit = rng.randint(1, 9)  # or a model compares nearly everything with 0
            condition = f"if {focus} {rng.choice('<>')} {first_digit}"
            special_case = f"{weight} ({focus} {condition}"
            if may_drop_all and rng.random() < 0.4:  # tuning cannot undo a parent's bloat
                return special_case.removeprefix("+ ")
            joints |= {condition: 2, special_case: 8}
        [joint] = rng.choices(list(joints), list(joints.values()))
        text = ast.unparse(kept)
        return f"({text}) {joint}" if isinstance(kept, ast.IfExp) else f"{text} {joint}"


def finished(prefill: str, reply: Reply) -> str:
    """The code of a reply that goes on from `prefill`, less any part of an expression left open."""
    code, added = prefill.partition("\n")[2], reply.text.removeprefix(prefill)[:2000].rstrip()
    ends = [joint.start() for joint in _JOINT.finditer(added)][-16:]
    for end in reversed(ends + [len(added)] * (not reply.cut_off)):
        for closing in ("", "]", ")", " else 0", " else 0)"):
            if added[:end].strip() and statements_of(whole := code + added[:end] + closing):
                return whole
    raise Unusable("the reply does not finish the expression")


def _is_formula(value: ast.expr, alone: bool) -> bool:
    """After other statements, a bare name or number says nothing of what the function does."""
    match value:
        case ast.Call(func=function):
            return bool(_NUMERIC_CALL.match(ast.unparse(function)))
        case ast.Constant(value=int() | float()) | ast.Name():
            return alone
    return isinstance(value, ast.List | ast.BinOp | ast.UnaryOp | ast.IfExp)


def _is_printable(value: ast.expr) -> bool:
    """`ast.unparse` recurses, and writes integers in decimal, which Python limits."""
    level: list[ast.AST] = [value]
    for _ in range(MAX_DEPTH):
        if any(
            isinstance(n := getattr(node, "value", None), int) and n.bit_length() > 4096
            for node in level
        ):
            return False
        if not (level := [child for node in level for child in ast.iter_child_nodes(node)]):
            return True
    return False


def _without_a_term(value: ast.expr, rng: Random) -> ast.expr:
    """A sum less one of its terms, but not the first."""
    if not (isinstance(value, ast.BinOp) and isinstance(value.op, ast.Add | ast.Sub)):
        return value
    shorter = _without_a_term(value.left, rng)
    if shorter is value.left or rng.random() < 0.5:
        return value.left
    return ast.BinOp(shorter, value.op, value.right)
