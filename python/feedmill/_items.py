"""Finds an item's image, label and annotations, and packs them for the extension module."""

import io
import math
import operator
import os
import string
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
import numpy.typing as npt

from .errors import SampleError, SpecError

# A dict's key, with dots between those of nested dicts, or a place in a tuple.
Key: TypeAlias = str | int
# The values of one or more masks, with their height and width.
PackedMasks: TypeAlias = tuple[bytes, tuple[int, int]]
# The format of the boxes; the bytes of the boxes, their labels and their keypoints; and their masks.
PackedObjects: TypeAlias = tuple[str, bytes, bytes, bytes, PackedMasks | None]

BOX_FORMATS = ("xyxy", "xywh", "cxcywh", "cxcywh_normalized")
IMAGE_KEYS = ("image", "img", "jpg", "png", "pixel_values", "image_path", "path", "file_name", "filename")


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
    if key in item or not isinstance(key, str):
        return item.get(key)
    head, _, rest = key.partition(".")
    inner = item.get(int(head) if head.isdigit() and head not in item else head)
    return look_up(inner, rest) if rest else inner


def is_there(value: object) -> bool:
    """Whether a value is neither `None` nor what pandas has for an empty cell."""
    is_nan = isinstance(value, float) and math.isnan(value)
    return not (value is None or is_nan or type(value).__name__ == "NAType")


def template_keys(template: str) -> list[str]:
    """The keys in a path such as `train/{id}.jpg`. Empty for a plain key."""
    try:
        return [name for _, name, _, _ in string.Formatter().parse(template) if name]
    except ValueError as cause:
        raise SpecError(f'`image` is no template: {cause}\n  help: write it as "train/{{id}}.jpg"') from cause


def as_array(value: Any, name: Key) -> npt.NDArray[Any]:
    """Numbers as an array. A mask may also be a Pillow image, or an image file's bytes or path."""
    if isinstance(value, Mapping) and "bytes" in value:
        value = value["bytes"] or value["path"]
    if isinstance(value, bytes | str | os.PathLike):
        from PIL import Image

        value = Image.open(io.BytesIO(value) if isinstance(value, bytes) else value)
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


def _whole_numbers(array: npt.NDArray[Any], name: Key, dtype: npt.DTypeLike) -> bytes:
    whole = np.nan_to_num(array).astype(dtype) if array.dtype.kind == "f" else array.astype(dtype)
    if not np.can_cast(array.dtype, dtype) and (whole != array).any():
        raise SampleError(
            f"its `{name}` has {array[whole != array].flat[0]}\n  help: give whole numbers from 0 on"
        )
    return whole.tobytes()


@dataclass(frozen=True)
class ItemKeys:
    """Where an item has its image, its label and its annotations. `None` is a part that it lacks."""

    image: Key
    label: Key | None
    boxes: Key | None
    box_labels: Key | None
    mask: Key | None
    keypoints: Key | None
    box_format: str | None
    # The label of each class's name.
    labels: Mapping[str, int] = field(default_factory=dict)

    def used(self) -> list[str]:
        keys = [self.image, self.label, self.boxes, self.box_labels, self.mask, self.keypoints]
        return [str(key) for key in keys if key is not None]

    def find_image(self, item: Mapping[Any, Any]) -> Any:
        if isinstance(self.image, str) and "{" in self.image and self.image not in item:
            return self.image.format_map(item)
        image = look_up(item, self.image)
        # Hugging Face's struct has the file's bytes, or else its path.
        return (image.get("bytes") or image.get("path")) if isinstance(image, Mapping) else image

    def label_of(self, value: Any) -> int:
        """The label that a class's name or a whole number stands for."""
        if isinstance(value, str) and value in self.labels:
            return self.labels[value]
        if isinstance(value, str) and self.labels:
            raise SampleError(f"the label `{value}` is none of the classes\n  help: add it to `classes`")
        # pandas makes floats of a column of whole numbers that has a gap.
        if isinstance(value, float) and value.is_integer():
            return int(value)
        if not isinstance(value, SupportsIndex) or np.size(value) != 1:
            raise SampleError(
                f"the label is a {type(value).__name__}\n"
                "  help: give a whole number, or `labels` to the Dataset, or `classes` for names"
            )
        return operator.index(value)

    def class_mask(self, item: Mapping[Any, Any]) -> PackedMasks:
        assert self.mask is not None
        array = as_array(look_up(item, self.mask), self.mask)
        if array.ndim != 2:
            raise SampleError(
                f"its `{self.mask}` has the shape {list(array.shape)}\n"
                "  help: give one class for each pixel, as [height, width], and not its colour"
            )
        return _whole_numbers(array, self.mask, np.uint16), (array.shape[0], array.shape[1])

    def objects(self, item: Mapping[Any, Any], has_masks: bool, keypoint_count: int) -> PackedObjects:
        keypoints = self._keypoints(item, keypoint_count)
        masks = self._object_masks(item) if has_masks else None
        if self.boxes is None:
            # Without boxes, each object takes the whole image.
            box_format, boxes = "cxcywh_normalized", np.tile([0.5, 0.5, 1, 1], (len(keypoints), 1))
        else:
            box_format, boxes = self._boxes(item)
        labels = self._box_labels(item, len(boxes))
        counts = {self.boxes: len(boxes), self.box_labels: len(labels)}
        counts |= {} if masks is None else {self.mask: len(masks)}
        counts |= {self.keypoints: len(keypoints)} if keypoint_count else {}
        if len(set(counts.values())) > 1:
            found = ", ".join(f"{count} in `{key}`" for key, count in counts.items() if key is not None)
            raise SampleError(f"its objects do not agree: it has {found}\n  help: give each object all")
        packed = None if masks is None else (masks.astype(bool).tobytes(), (masks.shape[1], masks.shape[2]))
        return box_format, boxes.astype(np.float64).tobytes(), labels.tobytes(), keypoints.tobytes(), packed

    def _boxes(self, item: Mapping[Any, Any]) -> tuple[str, npt.NDArray[Any]]:
        assert self.boxes is not None
        value = look_up(item, self.boxes)
        # torchvision's `BoundingBoxes` know their format.
        own_format = getattr(getattr(value, "format", None), "name", "xyxy").lower()
        boxes = as_array(value, self.boxes)
        if boxes.size and (boxes.shape[-1:] != (4,) or boxes.ndim > 2):
            raise SampleError(
                f"its `{self.boxes}` has the shape {list(boxes.shape)}\n  help: give 4 numbers for each box"
            )
        return self.box_format or own_format, boxes.reshape(-1, 4)

    def _box_labels(self, item: Mapping[Any, Any], count: int) -> npt.NDArray[np.int64]:
        if self.box_labels is None:
            return np.zeros(count, np.int64)
        values = np.asarray(look_up(item, self.box_labels), object).reshape(-1)
        return np.array([self.label_of(value) for value in values], np.int64)

    def _object_masks(self, item: Mapping[Any, Any]) -> npt.NDArray[Any]:
        assert self.mask is not None
        masks = as_array(look_up(item, self.mask), self.mask)
        if masks.size and masks.ndim != 3:
            raise SampleError(
                f"its `{self.mask}` has the shape {list(masks.shape)}\n  help: give [objects, height, width]"
            )
        return masks if masks.size else np.zeros((0, 1, 1))

    def _keypoints(self, item: Mapping[Any, Any], count: int) -> npt.NDArray[np.float64]:
        """The keypoints as [objects, count, 3]. Those without a visibility are visible."""
        if (
            self.keypoints is None
            or not (points := as_array(look_up(item, self.keypoints), self.keypoints)).size
        ):
            return np.zeros((0, count, 3))
        if points.shape[-2:] == (count, 2):
            points = np.concatenate([points, np.full_like(points[..., :1], 2)], -1)
        if points.shape[-2:] != (count, 3) and points.shape[-1:] != (count * 3,):
            raise SampleError(
                f"its `{self.keypoints}` has the shape {list(points.shape)}\n"
                f"  help: give each object {count} keypoints, as the first item does"
            )
        return points.astype(np.float64).reshape(-1, count, 3)


def count_keypoints(points: npt.NDArray[Any]) -> int:
    """The keypoints of one object, in rows of 2 or 3 numbers, or in COCO's flat list."""
    return points.shape[-2] if points.ndim > 1 and points.shape[-1] in (2, 3) else points.shape[-1] // 3


def choose_keys(item: Mapping[Any, Any], given: Mapping[str, Any]) -> ItemKeys:
    """The keys of items like this one. Those that are not `given` have the names that torchvision uses."""

    taken = [key for key in given.values() if key is not False]

    def choose(name: str, *usual: Key) -> Key | None:
        key: Key | None = given[name]
        if key is None:
            return next((key for key in usual if key in item and key not in taken), None)
        if key is False:
            return None
        parts = template_keys(key) if name == "image" and isinstance(key, str) else []
        heads = [str(part).partition(".")[0] for part in parts or [key]]
        if item and not all(head in map(str, item) or key in item for head in heads):
            raise SpecError(
                f"`{name}` is {key!r}, but an item has the keys {list(item)}\n  help: name one of them"
            )
        return key

    if given["box_format"] not in (None, *BOX_FORMATS):
        raise SpecError(f"there is no box format {given['box_format']!r}\n  help: use one of {BOX_FORMATS}")
    image = choose("image", 0, *IMAGE_KEYS)
    if image is None:
        raise SpecError(
            f"cannot tell which of an item's keys is its image: {list(item)}\n"
            '  help: give `Dataset` one as `image`, or a path such as `image="train/{id}.jpg"`'
        )
    boxes = choose("boxes", "boxes")
    has_target = isinstance(item.get(1), Mapping) or any(str(key).startswith("1.") for key in given.values())
    return ItemKeys(
        image=image,
        label=choose("label", "label", *(["labels"] if boxes is None else []), *([] if has_target else [1])),
        boxes=boxes,
        box_labels=choose("box_labels", *([] if boxes is None else ["box_labels", "labels"])),
        mask=choose("mask", "mask", "masks"),
        keypoints=choose("keypoints", "keypoints"),
        box_format=given["box_format"],
    )
