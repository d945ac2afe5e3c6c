"""A program's own dataset as a source."""

import errno
import operator
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, SupportsIndex

from ._images import PackedImage, as_key, pack
from .errors import SampleError, SourceError, SpecError

# Errors of the machine or its network, for which the sample that was being read is not at fault.
SYSTEM_ERRNOS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENOTCONN)


class Indexed(Protocol):
    """Anything with a length, and items by index."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


class Dataset:
    """Makes a source of anything with a length and items, such as a list or a PyTorch dataset.

    An item is an image, or a pair of an image and its label. Several threads ask for items at once, and may
    ask for one again. An exception fails the sample under `on_error`, but a `SourceError`, a `MemoryError` or
    `SystemExit` ends the stream.

    `labels` and `keys` have one entry for each item, by position, also in a pandas series. With `labels`,
    those of the items are ignored, the source can be drawn by class, and a saved state is checked against
    them. `classes` names the labels from 0 on, and is by default the items' own attribute of that name.
    """

    def __init__(
        self,
        items: Indexed,
        *,
        labels: Iterable[SupportsIndex] | None = None,
        keys: Iterable[object] | None = None,
        classes: Iterable[str] | None = None,
    ) -> None:
        for name, entries in (("labels", labels), ("keys", keys), ("classes", classes)):
            if isinstance(entries, set | frozenset) or (name == "labels" and isinstance(entries, Mapping)):
                raise SpecError(
                    f"`{name}` is a {type(entries).__name__}, but its entries count by position\n"
                    "  help: give a list, in the right order"
                )
        # A pandas series looks a number up in its index, which a shuffle or a filter puts out of order.
        self._items = getattr(items, "iloc", items)
        self._len = len(items)
        # python/src/dataset.rs reads `_labels`, `_keys` and `_classes` by name.
        self._labels = None if labels is None else [operator.index(label) for label in labels]
        self._keys = None if keys is None else [as_key(key) for key in keys]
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

    def _read(self, index: int) -> tuple[PackedImage, int]:
        """An item's image and label. The extension module calls this on the pipeline's read threads."""
        try:
            return self._pack_item(self._items[index])
        except OSError as cause:
            if cause.errno in SYSTEM_ERRNOS:
                raise SourceError(f"the dataset cannot be read: {cause}") from cause
            raise

    def _pack_item(self, item: Any) -> tuple[PackedImage, int]:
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
