"""The programs in examples/, which `cargo test` builds beside the command."""

import subprocess

import pytest

from driver import BINARY, ROOT, WATCHDOG_SECONDS


@pytest.mark.parametrize("name", sorted(file.stem for file in (ROOT / "examples").glob("own_*.rs")))
def test_the_example_runs(name, pets):
    program = BINARY.parent / "examples" / name
    if not program.exists():
        pytest.skip(f"needs {program}: run `cargo build --examples`")
    result = subprocess.run(
        [program, pets],
        capture_output=True,
        text=True,
        timeout=WATCHDOG_SECONDS,
        check=False,
        cwd=pets.parent,
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout
