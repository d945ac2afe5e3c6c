"""JPEGs with several scans against Pillow, which must agree to the last bit, and what damage does to them."""

import io
import random

import numpy as np
import pytest
from PIL import Image, ImageFile

from compare import assert_close, assert_decoded, batched_regions, random_regions
from driver import failures, pipeline, rows, run_everywhere
from pictures import encode, flat, noise, save_all, scene, upright
from scans import BANDS_ONLY, LIBJPEG, MOZJPEG, SEQUENTIAL, cjpeg, libjpeg_objects, random_script

SIDES = [1, 2, 7, 8, 9, 15, 16, 17, 24, 31, 33, 40, 47, 64, 65, 100, 131]
SAMPLINGS = ["1x1", "2x1", "1x2", "2x2", "4x1", "1x4", "3x1", "4x2", "2x2,2x1,1x2", "1x1,2x2,1x1", "grey"]
CORNER = [{"op": "crop", "top": 0, "left": 0, "height": 8, "width": 8}]


def files_with_any_script():
    chance, files = random.Random(1), {}
    for seed in range(30 * len(SAMPLINGS)):
        sampling = SAMPLINGS[seed % len(SAMPLINGS)]
        components = 1 if sampling == "grey" else 3
        scripts = [random_script(chance, components), random_script(chance, components, is_complete=False)]
        if components == 3:
            scripts += [chance.choice([LIBJPEG, MOZJPEG, BANDS_ONLY]), chance.choice(SEQUENTIAL)]
        size = (230, 310) if seed % 29 == 0 else chance.choices(SIDES, k=2)
        options = ["-grayscale"] if components == 1 else ["-sample", sampling]
        options += chance.choice([[], [], ["-restart", 1], ["-restart", f"{chance.randint(1, 11)}B"]])
        options += ["-quality", chance.choice([5, 100, chance.randint(20, 99), chance.randint(70, 99)])]
        picture = chance.choice([scene, scene, scene, noise, flat])(*size, seed)
        files[f"{seed} {sampling}.jpg"] = cjpeg(picture, *options, script=chance.choice(scripts))
    return files


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    files = files_with_any_script()
    return save_all(tmp_path_factory.mktemp("scans"), files), files


@pytest.mark.parametrize(
    "settings",
    [{}, random_regions(40), batched_regions(11, 19)],
    ids=["whole", "regions", "regions in batches"],
)
def test_any_script_and_sampling_equals_pillows(generated, tmp_path, settings):
    assert_decoded(tmp_path, *generated, 0, **settings)


def originals():
    kinds = [(LIBJPEG, []), (MOZJPEG, []), (LIBJPEG, ["-restart", 2]), (BANDS_ONLY, []), (SEQUENTIAL[0], [])]
    return [cjpeg(scene(96, 128, 1), "-quality", 92, *options, script=script) for script, options in kinds]


def with_damage(count):
    """Files with one to four bytes changed after the start of their first scan, each with its original."""
    chance, wholes, files = random.Random(2), originals(), {}
    for number in range(count):
        whole = wholes[number % len(wholes)]
        file = bytearray(whole)
        start = chance.randrange(whole.index(b"\xff\xda") + 14, len(whole) - 6)
        for offset in range(chance.randint(1, 4)):
            file[start + offset] ^= chance.randint(1, 255)
        files[f"{number}.jpg"] = (bytes(file), whole)
    return files


def pixels(file):
    return np.asarray(Image.open(io.BytesIO(file)).convert("RGB"))


def test_damage_that_libjpeg_notices_gives_no_wrong_picture_whatever_the_crop(tmp_path):
    files = with_damage(300)
    images = save_all(tmp_path / "images", {key: file for key, (file, _) in files.items()})
    batches = run_everywhere(pipeline(tmp_path, images, on_error="skip"))
    failed = failures(batches)
    assert all("damaged" in error or "cut short" in error for error in failed.values()), failed
    assert failures(run_everywhere(pipeline(tmp_path, images, CORNER, on_error="skip"))) == failed
    # What passes is a valid file, or has only lost what no pixel depends on.
    expected = {key: pixels(whole if libjpeg_objects(file) else file) for key, (file, whole) in files.items()}
    assert_close(((key, row["image"], expected[key]) for key, row in rows(batches)), 0)


def cut_within_scans():
    """Files that end within the data of a scan, with an end marker and without."""
    chance, files = random.Random(3), {}
    for number, whole in enumerate(originals()):
        starts = [at + 14 for at in range(len(whole)) if whole.startswith(b"\xff\xda", at)]
        for scan, start in enumerate(starts):
            end = min(
                at
                for marker in (b"\xc4", b"\xda", b"\xd9")
                if (at := whole.find(b"\xff" + marker, start)) > 0
            )
            cut = whole[: chance.randrange(start, max(start + 1, end - 1))].rstrip(b"\xff")
            files[f"{number} in scan {scan}.jpg"] = cut
            files[f"{number} in scan {scan}, closed.jpg"] = cut + b"\xff\xd9"
    return files


def test_a_file_cut_within_a_scan_fails_even_with_an_end_marker(tmp_path):
    files = cut_within_scans()
    path = pipeline(tmp_path, save_all(tmp_path / "images", files), CORNER, on_error="skip")
    failed = failures(run_everywhere(path))
    assert failed.keys() == files.keys()
    assert all("cut short" in error for error in failed.values()), failed


def test_a_file_cut_within_a_scan_gives_pillows_picture_on_request(tmp_path, monkeypatch):
    images = save_all(tmp_path / "images", cut_within_scans())
    batches = run_everywhere(pipeline(tmp_path, images, source={"allow_truncated": True}))
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert_close(((key, row["image"], upright(images / key)) for key, row in rows(batches)), 0)


def test_a_download_that_left_zeros_passes_only_on_request(tmp_path):
    whole = encode(scene(96, 128), "JPEG", progressive=True)
    files = {
        f"{kept}.jpg": whole[: len(whole) * kept // 10].ljust(3 * len(whole), b"\0") for kept in range(3, 10)
    }
    images = save_all(tmp_path / "images", files)
    assert failures(run_everywhere(pipeline(tmp_path, images, on_error="skip"))).keys() == files.keys()
    assert len(rows(run_everywhere(pipeline(tmp_path, images, source={"allow_truncated": True})))) == len(
        files
    )


def test_a_file_without_its_end_marker_is_cut_short_as_in_pillow(tmp_path):
    whole = encode(scene(50, 70), "JPEG", progressive=True)
    files = {"all scans.jpg": whole[:-2], "one short.jpg": whole[: whole.rindex(b"\xff\xc4")]}
    failed = failures(run_everywhere(pipeline(tmp_path, save_all(tmp_path / "in", files), on_error="skip")))
    assert failed.keys() == files.keys()
    assert all("cut short" in error for error in failed.values()), failed


def test_a_component_without_any_scan_is_a_file_cut_short(tmp_path):
    whole = cjpeg(scene(50, 70), script=SEQUENTIAL[0])
    files = {"whole.jpg": whole, "two of three.jpg": whole[: whole.rindex(b"\xff\xda")] + b"\xff\xd9"}
    failed = failures(run_everywhere(pipeline(tmp_path, save_all(tmp_path / "in", files), on_error="skip")))
    assert list(failed) == ["two of three.jpg"]
    assert "cut short" in failed["two of three.jpg"]


def test_a_file_with_too_many_scans_is_refused(tmp_path):
    whole = cjpeg(flat(8, 8), "-grayscale", script="0: 0 0 0 0; 0: 1 63 0 0;")
    head, scan = whole[:-2].rsplit(b"\xff\xda", 1)

    def with_scans(count):
        # The block has no AC, so the data of its one scan serves for any band and any bit.
        steps = [(0, 13), *((bit + 1, bit) for bit in reversed(range(13)))]
        bands = [bytes([index, index, high << 4 | low]) for high, low in steps for index in range(1, 64)]
        return (
            head
            + b"".join(b"\xff\xda" + scan[:5] + band + scan[8:] for band in bands[: count - 1])
            + whole[-2:]
        )

    files = {f"{count}.jpg": with_scans(count) for count in (500, 501)}
    failed = failures(run_everywhere(pipeline(tmp_path, save_all(tmp_path / "in", files), on_error="skip")))
    assert list(failed) == ["501.jpg"]
    assert "more than 500 scans" in failed["501.jpg"]
