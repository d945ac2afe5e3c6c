"""A program's own dataset as a source."""

import dataclasses
import inspect
import itertools
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol, SupportsIndex, TypeAlias

from . import _columns
from ._images import as_key
from ._items import ItemKeys, Key, as_dict, choose_keys, is_there, template_keys
from .errors import SampleError, SourceError, SpecError

# So many items show which keys the items have, and what those hold.
EXAMPLES = 8


class Indexed(Protocol):
    """Anything with a length, and items by index."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


Items: TypeAlias = Indexed | Iterable[Any] | Callable[..., Iterable[Any]]


def _is_indexed(items: object) -> bool:
    streams = (("torch.utils.data", "IterableDataset"), ("datasets", "IterableDataset"))
    is_stream = any(_columns.is_instance(items, *stream) for stream in streams)
    return hasattr(items, "__len__") and hasattr(items, "__getitem__") and not is_stream


class Dataset:
    """Makes a source of a list, a PyTorch or Hugging Face data set, a DataFrame, or an iterable.

    An item is an image, a pair of an image and its label, or a dict. `image`, `label`, `boxes`, `box_labels`,
    `mask` and `keypoints` name its keys, with dots between those of nested dicts, or its places in a tuple.
    By default each is the key of its own name, if the items have it, and `False` says that there is none.
    `image` may also be a path such as "train/{id}.jpg", and paths start from `root`. `box_format` is "xyxy"
    by default, and `flip_idx` gives each keypoint's partner in a mirror image.

    A dict's other keys are collated: numbers and arrays into tensors, and text into fields. `tensors` gives
    such a tensor the keys of a pipeline file, as in {"tags": {"multi_hot": " ", "classes": names}}. `where`
    keeps the rows of a table whose columns have one of some values, as in {"fold": [0, 1]}.

    Several threads ask for items at once, and may ask for one again. An exception fails the sample under
    `on_error`, but a `SourceError`, a `MemoryError` or `SystemExit` ends the stream.

    `labels` and `keys` have one entry for each item, by position, also in a pandas series. With `labels`,
    those of the items are ignored, the source can be drawn by class, and a saved state is checked against
    them. A table's column of labels does the same. `classes` names the labels from 0 on, and is by default
    the items' own attribute of that name, or what their column of labels has.

    An iterable is gone through once in each epoch, after a call of its `set_epoch`, if it has one. A function
    is called for each epoch's iterable, with the epoch if it takes an argument. Each rank keeps every Nth
    item, unless `sharded` says that the iterable gives only the rank's own.
    """

    def __init__(
        self,
        items: Items,
        *,
        image: Key | None = None,
        label: Key | Literal[False] | None = None,
        boxes: Key | Literal[False] | None = None,
        box_labels: Key | Literal[False] | None = None,
        box_format: str | None = None,
        mask: Key | Literal[False] | None = None,
        keypoints: Key | Literal[False] | None = None,
        flip_idx: Sequence[int] | None = None,
        tensors: Mapping[str, Key | Mapping[str, Any]] | None = None,
        where: Mapping[str, Any] | None = None,
        root: str | os.PathLike[str] | None = None,
        labels: Iterable[SupportsIndex] | None = None,
        keys: Iterable[object] | None = None,
        classes: Iterable[str] | None = None,
        sharded: bool | None = None,
    ) -> None:
        for name, entries in (("labels", labels), ("keys", keys), ("classes", classes)):
            if isinstance(entries, set | frozenset) or (name == "labels" and isinstance(entries, Mapping)):
                raise SpecError(
                    f"`{name}` is a {type(entries).__name__}, but its entries count by position\n"
                    "  help: give a list, in the right order"
                )
        self._items = _columns.adapt(items)
        self._is_indexed = _is_indexed(self._items)
        self._check_kind({"labels": labels, "keys": keys, "where": where}, sharded)
        self._given = {
            "image": image,
            "label": label if labels is None else False,
            "boxes": boxes,
            "box_labels": box_labels,
            "box_format": box_format,
            "mask": mask,
            "keypoints": keypoints,
        }
        self._flip_idx = flip_idx
        self._tensors = dict(tensors or {})
        self._root = None if root is None else os.path.abspath(root)
        # Hugging Face's `split_dataset_by_node` leaves this mark.
        self._is_sharded = getattr(items, "_distributed", None) is not None if sharded is None else sharded
        self._labels = None if labels is None else [operator.index(label) for label in labels]
        self._keys = None if keys is None else [as_key(key) for key in keys]
        named = getattr(self._items, "classes", None) if classes is None else classes
        self._classes = None if named is None else [str(name) for name in named]
        for name, given in (("labels", self._labels), ("keys", self._keys)):
            if given is not None and len(given) != len(self._items):
                raise SpecError(
                    f"the dataset has {len(self._items)} items, but {len(given)} `{name}`\n"
                    "  help: give one for each"
                )
        self._rows: Sequence[int] = range(len(self._items)) if self._is_indexed else []
        if where:
            self._rows = _columns.kept_rows(self._items, where)

    def _check_kind(self, for_indexed: Mapping[str, object], sharded: bool | None) -> None:
        items = self._items
        if self._is_indexed:
            if sharded is not None:
                raise SpecError("`sharded` is for an iterable\n  help: leave it out, or set `shard`")
        elif isinstance(items, Iterator) or not (isinstance(items, Iterable) or callable(items)):
            raise SpecError(
                f"a {type(items).__name__} cannot give its items anew for each epoch\n"
                "  help: give a list or a data set, or in place of a generator the function that makes it"
            )
        elif name := next((name for name, value in for_indexed.items() if value is not None), None):
            raise SpecError(
                f"an iterable cannot have `{name}`\n  help: leave it out, and do that in the iterable"
            )

    def __len__(self) -> int:
        if not self._is_indexed:
            raise TypeError("the length of an iterable dataset is not known")
        return len(self._rows)

    def __bool__(self) -> bool:
        return not self._is_indexed or len(self) > 0

    def _examples(self) -> list[Mapping[Any, Any]]:
        """Some items. Of one that is no dict, one is enough. Those that cannot be read fail in their turn."""
        if not self._is_indexed:
            return [as_dict(item) for item in itertools.islice(iterate(self._items, 0), EXAMPLES)]
        items = by_position(self._items)
        examples: list[Mapping[Any, Any]] = []
        failure = None
        for row in self._rows[:: max(1, len(self._rows) // EXAMPLES)][:EXAMPLES]:
            try:
                examples.append(as_dict(items[row]))
            except KeyboardInterrupt:
                raise
            except BaseException as cause:
                failure = cause
                continue
            if examples[0].keys() <= {0, 1} and not any(self._given.values()):
                break
        if failure and not examples and any(self._given.values()):
            raise SourceError(f"none of the items that were tried can be read: {failure!r}") from failure
        return examples

    def _item_keys(self, examples: Sequence[Mapping[Any, Any]]) -> ItemKeys:
        """Where the items have what. Plain images and pairs may stand side by side."""
        is_plain = not examples or 0 in examples[0]
        merged = {key: value for item in reversed(examples) for key, value in item.items()}
        return choose_keys(({0: None, 1: None} if is_plain else {}) | merged, self._given)

    def _with_classes(self, keys: ItemKeys) -> tuple[ItemKeys, list[str], list[int] | None]:
        """The keys with the label of each name, the classes, and each kept row's label if all are known."""
        names = [key for key in (keys.label, keys.box_labels) if isinstance(key, str)]
        cells = _columns.column(self._items, keys.label) if isinstance(keys.label, str) else None
        classes = self._classes or next(
            filter(None, (_columns.class_names(self._items, key) for key in names)), []
        )
        if not classes and cells is not None and any(isinstance(cell, str) for cell in cells):
            # All rows count, so that the parts of a table agree.
            classes = sorted({cell for cell in cells if isinstance(cell, str)})
        keys = dataclasses.replace(keys, labels={name: label for label, name in enumerate(classes)})
        if keys.label is None and self._labels is None and self._is_indexed:
            return keys, list(classes), [-1] * len(self._rows)
        if self._labels is not None or cells is None:
            return (
                keys,
                list(classes),
                None if self._labels is None else [self._labels[row] for row in self._rows],
            )
        labels = []
        for row in self._rows:
            try:
                labels.append(keys.label_of(cells[row] if is_there(cells[row]) else None))
            except SampleError as cause:
                raise SpecError(
                    f"row {row} has {cells[row]!r:.60} in `{keys.label}`, which is no class\n"
                    "  help: correct it or `classes`. For other targets set `label=False`, and name the "
                    f'column in `tensors`, as in {{"target": "{keys.label}"}}'
                ) from cause
        return keys, list(classes), labels

    def _sample_keys(self, keys: ItemKeys) -> list[str] | None:
        """Each kept row's key: the one that was given, or its path, or else its position before `where`."""
        if self._keys is not None:
            return [self._keys[row] for row in self._rows]
        if isinstance(self._items, _columns.Rows) and isinstance(keys.image, str):
            columns = {name: self._items.columns[name] for name in template_keys(keys.image) or [keys.image]}
            paths = [
                keys.find_image({name: cells[row] for name, cells in columns.items()}) for row in self._rows
            ]
            if all(isinstance(path, str | os.PathLike) for path in paths):
                return [as_key(path) for path in paths]
        return None if isinstance(self._rows, range) else [str(row) for row in self._rows]


def by_position(items: Any) -> Any:
    """A pandas series looks a number up in its index, which a shuffle or a filter puts out of order."""
    return getattr(items, "iloc", items)


def iterate(items: Any, epoch: int) -> Iterator[Any]:
    """The items of one epoch of an iterable, or of a function that makes one."""
    if not isinstance(items, Iterable):
        parameters = inspect.signature(items).parameters.values()
        takes_epoch = any(
            parameter.default is parameter.empty or parameter.name == "epoch" for parameter in parameters
        )
        items = items(epoch) if takes_epoch else items()
    if hasattr(items, "set_epoch"):
        items.set_epoch(epoch)
    return iter(items)
