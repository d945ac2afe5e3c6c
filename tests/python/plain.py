"""Pipelines that give their pictures as they are."""

import io
import itertools
import json
import tarfile

import numpy as np
import pytest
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


def rows_of(batches):
    """Each valid row as a dict of its key, its tensors and its fields."""
    rows = []
    for batch in batches:
        tensors = {name: np.from_dlpack(tensor).copy() for name, tensor in batch.tensors.items()}
        for row in np.flatnonzero(tensors["valid"]):
            values = {name: tensor[row] for name, tensor in tensors.items()}
            rows.append({"key": batch.keys[row], **values, **batch.fields[row]})
    return rows


def read_rows(**settings):
    with start(**settings) as pipeline:
        return rows_of(pipeline)


def column(rows, name):
    return [np.asarray(row[name]).tolist() for row in rows]


def refusal(**settings):
    """The message of the error with which a pipeline starts or ends."""
    with pytest.raises(feedmill.Error) as raised:
        read_rows(**settings)
    return str(raised.value)


def assert_resumes(**settings):
    """From after each batch, a new pipeline gives the rest of the run."""
    with start(**settings) as pipeline:
        whole, states = [], []
        for batch in pipeline:
            whole += contents([batch])
            states.append(json.loads(json.dumps(pipeline.state_dict())))
    assert len(whole) > 2
    for done, state in enumerate(states, 1):
        with start(**settings, state=state) as resumed:
            assert contents(resumed) == whole[done:]
