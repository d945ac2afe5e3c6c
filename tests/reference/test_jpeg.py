"""Generated JPEGs against Pillow, which must agree to the last bit."""

import itertools
import random

import pytest
from PIL import ImageFile

from compare import assert_decoded, batched_regions, random_regions
from pictures import encode, flat, noise, save_all, scene

# Around the edges of blocks and MCUs, and the widths at which libjpeg changes its upsampling.
SIDES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 64, 65, 100, 131]
# Luma blocks across and down an MCU: those wanted, and those of the file that is relabelled to get them.
RELABELLED = {"4:4:0": ((1, 2), "4:2:2", (2, 1)), "4:1:1": ((4, 1), "4:2:0", (2, 2))}


def jpeg(draw, height, width, sampling, seed, **options):
    if sampling in ("L", "CMYK"):
        return encode(draw(height, width, seed).convert(sampling), "JPEG", **options)
    if sampling == "RGB":
        return encode(draw(height, width, seed), "JPEG", keep_rgb=True, **options)
    if sampling not in RELABELLED:
        return encode(draw(height, width, seed), "JPEG", subsampling=sampling, **options)
    # Pillow cannot write these. A stream with as many MCUs of as many blocks is valid under their header.
    (across, down), written, (written_across, written_down) = RELABELLED[sampling]
    size = -(-height // (8 * down)) * 8 * written_down, -(-width // (8 * across)) * 8 * written_across
    file = bytearray(jpeg(draw, *size, written, seed, **options))
    frame = file.index(b"\xff\xc0\x00\x11\x08")
    file[frame + 5 : frame + 9] = height.to_bytes(2) + width.to_bytes(2)
    file[frame + 11] = across << 4 | down
    return bytes(file)


def generate(samplings, each, **fixed):
    chance, files = random.Random(1), {}
    for seed, (sampling, _) in enumerate(itertools.product(samplings, range(each))):
        draw = chance.choice([scene, scene, noise, flat])
        height, width = (1, 1) if seed % each == 0 else chance.choices(SIDES, k=2)
        if seed % each == 1:
            height, width = chance.randint(200, 500), chance.randint(200, 500)
        restarts = [{}, {}, {"restart_marker_rows": 1}, {"restart_marker_blocks": chance.randint(1, 11)}]
        options = chance.choice(restarts) | fixed
        options["quality"] = chance.choice([1, 100, chance.randint(1, 100), chance.randint(70, 99)])
        options["optimize"] = chance.random() < 0.5
        words = [seed, draw.__name__, height, width, sampling, *itertools.chain(*options.items())]
        files["-".join(map(str, words)) + ".jpg"] = jpeg(draw, height, width, sampling, seed, **options)
    return files


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    usual = ["L", "4:4:4", "4:2:2", "4:2:0"]
    with pytest.MonkeyPatch.context() as patch:
        # Optimised noise outgrows the buffer that Pillow would choose.
        patch.setattr(ImageFile, "MAXBLOCK", 1 << 22)
        files = generate([*usual, "4:4:0"], 40) | generate(["4:1:1", "CMYK", "RGB"], 10)
        files |= generate([*usual, "CMYK"], 16, progressive=True)
    return save_all(tmp_path_factory.mktemp("jpegs"), files), files


WHOLE_IN_BATCHES = {
    "ops": [{"op": "crop", "top": 0, "left": 0, "height": 140, "width": 140}],
    "batch_size": 64,
    "source": {"shuffle": True},
}


@pytest.mark.parametrize(
    "settings",
    [{}, WHOLE_IN_BATCHES, random_regions(40), batched_regions(11, 19)],
    ids=["whole", "whole in batches", "regions", "regions in batches"],
)
def test_generated_jpegs_equal_pillows(generated, tmp_path, settings):
    assert_decoded(tmp_path, *generated, 0, **settings)
