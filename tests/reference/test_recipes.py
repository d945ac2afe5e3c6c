"""Every file in pipelines/ runs, and `preview` shows what it gives."""

import tomllib

import numpy as np
import pytest
from PIL import Image

from annotated import random_coco, write_coco
from deep import NUMBERS, deep_picture, save
from driver import DEVICES, PIXELS, ROOT, feedmill, pipeline, run, run_with_statistics
from encoding import make_video
from pictures import save_all, scene

# A live stream differs from run to run, so that recipe is tested with the cameras.
RECIPES = sorted(path for path in (ROOT / "pipelines").glob("*.toml") if path.stem != "camera")
# The margin round each picture of a sheet.
GAP = 4


def deep_flags(name, scratch):
    for at in range(3):
        size = (90 + 30 * at, 130)
        save_all(scratch / "photos", {f"{at}.jpg": scene(*size, at)})
        save(scratch / f"maps/{at}.tif", deep_picture(np.float32, 1, size, at) * 80)
        save(scratch / f"scenes/{at}.tif", deep_picture(np.uint16, 13, size, at) // 16)
        save(scratch / f"masks/{at}.png", deep_picture(np.uint8, 1, size, at) // 64)
    if name == "bands":
        return ["--input", scratch / "scenes", "--set", f"source.masks={scratch / 'masks'}"]
    return ["--input", scratch]


def flags_for(recipe, scratch):
    kind = tomllib.loads(recipe.read_text())["source"]["kind"]
    if recipe.stem in ("bands", "depth"):
        return deep_flags(recipe.stem, scratch)
    if kind == "video":
        for at in range(3):
            make_video(scratch / f"videos/{at}/clip.mp4", count=20, first=100 * at)
        return ["--input", scratch / "videos"]
    if kind == "coco":
        coco = random_coco(scratch, [(60, 80), (90, 70), (64, 64)], [3, 0, 2])
        return ["--input", coco.images, "--set", f"source.annotations={coco.annotations}"]
    files = {f"{at}/photo.jpg": scene(90 + 30 * at, 130, at) for at in range(3)}
    return ["--input", save_all(scratch / "photos", files)]


def sheet(path, scratch, *flags):
    feedmill("preview", path, "--out", scratch / "sheet.png", *flags)
    return np.array(Image.open(scratch / "sheet.png"))


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.stem)
def test_a_recipe_runs_and_previews_alike_on_every_device(recipe, tmp_path):
    flags = flags_for(recipe, tmp_path)
    devices = DEVICES
    if recipe.stem == "custom-kernel":
        devices = ["auto", "opencl:0"]
        assert "OpenCL" in feedmill("run", recipe, *flags, "--device", "cpu", status=2).stderr
    runs = [run_with_statistics(recipe, *flags, "--device", device) for device in devices]
    ([first], _), ([second], statistics) = runs
    assert statistics["samples"] == 3
    assert first.keys == second.keys
    assert first.tensors.keys() == second.tensors.keys()
    for name, tensor in first.tensors.items():
        assert np.isfinite(tensor).all()
        assert tensor.tobytes() == second.tensors[name].tobytes(), name
    sheets = [sheet(recipe, tmp_path, *flags, "--device", device) for device in devices]
    assert np.array_equal(*sheets)
    assert len(np.unique(sheets[0])) > 5


@pytest.mark.parametrize("mask", [{"mask": "instances"}, {"mask": "classes", "mask_dtype": "i64"}])
def test_preview_draws_boxes_keypoints_and_masks(tmp_path, mask):
    points = [[20, 15, 2], [0, 0, 0], [0, 0, 0], [26, 24, 1], [0, 0, 0]]
    coco = write_coco(tmp_path, [((40, 60), [(3, [10, 8, 24, 22], points)]), ((40, 60), [])])
    plain = [batch.tensors["image"][0] for batch in run(coco.pipeline(tmp_path))]

    def drawn(**keys):
        whole = sheet(coco.pipeline(tmp_path, outputs={"image": PIXELS | keys}), tmp_path)
        first, second = (whole[GAP:-GAP, left : left + 60] for left in (GAP, 60 + 2 * GAP))
        assert np.array_equal(second, plain[1])
        return (first != plain[0]).any(axis=2)

    inside = np.zeros((40, 60), bool)
    inside[8:30, 10:34] = True
    outline = inside.copy()
    outline[9:29, 11:33] = False
    assert not drawn(boxes=False).any()
    assert np.array_equal(drawn(), outline)
    assert np.array_equal(drawn(**mask), inside)
    outline[13:17, 18:22] = outline[22:26, 24:28] = True
    assert np.array_equal(drawn(keypoints=True), outline)


def test_preview_stretches_a_dark_picture_and_marks_its_holes(tmp_path):
    ramp = np.tile(np.linspace(2, 90, 200, dtype=np.float32)[:, None], (20, 1, 1))
    ramp[5, 7] = np.nan
    save(tmp_path / "in/a.tif", ramp)
    shown = sheet(pipeline(tmp_path, tmp_path / "in", outputs={"image": {"channels": "gray"}}), tmp_path)
    shown = shown[GAP:-GAP, GAP:-GAP].astype(int)
    assert shown[5, 7].tolist() == [255, 0, 255]
    assert np.abs(shown[0] - np.linspace(0, 255, 200)[:, None]).max() <= 4


def test_preview_shows_every_band_beside_false_colours(tmp_path):
    # Each band is bright in a stripe of its own.
    bands = np.uint16(np.arange(50)[None, :, None] // 10 == np.arange(5)).repeat(30, 0) * 900 + 100
    save(tmp_path / "in/a.tif", np.pad(bands, [(0, 0), (0, 10), (0, 0)], constant_values=100))
    shown = sheet(pipeline(tmp_path, tmp_path / "in", outputs={"image": NUMBERS}), tmp_path)
    colours, grid = shown[GAP:-GAP, GAP : GAP + 60], shown[GAP:-GAP, 2 * GAP + 60 : -GAP]
    assert colours[15, [5, 25, 45]].tolist() == [[0, 0, 255], [0, 255, 0], [255, 0, 0]]
    for band in range(5):
        line = grid[band // 3 * 10 + 4, band % 3 * 20 :][:19, 0]
        assert (np.flatnonzero(line > 127) * 60 / 19 + 1.5).mean() // 10 == band
