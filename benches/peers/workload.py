"""The work that every system is given, and how a peer is timed on it."""

import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

# Each is a file in pipelines/. The peers have several ways to write the augmented ones.
AUGMENTED = ("randaugment", "simclr")
WORKLOADS = ("train", "eval", *AUGMENTED)

# These repeat those files, and the defaults of their operators.
SIZE = 224
EVAL_SHORTER_SIDE = 256
AREA = (0.08, 1.0)
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)

NUM_OPS, MAGNITUDE, MAGNITUDE_BINS = 2, 9, 31
ERASE_P, ERASE_AREA, ERASE_RATIO = 0.25, (0.02, 0.33), (0.3, 3.3)

VIEWS = 2
JITTER_P, JITTER, JITTER_HUE = 0.8, 0.8, 0.2
GRAYSCALE_P = 0.2
BLUR_P, BLUR_KERNEL, BLUR_SIGMA = 0.5, 23, (0.1, 2.0)

CLIP_FRAMES = 16
VIDEO_SECONDS, VIDEO_RATE = 10, 30
VIDEO_FRAMES = VIDEO_SECONDS * VIDEO_RATE

WARM_UP_SECONDS = 1.0


@dataclass(frozen=True)
class Workload:
    """One benchmark case: a pipeline from pipelines/ by its name, and a folder to run it on."""

    input: str
    name: str
    gpu: bool
    batch_size: int
    seconds: float

    @property
    def train(self) -> bool:
        """Whether the order, the crop and the flip are random."""
        return self.name != "eval"

    @property
    def dtype(self) -> str:
        # DALI's f16 output is slow on the CPU, which would flatter feedmill.
        return "f16" if self.gpu else "f32"


def cores() -> list[int]:
    """The cores that this process may use."""
    return sorted(os.sched_getaffinity(0))


def peer_command(script: str, workload: Workload, **settings: object) -> list[str]:
    """The command that runs a peer's script in a process of its own."""
    return [sys.executable, str(Path(__file__).with_name(script)), json.dumps([asdict(workload), settings])]


def peer_arguments() -> tuple[Workload, dict[str, Any]]:
    """In a peer's script, what `peer_command` was given."""
    workload, settings = json.loads(sys.argv[1])
    return Workload(**workload), settings


def processor_seconds() -> float:
    """The processor time of this process and its workers."""
    ticks = 0
    # os.times() counts a child only once it has ended.
    for worker in multiprocessing.active_children():
        fields = Path(f"/proc/{worker.pid}/stat").read_text().rpartition(")")[2].split()
        ticks += int(fields[11]) + int(fields[12])
    return time.process_time() + ticks / os.sysconf("SC_CLK_TCK")


def measure(workload: Workload, next_batch: Callable[[], object], burst: int = 1) -> None:
    """Times `next_batch`, which returns once a batch is complete, and prints what `feedmill bench` would.

    A system that delivers `burst` batches at a time is timed over whole bursts.
    """

    def run(seconds: float) -> tuple[int, float]:
        batches = 0
        start = time.perf_counter()
        while batches == 0 or batches % burst or time.perf_counter() - start < seconds:
            next_batch()
            batches += 1
        return batches, time.perf_counter() - start

    # The first burst includes the start-up, which must not use up the warm-up.
    run(0)
    run(WARM_UP_SECONDS)
    before = processor_seconds()
    batches, seconds = run(workload.seconds)
    report = {
        "samples_per_second": batches * workload.batch_size / seconds,
        "cores_busy": (processor_seconds() - before) / seconds,
        "batches": batches,
        "seconds": seconds,
    }
    print(json.dumps(report), flush=True)
