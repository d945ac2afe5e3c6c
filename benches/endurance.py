"""Checks that memory, threads and descriptors stay level while feedmill serves, or ingests and reloads.

python benches/endurance.py serve|ingest PHOTOS [--minutes 30] [--rate 50] [--feedmill PROGRAM]

It needs Linux, and for `serve` the Python package. It fails if a sample is lost, or if anything grows.
"""

import argparse
import asyncio
import collections
import io
import itertools
import json
import os
import random
import signal
import statistics
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path
from typing import Any

from PIL import Image

import feedmill

SECONDS_BETWEEN_RELOADS = 5
MAX_GROWTH = 0.05


class ResourceLog:
    """What a process holds, looked at once a second."""

    def __init__(self, process_id: int) -> None:
        self.folder = Path(f"/proc/{process_id}")
        self.rows: list[tuple[float, int, int]] = []
        self.last = time.monotonic()

    def update(self) -> None:
        if time.monotonic() - self.last >= 1:
            self.last = time.monotonic()
            pages = int((self.folder / "statm").read_text().split()[1])
            threads, descriptors = (len(os.listdir(self.folder / name)) for name in ("task", "fd"))
            self.rows.append((pages * os.sysconf("SC_PAGE_SIZE") / 2**20, threads, descriptors))

    def check(self) -> None:
        """Compares the medians of the second tenth of the run with those of the last."""
        length = len(self.rows) // 10
        tenths = [self.rows[number * length :][:length] for number in range(10)]
        medians = [[statistics.median_low(column) for column in zip(*rows, strict=True)] for rows in tenths]
        for number, (memory, threads, descriptors) in enumerate(medians, 1):
            print(f"{number}/10: {memory:.0f} MiB resident, {threads} threads, {descriptors} descriptors")
        early, late = medians[1], medians[-1]
        assert late[0] <= early[0] * (1 + MAX_GROWTH), "memory has grown"
        assert late[1] <= early[1], "threads have grown"
        assert late[2] <= early[2], "descriptors have grown"


async def serve(photos: list[bytes], seconds: float, rate: float) -> None:
    """Calls of every kind: good, bad, huge, with regions, expired, cancelled, and failed by the model."""

    def model(batch: feedmill.Batch) -> list[str]:
        if "fails" in batch.values:
            raise ValueError("as asked")
        return batch.keys

    huge = io.BytesIO()
    Image.open(io.BytesIO(photos[0])).resize((5000, 4000)).save(huge, "JPEG")
    ops = [feedmill.ops.resize(256), feedmill.ops.center_crop(224)]
    service = feedmill.Pipeline(source={"kind": "push"}, ops=ops, batch_size=16, device="cpu").serve(model)
    outcomes: collections.Counter[str] = collections.Counter()

    async def call(number: int) -> None:
        photo = huge.getvalue() if number % 1000 == 1 else random.choice(photos)
        options: dict[str, Any] = {"key": str(number), "value": "fails" if number % 500 == 2 else None}
        try:
            async with asyncio.timeout(0.001 if number % 20 == 3 else None):
                replies = await service.call_regions_async(
                    photo[:100] if number % 20 == 4 else photo,
                    [[0, 0, 1e4, 1e4]] + [[5, 5, 40, 40]] * (number % 20 == 5),
                    timeout=0.001 if number % 20 == 6 else None,
                    **options,
                )
            assert {reply.value for reply in replies} == {str(number)}
            outcomes["answered"] += 1
        except (feedmill.SampleError, feedmill.ModelError, TimeoutError) as error:
            outcomes[type(error).__name__] += 1

    log = ResourceLog(os.getpid())
    start = time.monotonic()
    async with service:
        for first in range(0, int(seconds * rate), 10):
            await asyncio.sleep(start + first / rate - time.monotonic())
            await asyncio.gather(*map(call, range(first, first + 10)))
            log.update()
    print(dict(outcomes))
    log.check()


def describe(folder: Path, number: int) -> None:
    """Writes one of two pipelines, or every fifth time a file that is refused."""
    description = {
        "version": 1,
        "device": "cpu",
        "batch_sise" if number % 5 == 4 else "batch_size": 16,
        "source": {"kind": "watch", "path": "in", "after": "delete", "settle": "100ms"},
        "ops": [{"op": "resize", "size": [128, 256][number % 2]}],
        "outputs": {"image": {}},
        "sink": {"kind": "tar", "path": "out", "roll_after": "2s"},
    }
    (folder / "new.json").write_text(json.dumps(description))
    (folder / "new.json").rename(folder / "pipeline.json")


def take_results(out: Path) -> set[str]:
    """Removes the shards and dead letters so far, and gives their samples' names."""
    names = set()
    for path in out.glob("*.tar"):
        with tarfile.open(path) as shard:
            names |= {Path(name).stem for name in shard.getnames()}
        path.unlink()
    for path in out.glob("rejected/[!.]*.json"):
        names.add(Path(json.loads(path.read_text())["key"]).stem)
        path.unlink()
    return names


def ingest(photos: list[bytes], seconds: float, rate: float, program: Path, folder: Path) -> None:
    (folder / "in").mkdir()
    describe(folder, 0)
    count = int(seconds * rate)
    missing = set(map(str, range(count)))
    reloads = itertools.count(1)
    command = [str(program), "run", str(folder / "pipeline.json"), "--metrics", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            log = ResourceLog(process.pid)
            start = time.monotonic()
            for number in range(count):
                time.sleep(max(0, start + number / rate - time.monotonic()))
                (folder / "part").write_bytes(random.choice(photos)[: 100 if number % 20 == 0 else None])
                (folder / "part").rename(folder / f"in/{number}.jpg")
                log.update()
                if (number + 1) % int(rate * SECONDS_BETWEEN_RELOADS) == 0:
                    assert process.poll() is None, "the run has ended"
                    describe(folder, next(reloads))
                    process.send_signal(signal.SIGHUP)
                    missing -= take_results(folder / "out")
            while missing and time.monotonic() < start + seconds + 60:
                time.sleep(1)
                missing -= take_results(folder / "out")
        finally:
            process.terminate()
    print(f"{count} samples, {next(reloads) - 1} reloads, {len(missing)} lost")
    assert not missing
    log.check()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("use", choices=["serve", "ingest"])
    parser.add_argument("photos", type=Path)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--rate", type=float, default=50, help="samples a second")
    parser.add_argument("--feedmill", type=Path, default=Path("target/release/feedmill"))
    arguments = parser.parse_args()
    photos = [path.read_bytes() for path in sorted(arguments.photos.rglob("*")) if path.is_file()]
    if arguments.use == "serve":
        asyncio.run(serve(photos, 60 * arguments.minutes, arguments.rate))
    else:
        with tempfile.TemporaryDirectory() as folder:
            ingest(photos, 60 * arguments.minutes, arguments.rate, arguments.feedmill, Path(folder))


if __name__ == "__main__":
    main()
