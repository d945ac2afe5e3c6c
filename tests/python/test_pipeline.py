"""Describing a pipeline in Python, and taking, changing and saving its stream."""

import io
import json
import logging
import pickle
import tomllib

import numpy as np
import pytest
from PIL import Image

import driver
import feedmill
from feedmill import Pipeline, ops
from pictures import upright
from plain import KEYS, contents, start

TRAIN = driver.ROOT / "pipelines/train.toml"
RANDOM = {"ops": [ops.random_resized_crop(8), ops.horizontal_flip(0.5)], "shuffle": True, "epochs": 2}


@pytest.mark.parametrize("device", driver.DEVICES)
def test_batches_have_the_files_pixels_keys_and_labels(pets, device):
    with start(input=pets, device=device) as pipeline:
        assert (len(pipeline), pipeline.summary.classes, pipeline.summary.samples) == (3, ["cat", "dog"], 10)
        batches = list(pipeline)
    assert [(len(batch), batch.epoch, batch.index) for batch in batches] == [(4, 0, 0), (4, 0, 1), (2, 0, 2)]
    assert [key for batch in batches for key in batch.keys] == KEYS
    assert np.array_equal(
        np.concatenate([batch["image"] for batch in batches]), [upright(pets / key) for key in KEYS]
    )
    assert np.concatenate([batch["label"] for batch in batches]).tolist() == [0] * 5 + [1] * 5
    assert list(batches[0].tensors) == ["image", "label", "valid"]
    with pytest.raises(KeyError, match="no tensor `images`: it has `image`"):
        batches[0]["images"]


def test_a_file_a_dict_and_operator_functions_give_the_commands_batches(pets):
    settings = {"input": pets, "batch_size": 4, "device": "cpu", "seed": 7}
    flags = ["--input", pets, "--batch-size", 4, "--device", "cpu", "--seed", 7]
    expected = [(0, batch.keys, batch.tensors["image"].tobytes()) for batch in driver.run(TRAIN, *flags)]
    described = tomllib.loads(TRAIN.read_text())
    recipe = [ops.random_resized_crop((224, 224), scale=np.array([0.08, 1])), ops.horizontal_flip(p=0.5)]
    assert contents(Pipeline.from_file(TRAIN, **settings)) == expected
    assert contents(Pipeline.from_dict(described, **settings)) == expected
    assert contents(Pipeline(ops=recipe, outputs=described["outputs"], shuffle=True, **settings)) == expected


def test_branches_draws_and_overrides_reach_the_pipeline(pets):
    branches = [
        ops.resize([6, 8], id="small"),
        ops.center_crop(ops.choice([4], per="batch"), from_="input", id="middle"),
    ]
    outputs = {"small": {"from": "small"}, "middle": {"from": "middle", **driver.PIXELS}}
    batch = next(
        start(
            input=pets, ops=branches, outputs=outputs, shard=(1, 2), overrides={"outputs.small.dtype": "f16"}
        )
    )
    assert (batch["small"].shape, batch["small"].dtype, batch.keys) == ((4, 3, 6, 8), "f16", KEYS[1:9:2])
    assert np.array_equal(batch["middle"].numpy()[0], np.array(upright(pets / KEYS[1]))[10:14, 14:18])


def test_errors_have_the_commands_messages(pets, tmp_path):
    path = driver.pipeline(tmp_path, pets, [{"op": "resise", "size": 8}])
    with pytest.raises(feedmill.SpecError, match="did you mean `resize`") as wrong:
        Pipeline.from_file(path)
    assert f"error: {wrong.value}\n" == driver.feedmill("run", path, status=2).stderr

    (pets / "cat/2.png").write_bytes(b"no picture")
    path = driver.pipeline(tmp_path, pets)
    pipeline = Pipeline.from_file(path)
    assert [next(pipeline).keys for _ in range(2)] == [["cat/0.png"], ["cat/1.png"]]
    with pytest.raises(feedmill.SampleError, match=r"cat/2\.png") as bad:
        next(pipeline)
    assert f"error: {bad.value}\n" in driver.feedmill("run", path, status=1).stderr
    assert list(pipeline) == []
    assert str(pickle.loads(pickle.dumps(bad.value))) == str(bad.value)


@pytest.mark.parametrize(
    ("settings", "kind", "words"),
    [
        ({"bach_size": 2}, feedmill.SpecError, "did you mean `batch_size`"),
        ({"ops": [print]}, feedmill.SpecError, "come from `feedmill.ops`"),
        ({"num_workers": 8}, feedmill.SpecError, "set `threads`"),
        ({"source": "photos"}, feedmill.SpecError, "give that as `input`"),
        ({"input": "no such folder"}, feedmill.SourceError, "no such folder"),
        ({"device": "cuda:99"}, feedmill.DeviceError, "there is no device `cuda:99`"),
        ({"state": {"step": 3}}, feedmill.SpecError, "one from `state_dict`"),
    ],
)
def test_a_wrong_call_names_its_cause(pets, settings, kind, words):
    with pytest.raises(kind, match=words):
        start(**{"input": pets} | settings)


def test_a_mean_in_levels_is_refused_with_the_numbers_to_write(pets):
    with pytest.raises(feedmill.SpecError, match=r"0\.485, 0\.456, 0\.406"):
        start(input=pets, outputs={"image": {"mean": [123.7, 116.3, 103.5], "std": 58}})


def test_skipped_samples_are_listed_counted_and_logged(pets, caplog):
    (pets / "dog/1.png").write_bytes(b"")
    with caplog.at_level(logging.INFO), start(input=pets, on_error="skip") as pipeline:
        assert [failure.key for batch in pipeline for failure in batch.failures] == ["dog/1.png"]
        assert [pipeline.statistics()[name] for name in ("samples", "batches", "failed")] == [9, 3, 1]
    assert ("feedmill", logging.INFO, "running on the CPU") in caplog.record_tuples
    assert any(level == logging.WARNING and "dog/1.png" in line for _, level, line in caplog.record_tuples)


def test_an_endless_pipeline_has_no_length_and_can_go_back(pets):
    with start(input=pets, **RANDOM | {"epochs": "forever"}) as pipeline:
        with pytest.raises(TypeError, match="no known end"):
            len(pipeline)
        first = contents(next(pipeline) for _ in range(4))
        assert (pipeline.position, bool(pipeline)) == ((1, 1), True)
        pipeline.reset(0)
        assert contents(next(pipeline) for _ in range(4)) == first
    assert list(pipeline) == []


def test_a_parameter_changes_from_the_batch_that_is_named(pets):
    with start(input=pets, **RANDOM) as pipeline:
        assert pipeline.set({"ops.0.size": (5, 7)}, epoch=1, batch=1) == (1, 1)
        with pytest.raises(feedmill.SpecError, match="size"):
            pipeline.set({"ops.0.size": -1})
        assert [batch["image"].shape[1:3] for batch in pipeline] == [(8, 8)] * 4 + [(5, 7)] * 2


@pytest.mark.parametrize("taken", [0, 2, 3, 6])
def test_a_state_resumes_with_the_same_batches(pets, taken):
    with start(input=pets, **RANDOM) as pipeline:
        pipeline.set({"ops.0.size": 5}, epoch=1)
        for _ in range(taken):
            next(pipeline)
        state = json.loads(json.dumps(pipeline.state_dict()))
        rest = contents(pipeline)
    assert len(rest) == 6 - taken
    with start(input=pets, **RANDOM) as later:
        next(later)
        later.load_state_dict(state)
        assert contents(later) == rest
    assert contents(start(input=pets, state=state, **RANDOM)) == rest


def test_a_refused_state_leaves_the_pipeline_as_it_was(pets):
    pipeline = start(input=pets)
    next(pipeline)
    with pytest.raises(feedmill.SpecError, match="`seed` was 1, and is now 0"):
        pipeline.load_state_dict(start(input=pets, seed=1).state_dict())
    assert next(pipeline).keys == KEYS[4:8]


def test_a_preview_is_the_commands_sheet_and_takes_no_batch(pets, tmp_path):
    path = driver.pipeline(tmp_path, pets, batch_size=4)
    driver.feedmill("preview", path, "--out", tmp_path / "sheet.png", "--samples", 6)
    with Pipeline(path) as pipeline:
        shown = Image.open(io.BytesIO(pipeline.preview(6)._repr_png_()))
        batch = next(pipeline)
    assert np.array_equal(shown, Image.open(tmp_path / "sheet.png"))
    assert batch.keys == KEYS[:4]
    batch.preview(1).save(tmp_path / "one.png")
    assert np.array_equal(np.array(Image.open(tmp_path / "one.png"))[4:-4, 4:-4], upright(pets / KEYS[0]))


def test_an_acknowledged_batch_leaves_a_watched_folder(pets):
    with start(source={"kind": "watch", "path": pets, "after": "delete"}) as pipeline:
        batch = next(pipeline)
        batch.acknowledge()
    assert batch.keys
    assert [key for key in KEYS if not (pets / key).exists()] == sorted(batch.keys)
