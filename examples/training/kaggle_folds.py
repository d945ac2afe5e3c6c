"""Trains on all folds of a Kaggle table but one, under Lightning: kaggle_folds.py FOLDER MODEL FOLD"""

import sys

import lightning
import pandas as pd
import timm
import torch

from feedmill import Dataset
from feedmill.torch import Loader


class Classifier(lightning.LightningModule):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.network = timm.create_model(sys.argv[2], num_classes=classes)

    def training_step(self, batch: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self.network(batch[0]), batch[1])

    def validation_step(self, batch: tuple[torch.Tensor, torch.Tensor]) -> None:
        self.log("val_loss", self.training_step(batch), prog_bar=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters())


def loader(folds: set[int], is_training: bool) -> Loader:
    rows = Dataset(table, root=sys.argv[1], image="train/{id}.jpg", label="breed", where={"fold": folds})
    recipe = timm.data.create_transform(224, is_training=is_training)
    return Loader(source=rows, transform=recipe, batch_size=8, shuffle=is_training)


table, held_out = pd.read_csv(f"{sys.argv[1]}/train.csv"), {int(sys.argv[3])}
train, val = loader(set(table["fold"]) - held_out, True), loader(held_out, False)
trainer = lightning.Trainer(max_epochs=2)
trainer.fit(Classifier(len(train.dataset.classes)), train, val)
