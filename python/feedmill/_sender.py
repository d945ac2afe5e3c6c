"""Sends samples to a `push` source."""

from collections.abc import Callable
from typing import Self

from . import _native
from ._batch import Batch
from ._images import Image, PackedImage, as_key, pack
from ._waiting import await_task
from .errors import ClosedError


def _pack_sample(
    image: Image, key: str | None, label: int = -1, value: object = None
) -> tuple[PackedImage, str | None, int, object]:
    """A sample as the extension module takes it."""
    return pack(image), None if key is None else as_key(key), label, value


class Sender:
    """Sends samples from any thread or task. `Pipeline.sender` makes one, and the stream ends once all
    senders are closed.

    An image is a file's bytes or its path, a Pillow image, or an array of uint8 pixels. It is copied. `value`
    is any object, and comes back in `Batch.values`.
    """

    def __init__(self, inner: _native.Sender, new_deadlock_check: Callable[[], Callable[[], None]]) -> None:
        self._inner: _native.Sender | None = inner
        # Makes a `DeadlockCheck` for each blocking call, and also keeps the pipeline alive.
        self._new_deadlock_check = new_deadlock_check

    def _native_sender(self) -> _native.Sender:
        if (inner := self._inner) is None:
            raise ClosedError("the sender is closed")
        return inner

    def send(self, image: Image, *, key: str | None = None, label: int = -1, value: object = None) -> None:
        """Waits while the pipeline is full. If no other thread could take a batch, that is a `UsageError`."""
        self._native_sender().send(_pack_sample(image, key, label, value)).wait(self._new_deadlock_check())

    async def send_async(
        self, image: Image, *, key: str | None = None, label: int = -1, value: object = None
    ) -> None:
        await await_task(self._native_sender().send(_pack_sample(image, key, label, value)))

    def try_send(
        self, image: Image, *, key: str | None = None, label: int = -1, value: object = None
    ) -> bool:
        """Says whether the pipeline had room, and so took the sample."""
        return self._native_sender().try_send(_pack_sample(image, key, label, value))

    def request(self, image: Image, *, key: str | None = None, wait: bool = True) -> Batch:
        """Gives a batch with a copy of this sample's row alone, or raises its own error.

        Without `wait`, a pipeline that is full raises `OverloadError`.
        """
        return Batch(
            self._native_sender().request(_pack_sample(image, key), wait).wait(self._new_deadlock_check())
        )

    async def request_async(self, image: Image, *, key: str | None = None, wait: bool = True) -> Batch:
        return Batch(await await_task(self._native_sender().request(_pack_sample(image, key), wait)))

    def close(self) -> None:
        self._inner = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
