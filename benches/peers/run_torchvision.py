"""Times torchvision's transforms behind a DataLoader on the workload. compare.py starts it."""

import itertools
import random
from collections.abc import Iterator
from pathlib import Path

import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

from images import list_images
from workload import AREA, EVAL_SHORTER_SIDE, MEAN, SIZE, STD, Workload, cores, measure, peer_arguments


class Photos(Dataset[torch.Tensor]):
    """Works on u8 tensors, which torch resizes with vector code, and so faster than Pillow does."""

    def __init__(self, workload: Workload) -> None:
        self.files = list_images(Path(workload.input))
        if workload.train:
            steps = [v2.RandomResizedCrop(SIZE, scale=AREA, antialias=True), v2.RandomHorizontalFlip()]
        else:
            steps = [v2.Resize(EVAL_SHORTER_SIDE, antialias=True), v2.CenterCrop(SIZE)]
        # With a GPU, bytes cross the bus and are normalised there.
        self.transform = v2.Compose(steps if workload.gpu else [*steps, Normalize("cpu")])

    def __getitem__(self, index: int) -> torch.Tensor:
        image = decode_image(str(self.files[index]), mode=ImageReadMode.RGB, apply_exif_orientation=True)
        result: torch.Tensor = self.transform(image)
        return result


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
    workload, _ = peer_arguments()
    photos, workers = Photos(workload), len(cores())
    order = endless_order(len(photos.files), workload.train)
    batches = iter(
        DataLoader(photos, workload.batch_size, sampler=order, num_workers=workers, pin_memory=workload.gpu)
    )
    normalize = Normalize("cuda") if workload.gpu else None

    def next_batch() -> None:
        batch = next(batches)
        if normalize:
            normalize(batch.cuda(non_blocking=True)).half()
            torch.cuda.synchronize()

    # Each worker makes a whole batch, so they all finish at about the same time.
    measure(workload, next_batch, burst=workers)


if __name__ == "__main__":
    main()
