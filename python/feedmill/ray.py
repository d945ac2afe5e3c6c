"""A pipeline as a source of Ray Data."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias, Unpack

import numpy as np
import numpy.typing as npt
import ray
import ray.data

from . import _native, devices
from ._batch import Batch
from ._cards import visible_amd_cards
from ._description import Description, PipelineSettings, build_spec, get, keyword, override
from ._pipeline import Pipeline
from .errors import DeviceError, SpecError

__all__ = ["read"]

_Columns: TypeAlias = dict[str, npt.NDArray[Any]]


def read(
    description: Description | None = None, /, *, shards: int, **settings: Unpack[PipelineSettings]
) -> ray.data.Dataset:
    """A dataset with one row for each good sample of each epoch: its `key`, its tensors and its `fields`.

    It takes what `feedmill.Pipeline` takes, but for `shard`. Each of the `shards` is one task, which reserves
    `threads` CPUs (one by default), and a GPU if `device` is "gpu". A task that Ray runs again gives the same
    rows. Samples that `on_error` lets pass are logged and left out.

    The driver and every worker must find the pipeline file and the data at the same paths.
    """
    if not isinstance(shards, int) or shards < 1:
        raise SpecError(f"`shards` is {shards!r}\n  help: give the number of tasks, which is 1 or more")
    spec = build_spec(description, settings)
    _refuse_unsupported(spec)
    overrides = _task_overrides(spec)
    # This finds a wrong description before any task does. The driver need not have the workers' device.
    trial = override(spec, overrides | {"shard": f"0/{shards}", "prefetch": 1})
    with contextlib.suppress(DeviceError), Pipeline._of(trial) as pipeline:
        _refuse_duplicate_names(["key", *pipeline.summary.tensors, *pipeline.summary.fields])

    # A user's dataset can be large, and so travels once for each node.
    job = ray.put(_ReadJob(description, settings, overrides, shards, os.getcwd()))

    def read_shards(numbers: Any) -> Iterator[_Columns]:
        for shard in numbers["id"]:
            yield from ray.get(job).read(int(shard))

    return ray.data.range(shards, override_num_blocks=shards).map_batches(
        read_shards,
        batch_size=None,
        num_cpus=overrides["threads"],
        num_gpus=1 if overrides["device"] == "gpu" else None,
    )


# It has no `repr`, because the description may hold secrets.
@dataclass(frozen=True, repr=False)
class _ReadJob:
    """What a Ray task needs to read its shard."""

    description: Description | None
    settings: PipelineSettings
    overrides: dict[str, Any]
    shards: int
    # The driver's working directory, from which relative paths start.
    folder: str

    def read(self, shard: int) -> Iterator[_Columns]:
        # A node without that folder keeps its own, which is where Ray unpacks a job's `working_dir`.
        with contextlib.chdir(self.folder if os.path.isdir(self.folder) else os.curdir):
            spec = override(build_spec(self.description, self.settings), self.overrides)
            placement = {"shard": f"{shard}/{self.shards}", "device": _task_device(self.overrides["device"])}
            with Pipeline._of(override(spec, placement)) as pipeline:
                for batch in pipeline:
                    if batch["valid"].numpy().any():
                        yield _columns(batch, pipeline.summary.fields)


def _task_device(device: str) -> str:
    """The card that Ray gave this task. NVIDIA's driver hides the others from OpenCL, and AMD's does not."""
    cards = visible_amd_cards(devices()) if device == "gpu" else None
    return cards[0] if cards else device


def _columns(batch: Batch, fields: list[str]) -> _Columns:
    """The valid rows of a batch, as columns of Ray Data."""
    columns = {"key": np.array(batch.keys, dtype=object)}
    columns |= {name: tensor.numpy() for name, tensor in batch.tensors.items()}
    rows = batch.fields if fields else []
    columns |= {name: np.array([row.get(name) for row in rows], dtype=object) for name in fields}
    valid = columns.pop("valid")
    # A mask always copies, so Ray never holds a buffer that the pipeline waits for.
    return {name: column[valid] for name, column in columns.items()}


def _task_overrides(spec: _native.Spec) -> dict[str, Any]:
    """The keys that every task overrides in the user's description."""
    device = keyword(get(spec, "device") or "auto")
    threads = get(spec, "threads")
    if device == "auto":
        # A task must not take a GPU that Ray has not given it.
        device = "cpu"
    elif device.partition(":")[0] in ("gpu", "cuda"):
        # Ray chooses the card.
        device = "gpu"
    overrides = {"device": device, "threads": 1 if threads is None else threads, "last_batch": "keep"}
    return overrides | {f"outputs.{name}.memory": "host" for name in get(spec, "outputs")}


def _refuse_unsupported(spec: _native.Spec) -> None:
    """Raises if Ray Data cannot run this pipeline."""
    if spec.is_live():
        raise SpecError(
            f"a `{keyword(get(spec, 'source.kind'))}` source is live, so Ray could not read it again "
            "after a failure\n"
            "  help: run a `feedmill.Pipeline` in an actor"
        )
    if keyword(get(spec, "epochs")) == "forever":
        raise SpecError('a Ray dataset must end, but `epochs` is "forever"\n  help: give `epochs=1`')
    if get(spec, "shard") is not None:
        raise SpecError("`shard` is set, but each Ray task has its own\n  help: remove it, and give `shards`")
    for name, output in get(spec, "outputs").items():
        if keyword(output.get("dtype")) == "bf16":
            raise SpecError(
                f"the output `{name}` is bf16, which Ray Data cannot hold\n"
                f'  help: give `overrides={{"outputs.{name}.dtype": "f16"}}`, or "f32"'
            )


def _refuse_duplicate_names(columns: list[str]) -> None:
    for name in columns:
        if columns.count(name) > 1:
            raise SpecError(
                f"two columns would be called `{name}`\n  help: rename the output or tensor of that name"
            )
