"""A tour, for the report."""

import numpy as np
from matplotlib.axes import Axes


def draw(axes: Axes, cities: np.ndarray, tour: list[int]) -> None:
    axes.plot(*cities[[*tour, tour[0]]].T, "o-", markersize=3, linewidth=1)
    axes.set(aspect="equal", xticks=[], yticks=[])
