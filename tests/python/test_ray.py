"""The Ray Data source and the Ray Train example, on a local cluster with two workers."""

import contextlib
import json
import math
import os
import re
import signal
import subprocess
import sys
import tarfile
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import ray

import feedmill
import feedmill.ray
import ray_cluster
from driver import WATCHDOG_SECONDS
from feedmill import ops
from pictures import noise, save_all

EXAMPLE = Path(__file__).parents[2] / "examples/ray_train.py"
CROPS = """
version = 1
batch_size = 3
last_batch = "drop"
source = { kind = "folder", path = "pets", shuffle = true }
ops = [{ op = "random_resized_crop", size = [16, 16] }]
outputs.image = { dtype = "f16", memory = "device" }
"""


@pytest.fixture(scope="module")
def cluster():
    with ray_cluster.running(workers=2) as cluster:
        yield cluster


@pytest.fixture
def crops(pets):
    (pets.parent / "crops.toml").write_text(CROPS)
    return pets.parent / "crops.toml"


def assert_same_as_one_pipeline(rows, *description, **settings):
    with feedmill.Pipeline(*description, device="cpu", last_batch="keep", **settings) as pipeline:
        expected = {
            key: (batch["image"].numpy()[row].copy(), batch["label"].numpy()[row])
            for batch in pipeline
            for row, key in enumerate(batch.keys)
        }
    assert sorted(row["key"] for row in rows) == sorted(expected)
    for row in rows:
        image, label = expected[row["key"]]
        np.testing.assert_array_equal(row["image"], image, strict=True)
        assert row["label"] == label


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ops": [{"op": "resise", "size": 8}]}, "`resize`"),
        ({"device": "gpux"}, "unknown device `gpux`"),
        ({"threads": 0}, "`threads`"),
        ({"shards": 0}, "`shards` is 0"),
        ({"shard": (0, 2)}, "each Ray task has its own"),
        ({"epochs": "forever"}, "must end"),
        ({"source": {"kind": "push"}}, "`push` source is live"),
        ({"outputs": {"image": {"dtype": "bf16"}}}, "`image` is bf16"),
        ({"outputs": {"key": {}}}, "two columns would be called `key`"),
    ],
)
def test_an_unfit_description_is_refused_before_ray_is_asked(crops, monkeypatch, settings, message):
    monkeypatch.setattr(feedmill.ray, "ray", None)
    with pytest.raises(feedmill.SpecError, match=message):
        feedmill.ray.read(crops, **{"shards": 2} | settings)


def gpu(number, platform):
    return {"id": f"opencl:{number}", "gpu": f"gpu:{9 - number}", "platform": platform}


AMD = [
    gpu(0, "Intel(R) OpenCL Graphics"),
    *(gpu(n, "AMD Accelerated Parallel Processing") for n in (1, 2, 3)),
]


@pytest.mark.parametrize(
    ("listed", "variables", "expected"),
    [
        (AMD, {"HIP_VISIBLE_DEVICES": "0"}, "opencl:1"),
        (AMD, {"HIP_VISIBLE_DEVICES": "2"}, "opencl:3"),
        (AMD, {"HIP_VISIBLE_DEVICES": "1", "ROCR_VISIBLE_DEVICES": "4,6,7"}, "opencl:2"),
        (AMD, {"HIP_VISIBLE_DEVICES": "5", "GPU_DEVICE_ORDINAL": "2,5,7"}, "opencl:2"),
        (AMD, {"HIP_VISIBLE_DEVICES": "3"}, "names the card `3`"),
        ([gpu(0, "NVIDIA CUDA")], {"CUDA_VISIBLE_DEVICES": "3", "HIP_VISIBLE_DEVICES": "3"}, "gpu"),
    ],
)
def test_a_task_takes_the_card_that_ray_gave_it(crops, monkeypatch, listed, variables, expected):
    def refuse(spec):
        raise feedmill.DeviceError(f"`{json.loads(spec.get('device'))}`")

    monkeypatch.delenv("GPU_DEVICE_ORDINAL", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(feedmill.ray, "devices", lambda: listed, raising=False)
    monkeypatch.setattr(feedmill.Pipeline, "_of", refuse)
    job = feedmill.ray._ReadJob(crops, {"name": "a secret"}, {"device": "gpu"}, 2, os.getcwd())
    with pytest.raises(feedmill.DeviceError, match=expected):
        next(job.read(1))
    assert "secret" not in repr(job)


@pytest.mark.parametrize("shards", [2, 12], ids=["short batches", "empty shards"])
def test_each_sample_comes_once_from_a_path_relative_to_the_driver(cluster, crops, monkeypatch, shards):
    monkeypatch.chdir(crops.parent)
    rows = feedmill.ray.read("crops.toml", shards=shards).take_all()
    assert len(rows) == 10
    assert set(rows[0]) == {"key", "image", "label"}
    assert_same_as_one_pipeline(rows, crops)


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_a_bad_sample_is_logged_and_left_out(cluster, pets, crops, on_error):
    good = sorted(str(path.relative_to(pets)) for path in pets.rglob("*.png"))
    (pets / f"dog/{on_error}.png").write_bytes(b"no picture")
    rows = feedmill.ray.read(crops, shards=2, on_error=on_error).take_all()
    assert sorted(row["key"] for row in rows) == good
    logs = Path(cluster.head_node.get_logs_dir_path()).glob("worker-*.err")
    assert any(f"cannot use dog/{on_error}.png" in log.read_text() for log in logs)


def test_one_tar_is_split_among_the_shards_with_its_fields(cluster, tmp_path):
    files = {f"{number}.png": noise(8, 8, number) for number in range(7)} | {"2.txt": b"two\0"}
    save_all(tmp_path / "members", files)
    with tarfile.open(tmp_path / "all.tar", "w") as tar:
        for name in sorted(files):
            tar.add(tmp_path / "members" / name, name)
    settings = {"source": {"kind": "tar", "path": tmp_path / "all.tar", "fields": ["txt"]}, "batch_size": 2}
    rows = feedmill.ray.read(shards=2, **settings).take_all()
    assert {row["key"]: row["txt"] for row in rows} == dict.fromkeys("0123456") | {"2": b"two\0"}
    assert_same_as_one_pipeline(rows, **settings)


def test_batches_may_differ_in_their_number_of_boxes(cluster, tmp_path):
    counts = [0, 0, 0, 1, 0, 3, 2, 0]
    save_all(tmp_path, {f"{image}.png": noise(16, 16, image) for image in range(len(counts))})
    images = [{"id": image, "file_name": f"{image}.png"} for image in range(len(counts))]
    boxes = [
        {"image_id": image, "category_id": 1, "bbox": [box, image, 4, 4]}
        for image, count in enumerate(counts)
        for box in range(count)
    ]
    (tmp_path / "boxes.json").write_text(json.dumps({"images": images, "annotations": boxes}))
    source = {"kind": "coco", "path": tmp_path, "annotations": tmp_path / "boxes.json"}
    rows = feedmill.ray.read(source=source, batch_size=2, shards=2).take_all()
    assert sorted((row["key"], row["image.boxes"][: row["image.box_count"]].tolist()) for row in rows) == [
        (f"{image}.png", [[box, image, box + 4, image + 4] for box in range(count)])
        for image, count in enumerate(counts)
    ]


def test_the_train_example_sees_each_sample_in_each_epoch(cluster, crops):
    crops.write_text(CROPS.replace('last_batch = "drop"', ""))
    done = subprocess.run(
        [sys.executable, EXAMPLE, crops, "--workers", "2"],
        capture_output=True,
        text=True,
        timeout=WATCHDOG_SECONDS,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    epochs = re.findall(r"epoch (\d): (\d+) samples, loss (\S+)", done.stdout)
    assert [(epoch, samples) for epoch, samples, _ in epochs] == [("0", "10"), ("1", "10")]
    assert all(math.isfinite(float(loss)) for *_, loss in epochs)


def test_each_sample_comes_once_when_a_worker_is_killed_within_a_shard(cluster, tmp_path, monkeypatch):
    shards, driver, visits = 4, os.getpid(), tmp_path / "visits"
    images = [np.asarray(noise(80, 80, seed)) for seed in range(128)]
    last_of_first_shard = len(images) - shards
    visits.touch()

    class Stalling:
        """Notes each worker that reaches the end of the first shard, and holds the first of them there."""

        def __len__(self):
            return len(images)

        def __getitem__(self, index):
            if index == last_of_first_shard and os.getpid() != driver:
                is_first = not visits.read_text()
                with visits.open("a") as file:
                    file.write(f"{ray.get_runtime_context().get_node_id()} {os.getpid()}\n")
                if is_first:
                    threading.Event().wait()
            return images[index], index

    def kill_the_stalled_worker():
        deadline = time.monotonic() + WATCHDOG_SECONDS
        while not visits.read_text():
            assert time.monotonic() < deadline, "no worker reached the end of the first shard"
            time.sleep(0.02)
        node_id, pid = visits.read_text().split()
        (node,) = (node for node in cluster.worker_nodes if node.node_id == node_id)
        cluster.remove_node(node, allow_graceful=False)
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)

    # Each batch is a block, so the shard has delivered a part of its rows when it dies.
    monkeypatch.setattr(ray.data.DataContext.get_current(), "target_max_block_size", 150_000)
    settings = {"source": Stalling(), "ops": [ops.random_resized_crop(size=(64, 64))], "batch_size": 4}
    rows = []
    for row in feedmill.ray.read(shards=shards, **settings).iter_rows():
        rows.append(row)
        if row["label"] == 0 and len(cluster.worker_nodes) == 2:
            kill_the_stalled_worker()
    ray_cluster.add_worker(cluster)

    killed, *later = (line.split()[0] for line in visits.read_text().splitlines())
    assert later, "the shard was not run again"
    assert killed not in later
    assert len(rows) == len(images)
    assert_same_as_one_pipeline(rows, **settings)


def test_a_transform_and_a_python_operator_travel_to_the_tasks(cluster, pets):
    from torchvision.transforms import v2

    transform = [v2.RandomResizedCrop(8), ops.python(lambda image: 255 - image), v2.PILToTensor()]
    settings = {"input": pets, "transform": transform, "batch_size": 3}
    assert_same_as_one_pipeline(feedmill.ray.read(shards=2, **settings).take_all(), **settings)
