"""The options of `bench`."""

import itertools
import json
from collections import defaultdict

import pytest

from driver import pipeline, report
from pictures import save_all, scene

STAGES = {"loader", "augment", "rearrange", "output"}
KERNELS = {"synchronise", "accumulate", "locate", "reconstruct", "colour", "resample", "pack"}


@pytest.fixture
def path(tmp_path):
    images = save_all(tmp_path / "images", {f"{seed}.jpg": scene(48, 64, seed) for seed in range(6)})
    return pipeline(tmp_path, images, [{"op": "resize", "size": [16, 16]}], batch_size=4, prefetch=3)


@pytest.mark.parametrize(
    ("device", "commands"), [("cpu", set()), ("opencl:0", {"upload", "download"} | KERNELS)]
)
def test_a_trace_has_every_stage_transfer_and_kernel_on_tracks_without_overlaps(path, device, commands):
    trace = path.with_name("trace.json")
    printed = report(
        "bench", path, "--seconds", 1, "--trace", trace, "--device", device, "--set", "decode=device"
    )
    events = json.loads(trace.read_text())["traceEvents"]
    names = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            tracks[event["tid"]].append(event)
    assert tracks.keys() == names.keys()
    queues = {track for track, name in names.items() if name.startswith("device queue")}
    assert {name for track, name in names.items() if track not in queues} == STAGES
    traced = {event["name"] for track in queues for event in tracks[track]}
    assert traced >= commands | set(printed["device_times"]["kernels"] if commands else ())
    assert bool(traced) == bool(commands)
    for slices in tracks.values():
        assert all(event["ts"] >= 0 and event["dur"] >= 0 for event in slices)
        assert all(first["ts"] + first["dur"] <= then["ts"] for first, then in itertools.pairwise(slices))


def test_a_rate_caps_the_samples_taken_each_second(path):
    # A busy machine can only lower the speed, so this holds under any load.
    printed = report("bench", path, "--seconds", 0.3, "--rate", 40)
    assert 0 < printed["samples_per_second"] <= 40
