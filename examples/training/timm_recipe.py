"""Trains with timm's recipe for DeiT on a folder of classes: timm_recipe.py FOLDER MODEL"""

import sys

import timm
import torch

from feedmill.torch import Loader

folder = {"kind": "folder", "path": sys.argv[1]}
centre = timm.data.create_transform(224)
val = Loader(source=folder, split={"part": "val", "fraction": 0.25}, transform=centre, batch_size=8)
classes = len(val.dataset.classes)

augment = timm.data.create_transform(
    224, is_training=True, auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.25, re_mode="pixel"
)
mix = timm.data.Mixup(mixup_alpha=0.8, cutmix_alpha=1.0, label_smoothing=0.1, num_classes=classes)
source = folder | {"shuffle": True, "repeat_augment": 3, "split": {"part": "train", "fraction": 0.25}}
train = Loader(source=source, transform=[augment, mix], batch_size=8, last_batch="drop")
print(train)

model = timm.create_model(sys.argv[2], num_classes=classes).to(train.device)
optimizer = torch.optim.AdamW(model.parameters())
for epoch in range(2):
    model.train()
    for images, soft_labels in train:
        loss = torch.nn.CrossEntropyLoss()(model(images), soft_labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    model.eval()
    with torch.no_grad():
        correct = sum(int((model(images).argmax(1) == labels).sum()) for images, labels in val)
    print(f"epoch {epoch}: loss {loss:.3f}, {correct} of {len(val.dataset)} right")
