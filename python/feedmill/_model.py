"""Runs a served function on each batch, on a thread of its own."""

import asyncio
import concurrent.futures
import inspect
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterable, Mapping, Set
from typing import Any, TypeAlias, TypeVar

from . import _native
from ._batch import Batch
from .errors import UsageError

T = TypeVar("T")
Model: TypeAlias = Callable[[Batch], Iterable[T] | Awaitable[Iterable[T]]]

MODEL_THREAD_NAME = "feedmill-model"
# The seconds for which Python's exit waits for a model that is at work.
EXIT_TIMEOUT = 5
# The seconds between looks at whether an async model's event loop still runs.
LOOP_CHECK_INTERVAL = 0.5


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


async def _awaited(results: Awaitable[T]) -> T:
    return await results


def _as_rows(results: Any) -> list[Any]:
    if isinstance(results, Mapping | Set | str | bytes) or results is None:
        raise TypeError(
            f"it must give a sequence with one result for each row, not a {type(results).__name__}"
        )
    return list(results)


def _clear_frames(exception: BaseException | None) -> None:
    """Their variables would keep the batch's memory for as long as a caller keeps its error."""
    cleared: list[BaseException] = []
    while exception is not None and exception not in cleared:
        traceback.clear_frames(exception.__traceback__)
        cleared.append(exception)
        exception = exception.__cause__ or exception.__context__


class ModelThread(threading.Thread):
    """Answers calls until the pipeline stops. It does not keep the pipeline alive.

    An async function runs on the event loop in which the thread was made, or else on one of the thread's own.
    """

    def __init__(self, model: Model[Any], calls: _native.Calls) -> None:
        super().__init__(name=MODEL_THREAD_NAME, daemon=True)
        self._model = model
        self._calls = calls
        self._loop = running_loop()
        self._runner = asyncio.Runner()
        self._needs_loop = False

    def run(self) -> None:
        try:
            while (call := self._calls.next().wait()) is not None:
                self._answer(call)
        finally:
            self._runner.close()

    def _answer(self, call: _native.CallBatch) -> None:
        try:
            rows = _as_rows(self._results(Batch(call.batch())))
        except BaseException as exception:
            _clear_frames(exception)
            call.fail(exception)
        else:
            call.answer(rows)

    def _results(self, batch: Batch) -> Any:
        results = self._model(batch)
        if not inspect.isawaitable(results):
            return results
        if self._loop is None or not self._loop.is_running():
            return self._runner.run(_awaited(results))
        self._needs_loop = True
        future = asyncio.run_coroutine_threadsafe(_awaited(results), self._loop)
        while not concurrent.futures.wait([future], LOOP_CHECK_INTERVAL).done:
            if future.cancelled() or not self._loop.is_running():
                raise RuntimeError("it was cancelled, or its event loop has stopped")
        return future.result()

    def refuse_deadlock(self) -> None:
        """Raises if the current thread waits for an answer that only it can bring about."""
        if threading.current_thread() is self:
            raise UsageError("the served function calls its own service, and would wait for ever")
        if self._needs_loop and running_loop() is self._loop:
            raise UsageError(
                "this call blocks the event loop that the served function needs\n  help: use `call_async`"
            )


def join_threads() -> None:
    """Lets the models finish at Python's exit. A thread that is ended within one can crash the process."""
    for thread in threading.enumerate():
        if isinstance(thread, ModelThread):
            thread.join(EXIT_TIMEOUT)
