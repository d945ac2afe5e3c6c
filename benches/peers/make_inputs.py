"""Makes three more benchmark sets from a folder of photos.

large/        distinct 12-megapixel 4:2:0 JPEGs, of the file size that a phone gives
progressive/  the photos, with every tenth saved again as a progressive JPEG
flat/         the photos, with every tenth replaced by a flat or nearly flat picture
"""

import argparse
import io
import random
import shutil
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from PIL import Image, ImageDraw, JpegImagePlugin

from images import list_images
from workload import cores

LARGE_SIZE = (4000, 3000)
LARGE_BYTES = range(3_000_000, 4_000_000)
QUALITY = 90
ONE_IN = 10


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


def write_progressive(source: Path, _seed: int, target: Path) -> None:
    with Image.open(source) as photo:
        # With its own tables and sampling, only the coding changes.
        if isinstance(photo, JpegImagePlugin.JpegImageFile) and photo.format == "JPEG":
            photo.save(target, "JPEG", progressive=True, quality="keep")
        else:
            photo.convert("RGB").save(target, "JPEG", progressive=True, quality=QUALITY)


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


REPLACEMENTS: dict[str, Callable[[Path, int, Path], None]] = {
    "progressive": write_progressive,
    "flat": write_flat,
}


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
        for name, replace in REPLACEMENTS.items():
            for index, photo in enumerate(photos):
                target = output_path(name, photo.relative_to(options.input))
                if index % ONE_IN:
                    shutil.copyfile(photo, target)
                else:
                    jobs.append(pool.submit(replace, photo, index // ONE_IN, target))
        for job in jobs:
            job.result()

    for name in ["large"] * (options.large > 0) + list(REPLACEMENTS):
        sizes = [path.stat().st_size for path in list_images(options.out / name)]
        print(f"{options.out / name}: {len(sizes)} files of {min(sizes):,} to {max(sizes):,} bytes")


if __name__ == "__main__":
    main()
