"""The loader under Accelerate, on one rank and on two."""

import itertools
import logging

import pytest
import torch
from accelerate import Accelerator

import feedmill
from accelerate_job import (
    EPOCHS,
    STEPS,
    check_training,
    evaluate,
    load,
    plain_loop,
    record,
    train_and_resume,
    with_bad_sample,
)
from plain import captioned_shards, numbered

pytestmark = pytest.mark.usefixtures("fresh_accelerate")


def rows(numbers):
    return [[number] * 3 for number in numbers]


@pytest.mark.parametrize("kind", ["dataset", "tar"])
def test_one_rank_accumulates_to_the_epochs_end_and_resumes_at_the_next_batch(tmp_path, kind):
    captioned_shards(tmp_path, 11)
    source = numbered(11) if kind == "dataset" else {"kind": "tar", "path": tmp_path, "counts": "scan"}
    check_training(train_and_resume(source, tmp_path / "saved"), ranks=1)


def test_one_rank_gathers_neither_padded_nor_replaced_rows():
    expected = rows([0, *range(2, 11)])
    gathered = evaluate(with_bad_sample(11, 1), on_error="replace", last_batch="pad")
    assert (sorted(gathered["accelerate"]), gathered["loader"]) == (expected, expected)


def test_the_end_of_an_epoch_of_unknown_length_is_told(tmp_path):
    captioned_shards(tmp_path, 12)
    accelerator = Accelerator(cpu=True)
    with accelerator.prepare(load({"kind": "tar", "path": tmp_path})) as loader:
        assert [accelerator.gradient_state.end_of_dataloader for _ in loader] == [False, False, True]
        next(iter(loader))
        assert not accelerator.gradient_state.in_dataloader


def test_without_a_length_a_loaded_state_outweighs_the_count_of_skipped_steps(tmp_path):
    captioned_shards(tmp_path, 12)
    source, accelerator = {"kind": "tar", "path": tmp_path}, Accelerator(cpu=True)
    with accelerator.prepare(load(source)) as loader:
        list(loader)
        next(iter(loader))
        accelerator.save_state(tmp_path / "saved")
        accelerator.load_state(tmp_path / "saved")
        rest = [record(batch) for batch in accelerator.skip_first_batches(loader, STEPS + 1)]
    assert rest == plain_loop(source, 2)[STEPS + 1 :]


def test_rows_that_cannot_be_left_out_are_a_warning(caplog):
    accelerator = Accelerator(cpu=True)
    with accelerator.prepare(load(with_bad_sample(1, 0), on_error="replace")) as loader:
        for batch in loader:
            assert loader.gather(batch["labels"]).tolist() == []
            with caplog.at_level(logging.WARNING):
                accelerator.gather_for_metrics(batch["labels"])
    assert "Call `loader.gather` in its place" in caplog.text


def test_captions_are_tokenised_by_collate(tmp_path):
    def tokenise(batch):
        return {"input_ids": torch.tensor([[int(text.split()[-1])] for text in batch["txt"]]), **batch}

    captioned_shards(tmp_path, 8)
    loader = load({"kind": "tar", "path": tmp_path, "fields": ["txt"]}, tensors="all", collate=tokenise)
    with Accelerator(cpu=True).prepare(loader):
        pairs = [torch.stack([batch["input_ids"][:, 0], batch["label"]], 1) for batch in loader]
    assert sorted(torch.cat(pairs).tolist()) == [[number, number] for number in range(8)]


def test_a_swapped_row_does_not_give_anothers_geometry():
    loader = load(with_bad_sample(3, 0), on_error="replace", shuffle=False)
    with Accelerator(cpu=True).prepare(loader):
        assert next(iter(loader))["labels"].tolist() == [2, 1, -100]
        with pytest.raises(feedmill.UsageError, match="row 0 was swapped"):
            loader.batch.geometry("image", 0)


def test_skipping_after_a_loaded_state_reads_no_earlier_sample(tmp_path):
    class Watched(list):
        def __getitem__(self, index):
            read.add(index)
            return super().__getitem__(index)

    read, accelerator = set(), Accelerator(cpu=True)
    with accelerator.prepare(load(Watched(numbered(80)), shuffle=False, prefetch=1)) as loader:
        list(itertools.islice(loader, 5))
        accelerator.save_state(tmp_path)
        accelerator.load_state(tmp_path)
        read.clear()
        rest = accelerator.skip_first_batches(loader, 5)
        assert (len(rest), next(iter(rest))["labels"].tolist()) == (15, [20, 21, 22, 23])
        assert read.isdisjoint(range(20))


@pytest.mark.parametrize("loads", [False, True])
def test_skipping_a_whole_epoch_leads_to_the_next(tmp_path, loads):
    accelerator = Accelerator(cpu=True)
    with accelerator.prepare(load(numbered(11))) as loader:
        if loads:
            for _ in loader:
                accelerator.save_state(tmp_path)
            accelerator.load_state(tmp_path)
        assert list(accelerator.skip_first_batches(loader, STEPS)) == []
        assert [record(batch) for batch in loader] == plain_loop(numbered(11), 2)[STEPS:]


def test_a_validation_that_was_cut_short_is_whole_after_a_resume(tmp_path):
    accelerator = Accelerator(cpu=True)
    training, validation = accelerator.prepare(load(numbered(11)), load(numbered(11), shuffle=False))
    with training, validation:
        next(iter(training))
        next(iter(validation))
        accelerator.save_state(tmp_path)
        accelerator.load_state(tmp_path)
        assert (len(list(training)), len(list(validation))) == (STEPS - 1, STEPS)


def test_a_missing_state_is_a_warning_and_a_damaged_one_an_error(tmp_path, caplog):
    accelerator = Accelerator(cpu=True)
    with accelerator.prepare(load(numbered(11))):
        accelerator.save_state(tmp_path)
        [file] = tmp_path.glob("feedmill*")
        file.write_text("{")
        with pytest.raises(feedmill.SpecError, match=f"{file.name} is not a loader's state"):
            accelerator.load_state(tmp_path)
        file.unlink()
        with caplog.at_level(logging.WARNING):
            accelerator.load_state(tmp_path)
    assert "has no state of the loader" in caplog.text


def test_a_shard_that_accelerate_does_not_know_of_is_refused(monkeypatch):
    accelerator = Accelerator(cpu=True)
    monkeypatch.setenv("WORLD_SIZE", "2")
    with load(numbered(11)) as loader, pytest.raises(feedmill.UsageError, match="shard 0/2, but Accelerate"):
        accelerator.prepare(loader)


def test_only_accelerate_takes_the_loader_for_a_dataloader():
    with load(numbered(11)) as loader:
        assert Accelerator(cpu=True).prepare(loader) is loader
        assert not isinstance(loader, torch.utils.data.DataLoader)


@pytest.mark.parametrize("kind", ["dataset", "tar"])
def test_two_ranks_share_each_epoch_and_resume_at_the_next_batch(two_ranks, kind):
    runs = [records[f"train {kind}"] for records in two_ranks]
    for own in runs:
        check_training(own, ranks=2)
    for first in range(0, EPOCHS * STEPS, STEPS):
        steps = [step for own in runs for step in own["unbroken"]["steps"][first : first + STEPS]]
        assert sorted(label for labels, _ in steps for label in labels) == [-100] * 5 + list(range(19))


@pytest.mark.parametrize(
    ("name", "numbers"),
    [*((count, range(count)) for count in (3, 16, 17, 19, 23)), ("bad", [*range(10), *range(11, 19)])],
)
def test_two_ranks_gather_each_sample_once(two_ranks, name, numbers):
    for records in two_ranks:
        assert sorted(records[f"evaluate {name}"]["accelerate"]) == rows(numbers)
        assert records[f"evaluate {name}"]["loader"] == rows(numbers)


def test_two_ranks_gather_each_sample_of_an_archive_once(two_ranks):
    for records in two_ranks:
        assert [sorted(gathered) for gathered in records["evaluate tar"].values()] == [rows(range(19))] * 2


def test_a_row_that_changes_rank_keeps_its_boxes(two_ranks):
    gathered = sorted(two_ranks[0]["boxes"])
    assert [key for key, _ in gathered] == [f"{number:02}.png" for number in range(11)]
    assert [len(labels) - labels.count(-1) for _, labels in gathered] == [number % 4 for number in range(11)]
