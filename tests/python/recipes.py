"""Runs a transform in its own library and in feedmill, and compares the pictures and their distributions."""

import itertools
import random

import numpy as np
import torch

import feedmill
from pictures import scene

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
TEAL = (10, 140, 200)
# It keeps clear of black and white, so that a filter's overshoot is not clipped.
PICTURE = scene(23, 34).point(lambda level: 45 + level * 0.65)
DRAWS = 800


def name_of(value):
    """A test's id."""
    if isinstance(value, int | float | str):
        return str(value)
    parts = value.transforms if type(value).__name__ == "Compose" else [value]
    return "+".join(type(part).__name__ for part in parts)


def start(transform, pictures=(PICTURE,), **settings):
    source = [np.array(picture) for picture in pictures]
    return feedmill.Pipeline(
        **{"source": source, "device": "cpu", "batch_size": 1} | settings, transform=transform
    )


def ours(transform, count, picture=PICTURE):
    """feedmill's results, as [channel, height, width]."""
    with start(transform, [picture] * count) as pipeline:
        return [batch["image"].numpy()[0].copy() for batch in pipeline]


def seed(transform=None):
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    if hasattr(transform, "set_random_seed"):
        transform.set_random_seed(0)


def theirs(transform, picture=PICTURE):
    """The library's results without end. One that is no tensor gets the form of the default output."""
    seed(transform)
    is_albumentations = hasattr(transform, "set_random_seed")
    while True:
        result = transform(image=np.array(picture))["image"] if is_albumentations else transform(picture)
        if isinstance(result, torch.Tensor):
            yield result.numpy()
        else:
            result = np.atleast_3d(result)
            yield result.transpose(2, 0, 1) / np.float32(255 if result.dtype == np.uint8 else 1)


def level_of(transform):
    """The step of one level in a recipe's numbers, at its greatest."""
    keys = feedmill.recipes.translate(transform).output_keys()
    if keys.get("dtype") == "u8":
        return 1
    return max(keys["multiplier"]) if "multiplier" in keys else 1 / 255 / min(keys.get("std", [1]))


def assert_same_pixels(transform, levels, picture=PICTURE):
    """Checks that the library, in enough draws, gives a few of feedmill's results to within `levels`."""
    wanted = ours(transform, 6, picture)
    nearest = np.full(len(wanted), np.inf)
    level = level_of(transform)
    for result in itertools.islice(theirs(transform, picture), 4000):
        assert result.dtype == wanted[0].dtype
        for index, own in enumerate(wanted):
            if own.shape == result.shape:
                nearest[index] = min(nearest[index], np.abs(own.astype(float) - result).max() / level)
        if nearest.max() <= levels + 0.01:
            return
    raise AssertionError(f"the worst pixels are off by {nearest.round(2)} levels")


def traits(result, level):
    """A picture's size, and in levels the means of the whole and of parts, its spread and its grain."""
    result = result.astype(float) / level
    _, height, width = result.shape
    halves = [(slice(side // 2), slice(side // 2, None)) for side in (height, width)]
    quarters = [result[:, rows, columns].mean() for rows, columns in itertools.product(*halves)]
    corner = result[:, : height // 4 + 1, : width // 4 + 1].mean((1, 2))
    grain = [np.abs(np.diff(result, axis=axis)).mean() for axis in (1, 2)]
    return [10 * height, 10 * width, *result.mean((1, 2)), *corner, *quarters, result.std(), *grain]


def assert_alike(first, second, slack=0.0):
    """Compares each column of the draws by Kolmogorov and Smirnov's test, which errs once in 50,000.

    Values that differ by no more than `slack` count as equal.
    """
    limit = 2.4 * (1 / len(first) + 1 / len(second)) ** 0.5
    columns = (np.sort(np.reshape(draws, (len(draws), -1)), 0).T for draws in (first, second))
    for column, pair in enumerate(zip(*columns, strict=True)):
        for one, other in (pair, pair[::-1]):
            excess = np.arange(1, len(one) + 1) / len(one) - np.searchsorted(
                other, one + slack, "right"
            ) / len(other)
            assert excess.max() < limit, (
                f"column {column}: the means are {pair[0].mean()} and {pair[1].mean()}"
            )


def assert_same_draws(transform, picture=PICTURE):
    level = level_of(transform)
    own = [traits(result, level) for result in ours(transform, DRAWS, picture)]
    other = [traits(result, level) for result in itertools.islice(theirs(transform, picture), DRAWS)]
    assert np.ptp(other, axis=0).max() > 2, "the transform draws nothing"
    # A library that cuts fractions off where feedmill rounds them moves a mean by half a level.
    assert_alike(own, other, slack=0.6)
    # That test sees little of a range that is too wide, where half of the draws change nothing.
    np.testing.assert_allclose(np.std(own, axis=0), np.std(other, axis=0), rtol=0.2, atol=0.5)
