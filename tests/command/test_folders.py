"""Which files of a folder are samples, and what is said of the others."""

import io
import os
import shutil

import numpy as np
import pytest

from driver import failures, feedmill, pipeline, rows, run
from encoding import H264, make_video
from listings import grey, labelled, level, refusal, save_greys
from pictures import save_all
from servers import Http

UNREADABLE = {
    "exr": ("OpenEXR", b"\x76\x2f\x31\x01\x02\0\0\0"),
    "DCM": ("DICOM", bytes(128) + b"DICM"),
    "psd": ("Photoshop", b"8BPS\0\x01"),
    "qoi": ("QOI", b"qoif" + bytes(10)),
}


@pytest.fixture(params=["local", "remote"])
def data(request, tmp_path):
    """A folder to fill, and what a pipeline calls it."""
    if request.param == "local":
        yield tmp_path / "data", tmp_path / "data"
    else:
        with Http(tmp_path) as server:
            yield tmp_path / "data", f"{server.url}/data"


def test_an_unreadable_format_is_named_at_the_start_or_fails_its_samples(tmp_path, data):
    folder, place = data
    bad = {f"dog/1.{extension}": contents for extension, (_, contents) in UNREADABLE.items()}
    bad["dog/unnamed"] = UNREADABLE["exr"][1]
    save_all(save_greys(folder, ["cat/1.png", "emu/1.png"]), bad)

    message = refusal(pipeline(tmp_path, place))
    assert all(name in message for name, _ in UNREADABLE.values()), message
    assert "2 OpenEXR" in message
    assert "extensions" in message

    path = pipeline(tmp_path, place, on_error="skip")
    assert "Photoshop" in feedmill("check", path).stdout
    assert failures(run(path)).keys() == bad.keys()

    path = pipeline(tmp_path, place, source={"extensions": [".PNG"]})
    assert labelled(path) == [("cat/1.png", 0), ("emu/1.png", 2)]


def test_images_without_an_extension_are_told_by_their_content(tmp_path, data):
    folder, place = data
    formats = ["AVIF", "BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP"]
    images = {f"b/{format}": grey(40, format) for format in formats}
    others = {
        "b/README": b"BMW, P1 and other cars\n" * 9,
        "b/_SUCCESS": b"",
        "a/1.json": b"{}",
        "a/2.JSON": b"{}",
    }
    save_all(save_greys(folder, ["a/1.png"]), images | others)
    path = pipeline(tmp_path, place)
    assert labelled(path) == [("a/1.png", 0), *((key, 1) for key in images)]
    counts = "2 .json, 2 without an extension"
    assert counts in feedmill("check", path).stdout
    assert counts in feedmill("run", path).stderr


def array_file(value: int) -> bytes:
    file = io.BytesIO()
    np.save(file, np.full((8, 8, 3), value, np.uint8))
    return file.getvalue()


def test_arrays_are_samples_only_without_other_images_or_by_choice(tmp_path, data):
    folder, place = data
    save_all(folder, {"a/1.npy": array_file(1), "b/2.NPY": array_file(2), "b/2.txt": b"a caption"})
    found = [(key, level(row["image"])) for key, row in rows(run(pipeline(tmp_path, place)))]
    assert found == [("a/1.npy", 1), ("b/2.NPY", 2)]

    save_all(folder, {"b/2.pgm": grey(3, "PPM"), "b/unnamed": array_file(4)})
    assert labelled(pipeline(tmp_path, place)) == [("b/2.pgm", 1)]
    assert "2 .npy" in feedmill("check", pipeline(tmp_path, place)).stdout
    chosen = pipeline(tmp_path, place, source={"extensions": ["npy"]})
    assert labelled(chosen) == [("a/1.npy", 0), ("b/2.NPY", 1)]


def test_the_folder_that_macos_adds_is_no_class(tmp_path, data):
    folder, place = data
    save_greys(folder, ["__MACOSX/cat/._1.png", "__MACOSX/cat/1.png", "cat/1.png", "dog/1.png"])
    assert labelled(pipeline(tmp_path, place)) == [("cat/1.png", 0), ("dog/1.png", 1)]


def test_extensions_choose_what_counts(tmp_path):
    folder = save_greys(tmp_path / "data", ["1.depth.png", "1.png", "2.dat", "3", "4.exr"])
    for chosen, keys in [
        (None, ["1.depth.png", "1.png", "3", "4.exr"]),
        ("dat", ["2.dat"]),
        (["*.depth.png", ""], ["1.depth.png", "3"]),
    ]:
        path = pipeline(tmp_path, folder, source=chosen and {"extensions": chosen})
        assert [key for key, _ in labelled(path)] == keys
    assert "2 .png" in refusal(pipeline(tmp_path, folder, source={"extensions": "jpg"}))


def test_no_frame_of_a_folder_is_passed_over(tmp_path):
    folder = save_greys(tmp_path / "data", ["v/0.png", "v/1", "v/2.png"])
    source = {"kind": "frames", "sequence_length": 3}
    [(_, row)] = rows(run(pipeline(tmp_path, folder, source=source)))
    assert [level(frame) for frame in row["image"]] == [0, 1, 2]
    save_all(folder, {"v/3.qoi": UNREADABLE["qoi"][1]})
    assert "v/3.qoi" in refusal(pipeline(tmp_path, folder, source=source))


def test_videos_are_chosen_and_counted_like_images(tmp_path):
    folder = tmp_path / "data"
    make_video(folder / "a/1.mp4", H264, 2)
    for copy in ("a/2", "a/3.f4v"):
        shutil.copy(folder / "a/1.mp4", folder / copy)
    source = {"kind": "video", "clips": 1}
    path = pipeline(tmp_path, folder, source=source)
    assert labelled(path) == [("a/1.mp4", 0), ("a/2", 0)]
    assert "1 .f4v" in feedmill("check", path).stdout
    assert labelled(pipeline(tmp_path, folder, source=source | {"extensions": "f4v"})) == [("a/3.f4v", 0)]


def chain(folder, depth, links):
    """Each of `depth` folders has `links` links to the next."""
    save_greys(folder / str(depth), ["1.png"])
    for number in range(depth):
        (folder / str(number)).mkdir()
        for link in range(links):
            (folder / f"{number}/link{link}").symlink_to(folder / str(number + 1))
    return folder / "0"


@pytest.mark.parametrize(("depth", "links"), [(12, 2), (23, 2), (14, 5)])
@pytest.mark.parametrize("kind", ["folder", "tar"])
def test_links_that_multiply_the_paths_are_an_error(tmp_path, kind, depth, links):
    path = pipeline(tmp_path, chain(tmp_path, depth, links), source={"kind": kind})
    assert "paths lead to the link" in refusal(path)


@pytest.mark.parametrize(("depth", "links"), [(3, 2), (1, 300)])
def test_a_folder_may_be_linked_many_times(tmp_path, depth, links):
    path = pipeline(tmp_path, chain(tmp_path, depth, links), batch_size=300)
    assert len(labelled(path)) == links**depth


def test_each_name_has_a_key_of_its_own(tmp_path):
    keys = {
        b"caf\xe8/1.png": r"caf\xe8/1.png",
        b"caf\xe9/\\xff.png": r"caf\xe9/\x5cxff.png",
        b"caf\xe9/\xfe.png": r"caf\xe9/\xfe.png",
        b"caf\xe9/\xff.png": r"caf\xe9/\xff.png",
    }
    folder = save_greys(tmp_path / "data", map(os.fsdecode, keys))
    found = rows(run(pipeline(tmp_path, folder, source={"classes": [r"caf\xe9", r"caf\xe8"]})))
    assert [(key, level(row["image"]), row["label"]) for key, row in found] == list(
        zip(keys.values(), range(4), [1, 0, 0, 0], strict=True)
    )
