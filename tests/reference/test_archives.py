"""What the `tar` and `tfrecord` sources find in their files."""

import io
import json
import tarfile

import numpy as np
import pytest
import webdataset
from PIL import Image
from safetensors import safe_open

from driver import failures, feedmill, pipeline, rows, run
from shards import PACKERS, example, key, png, shard, tar, write

FORMS = [
    (kind, packing)
    for kind in ("tar", "tfrecord")
    for packing in PACKERS
    if (kind, packing) != ("tar", "zlib")
]


def read(folder, kind, data, **source):
    (folder / "data").write_bytes(data)
    return run(pipeline(folder, folder / "data", source={"kind": kind} | source, on_error="skip"))


def labels(batches):
    return [(name, int(row["label"])) for name, row in rows(batches)]


def pixels(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


@pytest.mark.parametrize(("kind", "packing"), FORMS)
def test_shards_give_what_the_folder_gives(tmp_path, pets, kind, packing):
    expected = rows(run(pipeline(tmp_path, pets)))
    samples = [(name, (pets / name).read_bytes(), int(row["label"])) for name, row in expected]
    if kind == "tar":
        file = io.BytesIO()
        with webdataset.TarWriter(file) as writer:
            for name, image, label in samples:
                writer.write({"__key__": name.removesuffix(".png"), "png": image, "cls": label})
        data = file.getvalue()
    else:
        data = b"".join(
            example({"image/encoded": image, "image/class/label": [label], "image/filename": name.encode()})
            for name, image, label in samples
        )
    found = rows(read(tmp_path, kind, PACKERS[packing](data)))
    for (name, row), (other_name, other) in zip(expected, found, strict=True):
        assert other_name == (name.removesuffix(".png") if kind == "tar" else name)
        assert row["label"] == other["label"]
        np.testing.assert_array_equal(row["image"], other["image"])


@pytest.mark.parametrize("packing", ["plain", "gzip", "zstd"])
@pytest.mark.parametrize("kind", ["tar", "tfrecord"])
def test_joined_files_are_read_to_their_end(tmp_path, kind, packing):
    between = {"plain": b"", "gzip": bytes(100), "zstd": b"\x50\x2a\x4d\x18\x02\0\0\0ab"}[packing]
    data = b"".join(PACKERS[packing](shard(kind, [n])) + between for n in range(3))
    batches = read(tmp_path, kind, data)
    assert labels(batches) == [(key(n), n) for n in range(3)]
    assert not failures(batches)


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT, tarfile.USTAR_FORMAT])
def test_members_are_grouped_by_their_names(tmp_path, form):
    folder, long = tarfile.TarInfo("./v1.0"), "d" * 90 + "/" + "é" * 40
    folder.type = tarfile.DIRTYPE
    members = [
        folder,
        ("./v1.0/a.cls", b" 3\n"),
        ("./v1.0/._a.PNG", b"resource fork"),
        ("./v1.0/a.PNG", png(0, side=90)),
        ("./v1.0/a.seg.png", png(1)),
        ("README", b""),
        ("__meta__/b.png", b""),
        (f"{long}.png", png(2)),
        (f"{long}.cls", b"4"),
        (f"{long}.png", png(3)),
        (f"{long}.cls", b"-1"),
    ]
    batches = read(tmp_path, "tar", tar(members, form))
    assert labels(batches) == [("v1.0/a", 3), (long, 4), (long, -1)]
    assert not failures(batches)
    for (_, row), image in zip(rows(batches), [png(0, side=90), png(2), png(3)], strict=True):
        np.testing.assert_array_equal(row["image"], pixels(image))
    [(_, row)] = rows(read(tmp_path, "tar", tar(members, form), image="seg.png"))
    np.testing.assert_array_equal(row["image"], pixels(png(1)))


@pytest.mark.parametrize("kind", ["tar", "tfrecord"])
def test_side_fields_come_with_their_sample(tmp_path, kind):
    if kind == "tar":
        meta = json.dumps({"pet": {"names": ["dog"]}, "box": [[1, 2], [3, 4.5]]}).encode()
        data = tar([("a.json", meta), ("a.png", png(0)), ("a.age", b"7\n"), ("a.txt", b"a good dog")])
        label, box = "json:pet.names.0", "json:box"
    else:
        data = example(
            {"image": png(0), "pet": b"dog", "box": [1.0, 2, 3, 4.5], "age": [7], "txt": b"a good dog"}
        )
        label, box = "pet", "box"
    tensors = {"age": "age", "box": {"from": box, "length": 4}}
    source = {"label": label, "classes": ["cat", "dog"], "tensors": tensors, "fields": ["txt", "absent"]}
    [batch] = read(tmp_path, kind, data, **source)
    assert batch.keys == ["a" if kind == "tar" else "data:0"]
    assert [batch.tensors[name].tolist() for name in ("label", "age", "box")] == [[1], [7], [[1, 2, 3, 4.5]]]
    feedmill("run", tmp_path / "pipeline.json", "--out", tmp_path / "out")
    with safe_open(tmp_path / "out/batch-000000.safetensors", "numpy") as file:
        assert "a good dog" in file.metadata()["fields"]


@pytest.mark.parametrize(
    ("path", "files"),
    [
        ("set", [0, 1, 2, 3]),
        ("set/part-01.tar", [1]),
        ("set/part-{02..00}.tar", [2, 1, 0]),
        ("set/*.tar", [0, 1, 2]),
        ("**/part-?[.tgz", [3]),
        ("s*/part-0{0,2}.*", [0, 2]),
        (["set/sub", "set/part-00.tar"], [3, 0]),
    ],
)
def test_a_path_is_a_file_a_folder_a_pattern_or_a_list(tmp_path, path, files):
    home = tmp_path / "a {1,2} *"
    home.mkdir()
    folder = write(home / "set", "tar", [1, 1, 1])
    (folder / "sub").mkdir()
    (folder / "sub/part-3[.tgz").write_bytes(PACKERS["gzip"](shard("tar", [3])))
    for other in (".hidden.tar", "notes.txt"):
        (folder / other).write_text("no shard")
    assert labels(run(pipeline(home, "", source={"kind": "tar", "path": path}))) == [
        (key(n), n) for n in files
    ]


@pytest.mark.parametrize(
    ("source", "status", "message"),
    [
        ({"path": "set/part-{00..02}.tar"}, 1, "part-02.tar"),
        ({"path": "set/*.tgz"}, 1, "matches `*.tgz`"),
        ({"kind": "tfrecord"}, 1, "no tfrecord shards"),
        ({"path": "{0..99999999}.tar"}, 2, "more than"),
        ({"counts": [1]}, 2, "1 number(s) for 2 file(s)"),
        ({"counts": "scna"}, 2, "`scan`"),
        ({"balanced": True}, 2, "drawn by weight"),
        ({"tensors": {"box": {"length": 4}}}, 2, "needs `from`"),
        ({"kind": "mix", "parts": {"a": {"kind": "tar", "path": "."}}}, 2, "cannot be"),
    ],
)
def test_a_wrong_source_is_named(tmp_path, source, status, message):
    path = pipeline(tmp_path, write(tmp_path / "set", "tar", [1, 1]), source={"kind": "tar"} | source)
    assert message in feedmill("run", path, status=status).stderr


def test_a_real_shard_gives_its_images(tmp_path, data):
    path = data / "shards/sample.tgz"
    with tarfile.open(path) as archive:
        images = {
            m.name.split(".")[0]: archive.extractfile(m).read() for m in archive if m.name.endswith(".png")
        }
    found = rows(run(pipeline(tmp_path, path, source={"kind": "tar"})))
    assert [name for name, _ in found] == list(images)
    for name, row in found:
        np.testing.assert_array_equal(row["image"], pixels(images[name]))
