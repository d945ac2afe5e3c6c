"""Adapters for data sets that have columns: a DataFrame, a Hugging Face data set, or a list of dicts."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ._arrow import ArrowRows
from ._items import is_instance, is_there, look_up
from .errors import SpecError


def is_hugging_face(items: object) -> bool:
    return is_instance(items, "datasets", "Dataset") or is_instance(items, "datasets", "IterableDataset")


class Rows:
    """The rows of a DataFrame as dicts, by position."""

    def __init__(self, frame: Any) -> None:
        if is_instance(frame, "polars", "DataFrame"):
            self.columns = frame.to_dict(as_series=False)
        else:
            self.columns = {str(name): column.tolist() for name, column in frame.items()}
        self._len = len(frame)

    def __len__(self) -> int:
        return self._len

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {name: column[index] for name, column in self.columns.items()}


def adapt(items: Any) -> Any:
    """`items` in a form whose indices are positions."""
    if is_instance(items, "pandas", "DataFrame") or is_instance(items, "polars", "DataFrame"):
        return Rows(items)
    if is_instance(items, "datasets", "DatasetDict") or is_instance(items, "datasets", "IterableDatasetDict"):
        raise SpecError(f"the data set has the splits {list(items)}\n  help: give one of them")
    if isinstance(items, str | os.PathLike):
        raise SpecError("a data set is a path\n  help: give that as `input`, or as the `path` of a source")
    if isinstance(items, Mapping) and 0 not in items:
        raise SpecError(
            "a data set is a dict\n  help: give a list of items, or make a DataFrame of its columns"
        )
    is_formatted = is_instance(items, "datasets", "Dataset") and not _has_own_transform(items)
    return items.with_format(None) if is_formatted else items


def by_position(items: Any) -> Any:
    """A pandas series looks a number up in its index, which a shuffle or a filter puts out of order."""
    return getattr(items, "iloc", items)


def own_classes(items: Any) -> list[str]:
    """The `classes` of a PyTorch data set, also within a `Subset`, or a `ConcatDataset` whose parts agree."""
    if is_instance(items, "torch.utils.data", "Subset"):
        return own_classes(items.dataset)
    if is_instance(items, "torch.utils.data", "ConcatDataset"):
        first, *others = map(own_classes, items.datasets)
        return first if all(other == first for other in others) else []
    names = getattr(items, "classes", None)
    return [] if names is None else [str(name) for name in names]


def original_rows(items: Any) -> list[int] | None:
    """Where the rows of a shuffled or filtered Hugging Face `Dataset` were before that."""
    indices = getattr(items, "_indices", None) if is_instance(items, "datasets", "Dataset") else None
    return None if indices is None else list(indices.column(0).to_pylist())


def telling_rows(items: Any, rows: Sequence[int]) -> list[int]:
    """Of a DataFrame or a list of dicts, a row for each type of value that each key has."""
    if isinstance(items, Rows):
        columns = ([type(cells[row]) for row in rows] for cells in items.columns.values())
        return sorted({row for types in columns for row in dict(zip(types, rows, strict=True)).values()})
    if type(items) not in (list, tuple):
        return []
    dicts = ((row, items[row]) for row in rows if isinstance(items[row], dict))
    found = {(key, type(value), is_there(value)): row for row, item in dicts for key, value in item.items()}
    return sorted(set(found.values()))


def _has_own_transform(items: Any) -> bool:
    return is_instance(items, "datasets", "Dataset") and items.format["type"] == "custom"


def column(items: Any, name: str) -> list[Any] | None:
    """A whole column, where it can be had without reading the images."""
    if isinstance(items, Rows):
        cells: list[Any] | None = items.columns.get(name)
        return cells
    if is_instance(items, "datasets", "Dataset"):
        if name not in items.column_names or _has_own_transform(items):
            return None
        return list(items.select_columns([name]).with_format("arrow")[:][name].to_pylist())
    if type(items) in (list, tuple) and all(isinstance(item, Mapping) for item in items):
        return [look_up(item, name) for item in items]
    return None


def undecoded(items: Any, image: str, needed: Sequence[str]) -> Any:
    """A Hugging Face data set with only the `needed` keys, whose images come as the bytes of their files.

    Other data sets stay as they are, and so does one whose transform may expect a Pillow image.
    """
    if not is_hugging_face(items) or items.features is None or _has_own_transform(items):
        return items
    datasets = sys.modules["datasets"]
    kept = [
        name for name in items.features if any(key == name or key.startswith(f"{name}.") for key in needed)
    ]
    items = items.select_columns(kept).with_format(None)
    if not isinstance(items.features.get(image), datasets.Image):
        return items
    items = items.cast_column(image, datasets.Image(decode=False))
    needs_library = any(map(datasets.features.features.require_decoding, items.features.values()))
    if isinstance(items, datasets.Dataset) and not needs_library:
        return ArrowRows(items.data.table, image, original_rows(items))
    return items


def class_names(items: Any, key: str) -> list[str] | None:
    """The names of a Hugging Face `ClassLabel`, which may lie within lists and structs."""

    def item_of(feature: Any) -> Any:
        return feature[0] if isinstance(feature, list) else getattr(feature, "feature", feature)

    feature = items.features if is_hugging_face(items) else None
    for part in key.split("."):
        parts = item_of(feature)
        feature = parts.get(part) if isinstance(parts, Mapping) else None
    return getattr(item_of(feature), "names", None)


def class_columns(items: Any) -> list[str]:
    """The columns of a Hugging Face data set that are a `ClassLabel`."""
    features = (items.features if is_hugging_face(items) else None) or {}
    return [name for name, feature in features.items() if hasattr(feature, "names")]


def kept_rows(items: Any, where: Mapping[str, Any]) -> list[int]:
    """The positions of the rows whose columns each have one of the values in `where`."""
    rows: Sequence[int] = range(len(items))
    for name, wanted in where.items():
        if (cells := column(items, name)) is None:
            raise SpecError(
                f"`where` finds no column `{name}`\n"
                "  help: name one of a DataFrame, a Hugging Face `Dataset` or a list of dicts"
            )
        values = [wanted] if isinstance(wanted, str) or not hasattr(wanted, "__len__") else list(wanted)
        names = class_names(items, name) or []
        values = [names.index(value) if value in names else value for value in values]
        present = dict.fromkeys(cells)
        if absent := [value for value in values if value not in present]:
            raise SpecError(
                f"no row has {absent[0]!r} in the column `{name}`\n"
                f"  help: correct `where`; the column has {list(present)[:12]}"
            )
        allowed = set(values)
        rows = [row for row in rows if cells[row] in allowed]
    return list(rows)
