"""Compiled programs on disk. Whatever happens to them costs a compile at most."""

import contextlib

import pytest

from compare import assert_close
from driver import feedmill, finish, pipeline, rows, run, started
from pictures import upright


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDMILL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def path(pets, tmp_path):
    return pipeline(tmp_path, pets, device="opencl:0", batch_size=10)


def warm(*arguments):
    """What became of the programs: `compiled`, `cached` or both."""
    *programs, _ = feedmill("warm", *arguments).stdout.splitlines()
    return {line.rpartition(": ")[2] for line in programs}


def assert_runs(path, pets):
    assert_close(((key, row["image"], upright(pets / key)) for key, row in rows(run(path))), 0)


def test_warm_compiles_all_programs_once(cache, path, pets):
    assert warm("--device", "opencl:0") == {"compiled"}
    stored = sorted(cache.iterdir())
    assert warm("--device", "opencl:0") == {"cached"}
    assert warm(path) == {"cached"}
    assert_runs(path, pets)
    assert sorted(cache.iterdir()) == stored


def test_warming_a_pipeline_compiles_all_that_its_run_needs(cache, path, pets):
    assert warm(path) == {"compiled"}
    stored = sorted(cache.iterdir())
    assert_runs(path, pets)
    assert sorted(cache.iterdir()) == stored


def test_eight_processes_fill_an_empty_cache_at_once(cache, path, pets):
    with contextlib.ExitStack() as stack:
        for process in [stack.enter_context(started("run", path)) for _ in range(8)]:
            finish(process)
    assert {file.suffix for file in cache.iterdir()} == {".bin"}
    assert warm(path) == {"cached"}
    assert_runs(path, pets)


DAMAGE = {
    "emptied": lambda contents: b"",
    "cut short": lambda contents: contents[: len(contents) // 2],
    "one byte changed": lambda contents: contents[:99] + bytes([contents[99] ^ 1]) + contents[100:],
}


def test_a_damaged_cache_is_compiled_again_and_repaired(cache, path):
    warm(path)
    for name, damage in DAMAGE.items():
        for file in cache.iterdir():
            file.write_bytes(damage(file.read_bytes()))
        assert warm(path) == {"compiled"}, name
    assert warm(path) == {"cached"}


def test_a_cache_that_cannot_be_written_only_warns(cache, path, pets):
    # Permissions would not stop root, and a file in the folder's place does.
    cache.touch()
    assert "FEEDMILL_CACHE_DIR" in feedmill("warm", path).stderr
    assert_runs(path, pets)
