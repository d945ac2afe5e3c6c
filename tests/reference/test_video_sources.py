"""Which clips a video source gives: files, folders, lists, shards, checkpoints, mixes and zips."""

import shutil

import numpy as np
import pytest

from branches import op
from driver import PIXELS, ROOT, failures, feedmill, rows, run, run_everywhere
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


@pytest.mark.parametrize("length", [1, 2, 3, 8])
def test_a_spread_clip_runs_from_the_first_frame_to_the_last(videos, tmp_path, length):
    batches = run(video_pipeline(tmp_path, videos, {"sequence_length": length, "spread": True}))
    expected = [
        np.linspace(0, n - 1, length).round().tolist() if length > 1 else [n // 2] for n in LENGTHS.values()
    ]
    assert listed(batches) == list(zip(LENGTHS, expected, strict=True))
    assert_rows_show_their_frames(batches)


def test_spread_clips_take_a_frame_from_each_part(videos, tmp_path):
    source = {"sequence_length": 5, "spread": True, "clips": 3, "placement": "even"}
    even = run(video_pipeline(tmp_path, videos / "jump/a.mp4", source))
    assert [frames for _, frames in listed(even)] == [list(range(first, 30, 6)) for first in (1, 3, 5)]
    source |= {"clips": 40, "placement": "random"}
    drawn = np.array(
        [frames for _, frames in listed(run(video_pipeline(tmp_path, videos / "jump/a.mp4", source)))]
    )
    assert [set(part) for part in drawn.T] == [set(range(first, first + 6)) for first in range(0, 30, 6)]
    assert "`stride`" in refusal(video_pipeline(tmp_path, videos, source | {"stride": 2}))


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("video,label,start,end\n{a},0,0.12,0.4\n{d},1,1.01,\n{a},2,0,0.041\n", {}),
        ("End;Label;Video;Start\r\n0,4;0;{a};0,12\r\n9;1;{d};1,01\r\n0,041;2;{a};\r\n", {}),
        ("{a},0,0.12,0.4\n{d},1,1.01,9\n{a},2,0,0.041\n", {}),
        (
            "video,label,in,out\n{a},0,0:00:00.12,0:00.4\n{d},1,0:01.01,1:00\n{a},2,0,0.041\n",
            {"start": "in", "end": 4},
        ),
    ],
    ids=["header", "spreadsheet", "no header", "clock"],
)
def test_a_row_has_the_frames_from_its_start_up_to_its_end(videos, tmp_path, text, keys):
    (tmp_path / "list.csv").write_text(text.format(a="jump/a.mp4", d="walk/d e.mov"))
    source = keys | {"root": str(videos), "sequence_length": 1}
    batches = run(video_pipeline(tmp_path, tmp_path / "list.csv", source, batch_size=8))
    expected = [
        (label, n) for label, frames in enumerate([range(3, 10), range(26, 41), range(2)]) for n in frames
    ]
    assert [(row["label"], *row["frame"]) for _, row in rows(batches)] == expected
    assert_rows_show_their_frames(batches)


@pytest.mark.parametrize("suffix", ["mp4", "ts"])
def test_clips_stay_within_a_range_that_counts_from_the_first_frame(tmp_path, suffix):
    make_video(tmp_path / f"a.{suffix}", f"{X264} -output_ts_offset 7.4")
    (tmp_path / "list.txt").write_text(f"a.{suffix} 0 1 1.4\na.{suffix} 1 3 4\n")

    def clips(**source):
        batches = run(video_pipeline(tmp_path, tmp_path / "list.txt", source, batch_size=8, on_error="skip"))
        assert "has no frame from 3 s to 4 s" in failures(batches)[f"a.{suffix}"]
        return {tuple(shown(row["image"])) for _, row in rows(batches)}

    assert clips(sequence_length=2, stride=7, clips=30) == {(25, 32), (26, 33), (27, 34)}
    assert clips(sequence_length=3, stride=7) == {(25, 32, 34)}
    assert clips(sequence_length=2, fps=5) == {(25, 30)}
    assert clips(sequence_length=4, spread=True) == {(25, 28, 31, 34)}


def test_a_list_of_videos_that_are_cut_already_may_keep_its_ranges(videos, tmp_path):
    (tmp_path / "list.csv").write_text("video,label,start,end\nwalk/c.mp4,0,100,110\n")
    for keys in [
        {"start": False, "end": False},
        {"fields": ["start"]},
        {"tensors": {"range": ["start", "end"]}},
    ]:
        batches = run(
            video_pipeline(
                tmp_path, tmp_path / "list.csv", keys | {"root": str(videos), "sequence_length": 3}
            )
        )
        assert listed(batches) == [("walk/c.mp4", [0, 1, 2])]


@pytest.mark.parametrize(
    "source", [{"clips": 3, "placement": "even"}, {"clips": 2, "shuffle": True}], ids=str
)
def test_counting_videos_when_they_are_read_gives_the_same_batches(videos, tmp_path, source):
    (tmp_path / "list.csv").write_text("".join(f"{key},0\n" for key in LENGTHS) * 5)
    source = source | {"root": str(videos), "sequence_length": 4}
    late = output(video_pipeline(tmp_path, tmp_path / "list.csv", source, batch_size=4))
    assert late == output(
        video_pipeline(tmp_path, tmp_path / "list.csv", source | {"scan": True}, batch_size=4)
    )


def test_under_a_memory_limit_one_large_video_among_many_still_fits(videos, tmp_path):
    large = make_video(tmp_path / "large.mp4", f"{X264} -preset ultrafast -s 1920x1080", 32)
    small = f"{videos / 'walk/c.mp4'},0\n"
    (tmp_path / "list.csv").write_text(f"{small}{large},1\n{small * 18}")
    source, ops = {"sequence_length": 32, "clips": 1}, [op("resize", size=[16, 16])]
    batches = run(video_pipeline(tmp_path, tmp_path / "list.csv", source, ops, limits={"memory": "400MiB"}))
    assert len(listed(batches)) == 20


@pytest.mark.parametrize(("frames", "prefetch"), [(1, 32), (16, 12)])
def test_a_device_prefetches_fewer_batches_of_longer_clips(videos, tmp_path, frames, prefetch):
    source, ops = {"sequence_length": frames, "clips": 16}, [op("resize", size=[16, 16])]
    path = video_pipeline(tmp_path, videos, source, ops, batch_size=16)
    assert f"prefetch {prefetch}\n" in feedmill("check", path, "--device", "opencl:0").stdout


def test_the_video_recipe_runs(videos):
    flags = "--input", videos, "--device", "cpu", "--batch-size", 2, "--max-batches", 1
    [batch] = run(ROOT / "pipelines/video.toml", *flags)
    assert batch.tensors["frame"].shape[0] == 2


@pytest.mark.parametrize(("kind", "cause"), [("video", "rtsp"), ("frames", "cannot be a URL")])
def test_a_cameras_url_for_a_path_is_refused_without_its_password(tmp_path, kind, cause):
    source = {"kind": kind, "sequence_length": 2}
    path = video_pipeline(tmp_path, "rtsp://admin:hunter2@127.0.0.1:1/door", source)
    message = feedmill("run", path, status=2).stderr
    assert cause in message
    assert "hunter2" not in message
