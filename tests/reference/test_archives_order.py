"""The order of samples from shards: shuffling, ranks, counts and resumes."""

import json
import resource

import pytest

from driver import batches_in, feedmill, pipeline, report, rows, run
from servers import Http
from shards import key, shard, write

COUNTS = [7, 1, 0, 12, 3]
ALL = [key(number) for number in range(sum(COUNTS))]
SHUFFLED = {"shuffle": True, "interleave": 2, "shuffle_buffer": 5}
CROP = [{"op": "random_crop", "size": [4, 4]}]


def described(folder, kind="tar", packing="plain", counts=COUNTS, source=None, **settings):
    shards = write(folder / "set", kind, counts, packing)
    source = {"kind": kind} | SHUFFLED | (source or {})
    return pipeline(folder, shards, CROP, source=source, **{"batch_size": 4} | settings)


def keys(batches):
    return [name for name, row in rows(batches) if row["valid"]]


def contents(batches):
    return [(b.epoch, b.keys, b.failures, {n: t.tobytes() for n, t in b.tensors.items()}) for b in batches]


def test_each_epoch_has_every_sample_once_in_its_own_order(tmp_path):
    batches = run(described(tmp_path, epochs=3))
    epochs = [keys(batch for batch in batches if batch.epoch == epoch) for epoch in range(3)]
    assert all(sorted(epoch) == ALL for epoch in epochs)
    assert len({tuple(order) for order in [*epochs, ALL, keys(run(described(tmp_path, seed=1)))]}) == 5


def test_threads_compression_and_counts_change_nothing(tmp_path):
    source = {"shuffle_buffer": 100, "buffer_bytes": 12_000}
    expected = contents(run(described(tmp_path, source=source, epochs=2), "--threads", 1))
    for packing, more in [("plain", {}), ("gzip", {"counts": COUNTS}), ("zstd", {"counts": "scan"})]:
        path = described(tmp_path, packing=packing, source=source | more, epochs=2)
        assert contents(run(path, "--threads", 5)) == expected


def test_draws_belong_to_the_sample_and_differ_by_epoch(tmp_path):
    def crops(batches):
        return {(b.epoch, name): row["image"].tobytes() for b in batches for name, row in rows([b])}

    whole = crops(run(described(tmp_path, epochs=2, source={"shuffle": False})))
    assert crops(run(described(tmp_path, epochs=2), "--shard", "1/2")).items() < whole.items()
    assert sum(whole[0, name] != whole[1, name] for name in ALL) > len(ALL) / 2


@pytest.mark.parametrize("last_batch", ["keep", "drop", "pad"])
@pytest.mark.parametrize(("kind", "counts", "ranks"), [("tar", COUNTS, 3), ("tfrecord", [15, 2], 4)])
def test_ranks_share_the_samples(tmp_path, kind, counts, ranks, last_batch):
    path = described(tmp_path, kind, counts=counts, last_batch=last_batch, epochs=2)
    runs = [run(path, "--shard", f"{rank}/{ranks}") for rank in range(ranks)]
    for epoch in range(2):
        shares = [[batch for batch in batches if batch.epoch == epoch] for batches in runs]
        seen = sorted(name for share in shares for name in keys(share))
        if last_batch == "drop":
            assert len(set(seen)) == len(seen) == 4 * ranks
        else:
            assert seen == ALL[: sum(counts)]
        if last_batch != "keep":
            sizes = [[len(batch.tensors["valid"]) for batch in share] for share in shares]
            assert sizes == [[4] if last_batch == "drop" else [4, 4]] * ranks


def test_a_rank_without_samples_ends_or_pads(tmp_path):
    assert run(described(tmp_path, counts=[2], epochs="forever"), "--shard", "2/3") == []
    batches = run(described(tmp_path, counts=[2], epochs=2, last_batch="pad"), "--shard", "2/3")
    assert [batch.tensors["valid"].tolist() for batch in batches] == [[False] * 4] * 2


def test_one_rank_drops_without_counts(tmp_path):
    assert [batch.epoch for batch in run(described(tmp_path, last_batch="drop", epochs=2))] == [0] * 5 + [
        1
    ] * 5
    path = described(tmp_path, last_batch="drop", epochs="forever", batch_size=24)
    assert "23 samples do not fill" in feedmill("run", path, status=1).stderr


@pytest.mark.parametrize("rank", ["0/1", "3/4"])
def test_bench_fills_every_batch(tmp_path, rank):
    statistics = report("bench", described(tmp_path, counts=[3]), "--seconds", 0.2, "--shard", rank)
    assert statistics["samples"] == 4 * statistics["batches"] > 0


@pytest.mark.parametrize(
    ("kind", "packing", "source", "flags"),
    [
        ("tar", "plain", {}, []),
        ("tar", "plain", {"shuffle": False}, []),
        ("tar", "gzip", {"counts": COUNTS}, []),
        ("tfrecord", "plain", {"counts": "scan"}, ["--shard", "1/2"]),
        ("tfrecord", "zstd", {}, []),
    ],
)
@pytest.mark.parametrize("is_cut", [False, True])
def test_a_resume_at_every_batch_gives_the_unbroken_run(tmp_path, kind, packing, source, flags, is_cut):
    path = described(tmp_path, kind, packing, source=source, epochs=2, on_error="replace")
    if is_cut:
        file = tmp_path / f"set/part-03.{kind}"
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2 + 1])
    expected, out = run(path, *flags), tmp_path / "out"
    for done in range(len(expected) + 1):
        limit = ["--max-batches", 1] if done < len(expected) else []
        feedmill("run", path, "--out", out, "--checkpoint", tmp_path / "state", *limit, *flags)
        assert len(list(out.glob("batch-*"))) == min(done + 1, len(expected))
    assert contents(batches_in(out)) == contents(expected)


@pytest.mark.parametrize("packing", ["plain", "gzip"])
def test_a_run_resumes_after_its_files_have_moved_to_a_server(tmp_path, packing):
    path, out = described(tmp_path, packing=packing), tmp_path / "out"
    flags = ["--out", out, "--checkpoint", tmp_path / "state"]
    feedmill("run", path, *flags, "--max-batches", 3)
    with Http(tmp_path) as server:
        feedmill("run", path, *flags, "--input", f"{server.url}/set/part-*.tar")
    assert contents(batches_in(out)) == contents(run(path))


def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path):
    path, state = described(tmp_path), tmp_path / "state"
    feedmill("run", path, "--out", tmp_path / "out", "--checkpoint", state, "--max-batches", 1)
    other = described(tmp_path, source={"shuffle_buffer": 6})
    assert "shuffle_buffer" in feedmill("run", other, "--checkpoint", state, status=2).stderr
    other = described(tmp_path, counts=[*COUNTS, 1])
    assert "files" in feedmill("run", other, "--checkpoint", state, status=2).stderr


@pytest.mark.parametrize("field", ["piece", "opened", "emitted", "pass", "record"])
def test_a_changed_position_is_refused(tmp_path, field):
    path, state = described(tmp_path), tmp_path / "state"
    feedmill("run", path, "--out", tmp_path / "out", "--checkpoint", state, "--max-batches", 2)
    changed = json.loads(state.read_text(), object_hook=lambda at: at | {field: 999} if field in at else at)
    state.write_text(json.dumps(changed))
    assert "does not lie within" in feedmill("run", path, "--checkpoint", state, status=2).stderr


def test_a_scan_is_kept_until_the_file_changes(tmp_path):
    path, env = described(tmp_path, source={"counts": "scan"}), {"FEEDMILL_CACHE_DIR": tmp_path / "cache"}
    assert "counting" in feedmill("run", path, env=env).stderr
    assert "counting" not in feedmill("run", path, env=env).stderr
    (tmp_path / "set/part-01.tar").write_bytes(shard("tar", [50, 51]))
    assert report("run", path, env=env)["samples"] == len(ALL) + 1
    for entry in (tmp_path / "cache/counts").iterdir():
        entry.write_text(entry.read_text().replace("12 ", "11 "))
    assert "had 11 when it was scanned" in feedmill("run", path, env=env, status=1).stderr
    assert report("run", path, env=env)["samples"] == len(ALL) + 1


def test_many_small_shards_need_few_descriptors(tmp_path):
    path = described(tmp_path, counts=[1] * 400, source={"shuffle_buffer": 1000})
    statistics = report(
        "run", path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
    )
    assert (statistics["samples"], statistics["failed"]) == (400, 0)
