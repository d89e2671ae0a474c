"""The circles, for the report."""

from matplotlib.axes import Axes
from matplotlib.patches import Circle


def draw(axes: Axes, count: int, circles: list[list[float]]) -> None:
    for x, y, radius in circles:
        axes.add_patch(Circle((x, y), radius, facecolor="lightsteelblue", edgecolor="steelblue"))
    axes.set(aspect="equal", xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[])
