"""What a pipeline yields."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import _native
from ._geometry import Geometry
from ._native import Tensor
from ._waiting import await_task
from .errors import UsageError

MAX_PREVIEW_SAMPLES = 1024


@dataclass(frozen=True)
class Failure:
    """A sample that could not be used, with the `value` that was sent with it."""

    key: str
    error: str
    value: Any = None


@dataclass(frozen=True)
class Preview:
    """A contact sheet, which a notebook shows."""

    png: bytes = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_bytes(self.png)

    def _repr_png_(self) -> bytes:
        return self.png


def draw_preview(batches: Iterable["Batch"], samples: int) -> Preview:
    """A contact sheet of the first `samples` rows of `batches`."""
    if not 1 <= samples <= MAX_PREVIEW_SAMPLES:
        raise UsageError(
            f"a preview cannot show {samples} samples\n  help: ask for 1 to {MAX_PREVIEW_SAMPLES}"
        )
    return Preview(_native.draw_sheet((batch._inner for batch in batches), samples))


class Batch:
    """Named tensors whose first axis is the batch's rows: `batch["image"]`. It may outlive its pipeline."""

    # A batch is indexed by name. Without this, `iter` would try the indices 0, 1 and so on.
    __iter__ = None

    def __init__(self, inner: _native.Batch) -> None:
        self._inner = inner
        self._rows, self._epoch, self._index = inner.counts()

    def __getitem__(self, name: str) -> Tensor:
        return self._inner.tensor(name)

    def __contains__(self, name: object) -> bool:
        return name in self._inner.names()

    def __len__(self) -> int:
        """The number of rows."""
        return self._rows

    @property
    def tensors(self) -> dict[str, Tensor]:
        """Every tensor by its name, the outputs first."""
        return {name: self[name] for name in self._inner.names()}

    @property
    def keys(self) -> list[str]:
        """For each row, the key of the sample that it shows."""
        return self._inner.keys()

    @property
    def values(self) -> list[Any]:
        """For each valid row, the `value` that was sent with it."""
        return self._inner.values()

    @property
    def fields(self) -> list[dict[str, bytes]]:
        """For each valid row, the `source.fields` that its sample has."""
        return [dict(self._inner.fields(row)) for row in range(self._rows)]

    @property
    def failures(self) -> list[Failure]:
        """The samples that were skipped or replaced."""
        return [Failure(*failure) for failure in self._inner.failures()]

    @property
    def epoch(self) -> int:
        """The batch's epoch, counted from 0."""
        return self._epoch

    @property
    def index(self) -> int:
        """The batch's place within the epoch, counted from 0."""
        return self._index

    def encoded(self, output: str, row: int) -> bytes:
        """The JPEG or PNG file of a valid row, for an output that has `encode`."""
        return self._inner.encoded(output, row)

    def geometry(self, output: str, row: int) -> Geometry:
        """The map from a row of an output back to the image that was sent."""
        return Geometry(self._inner.geometry(output, row))

    def acknowledge(self) -> None:
        """Tells a `watch`, `nats` or `kafka` source that these samples need not come again."""
        self._inner.acknowledge().wait()

    async def acknowledge_async(self) -> None:
        await await_task(self._inner.acknowledge())

    def preview(self, samples: int = 32) -> Preview:
        """The batch's first rows as the model sees them, with their boxes, keypoints and masks."""
        return draw_preview([self], samples)

    def __repr__(self) -> str:
        return f"Batch({self.index} of epoch {self.epoch}, {self.tensors})"
