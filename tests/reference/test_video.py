"""Clips have exactly the frames of FFmpeg's sequential decode, in every codec, container and order."""

import functools
import re

import numpy as np
import pytest

from driver import failures, feedmill, rows, run, run_everywhere
from encoding import RATE, make_video
from films import listed, shown
from videos import (
    CODINGS,
    EDITED,
    FIRST_KEPT,
    NEAREST_CHROMA,
    UNTIMED,
    colour_error,
    decode,
    make_codings,
    video_pipeline,
)

NAMES = [*CODINGS, EDITED]
SAMPLINGS = {
    "in order": {"sequence_length": 4},
    "every frame shuffled": {"sequence_length": 1, "shuffle": True},
    "overlapping": {"sequence_length": 5, "step": 3},
    "strided": {"sequence_length": 3, "stride": 7, "step": 4, "shuffle": True},
    "far apart": {"sequence_length": 2, "step": 29},
    "slower": {"sequence_length": 3, "fps": 7, "step": 2, "shuffle": True},
    "faster": {"sequence_length": 6, "fps": 40, "stride": 2},
    "even": {"sequence_length": 4, "stride": 2, "clips": 4, "placement": "even"},
    "random": {"sequence_length": 4, "stride": 2, "clips": 5, "shuffle": True},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_codings(tmp_path_factory.mktemp("codings"))


@pytest.fixture(scope="module")
def results(folder, tmp_path_factory):
    """Gives a sampling's batches of all the videos. Each runs when it is first needed."""

    @functools.cache
    def of(sampling):
        scratch = tmp_path_factory.mktemp("run")
        path = video_pipeline(scratch, folder, SAMPLINGS[sampling], batch_size=32, on_error="skip")
        return run_everywhere(path) if sampling == "random" else run(path)

    return of


def assert_the_clips_are_those_asked_for(clips, reference, source):
    if "clips" in source and source.get("placement") != "even":
        possible = reference.clips(**source | {"clips": None, "step": 1})
        assert len(clips) == source["clips"]
        assert all(clip in possible for clip in clips), clips
    else:
        assert (sorted(clips) if source.get("shuffle") else clips) == reference.clips(**source), source


@pytest.mark.parametrize("name", NAMES)
def test_clips_have_the_frames_and_times_of_a_sequential_decode(folder, results, name):
    reference, first = decode(folder / name), FIRST_KEPT * (name == EDITED)
    assert shown(reference.pictures) == list(range(first, 60))
    whole = {}
    for sampling, source in SAMPLINGS.items():
        assert failures(results(sampling)).get(name) is None, sampling
        own = [row for key, row in rows(results(sampling)) if key == name]
        assert_the_clips_are_those_asked_for([row["frame"].tolist() for row in own], reference, source)
        frames, times, pictures = (
            np.concatenate([row[part] for row in own]) for part in ("frame", "timestamp", "image")
        )
        assert shown(pictures) == (first + frames).tolist(), sampling
        assert colour_error(pictures, reference.pictures[frames]).max() < 2, sampling
        if name in UNTIMED:
            np.testing.assert_allclose(times - times[0], (frames - frames[0]) / RATE, atol=1e-4, rtol=0)
        else:
            np.testing.assert_allclose(times, reference.times[frames], atol=1e-6, rtol=0)
        # A frame that was decoded from the wrong references is often only slightly off.
        for frame, picture in zip(frames, pictures, strict=True):
            assert np.array_equal(whole.setdefault(frame, picture), picture), f"{sampling}: frame {frame}"


@pytest.mark.parametrize(
    "name", ["h264-one-keyframe.mp4", "h264-open-gop.mkv", "h264-long-runs.mp4", "hevc.mp4", "vp9.webm"]
)
@pytest.mark.parametrize("step", [5, 2, 1], ids=["adjoining", "overlapping", "sliding"])
def test_consecutive_clips_decode_no_frame_twice(folder, tmp_path, name, step):
    path = video_pipeline(tmp_path, folder / name, {"sequence_length": 5, "step": step}, batch_size=3)
    log = feedmill("run", path, "--threads", 4, env={"FEEDMILL_LOG": "trace"}).stderr
    packets = re.findall(r"decoding packet=(\d+)", log)
    assert 59 <= len(packets) == len(set(packets))


@pytest.mark.parametrize("name", ["h263.avi", "h263.mkv", "h263p.avi", "h263.3gp"])
def test_h263_gives_the_same_frames_in_any_order(tmp_path, name):
    video = make_video(tmp_path / name, f"-c:v {name.split('.')[0]} -q:v 2 -g 12", size=(96, 128))
    given = [row for _, row in rows(run(video_pipeline(tmp_path, video, {"shuffle": True})))]
    pictures = np.stack([row["image"] for row in sorted(given, key=lambda row: int(row["frame"]))])
    assert shown(pictures) == list(range(60))


def test_the_bytes_do_not_depend_on_the_threads(folder, tmp_path):
    source = {"sequence_length": 6, "step": 17, "shuffle": True}
    path = video_pipeline(tmp_path, folder, source, batch_size=16)
    expected = run(path, "--threads", 1)
    for threads in (2, 7):
        for one, other in zip(expected, run(path, "--threads", threads), strict=True):
            assert one.keys == other.keys
            assert all(np.array_equal(tensor, other.tensors[name]) for name, tensor in one.tensors.items())


@pytest.mark.parametrize("name", ["h264_10bits.mp4", "h265_video.mp4", "nasa_13013.mp4"])
def test_real_videos_give_ffmpegs_frames_in_any_order(data, tmp_path, name):
    file = data / "video" / name
    reference, nearest = decode.__wrapped__(file), decode.__wrapped__(file, NEAREST_CHROMA)
    batches = run(video_pipeline(tmp_path, file, batch_size=16))
    assert listed(batches) == [(name, frame) for frame in range(len(reference.times))]
    for batch in batches:
        frames, pictures = batch.tensors["frame"], batch.tensors["image"]
        np.testing.assert_allclose(batch.tensors["timestamp"], reference.times[frames], atol=1e-6, rtol=0)
        assert colour_error(pictures, reference.pictures[frames]).max() < 2
        # With the same chroma filter only rounding is left, which tells a frame from its neighbours.
        assert np.abs(pictures.astype(np.int16) - nearest.pictures[frames]).max() <= 2
    whole = np.concatenate([batch.tensors["image"] for batch in batches])
    for source, runner in [
        ({"sequence_length": 3, "stride": 2, "step": len(whole) // 10, "shuffle": True}, run),
        ({"sequence_length": 4, "fps": 6, "clips": 3, "placement": "even"}, run_everywhere),
    ]:
        batches = runner(video_pipeline(tmp_path, file, source, batch_size=3))
        assert_the_clips_are_those_asked_for([clip for _, clip in listed(batches)], reference, source)
        assert all(np.array_equal(row["image"], whole[row["frame"]]) for _, row in rows(batches))
