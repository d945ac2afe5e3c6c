"""The classes of a Python data set, and the labels that its values stand for."""

import re
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

from ._items import is_there
from .errors import SampleError, SpecError

WHOLE_NUMBER = re.compile(r"\s*-?\d+\s*")


def names_in(cells: Sequence[Any], key: object) -> list[str]:
    """The classes that a column names, sorted. Empty where it has numbers, also as text."""
    names = sorted({cell for cell in cells if isinstance(cell, str) and cell.strip()})
    if all(map(WHOLE_NUMBER.fullmatch, names)):
        return []
    spellings: dict[str, str] = {}
    for name in names:
        if (other := spellings.setdefault("".join(name.casefold().split()), name)) != name:
            raise SpecError(
                f"the labels {other!r} and {name!r} in `{key}` differ only in letter case or spacing\n"
                "  help: spell them alike, or list the `classes`"
            )
    return names


def check_same_order(given: Sequence[str], own: Sequence[str]) -> None:
    """Refuses `classes` that would give a data set's numbered labels each other's names."""
    places = {name: label for label, name in enumerate(given)}
    for label, name in enumerate(own):
        if places.get(name, label) != label:
            raise SpecError(
                f"the data set's `{name}` has the label {label}, but `classes` gives it {places[name]}\n"
                "  help: leave `classes` out, or renumber the data set's labels"
            )


class Classes:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self._labels = {name: label for label, name in enumerate(names)}

    def label_of(self, value: Any) -> int:
        """The label that a class's name or a whole number stands for."""
        if type(value) is int:
            return value
        if isinstance(value, str) and (value in self._labels or WHOLE_NUMBER.fullmatch(value)):
            return self._labels[value] if value in self._labels else int(value)
        if isinstance(value, str) and self.names:
            raise SampleError(f"the label `{value}` is none of the classes\n  help: add it to `classes`")
        number = value.item() if hasattr(value, "item") and np.asarray(value).size == 1 else value
        # pandas makes floats of a column of whole numbers that has a gap.
        if np.ndim(number) == 0 and isinstance(number, SupportsIndex | float) and float(number).is_integer():
            return int(number)
        raise SampleError(
            f"the label is a {type(value).__name__}\n"
            "  help: give a whole number, or `labels` to the Dataset, or `classes` for names. A mask is "
            'named as in `mask=1`, and COCO\'s objects as in `boxes="1.bbox", box_format="xywh"`'
        )

    def labels_of_column(self, cells: Sequence[Any], rows: Sequence[int], key: object) -> list[int]:
        labels = []
        for row in rows:
            try:
                labels.append(self.label_of(cells[row] if is_there(cells[row]) else None))
                is_known = labels[-1] < len(self.names) or not self.names
            except SampleError:
                is_known = False
            if not is_known:
                raise SpecError(
                    f"row {row} has {cells[row]!r:.60} in `{key}`, which is no class\n"
                    "  help: correct it or `classes`, or drop the row. For other targets set "
                    f'`label=False`, and name the column in `tensors`, as in {{"target": "{key}"}}'
                )
        return labels
