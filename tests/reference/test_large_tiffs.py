"""Of a large local TIFF, only the strips or tiles under a crop are read."""

import tarfile

import numpy as np
import pytest
import tifffile

from compare import source_box
from deep import DEVICES, NUMBERS, deep_picture, save
from driver import failures, pipeline, rows, run

SIZE = (900, 1000)
OUTPUTS = {"image": NUMBERS | {"transform": True}}
CROP = [{"op": "random_crop", "size": [70, 90]}]
# Less than any of the files.
LIMITS = {"max_bytes": "1MiB"}
TILES = {"tile": (64, 128)}
LAYOUTS = {
    "tiles": TILES,
    "deflate": TILES | {"compression": "zlib", "predictor": True, "byteorder": ">"},
    "bigtiff": TILES | {"compression": "lzw", "bigtiff": True},
    "strips": {"rowsperstrip": 7},
}


def assert_crops(batches, pictures, count):
    assert failures(batches) == {}
    assert len(rows(batches)) == count
    for key, row in rows(batches):
        left, top, right, bottom = source_box(row)
        np.testing.assert_array_equal(row["image"], pictures[key][top:bottom, left:right], key)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """A folder of large TIFFs, and the picture of each."""
    folder = tmp_path_factory.mktemp("scenes")
    pictures = {
        f"{name}.tif": save(folder / f"{name}.tif", deep_picture("u2", 2, SIZE, seed), **options)
        for seed, (name, options) in enumerate(LAYOUTS.items())
    }
    planes = deep_picture("u2", 2, SIZE, seed=9)
    options = TILES | {"photometric": "minisblack", "planarconfig": "separate"}
    tifffile.imwrite(folder / "planes.tif", planes.transpose(2, 0, 1), **options)
    return folder, pictures | {"planes.tif": planes}


@pytest.mark.parametrize("device", DEVICES)
def test_crops_need_no_room_for_the_whole_file(scenes, tmp_path, device):
    folder, pictures = scenes
    flags, env = DEVICES[device]
    path = pipeline(tmp_path, folder, CROP, OUTPUTS, limits=LIMITS, epochs=8, batch_size=5)
    assert_crops(run(path, *flags, env=env), pictures, 40)


def test_the_whole_picture_can_be_read_and_counts_towards_the_limit(scenes, tmp_path):
    folder, pictures = scenes
    assert_crops(run(pipeline(tmp_path, folder, outputs=OUTPUTS, batch_size=5)), pictures, 5)
    failed = failures(run(pipeline(tmp_path, folder, outputs=OUTPUTS, limits=LIMITS, on_error="skip")))
    assert failed.keys() == pictures.keys()
    assert all("limits.max_bytes" in error for error in failed.values()), failed


def test_members_of_a_local_shard_are_cropped_alike(scenes, tmp_path):
    folder, pictures = scenes
    with tarfile.open(tmp_path / "shard.tar", "w") as shard:
        for key in pictures:
            shard.add(folder / key, key)
    batches = run(pipeline(tmp_path, tmp_path / "shard.tar", CROP, OUTPUTS, {"kind": "tar"}, epochs=2))
    assert_crops(batches, {key.removesuffix(".tif"): picture for key, picture in pictures.items()}, 10)


def test_a_turned_picture_is_cropped_upright(tmp_path):
    stored = save(tmp_path / "in/a.tif", deep_picture("u1", 3, SIZE), extratags=[(274, "H", 1, 6)], **TILES)
    crop = {"op": "crop", "top": 700, "left": 50, "height": 70, "width": 90}
    [(_, row)] = rows(run(pipeline(tmp_path, tmp_path / "in", [crop], limits=LIMITS)))
    np.testing.assert_array_equal(row["image"], np.rot90(stored, -1)[700:770, 50:140])


def test_a_file_that_is_cut_short_fails_whatever_the_crop(scenes, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/cut.tif").write_bytes((scenes[0] / "deflate.tif").read_bytes()[:-100])
    corner = {"op": "crop", "top": 0, "left": 0, "height": 9, "width": 9}
    failed = failures(run(pipeline(tmp_path, tmp_path / "in", [corner], OUTPUTS, on_error="skip")))
    assert "damaged or cut short" in failed["cut.tif"]
