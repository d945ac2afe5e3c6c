"""Reads a `Dataset` for one pipeline. The extension module calls this on the pipeline's threads."""

import dataclasses
import errno
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from . import _columns
from ._collation import Collation, PackedValues
from ._dataset import Dataset, by_position, iterate
from ._images import PackedImage, pack
from ._items import (
    ItemKeys,
    Key,
    PackedMasks,
    PackedObjects,
    as_array,
    as_dict,
    count_keypoints,
    look_up,
    template_keys,
)
from .errors import SampleError, SourceError, SpecError

# Errors of the machine or its network, for which the sample that was being read is not at fault.
SYSTEM_ERRNOS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENOTCONN)

PackedItem: TypeAlias = tuple[PackedImage, int, PackedValues, PackedObjects | None, PackedMasks | None]


def _example_array(examples: Sequence[Mapping[Any, Any]], key: Key) -> Any:
    """The first of the examples' arrays at `key` that is not empty, or else an empty one."""
    try:
        arrays = [as_array(look_up(item, key), key) for item in examples]
    except SampleError as cause:
        raise SpecError(f"an item cannot be used: {cause}") from cause
    return next((array for array in arrays if array.size), as_array([], key))


class DatasetReader:
    """python/src/dataset.rs reads `is_indexed`, `labels`, `keys` and `classes` by name."""

    def __init__(self, dataset: Dataset, is_wanted: Callable[[str], bool], box_format: str | None) -> None:
        """`is_wanted` tells whether one of the items' other keys is to be collated. `box_format` is the one
        that the transform expects, which counts unless the dataset has its own."""
        self._dataset = dataset
        self.is_indexed = dataset._is_indexed
        examples = dataset._examples()
        self._keys, self.classes, self.labels = dataset._with_classes(dataset._item_keys(examples))
        self._keys = dataclasses.replace(self._keys, box_format=self._keys.box_format or box_format)
        self.keys = dataset._sample_keys(self._keys)
        used = self._keys.used()
        names = dict.fromkeys(name for item in examples for name in item if isinstance(name, str))
        others = [name for name in names if name not in used and is_wanted(name)]
        self._collation = Collation(examples, others, dataset._tensors)
        self._find_annotations(examples, self._keys)
        needed = [*used, *template_keys(str(self._keys.image)), *self._collation.keys()]
        self._items = by_position(_columns.undecoded(dataset._items, str(self._keys.image), needed))

    def _find_annotations(self, examples: Sequence[Mapping[Any, Any]], keys: ItemKeys) -> None:
        mask = None if keys.mask is None else _example_array(examples, keys.mask)
        # Without boxes, three axes are more likely the colours of one mask, and are refused as that.
        self._has_object_masks = mask is not None and mask.ndim != 2 and keys.boxes is not None
        self._has_class_mask = mask is not None and not self._has_object_masks
        self._keypoints = 0
        if keys.keypoints is not None:
            flip_idx = self._dataset._flip_idx
            self._keypoints = count_keypoints(_example_array(examples, keys.keypoints)) or len(flip_idx or ())
            if not self._keypoints:
                raise SpecError(
                    f"the first items have no keypoints in `{keys.keypoints}`, so their number is not known\n"
                    "  help: give `flip_idx`, which has an entry for each"
                )

    def source_keys(self) -> dict[str, Any]:
        """The keys of `[source]` that say what the samples have."""
        annotations = {
            "boxes": self._keys.boxes is not None,
            "object_masks": self._has_object_masks,
            "class_mask": self._has_class_mask,
            "keypoints": self._keypoints,
            "flip_idx": self._dataset._flip_idx and list(self._dataset._flip_idx),
        }
        keys = {
            "tensors": self._collation.tensors,
            "fields": self._collation.fields,
            "annotations": {name: value for name, value in annotations.items() if value},
            "sharded": self._dataset._is_sharded,
        }
        return {name: value for name, value in keys.items() if value}

    def output_keys(self) -> dict[str, Any]:
        """What an output has of the annotations, unless the program says otherwise."""
        return ({"mask": "classes"} if self._has_class_mask else {}) | (
            {"keypoints": True} if self._keypoints else {}
        )

    @property
    def has_upright_labels(self) -> bool:
        """Hugging Face's own decoding turns an image by its EXIF orientation, so its labels lie on that."""
        return _columns.is_hugging_face(self._dataset._items) and "annotations" in self.source_keys()

    def __len__(self) -> int:
        return len(self._dataset)

    def read(self, index: int) -> PackedItem:
        return self._pack(lambda: self._items[self._dataset._rows[index]])

    def start_epoch(self, epoch: int) -> "EpochReader":
        return EpochReader(self, iterate(self._items, epoch))

    def _pack(self, get_item: Callable[[], Any]) -> PackedItem:
        try:
            return self._pack_item(get_item())
        except OSError as cause:
            if cause.errno in SYSTEM_ERRNOS:
                raise SourceError(f"the dataset cannot be read: {cause}") from cause
            raise

    def _pack_item(self, whole: Any) -> PackedItem:
        keys = self._keys
        if isinstance(whole, tuple | list) and len(whole) != 2 and not any(self._dataset._given.values()):
            raise SampleError(
                f"the item has {len(whole)} parts\n  help: give an image, an image and its label, or a dict"
            )
        item = as_dict(whole)
        is_unlabelled = self.labels is not None or keys.label is None or (keys.label == 1 and 1 not in item)
        label = -1 if is_unlabelled or keys.label is None else keys.label_of(look_up(item, keys.label))
        image = keys.find_image(item)
        if isinstance(image, str | os.PathLike) and self._dataset._root:
            image = os.path.join(self._dataset._root, image)
        has_objects = keys.boxes is not None or self._keypoints
        objects = keys.objects(item, self._has_object_masks, self._keypoints) if has_objects else None
        class_mask = keys.class_mask(item) if self._has_class_mask else None
        return pack(image), label, self._collation.pack(item), objects, class_mask


class EpochReader:
    """One pass over an iterable."""

    def __init__(self, reader: DatasetReader, items: Iterator[Any]) -> None:
        self._reader = reader
        self._items = items
        self._item: Any = None

    def advance(self) -> bool:
        """Moves to the next item, and tells whether there is one."""
        try:
            self._item = next(self._items)
        except StopIteration:
            return False
        except Exception as cause:
            # A generator ends at its exception, which must not pass for the end of the epoch.
            raise SourceError(f"the iterable raised {type(cause).__name__}: {cause}") from cause
        return True

    def read(self) -> PackedItem:
        return self._reader._pack(lambda: self._item)
