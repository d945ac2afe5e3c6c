"""The loader under Hugging Face's `Trainer`, on one rank and on two."""

import logging

import pytest
import transformers

import feedmill
from accelerate_job import EPOCHS, NAMES, STEPS, load, plain_loop, with_bad_sample
from feedmill.transformers import Trainer
from plain import captioned_shards, coco_folder, numbered
from trainer_job import (
    arguments,
    check_detection,
    check_evaluation,
    check_training,
    classifier,
    train,
    train_and_resume,
)

pytestmark = pytest.mark.usefixtures("fresh_accelerate")


@pytest.mark.parametrize("kind", ["dataset", "tar"])
def test_one_rank_trains_on_a_plain_loops_batches_and_resumes_at_the_next(tmp_path, kind):
    captioned_shards(tmp_path, 11)
    source = numbered(11) if kind == "dataset" else {"kind": "tar", "path": tmp_path}
    check_training(train_and_resume(source, tmp_path / "out"), samples=11)


def test_a_checkpoint_without_the_loaders_state_resumes_at_the_next_batch_too(tmp_path):
    train(numbered(11), tmp_path)
    [file] = tmp_path.glob("checkpoint-3/feedmill*")
    file.unlink()
    assert train(numbered(11), tmp_path, 3)["steps"] == plain_loop(numbered(11))[5:]


@pytest.mark.parametrize("is_regression", [False, True])
def test_padded_and_replaced_rows_count_in_no_metric(tmp_path, is_regression):
    settings = {"on_error": "replace", "last_batch": "pad"}
    check_evaluation(with_bad_sample(11, 1), tmp_path, [0, *range(2, 11)], is_regression, **settings)


def test_metrics_for_each_batch_are_told_the_last(tmp_path):
    calls = []

    def metrics(prediction, compute_result):
        calls.append((prediction.label_ids.tolist(), compute_result))
        return {}

    with load(numbered(6), shuffle=False, last_batch="pad", tensors=NAMES | {"unused": "key"}) as loader:
        Trainer(classifier(), arguments(tmp_path, batch_eval_metrics=True), compute_metrics=metrics).evaluate(
            loader
        )
    assert calls == [([0, 1, 2, 3], False), ([4, 5], True)]


def test_detr_trains_and_predicts_with_a_list_of_labels(tmp_path):
    check_detection(coco_folder(tmp_path / "coco", 6), 6)


def test_an_ordinary_data_set_is_still_taken(tmp_path):
    with load(numbered(3), batch_size=1, shuffle=False) as loader:
        items = [{key: tensor[0] for key, tensor in batch.items()} for batch in loader]
    trainer = Trainer(classifier(), arguments(tmp_path, num_train_epochs=1), train_dataset=items)
    assert trainer.train().global_step == 1
    assert trainer.predict(items).label_ids.tolist() == [0, 1, 2]


def test_the_stock_trainer_is_refused_with_the_way_out(tmp_path):
    with load(numbered(11), last_batch="pad") as loader:
        trainer = transformers.Trainer(classifier(), arguments(tmp_path), train_dataset=loader)
        for call in (
            trainer.train,
            lambda: trainer.predict(loader),
            lambda: trainer.evaluation_loop(loader, ""),
        ):
            with pytest.raises(feedmill.UsageError, match=r"feedmill\.transformers"):
                call()


@pytest.mark.parametrize(
    ("tensors", "settings", "message"),
    [(None, {}, "needs batches that are dicts"), (NAMES, {"auto_find_batch_size": True}, "cannot change")],
)
def test_what_cannot_work_is_an_error(tmp_path, tensors, settings, message):
    with load(numbered(4), tensors=tensors) as loader, pytest.raises(feedmill.UsageError, match=message):
        Trainer(classifier(), arguments(tmp_path, **settings), train_dataset=loader).train()


def test_arguments_that_the_loader_overrules_are_named(tmp_path, caplog):
    args = arguments(tmp_path, per_device_train_batch_size=2, dataloader_drop_last=True)
    with load(numbered(4)) as loader, caplog.at_level(logging.WARNING):
        Trainer(classifier(), args, lambda items: items, loader).get_train_dataloader()
    for name in ("per_device_train_batch_size", "dataloader_drop_last", "data_collator"):
        assert f"`{name}`" in caplog.text


@pytest.mark.parametrize(("kind", "samples"), [("dataset", 17), ("tar", 19)])
def test_two_ranks_share_each_epoch_and_resume_at_the_next_batch(two_ranks, kind, samples):
    """The job itself checks metrics, predictions and DETR: see `trainer_job.run_all`."""
    runs = [records["trainer"][kind] for records in two_ranks]
    for own in runs:
        check_training(own, samples)
    assert runs[0]["unbroken"]["weights"] == runs[1]["unbroken"]["weights"]
    for first in range(0, EPOCHS * STEPS, STEPS):
        steps = [step for own in runs for step in own["unbroken"]["steps"][first : first + STEPS]]
        assert sorted(label for labels, _ in steps for label in labels if label != -100) == list(
            range(samples)
        )
