"""Hugging Face's `Trainer`, for feedmill's loaders."""

import functools
import logging
import math
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
import transformers

from . import _accelerate, _ranks, _states
from ._dataloader import Steps
from ._description import get, keyword
from .errors import UsageError
from .torch import Loader

__all__ = ["Trainer"]

# The default of `per_device_train_batch_size` and `per_device_eval_batch_size`.
DEFAULT_BATCH_SIZE = 8


class _OnlyPadding(dict[str, Any]):
    """The inputs of a step in which this rank has no sample. The model runs, since the others wait for it."""


class _Feed(Steps):
    """A loader as the trainer iterates it: dicts for the model, without the rows that must not count."""

    def __init__(self, loader: Loader, accelerator: Any, keys: list[str] | None, is_training: bool) -> None:
        self._source = loader
        self._accelerator = accelerator
        # The keys that the model takes, or `None` for all.
        self._keys = keys
        self._is_training = is_training
        self.batch_size = loader.batch_size
        self.sampler = loader.sampler
        # For each row of the last step, its place as `_ranks.places` gives it.
        self.places: list[int | None] = []
        # For each sample that has been evaluated, the rank that had it.
        self.owners: list[int] = []

    @property
    def _loader(self) -> Loader:
        return self._source

    def __len__(self) -> int:
        return len(self._loader)

    def set_epoch(self, epoch: int) -> None:
        # Without a length, a resumed trainer counts its epochs from 0 again.
        if self._loader.pipeline.summary.batches_per_epoch is not None:
            self._loader.set_epoch(epoch)

    def _iterate(self, skipped: int) -> Iterator[Any]:
        with _accelerate.tracked(self._accelerator) as progress:
            for _ in self._loader._begin(skipped):
                progress.is_last = self._loader._is_at_epochs_end()
                yield self._inputs()

    def _inputs(self) -> dict[str, Any]:
        places = _ranks.places(self._loader.batch)
        valid = [row for row, place in enumerate(places) if place is not None]
        rows = self._rows_for_model(valid, len(places))
        self.places = places if rows is None else [places[row] for row in rows]
        step = self._loader._step(rows)
        if not isinstance(step, Mapping):
            raise UsageError(
                f"`Trainer` needs batches that are dicts, and the loader yields a {type(step).__name__}\n"
                '  help: give it `tensors={"pixel_values": "image", "labels": "label"}`, '
                "or a `collate` that returns a dict"
            )
        inputs = {key: value for key, value in step.items() if self._keys is None or key in self._keys}
        return inputs if valid else _OnlyPadding(inputs)

    def _rows_for_model(self, valid: list[int], count: int) -> list[int] | None:
        """The rows that the model gets, or `None` for the batch as it is."""
        if len(valid) in (0, count):
            return None
        if not self._is_training:
            return valid
        # The loss ignores the label -100, and a compiled model is spared another shape.
        if self._loader._collate is None and "label" in self._loader._names:
            return None
        # Batch normalisation cannot train on one row, and the same row twice has the same mean loss.
        return valid * 2 if len(valid) == 1 else valid


class Trainer(transformers.Trainer):
    """`transformers.Trainer`, whose data sets may also be `feedmill.torch.Loader`s that yield dicts.

    A loader sets the batch size and the order, and shards itself. Its state is saved in each checkpoint. Rows
    that were padded or replaced reach neither the loss, the metrics nor the predictions.
    """

    # The feed that is being evaluated.
    _evaluated: _Feed | None = None

    def __init__(
        self,
        model: Any = None,
        args: Any = None,
        data_collator: Any = None,
        train_dataset: Any = None,
        *more: Any,
        **settings: Any,
    ) -> None:
        defaults = data_collator is None or data_collator is transformers.default_data_collator
        self._has_collator = not defaults and not isinstance(data_collator, transformers.DefaultDataCollator)
        if isinstance(train_dataset, Loader):
            # The base class asks for the length, and configures DeepSpeed with the batch size.
            train_dataset._count_samples()
            if args is not None:
                _take_batch_size(args, "per_device_train_batch_size", train_dataset)
        super().__init__(model, args, data_collator, train_dataset, *more, **settings)

    def _feed(self, loader: Loader, is_training: bool) -> _Feed:
        _accelerate.check_sharding(loader, self.accelerator)
        if not loader._has_equal_steps() and not loader.pipeline.summary.is_live:
            raise UsageError(
                'with `last_batch` as "keep", a rank may have one step more and wait for ever\n'
                '  help: leave it out, or set it to "drop"'
            )
        if self._has_collator:
            _warn_once("`data_collator` is not applied to a loader's batches. Give the loader `collate`")
        if self.args.dataloader_drop_last and not loader.drop_last:
            _warn_once('`dataloader_drop_last` does not apply to a loader. Set its `last_batch` to "drop"')
        _take_batch_size(self.args, f"per_device_{'train' if is_training else 'eval'}_batch_size", loader)
        keys = None
        if self.args.remove_unused_columns and loader._collate is None:
            self._set_signature_columns_if_needed()
            keys = self._signature_columns
        return _Feed(loader, self.accelerator, keys, is_training)

    def get_train_dataloader(self) -> Any:
        loader: object = self.train_dataset
        if not isinstance(loader, Loader):
            return super().get_train_dataloader()
        if self.args.auto_find_batch_size:
            raise UsageError(
                "`auto_find_batch_size` cannot change a loader's batch size\n"
                "  help: unset it, and lower the loader's `batch_size`"
            )
        loader._count_samples()
        self._train_batch_size = loader.batch_size
        return self._feed(loader, is_training=True)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        own: Any = self.eval_dataset
        chosen = own[eval_dataset] if isinstance(eval_dataset, str) else eval_dataset
        chosen = own if chosen is None else chosen
        if not isinstance(chosen, Loader):
            return super().get_eval_dataloader(eval_dataset)
        return self._feed(chosen, is_training=False)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not isinstance(test_dataset, Loader):
            return super().get_test_dataloader(test_dataset)
        return self._feed(test_dataset, is_training=False)

    def compute_loss(self, model: Any, inputs: Any, *more: Any, **settings: Any) -> Any:
        result: Any = super().compute_loss(model, inputs, *more, **settings)
        if isinstance(inputs, _OnlyPadding) and isinstance(result, torch.Tensor):
            return result.nan_to_num() * 0
        return result

    def evaluation_loop(self, dataloader: Any, description: str, *more: Any, **settings: Any) -> Any:
        if not isinstance(dataloader, _Feed):
            return super().evaluation_loop(dataloader, description, *more, **settings)
        feed: Any = dataloader
        args: Any = self.args
        usual_gather = self.gather_function
        averages = getattr(args, "average_tokens_across_devices", False)
        self._evaluated, self.gather_function = dataloader, self._gather
        # Each rank's loss is weighed by its rows, so it must be the mean over those alone.
        args.average_tokens_across_devices = False
        try:
            output = super().evaluation_loop(feed, description, *more, **settings)
        finally:
            self._evaluated, self.gather_function = None, usual_gather
            args.average_tokens_across_devices = averages
        output = output._replace(num_samples=len(dataloader.owners))
        spec = dataloader._loader._spec
        if _ranks.count() == 1 or keyword(get(spec, "source.kind")) not in ("tar", "tfrecord", "parquet"):
            return output
        # Such a source gives each rank one run of its samples, and does not deal them in turn.
        order = np.argsort(dataloader.owners, kind="stable")
        return output._replace(
            predictions=_reorder(output.predictions, order), label_ids=_reorder(output.label_ids, order)
        )

    def prediction_step(self, *arguments: Any, **settings: Any) -> Any:
        loss, logits, labels = super().prediction_step(*arguments, **settings)
        if (feed := self._evaluated) is None:
            return loss, logits, labels
        feed.owners += _ranks.gather([_ranks.rank()] * len(feed.places), feed.places)
        # The ranks pad each tensor in a list together, so their lists must be equally long.
        return loss, _as_tuples(logits), _resize_lists(labels, feed.batch_size)

    def _gather(self, data: Any) -> Any:
        """The valid rows of all ranks, for a step's losses, inputs, logits or labels."""
        assert self._evaluated is not None
        places = self._evaluated.places
        # The base class repeats a step's loss for the rows of a full batch.
        if isinstance(data, torch.Tensor) and data.shape == (self.args.eval_batch_size,):
            data = data[: len(places)]
        return _ranks.gather(_resize_lists(data, len(places)), places)

    def _save_rng_state(self, output_dir: str) -> None:
        """The base class calls this on every rank, before the checkpoint counts as complete."""
        super()._save_rng_state(output_dir)
        loader: object = self.train_dataset
        if isinstance(loader, Loader):
            _states.save_file(output_dir, 0, loader.state_dict())

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        """The base class calls this once, before the first epoch."""
        super()._load_optimizer_and_scheduler(checkpoint)
        loader: object = self.train_dataset
        if checkpoint is None or not isinstance(loader, Loader) or self.args.ignore_data_skip:
            return
        if (state := _states.read_file(checkpoint, 0)) is not None:
            loader.load_state_dict(_states.past_finished_epoch(state))
        else:
            saved = transformers.TrainerState.load_from_json(os.path.join(checkpoint, "trainer_state.json"))
            loader.set_epoch(int(saved.epoch or 0))


@functools.cache
def _warn_once(message: str, *values: object) -> None:
    """Each evaluation checks the arguments again."""
    logging.getLogger("feedmill").warning(message, *values)


def _take_batch_size(args: Any, name: str, loader: Loader) -> None:
    """Writes the loader's batch size into the arguments, from which the trainer counts samples."""
    # One process with several GPUs splits each batch among them.
    size = math.ceil(loader.batch_size / max(1, args.n_gpu))
    if getattr(args, name) not in (size, DEFAULT_BATCH_SIZE):
        _warn_once(
            "`%s` is %d, but the loader's `batch_size` of %d holds",
            name,
            getattr(args, name),
            loader.batch_size,
        )
    setattr(args, name, size)


def _as_tuples(outputs: Any) -> Any:
    """A model's outputs with tuples for their lists, which hold layers and not rows."""
    if isinstance(outputs, Mapping):
        return {key: _as_tuples(value) for key, value in outputs.items()}
    return tuple(map(_as_tuples, outputs)) if isinstance(outputs, list | tuple) else outputs


def _resize_lists(labels: Any, rows: int) -> Any:
    """Cuts the lists that have an entry for each row to `rows`, or fills them up with their first entry."""
    if isinstance(labels, tuple):
        return tuple(_resize_lists(part, rows) for part in labels)
    return (labels + labels[:1] * rows)[:rows] if isinstance(labels, list) else labels


def _reorder(arrays: Any, order: Any) -> Any:
    if isinstance(arrays, Mapping):
        return {key: _reorder(value, order) for key, value in arrays.items()}
    if isinstance(arrays, tuple):
        return tuple(_reorder(part, order) for part in arrays)
    return arrays[order] if isinstance(arrays, np.ndarray) and len(arrays) == len(order) else arrays
