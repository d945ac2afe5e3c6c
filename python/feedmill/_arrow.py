"""Reads the rows of a Hugging Face `Dataset` straight from its Arrow table.

The library's own indexing is slow, and several threads that use it mostly wait for the GIL.
"""

import bisect
import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np


class ImageFiles:
    """One chunk of a column of Hugging Face's images."""

    def __init__(self, structs: Any) -> None:
        self._structs = structs
        files = structs.field("bytes")
        _, offsets, data = files.buffers()
        is_large = sys.modules["pyarrow"].types.is_large_binary(files.type)
        self._offsets = np.frombuffer(offsets, np.int64 if is_large else np.int32)[files.offset :]
        self._data = memoryview(data or b"")

    def value(self, row: int) -> Any:
        """The file's bytes, or the struct of a row that has only a path."""
        start, end = self._offsets[row : row + 2].tolist()
        return self._data[start:end].tobytes() if end > start else self._structs[row].as_py()


class ArrowRows:
    """The rows as dicts, by position. `places` has their places in the table, if those are others."""

    def __init__(self, table: Any, image: str, places: Sequence[int] | None) -> None:
        batches = [batch for batch in table.to_batches() if len(batch)]
        self._starts = [0, *itertools.accumulate(map(len, batches))]
        self._images = [ImageFiles(batch[image]) for batch in batches]
        self._others = [
            {name: batch[name] for name in table.column_names if name != image} for batch in batches
        ]
        self._image = image
        self._places = places

    def __getitem__(self, index: int) -> dict[str, Any]:
        place = index if self._places is None else self._places[index]
        batch = bisect.bisect_right(self._starts, place) - 1
        row = place - self._starts[batch]
        others = {name: cells[row].as_py() for name, cells in self._others[batch].items()}
        return others | {self._image: self._images[batch].value(row)}
