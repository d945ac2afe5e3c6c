"""Reads a `Dataset` for one pipeline. The extension module calls this on the pipeline's threads."""

import errno
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from . import _columns, _iterables
from ._annotations import AnnotationPacker, PackedMasks, PackedObjects
from ._classes import Classes, check_same_order, names_in
from ._collation import Collation, PackedValues
from ._dataset import Dataset
from ._images import PackedImage, as_key, pack
from ._item_keys import ItemKeys, KeyChooser
from ._items import as_dict, find_picture, look_up, template_keys
from .errors import SampleError, SourceError, SpecError
from .recipes import Recipe

# Errors of the machine or its network, for which the sample that was being read is not at fault.
SYSTEM_ERRNOS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENOTCONN)
# So many items show which keys the items have, and what those hold.
EXAMPLES = 8

PackedItem: TypeAlias = tuple[PackedImage, int, PackedValues, PackedObjects | None, PackedMasks | None]


def _indexed_examples(dataset: Dataset) -> list[Mapping[Any, Any]]:
    """Some items. Of one that is no dict, one is enough. Those that cannot be read fail in their turn."""
    items, rows = _columns.by_position(dataset._items), dataset._rows
    has_keys = any(dataset._given.values()) or _columns.is_hugging_face(items)
    examples: list[Mapping[Any, Any]] = []
    failure = None
    for row in [*rows[:: max(1, len(rows) // EXAMPLES)][:EXAMPLES], *_columns.telling_rows(items, rows)]:
        try:
            examples.append(as_dict(items[row]))
        except KeyboardInterrupt:
            raise
        except BaseException as cause:
            failure = cause
            continue
        if examples[0].keys() <= {0, 1} and not has_keys:
            break
    if failure and not examples and has_keys:
        raise SourceError(f"none of the items that were tried can be read: {failure!r}") from failure
    return examples


def _find_labels(dataset: Dataset, keys: ItemKeys) -> tuple[Classes, list[int] | None]:
    """The classes, and each kept row's label if all are known."""
    items, rows = dataset._items, dataset._rows
    noted = (
        _columns.class_names(items, str(key)) for key in (keys.label, keys.box_labels) if key is not None
    )
    own = next(filter(None, noted), None) or _columns.own_classes(items)
    if dataset._classes is not None and dataset._labels is None:
        check_same_order(dataset._classes, own)
    cells = _columns.column(items, keys.label) if isinstance(keys.label, str) else None
    # All rows count, so that the parts of a table agree.
    classes = Classes(
        dataset._classes if dataset._classes is not None else own or names_in(cells or [], keys.label)
    )
    if dataset._labels is not None:
        return classes, [dataset._labels[row] for row in rows]
    if keys.label is None and dataset._is_indexed:
        return classes, [-1] * len(rows)
    return classes, None if cells is None else classes.labels_of_column(cells, rows, keys.label)


def _find_keys(dataset: Dataset, keys: ItemKeys) -> list[str] | None:
    """Each kept row's key: the one that was given, or its path, or else its place in the whole table."""
    items, rows = dataset._items, dataset._rows
    if dataset._keys is not None:
        return [dataset._keys[row] for row in rows]
    if isinstance(items, _columns.Rows):
        columns = {name: items.columns[name] for name in template_keys(keys.image) or [str(keys.image)]}
        paths = [
            find_picture({name: cells[row] for name, cells in columns.items()}, keys.image, None)
            for row in rows
        ]
        if all(isinstance(path, str | os.PathLike) for path in paths):
            return [as_key(path) for path in paths]
    if (places := _columns.original_rows(items)) is not None:
        return [str(places[row]) for row in rows]
    return None if isinstance(rows, range) else [str(row) for row in rows]


class DatasetReader:
    """python/src/dataset.rs reads `is_indexed`, `labels`, `keys` and `classes` by name."""

    def __init__(self, dataset: Dataset, is_wanted: Callable[[str], bool], recipe: Recipe) -> None:
        """`is_wanted` tells whether one of the items' other keys is to be collated."""
        self._dataset = dataset
        self.is_indexed = dataset._is_indexed
        first_epoch = None if self.is_indexed else _iterables.for_epoch(dataset._items, 0)
        examples = (
            _indexed_examples(dataset)
            if first_epoch is None
            else _iterables.first_items(first_epoch, EXAMPLES)
        )
        self._is_sharded = (
            _iterables.shards_itself(first_epoch) if dataset._is_sharded is None else dataset._is_sharded
        )
        # What a second pass must give if ranks are to share the iterable, unless `sharded` vouches for it.
        is_unchecked = not self.is_indexed and dataset._is_sharded is None and not self._is_sharded
        self._first_items = examples if is_unchecked else None

        chooser = KeyChooser(examples, dataset._given)
        self._keys = keys = chooser.choose(recipe.box_label_keys, _columns.class_columns(dataset._items))
        self._classes, self.labels = _find_labels(dataset, keys)
        self.classes = self._classes.names
        self.keys = _find_keys(dataset, keys)
        self.annotations = AnnotationPacker(
            examples,
            keys,
            self._classes,
            box_format=dataset._box_format or recipe.input_box_format,
            flip_idx=dataset._flip_idx,
            root=dataset._root,
        )
        names = dict.fromkeys(name for item in examples for name in item if isinstance(name, str))
        self._other_keys = [name for name in names if name not in keys.used()]
        self._collation = Collation(
            dataset._items, examples, filter(is_wanted, self._other_keys), dataset._tensors
        )
        needed = [
            *keys.used(),
            *template_keys(keys.image),
            *template_keys(keys.mask),
            *self._collation.keys(),
        ]
        self._items = _columns.by_position(_columns.undecoded(dataset._items, str(keys.image), needed))

    def source_keys(self) -> dict[str, Any]:
        """The keys of `[source]` that say what the samples have."""
        keys = {
            "tensors": self._collation.tensors,
            "fields": self._collation.fields,
            "annotations": self.annotations.declaration(),
            "sharded": self._is_sharded,
        }
        return {name: value for name, value in keys.items() if value}

    @property
    def has_upright_labels(self) -> bool:
        """Hugging Face's own decoding turns an image by its EXIF orientation, so its labels lie on that."""
        return _columns.is_hugging_face(self._dataset._items) and bool(self.annotations.declaration())

    def require(self, part: str, reason: str) -> None:
        """Refuses items whose `label` or `boxes` is needed for some `reason`, and has an unusual key."""
        if getattr(self._keys, part) is None and self._dataset._given[part] is None and self._other_keys:
            raise SpecError(
                f"{reason}, but none of an item's keys has a usual name for that: {self._other_keys}\n"
                f"  help: give `Dataset` one as `{part}`, or `{part}=False`"
            )

    def check_ranks_can_share(self) -> None:
        if self._first_items is not None:
            _iterables.check_one_order(self._dataset._items, self._first_items)
            self._first_items = None

    def __len__(self) -> int:
        return len(self._dataset)

    def read(self, index: int) -> PackedItem:
        return self._pack(lambda: self._items[self._dataset._rows[index]])

    def start_epoch(self, epoch: int) -> "EpochReader":
        return EpochReader(self, iter(_iterables.for_epoch(self._items, epoch)))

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
        label = -1
        if self.labels is None and keys.label is not None and (keys.label != 1 or 1 in item):
            label = self._classes.label_of(look_up(item, keys.label))
        image = pack(find_picture(item, keys.image, self._dataset._root))
        return (
            image,
            label,
            self._collation.pack(item),
            self.annotations.objects(item),
            self.annotations.class_mask(item),
        )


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
