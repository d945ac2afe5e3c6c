"""Which clips a video source gives: files, folders, lists, shards, checkpoints, mixes and zips."""

import shutil

import numpy as np
import pytest

from branches import op
from driver import PIXELS, ROOT, feedmill, rows, run, run_everywhere
from encoding import make_video
from films import cut, listed, refusal, save_sequences, shown
from remote import contents, output
from videos import X264, video_pipeline

# Frame n of the i-th video shows 100 i + n.
LENGTHS = {"jump/a.mp4": 30, "jump/deep/b.MKV": 13, "walk/c.mp4": 3, "walk/d e.mov": 41}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for at, (key, length) in enumerate(LENGTHS.items()):
        make_video(folder / key, X264, length, first=100 * at)
    for ignored in ("walk/notes.txt", "walk/.hidden.mp4"):
        (folder / ignored).write_text("no video")
    return folder


def assert_rows_show_their_frames(batches):
    for key, row in rows(batches):
        first = 100 * next(at for at, name in enumerate(LENGTHS) if key.endswith(name))
        assert shown(row["image"]) == (first + row["frame"]).tolist(), key


@pytest.mark.parametrize("short", ["pad", "drop"])
@pytest.mark.parametrize(
    "source",
    [
        {"sequence_length": 4},
        {"sequence_length": 5, "stride": 3, "step": 4},
        {"sequence_length": 4, "stride": 5, "clips": 3, "placement": "even"},
        {"sequence_length": 4, "clips": 1, "placement": "even"},
    ],
    ids=str,
)
def test_a_folder_gives_each_videos_clips_with_its_key_and_class(videos, tmp_path, source, short):
    batches = run(video_pipeline(tmp_path, videos, source | {"short": short}, batch_size=5))
    expected = [(key, clip) for key, n in LENGTHS.items() for clip in cut(range(n), **source, short=short)]
    assert listed(batches) == expected
    assert all(row["label"] == key.startswith("walk") for key, row in rows(batches))
    assert_rows_show_their_frames(batches)


def test_without_a_length_rows_are_single_frames(videos, tmp_path):
    [batch] = run_everywhere(video_pipeline(tmp_path, videos / "jump/a.mp4", {"step": 7}, batch_size=8))
    assert batch.keys == ["a.mp4"] * 5
    assert batch.tensors["label"].tolist() == [-1] * 5
    assert shown(batch.tensors["image"]) == batch.tensors["frame"].tolist() == [0, 7, 14, 21, 28]
    assert (batch.tensors["frame"].dtype, batch.tensors["timestamp"].dtype) == (np.int64, np.float64)
    np.testing.assert_allclose(batch.tensors["timestamp"], np.arange(5) * 7 / 25)


def test_a_list_gives_labels_and_tensors_to_every_clip(videos, tmp_path):
    (tmp_path / "list.csv").write_text("path,label,speed\nwalk/d e.mov,walk,1.5\njump/a.mp4,jump,4\n")
    source = {"root": str(videos), "classes": ["walk", "jump"], "tensors": {"speed": "speed"}}
    [batch] = run(
        video_pipeline(tmp_path, tmp_path / "list.csv", source | {"sequence_length": 12}, batch_size=9)
    )
    assert batch.keys == ["walk/d e.mov"] * 3 + ["jump/a.mp4"] * 2
    assert batch.tensors["label"].tolist() == [0, 0, 0, 1, 1]
    assert batch.tensors["speed"].tolist() == [1.5, 1.5, 1.5, 4, 4]
    assert_rows_show_their_frames([batch])


def test_a_list_without_a_header_is_read_too(videos, tmp_path):
    (tmp_path / "list.txt").write_text(f"{videos}/walk/d e.mov 7\n{videos}/jump/a.mp4 2\n")
    [batch] = run(
        video_pipeline(tmp_path, tmp_path / "list.txt", {"sequence_length": 2, "clips": 1}, batch_size=2)
    )
    assert batch.tensors["label"].tolist() == [7, 2]
    assert_rows_show_their_frames([batch])


def test_random_clips_start_anywhere_and_anew_in_each_epoch(videos, tmp_path):
    source = {"sequence_length": 3, "stride": 3, "clips": 10}
    path = video_pipeline(tmp_path, videos / "jump/deep/b.MKV", source, batch_size=10, epochs=10)
    starts = [batch.tensors["frame"][:, 0].tolist() for batch in run(path)]
    assert set(np.ravel(starts)) == set(range(7))
    assert len({tuple(epoch) for epoch in starts}) == 10
    assert [batch.tensors["frame"][:, 0].tolist() for batch in run(path, "--seed", 1)] != starts


@pytest.mark.parametrize("source", [{"step": 3}, {"clips": 4}], ids=str)
def test_shards_share_out_the_clips_of_the_whole(videos, tmp_path, source):
    path = video_pipeline(tmp_path, videos, source | {"sequence_length": 4, "shuffle": True}, batch_size=3)
    whole = listed(run(path))
    assert whole != sorted(whole)
    for shard in range(3):
        batches = run(path, "--shard", f"{shard}/3")
        assert listed(batches) == whole[shard::3]
        assert_rows_show_their_frames(batches)


@pytest.mark.parametrize("source", [{"step": 3}, {"clips": 4, "shuffle": True}], ids=str)
def test_a_resumed_run_writes_the_files_of_an_unbroken_one(videos, tmp_path, source):
    ops = [op("random_crop", size=32), op("shuffle_frames", p=0.5)]
    path = video_pipeline(tmp_path, videos, source | {"sequence_length": 4}, ops, batch_size=3, epochs=2)
    flags = "--out", tmp_path / "out", "--checkpoint", tmp_path / "state"
    for more in (["--max-batches", 2], ["--max-batches", 7], []):
        feedmill("run", path, *flags, *more)
    assert contents(tmp_path / "out") == output(path)


def test_a_checkpoint_of_other_clips_is_refused(videos, tmp_path):
    path, flags = video_pipeline(tmp_path, videos, {"sequence_length": 4, "clips": 2}), ["--max-batches", 1]
    flags += ["--checkpoint", tmp_path / "state"]
    feedmill("run", path, *flags, "--out", tmp_path / "out")
    assert "checkpoint" in refusal(path, *flags, "--set", "source.clips=3")


def test_videos_mix_with_folders_of_frames(videos, tmp_path):
    frames = save_sequences(tmp_path / "frames", {"swim/x": 12}, size=(64, 96))
    parts = {
        "filmed": {"kind": "video", "path": str(videos), "sequence_length": 4},
        "drawn": {"kind": "frames", "path": str(frames), "sequence_length": 4, "stride": 2, "step": 1},
    }
    source = {"kind": "mix", "parts": parts, "shuffle": True, "epoch_size": 20}
    delivered = rows(run_everywhere(video_pipeline(tmp_path, tmp_path, source, batch_size=5)))
    firsts = {f"filmed/{key}": 100 * at for at, key in enumerate(LENGTHS)} | {"drawn/swim/x": 0}
    assert sum(key == "drawn/swim/x" for key, _ in delivered) == 10
    for key, row in delivered:
        assert shown(row["image"]) == (firsts[key] + row["frame"]).tolist()
        assert row["label"] == ["jump", "walk", "swim"].index(key.split("/")[1])


def zipped(scratch, videos, left, right):
    shutil.copy(videos / "jump/a.mp4", scratch / "left.mp4")
    make_video(scratch / "right.mkv", X264, 30, first=500)
    parts = {
        "left": {"kind": "video", "path": "left.mp4"} | left,
        "right": {"kind": "video", "path": "right.mkv"} | right,
    }
    outputs = {name: PIXELS | {"from": name} for name in parts}
    source = {"kind": "zip", "parts": parts, "shuffle": True, "shortest": True}
    return video_pipeline(scratch, scratch, source, outputs=outputs, batch_size=4)


@pytest.mark.parametrize("keys", [{"step": 5}, {"clips": 6}], ids=str)
def test_a_zip_keeps_two_videos_in_step(videos, tmp_path, keys):
    keys = keys | {"sequence_length": 3}
    delivered = rows(run_everywhere(zipped(tmp_path, videos, keys, keys)))
    assert len(delivered) == 6
    for _, row in delivered:
        assert shown(row["left"]) == row["frame"].tolist()
        assert shown(row["right"]) == (500 + row["frame"]).tolist()


def test_a_zip_of_clips_of_unequal_length_is_refused(videos, tmp_path):
    path = zipped(tmp_path, videos, {"sequence_length": 3}, {"sequence_length": 4})
    assert "sequence_length" in refusal(path)


def test_the_video_recipe_runs(videos):
    flags = "--input", videos, "--device", "cpu", "--batch-size", 2, "--max-batches", 1
    [batch] = run(ROOT / "pipelines/video.toml", *flags)
    assert batch.tensors["frame"].shape[0] == 2


@pytest.mark.parametrize("kind", ["video", "frames"])
def test_a_url_for_a_path_is_refused_without_its_password(tmp_path, kind):
    source = {"kind": kind, "sequence_length": 2}
    path = video_pipeline(tmp_path, "rtsp://admin:hunter2@127.0.0.1:1/door", source)
    message = feedmill("run", path, status=2).stderr
    assert "cannot be a URL" in message
    assert "hunter2" not in message
