"""Arrays and Pillow images of any depth, from data sets and callers, through recipes and operators."""

from concurrent.futures import ThreadPoolExecutor

import albumentations
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import v2

from deep import NUMBERS, as_tensor, assert_within, deep_picture, shares
from feedmill import Dataset, Pipeline, SampleError, ops
from feedmill.torch import Loader


def first_image(item, **options):
    images, _ = next(iter(Loader(source=Dataset([(item, 0)]), batch_size=1, device="cpu", **options)))
    return images[0].numpy()


@pytest.mark.parametrize("bands", [1, 2, 3, 4, 13])
@pytest.mark.parametrize(
    "dtype", [np.uint8, np.uint16, np.int16, np.int32, np.float16, np.float32, np.float64]
)
def test_an_array_keeps_its_numbers_with_its_bands_first_or_last(dtype, bands):
    picture = deep_picture(dtype, bands)
    for item in (picture, picture.transpose(2, 0, 1), as_tensor(picture)):
        assert_within(first_image(item, outputs={"image": NUMBERS}), np.float32(picture), 0)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int32, np.float32])
def test_a_grey_pillow_image_keeps_its_depth(dtype):
    picture = deep_picture(dtype, 1)
    assert_within(
        first_image(Image.fromarray(picture[..., 0]), outputs={"image": NUMBERS}), np.float32(picture), 0
    )


def test_words_arrive_as_torchs_uint16():
    picture = deep_picture(np.uint16, 3)
    image = first_image(picture, outputs={"image": {"dtype": "u16", "layout": "nhwc"}})
    assert image.dtype == np.uint16
    assert np.array_equal(image, picture)


def test_only_a_fourth_band_of_bytes_is_left_out_unasked():
    picture = deep_picture(np.uint8, 4)
    assert np.array_equal(
        first_image(picture, outputs={"image": {"dtype": "u8", "layout": "nhwc"}}), picture[..., :3]
    )
    with pytest.raises(SampleError, match='channels = "all"'):
        first_image(deep_picture(np.uint16, 4), outputs={"image": {}})
    with pytest.raises(SampleError, match="up to 32 bits"):
        first_image(picture.astype(np.int64), outputs={"image": {}})


@pytest.mark.parametrize("scale", [True, False])
def test_torchvisions_recipe_for_many_bands_translates(scale):
    picture = deep_picture(np.uint16, 13)
    unit = 1 if scale else 65_535
    mean, std = np.linspace(0.1, 0.6, 13) * unit, np.linspace(0.2, 0.3, 13) * unit
    recipe = v2.Compose(
        [v2.ToDtype(torch.float32, scale), v2.Resize((20, 30)), v2.Normalize(mean.tolist(), std.tolist())]
    )
    assert_within(first_image(picture, transform=recipe), recipe(as_tensor(picture)).numpy(), 1e-4)


def test_albumentations_largest_value_applies_to_the_files_own_numbers():
    picture = deep_picture(np.uint16, 3) // 16
    recipe = albumentations.Compose([albumentations.Normalize(0.5, 0.25, max_pixel_value=4095)])
    expected = recipe(image=picture)["image"]
    assert_within(
        first_image(picture, transform=recipe, outputs={"image": {"layout": "nhwc"}}), expected, 1e-5
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_a_recipes_fill_and_divisor_are_in_the_pictures_own_numbers(dtype):
    picture = deep_picture(dtype, 3)
    recipe = albumentations.Compose(
        [albumentations.PadIfNeeded(41, 59, fill=100), albumentations.Normalize()]
    )
    actual = first_image(picture, transform=recipe, outputs={"image": {"layout": "nhwc"}})
    assert np.allclose(actual, recipe(image=picture)["image"], rtol=1e-5, atol=1e-5)


def test_a_recipe_that_keeps_whole_numbers_refuses_those_that_bytes_cannot_hold():
    with pytest.raises(SampleError, match="from 0 to 255"):
        first_image(deep_picture(np.uint16, 3), transform=v2.ToImage())


def test_an_operator_in_python_takes_floats():
    picture = deep_picture(np.int16, 5)
    reverse = ops.python(lambda image: image[::-1, :, ::-1] / 2, pixels="float")
    assert_within(
        first_image(picture, ops=[reverse], outputs={"image": NUMBERS}), picture[::-1, :, ::-1] / 2, 0
    )


@pytest.mark.parametrize("device", ["cpu", "opencl:0"])
def test_the_first_deep_request_among_others_loses_none(device):
    pictures = [deep_picture(np.uint16 if n % 20 == 13 else np.uint8, 3, seed=n) for n in range(60)]
    description = {
        "source": {"kind": "push"},
        "ops": [ops.center_crop([37, 53])],
        "outputs": {"image": {"layout": "nhwc"}},
    }
    with Pipeline(**description, batch_size=4, device=device) as pipeline, ThreadPoolExecutor(12) as callers:
        for picture, reply in zip(pictures, callers.map(pipeline.sender().request, pictures), strict=True):
            assert_within(np.from_dlpack(reply["image"])[0], shares(picture), 0)
