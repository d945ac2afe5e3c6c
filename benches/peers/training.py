"""Trains ResNets on one GPU, fed by a constant tensor, by feedmill and by DALI, and prints the ratios.

It first compares the rate at which Python receives CUDA tensors with that of `feedmill bench`.
"""

import argparse
import contextlib
import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import torchvision
from torch.utils.dlpack import from_dlpack

import feedmill
from feedmill.torch import Loader
from systems import ROOT
from workload import SIZE, Workload, cores

PIPELINE = ROOT / "pipelines/train.toml"
# Enough to use up what a loader has prefetched while it stood idle, and for `decode = "auto"` to settle.
WARM_UP_STEPS = 40
DALI_THREADS = 8

Feed = Iterator[tuple[torch.Tensor, ...]]
Step = Callable[[torch.Tensor, torch.Tensor], None]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--input", type=Path, required=True, metavar="DIR", help="photos, in up to 1,000 classes")
    add("--models", nargs="*", default=["resnet50", "resnet18"], help="default: resnet50 resnet18")
    add("--cores", nargs="+", type=int, default=[len(cores()), 4], help="default: all, and 4")
    add("--decode", nargs="+", default=["auto"], help="feedmill's setting (default: auto)")
    add("--dali-load", nargs="*", type=float, default=[0.8, 1.0], help="default: 0.8 1.0")
    add("--batch-size", type=int, default=256, help="default: 256")
    add("--seconds", type=float, default=4, help="the timed part of each run (default: 4)")
    add("--rounds", type=int, default=3, help="in which the systems take turns (default: 3)")
    add("--bench-rounds", type=int, default=3, help="of `bench` against Python (default: 3)")
    add("--device", default="cuda", help="`cpu` only tries the script out (default: cuda)")
    return parser.parse_args()


def bench_rate(options: argparse.Namespace) -> float:
    """The images a second that `feedmill bench` measures."""
    command = [
        sys.executable,
        "-m",
        "feedmill",
        "bench",
        str(PIPELINE),
        "--json",
        "--input",
        str(options.input),
    ]
    command += ["--device", options.device, "--batch-size", str(options.batch_size)]
    report = subprocess.run([*command, "--seconds", str(options.seconds)], capture_output=True, check=True)
    return float(json.loads(report.stdout)["samples_per_second"])


def python_rate(options: argparse.Namespace) -> float:
    """The images a second that Python receives as tensors, with no model."""
    with feedmill.Pipeline(
        PIPELINE,
        input=options.input,
        device=options.device,
        batch_size=options.batch_size,
        epochs="forever",
        last_batch="drop",
    ) as pipeline:
        tensors = (from_dlpack(batch["image"]) for batch in pipeline)
        assert next(tensors).device.type == torch.device(options.device).type
        for seconds in (1, options.seconds):
            samples = 0
            start = time.perf_counter()
            while time.perf_counter() - start < seconds:
                samples += len(next(tensors))
        return samples / (time.perf_counter() - start)


def trainer(name: str, device: str) -> Step:
    """A model's training step: mixed precision, channels last, and no wait for the GPU."""
    model = torchvision.models.get_model(name).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, fused=True)
    scaler = torch.GradScaler(device)

    def step(images: torch.Tensor, labels: torch.Tensor) -> None:
        with torch.autocast(device, torch.float16):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        torch.autograd.backward(scaler.scale(loss))
        scaler.step(optimizer)
        scaler.update()

    return step


def constant(options: argparse.Namespace) -> Feed:
    """The same batch for ever, which shows the model's speed without a loader."""
    images = torch.randn(options.batch_size, SIZE, SIZE, 3, dtype=torch.float16, device=options.device)
    labels = torch.randint(1000, [options.batch_size], device=options.device)
    return itertools.repeat((images.movedim(-1, 1), labels))


def from_feedmill(options: argparse.Namespace, decode: str, stack: contextlib.ExitStack) -> Feed:
    loader = Loader(
        PIPELINE,
        input=options.input,
        batch_size=options.batch_size,
        last_batch="drop",
        channels_last=True,
        overrides={"decode": decode},
    )
    stack.enter_context(loader)
    stack.callback(
        lambda: print(f"\ndecode={decode}:", *map(loader.pipeline.statistics().get, ["backend", "decoded"]))
    )
    return itertools.chain.from_iterable(itertools.repeat(loader))


def from_dali(options: argparse.Namespace, load: float) -> Feed:
    from nvidia.dali.plugin.pytorch import DALIGenericIterator

    import run_dali

    on_gpu = options.device != "cpu"
    workload = Workload(str(options.input), "train", on_gpu, options.batch_size, options.seconds)
    settings = run_dali.DaliSettings(
        min(DALI_THREADS, len(cores())), "mmap", load if on_gpu else None, trains=True
    )
    batches = DALIGenericIterator(run_dali.build(workload, settings), ["image", "label"])
    return ((batch["image"].movedim(-1, 1), batch["label"].squeeze(1).long()) for [batch] in batches)


def speed(step: Step, feed: Feed, options: argparse.Namespace) -> float:
    """The images a second at which `step` trains on `feed`."""

    def run(steps: int) -> float:
        start = time.perf_counter()
        for images, labels in itertools.islice(feed, steps):
            step(images, labels)
        torch.get_device_module(options.device).synchronize()
        return (time.perf_counter() - start) / steps

    run(1)
    return float(options.batch_size / run(max(1, round(options.seconds / run(WARM_UP_STEPS)))))


def compare(steps: dict[str, Step], options: argparse.Namespace) -> None:
    with contextlib.ExitStack() as stack:
        feeds = {"constant": constant(options)}
        feeds |= {
            f"feedmill, decode={decode}": from_feedmill(options, decode, stack) for decode in options.decode
        }
        feeds |= {f"DALI, hw_decoder_load={load}": from_dali(options, load) for load in options.dali_load}
        for model, step in steps.items():
            rounds = [[speed(step, feed, options) for feed in feeds.values()] for _ in range(options.rounds)]
            print(
                f"\n{model} on {len(cores())} cores: images/s, and each round's share of the constant "
                "tensor's"
            )
            for index, name in enumerate(feeds):
                shares = " ".join(f"{speeds[index] / speeds[0]:.1%}" for speeds in rounds)
                print(
                    f"  {name:28} {statistics.mean(speeds[index] for speeds in rounds):8,.0f}  {shares}",
                    flush=True,
                )


def main() -> None:
    options = parse_options()
    allowed = cores()
    print(torch.cuda.get_device_name() if options.device != "cpu" else "CPU")
    for _ in range(options.bench_rounds):
        bench = bench_rate(options)
        python = python_rate(options)
        print(f"bench {bench:,.0f} images/s, Python {python:,.0f}: {python / bench:.1%}", flush=True)
    torch.backends.cudnn.benchmark = True
    steps = {model: trainer(model, options.device) for model in options.models}
    for count in options.cores:
        for thread in os.listdir("/proc/self/task"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), allowed[:count])
        torch.set_num_threads(count)
        compare(steps, options)


if __name__ == "__main__":
    main()
