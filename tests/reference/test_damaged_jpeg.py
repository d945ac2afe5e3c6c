"""JPEGs that are cut short, damaged, or untidy in ways that libjpeg passes over."""

import numpy as np
import pytest
from PIL import Image, ImageFile

from compare import assert_close, assert_decoded
from driver import DEVICES, failures, pipeline, rows, run, run_everywhere
from pictures import encode, save_all, scene, upright

KINDS = {"plain": {}, "restarts": {"restart_marker_rows": 1}, "progressive": {"progressive": True}}


@pytest.fixture
def cut_short(tmp_path):
    whole = {name: encode(scene(160, 120), "JPEG", quality=95, **kind) for name, kind in KINDS.items()}
    files = {f"{name}.jpg": file[: len(file) * 2 // 3] for name, file in whole.items()}
    return save_all(tmp_path / "images", files | {"header.jpg": whole["plain"][:100]})


@pytest.mark.parametrize("ops", [[], [{"op": "crop", "top": 0, "left": 0, "height": 8, "width": 8}]])
def test_a_jpeg_cut_short_fails_by_name_even_where_the_crop_is_intact(cut_short, tmp_path, ops):
    failed = failures(run_everywhere(pipeline(tmp_path, cut_short, ops, on_error="skip")))
    assert sorted(failed) == ["header.jpg", "plain.jpg", "progressive.jpg", "restarts.jpg"]
    assert all("cut short" in error for error in failed.values()), failed


@pytest.mark.parametrize("device", DEVICES)
def test_a_jpeg_cut_short_is_decoded_as_far_as_it_goes_on_request(cut_short, tmp_path, monkeypatch, device):
    path = pipeline(tmp_path, cut_short, source={"allow_truncated": True}, on_error="skip", device=device)
    pictures = {key: row["image"] for key, row in rows(run(path))}
    assert sorted(pictures) == ["plain.jpg", "progressive.jpg", "restarts.jpg"]
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    tops = (
        (key, pictures[key][:64], np.asarray(upright(cut_short / key))[:64])
        for key in ("plain.jpg", "restarts.jpg")
    )
    assert_close(tops, 0)


def test_a_jpeg_with_all_its_pixels_needs_no_end_marker(tmp_path):
    whole = save_all(tmp_path, {"whole.jpg": scene(50, 70)}) / "whole.jpg"
    images = save_all(tmp_path / "images", {"endless.jpg": whole.read_bytes()[:-2]})
    [(key, row)] = rows(run_everywhere(pipeline(tmp_path, images)))
    assert_close([(key, row["image"], Image.open(whole))], 0)


def test_an_impossible_code_fails_and_gives_no_wrong_picture(tmp_path):
    def damage(file):
        # No table has a code of only ones.
        at = file.rindex(b"\xff\xda") + 40
        return file[:at] + b"\xff\x00" * 8 + file[at + 16 :]

    files = {f"{name}.jpg": damage(encode(scene(160, 120), "JPEG", **kind)) for name, kind in KINDS.items()}
    failed = failures(run_everywhere(pipeline(tmp_path, save_all(tmp_path / "in", files), on_error="skip")))
    assert failed.keys() == files.keys()
    assert all("JPEG is damaged" in error for error in failed.values()), failed


def test_stray_bytes_and_odd_metadata_leave_the_pixels_alone(tmp_path):
    insertions = {
        "fill bytes before the end": (b"\xff\xd9", b"\xff\xff"),
        "stray bytes before the end": (b"\xff\xd9", b"\x01" * 20),
        "stray bytes before a table": (b"\xff\xc4", b"\x00\x00\x00"),
        "a comment before a table": (b"\xff\xc4", b"\xff\xfe\x00\x04hi"),
        "a short Adobe segment": (b"\xff\xdb", b"\xff\xee\x00\x0bAdobe\x00\x64\x00\x00"),
    }
    files = {}
    for name, kind in KINDS.items():
        file = encode(scene(60, 90), "JPEG", **kind)
        files[f"{name} with a trailer.jpg"] = file + b"\xff\xd8\xff\xe0 and more"
        for what, (marker, insertion) in insertions.items():
            at = file.rindex(marker)
            files[f"{name} with {what}.jpg"] = file[:at] + insertion + file[at:]
    assert_decoded(tmp_path, save_all(tmp_path / "images", files), files, 0)
