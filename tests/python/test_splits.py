"""`split`, `repeats`, `repeat_augment` and numbered classes."""

from collections import Counter

import numpy as np
import pytest

from feedmill import Dataset
from pictures import noise, save_all
from plain import assert_resumes, column, numbered, read_rows, refusal, start

COUNTS = {"3_cat": 20, "1_dog": 10, "2_eel": 5}
CROP = [{"op": "random_crop", "size": 4}]


@pytest.fixture
def folder(tmp_path):
    files = {f"{name}/{n}.png": noise(24, 24, n) for name, count in COUNTS.items() for n in range(count)}
    return {"kind": "folder", "path": save_all(tmp_path / "set", files)}


def part(name, **more):
    return {"part": name, "fraction": 0.2} | more


def keys(source, **settings):
    return column(read_rows(source=source, **settings), "key")


def test_the_parts_share_no_file_and_have_each_class_in_proportion(folder):
    train, val = (keys(folder, split=part(name)) for name in ("train", "val"))
    assert sorted(train + val) == keys(folder)
    assert Counter(key.partition("/")[0] for key in val) == {"3_cat": 4, "1_dog": 2, "2_eel": 1}
    assert sorted(keys(folder, split=part("val"), seed=5, shuffle=True)) == val
    assert keys(folder, split=part("val", seed=1)) != val


def test_a_part_numbers_the_classes_of_the_whole(folder):
    whole = {row["key"]: row["label"] for row in read_rows(source=folder)}
    rows = read_rows(source=folder, split=part("val", fraction=0.03), ops=[{"op": "mixup"}])
    assert [(row["label"], len(row["label.soft"])) for row in rows] == [(whole[rows[0]["key"]], 3)]


def test_repeats_and_clips_stay_on_one_side(folder):
    val = keys(folder, split=part("val"))
    assert Counter(keys(folder | {"repeats": 3}, split=part("val"))) == dict.fromkeys(val, 3)
    clips = folder | {"kind": "frames", "sequence_length": 2}
    train, val = (keys(clips, split=part(name, fraction=0.3)) for name in ("train", "val"))
    assert (len(set(train)), len(set(val)), set(train) & set(val)) == (2, 1, set())
    assert len(train + val) == len(keys(clips))


@pytest.mark.parametrize(
    ("repeats", "times"),
    [(2, [2, 2, 2]), ("prefix", [3, 1, 2]), ({"3_cat": 0, "2_eel/": 4}, [0, 1, 4])],
)
def test_repeats_have_fresh_draws(folder, repeats, times):
    rows = read_rows(source=folder | {"repeats": repeats}, ops=CROP, shuffle=True)
    assert [column(rows, "key").count(f"{name}/0.png") for name in COUNTS] == times
    assert len(rows) == np.dot(times, list(COUNTS.values()))
    assert len({(row["key"], row["image"].tobytes()) for row in rows}) > 0.95 * len(rows)


def test_repeated_augmentation_gives_the_ranks_one_sample_with_their_own_draws(folder):
    settings = {"source": folder | {"repeat_augment": 3}, "ops": CROP, "shuffle": True, "last_batch": "drop"}
    ranks = [read_rows(**settings, shard=(rank, 3), batch_size=5) for rank in range(3)]
    assert column(ranks[0], "key") == column(ranks[1], "key") == column(ranks[2], "key")
    assert len(set(column(ranks[0], "key"))) == 10
    assert column(ranks[0], "image") != column(ranks[1], "image")
    assert_resumes(**settings, batch_size=16, epochs=2)


def test_a_mix_and_a_python_dataset_are_split(folder):
    parts = {"a": folder | {"split": part("val")}, "b": folder | {"split": part("val"), "repeats": 2}}
    drawn = keys({"kind": "mix", "parts": parts})
    assert {key[2:] for key in drawn} == set(keys(folder, split=part("val")))
    rows = read_rows(source=Dataset(numbered(20), labels=[0, 1] * 10), split=part("val"))
    assert sorted(column(rows, "label")) == [0, 0, 1, 1]


def test_numbered_folders_have_their_numbers(tmp_path):
    source = {
        "kind": "folder",
        "path": save_all(tmp_path, {f"{n}/a.png": noise(4, 4) for n in ("2", "10", "01")}),
    }
    with start(source=source | {"classes": "numbers"}) as pipeline:
        assert len(pipeline.summary.classes) == 11
    assert column(read_rows(source=source | {"classes": "numbers"}), "label") == [1, 10, 2]
    (tmp_path / "cats").mkdir()
    assert "`cats`" in refusal(source=source | {"classes": "numbers"})


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"split": "val"}, "fraction = 0.2"),
        ({"split": part("val", fraction=20)}, "above 0 and below 1"),
        ({"split": part("val", fraction=0.001)}, "leaves one part"),
        ({"split": part("val"), "kind": "tar"}, "is a stream"),
        ({"repeats": {"cat": 2}}, "no sample lies in the folder `cat`"),
        ({"repeat_augment": 3}, "shuffle"),
    ],
)
def test_a_mistake_is_named(folder, more, message):
    assert message in refusal(source=folder | more)
