"""Which members of a shard make a sample, and that none is lost or paired by a guess."""

import hashlib
import io
import json
import os
import tarfile

import numpy as np
import pytest
from PIL import Image

from driver import batches_in, failures, feedmill, pipeline, rows, run
from servers import Http
from shards import PACKERS, example, key, png, shard, tar

PACKINGS = ["plain", "gzip"]


def described(folder, data, on_error="skip", settings=None, **source):
    """`data` is one shard or a list of them."""
    kind = source.setdefault("kind", "tar")
    (folder / "set").mkdir(exist_ok=True)
    for number, one in enumerate(data if isinstance(data, list) else [data]):
        (folder / f"set/{number}.{kind}").write_bytes(one)
    return pipeline(folder, folder / "set", source=source, on_error=on_error, **settings or {})


def assert_rows(batches, expected):
    """`expected` has the key, the seed of the picture and the label of each row."""
    assert [(name, int(row["label"])) for name, row in rows(batches)] == [(it[0], it[2]) for it in expected]
    for (_, row), (_, seed, _) in zip(rows(batches), expected, strict=True):
        np.testing.assert_array_equal(row["image"], np.asarray(Image.open(io.BytesIO(png(seed)))))


def ended(path, *flags, status=1):
    """The rows and the log of a run that does not succeed."""
    out = path.parent / "out"
    log = feedmill("run", path, "--out", out, *flags, status=status).stderr
    return rows(batches_in(out)) if out.exists() else [], log


@pytest.mark.parametrize(("sides", "packing"), [([], "plain"), (["cls"], "plain"), (["cls", "txt"], "gzip")])
@pytest.mark.parametrize("stem", ["10.03.0{}", "x{}_jpg.rf.0a7", "v1.0/Shot 1.2.{}", "a_jpg.rf.0a{}"])
def test_a_stem_may_have_dots(tmp_path, stem, sides, packing):
    members = [(f"{stem.format(n)}.PNG", png(n)) for n in range(6)]
    members += [(f"{stem.format(n)}.{side}", b"%d" % n) for n in range(6) for side in sides]
    data = PACKERS[packing](tar(sorted(members, key=lambda member: member[0].lower())))
    expected = [(stem.format(n), n, n if sides else -1) for n in range(6)]
    assert_rows(run(described(tmp_path, data, "fail")), expected)
    assert_rows(run(described(tmp_path, data, "fail", image="png", counts="scan")), expected)


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_long_run_of_dotted_names_resumes_anywhere(tmp_path, packing):
    """It is longer than what is looked at to decide, and its last member would have decided otherwise."""
    image, names = png(0), [f"cam.{n:04}" for n in range(1100)]
    members = [m for name in names for m in [(f"{name}.cls", b"1"), (f"{name}.png", image)]]
    data = PACKERS[packing](tar([*members, ("cam.json", b"{}")]))
    path = described(tmp_path, data, settings={"batch_size": 350})
    flags = ["--out", tmp_path / "out", "--checkpoint", tmp_path / "state"]
    for _ in range(4):
        feedmill("run", path, *flags, "--max-batches", 1)
    batches = batches_in(tmp_path / "out")
    assert [name for name, _ in rows(batches)] == names
    assert failures(batches).keys() == {"cam"}


def test_dotted_names_before_damage_are_delivered(tmp_path):
    data = tar((f"10.0{n}.png", png(n)) for n in range(5))[: 3 * 1024 + 600]
    batches = run(described(tmp_path, data))
    assert_rows(batches, [(f"10.0{n}", n, -1) for n in range(3)])
    assert "cut short" in failures(batches)["10.03"]


@pytest.mark.parametrize("packing", PACKINGS)
def test_the_plain_extension_is_the_image(tmp_path, packing):
    samples = {
        "first": ["depth.png", "cls", "png"],
        "after two": ["a.png", "b.png", "png", "cls"],
        "last": ["cls", "png", "seg.png"],
        "only": ["cls", "rgb.png"],
    }
    members = [
        (f"{name}.{end}", b"3" if end == "cls" else png(0 if end in ("png", "rgb.png") else 1))
        for name, ends in samples.items()
        for end in ends
    ]
    path = described(tmp_path, PACKERS[packing](tar(members)), "fail")
    assert_rows(run(path), [(name, 0, 3) for name in samples])
    assert "not used: 4 .png" in feedmill("run", path).stderr


@pytest.mark.parametrize(
    ("ends", "chosen"),
    [
        (["left.png", "right.png", "cls"], "right.png"),
        (["cls", "left.png", "right.png"], "right.png"),
        (["left.png", "meta.json", "right.png"], "right.png"),
        (["jpg", "png"], "png"),
    ],
)
def test_where_several_members_could_be_the_image_none_is_guessed(tmp_path, ends, chosen):
    data = tar((f"a.{end}", b"3" if end == "cls" else png(int(end == chosen))) for end in ends)
    found, log = ended(described(tmp_path, data, "fail"))
    assert not found
    assert "`source.image`" in log
    assert f"`{chosen}`" in log
    expected = [("a", 1, 3 if "cls" in ends else -1)]
    assert_rows(run(described(tmp_path, data, "fail", image=chosen)), expected)
    others = [end for end in ends if end not in (chosen, "cls")]
    assert_rows(run(described(tmp_path, data, "fail", fields=others)), expected)


def unsorted(order, side, stem="{}"):
    images = [(f"{stem.format(n)}.png", png(n)) for n in range(6)]
    sides = [(f"{stem.format(n)}.{side}", b"%d" % n) for n in range(6)]
    return tar({"images first": images + sides, "images last": sides + images}[order])


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("order", ["images first", "images last"])
@pytest.mark.parametrize(
    ("side", "stem", "source"), [("cls", "{}", {}), ("cls", "a.{}", {}), ("txt", "{}", {"fields": ["txt"]})]
)
def test_members_that_are_not_adjacent_give_no_row(tmp_path, packing, order, side, stem, source):
    data = PACKERS[packing](unsorted(order, side, stem))
    found, log = ended(described(tmp_path, data, "fail", **source))
    assert not found
    assert "not adjacent" in log
    assert not rows(run(described(tmp_path, data, shuffle=True, **source)))


def without_label(kind, number):
    if kind == "tar":
        return tar([(f"{key(number)}.png", png(number))])
    return example({"image": png(number), "key": key(number).encode()})


@pytest.mark.parametrize("kind", ["tar", "tfrecord"])
@pytest.mark.parametrize("lacking", [0, 2])
@pytest.mark.parametrize("is_one_file", [True, False])
def test_a_sample_without_a_label_among_labelled_ones_is_bad(tmp_path, kind, lacking, is_one_file):
    files = [without_label(kind, n) if n == lacking else shard(kind, [n]) for n in range(4)]
    data = b"".join(files) if is_one_file else files
    batches = run(described(tmp_path, data, kind=kind))
    assert_rows(batches, [(key(n), n, n) for n in range(4) if n != lacking])
    assert "label" in failures(batches)[key(lacking)]
    unlabelled = run(described(tmp_path, data, "fail", kind=kind, label=False))
    assert_rows(unlabelled, [(key(n), n, -1) for n in range(4)])


def test_labels_that_begin_unforeseen_end_the_run(tmp_path):
    late = b"".join(without_label("tar", n) for n in range(1, 9)) + shard("tar", [9])
    _, log = ended(described(tmp_path, [without_label("tar", 0), late]))
    assert f"`{key(9)}` has a label, but `{key(0)}`" in log


@pytest.mark.parametrize("packing", PACKINGS)
def test_no_image_is_passed_over_in_silence(tmp_path, packing):
    exr = b"\x76\x2f\x31\x01" + bytes(40)
    members = [
        ("a.exr", exr),
        ("b.depth.png", png(9)),
        ("b.DCM", b"junk"),
        ("bare", png(1)),
        ("bare exr", exr),
        ("misnamed.psd", png(2)),
        ("10.1.qoi", b"qoif" + bytes(10)),
        ("10.2.png", png(3)),
        ("LICENSE", b"text"),
    ]
    path = described(tmp_path, PACKERS[packing](tar(members)))
    batches = run(path)
    assert_rows(batches, [("bare", 1, -1), ("misnamed", 2, -1), ("10.2", 3, -1)])
    formats = {"a": "OpenEXR", "b": "DICOM", "bare exr": "OpenEXR", "10.1": "QOI"}
    assert failures(batches).keys() == formats.keys()
    assert all(name in failures(batches)[sample] for sample, name in formats.items())
    assert "1 without an extension" in feedmill("run", path).stderr


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT, "tfrecord"])
def test_names_that_are_not_utf8_have_keys_of_their_own(tmp_path, form):
    names = {b"caf\xe9": r"caf\xe9", b"caf\xe8": r"caf\xe8", rb"caf\xe9": r"caf\x5cxe9"}
    if form == "tfrecord":
        data = b"".join(example({"image": png(n), "key": name}) for n, name in enumerate(names))
    else:
        data = tar(((os.fsdecode(name) + ".png", png(n)) for n, name in enumerate(names)), form)
    batches = run(described(tmp_path, data, kind="tfrecord" if form == "tfrecord" else "tar"))
    assert_rows(batches, [(name, n, -1) for n, name in enumerate(names.values())])


@pytest.mark.parametrize("kind", ["tar", "tfrecord"])
def test_a_field_that_no_sample_has_is_reported(tmp_path, kind):
    captioned = {"tar": tar([("b.png", png(1)), ("b.txt", b"hi")])}
    captioned["tfrecord"] = example({"image": png(1), "txt": b"hi"})
    data = without_label(kind, 0) + captioned[kind]
    path = described(tmp_path, data, "fail", {"epochs": 2}, kind=kind, fields=["txt", "caption"])
    log = feedmill("run", path).stderr
    assert log.count("no sample has the field `caption`") == 1
    assert "`txt`" not in log


def test_a_count_that_an_earlier_release_cached_is_made_anew(tmp_path):
    data = tar((f"10.03.0{n}.png", png(n)) for n in range(6))
    (tmp_path / "a.tar").write_bytes(data)
    (tmp_path / "cache/counts").mkdir(parents=True)
    with Http(tmp_path) as server:
        url = f"{server.url}/a.tar"
        # That release took the six for one sample.
        name = hashlib.sha256(f"tar\0{url}\0{len(data)}\0".encode()).hexdigest()[:24]
        (tmp_path / "cache/counts" / name).write_text("1\n")
        path = pipeline(tmp_path, url, source={"kind": "tar", "counts": "scan"})
        batches = run(path, env={"FEEDMILL_CACHE_DIR": tmp_path / "cache"})
    assert_rows(batches, [(f"10.03.0{n}", n, -1) for n in range(6)])


def imagenet(has_synsets):
    """Three records whose labels count from 1."""
    return b"".join(
        example(
            {"image/encoded": png(n), "image/class/label": [n + 1], "image/filename": key(n).encode()}
            | ({"image/class/synset": b"n0%d" % n} if has_synsets else {})
        )
        for n in range(3)
    )


@pytest.mark.parametrize("form", ["synsets", "numbers", "tar"])
def test_labels_that_count_from_one_need_an_offset(tmp_path, form):
    source = {"kind": "tar" if form == "tar" else "tfrecord", "classes": ["n00", "n01", "n02"]}
    members = (m for n in range(3) for m in [(f"{key(n)}.png", png(n)), (f"{key(n)}.cls", b"%d" % (n + 1))])
    data = tar(members) if form == "tar" else imagenet(form == "synsets")
    found, log = ended(described(tmp_path, data, "fail", **source))
    assert "label_offset = -1" in log
    assert not found or form != "synsets"
    batches = run(described(tmp_path, data, "fail", label_offset=-1, **source))
    assert_rows(batches, [(key(n), n, n) for n in range(3)])


def test_two_synsets_may_share_a_text(tmp_path):
    texts = [b"crane", b"drake", b"crane"]
    data = b"".join(
        example(
            {"image/encoded": png(n), "image/class/label": [n + 1], "image/filename": key(n).encode()}
            | {"image/class/synset": b"n0%d" % n, "image/class/text": text}
        )
        for n, text in enumerate(texts)
    )
    source = {"kind": "tfrecord", "classes": ["crane bird", "drake", "crane"], "label_offset": -1}
    assert_rows(run(described(tmp_path, data, "fail", **source)), [(key(n), n, n) for n in range(3)])


def test_labels_behind_gigabytes_of_images_give_no_wrong_row(tmp_path):
    first, gap = tarfile.TarInfo("0.png"), tarfile.TarInfo("0.bin")
    first.size, gap.size = len(png(0)), 3 << 30
    path = described(tmp_path, b"", "fail")
    with open(tmp_path / "set/0.tar", "wb") as file:
        file.write(first.tobuf() + png(0) + bytes(-first.size % 512))
        file.write(gap.tobuf())
        file.seek(gap.size, os.SEEK_CUR)
        file.write(tar([("1.png", png(1)), ("2.png", png(2)), ("0.cls", b"0"), ("1.cls", b"1")]))
    found, log = ended(path)
    assert not found
    assert "adjacent" in log


def test_an_offset_neither_makes_nor_hides_a_missing_label(tmp_path):
    labels = {"none": b"-1", "zero": b"0", "one": b"1"}
    data = tar(m for name, label in labels.items() for m in [(f"{name}.png", png(0)), (f"{name}.cls", label)])
    batches = run(described(tmp_path, data, label_offset=-1))
    assert_rows(batches, [("none", 0, -1), ("one", 0, 0)])
    assert "label_offset" in failures(batches)["zero"]


@pytest.mark.parametrize(
    ("kind", "names", "patterns"),
    [
        ("tfrecord", ["train-00000-of-00001", "validation-00000-of-00001"], ["train-*", "validation-*"]),
        (
            "tfrecord",
            ["pets-train.tfrecord-00000-of-00001", "pets-test.tfrecord-00000-of-00001"],
            ["pets-train.tfrecord-*", "pets-test.tfrecord-*"],
        ),
        ("tar", ["test-set_Train0.tar", "test-set_Val0.tar"], ["test-set_Train*.tar", "test-set_Val*.tar"]),
        ("tar", ["train/0.tar", "test/0.tar"], ["train", "test"]),
        ("tar", ["train.tar", "val.tar"], ["train.tar", "val.tar"]),
        ("tar", ["0-train.tar", "1-val.tar"], ["*train.tar", "*val.tar"]),
        ("tar", ["trains-0.tar", "contest-0.tar", "test-0.tar"], None),
        ("tar", ["test-train-0.tar", "test-train-1.tar"], None),
    ],
)
def test_training_and_validation_shards_are_not_read_as_one_set(tmp_path, kind, names, patterns):
    for number, name in enumerate(names):
        (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "set" / name).write_bytes(shard(kind, [number]))
    path = pipeline(tmp_path, tmp_path / "set", source={"kind": kind})
    if patterns is None:
        assert len(run(path)) == len(names)
        return
    log = feedmill("check", path, status=1).stderr
    for number, pattern in enumerate(patterns):
        assert f'"{tmp_path}/set/{pattern}"' in log
        assert_rows(run(path, "--input", f"{tmp_path}/set/{pattern}"), [(key(number), number, number)])


IDS = [20240501123, 20240501124, 2**53 + 1, 2**63 - 1, -(2**63)]


def with_ids(form):
    """The kind, the shard, and the place of a number that is its label too."""
    if form == "tfrecord":
        return form, b"".join(example({"image": png(0), "id": [number]}) for number in IDS), "id"
    texts = {"text": "{}\n", "pandas": "{}.0", "json": '{{"id": {}}}', "json list": '{{"id": [{}.0]}}'}
    members = (m for n in IDS for m in [(f"{n}.png", png(0)), (f"{n}.x", texts[form].format(n).encode())])
    return "tar", tar(members), "x:id" if "json" in form else "x"


@pytest.mark.parametrize("form", ["text", "pandas", "json", "json list", "tfrecord"])
def test_whole_numbers_are_never_rounded(tmp_path, form):
    kind, data, place = with_ids(form)
    found, log = ended(described(tmp_path, data, "fail", kind=kind, tensors={"id": place}))
    assert not found
    assert 'dtype = "i64"' in log
    exact = {"id": {"from": place, "dtype": "i64"}}
    found = rows(run(described(tmp_path, data, "fail", kind=kind, tensors=exact, label=place)))
    assert [(row["id"].item(), row["label"].item()) for _, row in found] == list(zip(IDS, IDS, strict=True))


@pytest.mark.parametrize("kind", ["tar", "tfrecord"])
def test_mixing_asks_what_becomes_of_a_tensor(tmp_path, kind):
    def sample(level):
        file = io.BytesIO()
        Image.new("RGB", (4, 4), (level,) * 3).save(file, "PNG")
        if kind == "tar":
            return tar([(f"{level}.png", file.getvalue()), (f"{level}.level", json.dumps(level).encode())])
        return example({"image": file.getvalue(), "level": [level]})

    levels = [0, 80, 160, 240]
    data = b"".join(sample(level) for level in levels)
    settings = {"batch_size": 4, "ops": [{"op": "resize", "size": [4, 4]}, {"op": "mixup", "alpha": 5}]}
    source = {"kind": kind, "classes": ["a"]}
    path = described(tmp_path, data, "fail", settings, tensors={"level": "level"}, **source)
    assert "mix = " in feedmill("check", path, status=2).stderr
    tensors = {name: {"from": "level", "mix": name} for name in ("blend", "own")}
    [batch] = run(described(tmp_path, data, "fail", settings, tensors=tensors, **source))
    assert batch.tensors["own"].tolist() == levels
    assert batch.tensors["blend"].tolist() != levels
    np.testing.assert_allclose(batch.tensors["blend"], batch.tensors["image"][:, 0, 0, 0], atol=1)
