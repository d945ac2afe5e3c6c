"""Makes annotated images, and runs chains of operators on them."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from driver import PIXELS, pipeline
from pictures import save_all

KEYPOINTS = ["nose", "left_eye", "right_eye", "left_hand", "right_hand"]


@dataclass
class Coco:
    images: Path
    annotations: Path

    def pipeline(self, scratch, ops=(), outputs=None, source=None, **settings):
        source = {"kind": "coco", "annotations": str(self.annotations)} | (source or {})
        return pipeline(scratch, self.images, ops, outputs, source, **settings)

    def objects(self):
        """By key, each image's size and its objects that are no crowd."""
        file = json.loads(self.annotations.read_text())
        objects = [entry for entry in file["annotations"] if not entry.get("iscrowd")]
        return {
            image["file_name"]: (
                (image["height"], image["width"]),
                [entry for entry in objects if entry["image_id"] == image["id"]],
            )
            for image in file["images"]
        }


def run_lengths(mask):
    edges = np.flatnonzero(np.diff(mask.T.ravel().astype(int), prepend=0, append=2))
    return {"size": list(mask.shape), "counts": np.diff(edges, prepend=0).tolist()}


def write_coco(folder, scenes):
    """Each scene is a size and its objects. An object has a label, a box as x, y, width and height, and
    perhaps keypoints. Its mask fills its box.

    The pixels tell the labels: red is the class, green has bit i set within object i, and blue is 255.
    """
    images, annotations, files = [], [], {}
    for number, ((height, width), objects) in enumerate(scenes):
        pixels = np.full((height, width, 3), [0, 0, 255], np.uint8)
        y, x = np.mgrid[:height, :width] + 0.5
        for bit, (label, (left, top, across, down), *points) in enumerate(objects):
            mask = (left <= x) & (x < left + across) & (top <= y) & (y < top + down)
            pixels[mask, 0] = label
            pixels[mask, 1] |= 1 << bit
            entry = {"id": len(annotations), "image_id": number, "category_id": label}
            entry |= {"bbox": [left, top, across, down], "segmentation": run_lengths(mask)}
            annotations.append(entry | ({"keypoints": np.ravel(points).tolist()} if points else {}))
        files[f"{number}.png"] = Image.fromarray(pixels)
        images.append({"id": number, "file_name": f"{number}.png", "height": height, "width": width})
    labels = sorted({entry["category_id"] for entry in annotations})
    categories = [{"id": label, "name": f"thing {label}", "keypoints": KEYPOINTS} for label in labels]
    file = {"images": images, "annotations": annotations, "categories": categories}
    coco = Coco(save_all(folder / "images", files), folder / "annotations.json")
    coco.annotations.write_text(json.dumps(file))
    return coco


def random_coco(folder, sizes, counts):
    """Objects that overlap, with fractional corners. No two have the same label."""
    generator, labels = np.random.default_rng(4), iter(range(1, 255))

    def thing(size):
        sides = generator.uniform(0.15, 0.5, 2) * size[::-1]
        corner = generator.uniform(0, 1, 2) * (size[::-1] - sides)
        places = corner + generator.uniform(0, 1, (len(KEYPOINTS), 2)) * sides
        marks = generator.choice([0, 1, 2, 2, 2], (len(KEYPOINTS), 1))
        return next(labels), [*corner, *sides], np.hstack([places * (marks > 0), marks])

    scenes = [(size, [thing(size) for _ in range(count)]) for size, count in zip(sizes, counts, strict=True)]
    return write_coco(folder, scenes)


def branches(chains, **keys):
    """The `ops` and `outputs` that give each chain, by its name, as an output with these keys."""
    ops = []
    for name, chain in chains.items():
        branch = [dict(op) for op in chain]
        branch[0]["from"], branch[-1]["id"] = "input", name
        ops += branch
    return ops, {name: PIXELS | {"from": name} | keys for name in chains}


def op(name, /, **parameters):
    return {"op": name, **parameters}
