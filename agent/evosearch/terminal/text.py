"""Numbers, commands and untrusted text, as the terminal shows them."""

import re
import shlex


def command(*words: object) -> str:
    return shlex.join(["evo", *map(str, words)])


def number(value: float | None) -> str:
    return "none" if value is None else f"{value:.6g}"


def printable(text: str) -> str:
    """Without control characters, through which a model's text could drive the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda char: repr(char[0])[1:-1], text)
