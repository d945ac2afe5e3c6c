"""Times Parquet against a folder, a Hugging Face data set against a `DataLoader`, and large sets' starts."""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import datasets
import torch
from torchvision.transforms import v2

from feedmill.torch import Loader
from images import list_images
from rates import compare
from workload import cores

RECIPE = v2.Compose(
    [
        v2.RGB(),
        v2.RandomResizedCrop(224),
        v2.RandomHorizontalFlip(),
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
)
# Runs in a process of its own, whose peak of memory is then that of one start.
START = """
import json, re, sys, time
import feedmill
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before, start = peak(), time.perf_counter()
pipeline = feedmill.Pipeline(source=json.loads(sys.argv[1]), batch_size=1, device="cpu")
grown = (peak() - before) / 1024
print(f"{pipeline.summary.samples:,} samples in {time.perf_counter() - start:.1f} s and {grown:.0f} MiB")
"""


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--input", type=Path, required=True, metavar="DIR", help="a folder of photos")
    add("--rows", type=int, default=10_000, help="the photos are repeated up to this number (default: 10000)")
    add("--seconds", type=float, default=3, help="the timed part of each run (default: 3)")
    add("--rounds", type=int, default=3, help="in which the systems take turns (default: 3)")
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="default: all")
    return parser.parse_args()


def batch_size() -> int:
    return 256 if torch.cuda.is_available() else 64


def loader(source: Any) -> Callable[[], Loader]:
    return lambda: Loader(source=source, transform=RECIPE, batch_size=batch_size(), shuffle=True)


def write_photos(options: argparse.Namespace, folder: Path) -> Any:
    """Writes the rows as files in `files`, and in `tables` as the hub has them. Gives them as a data set."""
    if not (folder / "files").exists():
        (folder / "files").mkdir()
        photos = itertools.cycle(list_images(options.input))
        # The bytes after each image differ, since Parquet would otherwise store each photo once.
        images = [next(photos).read_bytes() + str(row).encode() for row in range(options.rows)]
        for row, image in enumerate(images):
            (folder / f"files/{row}.jpg").write_bytes(image)
        features = datasets.Features(
            {"image": datasets.Image(), "label": datasets.ClassLabel(num_classes=10)}
        )
        # One array of Arrow holds at most 2 GiB.
        parts = (images[first : first + 1000] for first in range(0, len(images), 1000))
        tables = ({"image": part, "label": [0] * len(part)} for part in parts)
        rows = datasets.concatenate_datasets(
            [datasets.Dataset.from_dict(table, features) for table in tables]
        )
        for shard in range(4):
            rows.shard(4, shard).to_parquet(folder / f"tables/train-{shard}.parquet", batch_size=100)
        rows.save_to_disk(folder / "arrow")
    return datasets.load_from_disk(folder / "arrow")


def time_parquet(options: argparse.Namespace, folder: Path) -> None:
    write_photos(options, folder)
    tables, files = (
        {"kind": "parquet", "path": folder / "tables"},
        {"kind": "folder", "path": folder / "files"},
    )
    compare({"Parquet": loader(tables), "folder": loader(files)}, options)


def time_hugging_face(options: argparse.Namespace, folder: Path) -> None:
    rows = write_photos(options, folder)
    transformed = rows.with_transform(lambda batch: batch | {"image": list(map(RECIPE, batch["image"]))})

    def data_loader() -> Iterable[Any]:
        return torch.utils.data.DataLoader(
            transformed,
            batch_size=64,
            shuffle=True,
            num_workers=len(cores()),
            persistent_workers=True,
            pin_memory=torch.cuda.is_available(),
            collate_fn=lambda items: [torch.stack([item["image"] for item in items])],
        )

    compare({"feedmill": loader(rows), "DataLoader": data_loader}, options)


def time_starts(options: argparse.Namespace, folder: Path) -> None:
    with (folder / "table.csv").open("w") as table:
        table.write("id,label,fold,age,caption\n")
        table.writelines(
            f"{row:012x},c{row % 997},{row % 5},{row % 90},a photo of {row}\n" for row in range(10**6)
        )
    for kind in ("images", "labels"):
        (folder / kind).mkdir()
    for number in range(10**5):
        # A start opens no image.
        (folder / f"images/{number}.jpg").touch()
        (folder / f"labels/{number}.txt").write_text(
            "".join(f"{label} 0.512345 0.4{number} 0.25 0.125\n" for label in range(7))
        )
    keys = {"image": "train/{id}.jpg", "tensors": {"age": "age"}, "fields": ["caption"]}
    table_source = {"kind": "list", "path": f"{folder}/table.csv", "where": {"fold": [0, 1, 2, 3]}} | keys
    for source in (table_source, {"kind": "yolo", "path": os.fspath(folder)}):
        print(source["kind"], end=": ", flush=True)
        subprocess.run([sys.executable, "-c", START, json.dumps(source)], check=True)


PARTS = {"parquet": time_parquet, "hugging-face": time_hugging_face, "starts": time_starts}

if __name__ == "__main__":
    arguments = parse_options()
    datasets.disable_progress_bars()
    print(f"{len(cores())} cores, {torch.cuda.get_device_name() if torch.cuda.is_available() else 'no GPU'}")
    with tempfile.TemporaryDirectory() as scratch:
        for part in arguments.parts:
            PARTS[part](arguments, Path(scratch))
