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
        # Tells the newest iterator from earlier ones.
        self._token = object()
        # The epoch that was begun and not run to its end.
        self.open_epoch: int | None = None
        self.restore({})

    def restore(self, state: Mapping[str, Any]) -> None:
        """Goes on from a state that the pipeline has just loaded."""
        self._abandon_open_epoch()
        # The epoch of the next iterator.
        self.next_epoch: int = state.get("epoch", self._pipeline.position.epoch)
        # Whether the next iterator goes on from where the pipeline stands.
        self.is_resumed = bool(state)
        self._loaded_epoch = self.next_epoch if state else None
        # How far a trainer's count of epochs is ahead of this one. `None` where a state does not tell.
        self._trainer_offset: int | None = state.get("sampler_offset") if state else 0
        # Whether the stream has ended, by an error or a stop.
        self.has_ended = False

    def state(self) -> dict[str, Any]:
        """The keys that a loader adds to its pipeline's state."""
        return {"epoch": self._current_epoch(), "sampler_offset": self._trainer_offset}

    def _current_epoch(self) -> int:
        return self.next_epoch if self.open_epoch is None else self.open_epoch

    def _abandon_open_epoch(self) -> None:
        """Ends the iterator that is within an epoch."""
        if self.open_epoch is not None:
            self.open_epoch = None
            self._token = object()

    def choose(self, epoch: int) -> None:
        """Sets the epoch of the next iterator."""
        if (epoch := operator.index(epoch)) < 0:
            raise UsageError(f"there is no epoch {epoch}\n  help: they count from 0")
        self._abandon_open_epoch()
        self.is_resumed &= epoch == self.next_epoch
        self.next_epoch = epoch
        self.seek()

    def skip_epoch(self) -> None:
        """Passes over the next iterator's epoch, unless a loaded state is already past its end."""
        position = self._pipeline.position
        self.choose(position.epoch if self.is_resumed and position.batch == 0 else self.next_epoch + 1)

    def choose_by_trainer(self, number: int) -> None:
        """Chooses the epoch that has this number in a trainer's count."""
        if self._pipeline.summary.is_live:
            return
        position = self._pipeline.position
        if self._trainer_offset is None:
            self._trainer_offset = number - position.epoch
        epoch = number - self._trainer_offset
        # Under `max_steps`, Lightning resumes from an epoch's end with a stray epoch of at most one step, and
        # its count stays one ahead. The data's epoch has hardly begun then, so it goes on.
        is_first_after_load = self._loaded_epoch == position.epoch - 1 == self._current_epoch() - 1
        if is_first_after_load and epoch == position.epoch + 1 and position.batch <= 1:
            self._trainer_offset += 1
            epoch = self.next_epoch = position.epoch
            self.is_resumed = True
        self.choose(epoch)

    def seek(self) -> None:
        """Moves the pipeline to the next iterator's epoch, so that it prefetches the right batches."""
        is_in_position = self.is_resumed or self._pipeline.position == (self.next_epoch, 0)
        if (self.has_ended or not is_in_position) and not self._pipeline.summary.is_live:
            self._pipeline.reset(self.next_epoch)
            self.has_ended = False

    def new_token(self) -> object:
        """Ends all earlier iterators, and returns the token of a new one."""
        self.open_epoch = None
        self._token = object()
        return self._token

    def batches(self, token: object) -> Iterator[Batch]:
        """One epoch's batches. Raises once `token` is no longer that of the newest iterator."""
        epoch = self.next_epoch
        if token is self._token:
            self.seek()
            self.next_epoch = epoch + 1
            self.open_epoch = epoch
            self.is_resumed = False
        while token is self._token:
            if not self._pipeline.summary.is_live and self._pipeline.position.epoch != epoch:
                self.open_epoch = None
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
        self.batch_size = batch_size

    def set_epoch(self, epoch: int) -> None:
        self._epochs.choose_by_trainer(operator.index(epoch))
