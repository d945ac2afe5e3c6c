"""What the tests of folders, lists and zips share. Each picture is one grey level, which tells its file."""

import json

from PIL import Image

from driver import PIXELS, feedmill, pipeline, rows, run
from pictures import encode, save_all

USUAL_EXTENSIONS = ["jpg", "jpeg", "jpe", "jfif", "mpo", "png", "webp", "bmp", "gif", "tif", "tiff"]


def grey(level, format="PNG"):
    return encode(Image.new("RGB", (8, 8), (level,) * 3), format)


def save_greys(folder, keys):
    """The n-th key gets the level n."""
    return save_all(folder, {key: grey(level) for level, key in enumerate(keys)})


def level(image):
    return int(image.flat[0])


def labelled(path, *flags):
    """Each row's key and label."""
    return [(key, int(row["label"])) for key, row in rows(run(path, *flags))]


def refusal(path, *flags):
    """What `check` says of a pipeline that it refuses."""
    return feedmill("check", path, *flags, status=(1, 2)).stderr


def listed(folder, text, settings=None, **keys):
    """A pipeline over a list with this text."""
    (folder / "list.csv").write_text(text, newline="")
    return pipeline(folder, folder / "list.csv", source={"kind": "list"} | keys, **(settings or {}))


def zipped(folder, parts, **keys):
    """A pipeline with an output for each part. `parts` has their keys beside `kind` and `path`."""
    parts = {name: {"kind": "folder", "path": name} | part for name, part in parts.items()}
    outputs = {name: PIXELS | {"from": name} for name in parts}
    return pipeline(folder, folder, outputs=outputs, source={"kind": "zip", "parts": parts} | keys)


def with_keys(path, **keys):
    """Sets keys of the source in a pipeline file."""
    description = json.loads(path.read_text())
    description["source"] |= keys
    path.write_text(json.dumps(description))
    return path
