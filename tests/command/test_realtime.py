"""Real-time priority for the device's scheduler, granted and denied."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from driver import feedmill, finish, pipeline, report, started, wait_for


def may_use_realtime(wrapper=()):
    attempt = "import os; os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))"
    return subprocess.run([*wrapper, sys.executable, "-c", attempt], capture_output=True).returncode == 0


@pytest.fixture
def denied():
    """A wrapper under which the system refuses real-time priority."""
    if not (shutil.which("setpriv") and shutil.which("prlimit")):
        pytest.skip("needs setpriv and prlimit")
    wrapper = ["prlimit", "--rtprio=0"]
    if may_use_realtime(wrapper):
        wrapper += ["setpriv", "--bounding-set=-sys_nice", "--inh-caps=-sys_nice"]
    if subprocess.run([*wrapper, "true"], capture_output=True).returncode != 0:
        pytest.skip("the system does not let a process give up the right to real-time priority")
    assert not may_use_realtime(wrapper)
    return wrapper


def realtime_threads(process):
    names = []
    for task in Path(f"/proc/{process.pid}/task").iterdir():
        # A thread may end after it is listed.
        with contextlib.suppress(ProcessLookupError):
            if os.sched_getscheduler(int(task.name)) & ~os.SCHED_RESET_ON_FORK != os.SCHED_OTHER:
                names.append((task / "comm").read_text().strip())
    return names


@pytest.mark.parametrize(
    ("realtime", "threads", "reported"),
    [("auto", ["feedmill-gpu"], "granted"), ("required", ["feedmill-gpu"], "granted"), ("off", [], "off")],
)
def test_only_the_scheduler_gets_the_priority(pets, tmp_path, realtime, threads, reported):
    if not may_use_realtime():
        pytest.skip("the system denies real-time priority")
    path = pipeline(tmp_path, pets, device="opencl:0", realtime=realtime, epochs="forever")
    with started("run", path, "--out", tmp_path / "out", "--json") as process:
        wait_for(tmp_path / "out/batch-000001.safetensors", process)
        assert realtime_threads(process) == threads
        process.terminate()
        assert json.loads(finish(process, 143).stdout)["realtime"] == reported


def test_auto_goes_on_where_the_priority_is_denied(pets, tmp_path, denied):
    printed = report("run", pipeline(tmp_path, pets, device="opencl:0"), wrapper=denied)
    assert (printed["realtime"], printed["samples"]) == ("denied", 10)


def test_required_fails_where_the_priority_is_denied(pets, tmp_path, denied):
    path = pipeline(tmp_path, pets, device="opencl:0", realtime="required")
    stderr = feedmill("run", path, wrapper=denied, status=1).stderr
    assert "real-time priority" in stderr
    assert "CAP_SYS_NICE" in stderr
