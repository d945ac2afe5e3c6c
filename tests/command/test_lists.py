"""Which columns of a list are labels and tensors, and what is refused in place of a guess."""

import subprocess
import sys

import pytest

from driver import BINARY, failures, feedmill, rows, run
from listings import grey, labelled, listed, refusal, save_greys
from pictures import save_all


@pytest.fixture
def folder(tmp_path):
    return save_greys(tmp_path, ["a.png", "b.png"])


def labels(path):
    return [label for _, label in labelled(path)]


@pytest.mark.parametrize(
    ("column", "text"),
    [
        ("fold", "path,fold\na.png,3\nb.png,4\n"),
        ("width", "Width\tfile\n3\ta.png\n4\tb.png\n"),
        ("unnamed:_0", "Unnamed: 0,image\n3,a.png\n4,b.png\n"),
        ("#", "#;path\n3;a.png\n4;b.png\n"),
        ("2", "path,\na.png,3\nb.png,4\n"),
    ],
)
def test_a_column_is_the_label_only_if_its_name_or_the_pipeline_says_so(folder, column, text):
    message = refusal(listed(folder, text))
    assert all(part in message for part in (f"`{column}`", 'label = "NAME"', "label = false")), message
    assert labels(listed(folder, text, label=False)) == [-1, -1]
    path = listed(folder, text, label=column)
    assert labels(path) == [3, 4]
    assert f"labels from the column `{column}`" in feedmill("check", path).stdout


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (",image_id\n0,a.png\n1,b.png\n", [-1, -1]),
        (",0\n0,a.png\n1,b.png\n", [-1, -1]),
        (",image_id,label\n0,a.png,7\n1,b.png,5\n", [7, 5]),
        (",A title\na.png,7\nb.png,5\n", [7, 5]),
    ],
)
def test_pandas_index_is_no_label_whatever_the_other_columns_are_called(folder, text, expected):
    assert labels(listed(folder, text)) == expected


def test_label_overrides_the_names_of_the_columns(folder):
    text = "path,label,coarse\na.png,3,dog\nb.png,4,cat\n"
    assert "not used: `coarse`" in feedmill("check", listed(folder, text)).stdout
    assert labels(listed(folder, text, label="Coarse")) == [1, 0]
    assert labels(listed(folder, text, label=3)) == [1, 0]
    assert labels(listed(folder, text, label=False)) == [-1, -1]
    assert "no column `fine`" in refusal(listed(folder, text, label="fine"))


@pytest.mark.parametrize("name", ["target", "label"])
def test_a_column_of_fractions_that_a_tensor_takes_is_no_label(folder, name):
    path = listed(folder, f"path,{name}\na.png,2\nb.png,0.25\n", tensors={"score": name})
    assert [(row["score"], row["label"]) for _, row in rows(run(path))] == [(2, -1), (0.25, -1)]


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        ("a.png 0 0 2\nb.png 1 4 6\n", {}, ["list.csv:1", "`3`, `4`", "tensors"]),
        ("a.png 0 0 2\nb.png 1 4 6\n", {"label": 2, "tensors": {"start": 3}}, ["`4`"]),
        ("a.png,0\nb.png,1,5\n", {}, ["list.csv:2", "`3`"]),
        ("7,a.png,0\n8,b.png,1\n", {}, ["list.csv:1", "`1`"]),
        ("a.mp4 0 2\na.mp4 1 4\n", {"kind": "video"}, ["list.csv:1", "ranges"]),
        (
            "video,label,time_start,time_end\na.mp4,0,0,2\n",
            {"kind": "video"},
            ['start = "time_start"', "false"],
        ),
        ("video,label,start,stop\na.mp4,0,0,2\n", {"kind": "video"}, ['end = "stop"']),
        ("a.mp4 0 0 2\na.mp4 1 4 4\n", {"kind": "video"}, ["list.csv:2", "is empty"]),
        ("video,label,begin,end\na.mp4,0,0,2\n", {"kind": "video"}, ['start = "begin"']),
        ("video,label,startTime,duration\na.mp4,0,0,2\n", {"kind": "video"}, ["neither a duration"]),
        ("a.mp4 0 0 -1\n", {"kind": "video"}, ["list.csv:1", "`-1` is not plainly a time"]),
        ("a.png,b.png\nb.png,a.png\n", {}, ["`b.png` is a second path"]),
        ('path,label\na.png,cat\nb.png,"cat\n(young)"\n', {}, ["list.csv:3", "control character"]),
        ("path,label,label\na.png,0,1\n", {}, ["two columns"]),
        ("path,label\na.png,cat\nb.png,NaN\na.png,dog\n", {}, ["list.csv:3", "missing"]),
        ('path,label,note\n\na.png,0,"5 inch\nb.png,1,small\n', {}, ["list.csv:3", "quote"]),
        ("a.png,0\nb.png,1\n", {"label_offset": -1}, ["list.csv:1", "below 0"]),
        ("a.png,cat\nb.png,dog\n", {"label_offset": 1}, ["is a name"]),
        ("a.png,1\nb.png,2\n", {"classes": ["cat", "dog"]}, ["list.csv:2", "label_offset = -1"]),
    ],
)
def test_what_would_be_lost_or_guessed_is_an_error(folder, text, keys, expected):
    message = refusal(listed(folder, text, **keys))
    assert all(part in message for part in expected), message


def test_columns_without_a_header_may_all_be_used(folder):
    path = listed(folder, "a.png 5 0 2\nb.png 6 4 6\n", tensors={"range": [3, 4]})
    assert [(row["label"], row["range"].tolist()) for _, row in rows(run(path))] == [(5, [0, 2]), (6, [4, 6])]
    assert labels(listed(folder, "a.png 5\nb.png 6\n", label=False)) == [-1, -1]


def test_a_quoted_cell_may_have_several_lines(folder):
    assert labels(listed(folder, 'path,note,label\r\na.png,"one,\r\n\r\ntwo",3\r\nb.png,,4\r\n')) == [3, 4]


def test_label_offset_is_added_before_the_classes_are_looked_up(folder):
    text = "a.png,2\nb.png,1\na.png,-1\n"
    assert labels(listed(folder, text, label_offset=-1, classes=["cat", "dog"])) == [1, 0, -1]
    assert labels(listed(folder, text, label_offset=10)) == [12, 11, -1]


def test_listed_images_that_cannot_be_read_are_named_at_the_start(folder):
    save_all(folder, {"c.qoi": b"qoif" + bytes(10)})
    text = "c.qoi 5\na.png 6\n"
    assert "c.qoi" in refusal(listed(folder, text))
    assert failures(run(listed(folder, text, {"on_error": "skip"}))).keys() == {"c.qoi"}
    path = listed(folder, text, extensions=["png"])
    assert labelled(path) == [("a.png", 6)]
    assert "1 .qoi" in feedmill("check", path).stdout


@pytest.mark.parametrize("ids", [[20240501123, 20240501124], [2**24 + 1, 1], [-(2**63), 2**63 - 1]])
def test_whole_numbers_are_never_rounded_in_silence(folder, ids):
    text = f"path,id\na.png,{ids[0]}\nb.png,{ids[1]}\n"
    message = refusal(listed(folder, text, tensors={"id": "id"}))
    assert "list.csv:" in message
    assert 'dtype = "i64"' in message
    path = listed(folder, text, tensors={"id": {"from": "id", "dtype": "i64"}})
    assert [int(row["id"]) for _, row in rows(run(path))] == ids


@pytest.mark.parametrize("op", ["mixup", "cutmix"])
def test_a_tensor_must_say_what_mixing_does_to_it(tmp_path, op):
    save_all(tmp_path, {"a.png": grey(0), "b.png": grey(200)})
    text, settings = (
        "path,label,grey\na.png,0,0\nb.png,1,200\n",
        {"ops": [{"op": op}], "batch_size": 2, "epochs": 6},
    )
    assert "mix" in refusal(listed(tmp_path, text, settings, tensors={"grey": "grey"}))
    tensors = {name: {"from": "grey", "mix": name} for name in ("blend", "own")}
    found = [row for _, row in rows(run(listed(tmp_path, text, settings, tensors=tensors)))]
    assert [row["own"] for row in found] == [0, 200] * 6
    assert [row["blend"] for row in found] == pytest.approx([row["image"].mean() for row in found], abs=1)
    assert any(1 < row["blend"] < 199 for row in found)


PEAK_KIB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def test_columns_that_are_not_used_take_no_memory(folder):
    def peak_kib(note):
        path = listed(folder, "path,label,note\n" + f"a.png,1,{note}\n" * 4000)
        return int(subprocess.check_output([sys.executable, "-c", PEAK_KIB, BINARY, "check", path]))

    assert peak_kib("x" * 4000) - peak_kib("x") < 8 << 10
