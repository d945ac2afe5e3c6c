"""Trains a small classifier with Ray Train. Each worker has a loader of its own, which reads its shard.

python examples/ray_train.py pipelines/train.toml --input photos --workers 2
"""

import argparse
import os
import tempfile
from typing import Any

import ray.train
import torch
from ray.train.torch import TorchTrainer, prepare_model
from torch import nn

from feedmill.torch import IGNORED, Loader


# Ray cannot pickle a function that names both `torch` and `classes`: it takes them for `torch.classes`.
def classifier(loader: Loader) -> nn.Module:
    layers = nn.Conv2d(3, 16, 3, stride=2), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(16, len(loader.pipeline.summary.classes)))


def train(config: dict[str, Any]) -> None:
    # Ray counts CPUs without confining a worker to them, so the loader is told what was reserved.
    with Loader(config["pipeline"], input=config["input"], threads=config["cpus"]) as loader:
        network = classifier(loader)
        model = prepare_model(network)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
        for epoch in range(config["epochs"]):
            totals = torch.zeros(2, device=loader.device)
            for images, labels in loader:
                loss = nn.functional.cross_entropy(model(images.float()), labels, reduction="sum")
                optimizer.zero_grad()
                # A worker's last batch can be all padding, and the mean over no labels is NaN.
                (loss / len(labels)).backward()  # type: ignore[no-untyped-call]
                optimizer.step()
                totals += torch.stack([loss.detach(), (labels != IGNORED).sum()])
            torch.distributed.all_reduce(totals)
            metrics = {"epoch": epoch, "samples": int(totals[1]), "loss": float(totals[0] / totals[1])}
            with tempfile.TemporaryDirectory() as folder:
                checkpoint = None
                if ray.train.get_context().get_world_rank() == 0:
                    torch.save(network.state_dict(), os.path.join(folder, "model.pt"))
                    checkpoint = ray.train.Checkpoint.from_directory(folder)
                ray.train.report(metrics, checkpoint=checkpoint)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    # The workers have another working directory.
    parser.add_argument("pipeline", type=os.path.abspath)
    parser.add_argument("--input", type=os.path.abspath, help="a folder with one subfolder for each class")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--cpus", type=int, default=1, help="for each worker")
    parser.add_argument("--gpu", action="store_true", help="gives each worker a GPU")
    parser.add_argument("--storage", help="for checkpoints; on several machines, a shared folder or a bucket")
    arguments = parser.parse_args()

    resources = {"CPU": arguments.cpus, "GPU": int(arguments.gpu)}
    scaling = ray.train.ScalingConfig(
        num_workers=arguments.workers, use_gpu=arguments.gpu, resources_per_worker=resources
    )
    run = ray.train.RunConfig(storage_path=arguments.storage)
    result = TorchTrainer(
        train, train_loop_config=vars(arguments), scaling_config=scaling, run_config=run
    ).fit()
    for _, metrics in result.best_checkpoints or []:
        print("epoch {epoch}: {samples} samples, loss {loss:.4f}".format(**metrics))


if __name__ == "__main__":
    main()
