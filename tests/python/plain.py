"""Pipelines that give their pictures as they are."""

import io
import itertools
import json
import tarfile

import numpy as np
from PIL import Image

import feedmill
from driver import PIXELS
from pictures import encode

KEYS = [f"{name}/{number}.png" for name in ("cat", "dog") for number in range(5)]


def start(**settings):
    return feedmill.Pipeline(**{"batch_size": 4, "device": "cpu", "outputs": {"image": PIXELS}} | settings)


def contents(batches):
    return [(batch.epoch, batch.keys, np.from_dlpack(batch["image"]).tobytes()) for batch in batches]


def numbered(count, size=(6, 8)):
    """Pictures that are filled with their own number, which is their label too."""
    return [(np.full((*size, 3), number, np.uint8), number) for number in range(count)]


def captioned_shards(folder, count, more=None):
    """Tars of up to seven numbered pictures, each with its number as its label and in its caption."""
    members = dict(more or {})
    for image, number in numbered(count):
        members[f"{number:02}.png"] = encode(Image.fromarray(image), "PNG")
        members[f"{number:02}.cls"] = str(number).encode()
        members[f"{number:02}.txt"] = f"picture № {number}".encode()
    for shard, names in itertools.groupby(sorted(members), lambda name: int(name[:2]) // 7):
        with tarfile.open(folder / f"{shard}.tar", "w") as tar:
            for name in names:
                header = tarfile.TarInfo(name)
                header.size = len(members[name])
                tar.addfile(header, io.BytesIO(members[name]))


def coco_folder(folder, count):
    """Numbered pictures, of which number n has n % 4 objects, and their annotations in `objects.json`."""
    folder.mkdir()
    images, objects = [], []
    for image, number in numbered(count):
        Image.fromarray(image).save(folder / f"{number:02}.png")
        images.append({"id": number, "file_name": f"{number:02}.png", "height": 6, "width": 8})
        for place in range(number % 4):
            box = {"bbox": [place, 1, 3, 3], "category_id": 1 + place % 2}
            objects.append({"id": len(objects), "image_id": number} | box)
    categories = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]
    annotations = {"images": images, "annotations": objects, "categories": categories}
    (folder / "objects.json").write_text(json.dumps(annotations))
    return folder
