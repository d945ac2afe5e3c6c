"""Bad samples and damaged shards."""

import random
import tarfile

import pytest

from driver import failures, feedmill, pipeline, rows, run
from shards import PACKERS, example, key, png, record, shard, tar, write


def described(folder, kind, files, on_error="skip", limits=None, **source):
    (folder / "set").mkdir(exist_ok=True)
    for number, data in enumerate(files):
        (folder / f"set/{number:03}.{kind}").write_bytes(data)
    source = {"kind": kind} | source
    return pipeline(
        folder, folder / "set", source=source, on_error=on_error, limits=limits or {}, batch_size=4
    )


def assert_outcome(batches, good, bad):
    assert [name for name, _ in rows(batches)] == good
    assert failures(batches).keys() == bad.keys()
    for name, message in bad.items():
        assert message in failures(batches)[name]


def test_a_bad_sample_of_a_tar_fails_alone(tmp_path):
    link = tarfile.TarInfo("link.png")
    link.type, link.linkname = tarfile.LNKTYPE, "word.png"
    samples = {
        "text": {"txt": b"hello"},
        "word": {"png": png(0), "cls": b"cat"},
        "large": {"png": png(0, side=64)},
        "syntax": {"png": png(0), "json": b"{"},
        "absent": {"png": png(0), "json": b"{}"},
        "length": {"png": png(0), "json": b'{"x": [1, 2]}'},
        "good": {"png": png(0), "cls": b"1", "json": b'{"x": 1}'},
    }
    members = [(f"{name}.{end}", data) for name, parts in samples.items() for end, data in parts.items()]
    path = described(
        tmp_path, "tar", [tar([link, *members])], limits={"max_bytes": 4000}, tensors={"x": "json:x"}
    )
    bad = {"link": "is a link", "text": "no image among `txt`", "word": '"cat"', "large": "limits.max_bytes"}
    assert_outcome(
        run(path), ["good"], bad | {"syntax": "not JSON", "absent": "no `json:x`", "length": "[1,2]"}
    )


def test_a_bad_record_fails_alone(tmp_path):
    flipped = bytearray(example({"image": png(0)}))
    flipped[40] ^= 1
    records = {
        "checksum is wrong": flipped,
        "tf.train.Example": record(b"\xff\xff"),
        "no image among `jpeg`": example({"jpeg": png(0)}),
        "not one string": example({"image": [1, 2]}),
        "[1,2]": example({"image": png(0), "label": [1, 2]}),
        "limits.max_bytes": example({"image": png(0, side=64)}),
    }
    data = b"".join(records.values()) + shard("tfrecord", [0])
    batches = run(described(tmp_path, "tfrecord", [data], limits={"max_bytes": 4000}))
    assert_outcome(batches, [key(0)], {f"000.tfrecord:{at}": message for at, message in enumerate(records)})


@pytest.mark.parametrize("kind", ["tar", "tfrecord"])
def test_the_dead_letter_of_a_bad_label_has_the_image(tmp_path, kind):
    members, features = [("a.png", png(0)), ("a.cls", b"cat")], {"image": png(0), "label": [1, 2]}
    path = described(tmp_path, kind, [tar(members) if kind == "tar" else example(features)])
    feedmill("run", path, "--set", f"dead_letter={tmp_path / 'dead'}", status=1)
    assert [path.read_bytes() for path in tmp_path.glob("dead/*.bin")] == [png(0)]


def broken(kind, fault):
    """Five samples, of which the third is the first that is lost."""
    data = bytearray(shard(kind, range(5)))
    # In a tar, that is the header of its label.
    at = 2 * 2048 + 1024 if kind == "tar" else len(shard(kind, range(2)))
    if fault == "cut short":
        return data[: at + 5]
    data[at + 1] ^= 1
    return data


@pytest.mark.parametrize("packing", ["plain", "gzip"])
@pytest.mark.parametrize("fault", ["cut short", "damaged"])
@pytest.mark.parametrize("kind", ["tar", "tfrecord"])
def test_a_broken_shard_gives_its_good_samples_and_then_failures(tmp_path, kind, fault, packing):
    files = [PACKERS[packing](broken(kind, fault)), shard(kind, [9])]
    message, good = f"000.{kind} is {fault}", [key(0), key(1), key(9)]
    first = {key(2) if kind == "tar" else "000.tfrecord:2": message}
    assert_outcome(run(described(tmp_path, kind, files)), good, first)
    assert_outcome(run(described(tmp_path, kind, files, counts="scan")), good, first)
    lost = {f"000.{kind}:{number}": message for number in (3, 4)}
    assert_outcome(run(described(tmp_path, kind, files, counts=[5, 1])), good, first | lost)
    assert message in feedmill("run", described(tmp_path, kind, files, on_error="fail"), status=1).stderr


def test_a_tar_that_is_cut_between_members_is_noticed(tmp_path):
    batches = run(described(tmp_path, "tar", [shard("tar", range(3))[:4096], b"", b"<html>" * 100]))
    assert_outcome(
        batches, [key(0)], {key(1): "cut short", "001.tar:0": "cut short", "002.tar:0": "does not begin"}
    )


@pytest.mark.parametrize("packing", ["gzip", "zstd"])
@pytest.mark.parametrize("kind", ["tar", "tfrecord"])
def test_a_wrong_checksum_of_the_compression_is_reported(tmp_path, kind, packing):
    data = bytearray(PACKERS[packing](shard(kind, range(3))))
    data[-8 if packing == "gzip" else -1] ^= 1
    batches = run(described(tmp_path, kind, [data], counts=3))
    assert_outcome(batches, [key(0), key(1)], {key(2): "checksum"})


def test_a_huge_claimed_size_allocates_nothing(tmp_path):
    files = []
    for kind in (tarfile.REGTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE):
        header = tarfile.TarInfo(f"{kind.decode()}.png")
        header.size, header.type = 1 << 42, kind
        files.append(PACKERS["gzip"](header.tobuf(tarfile.GNU_FORMAT) + bytes(2048)))
    batches = run(described(tmp_path, "tar", files, limits={"max_bytes": 1 << 43}))
    assert_outcome(batches, [], {"0": "cut short", "001.tar:0": "claims", "002.tar:0": "claims"})


@pytest.mark.parametrize("packing", ["plain", "gzip", "zstd"])
@pytest.mark.parametrize("kind", ["tar", "tfrecord"])
def test_random_damage_never_changes_the_number_of_rows(tmp_path, kind, packing):
    draws, whole, files = random.Random(1), PACKERS[packing](shard(kind, range(4))), []
    for _ in range(100):
        at = draws.randrange(1, len(whole))
        files += [whole[:at] + bytes([whole[at] ^ draws.randrange(1, 256)]) + whole[at + 1 :]]
        # A TFRecord file that is cut between records is a whole one with another count.
        files += [whole[:at]] if at % (len(whole) / 4) else []
    path = described(tmp_path, kind, files, on_error="replace", counts=4)
    path.write_text(path.read_text().replace('"ops": []', '"ops": [{"op": "resize", "size": [8, 8]}]'))
    assert [len(batch.keys) for batch in run(path)] == [4] * len(files)


@pytest.mark.parametrize("stated", [0, 2, 4])
@pytest.mark.parametrize("kind", ["tar", "tfrecord"])
def test_a_wrong_count_ends_the_run(tmp_path, kind, stated):
    source = {"kind": kind, "counts": [4, stated]}
    folder = write(tmp_path / "set", kind, [4, 3])
    path = pipeline(tmp_path, folder, source=source, on_error="skip", last_batch="drop", batch_size=4)
    message = f"part-01.{kind} has 3 sample(s), but `source.counts` says {stated}"
    assert message in feedmill("run", path, status=1).stderr


def test_shards_without_samples_are_an_error(tmp_path):
    path = described(tmp_path, "tar", [tar([("README", b"")])])
    assert "no samples" in feedmill("run", path, status=1).stderr
    assert "no samples" in feedmill("bench", path, status=1).stderr
