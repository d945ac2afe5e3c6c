"""A program's own dataset as a source."""

import operator
from collections.abc import Iterable
from typing import Any, Protocol, SupportsIndex

from ._images import Packed, pack
from .errors import SampleError, SpecError


class Indexed(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


class Dataset:
    """Makes a source of anything with a length and items, such as a list or a PyTorch dataset.

    An item is an image, or a pair of an image and its label. Several threads ask for items at once, and may
    ask for one again. An exception fails the sample under `on_error`, but a `SourceError` ends the stream.

    `labels` and `keys` have one entry for each item. With `labels`, those of the items are ignored, the
    source can be drawn by class, and a saved state is checked against them. `classes` names the labels from 0
    on, and is by default the items' own attribute of that name.
    """

    def __init__(
        self,
        items: Indexed,
        *,
        labels: Iterable[SupportsIndex] | None = None,
        keys: Iterable[object] | None = None,
        classes: Iterable[str] | None = None,
    ) -> None:
        self._items, self._len = items, len(items)
        self._labels = None if labels is None else [operator.index(label) for label in labels]
        self._keys = None if keys is None else [str(key) for key in keys]
        self._classes = [
            str(name) for name in (getattr(items, "classes", ()) if classes is None else classes)
        ]
        for name, given in (("labels", self._labels), ("keys", self._keys)):
            if given is not None and len(given) != self._len:
                raise SpecError(
                    f"the dataset has {self._len} items, but {len(given)} `{name}`\n  help: give one for each"
                )

    def __len__(self) -> int:
        return self._len

    def _read(self, index: int) -> tuple[Packed, int]:
        item = self._items[index]
        if isinstance(item, tuple | list) and len(item) != 2:
            raise SampleError(
                f"the item has {len(item)} parts\n  help: give an image, or an image and its label"
            )
        image, label = item if isinstance(item, tuple | list) else (item, -1)
        if self._labels is None and not isinstance(label, SupportsIndex):
            raise SampleError(
                f"the label is a {type(label).__name__}\n"
                "  help: give a whole number, or `labels` to the Dataset"
            )
        return pack(image), operator.index(label) if self._labels is None else -1
