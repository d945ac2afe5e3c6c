"""Awaits the library's tasks in asyncio. One thread wakes the event loops, however many tasks wait."""

import asyncio
import contextlib
import functools
import threading
from typing import TypeVar

from . import _native

T = TypeVar("T")
WAKER_THREAD_NAME = "feedmill-waker"


def _wake_for_ever() -> None:
    while True:
        # The task's loop may have been closed.
        with contextlib.suppress(RuntimeError):
            _native.next_woken()()


@functools.cache
def _start_waker() -> None:
    threading.Thread(target=_wake_for_ever, name=WAKER_THREAD_NAME, daemon=True).start()


async def await_task(task: "_native.Task[T]") -> T:
    """The task's result. Cancelling withdraws the task, which then has taken and sent nothing."""
    _start_waker()
    woken = asyncio.Event()
    wake = functools.partial(asyncio.get_running_loop().call_soon_threadsafe, woken.set)
    try:
        while (result := task.poll(wake)) is None:
            await woken.wait()
            woken.clear()
    finally:
        task.cancel()
    return result[0]
