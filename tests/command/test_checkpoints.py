"""`run --checkpoint`. The reference is always the files of an unbroken run."""

import gzip
import json
import random
import shutil
import signal
import time

import pytest

from driver import WATCHDOG_SECONDS, batches_in, feedmill, finish, pipeline, report, started, wait_for
from live import KILLS
from pictures import noise, save_all
from remote import contents, output, save_shards

OPS = [{"op": "random_resized_crop", "size": [16, 16]}, {"op": "horizontal_flip", "p": 0.5}]


def describe(tmp_path, kind="folder", **settings):
    """Three shuffled epochs of 44 samples. One in the folder is bad."""
    data, source = tmp_path / "data", {"shuffle": True}
    if kind == "folder":
        save_all(data, {f"{n % 3}/{n}.jpg": noise(24, 32, n) for n in range(43)} | {"0/bad.jpg": b"none"})
    else:
        save_shards(data, 4, 11)
        source |= {"kind": "tar", "interleave": 2, "shuffle_buffer": 7}
        for shard in list(data.iterdir()) if kind == "tar.gz" else []:
            shard.with_suffix(".tar.gz").write_bytes(gzip.compress(shard.read_bytes()))
            shard.unlink()
    settings = {"batch_size": 3, "epochs": 3, "on_error": "skip"} | settings
    return pipeline(tmp_path, data, OPS, source=source, **settings)


def flags(tmp_path):
    return "--out", tmp_path / "out", "--checkpoint", tmp_path / "state"


def kill_at_random(path, tmp_path):
    """Kills one run: at its start, or soon after it has written a few more files. False if it had ended."""
    written = len(list(tmp_path.glob("out/batch-*")))
    awaited = tmp_path / f"out/batch-{written + random.randrange(3):06}.safetensors"
    deadline, is_early = time.monotonic() + WATCHDOG_SECONDS, random.random() < 0.2
    with started("run", path, *flags(tmp_path)) as process:
        while not (is_early or awaited.exists()) and process.poll() is None:
            assert time.monotonic() < deadline
            time.sleep(0.0002)
        time.sleep(random.uniform(0, 0.02 if is_early else 0.004))
        process.kill()
        assert process.wait() in (0, -signal.SIGKILL), process.communicate()
    return process.returncode != 0


@pytest.mark.parametrize("kind", ["folder", "tar", "tar.gz"])
def test_a_run_that_is_killed_at_random_moments_ends_with_the_same_files(tmp_path, kind):
    path, out, state = describe(tmp_path, kind), tmp_path / "out", tmp_path / "state"
    expected, kills = output(path), 0
    while kills < KILLS:
        while kills < KILLS and kill_at_random(path, tmp_path):
            kills += 1
            found = {file.name: file.read_bytes() for file in out.glob("batch-*")}
            assert found.items() <= expected.items()
            covered = json.loads(state.read_text())["batches"] if state.exists() else 0
            assert len(found) - covered in (0, 1)
        feedmill("run", path, *flags(tmp_path))
        assert contents(out) == expected
        assert [file.name for file in tmp_path.glob("state*")] == ["state"]
        shutil.rmtree(out)
        state.unlink()


@pytest.mark.parametrize("kind", ["folder", "tar"])
def test_max_batches_counts_this_run_and_nothing_delivered_is_decoded_again(tmp_path, kind):
    path = describe(tmp_path, kind, on_error="replace")
    assert [report("run", path, *flags(tmp_path), "--max-batches", 15)["batches"] for _ in "ab"] == [15, 15]
    last = report("run", path, *flags(tmp_path), "--device", "opencl:0", "--threads", 1)
    assert (last["batches"], sum(last["decoded"].values())) == (15, last["samples"])
    assert report("run", path, *flags(tmp_path))["batches"] == 0
    assert contents(tmp_path / "out") == output(path)
    feedmill("run", path, *flags(tmp_path), "--epochs", 4)
    assert contents(tmp_path / "out") == output(path, "--epochs", 4)


def test_a_signal_leaves_a_checkpoint_for_exactly_the_files_written(tmp_path):
    path, out = describe(tmp_path, epochs="forever"), tmp_path / "out"
    with started("run", path, *flags(tmp_path)) as process:
        wait_for(out / "batch-000002.safetensors", process)
        process.terminate()
        finish(process, 128 + signal.SIGTERM)
    count = len(batches_in(out))
    assert json.loads((tmp_path / "state").read_text())["batches"] == count
    feedmill("run", path, *flags(tmp_path), "--max-batches", 2)
    assert contents(out) == output(path, "--max-batches", count + 2)


def test_a_batch_that_could_not_be_written_is_not_covered(tmp_path):
    path, obstacle = describe(tmp_path), tmp_path / "out/batch-000004.safetensors"
    obstacle.mkdir(parents=True)
    assert obstacle.name in feedmill("run", path, *flags(tmp_path), status=1).stderr
    obstacle.rmdir()
    feedmill("run", path, *flags(tmp_path))
    assert contents(tmp_path / "out") == output(path)


def test_a_checkpoint_that_does_not_fit_is_refused_and_left_as_it_is(tmp_path):
    path, state = describe(tmp_path), tmp_path / "state"
    feedmill("run", path, *flags(tmp_path), "--max-batches", 2)
    saved = state.read_bytes()
    assert (
        "`seed` was 0, and is now 1" in feedmill("run", path, *flags(tmp_path), "--seed", 1, status=2).stderr
    )
    (tmp_path / "data/1/1.jpg").unlink()
    assert "was 44, and is now 43" in feedmill("run", path, *flags(tmp_path), status=2).stderr
    assert state.read_bytes() == saved
    state.write_bytes(saved[:50])
    assert "cannot read the checkpoint" in feedmill("run", path, *flags(tmp_path), status=2).stderr
    assert (state.read_bytes(), len(batches_in(tmp_path / "out"))) == (saved[:50], 2)


def test_a_checkpoint_that_cannot_be_written_fails_before_the_first_batch(tmp_path):
    path, out = describe(tmp_path), tmp_path / "out"
    result = feedmill("run", path, "--out", out, "--checkpoint", tmp_path / "missing/state", status=1)
    assert "cannot write the checkpoint" in result.stderr
    assert not list(out.glob("batch-*"))
    feedmill("run", path, "--out", out, "--checkpoint", "bare", "--max-batches", 1, cwd=tmp_path)
    assert (tmp_path / "bare").exists()
