"""An image with what its sender says of it."""

import json
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, TypedDict

import numpy.typing as npt

from ._description import to_json
from ._geometry import as_coordinates
from ._images import Image, as_key, pack
from ._items import as_array
from .errors import SampleError, UsageError

# About thirty years, which stands for any longer time.
MAX_TIMEOUT = 1e9


class SampleOptions(TypedDict, total=False):
    """What may come with an image."""

    key: str | None
    label: int
    # Any object, which comes back in `Batch.values`.
    value: object
    # Text or bytes for `Batch.fields`, which a sink stores, and numbers for the source's `tensors`.
    fields: Mapping[str, str | bytes | npt.ArrayLike]
    # The box of the upright image that the operators see: left, top, right and bottom, in pixels.
    crop: npt.ArrayLike | None
    # Operators' parameters for this sample alone, as for `Pipeline.set`.
    parameters: Mapping[str, Any]
    # The seconds after which a request or a call raises `ExpiredError`, and costs no further work.
    timeout: float | None


def as_field(name: str, value: object) -> bytes:
    if isinstance(value, str | bytes | bytearray | memoryview):
        return value.encode() if isinstance(value, str) else bytes(value)
    try:
        numbers = as_array(value, name)
    except SampleError:
        kind = type(value).__name__
        raise UsageError(f"the field `{name}` is a {kind}\n  help: give text, bytes or numbers") from None
    return json.dumps((numbers * 1).tolist()).encode()


class PackedSample:
    """A sample as the extension module takes it."""

    def __init__(self, image: Image, options: SampleOptions) -> None:
        if unknown := options.keys() - SampleOptions.__optional_keys__:
            raise TypeError(
                f"a sample has no `{min(unknown)}`: there are {list(SampleOptions.__annotations__)}"
            )
        key, crop, timeout = options.get("key"), options.get("crop"), options.get("timeout")
        self.image = pack(image)
        self.key = None if key is None else as_key(key)
        self.label = options.get("label", -1)
        self.value = options.get("value")
        self.fields = [(name, as_field(name, value)) for name, value in options.get("fields", {}).items()]
        self.crop = None if crop is None else as_coordinates(crop, 4, "crops").reshape(-1).tolist()
        if self.crop is not None and len(self.crop) != 4:
            raise UsageError("`crop` must be one box\n  help: for any number of them, use `call_regions`")
        self.parameters = [(name, to_json(value)) for name, value in options.get("parameters", {}).items()]
        self.timeout = None if timeout is None else timedelta(seconds=min(max(timeout, 0), MAX_TIMEOUT))
