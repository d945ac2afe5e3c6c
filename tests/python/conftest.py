"""Fixtures for the tests of the Python package."""

import os
import subprocess
import sys
import textwrap

import pytest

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
