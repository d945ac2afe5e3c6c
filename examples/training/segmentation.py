"""Trains a segmenter with an Albumentations `Compose`: segmentation.py IMAGES MASKS CLASSES"""

import sys
from pathlib import Path

import albumentations as A
import torch
from torchvision.models.segmentation import lraspp_mobilenet_v3_large

from feedmill.torch import Loader

recipe = A.Compose(
    [
        A.RandomScale(0.5, p=1),
        A.PadIfNeeded(256, 256, fill_mask=255),
        A.RandomCrop(256, 256),
        A.HorizontalFlip(),
        A.OneOf([A.RandomBrightnessContrast(), A.HueSaturationValue()]),
        A.Normalize(),
        A.ToTensorV2(),
    ]
)
photos, masks = Path(sys.argv[1]), Path(sys.argv[2])
items = [{"image": photo, "mask": masks / f"{photo.stem}.png"} for photo in sorted(photos.glob("*.jpg"))]
loader = Loader(source=items, transform=recipe, tensors=["image", "image.mask"], batch_size=4, shuffle=True)

model = lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=int(sys.argv[3])).to(loader.device)
optimizer = torch.optim.AdamW(model.parameters())
for epoch in range(2):
    for images, classes in loader:
        loss = torch.nn.CrossEntropyLoss(ignore_index=255)(model(images)["out"], classes.long())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch}: loss {loss:.3f}")
