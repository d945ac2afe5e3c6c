"""Which changes to a folder, a list or a zip a checkpoint notices, and the first release's checkpoints."""

import hashlib
import json
import os
import re
import shutil
import struct
import tempfile
import tomllib
from pathlib import Path

import pytest

from driver import Batch, feedmill, files_in, pipeline, rows
from listings import grey, level, listed, save_greys, with_keys, zipped
from pictures import save_all


def first_release_checkpoint(path, samples, **source):
    """Writes the state after one batch of one row, without `contents`. `samples` are keys and labels."""
    description, digest = json.loads(path.read_text()), hashlib.sha256()
    for key, label in samples:
        digest.update(struct.pack("<qq", len(key.encode()), label) + key.encode())
    weights = [None for _ in description["source"].get("parts", [])]
    flags = {"shuffle": False, "exif": True, "allow_truncated": False}
    identity = {
        "seed": 0,
        "endless": False,
        "source": flags | {"balanced": None, "class_weights": None, "weights": weights} | source,
        "dataset": {
            "samples": len(samples),
            "epoch_size": len(samples),
            "keys_and_labels": digest.hexdigest()[:32],
        },
        "ops": [],
        "outputs": description["outputs"],
    }
    position = {"epoch": 0, "index": 1, "source": {"behind": 1}}
    state = {"version": 1, "batches": 1, "next": position, "changes": [], "pipeline": identity}
    (path.parent / "state").write_text(json.dumps(state))


def start(path):
    feedmill(
        "run", path, "--checkpoint", path.parent / "state", "--out", path.parent / "out", "--max-batches", 1
    )


def resume(path):
    with tempfile.TemporaryDirectory() as out:
        feedmill("run", path, "--checkpoint", path.parent / "state", "--out", out)
        return rows([Batch.read(file) for file in files_in(Path(out))])


def refused(path):
    return feedmill("run", path, "--checkpoint", path.parent / "state", status=2).stderr


def advised(path):
    """The keys that the refusal says to set."""
    message = refused(path)
    assert "start afresh" in message
    return tomllib.loads("\n".join(re.findall(r"set `(\w+ = [^`]+)`", message)))


def labels(found):
    return [(key, row["label"]) for key, row in found]


def test_the_first_releases_checkpoints_resume(tmp_path):
    save_all(save_greys(tmp_path / "a", ["x/1.png", "y/2.png"]), {"x/notes.txt": b"", "x/README": b"text"})
    save_greys(tmp_path / "b", ["x/1_gt.png", "y/2_gt.png"])
    text = "path,label,age,note\nx/1.png,0,1.5,\ny/2.png,1,2.5,old\n"
    for describe in (
        lambda: pipeline(tmp_path, tmp_path / "a"),
        lambda: listed(tmp_path, text, root="a", tensors={"age": "age"}),
        lambda: zipped(tmp_path, {"a": {}, "b": {}}),
    ):
        path = describe()
        first_release_checkpoint(path, [("x/1.png", 0), ("y/2.png", 1)])
        assert labels(resume(path)) == [("y/2.png", 1)]


@pytest.mark.parametrize("kind", ["folder", "zip"])
def test_they_resume_over_names_that_are_not_utf8(tmp_path, kind):
    save_greys(tmp_path / "a", map(os.fsdecode, [b"\\x41.png", b"\xe2\x82.png", b"\xfe\xff.png"]))
    path = zipped(tmp_path, {"a": {}}) if kind == "zip" else pipeline(tmp_path, tmp_path / "a")
    first_release_checkpoint(path, [("\\x41.png", -1), ("\ufffd.png", -1), ("\ufffd\ufffd.png", -1)])
    assert [key for key, _ in resume(path)] == [r"\xe2\x82.png", r"\xfe\xff.png"]


@pytest.mark.parametrize(
    ("added", "first_label", "keys"),
    [
        (["cat/2"], 0, {"extensions"}),
        (["cat/2.ppm"], 0, {"extensions"}),
        (["__MACOSX/._cat"], 1, {"classes"}),
        (["__MACOSX/._cat", "dog/0"], 1, {"classes", "extensions"}),
    ],
)
def test_the_refusal_of_a_folders_gives_the_keys_that_settle_it(tmp_path, added, first_label, keys):
    path = pipeline(
        tmp_path, save_greys(tmp_path / "data", ["cat/1.png", "dog/1.png", *added]), on_error="skip"
    )
    first_release_checkpoint(path, [("cat/1.png", first_label), ("dog/1.png", first_label + 1)])
    advice = advised(path)
    assert advice.keys() == keys
    assert labels(resume(with_keys(path, **advice))) == [("dog/1.png", first_label + 1)]


def test_the_refusal_of_a_lists_names_the_column_that_was_the_label(tmp_path):
    path = listed(save_greys(tmp_path, ["a.png", "b.png"]), "path,fold\na.png,3\nb.png,4\n", label=False)
    first_release_checkpoint(path, [("a.png", 3), ("b.png", 4)])
    assert labels(resume(with_keys(path, **advised(path)))) == [("b.png", 4)]


def test_the_refusal_of_a_zips_names_the_pairing(tmp_path):
    save_greys(tmp_path / "a", ["1.png", "10.png"])
    save_greys(tmp_path / "b", ["1_gt.png", "10_gt.png"])
    path = zipped(tmp_path, {"a": {}, "b": {}})
    first_release_checkpoint(path, [("1.png", -1), ("10.png", -1)])
    assert "pairing" in refused(path)
    [(_, row)] = resume(with_keys(path, **advised(path)))
    assert (level(row["a"]), level(row["b"])) == (1, 0)


def test_files_that_no_key_shows_are_noticed_too(tmp_path):
    save_greys(tmp_path / "a", ["v/1.png", "v/2.png"])
    save_greys(tmp_path / "b", ["v/0", "v/1.png", "v/2.png"])
    path = zipped(tmp_path, {"a": {}, "b": {}}, shortest=True)
    first_release_checkpoint(path, [("v/1.png", 0), ("v/2.png", 0)])
    assert advised(path).keys() == {"extensions"}

    path = pipeline(tmp_path, tmp_path / "b", source={"kind": "frames", "clips": 2})
    first_release_checkpoint(path, [("v", -1), ("v", -1)], clips={"clips": 2})
    assert len(resume(with_keys(path, **advised(path)))) == 1


@pytest.mark.parametrize("kind", ["list", "zip", "mix"])
def test_a_changed_column_is_refused_and_a_copy_resumes(tmp_path, kind):
    folder = save_greys(tmp_path / "first", ["a.png", "b.png"])
    (folder / "ages.csv").write_text("path,age\na.png,30\nb.png,41\n")
    source = {"kind": "list", "path": "ages.csv", "tensors": {"age": "age"}}
    path = pipeline(folder, ".", source=source if kind == "list" else {"kind": kind, "parts": {"p": source}})
    start(path)
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "ages.csv").write_text("age;path\r\n30,0;a.png\r\n41;b.png\r\n")
    assert len(resume(copy / path.name)) == 1

    (folder / "ages.csv").write_text("path,age\na.png,30\nb.png,14\n")
    message = refused(path)
    assert "`age` has changed" in message
    assert "ages.csv" in message


def test_a_change_in_any_part_of_a_zip_is_refused(tmp_path):
    save_greys(tmp_path / "a", ["1.png", "2.png"])
    (tmp_path / "b.txt").write_text("a/1.png\na/2.png\n")
    parts = {"a": {"kind": "list", "path": "a.txt"}, "b": {"kind": "list", "path": "b.txt"}}
    shutil.copy(tmp_path / "b.txt", tmp_path / "a.txt")
    path = zipped(tmp_path, parts)
    start(path)
    (tmp_path / "b.txt").write_text("a/2.png\na/1.png\n")
    message = refused(path)
    assert "the part `b` has changed" in message
    assert "b.txt" in message


def test_a_changed_set_of_frames_is_refused(tmp_path):
    folder = save_greys(tmp_path / "data", ["v/1.png", "v/2.png"])
    path = pipeline(tmp_path, folder, source={"kind": "frames", "clips": 2})
    start(path)
    (folder / "v/1.png").unlink()
    (folder / "v/3.png").write_bytes(grey(3))
    assert "frames has changed" in refused(path)
