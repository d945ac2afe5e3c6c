"""The `frames` source: clips from folders of numbered images."""

import numpy as np
import pytest
from PIL import Image

from branches import op
from driver import (
    ON_DEVICE,
    PIXELS,
    ROUTES,
    failures,
    feedmill,
    rows,
    run,
    run_everywhere,
    run_with_statistics,
)
from films import at_rate, cut, frames_pipeline, listed, numbered, refusal, save_sequences, shown
from pictures import encode, save_all, scene, upright
from remote import contents, output

LENGTHS = {"jump/a": 23, "jump/deep/b": 9, "walk/c": 2, "walk/d": 12}
FIRSTS = {key: 100 * at for at, key in enumerate(LENGTHS)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = save_sequences(tmp_path_factory.mktemp("frames"), LENGTHS)
    return save_all(folder, {"jump/a/notes.txt": b"no frame", "jump/a/.0.png": b"hidden"})


def assert_rows_show_their_frames(batches):
    for key, row in rows(batches):
        assert shown(row["image"]) == (FIRSTS[key] + row["frame"]).tolist(), key


@pytest.mark.parametrize("short", ["pad", "drop"])
@pytest.mark.parametrize(
    "source",
    [
        {"sequence_length": 4},
        {"sequence_length": 1, "step": 5},
        {"sequence_length": 3, "stride": 4},
        {"sequence_length": 4, "stride": 3, "step": 2},
        {"sequence_length": 3, "clips": 5, "placement": "even"},
        {"sequence_length": 3, "stride": 2, "clips": 1, "placement": "even"},
        {"sequence_length": 3, "fps": 10},
        {"sequence_length": 4, "fps": 50, "stride": 3, "step": 5, "frame_rate": 29.97},
        {"sequence_length": 2, "fps": 12.5, "clips": 3, "placement": "even"},
    ],
    ids=str,
)
def test_clips_follow_the_formulas(folder, tmp_path, source, short):
    batches = run(frames_pipeline(tmp_path, folder, source=source | {"short": short}, batch_size=7))
    rate, expected = source.get("frame_rate", 25), []
    for key, length in LENGTHS.items():
        frames = at_rate(np.arange(length) / rate, length / rate, source.get("fps", rate))
        expected += [(key, clip) for clip in cut(frames, **source, short=short, last=length - 1)]
    assert listed(batches) == expected
    assert_rows_show_their_frames(batches)
    for key, row in rows(batches):
        assert row["label"] == key.startswith("walk")
        np.testing.assert_allclose(row["timestamp"], row["frame"] / rate, atol=1e-9)


def test_frames_come_in_natural_order(tmp_path):
    names = ["2.png", "10.png", "011.png", "a1_9.png", "a1_10.png", "a2_1.png", "a10_0.png", f"b{10**30}.png"]
    files = {name: Image.fromarray(numbered(at)) for at, name in enumerate(names)}
    path = frames_pipeline(tmp_path, save_all(tmp_path / "frames", files), source={"sequence_length": 8})
    [(key, row)] = rows(run(path))
    assert (key, row["label"], shown(row["image"])) == (".", -1, list(range(8)))


def test_only_a_sequence_below_a_top_level_folder_has_its_label(tmp_path):
    folder = save_sequences(tmp_path / "frames", {".": 2, "jump": 2, "jump/a": 2, "walk/b/c": 2})
    delivered = rows(run(frames_pipeline(tmp_path, folder, source={"sequence_length": 2})))
    assert {key: (row["label"], shown(row["image"])) for key, row in delivered} == {
        ".": (-1, [0, 1]),
        "jump": (-1, [100, 101]),
        "jump/a": (0, [200, 201]),
        "walk/b/c": (1, [300, 301]),
    }


def test_without_a_length_rows_are_single_frames(folder, tmp_path):
    [batch] = run_everywhere(frames_pipeline(tmp_path, folder, batch_size=50))
    assert listed([batch]) == [(key, frame) for key, length in LENGTHS.items() for frame in range(length)]
    assert batch.tensors["timestamp"].shape == (46,)
    assert_rows_show_their_frames([batch])


def test_random_clips_start_anywhere_and_anew_in_each_epoch(folder, tmp_path):
    source = {"sequence_length": 3, "stride": 2, "clips": 20}
    batches = run(frames_pipeline(tmp_path, folder, source=source, batch_size=80, epochs=15))
    assert_rows_show_their_frames(batches)
    assert len({batch.tensors["frame"].tobytes() for batch in batches}) == 15
    for key, length in LENGTHS.items():
        clips = [tuple(clip) for own, clip in listed(batches) if own == key]
        assert len(clips) == 300
        assert set(clips) == {tuple(clip) for clip in cut(range(length), 3, stride=2, step=1)}


@pytest.mark.parametrize("source", [{"step": 2}, {"clips": 4}], ids=str)
def test_shards_and_checkpoints_give_the_clips_of_one_unbroken_run(folder, tmp_path, source):
    source = source | {"sequence_length": 3, "shuffle": True}
    path = frames_pipeline(
        tmp_path, folder, [op("random_crop", size=9)], None, source, batch_size=3, epochs=2
    )
    whole = listed(run(path, "--epochs", 1))
    assert whole != sorted(whole)
    for shard in range(2):
        assert listed(run(path, "--epochs", 1, "--shard", f"{shard}/2")) == whole[shard::2]
    for more in (["--max-batches", 2], ["--max-batches", 7], []):
        feedmill("run", path, "--out", tmp_path / "out", "--checkpoint", tmp_path / "state", *more)
    assert contents(tmp_path / "out") == output(path)


def test_jpeg_frames_are_pillows_and_are_decoded_on_the_device(tmp_path):
    files = {f"{at // 8}/{at % 8}.jpg": encode(scene(45, 70, at), "JPEG") for at in range(16)}
    folder = save_all(tmp_path / "frames", files)
    path = frames_pipeline(tmp_path, folder, source={"sequence_length": 4, "step": 2}, batch_size=4)
    for key, row in rows(run_everywhere(path)):
        assert np.array_equal(row["image"], [upright(folder / key / f"{at}.jpg") for at in row["frame"]])
    assert run_with_statistics(path, *ROUTES[ON_DEVICE][0])[1]["decoded"] == {"device": 6, "cpu": 0}


def test_the_frames_of_one_clip_may_differ_in_format(tmp_path):
    files = {
        "0.jpg": encode(scene(45, 70, 0), "JPEG"),
        "1.png": scene(45, 70, 1),
        "2.jpg": encode(scene(45, 70, 2), "JPEG", progressive=True),
        "3.jpg": encode(scene(45, 70, 3).convert("L"), "JPEG"),
    }
    folder = save_all(tmp_path / "frames", files)
    [(_, row)] = rows(run_everywhere(frames_pipeline(tmp_path, folder, source={"sequence_length": 4})))
    assert np.array_equal(row["image"], [upright(folder / name) for name in files])


@pytest.mark.parametrize("fault", ["no image", "bad code", "other size"])
def test_a_bad_frame_fails_the_clips_that_hold_it_and_is_named(tmp_path, fault):
    files = {f"film/{at}.jpg": encode(scene(160, 120, at), "JPEG") for at in range(8)}
    file = files["film/4.jpg"]
    at = file.rindex(b"\xff\xda") + 40
    files["film/4.jpg"] = {
        "no image": b"none",
        "bad code": file[:at] + b"\xff\x00" * 8 + file[at + 16 :],
        "other size": encode(scene(120, 160), "JPEG"),
    }[fault]
    source = {"sequence_length": 3, "step": 1}
    path = frames_pipeline(tmp_path, save_all(tmp_path / "frames", files), source=source, on_error="skip")
    batches = run_everywhere(path, "--batch-size", 6)
    assert listed(batches) == [("film", [0, 1, 2]), ("film", [1, 2, 3]), ("film", [5, 6, 7])]
    assert ("size" if fault == "other size" else "4.jpg") in failures(batches)["film"]


def test_a_zip_and_a_mix_take_clips(folder, tmp_path):
    keys = {"kind": "frames", "sequence_length": 3, "step": 2}
    parts = {"left": keys | {"path": "jump/deep/b"}, "right": keys | {"path": "walk/d"}}
    source = {"kind": "zip", "parts": parts, "shortest": True, "shuffle": True}
    outputs = {name: PIXELS | {"from": name} for name in parts}
    [batch] = run_everywhere(frames_pipeline(tmp_path, folder, [], outputs, source, batch_size=4))
    assert sorted(batch.tensors["frame"].tolist()) == cut(range(9), 3, step=2)
    assert shown(batch.tensors["left"]) == (100 + batch.tensors["frame"]).tolist()
    assert shown(batch.tensors["right"]) == (300 + batch.tensors["frame"]).tolist()

    source = {"kind": "mix", "parts": parts, "epoch_size": 8}
    delivered = rows(run(frames_pipeline(tmp_path, folder, source=source, batch_size=8)))
    firsts = [np.unique(shown(row["image"]) - row["frame"]).item() for _, row in delivered]
    assert firsts == [100 if key.startswith("left") else 300 for key, _ in delivered]
    assert sorted(firsts) == [100] * 4 + [300] * 4


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        *(({key: 0}, key) for key in ("sequence_length", "stride", "step", "fps", "clips", "frame_rate")),
        ({"fps": -1}, "fps"),
        ({"short": "padd"}, "pad"),
        ({"clips": 2, "placement": "evenly"}, "even"),
        ({"sequence_lenght": 2}, "sequence_length"),
    ],
    ids=str,
)
def test_a_wrong_key_is_refused_by_name(folder, tmp_path, keys, named):
    path = frames_pipeline(tmp_path, folder, source={"sequence_length": 2} | keys)
    assert named in refusal(path)


def test_preview_shows_each_clip_as_one_line_of_frames(tmp_path):
    files = {f"{at // 5}/{at % 5}.png": scene(10, 12, at) for at in range(15)}
    folder = save_all(tmp_path / "frames", files)
    for layout in ("nchw", "ncthw"):
        path = frames_pipeline(tmp_path, folder, [], {"image": {"layout": layout}}, {"sequence_length": 5})
        feedmill("preview", path, "--out", tmp_path / "sheet.png")
        sheet = np.asarray(upright(tmp_path / "sheet.png"))
        places = np.lib.stride_tricks.sliding_window_view(sheet, (10, 12, 3))[:, :, 0]
        found = [np.argwhere((places == np.asarray(image)).all((2, 3, 4))) for image in files.values()]
        tops, lefts = np.reshape(found, (3, 5, 2)).transpose(2, 0, 1)
        assert (tops == tops[:, :1]).all()
        assert (np.diff(tops[:, 0]) > 0).all()
        assert (np.diff(lefts) > 0).all()
