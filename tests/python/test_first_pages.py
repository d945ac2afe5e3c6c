"""The first pages of the manual work as printed, in an empty folder."""

import json
import re
import shlex
import signal
import subprocess
import sys
import time

import pytest

from driver import DEVICES, ROOT, WATCHDOG_SECONDS
from pictures import save_all, scene

FEEDMILL = [sys.executable, "-m", "feedmill"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / f"docs/{page}.md").read_text(), re.M | re.S)


def shell_block(page, start):
    [block] = [block for block in blocks(page, "sh") if block.startswith(start)]
    return block


def output(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=WATCHDOG_SECONDS)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def shell(block):
    return output("bash", "-ec", f'feedmill() {{ {shlex.join(FEEDMILL)} "$@"; }}\n{block}')


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_training_page_ends_with_a_model_that_has_learnt(tmp_path):
    draw, train = blocks("start-training", "python")
    output(sys.executable, "-c", draw)
    (tmp_path / "train.toml").write_text(*blocks("start-training", "toml"))
    assert "[16, 3, 32, 32]" in shell(shell_block("start-training", "feedmill check"))
    assert (tmp_path / "sheet.png").exists()
    assert output(sys.executable, "-c", train).endswith(*blocks("start-training", "text"))


def test_the_serving_page_answers_each_caller(tmp_path):
    save_all(tmp_path, {"photo.png": scene(60, 80, 0)})
    assert [output(sys.executable, "-c", *blocks("start-serving", "python"))] == blocks(
        "start-serving", "text"
    )


def test_the_ingestion_page_moves_the_good_files_and_records_the_bad_one(tmp_path):
    (tmp_path / "ingest.toml").write_text(*blocks("start-ingestion", "toml"))
    shell(shell_block("start-ingestion", "mkdir"))
    # The page's port may be taken.
    _, *arguments = shell_block("start-ingestion", "feedmill run").replace(":9100", ":0").split()

    def notes():
        return list(tmp_path.glob("batches/rejected/[!.]*.json"))

    with subprocess.Popen([*FEEDMILL, *arguments]) as job:
        try:
            shell(shell_block("start-ingestion", "cp"))
            deadline = time.monotonic() + WATCHDOG_SECONDS
            while not notes() or len(list(tmp_path.glob("done/[!.]*.png"))) < 2:
                assert job.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.02)
            job.send_signal(signal.SIGTERM)
            assert job.wait(WATCHDOG_SECONDS) == 0
        finally:
            job.kill()
    listed = shell(shell_block("start-ingestion", "ls"))
    assert "batch-000000.safetensors" in listed
    assert listed.endswith("done:\nfirst.png\nsecond.png\n\nincoming:\nbroken.jpg\n")
    assert [json.loads(note.read_text())["key"] for note in notes()] == ["broken.jpg"]


@pytest.mark.parametrize("device", DEVICES)
def test_the_contributing_pages_test_passes(tmp_path, pets, device):
    names = {}
    exec(*blocks("start-contributing", "python"), names)
    names["test_a_flip_mirrors_the_picture"](tmp_path, pets, device)
