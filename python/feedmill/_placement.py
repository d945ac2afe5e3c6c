"""Where one process of a training job works: its shard, its GPU and its share of the cores."""

import contextlib
import logging
import os
from dataclasses import dataclass, field

import torch

from . import _native, devices
from ._cards import visible_amd_cards
from ._description import get, keyword
from .errors import DeviceError, UsageError


@dataclass(frozen=True)
class Placement:
    """One process's part in a training job."""

    # As a pipeline file has it, such as "1/8".
    shard: str
    # Where the tensors arrive.
    device: torch.device
    threads: int | None
    # Whether the process group of `torch.distributed` had been set up.
    is_in_group: bool = field(compare=False)


def current(spec: _native.Spec) -> Placement:
    """This process's placement: what `spec` sets, and otherwise what follows from the job as it is now."""
    named = keyword(get(spec, "device") or "auto")
    device = torch.device("cpu")
    if named != "cpu" and torch.cuda.is_available():
        device = torch.device(named) if named.startswith("cuda:") and named[5:].isdecimal() else rank_gpu()
    shard = keyword(get(spec, "shard") or rank_shard()).replace(" ", "")
    return Placement(shard, device, get(spec, "threads") or rank_threads(), is_in_group())


def _env_int(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise UsageError(f"{name} is `{text}`\n  help: set it to a whole number, or unset it")
    return int(text) if text else default


def is_in_group() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def rank_shard() -> str:
    """This rank, over the number of ranks."""
    if is_in_group():
        return f"{torch.distributed.get_rank()}/{torch.distributed.get_world_size()}"
    return f"{_env_int('RANK', 0)}/{_env_int('WORLD_SIZE', 1)}"


def rank_threads() -> int | None:
    """This rank's share of the cores, or `None` where the process has the machine to itself."""
    local_ranks = _env_int("LOCAL_WORLD_SIZE", 1)
    return max(1, _native.cores() // local_ranks) if local_ranks > 1 else None


def rank_gpu() -> torch.device:
    """The GPU that this rank trains on, among those that CUDA_VISIBLE_DEVICES leaves."""
    # Asking for the current device before CUDA has started would start it on the first card.
    index = torch.cuda.current_device() if torch.cuda.is_initialized() else 0  # type: ignore[no-untyped-call]
    return torch.device("cuda", index or _env_int("LOCAL_RANK", 0) % torch.cuda.device_count())


def device_for(card: torch.device) -> str:
    """The pipeline's `device` for the same GPU as PyTorch's `card`, or else the next best."""
    properties = torch.cuda.get_device_properties(card)
    known = devices()
    gpus = [device for device in known if device["gpu"]]
    same_uuid = [device for device in gpus if device["uuid"] == str(properties.uuid)]
    # Where OpenCL lists more cards than PyTorch, the same number may be another job's.
    same_number = [
        gpu for gpu in gpus if gpu["gpu"] == f"gpu:{card.index}" and len(gpus) == torch.cuda.device_count()
    ]
    if same_uuid:
        # The name `opencl:N` would keep the pipeline out of CUDA's context.
        return f"cuda:{card.index}" if "NVIDIA" in same_uuid[0]["platform"] else str(same_uuid[0]["id"])
    with contextlib.suppress(DeviceError):
        if torch.version.hip and (visible := visible_amd_cards(known)):
            return visible[card.index]
        if same_number:
            return str(same_number[0]["id"])
    logging.getLogger("feedmill").warning(
        "OpenCL does not list %s, so batches are made on the CPU and copied to it. %s",
        properties.name,
        " ".join(_native.driver_advice()),
    )
    return "cpu"
