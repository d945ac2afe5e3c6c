"""The loader and its example under torchrun, with CPU ranks on this machine."""

import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import feedmill
import jobs
from driver import WATCHDOG_SECONDS
from pictures import noise, save_all

JOB = Path(__file__).with_name("torchrun_job.py")
EXAMPLE = Path(__file__).parents[2] / "examples/torchrun_train.py"
# One rank gets 13 samples and the other 12, whose fourth batch is all padding.
LABELS = {f"{number % 2}/{number}.png": number % 2 for number in range(25)}
STEPS = 4
# In the middle of the second epoch.
SAVED_AFTER = STEPS + 2
PIPELINE = """
version = 1
batch_size = 4
source = { kind = "folder", path = "photos", shuffle = true }
ops = [{ op = "random_resized_crop", size = [16, 16] }]
outputs.image = {}
"""


def torchrun(ranks, *arguments):
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *meeting]
    with subprocess.Popen(
        [*command, *map(str, arguments)],
        env=os.environ | jobs.ENVIRONMENT | {"CUDA_VISIBLE_DEVICES": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as job:
        try:
            output, _ = job.communicate(timeout=WATCHDOG_SECONDS)
        finally:
            # After this signal, unlike SIGKILL, torchrun ends its ranks.
            job.terminate()
    return job.returncode, output


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchrun")
    save_all(folder / "photos", {key: noise(24, 32, seed) for seed, key in enumerate(LABELS)})
    (folder / "train.toml").write_text(PIPELINE)
    return folder / "train.toml"


@pytest.fixture(scope="module")
def records(pipeline):
    """Runs the job until it is killed, and gives a reader of what both ranks record under a name."""
    status, output = torchrun(2, JOB, pipeline, pipeline.parent, SAVED_AFTER)
    assert status != 0, output
    assert "SIGKILL" in output, output
    return lambda name: [json.loads((pipeline.parent / f"{name}-{rank}.json").read_text()) for rank in (0, 1)]


def test_an_epoch_has_each_sample_once_in_equal_steps(records):
    assert [loader["len"] for loader in records("loader")] == [STEPS, STEPS]
    orders = set()
    for epoch in range(3):
        ranks = [[step for step in steps if step["epoch"] == epoch] for steps in records("unbroken")]
        assert [[len(step["labels"]) for step in steps] for steps in ranks] == [[4] * STEPS] * 2
        assert ranks[1][-1]["labels"] == [-100] * 4
        rows = [
            (key, label)
            for step in ranks[0] + ranks[1]
            for key, label in zip(step["keys"], step["labels"], strict=True)
            if label != -100
        ]
        assert sorted(rows) == sorted(LABELS.items())
        orders.add(tuple(rows))
    assert len(orders) == 3


def test_each_rank_takes_its_share_of_the_cores(pipeline, records):
    with feedmill.Pipeline(pipeline, device="cpu") as alone:
        share = max(1, alone.summary.threads // 2)
    assert [loader["threads"] for loader in records("loader")] == [share, share]


def test_a_killed_job_resumes_with_the_batches_of_an_unbroken_one(pipeline, records):
    status, output = torchrun(2, JOB, pipeline, pipeline.parent, SAVED_AFTER)
    assert status == 0, output
    assert [len(steps) for steps in records("resumed")] == [3 * STEPS - SAVED_AFTER] * 2
    assert records("resumed") == [steps[SAVED_AFTER:] for steps in records("unbroken")]


def test_the_example_trains_and_goes_on_with_another_number_of_ranks(pipeline, tmp_path):
    for ranks, epochs, expected in [(2, 2, ["0", "1"]), (1, 3, ["2"])]:
        status, output = torchrun(
            ranks,
            EXAMPLE,
            pipeline,
            "--epochs",
            epochs,
            "--checkpoint",
            tmp_path / "state",
            "--save-every",
            3,
        )
        assert status == 0, output
        lines = re.findall(r"epoch (\d): 25 samples, loss (\S+)", output)
        assert [epoch for epoch, _ in lines] == expected, output
        assert all(math.isfinite(float(loss)) for _, loss in lines)
