"""Finds the values in an item of a data set."""

import io
import math
import os
import string
import sys
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from .errors import SampleError, SpecError

# A dict's key, with dots between those of nested dicts; a place in a tuple; or a path such as `{id}.jpg`.
Key: TypeAlias = str | int


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` for a class of a library that need not be installed."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_there(value: object) -> bool:
    """Whether a value is neither `None` nor what pandas has for an empty cell."""
    is_nan = isinstance(value, float) and math.isnan(value)
    return not (value is None or is_nan or type(value).__name__ == "NAType")


def as_dict(item: Any) -> Mapping[Any, Any]:
    """An item by its keys. A tuple has its places for keys, and also those of a dict in its second place."""
    if isinstance(item, Mapping):
        return item
    if not isinstance(item, tuple | list):
        return {0: item}
    target = item[1] if len(item) == 2 and isinstance(item[1], Mapping) else {}
    return {**dict(enumerate(item)), **target}


def look_up(item: Any, key: Key) -> Any:
    """The value at a key, or `None`. A list of dicts on the way gives a list of their values."""
    if isinstance(item, list | tuple):
        return [look_up(entry, key) for entry in item]
    if not isinstance(item, Mapping):
        return None
    if key in item:
        return item[key]
    head, _, rest = str(key).partition(".")
    inner = item.get(int(head) if head.isdigit() and head not in item else head)
    return look_up(inner, rest) if rest else inner


def template_keys(key: Key | None) -> list[str]:
    """The keys in a path such as `train/{id}.jpg`. Empty for a plain key."""
    try:
        return [name for _, name, _, _ in string.Formatter().parse(str(key)) if name]
    except ValueError as cause:
        raise SpecError(f'{key!r} is no template: {cause}\n  help: write it as "train/{{id}}.jpg"') from cause


def _fill(template: str, item: Mapping[Any, Any]) -> str:
    path = ""
    for text, name, format_spec, _ in string.Formatter().parse(template):
        cell = look_up(item, name) if name else ""
        # pandas makes floats of a column of whole numbers that has had a gap.
        is_whole = isinstance(cell, float) and cell.is_integer() and not format_spec
        path += text + format(
            int(cell) if is_whole or str(format_spec).endswith("d") else cell, format_spec or ""
        )
    return path


def find_picture(item: Mapping[Any, Any], key: Key, root: str | None) -> Any:
    """An image or a mask as the item has it. A path starts from `root`."""
    value = (
        _fill(key, item) if isinstance(key, str) and "{" in key and key not in item else look_up(item, key)
    )
    # Hugging Face's struct has the file's bytes, or else its path.
    if isinstance(value, Mapping):
        value = value.get("bytes") or value.get("path")
    return os.path.join(root, value) if root and isinstance(value, str | os.PathLike) else value


def as_array(value: Any, name: Key) -> npt.NDArray[Any]:
    """Numbers as an array. `name` is their key."""
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        what = "nothing" if value is None else f"a {type(value).__name__}"
        raise SampleError(
            f"its `{name}` is {what}\n  help: give every item numbers there, in rows of equal length"
        )
    return array


def as_mask(value: Any, name: Key) -> npt.NDArray[Any]:
    """As `as_array`, but it also takes an image file's bytes or path. Equal channels become one."""
    if isinstance(value, bytes | str | os.PathLike):
        from PIL import Image

        value = Image.open(io.BytesIO(value) if isinstance(value, bytes) else value)
    if getattr(value, "format", None) == "JPEG":
        raise SampleError(f"its `{name}` is a JPEG, whose values are not exact\n  help: save masks as PNG")
    array = as_array(value, name)
    is_grey = hasattr(value, "getbands") and array.ndim == 3 and (array[..., :3] == array[..., :1]).all()
    return array[..., 0] if is_grey else array
