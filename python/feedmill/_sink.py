"""Stores batches in a pipeline's sink."""

from collections.abc import Mapping, Sequence
from typing import Self, TypeAlias

from . import _native
from ._batch import Batch
from ._sample import as_field
from ._waiting import await_task
from .errors import UsageError

# For each name, text or bytes for each row of a batch.
RowFields: TypeAlias = Mapping[str, Sequence[str | bytes]]


class SinkWriter:
    """Stores batches, and acknowledges each sample once its output is durable.

    `Pipeline.open_sink` makes one. Leaving its `with` block stores what it still holds.
    """

    def __init__(self, inner: _native.SinkWriter) -> None:
        self._inner = inner

    def _write(self, batch: Batch, fields: RowFields | None) -> "_native.Task[object]":
        added = []
        for name, values in (fields or {}).items():
            if isinstance(values, str | bytes) or len(values) != len(batch):
                raise UsageError(
                    f"the field `{name}` must be a list with a value for each of {len(batch)} rows"
                )
            added += [(row, name, as_field(name, value)) for row, value in enumerate(values)]
        return self._inner.write(batch._inner, added)

    def write(self, batch: Batch, fields: RowFields | None = None) -> None:
        """Waits while the sink is slow or down. `fields`, such as captions, are stored with the rows."""
        self._write(batch, fields).wait()

    async def write_async(self, batch: Batch, fields: RowFields | None = None) -> None:
        await await_task(self._write(batch, fields))

    def commit(self) -> None:
        """Makes all batches so far durable. Do this before you save the pipeline's state."""
        self._inner.commit().wait()

    async def commit_async(self) -> None:
        await await_task(self._inner.commit())

    def close(self) -> None:
        """Commits, and lets go of the sink."""
        self._inner.close().wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await await_task(self._inner.close())
