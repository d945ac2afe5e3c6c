"""The `watch` source."""

import os
import shutil
import signal
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

from driver import feedmill, finish, pipeline, rows
from live import KILLS, Output, image, kill_at_random
from pictures import noise, save_all

NEVER = "1h"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def output(tmp_path):
    return Output(tmp_path / "out")


def watch(folder, settings=None, **source):
    """Unless a test asks for rescans, only notifications find new files."""
    source = {"kind": "watch", "settle": "100ms", "rescan": NEVER} | source
    settings = {"batch_size": 4, "max_wait": "5ms", "on_error": "skip"} | (settings or {})
    return pipeline(folder.parent, folder, source=source, **settings)


def rename_in(folder, key, contents=None):
    save_all(folder, {".part": contents or image()})
    (folder / key).parent.mkdir(parents=True, exist_ok=True)
    (folder / ".part").rename(folder / key)


def let_settle(folder, output):
    """Returns once whatever happened before has had time to settle twice."""
    for _ in range(2):
        key = f"clock-{len(output.keys)}.bmp"
        save_all(folder, {key: image(0, "BMP")})
        output.wait_for(key)


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


def test_files_already_there_come_first_in_byte_order_with_their_labels(folder, output):
    labels = {"cat/a-b.png": 1, "cat/a/b.PNG": 1, "dog/1.png": 0, "top.png": -1}
    ignored = [".hidden.png", ".cache/a.png", "notes.txt", "a.png.part"]
    save_all(folder, dict.fromkeys([*reversed(labels), *ignored, "bird/1.png"], image()))
    with output.running(watch(folder, classes=["dog", "cat"])):
        output.wait_for("top.png")
        save_all(folder, dict.fromkeys([".new.png", ".cache/b.png", "new.txt", "a.png"], image()))
        output.wait_for("a.png")
        output.stop()
    assert output.keys == [*labels, "a.png"]
    assert output.labels == labels | {"a.png": -1}
    assert list(output.failures) == ["bird/1.png"]
    assert "`bird` is not in `source.classes`" in output.failures["bird/1.png"]


def test_renamed_files_and_closed_whole_files_do_not_wait_to_settle(folder, output, tmp_path):
    with output.running(watch(folder, settle=NEVER)):
        # The files of the first scan must settle, so none may be there before it.
        output.wait_for_log("watching")
        rename_in(folder, "renamed.bmp", image(0, "BMP"))
        save_all(folder, {"closed.png": image(), "closed.jpg": image(0, "JPEG")})
        save_all(tmp_path / "set", {"deep/1.png": image()}).rename(folder / "set")
        output.wait_for("renamed.bmp", "closed.png", "closed.jpg", "set/deep/1.png")


def test_new_subfolders_are_watched_at_any_depth(folder, output):
    keys = [f"{top}/b/c/{number}.png" for top in range(20) for number in range(5)]
    with output.running(watch(folder)):
        output.wait_for_log("watching")
        save_all(folder, dict.fromkeys(keys, image()))
        output.wait_for(*keys)
        output.stop()
    assert sorted(output.keys) == sorted(keys)


@pytest.mark.parametrize("notify", [True, False])
def test_a_writer_that_keeps_the_file_open_is_awaited(folder, output, notify):
    with (folder / "slow.png").open("wb", buffering=0) as file:
        file.write(image()[:100])
        with output.running(watch(folder, notify=notify, rescan=NEVER if notify else "50ms")):
            let_settle(folder, output)
            file.write(image()[100:])
            let_settle(folder, output)
            assert "slow.png" not in output.keys
            file.close()
            output.wait_for("slow.png")
    assert not output.failures


def test_a_writer_that_reopens_and_appends_is_awaited(folder, output):
    with output.running(watch(folder, settle=NEVER)):
        output.wait_for_log("watching")
        for start in range(0, len(image()), 300):
            with (folder / "slow.png").open("ab") as file:
                file.write(image()[start : start + 300])
            rename_in(folder, f"{start}.png")
            output.wait_for(f"{start}.png")
        output.wait_for("slow.png")
    assert not output.failures
    assert output.keys.count("slow.png") == 1


def test_rescans_alone_find_each_file_once(folder, output):
    with output.running(watch(folder, notify=False, rescan="20ms")):
        let_settle(folder, output)
        save_all(folder, {"a/b/c.png": image()})
        output.wait_for("a/b/c.png")
        let_settle(folder, output)
    assert len(output.keys) == len(set(output.keys)) == 5


def test_an_overflow_of_notifications_starts_a_rescan(folder, output):
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if limit > 100_000:
        pytest.skip("the system's queue of notifications is too long to fill")
    with output.running(watch(folder)):
        output.wait_for_log("watching")
        output.process.send_signal(signal.SIGSTOP)
        os.waitpid(output.process.pid, os.WUNTRACED)
        for number in range(limit + 1):
            (folder / f".{number % 2}").write_bytes(b"")
        save_all(folder, {"unseen/a.png": image()})
        output.process.send_signal(signal.SIGCONT)
        output.wait_for("unseen/a.png")
        save_all(folder, {"unseen/b.png": image()})
        output.wait_for("unseen/b.png")


def test_a_replaced_or_rewritten_file_is_a_new_sample(folder, output):
    save_all(folder, {"a.png": image(0)})
    with output.running(watch(folder)):
        output.wait_for("a.png")
        rename_in(folder, "a.png", image(1))
        output.wait(lambda: len(output.keys) == 2)
        save_all(folder, {"a.png": image(2)})
        output.wait(lambda: len(output.keys) == 3)
        (folder / "a.png").chmod(0o600)
        (folder / "a.png").open("ab").close()
        let_settle(folder, output)
    versions = [row["image"] for key, row in rows(output.batches) if key == "a.png"]
    assert np.array_equal(versions, [noise(16, 16, seed) for seed in range(3)])


@pytest.mark.parametrize("after", [{"after": "delete"}, {"after": "move", "move_to": "done"}])
def test_a_failed_file_stays_and_is_reported_once(folder, output, tmp_path, after):
    save_all(folder, {"bad.png": b"no image", "good.png": image(), f"{'n' * 251}.png": image()})
    path, checkpoint = watch(folder, **after), ("--checkpoint", tmp_path / "state")
    for key in ("a.png", "z.png"):
        save_all(folder, {key: image()})
        with output.running(path, *checkpoint):
            output.wait_for(key, "good.png", f"{'n' * 251}.png")
            output.stop()
    assert files(folder) == ["bad.png"]
    assert sum(len(batch.failures) for batch in output.batches) == 1


@pytest.mark.parametrize("place", ["within", "beside", "another file system"])
def test_a_move_keeps_the_path_and_overwrites_nothing(folder, output, tmp_path, place):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as far:
        done = {"within": folder / "done", "beside": tmp_path / "done"}.get(place, Path(far))
        with output.running(watch(folder, after="move", move_to=str(done), rescan="20ms")):
            for seed in range(3):
                rename_in(folder, "cat/a.png", image(seed))
                output.wait(lambda: not files(folder / "cat"))
            let_settle(folder, output)
            output.stop()
        assert (done / "cat/a.png").read_bytes() == image(0)
        assert sorted(path.read_bytes() for path in done.glob("cat/*")) == sorted(map(image, range(3)))
    assert [key for key in output.keys if "clock" not in key] == ["cat/a.png"] * 3


def test_only_acknowledged_files_are_deleted(folder, output):
    keys = [f"{number:02}.png" for number in range(20)]
    save_all(folder, dict.fromkeys(keys, image()))
    with output.running(watch(folder, {"max_wait": NEVER}, after="delete"), "--max-batches", 1):
        finish(output.process)
    assert (output.keys, files(folder)) == (keys[:4], keys[4:])


def test_a_file_that_took_the_place_of_the_offered_one_is_not_deleted(folder, output):
    path = watch(folder, {"max_wait": NEVER}, after="delete", settle=NEVER)
    with output.running(path, env={"FEEDMILL_LOG": "debug"}):
        output.wait_for_log("watching")
        rename_in(folder, "a.png")
        output.wait_for_log("a.png is complete")
        # It has no ending to show that it is whole, so it is never offered.
        save_all(folder, {"a.png": image(1, "BMP")})
        output.stop()
    assert (output.keys, output.failures, files(folder)) == ([], {}, ["a.png"])


def test_a_file_that_a_killed_run_had_set_aside_comes_back(folder, output):
    save_all(folder, {"cat/.feedmill-aside.a.png": image()})
    with output.running(watch(folder, after="delete")):
        output.wait_for("cat/a.png")
        output.stop()
    assert not files(folder)


def test_a_resume_skips_the_files_taken_and_no_others(folder, output, tmp_path):
    keys = [f"{number:02}.png" for number in range(12)]
    save_all(folder, dict.fromkeys(keys, image()))
    path = watch(folder, {"max_wait": NEVER})
    for _ in range(3):
        with output.running(path, "--checkpoint", tmp_path / "state", "--max-batches", 1):
            finish(output.process)
    assert output.keys == keys


def test_the_checkpoint_grows_only_with_the_files_present(folder, output, tmp_path):
    keys, state = [f"a/long/path/to/the/image/{number}.png" for number in range(200)], tmp_path / "state"
    save_all(folder, dict.fromkeys(keys, image()))
    with output.running(watch(folder, {"batch_size": 50}, rescan="20ms"), "--checkpoint", state):
        output.wait_for(*keys)
        let_settle(folder, output)
        full = state.stat().st_size
        shutil.rmtree(folder / "a")
        let_settle(folder, output)
        output.stop()
    assert 15 * len(keys) < full - state.stat().st_size < 17 * len(keys)


def test_a_folder_that_comes_back_repeats_nothing(folder, output, tmp_path):
    save_all(folder, {"a.png": image()})
    with output.running(watch(folder)):
        output.wait_for("a.png")
        folder.rename(tmp_path / "away")
        output.wait_for_log("waiting for the folder")
        (tmp_path / "away").rename(folder)
        let_settle(folder, output)
    assert output.keys.count("a.png") == 1


def test_a_vanished_or_empty_folder_does_not_erase_the_checkpoint(folder, output, tmp_path):
    save_all(folder, {"a.png": image()})
    path, checkpoint = watch(folder, retry_for="0s", rescan="20ms"), ("--checkpoint", tmp_path / "state")
    with output.running(path, *checkpoint):
        output.wait_for("a.png")
        folder.rename(tmp_path / "away")
        assert "can no longer be read" in finish(output.process, 1).stderr
    assert "cannot read the folder" in feedmill("run", path, *checkpoint, status=1).stderr
    # As a mount point looks while nothing is mounted.
    folder.mkdir()
    with output.running(path, *checkpoint):
        output.wait_for_log("watching")
        output.stop()
    (tmp_path / "away").rename(folder)
    with output.running(path, *checkpoint):
        let_settle(folder, output)
    assert output.keys.count("a.png") == 1


def queue_one(folder, output):
    """Returns once a.png waits for its batch. The run must log at `debug`."""
    output.wait_for_log("watching")
    rename_in(folder, "a.png")
    output.wait_for_log("a.png is complete")


@pytest.mark.parametrize("restart", [False, True])
def test_a_queued_file_that_was_away_comes_again(folder, output, tmp_path, restart):
    # A batch leaves only when the test adds its second file.
    path = watch(folder, {"max_wait": NEVER, "batch_size": 2}, rescan="20ms")
    checkpoint = ("--checkpoint", tmp_path / "state")
    with output.running(path, *checkpoint, env={"FEEDMILL_LOG": "debug"}):
        queue_one(folder, output)
        (folder / "a.png").rename(tmp_path / "a.png")
        rename_in(folder, "first.png")
        output.wait_for("a.png")
        assert "has gone" in output.failures["a.png"]
        if restart:
            output.stop()
        (tmp_path / "a.png").rename(folder / "a.png")
        rename_in(folder, "second.png")
        output.wait(lambda: restart or "a.png" in output.keys)
    with output.running(path, *checkpoint):
        output.wait(lambda: "a.png" in output.keys)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read any file")
def test_a_file_that_could_not_be_read_comes_after_a_restart(folder, output, tmp_path):
    save_all(folder, {"a.png": image()})
    (folder / "a.png").chmod(0)
    path, checkpoint = watch(folder, rescan="20ms"), ("--checkpoint", tmp_path / "state")
    with output.running(path, *checkpoint):
        let_settle(folder, output)
        output.stop()
    assert sum(len(batch.failures) for batch in output.batches) == 1
    (folder / "a.png").chmod(0o600)
    with output.running(path, *checkpoint):
        output.wait(lambda: "a.png" in output.keys)


@pytest.mark.parametrize("end", ["return", "stop", "retry_for"])
def test_a_queued_file_waits_for_its_folder(folder, output, tmp_path, end):
    path = watch(folder, {"max_wait": "1s"}, retry_for="2s" if end == "retry_for" else NEVER)
    with output.running(path, env={"FEEDMILL_LOG": "debug"}):
        queue_one(folder, output)
        began = time.monotonic()
        folder.rename(tmp_path / "away")
        time.sleep(1.5)
        assert output.process.poll() is None or (end == "retry_for" and time.monotonic() - began >= 2)
        if end == "return":
            (tmp_path / "away").rename(folder)
            output.wait_for("a.png")
            output.stop()
        else:
            if end == "stop":
                output.process.send_signal(signal.SIGTERM)
            assert "can no longer be read" in finish(output.process, 1).stderr
    assert (output.keys, output.failures) == (["a.png"] * (end == "return"), {})


def test_the_dead_letter_of_a_bad_label_has_the_file(folder, output, tmp_path):
    save_all(folder, {"bird/1.png": image()})
    with output.running(watch(folder, {"dead_letter": str(tmp_path / "dead")}, classes=["cat"])):
        output.wait_for("bird/1.png")
    assert [path.read_bytes() for path in tmp_path.glob("dead/*.bin")] == [image()]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"after": "move"}, "needs `move_to`"),
        ({"move_to": "done"}, '`move_to` is for `after = "move"`'),
        ({"after": "move", "move_to": "in"}, "`source.move_to` is the watched folder"),
        ({"after": "delte"}, "did you mean `delete`?"),
        ({"rescan": "0s"}, "`source.rescan` must be at least 10ms"),
    ],
)
def test_wrong_settings_are_named(folder, source, message):
    assert message in feedmill("check", watch(folder, **source), status=2).stderr


@pytest.mark.parametrize("after", ["keep", "move", "delete"])
def test_killed_runs_lose_no_file(folder, output, tmp_path, after):
    path = watch(folder, after=after, settle="10ms", **({"move_to": "done"} if after == "move" else {}))
    flags, keys = ("--checkpoint", tmp_path / "state") if after == "keep" else (), []

    def supply():
        for _ in range(24):
            keys.append(f"{len(keys) % 3}/{len(keys)}.png")
            save_all(folder, {keys[-1]: image(len(keys))})

    kill_at_random(output, path, supply, *flags)
    supply()
    with output.running(path, *flags):
        output.wait_for(*keys)
        output.wait(lambda: after == "keep" or not files(folder))
        output.stop()
    assert set(output.keys) == set(keys)
    assert files(tmp_path / "done") == (sorted(keys) if after == "move" else [])
    repeats = len(output.keys) - len(keys)
    print(f"{after}: {repeats} repeats of {len(keys)} files after {KILLS} kills")
    # A checkpoint that is slow to save may lag further behind.
    assert after == "keep" or repeats <= 4 * KILLS, "a kill repeats one batch at most"


def test_a_bad_file_that_was_only_prefetched_is_reported_by_the_next_run(folder, tmp_path):
    save_all(folder, {"a.png": image(), "b.png": b"no image", "c.png": b"none either"})
    path = watch(folder)
    flags = ["--batch-size", 1, "--on-error", "fail", "--out", tmp_path / "o", "--checkpoint", tmp_path / "c"]
    feedmill("run", path, *flags, "--max-batches", 1)
    for key in ("b.png", "c.png"):
        assert f"cannot use {key}" in feedmill("run", path, *flags, status=1).stderr
        (folder / key).unlink()
