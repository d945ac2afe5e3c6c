"""Shards that change under a run or a checkpoint, earlier checkpoints, and what a rank asks a server for."""

import json
import os
import shutil
from pathlib import Path

import pytest

from driver import batches_in, feedmill, finish, pipeline, rows, run, started, wait_for
from pictures import encode, noise
from servers import Http
from shards import PACKERS, example, key, shard, tar, write

SHUFFLED = {"shuffle": True, "interleave": 2, "shuffle_buffer": 5}
EARLIER = Path(__file__).parent.parent / "checkpoints/shards.json"


def even_shard(kind, numbers, padding=0, stem=key):
    """Its size depends only on the number of samples, and not on any compressor."""
    images = {n: encode(noise(8, 8, n), "bmp") + bytes(padding) for n in numbers}
    if kind == "tar":
        return tar(m for n in numbers for m in [(f"{stem(n)}.bmp", images[n]), (f"{stem(n)}.cls", b"%d" % n)])
    return b"".join(example({"image": images[n], "label": [n], "key": stem(n).encode()}) for n in numbers)


def keys(batches):
    return [name for name, _ in rows(batches)]


@pytest.mark.parametrize(("kind", "source"), [("tar", {}), ("tar", SHUFFLED), ("tfrecord", {})])
@pytest.mark.parametrize(
    ("place", "swapped"),
    [("local", (0, 7)), ("local", (2, 5)), ("remote", (2, 5)), ("remote without ETags", (2, 5))],
)
def test_a_resume_takes_a_copy_and_refuses_a_rewritten_shard(tmp_path, kind, source, place, swapped):
    """The padding keeps the samples 2 and 5 out of what is read of a file to open it."""
    file, order = tmp_path / f"a.{kind}", list(range(8))
    file.write_bytes(even_shard(kind, order, padding=70_000))
    with Http(tmp_path, etags=place == "remote") as server:
        where = file if place == "local" else f"{server.url}/{file.name}"
        path = pipeline(tmp_path, where, source={"kind": kind} | source, batch_size=3)
        flags = ["--out", tmp_path / "out", "--checkpoint", tmp_path / "state"]
        feedmill("run", path, *flags, "--max-batches", 1)
        order[swapped[0]], order[swapped[1]] = swapped[::-1]
        file.write_bytes(even_shard(kind, order, padding=70_000))
        # A change at either end is refused at the start, and any other before the first batch.
        status = 2 if swapped == (0, 7) else 1
        assert f"{file.name} has changed" in feedmill("run", path, *flags, status=status).stderr
        assert len(batches_in(tmp_path / "out")) == 1
        file.write_bytes(even_shard(kind, range(8), padding=70_000))
        feedmill("run", path, *flags)
        assert keys(batches_in(tmp_path / "out")) == keys(run(path))


def test_a_resume_does_not_download_again_what_it_has_had(tmp_path):
    (tmp_path / "a.tar").write_bytes(even_shard("tar", range(8), padding=70_000))
    with Http(tmp_path) as server:
        path = pipeline(tmp_path, f"{server.url}/a.tar", source={"kind": "tar"}, batch_size=4)
        flags = ["--out", tmp_path / "out", "--checkpoint", tmp_path / "state", "--max-batches", 1]
        feedmill("run", path, *flags)
        feedmill("run", path, *flags)
    assert "Range" in server.gets("a.tar")[-1].headers


@pytest.mark.parametrize(("kind", "packing"), [("tar", "plain"), ("tar", "gzip"), ("tfrecord", "plain")])
@pytest.mark.parametrize("how", ["overwritten", "replaced", "overwritten with its time kept"])
def test_a_shard_that_changes_during_a_run_ends_it(tmp_path, kind, packing, how):
    file, out = tmp_path / f"a.{kind}", tmp_path / "out"
    versions = [PACKERS[packing](even_shard(kind, order)) for order in (range(40), range(39, -1, -1))]
    # Gzip may be followed by zeros.
    old, new = (data.ljust(max(map(len, versions)), b"\0") for data in versions)
    file.write_bytes(old)
    os.utime(file, (1, 1))
    path = pipeline(tmp_path, file, source={"kind": kind}, batch_size=8, epochs="forever", on_error="skip")
    with started("run", path, "--out", out, "--max-batches", 2000) as process:
        wait_for(out / "batch-000001.safetensors", process)
        if how == "replaced":
            (tmp_path / "new").write_bytes(new)
            (tmp_path / "new").replace(file)
        else:
            with file.open("r+b") as opened:
                opened.write(new)
        if "time kept" in how:
            os.utime(file, (1, 1))
        assert f"{file}: it has changed" in finish(process, status=1).stderr
    # Where the time is put back, a plain tar's change shows only when the file is opened again.
    if "time kept" not in how:
        pictures = {key(n): noise(8, 8, n).tobytes() for n in range(40)}
        assert all(row["image"].tobytes() == pictures[name] for name, row in rows(batches_in(out)))


@pytest.mark.parametrize("etags", [True, False])
def test_a_remote_shard_that_changes_between_epochs_ends_the_run(tmp_path, etags):
    file = tmp_path / "a.tar"
    file.write_bytes(even_shard("tar", [0, 1, 2, 3], padding=70_000))

    def change(request):
        if request.method == "GET" and request.repeats == 4:
            (tmp_path / "new").write_bytes(even_shard("tar", [0, 1, 3, 2], padding=70_000))
            (tmp_path / "new").replace(file)

    with Http(tmp_path, change, etags=etags) as server:
        path = pipeline(tmp_path, f"{server.url}/a.tar", source={"kind": "tar"}, epochs=60, on_error="skip")
        assert "a.tar: it has changed" in feedmill("run", path, status=1).stderr


# The kind, the keys of the source, and the names of the samples.
EARLIER_RUNS = {
    "tar": ("tar", {}, key),
    "shuffled tar": ("tar", SHUFFLED, key),
    "counted tfrecord": ("tfrecord", SHUFFLED | {"counts": "scan"}, key),
    "dotted": ("tar", {}, lambda n: f"{n // 2}.{n}"),
    "dotted and counted": ("tar", {"counts": "scan"}, lambda n: f"{n // 2}.{n}"),
}


def earlier_pipeline(folder, name):
    """`EARLIER` has its checkpoint after two batches, and the keys that came after those."""
    kind, source, stem = EARLIER_RUNS[name]
    (folder / "set").mkdir()
    for number in range(3):
        data = even_shard(kind, range(8 * number, 8 * number + 8), stem=stem)
        (folder / f"set/{number}.{kind}").write_bytes(data)
    return pipeline(folder, folder / "set", source={"kind": kind} | source, batch_size=3, epochs=2)


@pytest.mark.parametrize("name", ["tar", "shuffled tar", "counted tfrecord"])
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_checkpoint_of_an_earlier_release_resumes(tmp_path, name, is_remote):
    path, saved = earlier_pipeline(tmp_path, name), json.loads(EARLIER.read_text())[name]
    (tmp_path / "state").write_text(json.dumps(saved["checkpoint"]))
    with Http(tmp_path) as server:
        flags = ["--out", tmp_path / "out", "--checkpoint", tmp_path / "state"]
        flags += ["--input", f"{server.url}/set/{{0..2}}.{EARLIER_RUNS[name][0]}"] * is_remote
        feedmill("run", path, *flags, "--max-batches", 1)
        feedmill("run", path, *flags)
    for number, made in enumerate(sorted(tmp_path.glob("out/batch-*"))):
        shutil.move(made, made.with_name(f"batch-{number:06}.safetensors"))
    assert keys(batches_in(tmp_path / "out")) == saved["rest"]


@pytest.mark.parametrize("name", ["dotted", "dotted and counted"])
def test_a_checkpoint_whose_samples_were_grouped_otherwise_is_refused(tmp_path, name):
    path = earlier_pipeline(tmp_path, name)
    (tmp_path / "state").write_text(json.dumps(json.loads(EARLIER.read_text())[name]["checkpoint"]))
    log = feedmill(
        "run", path, "--out", tmp_path / "out", "--checkpoint", tmp_path / "state", status=2
    ).stderr
    assert "a key may have dots" in log
    assert "start afresh" in log


@pytest.mark.parametrize("source", [{}, SHUFFLED, {"counts": 2}, {"counts": "scan"}])
def test_a_rank_asks_only_for_the_shards_that_it_reads(tmp_path, source):
    write(tmp_path / "set", "tar", [2] * 24)
    with Http(tmp_path) as server:
        path = pipeline(tmp_path, f"{server.url}/set/part-{{00..23}}.tar", source={"kind": "tar"} | source)
        # Any scan is made here, once.
        feedmill("check", path, "--shard", "0/4")
        server.requests.clear()
        flags = ["--shard", "1/4", "--out", tmp_path / "out", "--checkpoint", tmp_path / "state"]
        feedmill("run", path, *flags, "--max-batches", 3)
        feedmill("run", path, *flags)
    read = {f"set/part-{row['label'] // 2:02}.tar" for _, row in rows(batches_in(tmp_path / "out"))}
    assert len(read) == 6
    assert {request.path for request in server.requests} == read


def test_stale_counts_of_remote_shards_are_made_anew_after_one_error(tmp_path):
    write(tmp_path / "set", "tar", [2] * 4)
    with Http(tmp_path) as server:
        source = {"kind": "tar", "counts": "scan"}
        path = pipeline(tmp_path, f"{server.url}/set/part-{{00..03}}.tar", source=source)
        assert len(run(path, "--shard", "0/2")) == 4
        for number in range(4):
            (tmp_path / f"set/part-{number:02}.tar").write_bytes(shard("tar", range(3)))
        assert "when it was scanned" in feedmill("run", path, "--shard", "0/2", status=1).stderr
        assert len(run(path, "--shard", "0/2")) == 6
