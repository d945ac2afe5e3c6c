"""An output's `mean` and `std`, which apply to pixels from 0 to 1."""

import json
import re

import numpy as np
import pytest

from driver import feedmill, pipeline, run
from pictures import noise, save_all


def describe(scratch, keys):
    images = save_all(scratch / "images", {"a.png": noise(6, 8)})
    return pipeline(scratch, images, outputs={"image": {"layout": "nhwc"} | keys})


@pytest.mark.parametrize(
    ("keys", "mean", "std"),
    [
        (
            {"mean": [123.7, 116.3, 103.5], "std": [58.4, 57.1, 57.4]},
            [123.7, 116.3, 103.5],
            [58.4, 57.1, 57.4],
        ),
        ({"mean": [104, 0, 123]}, [104, 0, 123], 1),
        ({"std": 255}, 0, 255),
        ({"mean": 0.5, "std": 64}, 127.5, 64),
        ({"mean": 127.5, "std": 0.5}, 127.5, 127.5),
    ],
)
def test_a_scale_of_255_is_refused_with_the_numbers_to_write(tmp_path, keys, mean, std):
    error = feedmill("check", describe(tmp_path, keys), status=2).stderr
    advice = {key: json.loads(values) for key, values in re.findall(r"`(mean|std) = (\[.*?\])`", error)}
    [batch] = run(describe(tmp_path, advice))
    levels = batch.tensors["image"][0] * np.array(std) + np.array(mean)
    np.testing.assert_allclose(levels, np.array(noise(6, 8)), atol=0.5)


@pytest.mark.parametrize(("mean", "std"), [(1, 1), (-1, 2), (0.48, 1 / 255)])
def test_unusual_values_on_a_scale_of_1_are_taken(tmp_path, mean, std):
    [batch] = run(describe(tmp_path, {"mean": mean, "std": std}))
    np.testing.assert_allclose(
        batch.tensors["image"][0], (np.array(noise(6, 8)) / 255 - mean) / std, atol=1e-4
    )
