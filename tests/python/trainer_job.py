"""Runs of tiny models under `feedmill.transformers.Trainer`, the same for one rank and for several."""

import numpy as np
import pytest
import torch
import transformers

import feedmill
from accelerate_job import EPOCHS, SAME_SIZE, load, plain_loop, record, with_bad_sample
from feedmill.transformers import Trainer
from plain import numbered


def classifier(labels=32):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.ViTConfig(image_size=(6, 8), patch_size=2, num_labels=labels, **sizes)
    return transformers.ViTForImageClassification(config)


def convolutional():
    """Its dropped paths show whether a resumed run has PyTorch's random numbers of an unbroken one."""
    torch.manual_seed(0)
    sizes = {"patch_size": 2, "num_stages": 1, "hidden_sizes": [4], "depths": [2], "num_labels": 32}
    config = transformers.ConvNextConfig(drop_path_rate=0.5, layer_scale_init_value=1.0, **sizes)
    return transformers.ConvNextForImageClassification(config)


def arguments(folder, **settings):
    quiet = {"report_to": [], "disable_tqdm": True, "save_strategy": "no"}
    return transformers.TrainingArguments(str(folder), use_cpu=True, **quiet | settings)


class Recording(Trainer):
    def training_step(self, model, inputs, *more):
        self.steps.append(record(inputs))
        return super().training_step(model, inputs, *more)


def train(source, folder, checkpoint=None):
    """Two batches make a step, so an epoch of three batches has two steps."""
    settings = {
        "num_train_epochs": EPOCHS,
        "gradient_accumulation_steps": 2,
        "logging_steps": 1,
        "learning_rate": 0.01,
    }
    if checkpoint is None:
        settings |= {"save_strategy": "steps", "save_steps": 1, "eval_strategy": "steps", "eval_steps": 3}
    with load(source) as loader, load(numbered(5), shuffle=False) as validation:
        trainer = Recording(
            convolutional(), arguments(folder, **settings), train_dataset=loader, eval_dataset=validation
        )
        trainer.steps = []
        trainer.train(checkpoint and str(folder / f"checkpoint-{checkpoint}"))
        trainer.accelerator.wait_for_everyone()
        return {
            "steps": trainer.steps,
            "updates": trainer.state.global_step,
            "samples": trainer.num_examples(trainer.get_train_dataloader()),
            "batch_size": trainer.state.train_batch_size,
            "losses": [entry["loss"] for entry in trainer.state.log_history if "loss" in entry],
            "weights": trainer.model.classifier.weight.flatten().tolist(),
        }


def train_and_resume(source, folder):
    runs = {"plain": plain_loop(source), "unbroken": train(source, folder)}
    return runs | {str(checkpoint): train(source, folder, checkpoint) for checkpoint in (3, 4)}


def check_training(runs, samples):
    """`runs` is what `train_and_resume` gave on one rank."""
    unbroken = runs["unbroken"]
    assert unbroken["steps"] == runs["plain"]
    assert (unbroken["updates"], unbroken["samples"], unbroken["batch_size"]) == (2 * EPOCHS, samples, 4)
    assert np.isfinite(unbroken["losses"]).tolist() == [True] * 2 * EPOCHS
    # Within the second epoch, and at its end.
    for checkpoint, batches in (("3", 5), ("4", 6)):
        assert runs[checkpoint]["steps"] == unbroken["steps"][batches:], checkpoint
        assert runs[checkpoint]["weights"] == pytest.approx(unbroken["weights"], abs=1e-7), checkpoint


def as_regression(batch):
    return batch | {"labels": batch["labels"].float()}


def check_evaluation(source, folder, numbers, is_regression=False, **settings):
    """Metrics and predictions must be those of one batch of the pictures with these `numbers`."""
    model, seen = classifier(1 if is_regression else 32).eval(), []
    collate = as_regression if is_regression else None
    with load(
        numbered(32), ops=[SAME_SIZE], shuffle=False, batch_size=32, shard=(0, 1), collate=collate
    ) as whole:
        [batch] = whole
    with torch.no_grad():
        expected = model(**{key: tensor[list(numbers)] for key, tensor in batch.items()})

    def metrics(prediction):
        seen.append(sorted(prediction.label_ids.tolist()))
        return {}

    with load(source, ops=[SAME_SIZE], shuffle=False, collate=collate, **settings) as loader:
        trainer = Trainer(model, arguments(folder), eval_dataset={"own": loader}, compute_metrics=metrics)
        assert trainer.evaluate()["eval_own_loss"] == pytest.approx(expected.loss.item(), rel=1e-5)
        predicted = trainer.predict(loader)
        assert trainer.evaluation_loop(trainer.get_test_dataloader(loader), "").num_samples == len(numbers)
    assert seen == [list(numbers)] * 3
    assert predicted.label_ids.tolist() == list(numbers)
    np.testing.assert_allclose(predicted.predictions, expected.logits, atol=1e-6)


def for_detr(batch):
    objects = zip(batch["image.boxes"], batch["image.box_labels"], batch["image.box_count"], strict=True)
    labels = [
        {"boxes": boxes[:count] / 8, "class_labels": classes[:count]} for boxes, classes, count in objects
    ]
    return {"pixel_values": batch["image"], "labels": labels}


def check_detection(folder, count):
    """DETR's labels are a list of dicts. Picture number n of the `count` has n % 4 objects."""
    backbone = transformers.ResNetConfig(
        embedding_size=4, hidden_sizes=[4], depths=[1], out_features=["stage1"]
    )
    sizes = {f"{part}_{key}": 1 for part in ("encoder", "decoder") for key in ("layers", "attention_heads")}
    config = transformers.DetrConfig(
        backbone_config=backbone,
        backbone=None,
        use_timm_backbone=False,
        use_pretrained_backbone=False,
        d_model=8,
        encoder_ffn_dim=8,
        decoder_ffn_dim=8,
        num_queries=4,
        num_labels=3,
        **sizes,
    )
    source = {"kind": "coco", "path": folder, "annotations": folder / "objects.json"}
    with load(source, shuffle=False, tensors="all", collate=for_detr) as loader:
        args = arguments(folder.parent / "detr", num_train_epochs=1, eval_do_concat_batches=False)
        trainer = Trainer(transformers.DetrForObjectDetection(config), args, train_dataset=loader)
        assert np.isfinite(trainer.train().training_loss)
        predicted = trainer.predict(loader)
    objects = [len(labels["boxes"]) for step in predicted.label_ids for labels in step]
    assert objects == [number % 4 for number in range(count)]
    assert sum(len(logits) for _, logits, *_ in predicted.predictions) == count


def check_only_padding(folder):
    """One sample on two ranks must give half the gradient that it gives alone, whatever the loss."""
    model = classifier(1)
    source = numbered(4)[3:]
    with load(source, shard=(0, 1), collate=as_regression) as alone:
        [batch] = alone
    [gradient] = torch.autograd.grad(model(**batch).loss, model.classifier.bias)
    args = arguments(folder, num_train_epochs=1, optim="sgd", learning_rate=1.0, max_grad_norm=0)
    args.average_tokens_across_devices = False
    with load(source, collate=as_regression) as loader:
        Trainer(model, args, train_dataset=loader).train()
    torch.testing.assert_close(model.classifier.bias.detach(), -gradient / 2)


def run_all(folder):
    """One rank's part in a job of two. With 17 samples, the second rank's last batch is all padding."""
    tar = {"kind": "tar", "path": folder / "tar"}
    for count in (17, 19):
        check_evaluation(numbered(count), folder / "out", range(count))
        check_evaluation(numbered(count), folder / "out", range(count), is_regression=True)
    check_evaluation(tar, folder / "out", range(19))
    good = [number for number in range(19) if number != 2]
    check_evaluation(with_bad_sample(19, 2), folder / "out", good, on_error="replace")
    check_detection(folder / "coco", 11)
    check_only_padding(folder / "out")
    with (
        load(numbered(9), last_batch="keep") as loader,
        pytest.raises(feedmill.UsageError, match="one step more"),
    ):
        Trainer(classifier(), arguments(folder / "out"), train_dataset=loader).train()
    sources = {"dataset": numbered(17), "tar": tar}
    return {kind: train_and_resume(source, folder / f"trainer-{kind}") for kind, source in sources.items()}
