"""`feedmill run`: its files, its report and its flags."""

import numpy as np
import pytest

from compare import assert_close
from driver import DEVICES, batches_in, feedmill, files_in, pipeline, report, rows, run
from pictures import noise, save_all, upright

KEYS = [f"{name}/{number}.png" for name in ("cat", "dog") for number in range(5)]
AUGMENT = [{"op": "random_resized_crop", "size": 16}, {"op": "horizontal_flip", "p": 0.5}]


def keys_of(batches):
    return [key for key, _ in rows(batches)]


def test_batch_files_are_numbered_across_epochs_and_carry_their_metadata(pets, tmp_path):
    batches = run(pipeline(tmp_path, pets), "--batch-size", 4, "--epochs", 2)
    assert [batch.keys for batch in batches] == [KEYS[:4], KEYS[4:8], KEYS[8:]] * 2
    assert [batch.epoch for batch in batches] == [0, 0, 0, 1, 1, 1]
    assert [batch.failures for batch in batches] == [{}] * 6
    assert {name: (tensor.dtype, tensor.shape) for name, tensor in batches[0].tensors.items()} == {
        "image": (np.uint8, (4, 24, 32, 3)),
        "label": (np.int64, (4,)),
        "valid": (np.bool_, (4,)),
    }
    assert [(row["label"], row["valid"]) for _, row in rows(batches)] == (
        [(0, True)] * 5 + [(1, True)] * 5
    ) * 2
    assert_close(((key, row["image"], upright(pets / key)) for key, row in rows(batches)), 0)


def test_a_seed_gives_identical_files_whatever_the_threads_and_the_device(pets, tmp_path):
    outputs = {"image": {"dtype": "f16", "mean": [0.4], "std": [0.3], "transform": True}}
    path = pipeline(tmp_path, pets, AUGMENT, outputs, {"shuffle": True}, batch_size=4, epochs=2)

    def files(*flags):
        out = tmp_path / "".join(map(str, flags))
        feedmill("run", path, "--out", out, *flags)
        return {file.name: file.read_bytes() for file in files_in(out)}

    expected = files("--threads", 1)
    assert len(expected) == 6
    for flags in [("--threads", 2), ("--threads", 8), ("--device", "opencl:0"), ("--seed", 0)]:
        assert files(*flags) == expected, flags
    assert not set(files("--seed", 1).values()) & set(expected.values())


def test_shards_give_each_sample_once(pets, tmp_path):
    path = pipeline(tmp_path, pets, source={"shuffle": True}, batch_size=2)
    shards = [keys_of(run(path, "--shard", f"{index}/3")) for index in range(3)]
    assert sorted(map(len, shards)) == [3, 3, 4]
    assert sorted(key for shard in shards for key in shard) == KEYS


def test_max_batches_ends_an_endless_run(pets, tmp_path):
    assert (
        keys_of(run(pipeline(tmp_path, pets), "--epochs", "forever", "--max-batches", 12)) == KEYS + KEYS[:2]
    )


def test_the_files_path_is_relative_to_it_and_input_to_the_working_directory(pets, tmp_path):
    path = pipeline(tmp_path, pets.name)
    elsewhere = save_all(tmp_path / "elsewhere", {"pets/other.png": noise(2, 2)})
    assert keys_of(run(path, cwd=elsewhere)) == KEYS
    assert keys_of(run(path, "--input", "pets", cwd=elsewhere)) == ["other.png"]


def test_set_replaces_any_key(pets, tmp_path):
    path = pipeline(tmp_path, pets)
    [batch] = run(path, "--set", "outputs.image.dtype=f16", "--set", "batch_size=10")
    assert (batch.tensors["image"].dtype, len(batch.keys)) == (np.float16, 10)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("command", [["run"], ["bench", "--seconds", 0.2]], ids=["run", "bench"])
def test_the_json_report_has_the_promised_keys(pets, tmp_path, command, device):
    printed = report(*command, pipeline(tmp_path, pets, AUGMENT, batch_size=4), "--device", device)
    stages = [stage["name"] for stage in printed["stages"]]
    assert stages == ["loader", "augment", "rearrange", "output"]
    assert printed["bottleneck"] in [*stages, "consumer"]
    assert printed["device"].startswith(device)
    assert printed["samples_per_second"] > 0
    assert printed["failed"] == 0
    assert {"device", "cpu"} <= printed["decoded"].keys()
    if command == ["run"]:
        assert (printed["samples"], printed["batches"]) == (10, 3)
        assert (printed["decoded"]["device"], printed["decoded"]["cpu"]) == (0, 10)
    else:
        assert printed["samples"] == 4 * printed["batches"], "all of bench's batches are full"


@pytest.fixture
def with_a_bad_file(pets, tmp_path):
    save_all(pets, {"dog/1.png": b"not a picture"})
    return pipeline(tmp_path, pets, batch_size=4)


@pytest.mark.parametrize("device", DEVICES)
def test_a_bad_file_fails_the_run_by_name_after_the_earlier_batches(with_a_bad_file, tmp_path, device):
    result = feedmill("run", with_a_bad_file, "--device", device, "--out", tmp_path / "out", status=1)
    assert "dog/1.png" in result.stderr
    assert result.stdout == ""
    assert keys_of(batches_in(tmp_path / "out")) == KEYS[:4]


def test_on_error_skip_leaves_the_sample_out_and_lists_it(with_a_bad_file):
    batch = run(with_a_bad_file, "--on-error", "skip")[1]
    assert batch.keys == ["cat/4.png", "dog/0.png", "dog/2.png"]
    assert list(batch.failures) == ["dog/1.png"]
    assert "not an image" in batch.failures["dog/1.png"]
    printed = report("run", with_a_bad_file, "--on-error", "skip")
    assert (printed["samples"], printed["failed"]) == (9, 1)


def test_on_error_replace_copies_the_row_before(with_a_bad_file):
    batch = run(with_a_bad_file, "--on-error", "replace")[1]
    assert batch.tensors["valid"].tolist() == [True, True, False, True]
    assert np.array_equal(batch.tensors["image"][2], batch.tensors["image"][1])
    assert list(batch.failures) == ["dog/1.png"]
