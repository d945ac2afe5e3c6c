"""Cuts the endless stream of a loader's pipeline into epochs."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any

from ._batch import Batch
from ._pipeline import Pipeline
from .errors import Error, UsageError


class Epochs:
    """Gives one epoch to each iterator. Which epoch that is, is decided at the iterator's first batch."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        # What tells the newest iterator from earlier ones.
        self._turn = object()
        # The epoch that was begun and not run to its end.
        self.open: int | None = None
        self.restore({})

    def restore(self, state: Mapping[str, Any]) -> None:
        """Goes on from a state that the pipeline has just loaded."""
        self._leave()
        # The epoch of the next iterator, and whether that goes on from where the pipeline stands.
        self.next: int = state.get("epoch", self._pipeline.position.epoch)
        self.is_resumed = bool(state)
        self._loaded_epoch = self.next if state else None
        # How far a trainer's count of epochs is ahead of this one. `None` where a state does not tell.
        self._offset: int | None = state.get("sampler_offset") if state else 0
        # Whether the stream has ended, by an error or a stop.
        self.has_ended = False

    def state(self) -> dict[str, Any]:
        return {"epoch": self._current(), "sampler_offset": self._offset}

    def _current(self) -> int:
        return self.next if self.open is None else self.open

    def _leave(self) -> None:
        """Ends the iterator that is within an epoch."""
        if self.open is not None:
            self.open, self._turn = None, object()

    def choose(self, epoch: int) -> None:
        if (epoch := operator.index(epoch)) < 0:
            raise UsageError(f"there is no epoch {epoch}\n  help: they count from 0")
        self._leave()
        self.is_resumed &= epoch == self.next
        self.next = epoch
        self.seek()

    def follow(self, number: int) -> None:
        """Chooses the epoch that a trainer calls by this number."""
        if self._pipeline.summary.is_live:
            return
        position = self._pipeline.position
        if self._offset is None:
            self._offset = number - position.epoch
        epoch = number - self._offset
        # Under `max_steps`, Lightning resumes from an epoch's end with a stray epoch of at most one step, and
        # its count stays one ahead. The data's epoch has hardly begun then, so it goes on.
        is_first_after_load = self._loaded_epoch == position.epoch - 1 == self._current() - 1
        if is_first_after_load and epoch == position.epoch + 1 and position.batch <= 1:
            self._offset += 1
            epoch = self.next = position.epoch
            self.is_resumed = True
        self.choose(epoch)

    def seek(self) -> None:
        """Has the pipeline prefetch for the next iterator."""
        is_there = self.is_resumed or self._pipeline.position == (self.next, 0)
        if (self.has_ended or not is_there) and not self._pipeline.summary.is_live:
            self._pipeline.reset(self.next)
            self.has_ended = False

    def new_turn(self) -> object:
        """Ends all earlier iterators."""
        self.open, self._turn = None, object()
        return self._turn

    def batches(self, turn: object) -> Iterator[Batch]:
        epoch = self.next
        if turn is self._turn:
            self.seek()
            self.next, self.open, self.is_resumed = epoch + 1, epoch, False
        while turn is self._turn:
            if not self._pipeline.summary.is_live and self._pipeline.position.epoch != epoch:
                self.open = None
                return
            # After an error or a stop the epoch stays open, so that a state has the rest of it.
            try:
                yield next(self._pipeline)
            except StopIteration:
                self.has_ended = True
                return
            except Error:
                self.has_ended = True
                raise
        raise UsageError(
            "the loader has moved on from this iterator\n"
            "  help: use one iterator at a time, or make a second loader"
        )


class Sampler:
    """Takes the epoch from a trainer that would tell it to a `DistributedSampler`, as Lightning does."""

    def __init__(self, epochs: Epochs, batch_size: int) -> None:
        self._epochs = epochs
        # Lightning's DeepSpeed strategy reads it.
        self.batch_size = batch_size

    def set_epoch(self, epoch: int) -> None:
        self._epochs.follow(operator.index(epoch))
