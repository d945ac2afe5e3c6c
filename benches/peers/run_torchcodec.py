"""Times torchcodec behind a DataLoader on random clips. video.py starts it."""

import random
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset
from torchcodec.decoders import VideoDecoder
from torchcodec.transforms import Resize
from torchvision.transforms.v2 import functional

from run_torchvision import Normalize, endless_order
from workload import CLIP_FRAMES, SIZE, Workload, measure, peer_arguments


class Clips(Dataset[torch.Tensor]):
    """Gives one random clip of each video.

    With `seek` as `exact` the decoder first scans the file, and with `approximate` it trusts the header. With
    `resize` as `decoder` FFmpeg resizes each frame, and with `torch` torchvision resizes the clip's bytes.
    """

    def __init__(self, workload: Workload, settings: dict[str, Any]) -> None:
        self.files = sorted(Path(workload.input).glob("*.mp4"))
        self.seek = settings["seek"]
        self.stride = settings["stride"]
        self.resizes_in_decoder = settings["resize"] == "decoder"
        self.normalize = Normalize("cpu")

    def __getitem__(self, index: int) -> torch.Tensor:
        transforms = [Resize((SIZE, SIZE))] if self.resizes_in_decoder else None
        decoder = VideoDecoder(self.files[index], seek_mode=self.seek, transforms=transforms)
        span = (CLIP_FRAMES - 1) * self.stride + 1
        start = random.randint(0, len(decoder) - span)
        frames = decoder.get_frames_in_range(start, start + span, self.stride).data
        if not self.resizes_in_decoder:
            frames = functional.resize(frames, [SIZE, SIZE], antialias=True)
        return self.normalize(frames)


def main() -> None:
    workload, settings = peer_arguments()
    clips = Clips(workload, settings)
    workers = settings["workers"]
    order = endless_order(len(clips.files), shuffle=True)
    batches = iter(DataLoader(clips, workload.batch_size, sampler=order, num_workers=workers))

    def next_batch() -> None:
        assert next(batches).shape == (workload.batch_size, CLIP_FRAMES, 3, SIZE, SIZE)

    measure(workload, next_batch, burst=workers)


if __name__ == "__main__":
    main()
