"""Trains a detector on a YOLO set, with Ultralytics' mosaic: yolo_mosaic.py DATA_YAML"""

import sys

import torch
from torchvision.models.detection import ssdlite320_mobilenet_v3_large

from feedmill import ops
from feedmill.torch import Loader

loader = Loader(
    # torchvision's detectors keep the label 0 for the background.
    source={"kind": "yolo", "path": sys.argv[1], "label_offset": 1, "shuffle": True},
    ops=[
        ops.rescale(within=320),
        ops.mosaic(size=640, fill=114),
        ops.random_affine(degrees=0, translate=[0.05, 0.05], scale=[0.5, 1.5], fill=114),
        ops.center_crop(320),
        ops.horizontal_flip(p=0.5),
    ],
    outputs={"image": {"min_size": 2, "min_visibility": 0.1}},
    tensors=["image", "image.boxes", "image.box_labels", "image.box_count"],
    batch_size=4,
    last_batch="drop",
)
model = ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=len(loader.dataset.classes))
optimizer = torch.optim.AdamW(model.to(loader.device).parameters())
for epoch in range(2):
    for images, *objects, counts in loader:
        rows = zip(*objects, counts.tolist(), strict=True)
        targets = [{"boxes": boxes[:count], "labels": labels[:count]} for boxes, labels, count in rows]
        losses = model(images, targets)
        loss = losses["classification"] + losses["bbox_regression"]
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch}: loss {loss:.3f}")
