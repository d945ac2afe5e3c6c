"""One rank of a job that records its batches. Its first run is killed, and its second resumes."""

import hashlib
import json
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist

from feedmill.torch import Loader

EPOCHS = 3


def steps(loader):
    for _ in range(loader.epoch, EPOCHS):
        for images, labels in loader:
            yield {
                "epoch": loader.batch.epoch,
                "keys": loader.batch.keys,
                "labels": labels.tolist(),
                "pixels": hashlib.sha256(images.numpy().tobytes()).hexdigest(),
            }
            # As in training, no rank gets ahead of another.
            dist.all_reduce(torch.ones(1))


def main(pipeline, folder, saved_after):
    dist.init_process_group("gloo")
    checkpoint = folder / "checkpoint.json"

    def record(name, value):
        (folder / f"{name}-{dist.get_rank()}.json").write_text(json.dumps(value))

    if checkpoint.exists():
        with Loader(pipeline, device="cpu") as loader:
            loader.load_state_dict(json.loads(checkpoint.read_text()))
            record("resumed", list(steps(loader)))
        dist.destroy_process_group()
        return

    with Loader(pipeline, device="cpu") as loader:
        record("loader", {"len": len(loader), "threads": loader.pipeline.summary.threads})
        record("unbroken", list(steps(loader)))
    with Loader(pipeline, device="cpu") as loader:
        for taken, _ in enumerate(steps(loader), start=1):
            if taken == saved_after and dist.get_rank() == 0:
                checkpoint.write_text(json.dumps(loader.state_dict()))
            if taken > saved_after:
                os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
