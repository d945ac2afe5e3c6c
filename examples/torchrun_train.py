"""Trains a small classifier on every rank of a job, and goes on from its checkpoint after a restart.

torchrun --nproc-per-node 2 examples/torchrun_train.py pipelines/train.toml --input photos
"""

import argparse
import os
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from feedmill.torch import IGNORED, Loader


def save(state: dict[str, Any], path: Path) -> None:
    """Replaces the file whole or not at all."""
    staged = path.with_name(path.name + ".new")
    with staged.open("wb") as file:
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    staged.replace(path)


def train(loader: Loader, epochs: int, checkpoint: Path, save_every: int) -> None:
    classes = len(loader.pipeline.summary.classes)
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3, stride=2),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(16, classes),
    ).to(loader.device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    components: dict[str, Any] = {"model": model, "optimizer": optimizer, "loader": loader}
    if checkpoint.exists():
        # Every rank loads the state of rank 0, so their number may have changed.
        for name, state in torch.load(checkpoint, map_location=loader.device).items():
            components[name].load_state_dict(state)
    parallel = nn.parallel.DistributedDataParallel(model)

    def save_all() -> None:
        if dist.get_rank() == 0:
            save({name: component.state_dict() for name, component in components.items()}, checkpoint)

    for epoch in range(loader.epoch, epochs):
        totals = torch.zeros(2, device=loader.device)
        for step, (images, labels) in enumerate(loader, start=1):
            loss = nn.functional.cross_entropy(parallel(images.float()), labels, reduction="sum")
            optimizer.zero_grad()
            # A rank's last batch can be all padding, and the mean over no labels is NaN.
            (loss / len(labels)).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            totals += torch.stack([loss.detach(), (labels != IGNORED).sum()])
            if step % save_every == 0:
                save_all()
        save_all()
        dist.all_reduce(totals)
        if dist.get_rank() == 0 and totals[1] > 0:
            print(f"epoch {epoch}: {totals[1]:.0f} samples, loss {totals[0] / totals[1]:.4f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipeline", type=Path)
    parser.add_argument("--input", type=Path, help="a folder with one subfolder for each class")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--checkpoint", type=Path, default=Path("train.checkpoint"))
    parser.add_argument("--save-every", type=int, default=100, metavar="STEPS")
    arguments = parser.parse_args()

    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    with Loader(arguments.pipeline, input=arguments.input) as loader:
        train(loader, arguments.epochs, arguments.checkpoint, arguments.save_every)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
