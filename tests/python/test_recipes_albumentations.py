"""Albumentations' transforms under `transform=`, against Albumentations."""

import warnings

import albumentations as A
import cv2
import numpy as np
import pytest
from albumentations.pytorch import ToTensorV2

import feedmill
from pictures import noise
from recipes import PICTURE, TEAL, assert_same_draws, assert_same_pixels, name_of, start

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

BORDERS = [cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT, cv2.BORDER_REFLECT_101]
PLACES = ["center", "top_left", "top_right", "bottom_left", "bottom_right", "random"]
PARTS = {
    "scale": {"x": (0.8, 0.8), "y": (1.3, 1.3)},
    "rotate": (17, 17),
    "shear": {"x": (9, 9), "y": (-4, -4)},
    "p": 1,
}


def shift_scale_rotate(*limits, **more):
    with warnings.catch_warnings(action="ignore"):
        return A.ShiftScaleRotate(*limits, **more)


GEOMETRY = [
    (A.Resize(9, 13), 1),
    (A.Resize(40, 13, interpolation=cv2.INTER_NEAREST), 0),
    (A.Resize(11, 50, interpolation=cv2.INTER_CUBIC), 1),
    (A.Resize(11, 50, interpolation=cv2.INTER_LANCZOS4), 1),
    (
        A.Compose([A.Crop(3, 2, 30, 20), A.HorizontalFlip(p=1), A.Resize(30, 11, cv2.INTER_CUBIC), A.Pad(2)]),
        1,
    ),
    (A.Compose([A.Pad(3), A.VerticalFlip(p=1), A.Resize(12, 70), A.CenterCrop(9, 31)]), 1),
    (A.LongestMaxSize([17, 40]), 1),
    (A.LongestMaxSize(max_size_hw=(12, None)), 1),
    (A.SmallestMaxSize(15), 1),
    (A.SmallestMaxSize(max_size_hw=(10, 25)), 1),
    (A.RandomScale((-0.3, -0.3), p=1), 1),
    (A.RandomResizedCrop((12, 14), scale=(0.7, 0.7), ratio=(1.5, 1.5)), 1),
    (A.RandomCrop(20, 30), 0),
    (A.RandomCrop(28, 30, pad_if_needed=True, fill=TEAL, fill_mask=3), 0),
    (A.CenterCrop(20, 27), 0),
    (A.CenterCrop(28, 27, pad_if_needed=True, border_mode=cv2.BORDER_REFLECT), 0),
    (A.Crop(3, 2, 40, 20, pad_if_needed=True, pad_position="top_left", fill=9), 0),
    *((A.Pad((1, 2, 3, 4), fill=TEAL, border_mode=border), 0) for border in BORDERS),
    *((A.PadIfNeeded(26, 37, position=place, fill=114), 0) for place in PLACES),
    (A.PadIfNeeded(None, None, 16, 8), 0),
    (A.HorizontalFlip(p=1), 0),
    (A.VerticalFlip(p=1), 0),
    *((A.Rotate((33, 33), border_mode=border, fill=TEAL, fill_mask=9, p=1), 1) for border in BORDERS),
    (A.Rotate((-100, -100), cv2.INTER_CUBIC, p=1), 1),
    (A.Rotate((21, 21), cv2.INTER_NEAREST, p=1), 0),
    (A.Affine(translate_px={"x": (3, 4), "y": (-2, -2)}, fill=50, **PARTS), 1),
    (A.Compose([A.Affine(translate_percent=(-0.2, -0.2), border_mode=4, **PARTS), A.Crop(0, 0, 6, 7)]), 1),
    (shift_scale_rotate((0.1, 0.1), (-0.22, -0.22), (25, 25), p=1), 1),
    (A.RandomRotate90(), 0),
    (A.Transpose(p=1), 0),
    (A.D4(), 0),
    (A.Compose([A.Crop(3, 2, 30, 20), A.SquareSymmetry(), A.Resize(30, 11)]), 1),
    (A.GridDistortion(4, (0.13, 0.13), normalized=False, fill=TEAL, fill_mask=9, p=1), 1),
    (A.GridDistortion(4, (0.13, 0.13), cv2.INTER_CUBIC, False, border_mode=cv2.BORDER_REFLECT, p=1), 1),
    (A.CoarseDropout((1, 1), (20, 20), (30, 30), fill=TEAL, p=1), 0),
    (A.CoarseDropout((1, 1), (0.9, 0.9), (0.9, 0.9), fill_mask=3, p=1), 0),
]

OTHERS = [
    (A.RandomBrightnessContrast((0.1, 0.1), (-0.3, -0.3), p=1), 0),
    (A.HueSaturationValue((-13.5, -13.5), (40.5, 40.5), (-20.5, -20.5), p=1), 1),
    (A.ColorJitter((1.2, 1.2), (1, 1), (1, 1), (0, 0), p=1), 0),
    (A.ColorJitter((1, 1), (0.7, 0.7), (1, 1), (0, 0), p=1), 1),
    (A.ColorJitter((1, 1), (1, 1), (1.4, 1.4), (0, 0), p=1), 1),
    (A.ColorJitter((1, 1), (1, 1), (1, 1), (-0.13, -0.13), p=1), 1),
    (A.RGBShift((12.7, 12.7), (-30, -30), (0.1, 0.1), p=1), 1),
    (A.RandomGamma((140, 140), p=1), 0),
    (A.ToGray(p=1), 1),
    (A.ToGray(1, p=1), 1),
    (A.Compose([A.ToGray(1, p=1), A.ToRGB(), A.NoOp()]), 1),
    (A.ToSepia(p=1), 1),
    (A.Solarize((0.4, 0.4), p=1), 0),
    (A.Posterize((2, 4), p=1), 0),
    (A.InvertImg(p=1), 0),
    (A.Equalize(p=1), 1),
    (A.Blur((3, 7), p=1), 1),
    (A.GaussianBlur(sigma_limit=(1.7, 1.7), p=1), 1),
    (A.GaussianBlur((3, 7), (2, 2), p=1), 1),
    (A.GaussNoise((0, 0), (0.1, 0.1), p=1), 1),
    (A.CLAHE((3, 3), (2, 3), p=1), 0),
    (A.Compose([A.ToGray(1, p=1), A.Posterize(1, p=1), A.CLAHE((9, 9), (2, 3), p=1)]), 0),
    (A.ImageCompression(quality_range=(20, 23), p=1), 0),
    (A.MedianBlur(p=1), 0),
    (A.Morphological(p=1), 0),
    (A.Morphological((7, 4), "erosion", p=1), 0),
    (A.Sharpen((0.3, 0.3), (0.7, 0.7), p=1), 1),
    (A.Emboss((0.3, 0.3), (0.7, 0.7), p=1), 1),
    (A.ChannelShuffle(p=1), 0),
    (A.OneOf([A.InvertImg(p=0.1), A.Pad(1, p=0.2)], p=1), 0),
    (A.OneOrOther(A.InvertImg(p=0.1), A.Pad(1)), 0),
    (A.SomeOf([A.InvertImg(p=1), A.Pad(1), A.HorizontalFlip(p=1)], 2), 0),
    (A.RandomOrder([A.InvertImg(p=1), A.Pad(1)], 2), 0),
    (A.Sequential([A.InvertImg(p=1), A.Pad(1)], p=1), 0),
    (A.Compose([ToTensorV2()]), 0),
    (A.Compose([A.Normalize(), ToTensorV2()]), 0),
    (A.Compose([A.Normalize(0.5, 0.25)]), 0),
    (A.Compose([A.Normalize((120, 110, 100), (58, 57, 59), max_pixel_value=1), ToTensorV2()]), 0),
    (A.Compose([A.ToFloat(), ToTensorV2()]), 0),
    (A.Compose([A.ToFloat(), A.Normalize(max_pixel_value=1), ToTensorV2()]), 0),
    (A.Compose([A.Normalize(), A.PadIfNeeded(30, 40), ToTensorV2()]), 0.5),
]


@pytest.mark.parametrize(("transform", "levels"), GEOMETRY + OTHERS, ids=name_of)
def test_a_transform_gives_albumentations_pixels(transform, levels):
    assert_same_pixels(transform, levels)


def test_hsv_shifts_are_opencvs_for_colours_of_all_kinds():
    assert_same_pixels(A.HueSaturationValue((71, 71), (-25, -25), (9, 9), p=1), 1, noise(200, 256))


RANDOM = [
    A.LongestMaxSize([12, 17, 40]),
    A.SmallestMaxSize([12, 17], p=0.7),
    A.RandomScale(0.4),
    A.RandomResizedCrop((12, 12)),
    A.RandomCrop(10, 12),
    A.PadIfNeeded(35, 50, position="random"),
    A.HorizontalFlip(),
    A.VerticalFlip(p=0.2),
    A.Rotate(),
    A.Affine((0.6, 1.2), (-0.2, 0.3), rotate=(-20, 40), shear=(-15, 5), p=0.8),
    A.Affine((0.4, 1.1), translate_px=(-5, 2), balanced_scale=True, keep_ratio=True, p=1),
    shift_scale_rotate(),
    A.RandomBrightnessContrast(),
    A.HueSaturationValue(),
    A.HueSaturationValue(20, 0, 0, p=1),
    A.HueSaturationValue(0, (-10, 60), 0, p=1),
    A.ColorJitter(),
    A.RGBShift(),
    A.RandomGamma(),
    A.ToGray(),
    A.ToSepia(),
    A.Solarize((0.3, 0.8)),
    A.Posterize((1, 4)),
    A.InvertImg(),
    A.Equalize(),
    A.Blur(),
    A.GaussianBlur(),
    A.GaussNoise(),
    A.CLAHE(40, (2, 2)),
    A.ImageCompression(quality_range=(3, 40)),
    A.MedianBlur(),
    A.Sharpen(),
    A.Emboss(),
    A.ShotNoise(),
    A.ChannelShuffle(),
    A.RandomRotate90(),
    A.D4(),
    A.GridDistortion(4, 0.6, p=0.8),
    A.GridDistortion(4, (-0.5, 0.2), normalized=False),
    A.CoarseDropout(),
    A.CoarseDropout((2, 6), (2, 9), (5, 12), fill="random_uniform", p=1),
    A.CoarseDropout((2, 6), fill="random"),
    A.OneOf([A.InvertImg(p=0.6), A.Pad(2, p=0.1), A.NoOp(p=0.3)], p=0.8),
    A.OneOrOther(A.InvertImg(p=0.1), A.Pad(2), p=0.3),
    A.SomeOf([A.InvertImg(p=0.7), A.Pad(2), A.NoOp()], 2, p=0.8),
    A.SomeOf([A.RandomBrightnessContrast(0.2, 0, p=1)], 4, replace=True),
    A.RandomOrder([A.InvertImg(p=1), A.Pad(2), A.VerticalFlip()], 2),
    A.Sequential([A.InvertImg(), A.Pad(2)]),
    A.Compose([A.InvertImg(), A.Pad(2)], p=0.7),
]


@pytest.mark.parametrize("transform", RANDOM, ids=name_of)
def test_a_transform_draws_as_albumentations_does(transform):
    assert_same_draws(transform)


def test_a_recipe_gives_the_same_bytes_on_a_device():
    changes = [A.Rotate(border_mode=4), A.Affine((0.5, 2), interpolation=2), A.ColorJitter(), A.Equalize()]
    transform = A.Compose([A.RandomResizedCrop((40, 40), interpolation=2), *changes, A.RandomCrop(9, 9)])
    on_cpu, on_device = (
        next(start(transform, [PICTURE] * 64, batch_size=64, device=device))["image"].numpy()
        for device in ("cpu", "opencl:0")
    )
    assert np.array_equal(on_cpu, on_device)


@pytest.mark.parametrize(
    "crop", [A.CenterCrop(30, 30), A.RandomCrop(30, 30), A.Crop(0, 0, 30, 30)], ids=name_of
)
def test_a_crop_that_does_not_fit_fails_in_both(crop):
    with pytest.raises(Exception, match=r"(?i)crop"):
        crop(image=np.array(PICTURE))
    with pytest.raises(feedmill.SampleError, match="pad_if_needed"):
        next(start(crop))
