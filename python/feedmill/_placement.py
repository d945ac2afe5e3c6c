"""Where one process of a training job works: its shard, its GPU and its share of the cores."""

import contextlib
import logging
import os
from dataclasses import dataclass, field

import torch

from . import _native, devices
from ._cards import given_amd_cards
from ._description import get, word
from .errors import DeviceError, UsageError


@dataclass(frozen=True)
class Place:
    # As a pipeline file has it, such as "1/8".
    shard: str
    # Where the tensors arrive.
    device: torch.device
    threads: int | None
    is_in_group: bool = field(compare=False)


def here(spec: _native.Spec) -> Place:
    """What the description sets, and for the rest, what follows from the job as it is now."""
    named, device = word(get(spec, "device") or "auto"), torch.device("cpu")
    if named != "cpu" and torch.cuda.is_available():
        device = torch.device(named) if named.startswith("cuda:") and named[5:].isdecimal() else card()
    own_shard = word(get(spec, "shard") or shard()).replace(" ", "")
    return Place(own_shard, device, get(spec, "threads") or threads(), is_in_group())


def _variable(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise UsageError(f"{name} is `{text}`\n  help: set it to a whole number, or unset it")
    return int(text) if text else default


def is_in_group() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def shard() -> str:
    """This rank, over the number of ranks."""
    if is_in_group():
        return f"{torch.distributed.get_rank()}/{torch.distributed.get_world_size()}"
    return f"{_variable('RANK', 0)}/{_variable('WORLD_SIZE', 1)}"


def threads() -> int | None:
    """`None` where the process has the machine to itself."""
    neighbours = _variable("LOCAL_WORLD_SIZE", 1)
    return max(1, _native.cores() // neighbours) if neighbours > 1 else None


def card() -> torch.device:
    """The GPU that this rank trains on, among those that CUDA_VISIBLE_DEVICES leaves."""
    # Asking for the current device before CUDA has started would start it on the first card.
    current = torch.cuda.current_device() if torch.cuda.is_initialized() else 0  # type: ignore[no-untyped-call]
    return torch.device("cuda", current or _variable("LOCAL_RANK", 0) % torch.cuda.device_count())


def device_for(card: torch.device) -> str:
    """The pipeline's `device` that is that same GPU, or else the next best."""
    properties, known = torch.cuda.get_device_properties(card), devices()
    gpus = [device for device in known if device["gpu"]]
    same = [device for device in gpus if device["uuid"] == str(properties.uuid)]
    # Where OpenCL lists more cards than PyTorch, the same number may be another job's.
    alike = [
        gpu for gpu in gpus if gpu["gpu"] == f"gpu:{card.index}" and len(gpus) == torch.cuda.device_count()
    ]
    if same:
        return str(same[0]["id"])
    with contextlib.suppress(DeviceError):
        if torch.version.hip and (given := given_amd_cards(known)):
            return given[card.index]
        if alike:
            return str(alike[0]["id"])
    logging.getLogger("feedmill").warning(
        "OpenCL does not list %s, so batches are made on the CPU and copied to it. %s",
        properties.name,
        " ".join(_native.driver_advice()),
    )
    return "cpu"
