"""Shards stay within `limits.memory`, and give the same batches with it as without."""

import gzip
import io
import sys

import pytest
import zstandard

from driver import batches_in, failures, feedmill, pipeline, rows, run
from shards import example, key, png, shard, tar

MIB = 1 << 20
LIMITS = {"memory": "128MiB"}
# The limit, and what the command may hold beside it.
TOTAL = 256 * MIB
# A child's peak includes that of the process that started it, so a small one does that.
MEASURE = (
    "import resource, subprocess, sys; status = subprocess.call(sys.argv[1:]); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(status)"
)
ON_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak in the units of Linux")


def measured(path, *flags, status=0):
    """The peak of resident memory, and the log."""
    result = feedmill("run", path, *flags, wrapper=[sys.executable, "-S", "-c", MEASURE], status=status)
    return int(result.stdout.split()[-1]) << 10, result.stderr


def repeated(data, times):
    """Streams that follow each other are one file, so little has to be packed."""
    return gzip.compress(data, 1) * times


def described(folder, data, settings=None, **source):
    (folder / "data").write_bytes(data)
    settings = {"limits": LIMITS, "on_error": "skip", "batch_size": 32} | (settings or {})
    return pipeline(folder, folder / "data", source={"kind": "tar"} | source, **settings)


def padded(kind, number, size, caption=b""):
    image = png(number) + bytes(size)
    if kind == "tar":
        return tar([(f"{key(number)}.png", image), (f"{key(number)}.txt", caption)])
    return example({"image": image, "key": key(number).encode(), "txt": caption})


@ON_LINUX
@pytest.mark.parametrize(("kind", "shuffle"), [("tar", True), ("tfrecord", False)])
def test_large_images_wait_on_disk(tmp_path, kind, shuffle):
    sample = padded(kind, 0, 4 * MIB)
    # A plain tar's images stay in their file anyway.
    (tmp_path / "data").write_bytes(gzip.compress(sample, 1) if kind == "tar" else sample)
    source = {"kind": kind, "path": ["data"] * 80, "shuffle": shuffle, "label": False}
    path = pipeline(tmp_path, "", source=source, limits=LIMITS, batch_size=40)
    peak, _ = measured(path, "--out", tmp_path / "out")
    assert peak < TOTAL
    assert len(rows(batches_in(tmp_path / "out"))) == 80


@ON_LINUX
def test_members_that_no_batch_has_room_for_are_not_held(tmp_path):
    data = repeated(padded("tar", 0, 100 * MIB), 3) + gzip.compress(padded("tar", 1, 0))
    peak, _ = measured(described(tmp_path, data, label=False), "--out", tmp_path / "out")
    assert peak < TOTAL
    batches = batches_in(tmp_path / "out")
    assert [name for name, _ in rows(batches)] == [key(1)]
    assert "limits.memory" in failures(batches)[key(0)]


@ON_LINUX
def test_long_names_take_neither_memory_nor_the_log(tmp_path):
    data = b"".join(gzip.compress(tar([(f"a.{n}{'x' * 900_000}", b"")]), 1) for n in range(300))
    peak, log = measured(described(tmp_path, data, {"on_error": "fail"}), status=1)
    assert peak < TOTAL
    assert "no image" in log
    assert len(log) < 4000


@ON_LINUX
@pytest.mark.parametrize("kind", ["tar", "tfrecord"])
def test_long_lists_of_numbers_are_not_parsed_into_trees(tmp_path, kind):
    if kind == "tar":
        data, place = tar([("a.png", png(0)), ("a.json", b'{"x": [%b0]}' % (b"0," * 2_000_000))]), "json:x"
    else:
        data, place = example({"image": png(0), "x": [0] * 2_000_000}), "x"
    (tmp_path / "data").write_bytes(data)
    source = {"kind": kind, "path": ["data"] * 3, "tensors": {"x": place}}
    peak, log = measured(pipeline(tmp_path, "", source=source, limits=LIMITS), status=1)
    assert peak < TOTAL
    assert "takes 1 number(s)" in log


@pytest.mark.parametrize("kind", ["tar", "tfrecord"])
def test_the_limit_changes_neither_order_nor_contents(tmp_path, kind):
    def outcome(limits):
        settings = {"limits": limits, "batch_size": 4, "on_error": "fail"}
        batches = run(
            described(tmp_path, data, settings, kind=kind, shuffle=True, fields=["txt"], label=False)
        )
        return [(batch.keys, batch.fields, batch.tensors["image"].tobytes()) for batch in batches]

    data = b"".join(gzip.compress(padded(kind, n, 2 * MIB + n, b"%d " % n * 5000), 1) for n in range(32))
    assert outcome(LIMITS) == outcome({})


def test_fields_that_cannot_fit_are_named(tmp_path):
    data = repeated(padded("tar", 0, 0, bytes(8 * MIB)), 4)
    log = feedmill("run", described(tmp_path, data, fields=["txt"], label=False), status=1).stderr
    assert "the fields of one batch need more" in log


def packed_as_by_a_pipe(data, window_log):
    file, options = io.BytesIO(), zstandard.ZstdCompressionParameters(window_log=window_log, enable_ldm=True)
    with zstandard.ZstdCompressor(compression_params=options).stream_writer(file, closefd=False) as writer:
        writer.write(data)
    assert zstandard.get_frame_parameters(file.getvalue()).window_size == 1 << window_log
    return file.getvalue()


@pytest.mark.parametrize("kind", ["tar", "tfrecord"])
@pytest.mark.parametrize("limits", [{}, LIMITS])
def test_a_long_zstd_window_is_read(tmp_path, kind, limits):
    data = packed_as_by_a_pipe(shard(kind, [0]), 31) + packed_as_by_a_pipe(shard(kind, [1]), 28)
    batches = run(described(tmp_path, data, {"limits": limits, "on_error": "fail"}, kind=kind))
    assert [name for name, _ in rows(batches)] == [key(0), key(1)]


def test_a_zstd_window_that_outgrows_the_limit_is_named(tmp_path):
    data = packed_as_by_a_pipe(b"".join(padded("tar", n, 4 * MIB) for n in range(6)), 31)
    log = feedmill("run", described(tmp_path, data), status=1).stderr
    assert "zstd --long=31" in log
    assert "limits.memory" in log
    assert len(rows(run(described(tmp_path, data, {"limits": {}}, label=False)))) == 6


@pytest.mark.parametrize(("packer", "start"), [("xz", b"\xfd7zXZ\0"), ("bzip2", b"BZh9"), ("zip", b"PK\3\4")])
def test_a_packer_that_cannot_be_read_is_named(tmp_path, packer, start):
    path = described(tmp_path, start + bytes(range(100)), {"on_error": "fail"})
    assert f"packed with {packer}" in feedmill("run", path, status=1).stderr
