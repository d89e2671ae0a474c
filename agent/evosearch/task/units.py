"""Formats numbers, durations and dollars for a person to read."""


def number(value: float | None, digits: int = 6) -> str:
    return "none" if value is None else f"{float(f'{value:.{digits}g}'):.10g}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def dollars(amount: float | None) -> str:
    """To follow a count of tokens; nothing if the model has no price."""
    return "" if amount is None else f", ${amount:,.{2 if amount >= 1 else 4}f}"
