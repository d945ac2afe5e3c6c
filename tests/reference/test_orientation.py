"""EXIF orientations, alone and under operators."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from branches import HORIZONTAL_FLIP, VERTICAL_FLIP, beside_torchvision, center_crop, crop, resize
from compare import assert_close, assert_decoded, batched_regions
from driver import pipeline, rows, run_everywhere
from pictures import encode, save_all, scene

FORMATS = {"jpeg": {}, "png": {}, "webp": {"lossless": True}, "tiff": {}}


def tagged(format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return encode(scene(45, 70, orientation), format, exif=exif, **FORMATS[format])


@pytest.fixture
def turned(tmp_path):
    files = {f"{number}.{format}": tagged(format, number) for format in FORMATS for number in range(1, 9)}
    return save_all(tmp_path / "images", files), files


@pytest.mark.parametrize("settings", [{}, batched_regions(13, 22)], ids=["whole", "regions"])
def test_all_eight_orientations_come_upright(turned, tmp_path, settings):
    assert_decoded(tmp_path, *turned, 0, **settings)


def test_crops_flips_and_nearest_see_the_upright_picture(turned, tmp_path):
    chains = [
        [crop(3, 5, 20, 31), HORIZONTAL_FLIP],
        [VERTICAL_FLIP, crop(-4, 30, 60, 50)],
        [center_crop([30, 21])],
        [resize([31, 100], "nearest"), crop(2, 9, 20, 70), resize(17, "nearest")],
    ]
    assert_close(beside_torchvision(tmp_path, turned[0], chains), 0)


def test_a_resize_sees_the_upright_picture(turned, tmp_path):
    chains = [[resize(32), center_crop(28)], [crop(3, 5, 20, 31), resize([50, 17]), HORIZONTAL_FLIP]]
    assert_close(beside_torchvision(tmp_path, turned[0], chains), 1)


def test_without_exif_pictures_stay_as_stored(tmp_path):
    images = save_all(
        tmp_path / "images", {f"{number}.jpg": tagged("jpeg", number) for number in range(1, 9)}
    )
    delivered = rows(run_everywhere(pipeline(tmp_path, images, source={"exif": False})))
    assert len(delivered) == 8
    assert_close(((key, row["image"], np.asarray(Image.open(images / key))) for key, row in delivered), 0)
