"""Pairs of numbers that could be read as a range, or as a value for each axis."""

import numpy as np
import pytest
from torchvision.transforms.v2 import functional

import feedmill
from feedmill import ops
from pictures import noise
from plain import start


@pytest.mark.parametrize("pair", [tuple, list, np.array])
@pytest.mark.parametrize(
    ("make", "ends", "draw"),
    [
        (lambda pair: ops.gaussian_blur(23, sigma=pair), (0.1, 2.0), "ops.uniform(0.1, 2.0)"),
        (ops.box_blur, (3, 7), "ops.choice(range(3, 7 + 1, 2))"),
        (lambda pair: ops.affine(shear=pair), (-10, 10), "ops.uniform(-10, 10)"),
    ],
    ids=["gaussian_blur", "box_blur", "affine"],
)
def test_a_pair_that_other_libraries_take_as_a_range_is_refused(make, ends, draw, pair):
    with pytest.raises(feedmill.SpecError) as refusal:
        make(pair(ends))
    by_axis = f"ops.per_axis(x={ends[0]}, y={ends[1]})"
    for offer in (draw, by_axis):
        assert offer in str(refusal.value)
        assert len(next(start(source=[noise(20, 30)], ops=[make(eval(offer))]))) == 1


def test_a_sigma_for_each_axis_is_torchvisions():
    picture = noise(20, 30)
    batch = next(start(source=[picture], ops=[ops.gaussian_blur(9, sigma=ops.per_axis(x=0.1, y=2.0))]))
    expected = functional.gaussian_blur(picture, [9, 9], [0.1, 2.0])
    assert np.abs(batch["image"].numpy()[0].astype(int) - expected).max() <= 1
