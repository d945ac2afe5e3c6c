"""Fine-tunes a classifier on a Hugging Face data set under `Trainer`: hugging_face.py DATASET MODEL"""

import sys

import datasets
import torch
from torchvision.transforms import v2
from transformers import AutoModelForImageClassification, EvalPrediction, TrainingArguments

from feedmill.torch import Loader
from feedmill.transformers import Trainer


def accuracy(result: EvalPrediction) -> dict[str, float]:
    return {"accuracy": (torch.tensor(result.predictions).argmax(1).numpy() == result.label_ids).mean()}


data = datasets.load_dataset(sys.argv[1])
to_floats = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5] * 3, [0.5] * 3)]
augment = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), *to_floats])
centre = v2.Compose([v2.Resize(256), v2.CenterCrop(224), *to_floats])
names = {"pixel_values": "image", "labels": "label"}
train = Loader(source=data["train"], transform=augment, tensors=names, batch_size=8, shuffle=True)
test = Loader(source=data["test"], transform=centre, tensors=names, batch_size=8)

model = AutoModelForImageClassification.from_pretrained(
    sys.argv[2], id2label=dict(enumerate(train.dataset.classes)), ignore_mismatched_sizes=True
)
arguments = TrainingArguments("classifier", num_train_epochs=2, eval_strategy="epoch")
trainer = Trainer(model, arguments, train_dataset=train, eval_dataset=test, compute_metrics=accuracy)
trainer.train()
