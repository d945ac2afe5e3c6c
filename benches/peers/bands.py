"""Times TIFFs of 13 bands and 16 bits against a `DataLoader` with `tifffile` and the same recipe."""

import argparse
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import torch
from PIL import Image
from torchvision.transforms import v2

from feedmill.torch import Loader
from images import list_images
from rates import compare
from workload import cores

BANDS = 13
BATCH_SIZE = 32
# The side of the files and of the crops, and how tifffile writes them.
SETS: dict[str, tuple[int, int, dict[str, Any]]] = {
    "patches": (64, 64, {}),
    "scenes": (256, 224, {}),
    "deflate": (256, 224, {"compression": "zlib", "predictor": True}),
    "tiled": (512, 224, {"compression": "zlib", "predictor": True, "tile": (128, 128)}),
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--input", type=Path, required=True, metavar="DIR", help="photos, from which the scenes are made")
    add("--files", type=int, default=256, help="the scenes of each set (default: 256)")
    add("--seconds", type=float, default=3, help="the timed part of each run (default: 3)")
    add("--rounds", type=int, default=3, help="in which the systems take turns (default: 3)")
    add("--sets", nargs="+", choices=SETS, default=list(SETS), help="default: all")
    return parser.parse_args()


def write_scenes(
    options: argparse.Namespace, folder: Path, side: int, keywords: dict[str, Any]
) -> list[Path]:
    """Each band mixes a photo's colours, with some noise, in the range of Sentinel-2's reflectances."""
    generator = np.random.default_rng(0)
    photos = list_images(options.input)
    paths = [folder / f"{number}.tif" for number in range(options.files)]
    for number, path in enumerate(paths):
        colours = np.asarray(Image.open(photos[number % len(photos)]).convert("RGB").resize((side, side)))
        scene = colours @ generator.uniform(0, 10, (3, BANDS)) + generator.uniform(0, 20, (side, side, BANDS))
        tifffile.imwrite(
            path, scene.astype(np.uint16), photometric="minisblack", planarconfig="contig", **keywords
        )
    return paths


def recipe(side: int) -> v2.Compose:
    """The crop comes before the conversion to floats, which is the faster order for torchvision."""
    return v2.Compose(
        [
            v2.RandomResizedCrop(side, scale=(0.5, 1)),
            v2.RandomHorizontalFlip(),
            v2.RandomVerticalFlip(),
            v2.ToDtype(torch.float32),
            v2.Normalize([1500] * BANDS, [1000] * BANDS),
        ]
    )


class Scenes(torch.utils.data.Dataset[tuple[torch.Tensor, int]]):
    def __init__(self, paths: list[Path], transform: v2.Compose) -> None:
        self.paths = paths
        self.transform = transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(torch.from_numpy(tifffile.imread(self.paths[index])).permute(2, 0, 1)), 0


def time_set(options: argparse.Namespace, folder: Path, name: str) -> None:
    side, crop, keywords = SETS[name]
    # An epoch of many passes keeps the pause between epochs out of both rates.
    repeats = 100
    paths = write_scenes(options, folder, side, keywords)

    def ours() -> Iterable[Any]:
        source = {"kind": "folder", "path": folder, "repeats": repeats}
        return Loader(source=source, transform=recipe(crop), batch_size=BATCH_SIZE, shuffle=True)

    def theirs() -> Iterable[Any]:
        return torch.utils.data.DataLoader(
            Scenes(paths * repeats, recipe(crop)),
            batch_size=BATCH_SIZE,
            shuffle=True,
            num_workers=len(cores()),
            pin_memory=torch.cuda.is_available(),
        )

    print(name, end=": ")
    compare({"feedmill": ours, "DataLoader": theirs}, options)


if __name__ == "__main__":
    arguments = parse_options()
    print(f"{len(cores())} cores, {torch.cuda.get_device_name() if torch.cuda.is_available() else 'no GPU'}")
    for set_name in arguments.sets:
        with tempfile.TemporaryDirectory() as scratch:
            time_set(arguments, Path(scratch), set_name)
