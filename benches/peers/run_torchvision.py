"""Times torchvision's transforms behind a DataLoader on the workload. compare.py starts it."""

import itertools
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageFilter, ImageOps
from torch.utils.data import DataLoader, Dataset
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

import workload as recipe
from images import list_images
from workload import AREA, EVAL_SHORTER_SIDE, MEAN, SIZE, STD, Workload, measure, peer_arguments


def pillow_blur(image: Image.Image) -> Image.Image:
    """Three box filters that come close to a Gaussian. torchvision's own blur is slow: not separable."""
    return image.filter(ImageFilter.GaussianBlur(random.uniform(*recipe.BLUR_SIGMA)))


def transforms(name: str, pillow: bool) -> list[Callable[[Any], Any]]:
    """The transforms from a decoded picture to a u8 tensor."""
    if name == "eval":
        return [v2.Resize(EVAL_SHORTER_SIDE, antialias=True), v2.CenterCrop(SIZE)]
    crop = [v2.RandomResizedCrop(SIZE, scale=AREA, antialias=True), v2.RandomHorizontalFlip()]
    to_tensor = [v2.PILToTensor()] if pillow else []
    if name == "randaugment":
        bilinear = v2.InterpolationMode.BILINEAR
        policy = v2.RandAugment(recipe.NUM_OPS, recipe.MAGNITUDE, recipe.MAGNITUDE_BINS, bilinear)
        erase = v2.RandomErasing(recipe.ERASE_P, recipe.ERASE_AREA, recipe.ERASE_RATIO, inplace=True)
        return [*crop, policy, *to_tensor, erase]
    if name == "simclr":
        jitter = v2.ColorJitter(recipe.JITTER, recipe.JITTER, recipe.JITTER, recipe.JITTER_HUE)
        blur = pillow_blur if pillow else v2.GaussianBlur(recipe.BLUR_KERNEL, recipe.BLUR_SIGMA)
        return [
            *crop,
            v2.RandomApply([jitter], recipe.JITTER_P),
            v2.RandomGrayscale(recipe.GRAYSCALE_P),
            v2.RandomApply([blur], recipe.BLUR_P),
            *to_tensor,
        ]
    return crop


class Photos(Dataset[list[torch.Tensor]]):
    """Gives the views of each photo, from one decode.

    The variant `tensor` works on u8 tensors, which torch resizes with vector code, and so faster than Pillow
    does. The variant `pillow` works on Pillow's images, which are faster to warp, recolour and blur.
    """

    def __init__(self, workload: Workload, variant: str) -> None:
        self.files = list_images(Path(workload.input))
        self.pillow = variant == "pillow"
        self.views = recipe.VIEWS if workload.name == "simclr" else 1
        # With a GPU, bytes cross the bus and are normalised there.
        finish = [] if workload.gpu else [Normalize("cpu")]
        self.transform = v2.Compose([*transforms(workload.name, self.pillow), *finish])

    def decode(self, path: Path) -> object:
        if not self.pillow:
            return decode_image(str(path), mode=ImageReadMode.RGB, apply_exif_orientation=True)
        with Image.open(path) as image:
            ImageOps.exif_transpose(image, in_place=True)
            return image.convert("RGB")

    def __getitem__(self, index: int) -> list[torch.Tensor]:
        image = self.decode(self.files[index])
        return [self.transform(image) for _ in range(self.views)]


class Normalize:
    """From bytes to normalised f32, in one multiplication and one addition."""

    def __init__(self, device: str) -> None:
        mean, std = (torch.tensor(values, device=device).view(3, 1, 1) for values in (MEAN, STD))
        self.multiplier, self.offset = 1 / (255 * std), -mean / std

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        return pixels.contiguous().float().mul_(self.multiplier).add_(self.offset)


def endless_order(count: int, shuffle: bool) -> Iterator[int]:
    """One epoch without end, so that every batch is full and the workers never drain."""
    for _ in itertools.count():
        yield from random.sample(range(count), count) if shuffle else range(count)


def main() -> None:
    workload, settings = peer_arguments()
    photos = Photos(workload, settings.get("variant", "tensor"))
    workers = settings["workers"]
    order = endless_order(len(photos.files), workload.train)
    batches = iter(
        DataLoader(photos, workload.batch_size, sampler=order, num_workers=workers, pin_memory=workload.gpu)
    )
    normalize = Normalize("cuda") if workload.gpu else None

    def next_batch() -> None:
        views = next(batches)
        if normalize:
            for view in views:
                normalize(view.cuda(non_blocking=True)).half()
            torch.cuda.synchronize()

    # Each worker makes a whole batch, so they all finish at about the same time.
    measure(workload, next_batch, burst=workers)


if __name__ == "__main__":
    main()
