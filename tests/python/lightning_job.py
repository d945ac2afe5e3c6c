"""A Lightning model that records its batches. As a script, it is a job of two ranks that then resumes."""

import json
import sys
from pathlib import Path

import lightning
import torch

from feedmill import ops
from feedmill.torch import Loader

EPOCHS = 3


class Recorder(lightning.LightningModule):
    """With a `folder`, it saves a checkpoint at each step of the second epoch and at its end."""

    def __init__(self, folder=None):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.folder, self.steps = folder, []

    def training_step(self, batch, index):
        images, labels, *texts = batch
        self.steps.append([labels.tolist(), images.sum((1, 2, 3)).tolist(), *texts])
        return self.weight.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def save(self, name):
        if self.folder and self.current_epoch == 1:
            self.trainer.save_checkpoint(self.folder / f"{name}.ckpt")

    def on_train_batch_end(self, outputs, batch, index):
        self.save(index + 1)

    def on_train_epoch_end(self):
        self.save("end")


class Validating(Recorder):
    def validation_step(self, batch, index):
        pass

    def on_validation_end(self):
        self.save("validated")


class Gathering(Recorder):
    def validation_step(self, batch, index):
        self.steps += self.trainer.val_dataloaders.gather(batch[1]).tolist()


def load(source, **settings):
    """Its noise shows whether a sample's draws are those of its epoch."""
    recipe = [ops.gaussian_noise()]
    outputs = {"image": {"dtype": "u8"}}
    return Loader(
        source=source, ops=recipe, outputs=outputs, batch_size=4, shuffle=True, device="cpu", **settings
    )


def fit(model, loader, checkpoint=None, validation=None, **settings):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(accelerator="cpu", enable_checkpointing=False, **quiet, **settings)
    with loader:
        trainer.fit(model, loader, validation, ckpt_path=checkpoint)
    return model.steps


def main(folder):
    sources = {kind: {"kind": kind, "path": folder / kind} for kind in ("folder", "tar")}
    settings = {"devices": 2, "strategy": "ddp", "max_epochs": EPOCHS}
    # As in most scripts, the loaders are made before there is a process group.
    runs = {
        (kind, checkpoint): load(source)
        for kind, source in sources.items()
        for checkpoint in (None, "1", "3", "end")
    }
    next(iter(runs["tar", None]))
    records = {}
    for (kind, checkpoint), loader in runs.items():
        saved = folder / f"saved-{kind}"
        model = Recorder(None if checkpoint else saved)
        path = checkpoint and saved / f"{checkpoint}.ckpt"
        records[f"{kind} {checkpoint or 'unbroken'}"] = fit(model, loader, path, **settings)
    model = Gathering()
    with load(sources["folder"]) as loader:
        lightning.Trainer(accelerator="cpu", logger=False, **settings).validate(model, loader)
    records["gathered"] = model.steps
    (folder / f"{torch.distributed.get_rank()}.json").write_text(json.dumps(records))
    torch.distributed.barrier()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
