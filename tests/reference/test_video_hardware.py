"""NVIDIA's video decoders give exactly the CPU path's frames. src/pipeline/video_tests needs no GPU."""

import concurrent.futures
import hashlib
import shutil

import numpy as np
import pytest

from cameras import playing
from driver import failures, pipeline, rows, run_with_statistics
from encoding import H264, call, make_video
from videos import AV1, CODINGS, VP9, X264, X265, tagged, turn, video_pipeline

pytestmark = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs an NVIDIA GPU")

# The decoders take nothing much smaller. The height is not a whole number of blocks.
SIZE = (180, 320)
GRAIN = "-vf noise=alls=12:allf=t"
TEN_BITS = "-pix_fmt yuv420p10le"
GRADUAL = {name: options for name, options in CODINGS.items() if "intra-refresh" in name}
# Options and size.
VIDEOS = {
    **{
        name: (options, SIZE)
        for name, options in CODINGS.items()
        if not name.startswith(("av1", "mjpeg", "mpeg4")) and name not in GRADUAL
    },
    **{
        f"h264-{width}.mp4": (f"{X264} {GRAIN}", (height, width))
        for height, width in [(256, 340), (454, 256), (66, 98)]
    },
    **{
        f"hevc-{width}.mp4": (f"{X265} {GRAIN}", (height, width))
        for height, width in [(256, 340), (454, 256)]
    },
    **{
        f"vp9-{width}.webm": (f"{VP9} {GRAIN}", (height, width)) for height, width in [(256, 340), (454, 256)]
    },
    "h264-many-references.mp4": (f"{H264} {GRAIN} -x264-params ref=16:open-gop=1:keyint=20:slices=3", SIZE),
    "h264-baseline.mp4": (f"{H264} {GRAIN} -profile:v baseline -g 12", SIZE),
    "h264-full-range.mp4": (f"{X264} {tagged('bt709', 'bt709', 'pc')}", SIZE),
    "hevc-10-bit.mp4": (f"{X265} {GRAIN} {TEN_BITS}", SIZE),
    "hevc-12-bit.mp4": (f"{X265} {GRAIN} -pix_fmt yuv420p12le", SIZE),
    "hevc-layers.mp4": (f"{X265}:temporal-layers=1 {GRAIN}", SIZE),
    "vp9-10-bit.webm": (f"{VP9} {GRAIN} {TEN_BITS}", SIZE),
    "vp9-hidden-frames.webm": (f"{VP9} {GRAIN} -b:v 300k -crf -1 -auto-alt-ref 6 -lag-in-frames 25", SIZE),
}
SAMPLINGS = {
    "in order": {"sequence_length": 4},
    "overlapping": {"sequence_length": 5, "step": 3},
    "every frame shuffled": {"shuffle": True},
    "strided": {"sequence_length": 3, "stride": 7, "step": 4, "shuffle": True},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: make_video(folder / name, VIDEOS[name][0], size=VIDEOS[name][1]), VIDEOS))
    cut = ["-ss", 0.68, "-i", folder / "h264.mp4", "-t", 1, "-c", "copy"]
    call("ffmpeg", *cut, folder / "edit-list.mp4")
    turn(folder / "hevc-256.mp4", 90)
    return folder


def digests(path, *flags):
    """Each row's key, frame numbers and checksum; the keys of the failures; and the statistics."""
    batches, statistics = run_with_statistics(path, *flags)
    listed = [
        (key, row["frame"].tolist(), hashlib.sha256(row["image"]).digest()) for key, row in rows(batches)
    ]
    return listed, set(failures(batches)), statistics


def compare(path, device="cuda:0", decode="device"):
    """The statistics of a run on the device, after checking its rows against the CPU path's."""
    expected, expected_failures, _ = digests(path)
    actual, actual_failures, statistics = digests(path, "--device", device, "--set", f"decode={decode}")
    assert actual_failures == expected_failures
    assert [row[:2] for row in actual] == [row[:2] for row in expected]
    differing = {}
    for row, other in zip(actual, expected, strict=True):
        if row != other:
            differing.setdefault(row[0], []).append(row[1])
    assert not differing, {key: (len(frames), frames[:3]) for key, frames in differing.items()}
    return statistics


@pytest.mark.parametrize(
    ("sampling", "device"), [*((sampling, "cuda:0") for sampling in SAMPLINGS), ("strided", "opencl:0")]
)
def test_every_clip_is_decoded_on_the_card_with_the_bytes_of_the_cpu_path(folder, tmp_path, sampling, device):
    statistics = compare(video_pipeline(tmp_path, folder, SAMPLINGS[sampling]), device)
    assert statistics["cpu_reasons"] == {}
    assert statistics["decoded"]["device"] == statistics["samples"] > 0


def test_a_gradual_refresh_goes_to_the_card_once_its_keyframes_are_known_to_be_false(tmp_path):
    for name, options in GRADUAL.items():
        make_video(tmp_path / "videos" / name, options, size=SIZE)
    statistics = compare(video_pipeline(tmp_path, tmp_path / "videos", SAMPLINGS["strided"]))
    assert statistics["cpu_reasons"].keys() <= {"no clean keyframe"}
    assert statistics["decoded"]["device"] > statistics["decoded"]["cpu"]


def test_the_cores_help_under_auto(folder, tmp_path):
    source = {"sequence_length": 4, "clips": 16, "shuffle": True}
    path = video_pipeline(
        tmp_path, folder, source, [{"op": "random_resized_crop", "size": 64}], batch_size=32
    )
    statistics = compare(path, "auto", "auto")
    assert statistics["backend"] == "cuda"
    assert statistics["cpu_reasons"].keys() == {"idle cores"}
    assert statistics["decoded"]["device"] > 0


def test_the_decoders_keep_to_the_memory_limit(folder, tmp_path):
    source = {"sequence_length": 4, "clips": 4, "shuffle": True}
    ops = [{"op": "resize", "size": [64, 64]}]
    statistics = compare(
        video_pipeline(tmp_path, folder, source, ops, batch_size=32, limits={"memory": "512MiB"})
    )
    assert statistics["cpu_reasons"].keys() == {"device memory"}
    assert statistics["decoded"]["device"] > 0
    assert statistics["memory"]["device"] <= 512 << 20


def test_what_the_card_may_lack_has_the_same_bytes(tmp_path):
    odd = {
        "av1.mp4": (AV1, SIZE),
        "h264-10-bit.mp4": (f"{X264} {TEN_BITS}", SIZE),
        "h264-lossless.mp4": (f"{X264} {GRAIN} -qp 0", SIZE),
        "h264-cropped.mp4": (f"{X264}:crop-rect=64,6,2,4", SIZE),
        "h264-interlaced.mp4": (f"{X264}:tff=1", SIZE),
        "hevc-lossless.mp4": (f"{X265}:lossless=1 {GRAIN}", SIZE),
        "hevc-tiny.mp4": (X265, (64, 96)),
    }
    for name, (options, size) in odd.items():
        make_video(tmp_path / "videos" / name, options, size=size)
    statistics = compare(
        video_pipeline(tmp_path, tmp_path / "videos", {"sequence_length": 4, "shuffle": True})
    )
    assert {"interlaced", "unsupported codec", "unsupported size"} <= statistics["cpu_reasons"].keys()


def test_damage_that_the_card_finds_is_left_to_the_cpu(tmp_path):
    whole = make_video(tmp_path / "whole.mp4", f"{X265} {GRAIN}", 24, size=SIZE).read_bytes()
    (tmp_path / "videos").mkdir()
    for tenth in range(3, 9):
        at = len(whole) * tenth // 10
        (tmp_path / f"videos/{tenth}.mp4").write_bytes(whole[:at] + bytes(range(100, 130)) + whole[at + 30 :])
    path = video_pipeline(tmp_path, tmp_path / "videos", {"sequence_length": 24}, on_error="skip")
    assert compare(path)["cpu_reasons"].keys() == {"damaged"}


@pytest.mark.parametrize("name", ["h264_10bits.mp4", "h265_video.mp4", "nasa_13013.mp4"])
def test_real_videos_have_the_same_bytes(data, tmp_path, name):
    compare(video_pipeline(tmp_path, data / "video" / name, {"sequence_length": 3, "shuffle": True}))


@pytest.mark.parametrize("name", ["h264.ts", "h264-open-gop.ts", "hevc-open-gop.ts"])
def test_a_camera_is_decoded_on_the_card_after_its_first_frame(folder, tmp_path, name):
    with playing((folder / name).read_bytes()) as url:
        path = pipeline(tmp_path, url, source={"kind": "stream"})
        runs = [
            run_with_statistics(path, "--max-batches", 60, "--device", device) for device in ("cpu", "cuda:0")
        ]
    expected, actual = (np.concatenate([batch.tensors["image"] for batch in batches]) for batches, _ in runs)
    assert np.array_equal(actual, expected)
    assert runs[1][1]["cpu_reasons"].keys() == {"start of a stream"}
    assert runs[1][1]["decoded"]["device"] >= 59
