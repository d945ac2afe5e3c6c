"""What a loader does once it has been through Accelerate's `prepare`. This does not import Accelerate."""

import contextlib
import functools
import logging
import sys
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import torch

from . import _callers, _ranks, _states
from ._description import get, keyword
from .errors import UsageError

if TYPE_CHECKING:
    from .torch import Loader

# The accelerators whose `save_state` and `load_state` include their loaders.
_HOOKED: weakref.WeakSet[Any] = weakref.WeakSet()


class Progress:
    """Where a loop stands, as Accelerate asks of the innermost `DataLoader` that is being iterated."""

    def __init__(self) -> None:
        self.is_last = False
        # `gather_for_metrics` keeps this many of all ranks' rows, or with 0 all of them.
        self.remainder = 0
        # Whether this rank has rows that are not valid, and that `remainder` does not cut off.
        self.has_stray_rows = False
        # Whether the loop has called `gather_for_metrics`.
        self.is_gathered = False

    @property
    def end_of_dataloader(self) -> bool:
        if not _callers.is_within("accelerate", "gather_for_metrics"):
            return self.is_last
        self.is_gathered = True
        if self.has_stray_rows:
            self.has_stray_rows = False
            logging.getLogger("feedmill").warning(
                "`gather_for_metrics` cannot leave out this step's padded or replaced rows. "
                "Call `loader.gather` in its place"
            )
        # It cuts rows off only at the end, but a bad sample leaves one in any step.
        return self.is_last or self.remainder > 0


@contextlib.contextmanager
def tracked(accelerator: Any) -> Iterator[Progress]:
    """Makes a loop the accelerator's innermost one."""
    progress = Progress()
    accelerator.gradient_state._add_dataloader(progress)
    try:
        yield progress
    finally:
        accelerator.gradient_state._remove_dataloader(progress)


def calling_accelerator() -> Any:
    """The `Accelerator` whose method is calling, or `None`."""
    for frame in _callers.frames_of("accelerate"):
        if isinstance(owner := frame.f_locals.get("self"), sys.modules["accelerate"].Accelerator):
            return owner
    return None


def check_sharding(loader: "Loader", accelerator: Any) -> None:
    """Raises where the accelerator would give the ranks other batches than the loader does."""
    ranks = accelerator.num_processes
    if accelerator.split_batches and ranks > 1:
        raise UsageError(
            "`split_batches` is set, but a loader's `batch_size` is that of one rank\n"
            f"  help: unset it, and divide `batch_size` by {ranks}"
        )
    if get(loader._spec, "shard") or loader.pipeline.summary.is_live:
        return
    if getattr(getattr(accelerator, "parallelism_config", None), "non_data_parallel_size", 1) > 1:
        raise UsageError(
            "several ranks hold one model, but the loader would give each its own batches\n"
            "  help: set `shard` to the rank's place among the data-parallel groups"
        )
    if int(loader._placement.shard.partition("/")[2]) != ranks:
        raise UsageError(
            f"the loader reads shard {loader._placement.shard}, but Accelerate runs {ranks} process(es)\n"
            "  help: for several ranks on the CPU, give it `cpu=True`, or `use_cpu=True` in "
            "`TrainingArguments`. Otherwise set `shard`"
        )


class Prepared:
    """Ties a loader to an accelerator: its device, its gradient accumulation, metrics and checkpoints."""

    def __init__(self, loader: "Loader", accelerator: Any) -> None:
        check_sharding(loader, accelerator)
        self.accelerator = accelerator
        # Whether an earlier loop has called `gather_for_metrics`.
        self._was_gathered = False
        # The loop that is under way.
        self._progress: Progress | None = None
        if accelerator not in _HOOKED:
            _HOOKED.add(accelerator)
            accelerator.register_save_state_pre_hook(functools.partial(_save_loaders, accelerator))
            accelerator.register_load_state_pre_hook(functools.partial(_load_loaders, accelerator))

    @property
    def _is_gathered(self) -> bool:
        return self._was_gathered or (self._progress is not None and self._progress.is_gathered)

    def steps(self, loader: "Loader", advances: Iterator[None]) -> Iterator[Any]:
        """The steps of one loop. Each of `advances` moves the loader to its next batch."""
        with tracked(self.accelerator) as progress:
            self._progress = progress
            try:
                for _ in advances:
                    progress.is_last = loader._is_at_epochs_end()
                    self._put_valid_first(loader, progress)
                    yield self._to_device(loader._step())
            finally:
                self._was_gathered |= progress.is_gathered
                if self._progress is progress:
                    self._progress = None

    def _to_device(self, step: Any) -> Any:
        if not self.accelerator.device_placement:
            return step
        device: torch.device = self.accelerator.device
        send = sys.modules["accelerate"].utils.send_to_device
        return send(step, device, non_blocking=device.type == "cuda")

    def _put_valid_first(self, loader: "Loader", progress: Progress) -> None:
        """`gather_for_metrics` can only cut rows off the end, while each rank pads its own batch."""
        spec, is_alone = loader._spec, _ranks.count() == 1
        has_buckets = bool(get(spec, "buckets"))
        may_have_padding = (
            progress.is_last or has_buckets or keyword(get(spec, "on_error") or "fail") != "fail"
        )
        # Swapping makes the ranks wait for each other, and can leave one with only padding to train on. So it
        # is for loops that gather. Whether a loop of one step does that is not known in time.
        is_wanted = self._is_gathered or loader.pipeline.summary.batches_per_epoch == 1
        valid = None
        if is_alone or (may_have_padding and is_wanted and loader._has_equal_steps()):
            may_swap = is_alone or not has_buckets
            loader._batch, valid = _ranks.put_valid_first(loader.batch, _fills(loader), may_swap)
        progress.remainder = valid or 0
        progress.has_stray_rows = valid is None and not loader.batch["valid"].numpy().all()

    def save(self, loader: "Loader", folder: str, number: int) -> None:
        state = loader.state_dict()
        # The rest of a validation loop that `break` has left is not what the next validation wants.
        is_validation = number > 0 and not get(loader._spec, "source.shuffle")
        is_left = is_validation and self._progress is None and loader._epochs.open_epoch is not None
        _states.save_file(folder, number, state | {"is_gathered": self._is_gathered, "is_left": is_left})

    def load(self, loader: "Loader", folder: str, number: int) -> None:
        if (state := _states.read_file(folder, number)) is None:
            return
        self._was_gathered = state.pop("is_gathered")
        is_left = state.pop("is_left")
        loader.load_state_dict(_states.past_finished_epoch(state))
        if is_left:
            loader.set_epoch(state["epoch"] + 1)


def _fills(loader: "Loader") -> dict[str, int]:
    """What the tensors are padded with, where that is not 0."""
    fills = {}
    for name, output in get(loader._spec, "outputs").items():
        fills[f"{name}.box_labels"] = -1
        if keyword(output.get("mask")) == "classes":
            default = 255 if keyword(output.get("mask_dtype") or "u8") == "u8" else -100
            fills[f"{name}.mask"] = default if output.get("mask_fill") is None else output["mask_fill"]
    return fills


def _prepared_loaders(accelerator: Any) -> Iterator[tuple[int, "Loader", Prepared]]:
    for number, loader in enumerate(accelerator._dataloaders):
        if isinstance(prepared := getattr(loader, "_prepared", None), Prepared):
            yield number, loader, prepared


# Accelerate's own saving of a loader's state has all ranks write one file, and their states differ.
def _save_loaders(accelerator: Any, models: object, weights: object, folder: str) -> None:
    for number, loader, prepared in _prepared_loaders(accelerator):
        prepared.save(loader, folder, number)


def _load_loaders(accelerator: Any, models: object, folder: str) -> None:
    for number, loader, prepared in _prepared_loaders(accelerator):
        prepared.load(loader, folder, number)
