"""Pipelines that give their pictures as they are."""

import numpy as np

import feedmill
from driver import PIXELS

KEYS = [f"{name}/{number}.png" for name in ("cat", "dog") for number in range(5)]


def start(**settings):
    return feedmill.Pipeline(**{"batch_size": 4, "device": "cpu", "outputs": {"image": PIXELS}} | settings)


def contents(batches):
    return [(batch.epoch, batch.keys, np.from_dlpack(batch["image"]).tobytes()) for batch in batches]


def numbered(count, size=(6, 8)):
    """Pictures that are filled with their own number, which is their label too."""
    return [(np.full((*size, 3), number, np.uint8), number) for number in range(count)]
