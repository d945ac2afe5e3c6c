"""`transform=` beside other settings, and what it refuses."""

import albumentations as A
import cv2
import numpy as np
import pytest
import torch
from timm.data import Mixup, create_transform
from torchvision import models
from torchvision import transforms as v1
from torchvision.transforms import v2

import feedmill
from feedmill import ops
from feedmill.torch import Loader
from recipes import MEAN, PICTURE, STD, start

NORMALIZE = [v1.ToTensor(), v1.Normalize(MEAN, STD)]
EVALUATION = v1.Compose([v1.CenterCrop(8), *NORMALIZE])
BOXES = A.BboxParams("coco")


class Sharper(v1.Resize):
    def forward(self, image):
        return super().forward(image)


class Thumbnail(v1.Resize):
    def __init__(self):
        super().__init__((5, 7))


@pytest.mark.parametrize(
    ("transform", "named"),
    [
        (v1.Compose([v1.Lambda(abs)]), "`Lambda` of torchvision"),
        (v2.Compose([abs]), "`abs`"),
        (v2.UniformTemporalSubsample(2), "`UniformTemporalSubsample` of torchvision"),
        (v2.ElasticTransform(sigma=(3.0, 4.0)), "`sigma=[3.0, 4.0]`"),
        (v1.FiveCrop(4), "`FiveCrop`"),
        (models.ResNet50_Weights.DEFAULT.transforms, "weights.transforms()"),
        (Sharper(4), "`Sharper` has no equal in feedmill: it changes `forward` of `Resize`"),
        (v1.Resize(4, v1.InterpolationMode.HAMMING), "`interpolation='hamming'`"),
        (v1.Pad(-1), "`padding=-1`"),
        (v1.Normalize(MEAN, STD), "no transform before it makes floats"),
        ([*NORMALIZE, v1.ColorJitter(0.1)], "after the image is normalised"),
        ([*NORMALIZE, v1.Pad(1, fill=9)], "`fill=9`"),
        ([v1.ToTensor(), v1.RandomApply(NORMALIZE[1:])], "only some samples get it"),
        (v1.RandomApply([v1.Grayscale()]), "only some samples get it"),
        ([v1.ToTensor(), v1.RandomErasing(value="random")], "after `Normalize`"),
        (v2.ToDtype(torch.float64), "`torch.float64`"),
        (v2.GaussianNoise(clip=False), "`clip=False`"),
        ([v2.Grayscale(), v2.GaussianNoise()], "one channel"),
        (A.Compose([A.OneOf([A.Superpixels()])]), "`Superpixels` of albumentations"),
        (A.ElasticTransform(approximate=True), "`approximate=True`"),
        (A.Compose([A.GridDistortion(border_mode=cv2.BORDER_REPLICATE)], BOXES), "`border_mode=1`"),
        (A.CoarseDropout(fill="inpaint_ns"), "`fill='inpaint_ns'`"),
        (A.Compose([A.CoarseDropout()], A.BboxParams("coco", min_area=4)), "`min_area`"),
        (A.ImageCompression("webp"), "`compression_type='webp'`"),
        (A.Sharpen(method="gaussian"), "`method='gaussian'`"),
        (A.Compose([A.Morphological()], BOXES), "changes boxes"),
        (A.CropNonEmptyMaskIfExists(4, 4, ignore_channels=[1]), "`ignore_channels=[1]`"),
        (A.AdditiveNoise(), "`AdditiveNoise`"),
        (A.Resize(4, 4, cv2.INTER_AREA), "`interpolation=3`"),
        (A.Resize(4, 4, area_for_downscale="image"), "`area_for_downscale='image'`"),
        (A.Rotate(crop_border=True), "`crop_border=True`"),
        (A.Rotate(border_mode=cv2.BORDER_WRAP), "`border_mode=3`"),
        (A.Affine(fit_output=True), "`fit_output=True`"),
        (A.RandomBrightnessContrast(brightness_by_max=False), "`brightness_by_max=False`"),
        (A.GaussNoise(per_channel=False), "`per_channel=False`"),
        (A.Equalize(mask=np.ones((4, 4), np.uint8)), "`mask`"),
        (A.Normalize(normalization="min_max"), "`normalization='min_max'`"),
        (A.Compose([A.Normalize()], p=0.5), "only some samples get it"),
        (A.Compose([A.Normalize(), A.RandomGamma()]), "`RandomGamma`"),
        (A.Compose([A.Rotate(border_mode=cv2.BORDER_REFLECT)], BOXES), "mirrors boxes"),
        (A.Compose([A.Rotate(rotate_method="ellipse")], BOXES), "`rotate_method='ellipse'`"),
        (A.Compose([A.Rotate()], A.BboxParams("albumentations")), "`format='albumentations'`"),
        (A.Compose([A.Rotate()], additional_targets={"other": "image"}), "`additional_targets`"),
        (create_transform(8, is_training=True, auto_augment="augmix-m5"), "`AugMixAugment` of timm"),
        (create_transform(8, is_training=True, auto_augment="3a"), "`GaussianBlurRand`"),
        (create_transform(8, is_training=True, train_crop_mode="rkrc"), "`random_scale_prob=0.5`"),
        (Mixup(mode="pair"), "`mode='pair'`"),
        (Mixup(cutmix_minmax=(0.2, 0.8)), "`cutmix_minmax=(0.2, 0.8)`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_has_no_equal_is_refused_by_name_with_the_way_out(transform, named):
    with pytest.raises(feedmill.SpecError) as refusal:
        start(transform)
    assert named in str(refusal.value)
    assert "ops.python" in str(refusal.value)


def test_a_subclass_that_only_gives_arguments_is_taken():
    assert next(start(Thumbnail()))["image"].shape == (1, 3, 5, 7)


def test_a_list_mixes_libraries_operators_and_functions():
    steps = [A.HorizontalFlip(p=1), ops.invert(), v2.RandomApply([ops.python(np.flipud)], 1), EVALUATION]
    expected = EVALUATION(PICTURE.rotate(180).point(lambda level: 255 - level))
    assert np.array_equal(next(start(steps))["image"].numpy()[0], expected)


def test_a_users_operator_is_left_as_it_was():
    invert = ops.invert()
    start(v1.RandomApply([invert], 0.5))
    assert invert == ops.invert()


def test_an_outputs_own_keys_join_the_transforms():
    outputs = {"image": {"dtype": "f16", "layout": "nhwc"}, "plain": {"from": "input", "dtype": "u8"}}
    batch = next(start(EVALUATION, outputs=outputs))
    assert np.array_equal(batch["image"].numpy()[0], EVALUATION(PICTURE).permute(1, 2, 0).half())
    assert np.array_equal(batch["plain"].numpy()[0], v1.PILToTensor()(PICTURE))


def test_an_output_may_normalise_a_transform_that_ends_in_bytes():
    batch = next(start([v1.CenterCrop(8), v1.PILToTensor()], outputs={"image": {"mean": MEAN, "std": STD}}))
    assert np.array_equal(batch["image"].numpy()[0], EVALUATION(PICTURE))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ops": [ops.invert()]}, "both given"),
        ({"outputs": {"image": {"mean": [0.5]}}}, "so does the output's `mean`"),
    ],
)
def test_settings_that_would_undo_a_part_of_the_transform_are_refused(settings, message):
    with pytest.raises(feedmill.SpecError, match=message):
        start(EVALUATION, **settings)


def test_a_normalisation_that_no_output_would_get_is_refused():
    with pytest.raises(feedmill.SpecError, match="`mean`, `std` of its output"):
        start([EVALUATION, ops.invert(id="end")], outputs={"image": {"from": "end"}})


def test_a_loader_takes_a_transform():
    loader = Loader([(PICTURE, 3)], transform=EVALUATION, batch_size=1, device="cpu", channels_last=True)
    [(images, labels)] = loader
    assert torch.equal(images[0], EVALUATION(PICTURE))
    assert labels.tolist() == [3]


def test_a_printed_pipeline_shows_what_the_transform_became():
    assert repr(start(EVALUATION)).splitlines()[1:] == [
        '  {"op": "center_crop", "size": [8, 8]}',
        '  image: {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}',
    ]


def test_no_library_is_imported_for_a_list_of_operators(script):
    code = """
        import sys, numpy, feedmill
        source = [numpy.zeros((2, 2, 3), "u1")]
        next(feedmill.Pipeline(source, transform=[feedmill.ops.invert()], batch_size=1, device="cpu"))
        print(*{"torch", "torchvision", "timm", "albumentations", "cv2"} & set(sys.modules))
    """
    assert script(code).strip() == ""
