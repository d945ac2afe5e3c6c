"""A pipeline with a function that runs on its batches, as its callers see it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, Unpack

import numpy.typing as npt

from . import _native
from ._geometry import Geometry, as_coordinates
from ._images import Image
from ._model import Model, ModelThread
from ._sample import PackedSample, SampleOptions
from ._waiting import await_task
from .errors import UsageError

if TYPE_CHECKING:
    from ._pipeline import Pipeline

T = TypeVar("T")


@dataclass(frozen=True)
class Reply(Generic[T]):
    """The served function's result for one row, and the way from that row back to the caller's image."""

    value: T
    # By the name of each output of images.
    geometries: Mapping[str, Geometry] = field(repr=False)

    @property
    def geometry(self) -> Geometry:
        """That of the first output."""
        return next(iter(self.geometries.values()))


def _replies(rows: "list[_native._Row]") -> list[Reply[Any]]:
    return [Reply(value, {name: Geometry(inner) for name, inner in outputs}) for value, outputs in rows]


class Service(Generic[T]):
    """Takes images from any thread or task, and gives each its own result. `Pipeline.serve` makes one.

    A call raises `SampleError` for a bad image, `ExpiredError` after its `timeout`, and `ModelError` if the
    function failed on its batch. Without `wait`, a pipeline that is full raises `OverloadError`. Cancelling
    an async call withdraws it.
    """

    def __init__(self, pipeline: "Pipeline", model: Model[T]) -> None:
        if not callable(model):
            raise UsageError(f"`serve` takes a function of a batch, not a {type(model).__name__}")
        self.pipeline = pipeline
        self._inner, calls = pipeline._inner.calls()
        self._thread = ModelThread(model, calls)
        self._thread.start()

    def _task(
        self, image: Image, regions: npt.ArrayLike | None, wait: bool, options: SampleOptions
    ) -> "_native.Task[list[_native._Row]]":
        if regions is not None and options.get("crop") is not None:
            raise UsageError("a call has `regions` and a `crop`\n  help: give the regions in the whole image")
        boxes = None if regions is None else as_coordinates(regions, 4, "regions").reshape(-1, 4).tolist()
        return self._inner.call(PackedSample(image, options), boxes, wait)

    def call(self, image: Image, *, wait: bool = True, **options: Unpack[SampleOptions]) -> Reply[T]:
        return _replies(self._task(image, None, wait, options).wait(self._thread.refuse_deadlock))[0]

    async def call_async(
        self, image: Image, *, wait: bool = True, **options: Unpack[SampleOptions]
    ) -> Reply[T]:
        return _replies(await await_task(self._task(image, None, wait, options)))[0]

    def call_regions(
        self, image: Image, regions: npt.ArrayLike, *, wait: bool = True, **options: Unpack[SampleOptions]
    ) -> list[Reply[T]]:
        """One reply for each box of the upright image, `[left, top, right, bottom]`."""
        return _replies(self._task(image, regions, wait, options).wait(self._thread.refuse_deadlock))

    async def call_regions_async(
        self, image: Image, regions: npt.ArrayLike, *, wait: bool = True, **options: Unpack[SampleOptions]
    ) -> list[Reply[T]]:
        return _replies(await await_task(self._task(image, regions, wait, options)))

    def close(self, timeout: float = 10.0) -> None:
        """Answers the calls under way for up to `timeout` seconds, and closes the pipeline."""
        try:
            self._inner.drain(timedelta(seconds=timeout)).wait(self._thread.refuse_deadlock)
        finally:
            self.pipeline.close()

    async def close_async(self, timeout: float = 10.0) -> None:
        try:
            await await_task(self._inner.drain(timedelta(seconds=timeout)))
        finally:
            await self.pipeline.__aexit__()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close_async()
