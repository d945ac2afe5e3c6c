"""Times one of NVIDIA DALI's hardware readers of video on random clips. video.py starts it."""

from pathlib import Path
from typing import Any

from dali_recipes import dali, fn, types
from workload import CLIP_FRAMES, MEAN, SIZE, STD, VIDEO_FRAMES, Workload, measure, peer_arguments


def read_clips(workload: Workload, reader: str, stride: int) -> Any:
    files = sorted(map(str, Path(workload.input).glob("*.mp4")))
    clips = {"sequence_length": CLIP_FRAMES, "stride": stride}
    order = {"random_shuffle": True, "initial_fill": 16}
    if reader == "decoders.video":
        encoded, _ = fn.readers.file(files=files, **order)
        start = fn.random.uniform(range=[0, VIDEO_FRAMES - CLIP_FRAMES * stride], dtype=types.INT32)
        return fn.decoders.video(encoded, device="mixed", start_frame=start, **clips)
    readers = fn.readers if reader == "readers.video" else fn.experimental.readers
    return readers.video(device="gpu", filenames=files, step=1, **clips, **order)


def dali_graph(workload: Workload, reader: str, stride: int) -> Any:
    return fn.crop_mirror_normalize(
        fn.resize(read_clips(workload, reader, stride), size=[SIZE, SIZE]),
        dtype=types.FLOAT16,
        output_layout="FCHW",
        mean=[255 * value for value in MEAN],
        std=[255 * value for value in STD],
    )


def main() -> None:
    workload, settings = peer_arguments()
    pipeline = dali.pipeline_def(dali_graph)(
        workload,
        settings["reader"],
        settings["stride"],
        batch_size=workload.batch_size,
        num_threads=settings["threads"],
        device_id=0,
        seed=1,
    )
    measure(workload, pipeline.run)


if __name__ == "__main__":
    main()
