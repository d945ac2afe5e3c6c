"""Times loaders in turns, within one process."""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any


def rate(loader: Iterable[Any], seconds: float) -> float:
    """Images a second, after a third as long of warm-up."""
    steps = itertools.chain.from_iterable(loader for _ in itertools.count())
    for span in (seconds / 3, seconds):
        count = 0
        next(steps)
        start = time.perf_counter()
        while time.perf_counter() - start < span:
            count += len(next(steps)[0])
    return count / (time.perf_counter() - start)


def compare(systems: dict[str, Callable[[], Iterable[Any]]], options: argparse.Namespace) -> None:
    """Prints each system's rate, and the ratio of the first to the second.

    `options` has the `seconds` of each run, and the number of `rounds`.
    """
    rounds = [[rate(make(), options.seconds) for make in systems.values()] for _ in range(options.rounds)]
    ratios = sorted(ours / theirs for ours, theirs in rounds)
    rates = [f"{name} {statistics.median(own):,.0f}" for name, *own in zip(systems, *rounds, strict=True)]
    print(
        f"{', '.join(rates)} images/s: {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    )
