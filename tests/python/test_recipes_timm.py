"""timm's transforms, and the mixing of timm and torchvision, under `transform=`."""

import numpy as np
import pytest
import torch
from PIL import Image
from timm.data import FastCollateMixup, Mixup, auto_augment, create_transform, transforms
from timm.data.random_erasing import RandomErasing
from torchvision.transforms import Compose, Normalize, ToTensor, v2

import feedmill
from recipes import (
    MEAN,
    STD,
    TEAL,
    assert_alike,
    assert_same_draws,
    assert_same_pixels,
    name_of,
    ours,
    seed,
    start,
)

WITHOUT_EQUAL = ("TranslateX", "TranslateY", "GaussianBlur", "GaussianBlurRand")
WARPS = ("Rotate", "ShearX", "ShearY", "TranslateXRel", "TranslateYRel")
NORMALIZE = [ToTensor(), Normalize(MEAN, STD)]


@pytest.mark.parametrize("magnitude", [2.3, 9, 14])
@pytest.mark.parametrize("name", [name for name in auto_augment.NAME_TO_OP if name not in WITHOUT_EQUAL])
def test_a_change_gives_timms_pixels(name, magnitude):
    change = auto_augment.AugmentOp(name, 1, magnitude, {"img_mean": TEAL, "magnitude_max": 13})
    assert_same_pixels(change, 1 if name in WARPS else 0)


FIXED = [
    (create_transform(16), 1),
    (create_transform(16, interpolation="bicubic", crop_pct=0.95, mean=(0.5,) * 3, std=(0.5,) * 3), 1),
    (create_transform(16, crop_mode="squash"), 1),
    (create_transform(20, crop_mode="border", crop_pct=1), 1),
    (create_transform((3, 12, 20)), 1),
    (create_transform(16, use_prefetcher=True), 1),
    (create_transform(16, is_training=True, no_aug=True), 1),
    (create_transform(12, is_training=True, scale=(0.7, 0.7), ratio=(1.5, 1.5), color_jitter=None), 1),
    (transforms.CenterCropOrPad((30, 21), padding_mode="reflect"), 0),
    (transforms.ToTensor(), 0),
    (auto_augment.rand_augment_transform("rand-m7-n1-p1-inc1"), 1),
    (auto_augment.auto_augment_transform("original", {"interpolation": Image.Resampling.NEAREST}), 0),
    (Compose([*NORMALIZE, RandomErasing(1, 0.6, 0.6, 0.7, 0.7, device="cpu")]), 0.5),
]


@pytest.mark.parametrize(("transform", "levels"), FIXED, ids=name_of)
def test_a_transform_gives_timms_pixels(transform, levels):
    assert_same_pixels(transform, levels)


def test_an_array_for_the_prefetcher_is_timms():
    picture = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    assert np.array_equal(ours(transforms.ToNumpy(), 1, picture)[0], transforms.ToNumpy()(picture))


TRAINING = create_transform(
    16,
    is_training=True,
    auto_augment="rand-m9-mstd0.5-inc1",
    interpolation="random",
    re_prob=0.25,
    re_mode="pixel",
)
POLICIES = ["m9-mstd0.5-inc1", "m5-n3-p0.8", "m12-mstd101-mmax15-inc1-p1", "m7-mstd3-tweights-p1"]
RANDOM = [
    TRAINING,
    create_transform(16, is_training=True),
    *(auto_augment.rand_augment_transform(f"rand-{policy}") for policy in POLICIES),
    auto_augment.auto_augment_transform("v0-mstd0.5"),
    auto_augment.AugmentOp("Brightness", 0.8, 7, {"magnitude_std": 3}),
    *(
        Compose([*NORMALIZE, RandomErasing(0.8, mode=mode, max_count=3, device="cpu")])
        for mode in ("const", "rand", "pixel")
    ),
]


@pytest.mark.parametrize("transform", RANDOM, ids=name_of)
def test_a_transform_draws_as_timm_does(transform):
    assert_same_draws(transform)


def test_the_usual_rand_augment_is_one_operator():
    [op] = [op for op in feedmill.recipes.translate(TRAINING).ops if "augment" in op["op"]]
    strength = {"magnitude": 9, "magnitude_std": 0.5, "increasing": True}
    assert op == {"op": "timm_rand_augment", "num_ops": 2, "chance": 0.5, "fill": [124, 116, 104], **strength}


def test_erasing_noise_is_a_standard_normal_that_is_not_clipped():
    transform = Compose([*NORMALIZE, RandomErasing(1, 0.8, 0.8, 1, 1, mode="pixel", device="cpu")])
    [result] = ours(transform, 1, np.zeros((120, 120, 3), np.uint8))
    # The rectangle covers the middle wherever it lies.
    noise = result[:, 15:105, 15:105].reshape(3, -1).T
    assert_alike(noise, np.random.default_rng(0).normal(size=noise.shape), slack=0.02)
    # Black and white lie within 2.7 of the mean.
    assert (noise.min(0) < -3).all()
    assert (noise.max(0) > 3).all()


ROWS, SIDE, CLASSES = 4, 9, 6
# Each row is flat, and has its own class.
LEVELS = np.array([10, 90, 170, 250], np.uint8)
PICTURES = np.broadcast_to(LEVELS[:, None, None, None], (ROWS, SIDE, SIDE, 3))


def mixing_traits(pictures, labels, smoothing):
    """Checks that a batch's pixels follow its labels, and gives what was drawn for its first two rows."""
    assert np.allclose(labels[:, ROWS:], smoothing / CLASSES)
    shares = (labels[:, :ROWS] - smoothing / CLASSES) / (1 - smoothing)
    assert np.abs(pictures.mean((1, 2, 3)) - shares @ LEVELS).max() < 0.51
    is_cut = np.ptp(pictures[0]) > 0
    return [shares[0, 0], abs(shares[0, 0] - shares[1, 1]), is_cut, shares[0, 0] * is_cut]


@pytest.mark.parametrize(
    ("mix", "smoothing"),
    [
        (Mixup(0.8, 1.0, num_classes=CLASSES), 0.1),
        (
            Mixup(0.2, 2.0, prob=0.7, switch_prob=0.8, mode="elem", label_smoothing=0.3, num_classes=CLASSES),
            0.3,
        ),
        (Mixup(0, 1.0, label_smoothing=0, num_classes=CLASSES), 0),
        (v2.MixUp(alpha=0.4, num_classes=CLASSES), 0),
        (v2.CutMix(num_classes=CLASSES), 0),
        (v2.RandomChoice([v2.MixUp(num_classes=CLASSES), v2.CutMix(num_classes=CLASSES)], [1, 3]), 0),
    ],
    ids=name_of,
)
def test_mixing_draws_as_its_library_does_and_the_labels_follow_the_pixels(mix, smoothing):
    source = list(zip(PICTURES, range(ROWS), strict=True))
    batches = start([v2.PILToTensor(), mix], source=source, batch_size=ROWS, epochs=600)
    own = [mixing_traits(batch["image"].numpy(), batch["label.soft"].numpy(), smoothing) for batch in batches]
    seed()
    pictures = torch.tensor(PICTURES).permute(0, 3, 1, 2).float()
    mixed = (mix(pictures.clone(), torch.arange(ROWS)) for _ in range(600))
    other = [mixing_traits(images.numpy(), labels.numpy(), smoothing) for images, labels in mixed]
    assert_alike(own, other, slack=1e-3)


def test_the_collating_mixup_is_the_plain_one():
    plain, collating = (feedmill.recipes.translate(kind(0.8, 1.0)).ops for kind in (Mixup, FastCollateMixup))
    assert plain == collating


def test_labels_are_smoothed_while_mixing_is_switched_off():
    mix = Mixup(num_classes=CLASSES)
    mix.mixup_enabled = False
    batch = next(start(mix, source=list(zip(PICTURES, range(ROWS), strict=True)), batch_size=ROWS))
    _, expected = mix(torch.zeros(ROWS, 3, SIDE, SIDE), torch.arange(ROWS))
    assert np.allclose(batch["label.soft"].numpy(), expected)
