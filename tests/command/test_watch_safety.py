"""The `watch` source loses and misreads nothing, whatever its writers and its operator do."""

import json
import os
import re
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

from driver import feedmill, finish, pipeline, rows
from live import Output, dead_letters, image, run_documented_script
from pictures import encode, noise, save_all

NEVER = "1h"
REMOVING = [{"after": "delete"}, {"after": "move", "move_to": "done"}]
DEBUG = {"FEEDMILL_LOG": "debug"}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "incoming").mkdir()
    return tmp_path / "incoming"


@pytest.fixture
def output(tmp_path):
    return Output(tmp_path / "batches")


def watch(folder, settings=None, **source):
    source = {"kind": "watch", "settle": "20ms"} | source
    return pipeline(
        folder.parent, folder, source=source, **{"batch_size": 4, "max_wait": "5ms"} | (settings or {})
    )


def rename_in(folder, key, contents):
    (folder / ".part").write_bytes(contents)
    (folder / ".part").rename(folder / key)


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def seeds(output, count):
    """For each row, the seed of the picture that it shows."""
    known = {noise(16, 16, seed).tobytes(): seed for seed in range(count)}
    return [known[row["image"].tobytes()] for _, row in rows(output.batches)]


@pytest.mark.parametrize("after", [{}, *REMOVING])
def test_the_file_that_ends_a_run_arrives_once_the_pipeline_is_mended(folder, output, tmp_path, after):
    labels = {"bird/1.png": 1, "bird/2.png": 1, "cat/1.png": 0}
    save_all(folder, dict.fromkeys(labels, image()))
    state = ("--checkpoint", tmp_path / "state")
    for _ in range(2):
        with output.running(watch(folder, {"on_error": "fail"}, classes=["cat"], **after), *state):
            assert "cannot use bird/1.png" in finish(output.process, 1).stderr
    with output.running(watch(folder, {"on_error": "fail"}, classes=["cat", "bird"], **after), *state):
        output.wait_for(*labels)
        output.stop()
    assert output.labels == labels


def test_dead_letters_of_any_size_run_again_as_the_manual_shows(folder, output, tmp_path):
    contents = {"bird/large.png": image(0) + bytes(17 << 20), os.fsdecode(b"bird/caf\xe9.png"): image(1)}
    keys = ["bird/large.png", r"bird/caf\xe9.png"]
    save_all(folder, contents)
    with output.running(watch(folder, classes=["cat"], after="delete")):
        output.wait_for(*keys)
        output.stop()
    letters = {
        note["key"]: (note["label"], note["bytes"]) for note in dead_letters(output.folder / "rejected")
    }
    assert letters == {key: ("bird", data) for key, data in zip(keys, contents.values(), strict=True)}

    for name in contents:
        (folder / name).unlink()
    (output.folder / "rejected").rename(tmp_path / "retry")
    run_documented_script("incoming", tmp_path)
    assert files(folder) == sorted(contents)
    with output.running(watch(folder, classes=["cat", "bird"], after="delete")):
        output.wait(lambda: len(output.keys) == 2)
    assert (output.labels, sorted(seeds(output, 2))) == (dict.fromkeys(keys, 1), [0, 1])


def test_running_a_dead_letter_again_keeps_a_newer_file_of_its_name(folder, output, tmp_path):
    save_all(folder, {"a.png": b"no image"})
    with output.running(watch(folder)):
        output.wait_for("a.png")
        output.stop()
    save_all(folder, {"a.png": image()})
    (output.folder / "rejected").rename(tmp_path / "retry")
    run_documented_script("incoming", tmp_path)
    assert (folder / "a.png").read_bytes() == image()
    assert {path.read_bytes() for path in folder.iterdir()} == {image(), b"no image"}


def test_a_dead_letter_has_every_image_of_its_sample_and_its_label(tmp_path):
    parts = {"left": image(0) + bytes(1 << 20), "right": b"no image"}
    save_all(tmp_path, {f"{part}/{key}": image() for part in parts for key in ["cat/a.png"]})
    save_all(tmp_path, {f"{part}/dog/b.png": data for part, data in parts.items()})
    source = {"kind": "zip", "parts": {part: {"kind": "folder", "path": part} for part in parts}}
    outputs = {part: {"from": part} for part in parts}
    settings = {"on_error": "skip", "dead_letter": "dead", "limits": {"max_bytes": "64KiB"}}
    feedmill("run", pipeline(tmp_path, tmp_path, outputs=outputs, source=source, **settings))
    [note] = dead_letters(tmp_path / "dead")
    assert {part: (tmp_path / "dead" / name).read_bytes() for part, name in note["files"].items()} == parts
    assert (note["label"], note["bytes"]) == (1, parts["left"])


def test_dead_letters_within_the_folder_are_no_samples(folder, output):
    save_all(folder, {"bad.bin": b"no image, and none later"})
    with output.running(watch(folder, {"dead_letter": "incoming/dead"}, extensions=["bin"], rescan="10ms")):
        for number in range(4):
            output.wait_for("bad.bin")
            save_all(folder, {f"{number}.bin": image(0, "BMP")})
            output.wait_for(f"{number}.bin")
    assert list(output.failures) == ["bad.bin"]


@pytest.mark.parametrize("after", REMOVING)
def test_nothing_outside_the_folder_is_removed(folder, output, tmp_path, after):
    originals = ["a.png", "deep/b.png", "single.png"]
    outside = save_all(tmp_path / "originals", dict.fromkeys(originals, image()))
    save_all(folder, {"own/c.png": image()})
    (folder / "linked").symlink_to(outside)
    (folder / "own/nested").symlink_to("../../originals/deep")
    (folder / "link.png").symlink_to(outside / "single.png")
    keys = [*(f"linked/{key}" for key in originals), "own/nested/b.png", "own/c.png", "link.png"]
    for last in ("y.png", "z.png"):
        keys.append(last)
        save_all(folder, {last: image()})
        with output.running(watch(folder, **after), "--checkpoint", tmp_path / "state"):
            output.wait_for(*keys)
            output.stop()
        assert files(outside) == originals
    assert sorted(output.keys) == sorted(keys)
    assert sorted(path.name for path in folder.iterdir()) == ["linked", "own"]
    assert not (folder / "own/c.png").exists()


@pytest.mark.parametrize("after", [{}, {"after": "delete"}])
def test_a_file_that_is_renamed_just_after_its_close_arrives_under_its_last_name(folder, output, after):
    keys = [f"{number}.png" for number in range(6)]
    with output.running(watch(folder, {"on_error": "fail", "batch_size": 1}, settle=NEVER, **after)):
        output.wait_for_log("watching")
        for seed, (key, first) in enumerate(
            zip(keys, ["upload.png", "upload.png", "tmp_x"] * 2, strict=True)
        ):
            (folder / first).write_bytes(image(seed))
            # The writer's pause is the subject of this test.
            time.sleep(0.02)
            (folder / first).rename(folder / key)
        output.wait_for(*keys)
        output.stop()
    assert (output.keys, seeds(output, 6)) == (keys, list(range(6)))


def test_a_queued_file_that_is_renamed_arrives_under_its_last_name(folder, output):
    (folder / "set").mkdir()
    with output.running(watch(folder, {"on_error": "fail", "max_wait": NEVER}), env=DEBUG):
        output.wait_for_log("watching")
        for seed, key in enumerate(["a.png", "set/b.png"]):
            rename_in(folder, key, image(seed))
            output.wait_for_log(f"{key} is complete")
        (folder / "a.png").rename(folder / "c.png")
        (folder / "set").rename(folder / "final")
        output.wait_for("c.png", "final/b.png")
        output.stop()
    assert (output.keys, seeds(output, 2), output.failures) == (["c.png", "final/b.png"], [0, 1], {})


def test_a_writer_that_reopens_its_file_after_settle_is_awaited_in_every_format(folder, output):
    picture = noise(16, 16)
    thumbnail = b"Exif\0\0" + image(1, "JPEG")
    contents = {
        f"a.{format}": encode(picture, format) for format in ("png", "jpeg", "bmp", "gif", "tiff", "webp")
    }
    contents |= {"b.tiff": encode(picture, "tiff", compression="tiff_lzw"), "empty.png": image()}
    contents |= {"b.jpeg": encode(picture, "jpeg", exif=thumbnail)}
    cuts = {key: len(data) * 3 // 4 for key, data in contents.items()}
    cuts |= {"empty.png": 0, "b.jpeg": contents["b.jpeg"].index(thumbnail) + len(thumbnail)}
    with output.running(watch(folder, {"on_error": "fail"}, settle="1s", after="delete")):
        output.wait_for_log("watching")
        save_all(folder, {key: data[: cuts[key]] for key, data in contents.items()})
        # Neither is cut short, so they arrive after `settle`.
        save_all(folder, {"clock.bmp": image(0, "BMP"), "trailer.jpg": image(0, "JPEG") + bytes(40_000)})
        output.wait_for("clock.bmp", "trailer.jpg")
        for key, data in contents.items():
            with (folder / key).open("ab") as file:
                file.write(data[cuts[key] :])
        output.wait_for(*contents)
        output.stop()
    assert sorted(output.keys) == sorted([*contents, "clock.bmp", "trailer.jpg"])


def test_a_file_that_stays_cut_short_fails_in_the_end(folder, output):
    save_all(folder, {"cut.png": image()[:300]})
    with output.running(watch(folder)):
        output.wait_for("cut.png")
    assert list(output.failures) == ["cut.png"]


@pytest.mark.parametrize("pause", [0, 0.004, 0.015])
@pytest.mark.parametrize("after", [{}, {"after": "delete"}])
def test_each_picture_renamed_onto_one_name_is_one_row_or_counted(folder, output, pause, after):
    pictures = [image(seed) for seed in range(40)]
    with output.running(watch(folder, {"on_error": "fail", "max_wait": "30ms"}, **after), "--json"):
        output.wait_for_log("watching")
        for picture in pictures:
            rename_in(folder, "latest.png", picture)
            time.sleep(pause)
        rename_in(folder, "end.png", encode(noise(16, 16, 40), "PNG"))
        output.wait(lambda: {39, 40} <= {*seeds(output, 41)})
        dropped = json.loads(output.stop().stdout)["dropped"]
    shown = seeds(output, 41)
    assert len(shown) == len(set(shown)) == 41 - dropped


def test_a_queued_file_that_is_rewritten_in_place_is_counted_and_not_repeated(folder, output):
    with output.running(watch(folder, {"on_error": "fail", "max_wait": NEVER}), "--json", env=DEBUG):
        output.wait_for_log("watching")
        for seed in range(4):
            (folder / "latest.png").write_bytes(image(seed))
            output.wait_for_log("latest.png is complete")
        output.wait_for("latest.png")
        dropped = json.loads(output.stop().stdout)["dropped"]
    assert (seeds(output, 4), dropped) == ([3], 3)


@pytest.mark.parametrize("after", REMOVING)
@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_second_process_waits_for_the_first(folder, output, tmp_path, after, end):
    path, second = watch(folder, **after), Output(tmp_path / "second")
    (tmp_path / "alias").symlink_to(folder)
    keys = [f"{number:02}.png" for number in range(30)]
    with output.running(path):
        output.wait_for_log("watching")
        with second.running(path, "--input", tmp_path / "alias"):
            first_line = next(
                line for line in second.process.stderr if "waiting for" in line or "watching" in line
            )
            assert "waiting for another pipeline" in first_line
            save_all(folder, dict.fromkeys(keys, image()))
            output.wait(lambda: not any(folder.iterdir()))
            if end == "stop":
                output.stop()
            output.process.kill()
            save_all(folder, {"later.png": image()})
            second.wait_for("later.png")
            second.stop()
    assert (sorted(output.keys), second.keys) == (keys, ["later.png"])


@pytest.mark.parametrize(
    "url", ["s3://bucket/done", "https://me:hunter2@example.invalid/done", "gs://bucket/x"]
)
def test_a_url_is_no_folder_to_move_to(folder, url):
    error = feedmill("check", watch(folder, after="move", move_to=url), status=2).stderr
    assert "`source.move_to` must be a folder on this machine" in error
    assert "hunter2" not in error


def test_each_name_has_its_own_key_and_none_forges_a_line_of_the_log(folder, output):
    names = [b"cat/\xe8.png", b"cat/\xe9.png", rb"cat/\xe9.png", b"x\nforged\x1b[2J/a.png"]
    save_all(folder, {os.fsdecode(name): image(seed) for seed, name in enumerate(names)})
    with output.running(watch(folder, {"on_error": "skip"}, classes=["cat"]), env=DEBUG):
        output.wait(lambda: len(output.keys) == 3 and output.failures)
        log = output.stop().stderr
    assert dict(zip(output.keys, seeds(output, 3), strict=True)) == {
        r"cat/\xe8.png": 0,
        r"cat/\xe9.png": 1,
        r"cat/\x5cxe9.png": 2,
    }
    assert "\nforged" not in log
    assert "\x1b[2J" not in log


def test_every_file_is_a_row_a_failure_or_counted(folder, output):
    images = {"a.png": image(), "no_extension": image(0, "JPEG")}
    unreadable = {"b.qoi": image(0, "QOI"), "c.TGA": image(0, "TGA"), "quite_ok": image(0, "QOI")}
    others = {"a.txt": b"a caption", "b.txt": b"a caption", "README": b"about these files"}
    save_all(folder, images | unreadable | others | {"__MACOSX/a.png": b"no image at all"})
    path = watch(folder, {"on_error": "skip"}, rescan="20ms")
    assert "2 .txt, 1 without an extension" in feedmill("check", path).stdout
    with output.running(path):
        output.wait_for_log("2 .txt")
        output.wait_for(*images, *unreadable)
        output.stop()
    assert (sorted(output.keys), sorted(output.failures)) == (sorted(images), sorted(unreadable))


def test_arrays_count_in_a_folder_that_has_only_them_and_keeps_its_files(folder, output):
    np.save(folder / "a.npy", np.zeros((8, 8, 3), np.uint8))
    assert "1 .npy" in feedmill("check", watch(folder, after="delete")).stdout
    with output.running(watch(folder)):
        output.wait_for("a.npy")
    save_all(folder, {"a.png": image()})
    assert "1 .npy" in feedmill("check", watch(folder)).stdout


def test_extensions_chooses_the_files_and_later_ones_are_counted(folder, output):
    with output.running(watch(folder, extensions=["img"], rescan="20ms")):
        output.wait_for_log("watching")
        save_all(folder, {"a.png": image(), "b.IMG": image()})
        output.wait_for_log("1 .png")
        output.wait_for("b.IMG")
        output.stop()
    assert output.keys == ["b.IMG"]
    assert np.array_equal(output.batches[0].tensors["image"][0], noise(16, 16))


def test_a_chain_of_doubled_links_is_refused(folder):
    for depth in range(24):
        (folder / f".{depth}").mkdir()
        for name in "ab":
            (folder / f".{depth}" / name).symlink_to(f"../.{depth + 1}")
    (folder / "start").symlink_to(".0")
    assert "paths lead to the link" in feedmill("check", watch(folder), status=1).stderr


def test_the_work_for_a_checkpoint_is_linear_in_the_kept_files(folder, tmp_path):
    count, first = 8000, save_all(tmp_path, {"first.png": noise(1, 1)}) / "first.png"
    for number in range(count):
        os.link(first, folder / f"{number}.png")
    path = watch(folder, {"batch_size": 16, "max_wait": NEVER})
    # In memory, so that no slow disk spaces the saves out.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        output = Output(Path(memory, "batches"))
        with output.running(path, "--checkpoint", Path(memory, "state")):
            output.wait((output.folder / f"batch-{count // 16 - 1:06}.safetensors").exists)
            written = int(re.search(r"wchar: (\d+)", Path(f"/proc/{output.process.pid}/io").read_text())[1])
    # Saving all of it after each batch takes 4,000 bytes for each of this many files.
    assert written / count < 2500
