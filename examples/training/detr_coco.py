"""Trains DETR on COCO, with each batch padded to its largest picture: detr_coco.py IMAGES JSON MODEL"""

import sys

import torch
from torchvision.transforms import v2
from transformers import AutoModelForObjectDetection

from feedmill.torch import Loader

resize = v2.RandomShortestSize(list(range(480, 801, 32)), max_size=1333)
normalize = v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
loader = Loader(
    source={"kind": "coco", "path": sys.argv[1], "annotations": sys.argv[2], "shuffle": True},
    transform=[v2.RandomHorizontalFlip(), resize, v2.ToDtype(torch.float32, scale=True), normalize],
    outputs={"image": {"pad_to": "batch", "box_format": "cxcywh_normalized"}},
    tensors=["image", "image.size", "image.boxes", "image.box_labels", "image.box_count"],
    batch_size=2,
)
model = AutoModelForObjectDetection.from_pretrained(
    sys.argv[3], num_labels=len(loader.dataset.classes), ignore_mismatched_sizes=True
)
optimizer = torch.optim.AdamW(model.to(loader.device).train().parameters(), lr=1e-4)
for images, sizes, *objects, counts in loader:
    pixel_mask = torch.zeros_like(images[:, 0], dtype=torch.int64)
    for row, (height, width) in enumerate(sizes.tolist()):
        pixel_mask[row, :height, :width] = 1
    rows = zip(*objects, counts.tolist(), strict=True)
    targets = [{"boxes": boxes[:count], "class_labels": labels[:count]} for boxes, labels, count in rows]
    loss = model(pixel_values=images, pixel_mask=pixel_mask, labels=targets).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"{list(images.shape)}: loss {loss:.3f}")
