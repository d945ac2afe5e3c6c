"""Decides what an item's other keys become, and packs their values."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _columns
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
        self,
        items: Any,
        examples: Sequence[Mapping[Any, Any]],
        names: Iterable[str],
        stated: Mapping[str, Any],
    ) -> None:
        """`stated` has keys of tensors, which replace those that the `examples` of `items` suggest."""
        self.tensors: dict[str, dict[str, Any]] = {}
        self.fields: list[str] = []
        # The keys of an item that each tensor is made of.
        self._sources: dict[str, list[str]] = {}
        for name in [*stated, *(name for name in names if name not in (*stated, *RESERVED))]:
            given = stated.get(name, {})
            keys = dict(given) if isinstance(given, Mapping) else {"from": given}
            source = keys.pop("from", name)
            sources = [str(key) for key in (source if isinstance(source, list | tuple) else [source])]
            values = [value for item in examples if is_there(value := _value(item, sources))]
            is_text = any(isinstance(value, TEXT) for value in values)
            found = _tensor_of(values) if values and not is_text and "multi_hot" not in keys else None
            if len(sources) > 1:
                found = {"length": len(sources)}
            if "multi_hot" in keys and not keys.keys() & {"classes", "length"}:
                found = _multi_hot_classes(items, sources[0], keys["multi_hot"])
            if name in stated or (found and "." not in name):
                self.tensors[name] = (found or {}) | keys | {"from": name}
                self._sources[name] = sources
            elif is_text:
                self.fields.append(name)

    def keys(self) -> list[str]:
        """The keys of an item that are read."""
        return [*self.fields, *(key for sources in self._sources.values() for key in sources)]

    def pack(self, item: Mapping[Any, Any]) -> PackedValues:
        packed: PackedValues = []
        for name in self.fields:
            if is_there(value := look_up(item, name)):
                packed.append((name, "bytes", _as_bytes(value)))
        return packed + [
            _pack_tensor(_value(item, keys), self.tensors[name]) for name, keys in self._sources.items()
        ]


def _value(item: Mapping[Any, Any], keys: Sequence[str]) -> Any:
    return look_up(item, keys[0]) if len(keys) == 1 else [look_up(item, key) for key in keys]


def _listed(cell: Any) -> list[str]:
    """The names or numbers in a cell that is no text."""
    return [str(name) for name in np.asarray(cell, object).flat if is_there(name)]


def _multi_hot_classes(items: Any, key: str, separator: str) -> dict[str, Any]:
    """The keys that state the classes of a column: its `ClassLabel`'s, or those that its cells have."""
    if noted := _columns.class_names(items, key):
        return {"classes": noted}
    cells = _columns.column(items, key) or []
    lists = (cell.split(separator) if isinstance(cell, str) else _listed(cell) for cell in cells)
    names = sorted({name.strip() for names in lists for name in names} - {""})
    if names and all(name.isdigit() for name in names):
        return {"length": max(map(int, names)) + 1}
    return {"classes": names} if names else {}


def _as_bytes(value: object) -> bytes:
    return bytes(value) if isinstance(value, bytes | bytearray) else str(value).encode(errors="replace")


def _pack_tensor(value: Any, tensor: Mapping[str, Any]) -> tuple[str, str, bytes]:
    key = tensor["from"]
    if isinstance(value, TEXT):
        return key, "bytes", _as_bytes(value)
    # Whole numbers are labels, even where the classes have numbers for names.
    if "multi_hot" in tensor and not (np.ndim(value) == 1 and np.asarray(value).dtype.kind in "iu"):
        return key, "bytes", json.dumps(_listed(value)).encode()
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
