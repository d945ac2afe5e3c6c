"""Sends samples to a `push` source."""

from collections.abc import Callable
from typing import Self, Unpack

from . import _native
from ._batch import Batch
from ._images import Image
from ._sample import PackedSample, SampleOptions
from ._waiting import await_task
from .errors import ClosedError


class Sender:
    """Sends samples from any thread or task. `Pipeline.sender` makes one, and the stream ends once all
    senders are closed.

    An image is a file's bytes or its path, a Pillow image, or an array of uint8 pixels. It is copied.
    """

    def __init__(self, inner: _native.Sender, new_deadlock_check: Callable[[], Callable[[], None]]) -> None:
        self._inner: _native.Sender | None = inner
        # Makes a `DeadlockCheck` for each blocking call, and also keeps the pipeline alive.
        self._new_deadlock_check = new_deadlock_check

    def _native_sender(self) -> _native.Sender:
        if (inner := self._inner) is None:
            raise ClosedError("the sender is closed")
        return inner

    def send(self, image: Image, **options: Unpack[SampleOptions]) -> None:
        """Waits while the pipeline is full. If no other thread could take a batch, that is a `UsageError`."""
        self._native_sender().send(PackedSample(image, options)).wait(self._new_deadlock_check())

    async def send_async(self, image: Image, **options: Unpack[SampleOptions]) -> None:
        await await_task(self._native_sender().send(PackedSample(image, options)))

    def try_send(self, image: Image, **options: Unpack[SampleOptions]) -> bool:
        """Says whether the pipeline had room, and so took the sample."""
        return self._native_sender().try_send(PackedSample(image, options))

    def request(self, image: Image, *, wait: bool = True, **options: Unpack[SampleOptions]) -> Batch:
        """Gives a batch with a copy of this sample's row alone, or raises its own error.

        Without `wait`, a pipeline that is full raises `OverloadError`.
        """
        return Batch(
            self._native_sender().request(PackedSample(image, options), wait).wait(self._new_deadlock_check())
        )

    async def request_async(
        self, image: Image, *, wait: bool = True, **options: Unpack[SampleOptions]
    ) -> Batch:
        return Batch(await await_task(self._native_sender().request(PackedSample(image, options), wait)))

    def close(self) -> None:
        self._inner = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
