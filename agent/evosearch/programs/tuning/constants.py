"""Finds the numbers in a program's blocks, and writes new values in their place."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pygments.token import Number, is_token_subtype

from evosearch.programs.code.languages import Language
from evosearch.programs.code.source import Files, Frame

MAX_CONSTANTS = 64
_DECIMAL = re.compile(r"(0|[1-9]\d{0,14}|(\d+\.\d*|\.\d+|\d+(?=e))(e[-+]?\d\d?)?)(f?)", re.I)
# Exponents, indices and counts give a program its shape, and few other values of them work.
_STRUCTURAL = re.compile(r"(\*\*\s*|[\w\])]\[[\s:-]*|range\([^()]*|axis\s*=\s*-?)$")


class Constant(NamedTuple):
    file: str
    at: int
    text: str

    @property
    def value(self) -> float:
        return float(self.text.rstrip("fF"))

    @property
    def whole(self) -> bool:
        return self.text.isdigit()


def constants_of(files: Files, languages: Mapping[str, Language]) -> list[Constant]:
    found = []
    for name, code in files.items():
        blocks = [range(len(frame.head), len(code) - len(frame.tail)) for frame in Frame.all(code)]
        for at, kind, token in languages[name].tokens(code):
            text = token.lstrip("-")  # some lexers take a minus for part of the number
            at += len(token) - len(text)
            if (
                is_token_subtype(kind, Number)
                and _DECIMAL.fullmatch(text)
                and any(at in block for block in blocks)
                and not code.startswith(("j", "J"), at + len(text))
                and not (text.isdigit() and _STRUCTURAL.search(code[max(at - 40, 0) : at]))
            ):
                found.append(Constant(name, at, text))
    return found[-MAX_CONSTANTS:]


def written(constant: Constant, value: float, whole: bool) -> str:
    text = str(round(value)) if whole else repr(float(f"{value:.6g}"))
    text += "f" * constant.text.endswith(("f", "F"))
    return f"({text})" if text.startswith("-") else text


def substituted(files: Files, constants: Sequence[Constant], texts: Sequence[str]) -> Files:
    result = dict(files)
    for (name, at, old), new in reversed(list(zip(constants, texts, strict=True))):
        result[name] = result[name][:at] + new + result[name][at + len(old) :]
    return result
