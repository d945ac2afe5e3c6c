"""Decides what an item's other keys become, and packs their values."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ._items import as_array, is_there, look_up
from .errors import SampleError

# Each key, with what its bytes are: "bytes" as they stand, or numbers of the type "i64" or "f64".
PackedValues: TypeAlias = list[tuple[str, str, bytes]]

TEXT = (str, bytes, bytearray, os.PathLike)
# The names that a batch has already.
RESERVED = ("label", "valid", "key", "__metadata__")


def _tensor_of(values: Sequence[Any]) -> dict[str, Any] | None:
    """The keys of a tensor for values like these. `None` if they are no numbers."""
    if any(hasattr(value, "getbands") or isinstance(value, Mapping) for value in values):
        return None
    try:
        arrays = [as_array(value, "") for value in values]
    except SampleError:
        return None
    # An empty list has neither a type nor all its axes.
    arrays = [array for array in arrays if array.size] or arrays
    dtype = np.result_type(*arrays)
    # As in PyTorch's collation, a Python float has 64 bits. A list of them becomes what `torch.tensor` makes.
    is_double = dtype == np.float64 and not isinstance(values[0], list | tuple)
    tensor: dict[str, Any] = {"dtype": "i64" if dtype.kind != "f" else "f64" if is_double else "f32"}
    # Arrays of one length make the same tensor whether or not they may differ in it.
    return tensor | ({"length": ["ragged", *arrays[0].shape[1:]]} if arrays[0].ndim else {})


class Collation:
    """The `tensors` and `fields` of a source, for some keys of its items."""

    def __init__(
        self, examples: Sequence[Mapping[Any, Any]], names: Iterable[str], stated: Mapping[str, Any]
    ) -> None:
        """`stated` has keys of tensors, which replace those that the `examples` suggest."""
        self.tensors: dict[str, dict[str, Any]] = {}
        self.fields: list[str] = []
        for name in [*stated, *(name for name in names if name not in (*stated, *RESERVED))]:
            given = stated.get(name, {})
            keys = {"from": given} if isinstance(given, str | int) else dict(given)
            keys["from"] = str(keys.get("from", name))
            values = [value for item in examples if (value := look_up(item, keys["from"])) is not None]
            is_text = any(isinstance(value, TEXT) for value in values)
            found = _tensor_of(values) if values and not is_text and "multi_hot" not in keys else None
            if name in stated or (found and "." not in name):
                self.tensors[name] = (found or {}) | keys
            elif is_text:
                self.fields.append(name)

    def keys(self) -> list[str]:
        """The keys of an item that are read."""
        return [*self.fields, *(tensor["from"] for tensor in self.tensors.values())]

    def pack(self, item: Mapping[Any, Any]) -> PackedValues:
        packed: PackedValues = []
        for name in self.fields:
            if is_there(value := look_up(item, name)):
                packed.append((name, "bytes", _as_bytes(value)))
        return packed + [_pack_tensor(look_up(item, keys["from"]), keys) for keys in self.tensors.values()]


def _as_bytes(value: object) -> bytes:
    return bytes(value) if isinstance(value, bytes | bytearray) else str(value).encode(errors="replace")


def _pack_tensor(value: Any, tensor: Mapping[str, Any]) -> tuple[str, str, bytes]:
    key = tensor["from"]
    if isinstance(value, TEXT):
        return key, "bytes", _as_bytes(value)
    if "multi_hot" in tensor:
        names = np.asarray(value, object).reshape(-1).tolist()
        return key, "bytes", json.dumps([str(name) for name in names if is_there(name)]).encode()
    array = as_array(value, key)
    match tensor.get("length"):
        case ["ragged", *axes] if array.size and list(array.shape[1:]) != axes:
            raise SampleError(
                f"its `{key}` has the shape {list(array.shape)}, where another item's ends in {axes}\n"
                "  help: only the first axis may differ. A mask goes in the Dataset's `mask`"
            )
    if array.dtype.kind == "f" or (array.dtype == np.uint64 and (array >> 63).any()):
        return key, "f64", array.astype(np.float64).tobytes()
    return key, "i64", array.astype(np.int64).tobytes()
