"""Numbers, commands and untrusted text, as a person is shown them."""

import re
import shlex


def command(*words: object) -> str:
    return shlex.join(["evo", *map(str, words)])


def number(value: float | None, digits: int = 6) -> str:
    return "none" if value is None else f"{float(f'{value:.{digits}g}'):.10g}"


def printable(text: str) -> str:
    """Without control characters, through which a model's text could drive the terminal."""
    lines = text.replace("\r\n", "\n")
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda char: repr(char[0])[1:-1], lines)


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def shortened(text: str, room: int) -> str:
    """With its middle cut out and marked. Most of the room goes to the end, where causes are."""
    if len(text) <= max(room, 80):
        return text
    head, tail = max(room - 40, 40) // 3, max(room - 40, 40) * 2 // 3
    return f"{text[:head]}\n[... {len(text) - head - tail:,} characters cut ...]\n{text[-tail:]}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def dollars(amount: float | None) -> str:
    """To follow a count of tokens; nothing if the model has no price."""
    return "" if amount is None else f", ${amount:,.{2 if amount >= 1 else 4}f}"
