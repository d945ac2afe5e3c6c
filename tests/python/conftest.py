"""Fixtures for the tests of the Python package."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import jobs
from driver import WATCHDOG_SECONDS


@pytest.fixture
def script(tmp_path):
    """Runs Python code in a process of its own, which must end without an error, and gives what it prints."""

    def run(code, *arguments):
        (tmp_path / "script.py").write_text(textwrap.dedent(code))
        done = subprocess.run(
            [sys.executable, tmp_path / "script.py", *map(os.fspath, arguments)],
            capture_output=True,
            text=True,
            timeout=WATCHDOG_SECONDS,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done.stdout

    return run


@pytest.fixture
def fresh_accelerate():
    """Accelerate keeps its settings for the whole process."""
    # Importing it takes seconds, which other tests in a run are spared.
    from accelerate.state import AcceleratorState

    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture(scope="session")
def two_ranks(tmp_path_factory):
    """What each rank records of one job under Accelerate and `Trainer`. Starting the ranks is what costs."""
    # This imports the package, which other tests in a run may do without.
    from plain import captioned_shards, coco_folder

    folder = tmp_path_factory.mktemp("two_ranks")
    (folder / "tar").mkdir()
    captioned_shards(folder / "tar", 19)
    coco_folder(folder / "coco", 11)
    common = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    ranks = [common | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01"]
    return jobs.launch(Path(__file__).with_name("accelerate_job.py"), folder, ranks)
