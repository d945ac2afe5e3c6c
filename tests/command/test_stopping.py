"""How a run ends: its status, and that signals and a full disk leave only whole files behind."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from driver import DEVICES, batches_in, feedmill, finish, pipeline, started, wait_for
from pictures import flat, save_all
from servers import wait_until


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_a_signal_stops_a_run_cleanly(pets, tmp_path, number, device):
    path = pipeline(tmp_path, pets, [{"op": "resize", "size": 200}], batch_size=5, epochs="forever")
    out = tmp_path / "out"
    with started("run", path, "--device", device, "--out", out, "--json") as process:
        wait_for(out / "batch-000002.safetensors", process)
        process.send_signal(number)
        printed = json.loads(finish(process, 128 + number).stdout)
    assert printed["interrupted"]
    assert [len(batch.keys) for batch in batches_in(out)] == [5] * printed["batches"]


def test_one_stop_that_arrives_twice_ends_a_run_cleanly(pets, tmp_path):
    """`timeout` signals its child, and then the child's group."""
    out = tmp_path / "out"
    with started("run", pipeline(tmp_path, pets, epochs="forever"), "--out", out, "--json") as process:
        wait_for(out / "batch-000000.safetensors", process)
        # Two different signals cannot merge, and a stopped process gets both at once.
        for number in (signal.SIGSTOP, signal.SIGINT, signal.SIGTERM, signal.SIGCONT):
            process.send_signal(number)
        printed = json.loads(finish(process, (128 + signal.SIGINT, 128 + signal.SIGTERM)).stdout)
    assert printed["interrupted"]


def test_a_hangup_stops_a_run_unless_it_was_started_by_nohup(pets, tmp_path):
    path = pipeline(tmp_path, pets, epochs="forever")
    for out, wrapper in (("plain", ["env", "--default-signal=HUP"]), ("detached", ["nohup"])):
        with started("run", path, "--out", tmp_path / out, wrapper=wrapper) as process:
            wait_for(tmp_path / out / "batch-000000.safetensors", process)
            process.send_signal(signal.SIGHUP)
            if out == "detached":
                later = len(list(tmp_path.glob("detached/batch-*"))) + 3
                wait_for(tmp_path / out / f"batch-{later:06}.safetensors", process)
            else:
                finish(process, 128 + signal.SIGHUP)


@pytest.mark.parametrize("command", ["run", "bench"])
def test_a_signal_ends_a_run_that_is_still_listing_its_source(tmp_path, command):
    os.mkfifo(tmp_path / "list.txt")
    path = pipeline(tmp_path, tmp_path / "list.txt", source={"kind": "list"})
    # Opening the pipe returns once the command reads it, and that read never ends.
    with started(command, path) as process, (tmp_path / "list.txt").open("w"):
        process.terminate()
        finish(process, 128 + signal.SIGTERM)


def pixel_work_ticks(process):
    """The processor time of the command's threads for pixel work."""
    threads = []
    for task in Path(f"/proc/{process.pid}/task").iterdir():
        # A thread may end after it is listed.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            threads.append((task / "stat").read_text())
    return sum(int(thread.split()[13]) for thread in threads if "(feedmill-px" in thread)


@pytest.mark.parametrize("kind", ["folder", "watch"])
def test_a_signal_does_not_wait_for_very_slow_pixel_work(tmp_path, kind):
    """The one image would take far longer than the watchdog allows."""
    images = save_all(tmp_path / "images", {"a.png": flat(8, 8)})
    blur = {"op": "gaussian_blur", "kernel_size": 255, "sigma": 50}
    ops = [{"op": "resize", "size": [4000, 4000]}, *[blur] * 200]
    path = pipeline(tmp_path, images, ops, source={"kind": kind}, threads=1)
    with started("run", path, "--out", tmp_path / "out", "--drain", 0.01, "--json") as process:
        wait_until(lambda: process.poll() is not None or pixel_work_ticks(process) > 10, "pixel work")
        process.terminate()
        printed = json.loads(finish(process, 0 if kind == "watch" else 128 + signal.SIGTERM).stdout)
    assert (printed["interrupted"], printed["batches"]) == (True, 0)


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_a_run_in_which_every_sample_is_bad_fails_and_still_lists_them(tmp_path, on_error):
    keys, out = [f"{number}.png" for number in range(5)], tmp_path / "out"
    images = save_all(tmp_path / "images", dict.fromkeys(keys, b"none"))
    path = pipeline(tmp_path, images, [{"op": "resize", "size": [8, 8]}], batch_size=2, on_error=on_error)
    assert json.loads(feedmill("run", path, "--json", status=1).stdout)["failed"] == 5
    # The second run has nothing left to do, and must not pass for a success either.
    for _ in range(2):
        result = feedmill("run", path, "--out", out, "--checkpoint", tmp_path / "state", status=1)
        assert "every sample has failed" in result.stderr
    assert [key for batch in batches_in(out) for key in batch.failures] == keys


def test_a_resume_that_has_only_bad_samples_left_succeeds(pets, tmp_path):
    path = pipeline(tmp_path, save_all(pets, {"dog/z.png": b"none"}), batch_size=10, on_error="skip")
    for _ in range(2):
        feedmill(
            "run", path, "--out", tmp_path / "out", "--checkpoint", tmp_path / "state", "--max-batches", 1
        )
    assert [len(batch.keys) for batch in batches_in(tmp_path / "out")] == [10, 0]


@pytest.fixture
def small_disk(tmp_path):
    """Has room for two batches of ten pets, and part of a third."""
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=60k", "tmpfs", folder], capture_output=True)
    if mount.returncode != 0:
        pytest.skip("needs a small disk, and the system does not allow mounting one")
    yield folder
    subprocess.run(["umount", folder], check=True)


def test_a_full_disk_fails_the_run_and_leaves_whole_files(pets, tmp_path, small_disk):
    path = pipeline(tmp_path, pets, batch_size=10, epochs=5)
    result = feedmill("run", path, "--out", small_disk, status=1)
    assert "batch-000002.safetensors" in result.stderr
    assert "No space left" in result.stderr
    assert len(batches_in(small_disk)) == 2


@pytest.mark.skipif(not shutil.which("prlimit"), reason="needs prlimit")
def test_a_limit_on_file_size_fails_the_run_and_leaves_no_part_of_a_file(pets, tmp_path):
    path, out = pipeline(tmp_path, pets, batch_size=10), tmp_path / "out"
    result = feedmill("run", path, "--out", out, wrapper=["prlimit", "--fsize=10000"], status=1)
    assert "batch-000000.safetensors" in result.stderr
    assert "File too large" in result.stderr
    assert batches_in(out) == []
