"""Prices and goals, drawn in the original's order from the original's kind of random stream."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from skillos.envs.webshop.index import ProductIndex

SHUFFLE_SEED = 233
CAPS = range(10, 1000, 10)
NO_CAP = 1_000_000


@dataclass(frozen=True, slots=True)
class Goal:
    product: int
    wish: str
    category: str
    attributes: list[str]
    options: tuple[str | tuple[str, str], ...]
    """Values in a human goal; pairs of name and value in a synthetic one."""
    cap: float

    @property
    def text(self) -> str:
        ending = "" if self.cap == NO_CAP else f", and price lower than {self.cap:.2f} dollars"
        return self.wish + ending


def draw(index: ProductIndex, kind: str, seed: int) -> tuple[np.ndarray, list[Goal]]:
    """Each product's price, and the goals in the order that gives them their ids."""
    rng, ranges = random.Random(seed), index.prices()
    prices, ranged = ranges[:, 0].copy(), ~np.isnan(ranges[:, 1])
    prices[ranged] = [rng.uniform(low, high) for low, high in ranges[ranged].tolist()]
    goals = []
    for product, entry in index.instructions(kind):
        price = float(prices[product])
        above = [cap for cap in CAPS if cap > price][:4]
        cap = max(rng.sample(above, 2)) if len(above) >= 2 else NO_CAP
        goals += [
            Goal(product, wish, entry["category"], entry["attributes"], options, cap)
            for wish, options in _variants(kind, entry["text"], entry["options"])
        ]
    random.Random(SHUFFLE_SEED).shuffle(goals)
    return prices, goals


def _variants(kind: str, text: str, options: Any) -> Iterator[tuple[str, tuple[Any, ...]]]:
    if kind == "human":
        yield text.strip("."), tuple(options)
        return
    for pairs in itertools.product(*([(name, value) for value in options[name]] for name in sorted(options))):
        wanted = ", and ".join(f"{name}: {value}" for name, value in pairs)
        yield f"{text} with {wanted}" if wanted else text, pairs
