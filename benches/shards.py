"""Turns photos into WebDataset shards of JPEGs, with feedmill, a pool of Pillow processes, and libvips.

python benches/shards.py PHOTOS [--feedmill target/release/feedmill] [--copies 20] [--rounds 3]

Each resizes the shorter side to 256, encodes at quality 90, and syncs one tar file. libvips needs
`pip install "pyvips[binary]"`. Pillow's `draft` and libvips decode large JPEGs at a smaller scale, which
gives other pixels.
"""

import argparse
import functools
import importlib
import importlib.util
import io
import json
import multiprocessing
import os
import statistics
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageOps

SIDE = 256
QUALITY = 90


def target_size(width: int, height: int) -> tuple[int, int]:
    shorter = min(width, height)
    return SIDE * width // shorter, SIDE * height // shorter


def with_pillow(path: Path, draft: bool = False) -> bytes:
    with Image.open(path) as image:
        if draft:
            image.draft("RGB", target_size(*image.size))
        ImageOps.exif_transpose(image, in_place=True)
        rgb = image if image.mode == "RGB" else image.convert("RGB")
        file = io.BytesIO()
        rgb.resize(target_size(*rgb.size), Image.Resampling.BILINEAR).save(file, "JPEG", quality=QUALITY)
    return file.getvalue()


def with_libvips(path: Path) -> bytes:
    vips = importlib.import_module("pyvips")
    header = vips.Image.new_from_file(str(path))
    width, height = target_size(header.width, header.height)
    small = vips.Image.thumbnail(str(path), width, height=height)
    return bytes(small.jpegsave_buffer(Q=QUALITY, subsample_mode="on", keep="none"))


def run_pool(convert: Callable[[Path], bytes], files: list[Path], out: Path) -> None:
    with (
        multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool,
        (out / "shard.tar").open("wb") as file,
    ):
        with tarfile.open(fileobj=file, mode="w", format=tarfile.GNU_FORMAT) as shard:
            for number, picture in enumerate(pool.imap(convert, files, chunksize=16)):
                for extension, contents in [("jpg", picture), ("cls", b"0")]:
                    member = tarfile.TarInfo(f"{number}.{extension}")
                    member.size = len(contents)
                    shard.addfile(member, io.BytesIO(contents))
        file.flush()
        os.fsync(file.fileno())


def run_feedmill(program: Path, files: list[Path], out: Path) -> None:
    (out / "list.txt").write_text("".join(f"{file},0\n" for file in files))
    description = {
        "version": 1,
        "device": "cpu",
        "batch_size": 64,
        "source": {"kind": "list", "path": "list.txt"},
        "ops": [{"op": "resize", "size": SIDE}],
        "outputs": {"image": {"encode": "jpeg", "quality": QUALITY}},
        "sink": {"kind": "tar", "path": "shards"},
    }
    (out / "pipeline.json").write_text(json.dumps(description))
    result = subprocess.run(
        [program, "run", out / "pipeline.json", "--json"], check=True, stdout=subprocess.PIPE
    )
    assert json.loads(result.stdout)["samples"] == len(files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--feedmill", type=Path, default=Path("target/release/feedmill"))
    parser.add_argument("--copies", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    files = (
        sorted(path for path in arguments.photos.resolve().rglob("*") if path.is_file()) * arguments.copies
    )
    systems = {
        "feedmill": functools.partial(run_feedmill, arguments.feedmill),
        "Pillow": functools.partial(run_pool, with_pillow),
        "Pillow with draft": functools.partial(run_pool, functools.partial(with_pillow, draft=True)),
    }
    if importlib.util.find_spec("pyvips"):
        # The pool has a process for each core already.
        os.environ["VIPS_CONCURRENCY"] = "1"
        systems["libvips"] = functools.partial(run_pool, with_libvips)
    rates: dict[str, list[float]] = {name: [] for name in systems}
    sizes = {}
    for _ in range(arguments.rounds):
        for name, run in systems.items():
            with tempfile.TemporaryDirectory() as out:
                start = time.perf_counter()
                run(files, Path(out))
                rates[name].append(len(files) / (time.perf_counter() - start))
                sizes[name] = sum(shard.stat().st_size for shard in Path(out).rglob("*.tar"))
    for name, found in rates.items():
        ratio = statistics.median(
            ours / theirs for ours, theirs in zip(rates["feedmill"], found, strict=True)
        )
        size = sizes[name] / len(files) / 1000
        print(
            f"{name}: {statistics.median(found):.0f} images/s, {size:.1f} kB each; "
            f"feedmill has {ratio:.2f} times that rate"
        )


if __name__ == "__main__":
    main()
