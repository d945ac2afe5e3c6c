"""Whose batches the folder of `run --out` holds, and what another run may do to them."""

import json
import shutil
import signal

import pytest

from driver import Batch, batches_in, feedmill, files_in, finish, pipeline, rows, started, wait_for
from live import Output, image
from pictures import noise, save_all
from remote import save_shards

KEYS = [f"{name}/{number}.png" for name in ("cat", "dog") for number in range(5)]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def stored(folder):
    return {path.name: path.read_bytes() for path in folder.glob("batch-*")}


def keys_in(*folders):
    paths = sorted(path for folder in folders for path in folder.glob("batch-*"))
    return [key for path in paths for key in Batch.read(path).keys]


def forget_the_manifest(folder):
    for path in folder.glob(".*"):
        path.unlink()


def watch(folder, files, settings=None, **source):
    """A pipeline file beside `folder`, into which `files` are put."""
    save_all(folder, {key: image(number) for number, key in enumerate(files)})
    (folder.parent / f"{folder.name}-pipeline").mkdir(exist_ok=True)
    source = {"kind": "watch", "settle": "0s"} | source
    return pipeline(folder.parent / f"{folder.name}-pipeline", folder, source=source, **(settings or {}))


@pytest.mark.parametrize("url", ["s3://bucket/x", "s3:/bucket/x", "HTTPS://me:hunter2@host/x", "gs://b"])
@pytest.mark.parametrize(
    "call",
    [
        "run PIPELINE --max-batches 1 --out URL",
        "run PIPELINE --max-batches 1 --out out --checkpoint URL",
        "bench PIPELINE --seconds 0.01 --trace URL",
        "preview PIPELINE --samples 1 --out URL",
        "demo --seconds 0.01 --device cpu --out URL",
        "ops resize --pictures URL",
        "kernels URL",
        "check URL",
    ],
)
def test_a_url_is_never_a_local_path(pets, tmp_path, call, url):
    words, before = {"PIPELINE": pipeline(tmp_path, pets), "URL": url}, set(tmp_path.iterdir())
    error = feedmill(*(words.get(word, word) for word in call.split()), cwd=tmp_path, status=2).stderr
    assert "cannot be a URL" in error
    assert "hunter2" not in error
    assert set(tmp_path.iterdir()) == before


def test_a_colon_alone_makes_no_url(pets, tmp_path):
    for out in ("12:30", "run:1", "./s3:/kept"):
        feedmill("run", pipeline(tmp_path, pets, batch_size=10), "--out", out, cwd=tmp_path)
        assert keys_in(tmp_path / out) == KEYS


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--shard", "1/2"], "the shard was 0/1, and is now 1/2"),
        (["--seed", 1], "`seed` was 0, and is now 1"),
        (["--batch-size", 1], "`batch_size` was 2, and is now 1"),
        (["--set", "outputs.image.dtype=f32"], "outputs.image.dtype"),
        (["--input", "fewer"], "was 10, and is now 3"),
        (["--input", "same-names"], "same-names"),
        (["--epochs", 1], "it has 10 batches, and this run makes only 5"),
        (["--max-batches", 1], "it has 10 batches, and this run makes only 1"),
    ],
)
def test_another_runs_folder_is_refused_until_overwrite_clears_it(pets, tmp_path, out, flags, reason):
    save_all(tmp_path / "fewer", dict.fromkeys(KEYS[:3], noise(24, 32)))
    save_all(tmp_path / "same-names", dict.fromkeys(KEYS, noise(24, 32)))
    path = pipeline(tmp_path, pets, batch_size=2, epochs=2)
    feedmill("run", path, "--out", out)
    before = stored(save_all(out, {"notes.txt": b"mine", "rejected/a.bin": b"kept"}))
    error = feedmill("run", path, "--out", out, *flags, cwd=tmp_path, status=2).stderr
    assert reason in error
    assert "--overwrite" in error
    assert stored(out) == before
    feedmill("run", path, "--out", out, "--overwrite", *flags, cwd=tmp_path)
    feedmill("run", path, "--out", "fresh", *flags, cwd=tmp_path)
    assert stored(out) == stored(tmp_path / "fresh")
    assert (out / "notes.txt").read_bytes() + (out / "rejected/a.bin").read_bytes() == b"minekept"


def test_a_run_repeats_in_its_own_folder_from_any_directory(pets, tmp_path, out):
    path = pipeline(tmp_path, pets.name, batch_size=2)
    feedmill("run", path.name, "--out", out, "--max-batches", 2, cwd=tmp_path)
    feedmill("run", path, "--out", out, "--threads", 1, "--on-error", "skip")
    feedmill("run", "../pipeline.json", "--out", out, "--epochs", 2, cwd=pets)
    assert keys_in(out) == KEYS * 2


def test_overwrite_keeps_the_batches_that_a_resume_builds_on(pets, tmp_path, out):
    flags = ["--out", out, "--checkpoint", tmp_path / "state", "--overwrite", "--max-batches", 4]
    for _ in range(3):
        feedmill("run", pipeline(tmp_path, pets), *flags)
    assert keys_in(out) == KEYS


def test_a_resume_with_larger_batches_leaves_no_stale_file(pets, tmp_path, out):
    path, state = pipeline(tmp_path, pets), tmp_path / "state"
    feedmill("run", path, "--out", out, "--checkpoint", state, "--max-batches", 2)
    early = shutil.copy(state, tmp_path / "early")
    feedmill("run", path, "--out", out, "--checkpoint", state)
    feedmill("run", path, "--out", out, "--checkpoint", early, "--batch-size", 4, "--max-batches", 2)
    assert keys_in(out) == KEYS


def test_an_emptied_folder_is_anyones(pets, tmp_path, out):
    path = pipeline(tmp_path, pets)
    for shard in range(2):
        feedmill("run", path, "--out", out, "--shard", f"{shard}/2")
        assert keys_in(out) == KEYS[shard::2]
        for file in files_in(out):
            file.unlink()


def test_a_folder_without_a_manifest_is_adopted_and_keeps_its_other_files(pets, tmp_path, out):
    path = pipeline(tmp_path, pets)
    feedmill("run", path, "--out", out)
    forget_the_manifest(out)
    for _ in range(2):
        assert "are replaced" in feedmill("run", path, "--out", out, "--shard", "1/2").stderr
        assert keys_in(out) == KEYS[1::2] + KEYS[5:]
    feedmill("run", path, "--out", out, "--shard", "0/2", status=2)


def test_a_folder_or_a_checkpoint_that_is_in_use_is_refused(pets, tmp_path, out):
    path, state = pipeline(tmp_path, pets, epochs="forever"), tmp_path / "state"
    with started("run", path, "--out", out, "--checkpoint", state) as first:
        wait_for(out / "batch-000000.safetensors", first)
        first.send_signal(signal.SIGSTOP)
        for second in (path, watch(tmp_path / "in", ["a.png"])):
            result = feedmill("run", second, "--out", out, "--overwrite", "--max-batches", 1, status=2)
            assert "another run is writing" in result.stderr
        flags = ["--out", tmp_path / "other", "--checkpoint", state, "--max-batches", 1]
        assert "another run is using the checkpoint" in feedmill("run", path, *flags, status=2).stderr


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_nothing_replaces_the_batches_of_a_live_run(pets, tmp_path, out, flags):
    live = watch(tmp_path / "in", ["a.png", "b.png"], after="delete")
    feedmill("run", live, "--out", out, "--max-batches", 1)
    assert "live run" in feedmill("run", pipeline(tmp_path, pets), "--out", out, *flags, status=2).stderr
    other = watch(tmp_path / "other", ["c.png"], {"seed": 5})
    for path in (other, live):
        feedmill("run", path, "--out", out, "--max-batches", 1, *flags)
    assert keys_in(out) == ["a.png", "c.png", "b.png"]


def test_a_live_run_does_not_mix_its_batches_with_a_finite_runs(pets, tmp_path, out):
    feedmill("run", pipeline(tmp_path, pets), "--out", out)
    call = ["run", watch(tmp_path / "in", ["a.png"], after="delete"), "--out", out, "--max-batches", 1]
    assert "--overwrite" in feedmill(*call, status=2).stderr
    assert keys_in(out) == KEYS
    feedmill(*call, "--overwrite")
    assert keys_in(out) == ["a.png"]


def test_live_runs_share_a_folder_at_once(tmp_path, out):
    keys = {name: [f"{name}{number}.png" for number in range(15)] for name in "ab"}
    calls = [("run", watch(tmp_path / name, keys[name]), "--out", out, "--max-batches", 15) for name in keys]
    with started(*calls[0]) as first, started(*calls[1]) as second:
        finish(first)
        finish(second)
    assert sorted(key for key, _ in rows(batches_in(out))) == sorted(keys["a"] + keys["b"])


@pytest.mark.parametrize("after", ["keep", "delete"])
def test_a_live_run_counts_on_after_its_files_are_moved_away(tmp_path, out, after):
    keys, archive = [f"{number}.png" for number in range(6)], tmp_path / "archive"
    path = watch(tmp_path / "in", keys, after=after)
    archive.mkdir()
    # The seed stands for any edit of the pipeline file.
    for seed in range(3):
        feedmill("run", path, "--out", out, "--max-batches", 2, "--seed", seed)
        for file in files_in(out):
            file.replace(archive / file.name)
    assert [key for key, _ in rows(batches_in(archive))] == keys


def test_each_watched_folder_has_its_own_state(tmp_path, out):
    paths = [watch(tmp_path / name, [f"{name}0.png", f"{name}1.png"]) for name in "ab"]
    for path in paths * 2:
        feedmill("run", path, "--out", out, "--max-batches", 1)
    assert keys_in(out) == ["a0.png", "b0.png", "a1.png", "b1.png"]


def test_a_second_watch_waits_for_the_first_and_goes_on_from_its_state(tmp_path, out):
    path, first, second = watch(tmp_path / "in", ["a.png"]), Output(out), Output(out)
    with first.running(path):
        first.wait_for("a.png")
        with second.running(path):
            assert "waiting for another run" in second.process.stderr.readline()
            save_all(tmp_path / "in", {".b.png": image()})
            (tmp_path / "in/.b.png").rename(tmp_path / "in/b.png")
            first.wait_for("b.png")
            first.stop()
            save_all(tmp_path / "in", {".c.png": image()})
            (tmp_path / "in/.c.png").rename(tmp_path / "in/c.png")
            second.wait_for("c.png")
            second.stop()
    assert keys_in(out) == ["a.png", "b.png", "c.png"]


def test_a_large_state_is_saved_while_no_file_arrives(tmp_path, out):
    """It is too large to be saved after each batch."""
    folder, state, output = tmp_path / "in", tmp_path / "state", Output(out)
    save_all(folder, dict.fromkeys((f"{number}.png" for number in range(1500)), image()))
    path = watch(folder, [], {"batch_size": 500, "max_wait": "1h"})
    feedmill("run", path, "--out", out, "--checkpoint", state, "--max-batches", 3)
    save_all(folder, {"new.png": image()})
    with output.running(path, "--checkpoint", state, "--batch-size", 1):
        output.wait(lambda: json.loads(state.read_text())["batches"] == 4)


@pytest.mark.parametrize("dead_letter", [None, "elsewhere"])
def test_a_live_run_keeps_bad_samples_beside_its_batches(tmp_path, out, dead_letter):
    settings = {"on_error": "skip"} | ({"dead_letter": str(tmp_path / dead_letter)} if dead_letter else {})
    path = watch(tmp_path / "in", ["bird/a.png"], settings, classes=["cat"])
    feedmill("run", path, "--out", "out", "--max-batches", 1, cwd=tmp_path)
    [letter] = tmp_path.rglob("*.bin")
    assert (letter.parent, letter.read_bytes()) == (tmp_path / (dead_letter or "out/rejected"), image(0))


@pytest.mark.parametrize(("saved", "own"), [("0/2", "1/2"), ("1/2", "1/3"), ("0/1", "0/2")])
def test_another_shards_checkpoint_is_refused(pets, tmp_path, out, saved, own):
    path, state = pipeline(tmp_path, pets), tmp_path / "state"
    feedmill("run", path, "--out", out, "--checkpoint", state, "--shard", saved)
    before = state.read_bytes()
    for flags in (["--out", tmp_path / "other"], []):
        error = feedmill("run", path, *flags, "--checkpoint", state, "--shard", own, status=2).stderr
        assert f"shard {saved}, and this is shard {own}" in error
        assert "--reshard" in error
    assert state.read_bytes() == before


@pytest.mark.parametrize("names_its_shard", [True, False])
def test_resharding_gives_each_sample_once(pets, tmp_path, names_its_shard):
    path, outs = pipeline(tmp_path, pets), [tmp_path / f"out-{rank}" for rank in range(3)]
    for rank in range(2):
        flags = ["--checkpoint", tmp_path / f"old-{rank}", "--shard", f"{rank}/2", "--max-batches", 2]
        feedmill("run", path, "--out", outs[rank], *flags)
    checkpoint = json.loads((tmp_path / "old-0").read_text())
    assert checkpoint["shard"] == [0, 2]
    if not names_its_shard:
        del checkpoint["shard"]
        for out in outs[:2]:
            forget_the_manifest(out)
    for rank, out in enumerate(outs):
        state = tmp_path / f"new-{rank}"
        state.write_text(json.dumps(checkpoint))
        flags = ["--checkpoint", state, "--shard", f"{rank}/3", *["--reshard"] * names_its_shard]
        if rank > 0:
            assert "another run" in feedmill("run", path, "--out", outs[0], *flags, status=2).stderr
        feedmill("run", path, "--out", out, *flags)
    assert sorted(keys_in(*outs)) == KEYS


def test_a_trial_without_out_reads_the_checkpoint_and_saves_none(pets, tmp_path, out):
    call = ["run", pipeline(tmp_path, pets), "--checkpoint", tmp_path / "state"]
    assert "not saved" in feedmill(*call, "--max-batches", 3).stderr
    feedmill(*call, "--out", out, "--max-batches", 4)
    assert json.loads(feedmill(*call, "--json").stdout)["samples"] == 6
    feedmill(*call, "--out", out)
    assert keys_in(out) == KEYS


def test_fewer_epochs_of_uncounted_shards_are_another_run(tmp_path, out):
    save_shards(tmp_path / "shards", shards=1, samples=3)
    path = pipeline(tmp_path, tmp_path / "shards", source={"kind": "tar"})
    feedmill("run", path, "--out", out, "--epochs", 3)
    assert "more epochs" in feedmill("run", path, "--out", out, status=2).stderr
    assert len(stored(out)) == 9


def test_the_checkpoint_may_lie_in_a_new_output_folder(pets, tmp_path, out):
    feedmill("run", pipeline(tmp_path, pets), "--out", "./out", "--checkpoint", "out/state", cwd=tmp_path)
    assert json.loads((out / "state").read_text())["batches"] == 10
