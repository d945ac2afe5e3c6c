"""Tells a sender that waits for a slow consumer from one that waits for its own thread."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from ._waiting import WAKER
from .errors import UsageError

# How often a full pipeline must be seen standing still. A waiting thread looks 20 times a second.
LOOKS_IF_ALONE = 40
LOOKS_AMONG_THREADS = 200


def _never_consumes(thread: threading.Thread) -> bool:
    # Each progress bar of tqdm's has a monitor thread behind it.
    return thread.name == WAKER or type(thread).__module__.startswith("tqdm.")


class Consumers:
    """The threads that may take a pipeline's batches: the one that made it, those that began later, and any
    that has asked for one."""

    def __init__(self) -> None:
        self.has_asked = False
        self.bystanders = set(threading.enumerate()) - {threading.current_thread()}

    def note_asking(self) -> None:
        self.has_asked = True
        self.bystanders.discard(threading.current_thread())


class DeadlockCheck:
    """Is called again and again while one `send` or `request` blocks, and raises if that would never end."""

    def __init__(self, consumers: Consumers, statistics: Callable[[], dict[str, Any]]) -> None:
        self._consumers, self._statistics = consumers, statistics
        self._earlier: list[dict[str, Any]] = []
        self._looks = 0

    def __call__(self) -> None:
        me = threading.current_thread()
        others = {thread for thread in threading.enumerate() if thread != me and not _never_consumes(thread)}
        has_consumer = not others <= self._consumers.bystanders
        if (has_consumer and self._consumers.has_asked) or not self._stands_still():
            self._looks = 0
            return
        self._looks += 1
        if not has_consumer and self._looks >= (LOOKS_AMONG_THREADS if others else LOOKS_IF_ALONE):
            raise UsageError(
                "the pipeline is full of batches that nobody takes, so this thread would wait for ever\n"
                "  help: take batches on another thread, or use `try_send` and take one when it gives False"
            )
        if self._looks == LOOKS_AMONG_THREADS:
            logging.getLogger("feedmill").warning(
                "a sender waits, since the pipeline is full and no thread has asked for a batch yet"
            )

    def _stands_still(self) -> bool:
        """Whether, since the last look, the pipeline has only waited for its batches to be taken."""
        now = self._statistics()
        earlier, stages = self._earlier, now["stages"]
        self._earlier = stages
        if not earlier or not now["in_flight"]:
            return False
        # Samples that wait while the loader is starved leave by themselves, after `max_wait`.
        if now["queued"] and stages[0]["starved"] != earlier[0]["starved"]:
            return False
        return [stage["working"] for stage in stages] == [stage["working"] for stage in earlier]
