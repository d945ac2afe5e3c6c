"""Times NVIDIA DALI on the work of pipelines/segmentation.toml. masks.py starts it."""

from pathlib import Path
from typing import Any

from dali_recipes import dali, fn, types
from workload import MEAN, STD, Workload, measure, peer_arguments

# These repeat the pipeline file.
SHORTER_SIDE = (260, 1040)
CROP = 480
JITTER = 0.2
MASK_FILL = 255


def dali_graph(workload: Workload, masks: str) -> tuple[Any, Any]:
    folder = Path(workload.input)
    device = "mixed" if workload.gpu else "cpu"
    order = {"shuffle_after_epoch": True, "seed": 1}
    if masks == "png":
        names = [path.stem for path in sorted((folder / "images").iterdir())]
        encoded, _ = fn.readers.file(files=[f"{folder}/images/{name}.jpg" for name in names], **order)
        files, _ = fn.readers.file(files=[f"{folder}/masks/{name}.png" for name in names], **order)
        classes = fn.decoders.image(files, device=device, output_type=types.GRAY)
    else:
        paths = {"file_root": f"{folder}/images", "annotations_file": f"{folder}/instances.json"}
        encoded, _, _, classes = fn.readers.coco(pixelwise_masks=True, **paths, **order)
        classes = fn.cast(classes.gpu() if workload.gpu else classes, dtype=types.UINT8)
    side = fn.random.uniform(range=SHORTER_SIDE)
    images = fn.resize(fn.decoders.image(encoded, device=device), resize_shorter=side)
    classes = fn.resize(classes, resize_shorter=side, interp_type=types.INTERP_NN, antialias=False)
    window = {f"crop_pos_{axis}": fn.random.uniform(range=(0, 1)) for axis in "xy"}
    window |= {"crop": (CROP, CROP), "out_of_bounds_policy": "pad"}
    mirror = fn.random.coin_flip()
    factors = {
        name: fn.random.uniform(range=(1 - JITTER, 1 + JITTER))
        for name in ("brightness", "contrast", "saturation")
    }
    images = fn.crop_mirror_normalize(
        fn.color_twist(fn.crop(images, **window), **factors),
        dtype={"f16": types.FLOAT16, "f32": types.FLOAT}[workload.dtype],
        mean=[255 * value for value in MEAN],
        std=[255 * value for value in STD],
        mirror=mirror,
    )
    return images, fn.crop_mirror_normalize(
        classes, dtype=types.UINT8, mirror=mirror, fill_values=MASK_FILL, **window
    )


def main() -> None:
    workload, settings = peer_arguments()
    pipeline = dali.pipeline_def(dali_graph)(
        workload,
        settings["masks"],
        batch_size=workload.batch_size,
        num_threads=settings["threads"],
        device_id=0 if workload.gpu else None,
        prefetch_queue_depth=4,
    )
    measure(workload, pipeline.run)


if __name__ == "__main__":
    main()
