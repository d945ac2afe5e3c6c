"""A loader that takes the place of PyTorch's `DataLoader`."""

import logging
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self, Unpack

import torch
from torch.utils.dlpack import from_dlpack

from . import _accelerate, _callers, _native, _placement, _printing, _ranks, _states
from ._batch import Batch
from ._dataloader import Steps
from ._description import Description, PipelineSettings, build_spec, get, keyword, override
from ._epochs import Epochs, Sampler
from ._pipeline import Pipeline
from .errors import SpecError, UsageError

__all__ = ["IGNORED", "Loader"]

IGNORED = -100
"""The label of a row that is not valid. PyTorch's losses ignore it by default."""


def _text_or_bytes(value: bytes | None) -> str | bytes | None:
    try:
        return None if value is None else value.decode()
    except UnicodeDecodeError:
        return value


def _names_in(tensors: Sequence[str] | Mapping[str, str] | None) -> list[str] | None:
    """The tensors and fields that are yielded, but for the first output. `None` is all."""
    if isinstance(tensors, str):
        return None if tensors == "all" else [tensors]
    return list(tensors.values() if isinstance(tensors, Mapping) else tensors or ["label"])


class Loader(Steps):
    """Yields `(images, labels)` on this rank's GPU, or on the CPU where it has none. Each `iter()` that takes
    a batch is one epoch.

    It takes what `feedmill.Pipeline` takes, but for `epochs`. Where they are not set, `shard`, `device` and
    `threads` follow from the process group or torchrun's environment, as those are at the first batch. With
    several ranks, short batches are padded, so that all have the same number of steps, unless `last_batch` is
    given here.

    `tensors` names what is yielded: by default the first output, and `label`, or `label.soft` where rows are
    mixed. `key` and the source's `fields` are yielded as lists. A list of names gives tuples, a mapping from
    your keys to names gives dicts, and "all" gives a dict of everything. `collate` takes each such tuple or
    dict, and returns what is yielded in its place. `channels_last` gives images the same shape in PyTorch's
    memory format of that name, at no cost.
    """

    def __init__(
        self,
        description: Description | None = None,
        /,
        *,
        tensors: Sequence[str] | Mapping[str, str] | None = None,
        collate: Callable[[Any], Any] | None = None,
        channels_last: bool = False,
        state: Mapping[str, Any] | None = None,
        **settings: Unpack[PipelineSettings],
    ) -> None:
        if "collate_fn" in settings:
            raise SpecError(
                "feedmill has no `collate_fn`\n"
                "  help: leave it out, or give `collate`, which takes the batch and not a list of samples"
            )
        if collate is not None and not callable(collate):
            raise SpecError("`collate` cannot be called\n  help: give a function from a batch to a batch")
        spec = build_spec(description, settings, _names_in(tensors))
        outputs: dict[str, dict[str, Any]] = get(spec, "outputs")
        planar = [name for name, output in outputs.items() if keyword(output.get("layout", "nchw")) == "nchw"]
        # The outputs that the pipeline writes as NHWC, and that are yielded as NCHW views.
        self._permuted = planar if channels_last else []
        self._spec = override(spec, {f"outputs.{name}.layout": "nhwc" for name in self._permuted})
        self._may_pad = not (settings.get("last_batch") or "last_batch" in settings.get("overrides", {}))
        self._placement = _placement.current(spec)
        # Whether an iterator has begun since the placement was last decided.
        self._has_begun = False
        self._is_closed = False
        self._batch: Batch | None = None
        self._collate = collate
        self._prepared: _accelerate.Prepared | None = None

        is_archive_state = state is not None and _states.is_archive_state(state)
        self._pipeline = Pipeline._of(self._spec_for(self._placement), None if is_archive_state else state)
        if state is not None and is_archive_state:
            _states.load(self._pipeline, state)
        self._epochs = Epochs(self._pipeline)
        self._epochs.restore(state or {})

        self._choose_tensors(tensors, next(iter(outputs)))

    def _choose_tensors(self, tensors: Sequence[str] | Mapping[str, str] | None, first_output: str) -> None:
        known = self._pipeline.summary.tensors
        offered = [*known, "key", *self._pipeline.summary.fields]
        is_all = tensors == "all" and "all" not in offered
        if is_all:
            tensors = {name: name for name in offered}
        elif isinstance(tensors, str):
            tensors = [tensors]
        tensors = tensors or (first_output, "label.soft" if "label.soft" in known else "label")
        # The keys of the dicts that are yielded, or `None` for tuples.
        self._dict_keys = tuple(tensors) if isinstance(tensors, Mapping) else None
        self._names = tuple(tensors.values() if isinstance(tensors, Mapping) else tensors)
        if unknown := [name for name in self._names if name not in offered]:
            self.close()
            advice = ". For a member or a feature, add it to `source.fields`" if self._is_archive() else ""
            if isinstance(tensors, Mapping) and all(key in offered for key in tensors):
                advice = ". In `tensors`, your own names are the keys and these are the values"
            raise SpecError(
                f"the batches have no tensor `{unknown[0]}`\n"
                f"  help: they have `{'`, `'.join(offered)}`{advice}"
            )
        # The fields that are to be yielded, and that no sample has had so far.
        self._unseen_fields = [] if is_all else [name for name in self._names if name not in (*known, "key")]

    def _is_archive(self) -> bool:
        return keyword(get(self._spec, "source.kind")) in ("tar", "tfrecord")

    def _spec_for(self, placement: _placement.Placement) -> _native.Spec:
        """The spec with the shard, the device and the threads of a placement."""
        spec = self._spec
        changes: dict[str, Any] = {"threads": placement.threads}
        if not spec.is_live():
            changes |= {"epochs": "forever", "shard": placement.shard}
            last_batch = keyword(get(spec, "last_batch"))
            if placement.shard != "0/1" and last_batch != "drop" and self._may_pad:
                changes["last_batch"] = "pad"
            # Without counts, the end of such an epoch would show only with the next one's first batch.
            if last_batch == "drop" and self._is_archive():
                changes["source.counts"] = get(spec, "source.counts") or "scan"
        is_on_gpu = placement.device.type == "cuda"
        if is_on_gpu and keyword(get(spec, "device") or "auto") in ("auto", "cuda"):
            changes["device"] = _placement.device_for(placement.device)
        changes |= {
            f"outputs.{name}.memory": "device" if is_on_gpu else "host" for name in get(spec, "outputs")
        }
        return override(spec, changes)

    def _update_placement(self) -> None:
        """Moves to where this process now works. A trainer may set up the process group after the loader is
        made, and even after a look at its first batch."""
        if self._is_closed or self._epochs.open_epoch is not None:
            return
        if self._has_begun and (self._placement.is_in_group or not _placement.is_in_group()):
            return
        placement = _placement.current(self._spec)
        # A live source has no shards, and starting it again would close its senders.
        if placement != self._placement and not self._pipeline.summary.is_live:
            self._restart(placement)
        self._placement = placement
        self._has_begun = False

    def _restart(self, placement: _placement.Placement) -> None:
        """Restarts the pipeline for a new placement, and keeps a resumed position and the live changes."""
        state = self._pipeline.state_dict()
        self._pipeline._restart(self._spec_for(placement), None)
        if self._epochs.is_resumed:
            _states.load(self._pipeline, state)
        elif state["changes"]:
            self._pipeline.load_state_dict(self._pipeline.state_dict() | {"changes": state["changes"]})
        self._epochs.seek()

    def _last_batch(self) -> str:
        return keyword(get(self.pipeline._spec, "last_batch") or "keep")

    def _has_equal_steps(self) -> bool:
        """Whether every rank of the process group is sure to have as many steps as this one."""
        if self._pipeline.summary.is_live or get(self._spec, "source.sharded"):
            return False
        return self._last_batch() != "keep" or self._placement.shard == "0/1"

    @property
    def pipeline(self) -> Pipeline:
        """For statistics, live parameters and previews. Take batches and states from the loader."""
        self._update_placement()
        return self._pipeline

    @property
    def device(self) -> torch.device:
        """Where the tensors arrive."""
        self._update_placement()
        return self._placement.device

    @property
    def epoch(self) -> int:
        """The epoch that the next `iter()` gives."""
        return self._epochs.next_epoch

    @property
    def sampler(self) -> Sampler:
        """An object with `set_epoch`, by which Lightning tells the epoch."""
        return Sampler(self._epochs, self.batch_size)

    @property
    def batch_size(self) -> int:
        """The rows of a full batch on one rank."""
        return int(get(self._spec, "batch_size"))

    @property
    def total_batch_size(self) -> int:
        """The rows of a full step over all shards."""
        self._update_placement()
        return self.batch_size * int(self._placement.shard.partition("/")[2])

    @property
    def drop_last(self) -> bool:
        return self._last_batch() == "drop"

    @property
    def _loader(self) -> "Loader":
        return self

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Accelerate prepares only what `isinstance` calls a `DataLoader`. Lightning must not see one, since
        it would build it anew around another sampler."""
        is_accelerate = _callers.package_of(sys._getframe(1)) == "accelerate"
        return torch.utils.data.DataLoader if is_accelerate else type(self)

    @property
    def _is_accelerate_prepared(self) -> bool:
        """`Accelerator.prepare` asks this, and on a yes returns the loader itself, not sharded again."""
        accelerator = _accelerate.calling_accelerator()
        if accelerator is not None and not (self._prepared and self._prepared.accelerator is accelerator):
            self._prepared = _accelerate.Prepared(self, accelerator)
        return self._prepared is not None

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, value: bool) -> None:
        """`prepare` sets it on all that it returns."""

    @property
    def batch(self) -> Batch:
        """The whole of the batch that was yielded last, with its keys and failures."""
        if self._batch is None:
            raise UsageError("there is no batch now\n  help: ask for it inside the loop")
        return self._batch

    def tensor(self, name: str) -> torch.Tensor:
        """Any tensor of the batch that was yielded last, as the loader would yield it."""
        tensor = from_dlpack(self.batch[name])
        device = self._placement.device
        if name in ("label", "label.soft"):
            valid = from_dlpack(self.batch["valid"])
            tensor = tensor.masked_fill(~valid, IGNORED) if name == "label" else tensor * valid[:, None]
        if tensor.is_cpu and device.type == "cuda":
            # From PyTorch's pinned memory the copy need not wait for the steps that are queued.
            tensor = torch.empty_like(tensor, pin_memory=True).copy_(tensor).to(device, non_blocking=True)
        tensor = tensor.to(device)
        return tensor.movedim(-1, -3) if name in self._permuted else tensor

    def gather(self, data: Any) -> Any:
        """The step's valid rows from all ranks, in the epoch's order. Every rank must call it.

        `data` is a tensor or a list with an entry for each row of this rank, or a tuple or dict of those.
        """
        return _ranks.gather(data, _ranks.places(self.batch))

    def _column(self, name: str) -> Any:
        """What is yielded for a name in `tensors`: a tensor, or a list of keys or of a field's values."""
        if name in self.batch:
            return self.tensor(name)
        if name == "key":
            return self.batch.keys
        rows = zip(self.batch.fields, self.batch["valid"].numpy(), strict=True)
        return [_text_or_bytes(fields.get(name)) if is_valid else "" for fields, is_valid in rows]

    def _step(self, rows: list[int] | None = None) -> Any:
        """What is yielded for the current batch, or for these rows of it."""
        columns = [self._column(name) for name in self._names]
        if rows is not None:
            columns = [
                [column[row] for row in rows] if isinstance(column, list) else column[rows]
                for column in columns
            ]
        step = tuple(columns) if self._dict_keys is None else dict(zip(self._dict_keys, columns, strict=True))
        return step if self._collate is None else self._collate(step)

    def _count_samples(self) -> None:
        """Scans archives whose length is not known."""
        is_unknown = self.pipeline.summary.batches_per_epoch is None
        if is_unknown and self._is_archive() and self._epochs.open_epoch is None:
            self._spec = override(self._spec, {"source.counts": "scan"})
            self._restart(self._placement)

    def __len__(self) -> int:
        """The steps in a whole epoch, which are the same on every rank."""
        is_unknown = self.pipeline.summary.batches_per_epoch is None
        # Without a length Lightning takes a batch before it tells the epoch, and saves states that are one
        # batch ahead. No resume could be right, so the samples are counted.
        if is_unknown and any(_callers.frames_of("lightning", "pytorch_lightning")):
            self._count_samples()
        if (batches := self._pipeline.summary.batches_per_epoch) is None:
            source = self._pipeline.summary.source
            raise TypeError(
                f'the length of {source} is not known: for archives, set `source.counts` to "scan"'
            )
        return batches

    def __bool__(self) -> bool:
        return True

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next `iter()`. The epoch of a state just loaded goes on where it was."""
        self._epochs.choose(epoch)

    def _iterate(self, skipped: int) -> Iterator[Any]:
        if self._prepared is not None:
            return self._prepared.steps(self, self._begin(skipped))
        if _callers.is_within("transformers", "evaluation_loop") and self._last_batch() == "pad":
            raise UsageError(
                "Hugging Face's own `Trainer` would count the loader's padded rows in its metrics\n"
                "  help: import `Trainer` from `feedmill.transformers`, and give the loader as the data set"
            )
        return (self._step() for _ in self._begin(skipped))

    def _begin(self, skipped: int) -> Iterator[None]:
        """Ends earlier iterators. Each item of the new one moves `batch` on, through one epoch."""
        token = self._epochs.new_token()
        self._update_placement()
        self._epochs.seek()
        return self._advance(token, skipped)

    def _advance(self, token: object, skipped: int) -> Iterator[None]:
        self._update_placement()
        if not self._has_begun:
            self._has_begun = True
            shard = "a live source" if self._pipeline.summary.is_live else f"shard {self._placement.shard}"
            logging.getLogger("feedmill").info("the loader yields %s on %s", shard, self._placement.device)
        # Without a length a trainer's count of steps may span epochs, and a live source repeats nothing.
        summary = self._pipeline.summary
        if summary.is_live or (summary.batches_per_epoch is None and self._epochs.is_resumed):
            skipped = 0
        batches = self._epochs.batches(token)
        steps = 0
        while True:
            # The last batch's buffers are free for the next.
            self._batch = None
            self._batch = next(batches, None)
            if self._batch is None:
                return
            steps += 1
            if self._unseen_fields:
                self._check_fields(self._batch, steps)
            # A loaded state is already past the steps that a trainer skips to resume.
            if self._batch.index >= skipped:
                yield

    def _is_at_epochs_end(self) -> bool:
        return self._pipeline.position.epoch > self.batch.epoch

    def _check_fields(self, batch: Batch, steps: int) -> None:
        """Raises once all samples have passed without a field that is to be yielded."""
        seen = {name for fields in batch.fields for name in fields}
        self._unseen_fields = [name for name in self._unseen_fields if name not in seen]
        is_whole_epoch = steps == batch.index + 1 and self._is_at_epochs_end()
        if self._unseen_fields and is_whole_epoch and self._placement.shard == "0/1":
            raise SpecError(
                f"no sample of {self._pipeline.summary.source} has the field `{self._unseen_fields[0]}`\n"
                "  help: check its name, or remove it from `tensors`"
            )

    def state_dict(self) -> dict[str, Any]:
        """The pipeline's state after the last step, with the `epoch` that a resume goes on with."""
        return self.pipeline.state_dict() | self._epochs.state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next `iter()` give the rest of that epoch."""
        _states.load(self.pipeline, state)
        self._batch = None
        self._is_closed = False
        self._epochs.restore(state)

    def close(self) -> None:
        self._batch = None
        self._is_closed = True
        self._epochs.has_ended = True
        self._pipeline.close()

    def __repr__(self) -> str:
        spec = self._pipeline._spec
        keys = ("batch_size", "source.shuffle", "seed", "shard", "last_batch", "buckets")
        settings = {key.removeprefix("source."): get(spec, key) for key in keys}
        names = (
            self._names if self._dict_keys is None else dict(zip(self._dict_keys, self._names, strict=True))
        )
        yields = repr(names)
        if self._collate is not None:
            yields += f", through {getattr(self._collate, '__name__', type(self._collate).__name__)}"
        return _printing.describe(self._spec, self._pipeline.summary, settings, yields)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
