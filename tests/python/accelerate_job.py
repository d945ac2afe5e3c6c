"""Loops under Accelerate. As a script, it is one rank of a job, which records what these loops and those
under `Trainer` give."""

import json
import sys
from pathlib import Path

import pytest
import torch
from accelerate import Accelerator, DataLoaderConfiguration

import feedmill
from feedmill import ops
from feedmill.torch import Loader
from plain import numbered

EPOCHS, STEPS = 3, 3
NAMES = {"pixel_values": "image", "labels": "label"}
# It changes no picture, and gives a size to a batch that is all padding.
SAME_SIZE = ops.resize([6, 8])


def load(source, **settings):
    """Its noise shows whether a sample's draws are those of its epoch."""
    defaults = {"ops": [SAME_SIZE, ops.gaussian_noise()], "tensors": NAMES, "shuffle": True, "batch_size": 4}
    return Loader(source=source, device="cpu", **defaults | settings)


def record(batch):
    return [batch["labels"].tolist(), batch["pixel_values"].sum((1, 2, 3)).tolist()]


def plain_loop(source, epochs=EPOCHS, **settings):
    with load(source, **settings) as loader:
        return [record(batch) for _ in range(epochs) for batch in loader]


def train(source, folder, resumed_at=0, how="load"):
    """Accumulates over two batches, and saves after each. `how` it resumes has `load`, `skip` or both."""
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    model = torch.nn.Linear(3, 32)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    model, optimizer, loader, scheduler = accelerator.prepare(model, optimizer, load(source), scheduler)
    first_epoch, skipped = divmod(resumed_at, len(loader))
    if resumed_at and "load" in how:
        accelerator.load_state(folder / str(resumed_at))
    else:
        loader.set_epoch(first_epoch)
    steps, syncs = [], []
    for epoch in range(first_epoch, EPOCHS):
        is_skipping = epoch == first_epoch and "skip" in how
        for batch in accelerator.skip_first_batches(loader, skipped) if is_skipping else loader:
            with accelerator.accumulate(model):
                logits = model(batch["pixel_values"].mean((2, 3)))
                accelerator.backward(torch.nn.functional.cross_entropy(logits, batch["labels"]))
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
            steps.append(record(batch))
            syncs.append(accelerator.sync_gradients)
            if not resumed_at:
                accelerator.save_state(folder / str(len(steps)))
    loader.close()
    accelerator.wait_for_everyone()
    return {"steps": steps, "syncs": syncs, "schedule": scheduler.scheduler.last_epoch}


def train_and_resume(source, folder):
    runs = {"plain": plain_loop(source), "unbroken": train(source, folder)}
    for how in ("load", "skip", "load and skip"):
        for step in (STEPS + 2, 2 * STEPS):
            runs[f"{how} {step}"] = train(source, folder, step, how)
    return runs


def check_training(runs, ranks):
    """`runs` is what `train_and_resume` gave on one rank."""
    unbroken = runs["unbroken"]
    assert len(runs["plain"]) == EPOCHS * STEPS
    assert unbroken["steps"] == runs["plain"]
    assert unbroken["syncs"] == [False, True, True] * EPOCHS
    assert unbroken["schedule"] == 2 * EPOCHS * ranks
    for how in ("load", "skip", "load and skip"):
        for step in (STEPS + 2, 2 * STEPS):
            resumed = runs[f"{how} {step}"]
            assert resumed["steps"] == unbroken["steps"][step:], (how, step)
            assert resumed["syncs"] == unbroken["syncs"][step:], (how, step)


def evaluate(source, **settings):
    """Each row's label, pixel value and key, as `gather_for_metrics` and as `loader.gather` give them."""
    accelerator = Accelerator(cpu=True)
    gathered = {"accelerate": [], "loader": []}
    with accelerator.prepare(
        load(source, ops=[SAME_SIZE], shuffle=False, tensors="all", **settings)
    ) as loader:
        for batch in loader:
            assert batch["key"] == loader.batch.keys
            tensors = batch["label"], (255 * batch["image"].amax((1, 2, 3))).round().long()
            for name, gather in (("accelerate", accelerator.gather_for_metrics), ("loader", loader.gather)):
                labels, pixels = gather(tensors)
                gathered[name] += zip(labels.tolist(), pixels.tolist(), gather(batch["key"]), strict=True)
    return {name: [[label, pixel, int(key)] for label, pixel, key in rows] for name, rows in gathered.items()}


def with_bad_sample(count, bad):
    return [(b"no picture", bad) if number == bad else (image, number) for image, number in numbered(count)]


def gather_boxes(folder):
    """Each picture's key and the labels of its boxes, with their padding."""
    accelerator = Accelerator(cpu=True)
    source = {"kind": "coco", "path": folder, "annotations": folder / "objects.json"}
    with accelerator.prepare(load(source, shuffle=False, tensors=["key", "image.box_labels"])) as loader:
        return [
            row
            for keys, labels in loader
            for row in accelerator.gather_for_metrics(list(zip(keys, labels.tolist(), strict=True)))
        ]


def main(folder):
    import trainer_job

    splitting = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(split_batches=True))
    with load(numbered(8)) as loader, pytest.raises(feedmill.UsageError, match="divide `batch_size` by 2"):
        splitting.prepare(loader)
    sources = {"dataset": numbered(19), "tar": {"kind": "tar", "path": folder / "tar"}}
    records = {
        f"train {kind}": train_and_resume(source, folder / f"saved-{kind}")
        for kind, source in sources.items()
    }
    records |= {f"evaluate {count}": evaluate(numbered(count)) for count in (3, 16, 17, 19, 23)}
    records["evaluate tar"] = evaluate(sources["tar"])
    records["evaluate bad"] = evaluate(with_bad_sample(19, 10), on_error="replace")
    records["boxes"] = gather_boxes(folder / "coco")
    records["trainer"] = trainer_job.run_all(folder)
    (folder / f"{torch.distributed.get_rank()}.json").write_text(json.dumps(records))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
