"""Detection sets as the library `supervision` writes them."""

import numpy as np
import supervision as sv

from pictures import save_all, scene

CLASSES = ["ant", "bee", "cat"]
SIZES = [(60, 80), (90, 70), (64, 64), (50, 120)]


def detections(number, with_masks):
    """The objects of a picture: 1 to 3 rectangles, or none in every fifth."""
    height, width = SIZES[number % len(SIZES)]
    count = 0 if number % 5 == 4 else 1 + number % 3
    corners = [
        [4 + 12 * place, 5 + 9 * place, 24 + 12 * place + number % 7, 25 + 9 * place]
        for place in range(count)
    ]
    masks = np.zeros((count, height, width), bool)
    for mask, (left, top, right, bottom) in zip(masks, corners, strict=True):
        mask[top:bottom, left:right] = True
    labels = (number + np.arange(count)) % len(CLASSES)
    return sv.Detections(
        np.array(corners, float).reshape(-1, 4), masks if with_masks else None, class_id=labels
    )


def detection_set(folder, count, with_masks=False):
    """Pictures `00.jpg` and on in `folder`, as a set that can be written in any format."""
    pictures = {f"{number:02}.jpg": scene(*SIZES[number % len(SIZES)], number) for number in range(count)}
    paths = [str(save_all(folder, pictures) / name) for name in pictures]
    objects = {path: detections(number, with_masks) for number, path in enumerate(paths)}
    return sv.DetectionDataset(CLASSES, paths, objects)


def yolo_folder(folder, count, with_masks=False):
    """A set with the subset `train`, and the path of its `data.yaml`."""
    description = folder / "data.yaml"
    written = detection_set(folder / "originals", count, with_masks)
    written.as_yolo(str(folder / "images/train"), str(folder / "labels/train"), str(description))
    description.write_text(description.read_text() + "train: images/train\n")
    return description
