"""A program's own dataset as a source."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol, SupportsIndex, TypeAlias

from . import _columns
from ._images import as_key
from ._items import Key, is_instance
from .errors import SpecError


class Indexed(Protocol):
    """Anything with a length, and items by index."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


Items: TypeAlias = Indexed | Iterable[Any] | Callable[..., Iterable[Any]]


def _is_indexed(items: object) -> bool:
    streams = (("torch.utils.data", "IterableDataset"), ("datasets", "IterableDataset"))
    is_stream = any(is_instance(items, *stream) for stream in streams)
    return hasattr(items, "__len__") and hasattr(items, "__getitem__") and not is_stream


class Dataset:
    """Makes a source of a list, a PyTorch or Hugging Face data set, a DataFrame, or an iterable.

    An item is an image, a pair of an image and its label, or a dict. `image`, `label`, `boxes`, `box_labels`,
    `mask` and `keypoints` name its keys, with dots between those of nested dicts, or its places in a tuple.
    By default each is the key of its own name, if the items have it, and `False` says that there is none.
    `image` and `mask` may be a path such as "train/{id}.jpg", and paths start from `root`. `box_format` is
    "xyxy" by default, and `flip_idx` gives each keypoint's partner in a mirror image.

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
        tensors: Mapping[str, Key | Sequence[Key] | Mapping[str, Any]] | None = None,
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
            "mask": mask,
            "keypoints": keypoints,
        }
        self._box_format = box_format
        self._flip_idx = flip_idx
        self._tensors = dict(tensors or {})
        self._root = None if root is None else os.path.abspath(root)
        self._is_sharded = sharded
        self._labels = None if labels is None else [operator.index(label) for label in labels]
        self._keys = None if keys is None else [as_key(key) for key in keys]
        self._classes = None if classes is None else [str(name) for name in classes]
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
