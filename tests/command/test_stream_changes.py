"""Cameras come and go with a reload, and those that stay keep their labels and their frames."""

import json
import signal

import numpy as np
import pytest

from cameras import HttpCamera, rtsp_server
from driver import PIXELS, feedmill, rows
from encoding import H264, make_video
from films import shown
from live import Output

# Frame n of each shows this number plus n.
FIRST_NUMBERS = {"door": 0, "yard": 100, "gate": 200}
FRAMES = 50


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cameras")
    options = f"{H264} -g 10 -tune zerolatency"
    videos = {
        name: make_video(folder / f"{name}.mp4", options, FRAMES, first=first)
        for name, first in FIRST_NUMBERS.items()
    }
    with rtsp_server(folder, videos) as urls:
        yield urls


@pytest.fixture
def output(tmp_path):
    return Output(tmp_path / "out")


def describe(scratch, url, source=None, **settings):
    source = {"kind": "stream", "url": url, "timeout": "600s"} | (source or {})
    description = {
        "version": 1,
        "batch_size": 2,
        "device": "cpu",
        "source": source,
        "outputs": {"image": PIXELS},
    }
    (scratch / "pipeline.json").write_text(json.dumps(description | settings))
    return scratch / "pipeline.json"


def reload(output, *description, outcome="is reloaded", **settings):
    describe(output.folder.parent, *description, **settings)
    output.process.send_signal(signal.SIGHUP)
    output.wait_for_log(outcome)


def wait_for_more(output, *keys):
    before = len(output.keys)
    output.wait(lambda: all(output.keys[before:].count(key) >= 12 for key in keys))


def identities(output):
    """Which video each key and label has shown."""
    names = list(FIRST_NUMBERS)
    return {(key, row["label"], names[shown(row["image"]) // 100]) for key, row in rows(output.batches)}


def assert_no_frame_is_lost(output, key):
    own = [row for other, row in rows(output.batches) if other == key]
    assert set(np.diff([row["frame"] for row in own])) == {1}
    assert set(np.diff([shown(row["image"]) for row in own]) % FRAMES) == {1}


def test_named_cameras_come_and_go_while_another_runs_on(urls, tmp_path, output):
    door, yard, gate = ({name: url} for name, url in urls.items())
    with output.running(describe(tmp_path, door | yard)):
        wait_for_more(output, "door", "yard")
        reload(output, yard | door, {"labels": {"door": 0, "yard": 1}})
        reload(output, gate | yard)
        wait_for_more(output, "gate", "yard")
        output.wait(lambda: "door" not in output.keys[-20:])
        reload(output, yard | {"back": urls["door"]})
        wait_for_more(output, "back", "yard")
        output.stop()
    assert identities(output) == {
        ("door", 0, "door"),
        ("yard", 1, "yard"),
        ("gate", 2, "gate"),
        ("back", 3, "door"),
    }
    assert_no_frame_is_lost(output, "yard")


def test_cameras_of_a_list_are_known_by_their_urls(urls, tmp_path, output):
    host = urls["door"].split("/")[2]
    with output.running(describe(tmp_path, [urls["door"], urls["yard"]])):
        wait_for_more(output, f"{host}#0", f"{host}#1")
        reload(output, [urls["yard"], urls["gate"]])
        wait_for_more(output, f"{host}#1", f"{host}#2")
        output.stop()
    assert identities(output) == {(f"{host}#{label}", label, name) for label, name in enumerate(urls)}
    assert_no_frame_is_lost(output, f"{host}#1")


@pytest.mark.parametrize("limits", [{}, {"memory": "1GiB"}], ids=["another batch size", "no room"])
def test_labels_outlast_a_new_pipeline(urls, tmp_path, output, limits):
    door, yard, gate = ({name: url} for name, url in urls.items())
    later = {"limits": limits, "batch_size": 2 if limits else 3}
    with output.running(describe(tmp_path, door | yard, limits=limits)):
        wait_for_more(output, "door", "yard")
        reload(output, door, limits=limits)
        reload(output, gate | {"back": urls["yard"]} | door, **later)
        wait_for_more(output, "gate", "back", "door")
        reload(output, door, **later)
        reload(output, yard | door, **later)
        output.wait(lambda: output.labels["yard"] != 1)
        output.stop()
    expected = {("door", 0), ("yard", 1), ("gate", 2), ("back", 3), ("yard", 4)}
    assert {identity[:2] for identity in identities(output)} == expected


def test_a_label_that_is_taken_refuses_the_file_and_changes_nothing(urls, tmp_path, output):
    with output.running(describe(tmp_path, {"door": urls["door"]}, {"labels": {"door": 7}})):
        wait_for_more(output, "door")
        reload(output, urls, {"labels": {"gate": 7}}, outcome="would both have the label 7")
        wait_for_more(output, "door")
        output.stop()
    assert identities(output) == {("door", 7, "door")}
    assert_no_frame_is_lost(output, "door")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ({"labels": {"dor": 1}}, "`door`, `yard`"),
        ({"labels": {"door": 1, "yard": 1}}, "both have the label 1"),
        ({"url": "http://127.0.0.1/", "labels": {"127.0.0.1": 1}}, "cameras with names"),
        ({"url": {"http://u:hunter2@127.0.0.1/": "door"}}, "a URL for its name"),
        ({"labels": {"http://u:hunter2@127.0.0.1/": "x"}}, "no camera has"),
        ({"max_cameras": 1}, "`source.max_cameras`"),
    ],
)
def test_labels_and_room_are_checked_at_the_start(tmp_path, source, expected):
    with HttpCamera() as camera:
        path = describe(tmp_path, {"door": camera.url, "yard": camera.url}, source)
        message = feedmill("check", path, status=2).stderr
    assert expected in message
    assert "hunter2" not in message
