"""Drivers that cannot compile or cannot answer. `odd_driver.c` plays them, in front of a real one."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from driver import batches_in, feedmill, pipeline, rows
from pictures import upright


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("driver") / "odd.so"
    source = Path(__file__).with_name("odd_driver.c")
    # Calls that it does not define are found in the loader that it is linked to.
    link = ["-Wl,--no-as-needed", "-l:libOpenCL.so.1", "-ldl"]
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", path, *link], check=True)
    return path


@pytest.fixture
def run_on(tmp_path, pets, library):
    """Runs with the driver in a mode, checks the pixels, and gives the device and the log's lines."""

    def run(mode, device="auto", status=0):
        env = {"OPENCL_DYLIB_PATH": library, "ODD_DRIVER": mode}
        if "no compiler" in mode:
            env["FEEDMILL_CACHE_DIR"] = tmp_path / "cache"
        path, out = pipeline(tmp_path, pets, device=device, batch_size=2), tmp_path / "out"
        result = feedmill("run", path, "--out", out, "--json", env=env, status=status)
        if status:
            return None, result.stderr
        found = rows(batches_in(out))
        assert len(found) == 10
        assert all(np.array_equal(row["image"], upright(pets / key)) for key, row in found)
        return json.loads(result.stdout)["device"], result.stderr

    return run


@pytest.mark.parametrize(
    ("mode", "reason"), [("no compiler", "does not compile"), ("old, no compiler", "OpenCL 1.1")]
)
def test_auto_takes_the_cpu_where_the_gpu_cannot_compile_and_says_why(run_on, mode, reason):
    device, log = run_on(mode)
    assert device == "cpu"
    assert reason in log


def test_a_gpu_that_was_asked_for_and_cannot_compile_is_an_error(run_on):
    assert "does not compile" in run_on("no compiler", device="gpu", status=1)[1]


def calls(log):
    return [line.removeprefix("driver: ") for line in log.splitlines() if line.startswith("driver: ")]


def test_every_job_is_waited_for_before_its_results_are_read(run_on):
    device, log = run_on("")
    assert device.startswith("opencl:0")
    assert calls(log).count("waited") == calls(log).count("flushed") >= 5


def test_a_job_whose_query_fails_is_kept_until_its_queue_is_idle(run_on):
    made = calls(run_on("lost query")[1])
    assert made[made.index("query failed") + 1] == "finished"


def test_a_job_whose_end_cannot_be_told_is_a_fault_and_spoils_no_row(run_on):
    assert "cannot tell whether a job has ended" in run_on("lost queue")[1]
