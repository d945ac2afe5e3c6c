"""Makes more benchmark sets from a folder of photos.

web/          the photos as a crawl might give them: 60% sequential JPEG, 25% progressive, 10% PNG and 5% WebP
progressive/  the photos as progressive JPEGs
png/, webp/   the photos in that format
large/        distinct 12-megapixel 4:2:0 JPEGs, of the file size that a phone gives
flat/         the photos, with every tenth replaced by a flat or nearly flat picture
"""

import argparse
import io
import random
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

from images import list_images
from workload import cores

LARGE_SIZE = (4000, 3000)
LARGE_BYTES = range(3_000_000, 4_000_000)
QUALITY = 90
ONE_IN = 10

# A coding is a file's extension and Pillow's options.
Coding = tuple[str, dict[str, Any]]
SEQUENTIAL: Coding = (".jpg", {"quality": 88, "subsampling": "4:2:0"})
PROGRESSIVE: Coding = (".jpg", SEQUENTIAL[1] | {"progressive": True})
PNG: Coding = (".png", {})
WEBP: Coding = (".webp", {"quality": 80})
# The photos of a set take its codings in turn.
CODINGS = {
    "web": 12 * [SEQUENTIAL] + 5 * [PROGRESSIVE] + 2 * [PNG] + [WEBP],
    "progressive": [PROGRESSIVE],
    "png": [PNG],
    "webp": [WEBP],
}


def mosaic(photos: list[Path], seed: int) -> Image.Image:
    """Photos side by side at their own resolution. One that was scaled up would be too easy to decode."""
    rng = random.Random(seed)
    canvas = Image.new("RGB", LARGE_SIZE)
    top = 0
    while top < canvas.height:
        left = 0
        heights = []
        while left < canvas.width:
            with Image.open(rng.choice(photos)) as photo:
                canvas.paste(photo.convert("RGB"), (left, top))
                left += photo.width
                heights.append(photo.height)
        # The next row covers the ragged edge of this one.
        top += min(heights)
    return canvas


def write_large(photos: list[Path], seed: int, target: Path) -> None:
    """Writes a mosaic, at a quality that a binary search finds for a file size in `LARGE_BYTES`."""
    picture = mosaic(photos, seed)
    low, quality, high = 1, QUALITY, 100
    while True:
        encoded = io.BytesIO()
        picture.save(encoded, "JPEG", quality=quality, subsampling="4:2:0")
        size = encoded.tell()
        low, high = (quality + 1, high) if size < LARGE_BYTES.start else (low, quality - 1)
        if size in LARGE_BYTES or low > high:
            break
        quality = (low + high) // 2
    target.write_bytes(encoded.getvalue())


def write_coded(source: Path, options: dict[str, Any], target: Path) -> None:
    with Image.open(source) as photo:
        photo.convert("RGB").save(target, **options)


def write_flat(source: Path, seed: int, target: Path) -> None:
    """In turn: one colour, a small photo on white as in a catalogue, and a few lines on white."""
    rng = random.Random(seed)
    with Image.open(source) as photo:
        width, height = photo.size
        picture = Image.new("RGB", photo.size, "white")
        if seed % 3 == 0:
            picture.paste(tuple(rng.randbytes(3)), (0, 0, width, height))
        elif seed % 3 == 1:
            picture.paste(photo.convert("RGB").reduce(6), (width // 2, height // 2))
        else:
            points = [(rng.randrange(width), rng.randrange(height)) for _ in range(4)]
            ImageDraw.Draw(picture).line(points, fill="black")
    picture.save(target, "JPEG", quality=QUALITY, subsampling="4:2:0")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--input", type=Path, required=True, metavar="DIR", help="a folder of photos")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where the sets go")
    parser.add_argument("--large", type=int, default=32, metavar="N", help="large pictures (default: 32)")
    options = parser.parse_args()
    if options.out.resolve().is_relative_to(options.input.resolve()):
        parser.error("--out must be outside --input, or the sets would count as photos")
    photos = list_images(options.input)

    def output_path(name: str, key: Path | str) -> Path:
        target: Path = options.out / name / key
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    with ProcessPoolExecutor(len(cores())) as pool:
        jobs = [
            pool.submit(write_large, photos, seed, output_path("large", f"mosaic/{seed:03}.jpg"))
            for seed in range(options.large)
        ]
        for index, photo in enumerate(photos):
            key = photo.relative_to(options.input)
            for name, codings in CODINGS.items():
                extension, saving = codings[index % len(codings)]
                jobs.append(
                    pool.submit(write_coded, photo, saving, output_path(name, key.with_suffix(extension)))
                )
            if index % ONE_IN:
                shutil.copyfile(photo, output_path("flat", key))
            else:
                jobs.append(pool.submit(write_flat, photo, index // ONE_IN, output_path("flat", key)))
        for job in jobs:
            job.result()

    for name in [*CODINGS, "flat"] + ["large"] * (options.large > 0):
        sizes = [path.stat().st_size for path in list_images(options.out / name)]
        print(f"{options.out / name}: {len(sizes)} files of {min(sizes):,} to {max(sizes):,} bytes")


if __name__ == "__main__":
    main()
