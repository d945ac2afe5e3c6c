"""Times NVIDIA DALI on the workload. compare.py starts it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nvidia.dali
from PIL import Image

from images import list_images
from workload import AREA, EVAL_SHORTER_SIDE, MEAN, SIZE, STD, Workload, measure, peer_arguments

# DALI has type stubs for only a part of what is used here.
dali: Any = nvidia.dali
fn, types = dali.fn, dali.types

PREFETCH = 4
HEADERS_FOR_HINTS = 1000


@dataclass(frozen=True)
class Settings:
    threads: int
    read: str
    # The hardware decoder's share. None decodes on the CPU.
    load: float | None = None


def decoder_options(files: list[Path], settings: Settings) -> dict[str, object]:
    if settings.load is None:
        return {"device": "cpu"}
    sizes = []
    for path in files[:HEADERS_FOR_HINTS]:
        with Image.open(path) as image:
            sizes.append(image.size)
    return {
        "device": "mixed",
        "hw_decoder_load": settings.load,
        "preallocate_width_hint": max(width for width, _ in sizes),
        "preallocate_height_hint": max(height for _, height in sizes),
    }


def decode_region(encoded: Any, train: bool, options: dict[str, object]) -> Any:
    """Decodes only the part of each picture that is scaled to the output."""
    if train:
        return fn.decoders.image_random_crop(encoded, random_area=list(AREA), **options)
    shape = fn.peek_image_shape(encoded, dtype=types.FLOAT)
    side = dali.math.min(shape[0], shape[1]) * (SIZE / EVAL_SHORTER_SIDE)
    return fn.decoders.image_crop(encoded, crop_h=side, crop_w=side, **options)


def build(workload: Workload, settings: Settings) -> Any:
    files = list_images(Path(workload.input))
    pipeline = dali.Pipeline(
        batch_size=workload.batch_size,
        num_threads=settings.threads,
        device_id=0 if workload.gpu else None,
        prefetch_queue_depth=PREFETCH,
        seed=0,
    )
    with pipeline:
        encoded, labels = fn.readers.file(
            files=[str(path) for path in files],
            shuffle_after_epoch=workload.train,
            dont_use_mmap=settings.read == "plain",
            prefetch_queue_depth=PREFETCH,
        )
        images = decode_region(encoded, workload.train, decoder_options(files, settings))
        images = fn.resize(
            images.gpu() if workload.gpu else images,
            size=[SIZE, SIZE],
            interp_type=types.INTERP_LINEAR,
            antialias=True,
            minibatch_size=workload.batch_size,
        )
        images = fn.crop_mirror_normalize(
            images,
            dtype={"f16": types.FLOAT16, "f32": types.FLOAT}[workload.dtype],
            output_layout="CHW",
            mean=[255 * value for value in MEAN],
            std=[255 * value for value in STD],
            mirror=fn.random.coin_flip(probability=0.5) if workload.train else 0,
        )
        pipeline.set_outputs(images, labels)
    return pipeline


def main() -> None:
    workload, settings = peer_arguments()
    # Given no stream, `run` returns once the device has finished the batch.
    measure(workload, build(workload, Settings(**settings)).run)


if __name__ == "__main__":
    main()
