"""The parts of a `DataLoader` that trainers read.

To resume within an epoch, Accelerate's `skip_first_batches` builds a new `DataLoader` from a loader's
`dataset` and `batch_sampler`, and leaves out the sampler's first entries. Here an entry stands for a whole
step, so the first one that reaches the dataset tells how many steps to skip.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import torch

from ._description import get
from .errors import UsageError

if TYPE_CHECKING:
    from .torch import Loader


def refuse_wrapping() -> NoReturn:
    raise UsageError(
        "a feedmill loader is used as a data set, but it makes its own batches and shards them itself\n"
        "  help: use it in place of the `DataLoader`. With Hugging Face's `Trainer`, import that class from "
        "`feedmill.transformers`"
    )


class Steps:
    """Base of what a trainer takes for a `DataLoader`: a loader, or a view of one."""

    # A `DataLoader` without workers accepts no other value.
    prefetch_factor = None

    @property
    def _loader(self) -> "Loader":
        raise NotImplementedError

    def _iterate(self, skipped: int) -> Iterator[Any]:
        """The next epoch's steps, from the one with the index `skipped` on."""
        raise NotImplementedError

    def set_epoch(self, epoch: int) -> None:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        return self._iterate(0)

    def __getitems__(self, indices: object) -> NoReturn:
        """A `DataLoader` calls this on its data set."""
        refuse_wrapping()

    @property
    def dataset(self) -> "Samples":
        """Has the length of an epoch in samples, over all ranks, and the `classes`."""
        return Samples(self._loader)

    @property
    def batch_sampler(self) -> "StepSampler":
        return StepSampler(self)

    @property
    def collate_fn(self) -> Callable[[Any], Any]:
        """Does nothing, since a step is already a batch."""
        return lambda step: step

    @property
    def generator(self) -> torch.Generator:
        """Gives a `DataLoader` its seed. Drawing that from PyTorch's own would change a resumed run."""
        return torch.Generator()


class Resumption:
    """One epoch of a `DataLoader` that was built from a loader's parts."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self.iterator: Iterator[Any] | None = None
        self._next_index = 0

    def take(self, index: int) -> Any:
        """The step with this index. At the epoch's end, `StopIteration` ends the `DataLoader`'s loop."""
        if self.iterator is None:
            self.iterator = self._steps._iterate(index)
        elif index != self._next_index:
            refuse_wrapping()
        self._next_index = index + 1
        return next(self.iterator)


class StepSampler:
    """A batch sampler with one entry for each step of an epoch."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self.batch_size = steps._loader.batch_size

    def set_epoch(self, epoch: int) -> None:
        self._steps.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self._steps._loader)

    def __iter__(self) -> Iterator[tuple[Resumption, int]]:
        loader, resumption = self._steps._loader, Resumption(self._steps)
        length = loader.pipeline.summary.batches_per_epoch
        for index in itertools.count():
            if index == length and resumption.iterator is None:
                loader._epochs.skip_epoch()
                return
            yield resumption, index


class Samples:
    """A loader's `dataset`. Its samples cannot be read one by one."""

    def __init__(self, loader: "Loader") -> None:
        self._loader = loader

    @property
    def classes(self) -> list[str]:
        return self._loader.pipeline.summary.classes

    def __len__(self) -> int:
        summary = self._loader.pipeline.summary
        if summary.samples is None:
            raise TypeError(
                f'the length of {summary.source} is not known: for archives, set `source.counts` to "scan"'
            )
        return int(get(self._loader._spec, "source.epoch_size") or summary.samples)

    def __bool__(self) -> bool:
        return True

    def __getitems__(self, entry: object) -> Any:
        match entry:
            case (Resumption() as resumption, int(index)):
                return resumption.take(index)
        refuse_wrapping()
