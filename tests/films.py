"""Frames that show their own number, and the formulas that say which frames a clip has."""

import math

import numpy as np
from PIL import Image

from driver import feedmill, pipeline, rows
from pictures import save_all

BITS = 12


def numbered(number, height=64, width=96):
    """Strong, smooth colours that drift, under a band that spells `number` in black and white."""
    y, x = np.mgrid[:height, :width][..., None]
    right, down = x * 96 / width + 2 * number, y * 64 / height - number
    waves = np.sin(right / [13, 17, 23] + down / [19, -11, 29] + [0, 2, 4])
    pixels = (128 + 110 * waves).astype(np.uint8)
    pixels[: height // 4] = 255 * (number >> (x * BITS // width) & 1)[: height // 4]
    return pixels


def number_of(picture):
    """The number that a `numbered` picture shows, at any size."""
    height, width, _ = picture.shape
    centres = picture[height // 8, (2 * np.arange(BITS) + 1) * width // (2 * BITS)]
    return int((centres.mean(axis=1) > 128) @ (1 << np.arange(BITS)))


def shown(pictures):
    """The number of each picture, in lists that nest as the leading axes do."""
    return number_of(pictures) if pictures.ndim == 3 else [shown(part) for part in pictures]


def save_sequences(folder, lengths, suffix="png", size=(16, 24)):
    """A folder of frames for each key. Frame n of the i-th folder shows 100 i + n, and is named n + 1."""
    files = {
        f"{key}/{number + 1}.{suffix}": Image.fromarray(numbered(100 * at + number, *size))
        for at, (key, length) in enumerate(lengths.items())
        for number in range(length)
    }
    return save_all(folder, files)


def frames_pipeline(scratch, folder, ops=(), outputs=None, source=None, **settings):
    return pipeline(scratch, folder, ops, outputs, {"kind": "frames"} | (source or {}), **settings)


def refusal(path, *flags):
    """Why a run does not start, without the line that it quotes from the file, or the file's name."""
    lines = feedmill("run", path, *flags, status=2).stderr.splitlines()
    return "\n".join(line for line in lines if line.lstrip().startswith(("error:", "help:")))


def listed(batches):
    """Each row's key and frame numbers."""
    return [(key, row["frame"].tolist()) for key, row in rows(batches)]


def at_rate(times, duration, fps):
    """The real frame behind each frame of a video that is resampled to `fps`."""
    moments = times[0] + np.arange(math.ceil((duration - 0.001) * fps)) / fps + 0.001
    return (np.searchsorted(times, moments, "right") - 1).tolist()


def cut(frames, sequence_length=1, stride=1, step=None, clips=None, short="pad", last=None, **_):
    """The clips that a source with these keys makes of `frames`, if `clips` are placed evenly.

    Padding repeats the video's `last` frame, which a target rate may have left out of `frames`.
    """
    last_start = len(frames) - 1 - (sequence_length - 1) * stride
    if last_start < 0:
        starts = [0] * (clips or 1) * (short == "pad")
    elif clips is None:
        starts = range(0, last_start + 1, step or sequence_length * stride)
    elif clips == 1:
        starts = [last_start // 2]
    else:
        starts = [math.floor(at * last_start / (clips - 1) + 0.5) for at in range(clips)]
    padded = [*frames, *[frames[-1] if last is None else last] * sequence_length * stride]
    return [padded[start::stride][:sequence_length] for start in starts]
