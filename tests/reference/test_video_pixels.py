"""A video's range, matrix, depth, chroma layout, size and rotation, against FFmpeg's conversion."""

import numpy as np
import pytest
from PIL import Image

from branches import HORIZONTAL_FLIP, as_branches, crop, resize, torchvision
from compare import assert_close
from driver import PIXELS, failures, rows, run_everywhere
from encoding import H264, call, make_video
from films import shown
from videos import FORMATS, ODD, VP9, colour_error, decode, turn, video_pipeline

TURNS = [90, 180, 270]
TURNED = {"even": (H264, (64, 96)), "odd": (VP9, ODD)}
CHAINS = {
    "cropped": [crop(3, 5, 21, 17)],
    "mirrored": [crop(8, 2, 30, 33), HORIZONTAL_FLIP],
    "resized": [crop(1, 7, 40, 31), resize([19, 50])],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    for name, (options, size) in FORMATS.items():
        make_video(folder / name, options, 2, size, first=5)
    for name, (options, size) in TURNED.items():
        for degrees in TURNS:
            turn(make_video(folder / f"{name}-{degrees}.mp4", options, 2, size, first=5), degrees)
    return folder


def clips_of(scratch, folder, ops=(), outputs=None):
    path = video_pipeline(scratch, folder, {"sequence_length": 2}, ops, outputs, on_error="skip")
    batches = run_everywhere(path)
    return dict(rows(batches)), failures(batches)


@pytest.fixture(scope="module")
def results(folder, tmp_path_factory):
    """By name, each video's only clip, and the failures."""
    return clips_of(tmp_path_factory.mktemp("run"), folder, outputs={"image": PIXELS | {"transform": True}})


@pytest.mark.parametrize("name", FORMATS)
def test_colours_are_ffmpegs_on_every_route(folder, results, name):
    clips, failed = results
    assert failed.get(name) is None
    assert shown(clips[name]["image"]) == [5, 6]
    assert colour_error(clips[name]["image"], decode(folder / name).pictures).max() < 2


@pytest.mark.parametrize("size", [(45, 75), (5, 3), (1, 1)], ids=str)
def test_each_pixel_of_an_odd_size_follows_bt601_with_the_nearest_chroma(tmp_path, size):
    (height, width), random = size, np.random.default_rng(0)
    luma = random.integers(0, 256, (2, height, width), np.uint8)
    chroma = random.integers(0, 256, (2, 2, (height + 1) // 2, (width + 1) // 2), np.uint8)
    planes = b"".join(part.tobytes() for frame in zip(luma, chroma, strict=True) for part in frame)
    raw = f"-f rawvideo -pix_fmt yuv420p -s {width}x{height} -i - -c:v ffv1"
    call("ffmpeg", *raw.split(), tmp_path / "noise.mkv", input=planes)
    clips, _ = clips_of(tmp_path, tmp_path / "noise.mkv")
    y = (luma - 16.0) * 255 / 219
    u, v = (chroma.repeat(2, 2).repeat(2, 3)[..., :height, :width].swapaxes(0, 1) - 128.0) * 255 / 224
    expected = np.stack([y + 1.402 * v, y - 0.344136 * u - 0.714136 * v, y + 1.772 * u], -1).clip(0, 255)
    assert_close([(size, clips["noise.mkv"]["image"], expected)], 1)


@pytest.mark.parametrize("degrees", TURNS)
@pytest.mark.parametrize("name", TURNED)
def test_a_turned_video_comes_upright(folder, results, name, degrees):
    clip = results[0][f"{name}-{degrees}.mp4"]
    assert shown(np.rot90(clip["image"], degrees // 90, axes=(1, 2))) == [5, 6]
    assert colour_error(clip["image"], decode(folder / f"{name}-{degrees}.mp4").pictures).max() < 2
    assert np.array_equal(clip["image.transform"], [np.eye(3)] * 2)


@pytest.mark.parametrize("chain", CHAINS)
def test_a_crop_shows_the_same_pixels_as_the_whole_frame(folder, results, tmp_path, chain):
    """Each chain runs alone, so that only its region has to be converted."""
    clips, failed = clips_of(tmp_path, folder, *as_branches({"image": CHAINS[chain]}))
    assert failed == {}
    pairs = (
        (name, picture, torchvision(Image.fromarray(whole), CHAINS[chain]))
        for name, clip in clips.items()
        for picture, whole in zip(clip["image"], results[0][name]["image"], strict=True)
    )
    assert_close(pairs, 1 if chain == "resized" else 0)
