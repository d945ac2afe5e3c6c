"""The loader on tar shards: their captions, and states that are tied to a rank."""

import itertools
import json

import pytest

import feedmill
from feedmill.torch import Loader
from plain import captioned_shards


def load(folder, fields=("txt",), **settings):
    source = {"kind": "tar", "path": folder, "fields": fields, "shuffle_buffer": 5}
    return Loader(source=source, **{"batch_size": 4, "shuffle": True, "device": "cpu"} | settings)


def labels(steps):
    return [labels.tolist() for _, labels in steps]


def test_fields_and_keys_are_yielded_with_their_batch(tmp_path):
    captioned_shards(tmp_path, 10, {"03.bin": b"\xff\0"})
    with load(tmp_path, ["txt", "bin"], tensors=["image", "txt", "key", "bin"], last_batch="pad") as loader:
        steps = list(loader)
    *rows, padding, more_padding = (row for step in steps for row in zip(*step, strict=True))
    assert sorted((round(255 * float(image.max())), *rest) for image, *rest in rows) == [
        (number, f"picture № {number}", f"{number:02}", b"\xff\0" if number == 3 else None)
        for number in range(10)
    ]
    assert (padding[1], more_padding[1]) == ("", "")


def test_a_name_that_nothing_gives_is_an_error(tmp_path):
    captioned_shards(tmp_path, 10)
    with pytest.raises(feedmill.SpecError, match=r"no tensor `text`(?s:.*)`txt`.*`source\.fields`"):
        load(tmp_path, tensors=["image", "text"])
    with pytest.raises(feedmill.SpecError, match="has the field `text`"):
        list(load(tmp_path, ["txt", "text"], tensors=["image", "txt", "text"]))


@pytest.mark.parametrize("steps", [1, 3, 4], ids=["one", "most", "all"])
def test_every_rank_resumes_from_the_state_of_the_first(tmp_path, steps):
    captioned_shards(tmp_path, 40)
    with load(tmp_path, shard=(0, 3)) as first:
        labels(first)
        labels(itertools.islice(first, steps))
        state = json.loads(json.dumps(first.state_dict()))
    for rank in range(3):
        with load(tmp_path, shard=(rank, 3)) as unbroken:
            expected = [labels(unbroken) for _ in range(3)]
        with load(tmp_path, shard=(rank, 3), state=state) as resumed:
            assert [labels(resumed), labels(resumed)] == [expected[1][steps:], expected[2]]
    with pytest.raises(feedmill.SpecError, match="0/3"):
        load(tmp_path, shard=(0, 2), state=state)


@pytest.mark.parametrize("counts", [(None, "scan"), ("scan", None)], ids=["counted later", "counted before"])
def test_a_single_rank_resumes_whether_or_not_the_shards_are_counted(tmp_path, counts):
    captioned_shards(tmp_path, 22)
    before, after = ({"overrides": {"source.counts": value, "source.interleave": 2}} for value in counts)
    with load(tmp_path, **before) as loader:
        saved = [(step.tolist(), loader.state_dict()) for _, step in loader]
    for taken, (_, state) in enumerate(saved, start=1):
        with load(tmp_path, state=state, **after) as resumed:
            assert labels(resumed) == [step for step, _ in saved[taken:]]
