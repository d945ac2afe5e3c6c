"""PNG and WebP, of which only a region is decoded."""

import random
import zlib

import pytest

from compare import assert_decoded, random_regions
from driver import failures, pipeline, run_everywhere
from pictures import encode, noise, save_all, scene

CORNER = [{"op": "crop", "top": 0, "left": 0, "height": 4, "width": 4}]


@pytest.mark.parametrize("format", ["webp", "png"])
def test_random_regions_equal_pillows(tmp_path, format):
    chance, files = random.Random(1), {}
    for seed in range(120):
        size = chance.choices([1, 2, 3, 15, 16, 17, 34, 67, 100], k=2)
        picture = chance.choice([scene, noise])(*size, seed)
        if seed % 4 == 0:
            picture.putalpha(noise(*size).getchannel(0))
        files[f"{seed}.{format}"] = encode(picture, format, quality=chance.choice([5, 50, 80, 100]))
    assert_decoded(tmp_path, save_all(tmp_path / "images", files), files, 0, **random_regions(30))


def test_damage_to_a_png_fails_it_whatever_the_crop(tmp_path):
    # Stored without compression, a changed byte is only a changed pixel.
    whole = encode(noise(400, 400), "png", compress_level=0)
    files = {"cut.png": whole[: len(whole) * 3 // 4]}
    for name, at in {"within the crop": 60, "below it": len(whole) - 100}.items():
        files[f"{name}.png"] = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
    path = pipeline(tmp_path, save_all(tmp_path / "images", files), CORNER, on_error="skip")
    assert failures(run_everywhere(path)).keys() == files.keys()


def test_a_png_whose_only_fault_is_a_crc_passes_as_in_pillow(tmp_path):
    whole = encode(scene(40, 40), "png")
    end = whole.rindex(b"IEND") - 4
    assert whole[end - 4 : end] == zlib.crc32(whole[whole.index(b"IDAT") : end - 4]).to_bytes(4)
    files = {"wrong.png": whole[: end - 4] + bytes(4) + whole[end:]}
    assert_decoded(tmp_path, save_all(tmp_path / "images", files), files, 0, ops=CORNER)


def test_a_webp_with_damaged_alpha_fails_alone(tmp_path):
    picture = scene(40, 40)
    picture.putalpha(noise(40, 40).getchannel(0))
    whole = encode(picture, "webp")
    at = whole.index(b"ALPH") + 8
    files = {"whole.webp": whole, "damaged.webp": whole[:at] + bytes([whole[at] | 0x20]) + whole[at + 1 :]}
    path = pipeline(tmp_path, save_all(tmp_path / "images", files), on_error="skip")
    assert list(failures(run_everywhere(path))) == ["damaged.webp"]
