"""Times NVIDIA DALI on the workload. compare.py starts it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from dali_recipes import GraphOptions, dali, fn, randaugment, simclr, types
from images import list_images
from workload import AREA, AUGMENTED, EVAL_SHORTER_SIDE, MEAN, SIZE, STD, Workload, measure, peer_arguments

PREFETCH = 4
HEADERS_FOR_HINTS = 1000
# Independent branches run at the same time, on streams of their own.
FULL_CONCURRENCY = {
    "concurrency": dali.pipeline.OperatorConcurrency.FULL,
    "stream_policy": dali.pipeline.StreamPolicy.PER_OPERATOR,
}


@dataclass(frozen=True)
class DaliSettings:
    """One choice of DALI's settings."""

    threads: int
    # How files are read: "mmap" or "plain".
    read: str
    # The hardware decoder's share. None decodes on the CPU.
    load: float | None = None
    variant: str = "documented"
    region: str = "whole"
    concurrency: str = "backend"
    # For a training loop: channels come last, and labels go to the GPU too.
    trains: bool = False


def decoder_options(files: list[Path], settings: DaliSettings) -> dict[str, object]:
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


def views(encoded: Any, workload: Workload, settings: DaliSettings, options: GraphOptions) -> list[Any]:
    """The normalised views of each picture."""
    if workload.name == "simclr":
        results = simclr(encoded, options, settings.variant, settings.region)
    else:
        crops = options.to_device(decode_region(encoded, workload.train, options.decoder))
        if workload.name == "randaugment":
            results = [randaugment(crops, options, settings.variant)]
        else:
            results = [fn.resize(crops, **options.resize)]
    # Here the flip is free, but RandAugment must come after it.
    flip = workload.name in ("train", "simclr")
    return [
        fn.crop_mirror_normalize(
            images,
            dtype={"f16": types.FLOAT16, "f32": types.FLOAT}[workload.dtype],
            output_layout="HWC" if settings.trains else "CHW",
            mean=[255 * value for value in MEAN],
            std=[255 * value for value in STD],
            mirror=fn.random.coin_flip(probability=0.5) if flip else 0,
        )
        for images in results
    ]


def build(workload: Workload, settings: DaliSettings) -> Any:
    """DALI's pipeline for the workload."""
    files = list_images(Path(workload.input))
    resize = {
        "size": [SIZE, SIZE],
        "interp_type": types.INTERP_LINEAR,
        "antialias": True,
        "minibatch_size": workload.batch_size,
    }
    options = GraphOptions(workload.gpu, decoder_options(files, settings), resize)

    def graph() -> tuple[Any, ...]:
        encoded, labels = fn.readers.file(
            files=[str(path) for path in files],
            shuffle_after_epoch=workload.train,
            dont_use_mmap=settings.read == "plain",
            prefetch_queue_depth=PREFETCH,
        )
        images = views(encoded, workload, settings, options)
        return *images, labels.gpu() if settings.trains and workload.gpu else labels

    return dali.pipeline_def(graph, enable_conditionals=workload.name in AUGMENTED)(
        batch_size=workload.batch_size,
        num_threads=settings.threads,
        device_id=0 if workload.gpu else None,
        prefetch_queue_depth=PREFETCH,
        seed=0,
        **(FULL_CONCURRENCY if settings.concurrency == "full" else {}),
    )


def main() -> None:
    workload, settings = peer_arguments()
    # Given no stream, `run` returns once the device has finished the batch.
    measure(workload, build(workload, DaliSettings(**settings)).run)


if __name__ == "__main__":
    main()
