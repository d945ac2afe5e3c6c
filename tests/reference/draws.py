"""Collects many draws of an operator, and compares distributions."""

import numpy as np

from compare import LOCATED
from driver import pipeline, rows, run
from pictures import save_all

DRAWS = 3000


def draw(scratch, image, op, batch_size=30, **settings):
    """Rows of one image under one operator: DRAWS of them, or a quarter where each is a batch."""
    images = save_all(scratch / "images", {f"{number}.bmp": image for number in range(30)})
    epochs = DRAWS // (30 if batch_size > 1 else 120)
    path = pipeline(scratch, images, [op], LOCATED, batch_size=batch_size, epochs=epochs, **settings)
    return [row for _, row in rows(run(path))]


def assert_alike(ours, theirs):
    """Compares each entry of the draws by Kolmogorov and Smirnov's test, which errs once in a million."""
    limit = 2.7 * (1 / len(ours) + 1 / len(theirs)) ** 0.5
    columns = (np.sort(np.reshape(draws, (len(draws), -1)), 0).T for draws in (ours, theirs))
    for entry, pair in enumerate(zip(*columns, strict=True)):
        shares = [np.searchsorted(values, np.union1d(*pair), "right") / len(values) for values in pair]
        assert np.abs(shares[0] - shares[1]).max() < limit, f"entry {entry}"
