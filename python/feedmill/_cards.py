"""Finds the GPUs that a job was given among those that OpenCL lists."""

import os
from typing import Any

from .errors import DeviceError


def _env_list(variable: str) -> list[str]:
    """The comma-separated entries of an environment variable."""
    return [name.strip() for name in os.environ.get(variable, "").split(",") if name.strip()]


def visible_amd_cards(devices: list[dict[str, Any]]) -> list[str] | None:
    """The ids of the cards that HIP_VISIBLE_DEVICES names, in its order, or `None` if it hides none.

    ROCm's OpenCL ignores that variable, and reads GPU_DEVICE_ORDINAL in its place. Both hold numbers among
    the cards that ROCR_VISIBLE_DEVICES leaves, in the order in which the driver lists them.
    """
    visible = _env_list("HIP_VISIBLE_DEVICES")
    cards = [device["id"] for device in devices if device["gpu"] and "AMD Accelerated" in device["platform"]]
    if not visible or not cards:
        return None
    numbers = _env_list("GPU_DEVICE_ORDINAL") or map(str, range(len(cards)))
    by_number = dict(zip(numbers, cards, strict=False))
    if missing := [number for number in visible if number not in by_number]:
        raise DeviceError(
            f"HIP_VISIBLE_DEVICES names the card `{missing[0]}`, "
            f"but OpenCL lists only {', '.join(by_number)}\n"
            '  help: name cards by their numbers and unset GPU_DEVICE_ORDINAL, or set `device` to "cpu"'
        )
    return [by_number[number] for number in visible]
