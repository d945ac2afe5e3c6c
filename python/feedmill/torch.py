"""A loader that takes the place of PyTorch's `DataLoader`."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, Unpack

import torch
from torch.utils.dlpack import from_dlpack

from . import _placement
from ._batch import Batch
from ._description import Description, Settings, describe, get, is_live, override, word
from ._pipeline import Pipeline
from .errors import Error, SpecError, UsageError

__all__ = ["IGNORED", "Loader"]

IGNORED = -100
"""The label of a row that is not valid. PyTorch's losses ignore it by default."""


class Loader:
    """Yields `(images, labels)` on this rank's GPU, or on the CPU where it has none. Each `iter()` is one
    epoch.

    It takes what `feedmill.Pipeline` takes, but for `epochs`. Where they are not set, `shard`, `device` and
    `threads` follow from torchrun's environment. With several ranks, short batches are padded, so that all
    have the same number of steps, unless `last_batch` is given here.

    `tensors` names what is yielded: by default the first output, and `label`, or `label.soft` where rows are
    mixed. `channels_last` gives images the same shape in PyTorch's memory format of that name, at no cost.
    """

    def __init__(
        self,
        description: Description | None = None,
        /,
        *,
        tensors: Sequence[str] | None = None,
        channels_last: bool = False,
        state: Mapping[str, Any] | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        spec, (rank, ranks) = describe(description, settings), _placement.shard()
        outputs: dict[str, dict[str, Any]] = get(spec, "outputs")
        changes: dict[str, Any] = {"threads": get(spec, "threads") or _placement.threads()}
        if not is_live(spec):
            shard = get(spec, "shard") or f"{rank}/{ranks}"
            changes |= {"epochs": "forever", "shard": shard}
            last_batch = word(get(spec, "last_batch"))
            is_chosen = settings.get("last_batch") or "last_batch" in settings.get("overrides", {})
            if word(shard).replace(" ", "") != "0/1" and last_batch != "drop" and not is_chosen:
                changes["last_batch"] = "pad"
            # Without counts, the end of such an epoch would show only with the next one's first batch.
            if last_batch == "drop" and word(get(spec, "source.kind")) in ("tar", "tfrecord"):
                changes["source.counts"] = get(spec, "source.counts") or "scan"

        self._device, device = torch.device("cpu"), word(get(spec, "device") or "auto")
        if device != "cpu" and torch.cuda.is_available():
            is_named = device.startswith("cuda:") and device[5:].isdecimal()
            self._device = torch.device(device) if is_named else _placement.card()
            if device in ("auto", "cuda"):
                changes["device"] = _placement.device_for(self._device)
        memory = "device" if self._device.type == "cuda" else "host"
        changes |= {f"outputs.{name}.memory": memory for name in outputs}
        planar = [name for name, output in outputs.items() if word(output.get("layout", "nchw")) == "nchw"]
        self._permuted = planar if channels_last else []
        changes |= {f"outputs.{name}.layout": "nhwc" for name in self._permuted}

        self._pipeline = Pipeline._of(override(spec, changes), state)
        tensors = [tensors] if isinstance(tensors, str) else tensors
        known = self._pipeline.summary.tensors
        self._names = tuple(
            tensors or (next(iter(outputs)), "label.soft" if "label.soft" in known else "label")
        )
        if unknown := [name for name in self._names if name not in known]:
            self.close()
            raise SpecError(
                f"the batches have no tensor `{unknown[0]}`\n  help: they have `{'`, `'.join(known)}`"
            )
        self._begin(state or {})

    def _begin(self, state: Mapping[str, Any]) -> None:
        self._batch: Batch | None = None
        # The epoch of the next `iter()`, and whether that goes on from where the pipeline stands.
        self._epoch: int = state.get("epoch", self._pipeline.position.epoch)
        self._is_resumed = True
        # The epoch that was begun and not run to its end, and what tells its iterator from earlier ones.
        self._open_epoch: int | None = None
        self._turn = object()
        # Whether the stream has ended, by an error or a stop.
        self._has_ended = False

    @property
    def pipeline(self) -> Pipeline:
        """For statistics, live parameters and previews. Take batches and states from the loader."""
        return self._pipeline

    @property
    def device(self) -> torch.device:
        """Where the tensors arrive."""
        return self._device

    @property
    def epoch(self) -> int:
        """The epoch that the next `iter()` gives."""
        return self._epoch

    @property
    def batch(self) -> Batch:
        """The whole of the batch that was yielded last, with its keys and failures."""
        if self._batch is None:
            raise UsageError("there is no batch now\n  help: ask for it inside the loop")
        return self._batch

    def tensor(self, name: str) -> torch.Tensor:
        """Any tensor of that batch, as the loader would yield it."""
        tensor = from_dlpack(self.batch[name])
        if name in ("label", "label.soft"):
            valid = from_dlpack(self.batch["valid"])
            tensor = tensor.masked_fill(~valid, IGNORED) if name == "label" else tensor * valid[:, None]
        if tensor.is_cpu and self._device.type == "cuda":
            # From PyTorch's pinned memory the copy need not wait for the steps that are queued.
            tensor = (
                torch.empty_like(tensor, pin_memory=True).copy_(tensor).to(self._device, non_blocking=True)
            )
        tensor = tensor.to(self._device)
        return tensor.movedim(-1, -3) if name in self._permuted else tensor

    def __len__(self) -> int:
        """The steps in a whole epoch, which are the same on every rank."""
        if (batches := self._pipeline.summary.batches_per_epoch) is None:
            source = self._pipeline.summary.source
            raise TypeError(
                f'the length of {source} is not known: for archives, set `source.counts` to "scan"'
            )
        return batches

    def __bool__(self) -> bool:
        return True

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next `iter()`. That of a state just loaded goes on where it was."""
        if (epoch := operator.index(epoch)) < 0:
            raise UsageError(f"there is no epoch {epoch}\n  help: they count from 0")
        self._is_resumed &= epoch == self._epoch
        self._epoch, self._open_epoch, self._turn = epoch, None, object()
        self._seek()

    def _seek(self) -> None:
        is_there = self._is_resumed or self._pipeline.position == (self._epoch, 0)
        if (self._has_ended or not is_there) and not self._pipeline.summary.is_live:
            self._pipeline.reset(self._epoch)
            self._has_ended = False

    def __iter__(self) -> Iterator[tuple[torch.Tensor, ...]]:
        self._seek()
        epoch, self._turn = self._epoch, object()
        self._epoch, self._open_epoch, self._is_resumed = epoch + 1, epoch, False
        return self._steps(epoch, self._turn)

    def _steps(self, epoch: int, turn: object) -> Iterator[tuple[torch.Tensor, ...]]:
        while turn is self._turn:
            self._batch = None
            if not self._pipeline.summary.is_live and self._pipeline.position.epoch != epoch:
                self._open_epoch = None
                return
            try:
                self._batch = next(self._pipeline)
            except (StopIteration, Error) as end:
                # The epoch stays open, so that a state has the rest of it.
                self._has_ended = True
                if isinstance(end, Error):
                    raise
                return
            yield tuple(self.tensor(name) for name in self._names)
        raise UsageError(
            f"the loader has moved on from this iterator's epoch, {epoch}\n"
            "  help: use one iterator at a time, or make a second loader"
        )

    def state_dict(self) -> dict[str, Any]:
        """The pipeline's state after the last step, with the `epoch` that a resume goes on with."""
        epoch = self._epoch if self._open_epoch is None else self._open_epoch
        return self._pipeline.state_dict() | {"epoch": epoch}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Has the next `iter()` give the rest of that epoch."""
        self._pipeline.load_state_dict(state)
        self._begin(state)

    def close(self) -> None:
        self._batch, self._has_ended = None, True
        self._pipeline.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
