"""Signals and a full disk leave only whole files behind."""

import json
import shutil
import signal
import subprocess

import pytest

from driver import DEVICES, batches_in, feedmill, finish, pipeline, started, wait_for


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_a_signal_stops_a_run_cleanly(pets, tmp_path, number, device):
    path = pipeline(tmp_path, pets, [{"op": "resize", "size": 200}], batch_size=5, epochs="forever")
    out = tmp_path / "out"
    with started("run", path, "--device", device, "--out", out, "--json") as process:
        wait_for(out / "batch-000002.safetensors", process)
        process.send_signal(number)
        printed = json.loads(finish(process).stdout)
    assert printed["interrupted"]
    assert [len(batch.keys) for batch in batches_in(out)] == [5] * printed["batches"]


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
