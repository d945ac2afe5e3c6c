"""A running pipeline."""

import itertools
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple, NoReturn, Self, TypeVar, Unpack

from . import _native
from ._batch import Batch, Preview, draw_preview
from ._consumers import Consumers, DeadlockCheck
from ._description import Description, PipelineSettings, build_spec, get, override, to_json
from ._model import Model
from ._sender import Sender
from ._service import Service
from ._sink import SinkWriter
from ._waiting import await_task
from .errors import UsageError

T = TypeVar("T")


class Position(NamedTuple):
    """A batch's place in the stream. Both count from 0."""

    epoch: int
    batch: int


@dataclass(frozen=True)
class Summary:
    """What a pipeline reads and yields. `None` stands for what is endless or not known."""

    source: str
    is_live: bool
    samples: int | None
    classes: list[str]
    # The classes of each multi-hot tensor.
    tensor_classes: dict[str, list[str]]
    # What the source chose or left out.
    notes: list[str]
    # The batches in one epoch of this shard.
    batches_per_epoch: int | None
    epochs: int | None
    # The device's name, or `None` on the CPU path.
    device: str | None
    threads: int
    prefetch: int
    # The tensors by name, each with its `dtype`, `shape` and `memory`.
    tensors: dict[str, dict[str, Any]]
    # The names of the fields of text or bytes that a row may have.
    fields: list[str]


class Pipeline:
    """Yields the batches of all its epochs, to `for` or to `async for`. After an error the stream ends.

    `description` is the path of a pipeline file, a dict with the same keys, or a dataset, and `settings`
    override it or stand in for it. `state` is one from `state_dict`. The pipeline starts at once, and
    prefetches on threads of its own.
    """

    def __init__(
        self,
        description: Description | None = None,
        /,
        *,
        state: Mapping[str, Any] | None = None,
        **settings: Unpack[PipelineSettings],
    ) -> None:
        self._consumers = Consumers()
        self._start(build_spec(description, settings), state)

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        *,
        state: Mapping[str, Any] | None = None,
        **settings: Unpack[PipelineSettings],
    ) -> Self:
        return cls(path, state=state, **settings)

    @classmethod
    def from_dict(
        cls,
        description: Mapping[str, Any],
        *,
        state: Mapping[str, Any] | None = None,
        **settings: Unpack[PipelineSettings],
    ) -> Self:
        return cls(description, state=state, **settings)

    @classmethod
    def _of(cls, spec: _native.Spec, state: Mapping[str, Any] | None = None) -> Self:
        """Starts a pipeline from a spec that is already built."""
        pipeline = cls.__new__(cls)
        pipeline._consumers = Consumers()
        pipeline._start(spec, state)
        return pipeline

    def _start(self, spec: _native.Spec, state: Mapping[str, Any] | None) -> None:
        if (reader := spec.reader()) is not None and not str(get(spec, "shard") or "0/1").endswith("/1"):
            reader.check_ranks_can_share()
        self._inner = (spec if state is None else spec.resume(to_json(state))).start().wait()
        summary = Summary(**json.loads(self._inner.summary()))
        self._spec = spec
        self._summary = summary

    def _restart(self, spec: _native.Spec, state: Mapping[str, Any] | None) -> None:
        """Replaces the native pipeline. If the new one cannot start, the old one goes on."""
        earlier = self._inner
        self._start(spec, state)
        earlier.shutdown().wait()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Batch:
        self._consumers.add_current_thread()
        if (batch := self._inner.next().wait()) is None:
            raise StopIteration
        return Batch(batch)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Batch:
        """The next batch. Cancelling the wait loses no batch."""
        self._consumers.add_current_thread()
        if (batch := await await_task(self._inner.next())) is None:
            raise StopAsyncIteration
        return Batch(batch)

    def __len__(self) -> int:
        """This shard's batches over all epochs."""
        batches, epochs = self._summary.batches_per_epoch, self._summary.epochs
        if batches is None or epochs is None:
            raise TypeError("the pipeline has no known end: see `summary.batches_per_epoch`")
        return batches * epochs

    def __bool__(self) -> bool:
        return True

    @property
    def summary(self) -> Summary:
        return self._summary

    @property
    def position(self) -> Position:
        """The position of the next batch."""
        return Position(*self._inner.position())

    def reset(self, epoch: int = 0) -> None:
        """Goes to the start of an epoch. This also restarts a stream that has ended or failed."""
        self._inner.reset(epoch)

    def statistics(self) -> dict[str, Any]:
        """Where the time has gone, as `feedmill run --json` prints it."""
        statistics: dict[str, Any] = json.loads(self._inner.statistics())
        return statistics

    def clear_statistics(self) -> None:
        self._inner.clear_statistics()

    def set(self, changes: Mapping[str, Any], *, epoch: int | None = None, batch: int = 0) -> Position:
        """Changes operators' parameters, such as `{"ops.0.size": 192}`, and gives the first batch that has
        them.

        The first batch is the `batch` of `epoch`, or without `epoch` the first that is not begun.
        """
        if epoch is None and batch:
            raise UsageError("`batch` counts within an epoch\n  help: give `epoch` too")
        start = None if epoch is None else (epoch, batch)
        return Position(*self._inner.set(to_json(list(changes.items())), start))

    def add_camera(self, name: str, url: str) -> int:
        """Adds a camera to a `stream` source, and gives its label. Its rows have `name` as their key."""
        return self._inner.add_camera(name, url)

    def remove_camera(self, name: str) -> None:
        """Disconnects a camera. The rows that it has given still come, and no other camera gets its label."""
        self._inner.remove_camera(name)

    def cameras(self) -> dict[str, int]:
        """The label of each camera, by its name."""
        return dict(self._inner.cameras())

    def sender(self) -> Sender:
        """A sender for a `push` source."""
        return Sender(self._inner.sender(), lambda: DeadlockCheck(self._consumers, self.statistics))

    def serve(self, model: Model[T]) -> Service[T]:
        """Runs `model` on the batches of a `push` source, and gives the service that callers call.

        `model` takes a batch and gives one result for each row. It runs on a thread of its own while the next
        batch is prepared. If it is async, it runs on the event loop from which this is called.
        """
        return Service(self, model)

    def open_sink(self) -> SinkWriter:
        """Opens the `sink`, for a program that takes the batches itself and has them stored."""
        return SinkWriter(self._inner.open_sink().wait())

    def run(self) -> None:
        """Stores every batch in the `sink`, until the stream ends. A live one ends after `drain`."""
        self._consumers.add_current_thread()
        with self.open_sink() as sink:
            self._inner.run_into(sink._inner).wait()

    async def run_async(self) -> None:
        self._consumers.add_current_thread()
        async with SinkWriter(await await_task(self._inner.open_sink())) as sink:
            await await_task(self._inner.run_into(sink._inner))

    def state_dict(self) -> dict[str, Any]:
        """The state after the last batch that was taken, as plain JSON data."""
        state: dict[str, Any] = json.loads(self._inner.checkpoint())
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Starts afresh from a state, and closes earlier senders. A refused state changes nothing."""
        self._restart(self._spec, state)

    def preview(self, samples: int = 32) -> Preview:
        """The first samples as the model sees them. A second pipeline makes them, so this one loses none."""
        if self._summary.is_live:
            raise UsageError(
                "a live source cannot be read twice\n  help: call `preview` on one of its batches"
            )
        with self._of(override(self._spec, {"prefetch": 1})) as second:
            return draw_preview(itertools.islice(second, self._summary.batches_per_epoch or samples), samples)

    def drain(self, timeout: float = 10.0) -> None:
        """Takes no more samples. The stream ends after those under way, or after `timeout` seconds."""
        self._inner.drain(timedelta(seconds=timeout))

    def close(self) -> None:
        """Ends the stream, also for a thread that waits, and lets go of the memory and the device."""
        self._inner.shutdown().wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await await_task(self._inner.shutdown())

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a running pipeline cannot be pickled: make it in the process that uses it, and save its "
            "`state_dict()`"
        )

    def __repr__(self) -> str:
        """The source, and a line for each operator and each output."""
        lines = [f"  {json.dumps(op)}" for op in get(self._spec, "ops") or ()]
        lines += [f"  {name}: {json.dumps(output)}" for name, output in get(self._spec, "outputs").items()]
        return "\n".join([f"Pipeline({self._summary.source})", *lines])
