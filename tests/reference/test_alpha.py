"""A file's transparency, against Pillow's `alpha_composite`."""

import numpy as np
import pytest
from PIL import Image

from compare import assert_close
from driver import failures, pipeline, rows, run
from pictures import encode, noise, save_all
from stills import EXTRA_SAMPLES, PREMULTIPLIED, STRAIGHT, placed_gif, tiff

GROUNDS = {"default": (255, 255, 255), "black": (0, 0, 0), "levels": (10, 128, 201), "drop": None}


def files():
    # Every pair of a level and an alpha.
    level, alpha = np.mgrid[:256, :256].astype(np.uint8)
    every = np.dstack([level, 255 - level, level // 3, alpha])
    rgba, few = Image.fromarray(every[::9, ::7].copy()), noise(20, 30).quantize(16)
    premultiplied = np.array(rgba.convert("RGBa"))
    return {
        "every.png": encode(Image.fromarray(every), "PNG"),
        "grey.png": encode(rgba.convert("LA"), "PNG"),
        "palette.png": encode(few, "PNG", transparency=bytes(range(0, 256, 16))),
        "key.png": encode(few.convert("RGB"), "PNG", transparency=few.convert("RGB").getpixel((0, 0))),
        "lossless.webp": encode(rgba, "WEBP", lossless=True, exact=True),
        "plain.gif": encode(few, "GIF", transparency=3),
        "margin.gif": placed_gif(few, (40, 33), (4, 6), transparency=3),
        "straight.tif": encode(rgba, "TIFF"),
        "grey.tif": encode(rgba.convert("LA"), "TIFF"),
        "planar.tif": tiff(np.array(rgba), {EXTRA_SAMPLES: STRAIGHT}, planar=True),
        "deep.tif": tiff(np.array(rgba) * np.uint16(257), {EXTRA_SAMPLES: STRAIGHT}),
        "premultiplied.tif": tiff(premultiplied, {EXTRA_SAMPLES: PREMULTIPLIED}),
    }


@pytest.mark.parametrize("name", GROUNDS)
def test_alpha_is_blended_on_the_ground_as_in_pillow(tmp_path, name):
    images, ground = save_all(tmp_path / "in", files()), GROUNDS[name]
    source = {"default": {}, "levels": {"alpha": ground}}.get(name, {"alpha": name})
    batches = run(pipeline(tmp_path, images, source=source, on_error="skip"))
    assert failures(batches) == {}

    def reference(key):
        with Image.open(images / key) as image:
            image = image.convert("RGBA")
        if ground:
            image = Image.alpha_composite(Image.new("RGBA", image.size, ground), image)
        return image.convert("RGB")

    assert_close(((key, row["image"], reference(key)) for key, row in rows(batches)), 0)


@pytest.mark.parametrize("name", GROUNDS)
def test_deep_premultiplied_colours_are_rounded_only_once(tmp_path, name):
    """Pillow is no reference here, since it cuts them to 8 bits before it divides."""
    opacity = np.random.default_rng(0).integers(1, 65536, (20, 30, 1)) / 65535
    stored = (np.dstack([np.array(noise(20, 30)) / 255 * opacity, opacity]) * 65535).round()
    file, ground = tiff(stored.astype(np.uint16), {EXTRA_SAMPLES: PREMULTIPLIED}), GROUNDS[name]
    images = save_all(tmp_path / "in", {"deep.tif": file})
    [(key, row)] = rows(run(pipeline(tmp_path, images, source={"alpha": ground or name})))
    colours = stored[..., :3] / 257
    assert_close(
        [(key, row["image"], colours + ground * (1 - opacity) if ground else colours / opacity)], 0.501
    )
