"""Reads what the sinks store, with the libraries that users would."""

import io
from pathlib import Path

import numpy as np
import webdataset
from PIL import Image

from driver import Batch, rows


def pixels(file):
    return np.asarray(Image.open(io.BytesIO(file)))


def shard_samples(path):
    """Each sample of a shard as a dict of its members, and its name under `__key__`."""
    with path.open("rb") as stream:
        members = webdataset.tariterators.tar_file_expander([{"url": str(path), "stream": stream}])
        samples = list(webdataset.tariterators.group_by_keys(members))
    assert path.read_bytes().endswith(bytes(1024)), f"{path} is cut short"
    return [
        {name: value for name, value in sample.items() if name not in ("__url__", "__local_path__")}
        for sample in samples
    ]


def samples_in(folder):
    return [sample for path in sorted(folder.glob("*.tar")) for sample in shard_samples(path)]


def names_in(folder):
    """The names in a folder's shards, without the suffix of a sample that came twice."""
    return {sample["__key__"].split("~")[0] for sample in samples_in(folder)}


def stored_rows(path):
    """The key, the pixels and any label of each row in a file of any sink. Keys must end in `.png`."""
    if path.suffix == ".tar":
        return [
            (f"{s['__key__'].split('~')[0]}.png", pixels(s["png"]), int(s["cls"]))
            for s in shard_samples(path)
        ]
    if path.suffix == ".png":
        return [(str(Path(*path.parts[-2:])), pixels(path.read_bytes()), None)]
    return [(key, row["image"], row["label"]) for key, row in rows([Batch.read(path)]) if row["valid"]]
