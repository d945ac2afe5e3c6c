"""Packs an item's boxes, masks and keypoints for the extension module."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from ._classes import Classes
from ._item_keys import ItemKeys
from ._items import Key, as_array, as_mask, find_picture, look_up
from .errors import SampleError, SpecError

Item: TypeAlias = Mapping[Any, Any]
Array: TypeAlias = npt.NDArray[Any]
# The values of one or more masks, with their height and width.
PackedMasks: TypeAlias = tuple[bytes, tuple[int, int]]
# The format of the boxes; the bytes of the boxes, their labels and their keypoints; and their masks.
PackedObjects: TypeAlias = tuple[str, bytes, bytes, bytes, PackedMasks | None]

BOX_FORMATS = ("xyxy", "xywh", "cxcywh", "cxcywh_normalized")


def _first_filled(examples: Sequence[Item], read: Callable[[Item], Array]) -> Array:
    """The first of the examples' arrays that is not empty. One that cannot be read fails in its turn."""
    for item in examples:
        with contextlib.suppress(SampleError, OSError):
            if (array := read(item)).size:
                return array
    return np.zeros(0)


def _whole_numbers(array: Array, key: Key | None, dtype: npt.DTypeLike) -> bytes:
    whole = np.nan_to_num(array).astype(dtype) if array.dtype.kind == "f" else array.astype(dtype)
    if not np.can_cast(array.dtype, dtype) and (whole != array).any():
        raise SampleError(
            f"its `{key}` has {array[whole != array].flat[0]}\n  help: give whole numbers from 0 on"
        )
    return whole.tobytes()


def _wrong_shape(key: Key | None, array: Array, advice: str) -> SampleError:
    return SampleError(f"its `{key}` has the shape {list(array.shape)}\n  help: {advice}")


def _of_objects(item: Item, key: Key | None) -> Any:
    """torchvision leaves the keys out for an image without objects."""
    value = None if key is None else look_up(item, key)
    return [] if value is None else value


class AnnotationPacker:
    def __init__(
        self,
        examples: Sequence[Item],
        keys: ItemKeys,
        classes: Classes,
        *,
        box_format: str | None,
        flip_idx: Sequence[int] | None,
        root: str | None,
    ) -> None:
        if box_format not in (None, *BOX_FORMATS):
            raise SpecError(f"there is no box format {box_format!r}\n  help: use one of {BOX_FORMATS}")
        self._keys, self._classes, self._box_format, self._root = keys, classes, box_format, root
        self._flip_idx = None if flip_idx is None else list(flip_idx)
        # An output's `mask` for these masks. Without boxes, three axes are more likely one mask's colours.
        self.mask_kind = None
        if keys.mask is not None:
            is_plane = keys.boxes is None or _first_filled(examples, self._mask).ndim == 2
            self.mask_kind = "classes" if is_plane else "instances"
        self.keypoint_count = 0
        if keys.keypoints is not None:
            points = _first_filled(examples, lambda item: as_array(_of_objects(item, keys.keypoints), ""))
            # They come in rows of 2 or 3 numbers, or in COCO's flat list.
            has_rows = points.ndim > 1 and points.shape[-1] in (2, 3)
            self.keypoint_count = (points.shape[-2] if has_rows else points.shape[-1] // 3) or len(
                self._flip_idx or ()
            )
            if not self.keypoint_count:
                raise SpecError(
                    f"the first items have no keypoints in `{keys.keypoints}`, so their number is not known\n"
                    "  help: give `flip_idx`, which has an entry for each"
                )

    def declaration(self) -> dict[str, Any]:
        """The source's key `annotations`."""
        keys = {
            "boxes": self._keys.boxes is not None,
            "object_masks": self.mask_kind == "instances",
            "class_mask": self.mask_kind == "classes",
            "keypoints": self.keypoint_count,
            "flip_idx": self._flip_idx,
        }
        return {name: value for name, value in keys.items() if value}

    def _mask(self, item: Item) -> Array:
        assert self._keys.mask is not None
        value = find_picture(item, self._keys.mask, self._root)
        return as_mask([] if value is None else value, self._keys.mask)

    def class_mask(self, item: Item) -> PackedMasks | None:
        if self.mask_kind != "classes":
            return None
        array = self._mask(item)
        # torchvision's `Mask` of a Pillow image has an axis for its one channel.
        plane = (
            array.reshape([side for side in array.shape if side > 1])
            if array.ndim == 3 and 1 in array.shape[::2]
            else array
        )
        if plane.ndim != 2:
            raise _wrong_shape(self._keys.mask, array, "give one class for each pixel, and not its colour")
        return _whole_numbers(plane, self._keys.mask, np.uint16), (plane.shape[0], plane.shape[1])

    def objects(self, item: Item) -> PackedObjects | None:
        keys = self._keys
        if keys.boxes is None and not self.keypoint_count:
            return None
        keypoints = self._keypoints(item)
        # Without boxes, each object takes the whole image.
        whole = "cxcywh_normalized", np.tile([0.5, 0.5, 1, 1], (len(keypoints), 1))
        box_format, boxes = whole if keys.boxes is None else self._boxes(item, keys.boxes)
        names = [0] * len(boxes) if keys.box_labels is None else _of_objects(item, keys.box_labels)
        labels = np.array([self._classes.label_of(name) for name in np.asarray(names, object).flat], np.int64)
        counts = {keys.boxes: len(boxes), keys.box_labels: len(labels)}
        counts |= {keys.keypoints: len(keypoints)} if self.keypoint_count else {}
        packed_masks = None
        if self.mask_kind == "instances":
            masks = self._mask(item)
            masks = masks if masks.size else np.zeros((0, 1, 1))
            if masks.ndim != 3:
                raise _wrong_shape(keys.mask, masks, "give [objects, height, width]")
            counts[keys.mask] = len(masks)
            packed_masks = _whole_numbers(masks, keys.mask, np.uint8), (masks.shape[1], masks.shape[2])
        if len(set(counts.values())) > 1:
            found = ", ".join(f"{count} in `{key}`" for key, count in counts.items() if key is not None)
            raise SampleError(f"its objects do not agree: it has {found}\n  help: give each object all")
        return (
            box_format,
            boxes.astype(np.float64).tobytes(),
            labels.tobytes(),
            keypoints.tobytes(),
            packed_masks,
        )

    def _boxes(self, item: Item, key: Key) -> tuple[str, Array]:
        value = _of_objects(item, key)
        # torchvision's `BoundingBoxes` know their format.
        own_format = getattr(getattr(value, "format", None), "name", "xyxy").lower()
        boxes = as_array(value, key)
        if boxes.size and (boxes.shape[-1:] != (4,) or boxes.ndim > 2):
            raise _wrong_shape(key, boxes, "give 4 numbers for each box")
        return self._box_format or own_format, boxes.reshape(-1, 4)

    def _keypoints(self, item: Item) -> Array:
        """The keypoints as [objects, count, 3]. Those without a visibility are visible."""
        key, count = self._keys.keypoints, self.keypoint_count
        points = as_array(_of_objects(item, key), str(key))
        if not points.size:
            return np.zeros((0, count, 3))
        if points.shape[-2:] == (count, 2):
            points = np.concatenate([points, np.full_like(points[..., :1], 2)], -1)
        if points.shape[-2:] != (count, 3) and points.shape[-1:] != (count * 3,):
            raise _wrong_shape(key, points, f"give each object {count} keypoints, as the first item does")
        return points.astype(np.float64).reshape(-1, count, 3)
