"""Made-up deliveries, to be replaced by your own data."""

from collections.abc import Iterator
from random import Random


def deliveries(split: str) -> Iterator[tuple[dict, float]]:
    rng = Random(split)
    for _ in range(32):
        distance, stops = rng.uniform(1, 40), rng.randint(0, 8)
        taken = 6 * distance**0.6 + 4 * stops + rng.gauss(0, 1)
        yield {"distance": distance, "stops": stops}, taken
