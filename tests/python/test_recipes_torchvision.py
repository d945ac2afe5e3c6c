"""torchvision's transforms under `transform=`, against torchvision."""

import numpy as np
import pytest
import torch
from torchvision import models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

from pictures import flat
from recipes import MEAN, STD, TEAL, assert_same_draws, assert_same_pixels, name_of, ours, theirs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NEAREST, BILINEAR, BICUBIC = InterpolationMode.NEAREST, InterpolationMode.BILINEAR, InterpolationMode.BICUBIC


def with_few_outcomes(t):
    """Transforms that both versions have, each with its bound in levels."""
    normalize = [t.ToTensor(), t.Normalize(MEAN, STD)]
    return [
        (t.Resize(15), 1),
        (t.Resize((30, 20), BICUBIC), 1),
        (t.Resize(20, InterpolationMode.LANCZOS, max_size=25), 1),
        (t.Resize(15, NEAREST), 0),
        (t.Compose([t.Resize(9, antialias=False), t.ToTensor()]), 1),
        (t.Compose([t.ToTensor(), t.Resize(9, antialias=False)]), 1),
        (t.Compose([t.ToTensor(), t.Resize((9, 50), BICUBIC, antialias=False)]), 1.2),
        (t.Compose([t.PILToTensor(), t.Resize(9, NEAREST)]), 0),
        (t.Compose([t.PILToTensor(), t.Resize(9, InterpolationMode.NEAREST_EXACT)]), 0),
        (t.CenterCrop((10, 41)), 0),
        (t.RandomCrop((24, 36), padding=(1, 2, 3, 0), fill=TEAL), 0),
        (t.RandomCrop((25, 33), pad_if_needed=True, padding_mode="reflect"), 0),
        (t.RandomResizedCrop((12, 14), scale=(0.7, 0.7), ratio=(1.5, 1.5)), 1),
        (t.Pad((1, 2), fill=7), 0),
        (t.Pad([1, 2, 3, 4], padding_mode="symmetric"), 0),
        (t.RandomHorizontalFlip(1), 0),
        (t.RandomVerticalFlip(1), 0),
        (t.RandomRotation((21, 21), expand=True, fill=TEAL), 0),
        (t.RandomRotation((-33, -33), BILINEAR, center=[4, 9]), 1),
        (t.RandomAffine((12, 12), (0.05, 0.1), (0.9, 0.9), (7, 7, -3, -3), BILINEAR, fill=50), 1),
        (t.RandomPerspective(0.07, p=1, fill=TEAL), 1),
        (t.ColorJitter((1.3, 1.3), (0.6, 0.6), (1.5, 1.5), (0.1, 0.1)), 0),
        (t.Grayscale(), 0),
        (t.Grayscale(3), 0),
        (t.RandomGrayscale(1), 0),
        (t.RandomInvert(1), 0),
        (t.RandomPosterize(3, 1), 0),
        (t.RandomSolarize(120, 1), 0),
        (t.Compose([t.ToTensor(), t.RandomSolarize(0.45, 1)]), 0),
        (t.RandomAdjustSharpness(2.5, 1), 0),
        (t.RandomAutocontrast(1), 0),
        (t.RandomEqualize(1), 0),
        (t.GaussianBlur((3, 7), 1.3), 1),
        (t.RandAugment(1, 20, fill=TEAL), 0),
        (t.TrivialAugmentWide(3), 0),
        (t.AutoAugment(t.AutoAugmentPolicy.CIFAR10), 0),
        (t.RandomApply([t.RandomInvert(1), t.Pad(1)], 0.7), 0),
        (t.RandomChoice([t.RandomInvert(1), t.Pad(1)]), 0),
        (t.RandomOrder([t.RandomInvert(1), t.Pad(1)]), 0),
        (torch.nn.Sequential(t.CenterCrop(9), torch.nn.Identity()), 0),
        (t.Compose(normalize), 0),
        (t.Compose([*normalize, t.Normalize([0.1], [2.0])]), 0),
        (t.Compose([t.Grayscale(), t.ToTensor(), t.Normalize([0.13], [0.31])]), 0),
        (t.Compose([t.PILToTensor(), t.ConvertImageDtype(torch.float32)]), 0),
        (t.Compose([t.ToTensor(), t.ToPILImage(), t.RandomSolarize(120, 1)]), 0),
        (t.Compose([*normalize, t.Resize(15), t.Pad(2), t.CenterCrop(22)]), 1),
        (t.Compose([*normalize, t.RandomErasing(1, (0.6, 0.6), (0.7, 0.7))]), 0.5),
        (t.Compose([*normalize, t.RandomErasing(1, (0.6, 0.6), (0.7, 0.7), value=(1, -1, 0.5))]), 0.5),
        (t.Compose([t.ToTensor(), t.RandomErasing(1, (0.6, 0.6), (0.7, 0.7)), t.Normalize(MEAN, STD)]), 0),
    ]


ONLY_V2 = [
    (v2.Resize(None, max_size=19), 1),
    (v2.RandomResize(10, 13), 1),
    (v2.RandomShortestSize([11, 30], max_size=40), 1),
    (v2.ScaleJitter((20, 50), (0.8, 0.8)), 1),
    (v2.RandomZoomOut({"others": TEAL, tv_tensors.Mask: 255}, (1.2, 1.2), p=1), 0),
    (v2.RandomPhotometricDistort((1.1, 1.1), (0.7, 0.7), (1.4, 1.4), (0.04, 0.04), p=1), 0),
    (v2.JPEG((20, 23)), 0),
    (v2.RandomChannelPermutation(), 0),
    (v2.Compose([v2.Grayscale(), v2.RGB(), v2.Identity(), v2.ClampBoundingBoxes()]), 0),
    (v2.Compose([v2.ToImage(), v2.ToDtype(torch.uint8, scale=True), v2.ToPureTensor()]), 0),
    (v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]), 0),
    (v2.Compose([v2.ToImage(), v2.ToDtype({tv_tensors.Image: torch.float32, "others": None})]), 0),
    (v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize([120, 110, 100], [58, 57, 59])]), 0),
    (v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.GaussianNoise(0.1, 0)]), 0.5),
]

PRESETS = [
    (models.ResNet50_Weights.DEFAULT.transforms(), 1),
    (models.EfficientNet_B0_Weights.DEFAULT.transforms(), 1),
    (models.detection.FasterRCNN_ResNet50_FPN_Weights.DEFAULT.transforms(), 0),
    (models.segmentation.DeepLabV3_ResNet50_Weights.DEFAULT.transforms(), 1),
]


@pytest.mark.parametrize(
    ("transform", "levels"), with_few_outcomes(v1) + with_few_outcomes(v2) + ONLY_V2 + PRESETS, ids=name_of
)
def test_a_transform_gives_torchvisions_pixels(transform, levels):
    assert_same_pixels(transform, levels)


def random_ones(t):
    """Transforms that draw. Both versions are used, each for every second one."""
    normalize = [t.ToTensor(), t.Normalize(MEAN, STD)]
    return [
        t.RandomResizedCrop(12),
        t.RandomCrop(16, padding=4),
        t.RandomHorizontalFlip(),
        t.RandomVerticalFlip(0.2),
        t.RandomRotation(40),
        t.RandomAffine(20, (0.2, 0.1), (0.7, 1.2), 15),
        t.RandomPerspective(),
        t.ColorJitter(0.4, 0.4, 0.4, 0.1),
        t.RandomGrayscale(0.3),
        t.RandomInvert(),
        t.RandomPosterize(2),
        t.RandomSolarize(100),
        t.RandomAdjustSharpness(4),
        t.RandomAutocontrast(),
        t.RandomEqualize(),
        t.GaussianBlur(7),
        t.RandAugment(),
        t.TrivialAugmentWide(),
        t.AutoAugment(),
        t.RandomApply([t.RandomInvert(0.6)], 0.5),
        t.RandomChoice([t.RandomInvert(1), t.Pad(2), torch.nn.Identity()], [5, 1, 3]),
        t.RandomOrder([t.RandomInvert(1), t.Pad(2)]),
        t.Compose([*normalize, t.RandomErasing()]),
        t.Compose([*normalize, t.RandomErasing(0.7, value="random")]),
    ]


RANDOM = [
    *random_ones(v1)[::2],
    *random_ones(v2)[1::2],
    v2.RandomResize(10, 13),
    v2.RandomShortestSize([11, 15, 30], max_size=40),
    v2.ScaleJitter((20, 50), (0.3, 1.5)),
    v2.RandomZoomOut(side_range=(1, 2)),
    v2.RandomPhotometricDistort(),
    v2.RandomChannelPermutation(),
    v2.JPEG((3, 40)),
    v2.AugMix(interpolation=NEAREST),
    v1.AugMix(9, 2, 1, 0.4, all_ops=False, interpolation=NEAREST, fill=TEAL),
]


@pytest.mark.parametrize("transform", RANDOM, ids=name_of)
def test_a_transform_draws_as_torchvision_does(transform):
    assert_same_draws(transform)


def test_noise_has_torchvisions_mean_and_spread():
    transform = v2.Compose(
        [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.GaussianNoise(0.05, 0.08)]
    )
    picture = flat(60, 60).point(lambda _: 128)
    [own], other = ours(transform, 1, picture), next(theirs(transform, picture))
    quantiles = np.linspace(0.02, 0.98, 13)
    assert np.abs(np.quantile(own, quantiles) - np.quantile(other, quantiles)).max() < 2 / 255
