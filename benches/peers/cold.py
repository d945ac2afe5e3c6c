"""Times one epoch over files that are not in the page cache: feedmill, DALI, and the disk by itself.

It copies the photos many times into --scratch, and has the kernel forget the copies before each run.
No system's start-up counts.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from images import list_images
from systems import ROOT
from workload import Workload, cores

# The reads that are under way at once when the disk is timed by itself.
DISK_READERS = 64


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--input", type=Path, required=True, metavar="DIR", help="a folder of photos")
    add(
        "--scratch",
        type=Path,
        metavar="DIR",
        help="a folder on the disk to measure (default: the temporary one)",
    )
    add("--files", type=int, default=40_000, help="default: 40000")
    add("--device", choices=["cpu", "gpu"], default="cpu", help="default: cpu")
    add("--rounds", type=int, default=3, help="in which the systems take turns (default: 3)")
    add("--feedmill", type=Path, default=ROOT / "target/release/feedmill", metavar="PATH")
    return parser.parse_args()


def copy_photos(photos: list[Path], count: int, folder: Path) -> list[Path]:
    files = []
    for number in range(count):
        photo = photos[number % len(photos)]
        files.append(folder / f"{number % 100}" / f"{number}{photo.suffix}")
        files[-1].parent.mkdir(exist_ok=True)
        shutil.copyfile(photo, files[-1])
    # Only pages that are on the disk can be dropped.
    os.sync()
    return files


def evict(files: list[Path]) -> None:
    for path in files:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_all(files: list[Path]) -> tuple[float, float]:
    """Reads the files, and gives when it began and ended."""
    start = time.monotonic()
    for path in files:
        path.read_bytes()
    return start, time.monotonic()


def disk_rate(files: list[Path]) -> float:
    shuffled = random.sample(files, len(files))
    with ProcessPoolExecutor(DISK_READERS) as pool:
        spans = list(pool.map(read_all, [shuffled[first::DISK_READERS] for first in range(DISK_READERS)]))
    return len(files) / (max(end for _, end in spans) - min(start for start, _ in spans))


def feedmill_rate(workload: Workload, binary: Path) -> float:
    command = [str(binary), "run", str(ROOT / "pipelines/train.toml"), "--json", "--input", workload.input]
    command += ["--device", "gpu" if workload.gpu else "cpu", "--batch-size", str(workload.batch_size)]
    command += ["--set", "epochs=1", "--set", f"outputs.image.dtype={workload.dtype}"]
    return float(
        json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["samples_per_second"]
    )


def dali_rate(workload: Workload, files: list[Path], read: str) -> float:
    import run_dali

    pipeline = run_dali.build(
        workload, run_dali.DaliSettings(len(cores()), read, 0.8 if workload.gpu else None)
    )
    # Building it has read some headers.
    evict(files[: run_dali.HEADERS_FOR_HINTS])
    pipeline.run()
    batches = len(files) // workload.batch_size - 1
    start = time.perf_counter()
    for _ in range(batches):
        pipeline.run()
    return batches * workload.batch_size / (time.perf_counter() - start)


def dali_rate_apart(workload: Workload, files: list[Path], read: str) -> float:
    """Times DALI in a process of its own, which takes its mappings of the files with it."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(dali_rate, workload, files, read).result()


def main() -> None:
    options = parse_options()
    on_gpu = options.device == "gpu"
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        files = sorted(copy_photos(list_images(options.input), options.files, Path(folder)))
        workload = Workload(folder, "train", on_gpu, 256 if on_gpu else 64, 0)
        systems: dict[str, Callable[[], float]] = {
            "disk": lambda: disk_rate(files),
            "feedmill": lambda: feedmill_rate(workload, options.feedmill),
            "DALI, mmap": lambda: dali_rate_apart(workload, files, "mmap"),
            "DALI, plain reads": lambda: dali_rate_apart(workload, files, "plain"),
        }
        print(f"{len(files)} files, {len(cores())} cores: files a second")
        for _ in range(options.rounds):
            for name, rate in systems.items():
                evict(files)
                print(f"{name} {rate():,.0f}", end="; ", flush=True)
            # If this is no higher than the first figure, the system has not dropped the files.
            read_all(files)
            print(f"from the page cache {disk_rate(files):,.0f}", flush=True)


if __name__ == "__main__":
    main()
