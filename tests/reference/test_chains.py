"""The planner's short cuts change no byte: making only what a later crop shows, and fusing operators."""

import random

import numpy as np
import pytest
from PIL import ExifTags, Image

from branches import as_branches, crop, op, resize, run_chains, torchvision
from cases import ALONE, NEED_LABELS
from compare import assert_close
from driver import pipeline, rows, run, run_everywhere
from pictures import encode, noise, save_all

# The table's operators that need nothing but an image, by name.
VARIANTS = {}
for case in ALONE:
    if case.op["op"] not in ("blend", *NEED_LABELS):
        VARIANTS.setdefault(case.op["op"], []).append(case.op)
VARIANTS["resize"] = [resize(size, name) for size in ([23, 31], [90, 70]) for name in ("nearest", "lanczos")]
VARIANTS["crop"] = [crop(3, 5, 30, 40), crop(-4, 9, 50, 33)]
RESIZING = (
    "resize",
    "rescale",
    "resize_to_budget",
    "fit_bucket",
    "random_resized_crop",
    "letterbox",
    "pixelate",
)
# The places of the files with orientations 5 to 8, and what makes them upright.
ON_THEIR_SIDE = {
    4: Image.Transpose.TRANSPOSE,
    5: Image.Transpose.ROTATE_270,
    6: Image.Transpose.TRANSVERSE,
    7: Image.Transpose.ROTATE_90,
}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """A JPEG in each orientation, and two PNGs."""
    files = {"plain.png": noise(41, 59), "tiny.png": noise(2, 3)}
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        files[f"{orientation}.jpg"] = encode(noise(45, 67, orientation), "JPEG", exif=exif)
    return save_all(tmp_path_factory.mktemp("images"), files)


def random_chains(seed, length):
    """Each operator comes once at each place. Its id fixes its draws, wherever it runs."""
    generator = random.Random(seed)
    places = [generator.sample(sorted(VARIANTS), len(VARIANTS)) for _ in range(length)]
    return [
        [generator.choice(VARIANTS[name]) | {"id": f"op{number}_{place}"} for place, name in enumerate(names)]
        for number, names in enumerate(zip(*places, strict=True))
    ]


def results(scratch, images, chains, runner=run):
    """For each chain, its picture of each file."""
    # The last operator of a branch loses its id.
    ended = [[*chain, op("invert", p=0)] for chain in chains]
    return list(zip(*(pictures for _, pictures in run_chains(scratch, images, ended, runner)), strict=True))


def random_crop(generator):
    return crop(*(generator.randint(-6, 30) for _ in range(2)), *(generator.randint(1, 25) for _ in range(2)))


def assert_crops_equal(chains, wholes, crops, parts):
    pairs = (
        (f"file {file}: {chain} {cut}", part, torchvision(Image.fromarray(whole), [cut]))
        for chain, cut, *pictures in zip(chains, crops, wholes, parts, strict=True)
        for file, (whole, part) in enumerate(zip(*pictures, strict=True))
    )
    assert_close(pairs, 0)


@pytest.mark.parametrize("seed", range(8))
def test_a_crop_after_a_chain_shows_part_of_the_whole_result(images, tmp_path, seed):
    chains, generator = random_chains(seed, 1 + seed % 4), random.Random(seed)
    crops = [random_crop(generator) for _ in chains]
    cropped = [[*chain, cut] for chain, cut in zip(chains, crops, strict=True)]
    parts = results(tmp_path, images, cropped, run_everywhere if seed < 3 else run)
    assert_crops_equal(chains, results(tmp_path, images, chains), crops, parts)


def test_a_crop_after_a_lone_chain_decodes_enough(images, tmp_path):
    # Branches share one decode of all that any needs, which would hide too small a region.
    chains, generator = random_chains(8, 2), random.Random(8)
    crops = [random_crop(generator) for _ in chains]
    parts = [results(tmp_path, images, [[*chain, cut]])[0] for chain, cut in zip(chains, crops, strict=True)]
    assert_crops_equal(chains, results(tmp_path, images, chains), crops, parts)


@pytest.mark.parametrize("seed", range(10, 15))
def test_a_chain_equals_its_operators_one_at_a_time_through_files(images, tmp_path, seed):
    chains = random_chains(seed, 4)
    pictures = results(tmp_path, images, [[]]) * len(chains)
    for place in range(4):
        # Each chain reads its own part of a zip, so a file keeps its place and with that its draws.
        folder, parts, steps = tmp_path / str(place), {}, {}
        for number, (chain, inputs) in enumerate(zip(chains, pictures, strict=True)):
            files = {f"{at:02}.png": Image.fromarray(picture) for at, picture in enumerate(inputs)}
            parts[f"part{number}"] = {"kind": "folder", "path": str(save_all(folder / str(number), files))}
            steps[chain[place]["id"]] = [chain[place] | {"from": f"part{number}"}]
        path = pipeline(tmp_path, folder, *as_branches(steps), source={"kind": "zip", "parts": parts})
        delivered = rows(run(path))
        pictures = [[np.asarray(row[name]) for _, row in delivered] for name in steps]
    pairs = (
        (f"file {file}: {chain}", *pair)
        for chain, *both in zip(chains, results(tmp_path, images, chains), pictures, strict=True)
        for file, pair in enumerate(zip(*both, strict=True))
        # The next test has these: their order of passes cannot be kept through an upright file.
        if not (file in ON_THEIR_SIDE and any(step["op"] in RESIZING for step in chain))
    )
    assert_close(pairs, 0)


@pytest.mark.parametrize("antialias", [True, False])
def test_a_resize_of_black_padding_equals_that_of_a_padded_file(images, tmp_path, antialias):
    padding, scaling = op("pad", padding=3), resize([190, 170], "lanczos", antialias=antialias)
    # A table between the two keeps them from being fused.
    fused, apart = results(
        tmp_path, images, [[padding, scaling], [padding, op("exposure", stops=0), scaling]]
    )
    assert_close([("the plain file", fused[8], apart[8])], 0)


def test_a_file_on_its_side_is_resized_as_it_is_stored_and_then_turned(images, tmp_path):
    filters = ["bilinear", "bicubic", "lanczos"]
    upright = results(tmp_path, images, [[resize([23, 90], name)] for name in filters], run_everywhere)
    stored = run_chains(
        tmp_path, images, [[resize([90, 23], name)] for name in filters], run, source={"exif": False}
    )
    pairs = (
        (f"file {file}: {name}", upright[at][file], Image.fromarray(stored[file][1][at]).transpose(turn))
        for at, name in enumerate(filters)
        for file, turn in ON_THEIR_SIDE.items()
    )
    assert_close(pairs, 0)
