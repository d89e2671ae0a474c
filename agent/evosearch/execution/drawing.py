"""Renders a task's own picture of a candidate as SVG, for the report."""

import io
from collections.abc import Callable
from typing import Any

MAX_SVG = 5 << 20  # characters


def svg(draw: Callable[[Any], object]) -> str:
    """Of what `draw` puts on Matplotlib axes."""
    from matplotlib.figure import Figure  # slow to import, and most tasks do not draw

    figure = Figure(figsize=(4, 4), layout="constrained")
    draw(figure.subplots())
    figure.savefig(text := io.StringIO(), format="svg", metadata={"Date": None})
    if text.tell() > MAX_SVG:
        raise ValueError(f"the picture is over {MAX_SVG >> 20} MB")
    return text.getvalue()
