"""The colour operators that copy the roundings of Pillow's floats, over more inputs than the table has."""

import numpy as np
from PIL import Image, ImageOps

from branches import op, run_chains, torchvision
from driver import run
from pictures import save_all


def test_hue_equals_pillows_for_every_colour(tmp_path):
    cube = Image.frombytes("RGB", (4096, 4096), np.arange(1 << 24, dtype="<u4").tobytes(), "raw", "RGBX")
    chain = [op("hue", factor=0.17)]
    [(_, [picture])] = run_chains(tmp_path, save_all(tmp_path / "images", {"cube.bmp": cube}), [chain], run)
    assert np.array_equal(picture, torchvision(cube, chain))


def test_autocontrast_equals_pillows_for_ranges_of_any_length_and_place(tmp_path):
    generator, files = np.random.default_rng(0), {}
    for number in range(510):
        lengths = generator.integers(1, 256, 3) if number >= 255 else np.full(3, number + 1)
        ramps = np.minimum(np.arange(256)[None, :, None], lengths) + generator.integers(0, 256 - lengths)
        files[f"{number}.bmp"] = Image.fromarray(ramps.astype(np.uint8))
    images = save_all(tmp_path / "images", files)
    results = run_chains(tmp_path, images, [[op("autocontrast")]], batch_size=255)
    assert [key for key, [picture] in results if (picture != ImageOps.autocontrast(files[key])).any()] == []
