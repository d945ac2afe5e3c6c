"""Tells a sender that waits for a slow consumer from one that waits for its own thread."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from ._model import MODEL_THREAD_NAME
from ._waiting import WAKER_THREAD_NAME
from .errors import UsageError

# How many checks in a row must find a full pipeline stalled: if the sender's thread is the only one, and if
# there are others. A waiting thread checks 20 times a second.
LOOKS_IF_ALONE = 40
LOOKS_AMONG_THREADS = 200


def _never_consumes(thread: threading.Thread) -> bool:
    # Each progress bar of tqdm's has a monitor thread behind it.
    return thread.name in (WAKER_THREAD_NAME, MODEL_THREAD_NAME) or type(thread).__module__.startswith(
        "tqdm."
    )


class Consumers:
    """The threads that may take a pipeline's batches: the one that made it, those that began later, and any
    that has asked for one."""

    def __init__(self) -> None:
        # Whether any thread has asked for a batch.
        self.has_asked = False
        # The threads that are older than the pipeline, and have never asked for a batch.
        self.non_consumers = set(threading.enumerate()) - {threading.current_thread()}

    def add_current_thread(self) -> None:
        """Records that the current thread asks for a batch."""
        self.has_asked = True
        self.non_consumers.discard(threading.current_thread())


class DeadlockCheck:
    """Raises if a `send` or `request` would block for ever. It is called repeatedly while one blocks."""

    def __init__(self, consumers: Consumers, statistics: Callable[[], dict[str, Any]]) -> None:
        self._consumers = consumers
        self._statistics = statistics
        self._earlier_stages: list[dict[str, Any]] = []
        self._stalled_checks = 0

    def __call__(self) -> None:
        current = threading.current_thread()
        others = {
            thread for thread in threading.enumerate() if thread != current and not _never_consumes(thread)
        }
        has_consumer = not others <= self._consumers.non_consumers
        if (has_consumer and self._consumers.has_asked) or not self._is_stalled():
            self._stalled_checks = 0
            return
        self._stalled_checks += 1
        if not has_consumer and self._stalled_checks >= (LOOKS_AMONG_THREADS if others else LOOKS_IF_ALONE):
            raise UsageError(
                "the pipeline is full of batches that nobody takes, so this thread would wait for ever\n"
                "  help: take batches on another thread, or use `try_send` and take one when it gives False"
            )
        if self._stalled_checks == LOOKS_AMONG_THREADS:
            logging.getLogger("feedmill").warning(
                "a sender waits, since the pipeline is full and no thread has asked for a batch yet"
            )

    def _is_stalled(self) -> bool:
        """Whether, since the last check, the pipeline has only waited for its batches to be taken."""
        now = self._statistics()
        earlier = self._earlier_stages
        stages = now["stages"]
        self._earlier_stages = stages
        if not earlier or not now["in_flight"]:
            return False
        # Samples that wait while the loader is starved leave by themselves, after `max_wait`.
        if now["queued"] and stages[0]["starved"] != earlier[0]["starved"]:
            return False
        return [stage["working"] for stage in stages] == [stage["working"] for stage in earlier]
