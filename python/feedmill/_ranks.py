"""Moves a step's rows between the ranks of a job, so that metrics count each sample once."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils.dlpack import from_dlpack

from ._batch import Batch
from ._geometry import Geometry
from ._placement import is_in_group
from .errors import UsageError


def rank() -> int:
    return torch.distributed.get_rank() if is_in_group() else 0


def count() -> int:
    return torch.distributed.get_world_size() if is_in_group() else 1


def _from_all(value: object) -> list[Any]:
    """Every rank's `value`, by rank. All ranks must call this."""
    values = [value] * count()
    if len(values) > 1:
        torch.distributed.all_gather_object(values, value)
    return values


def places(batch: Batch) -> list[int | None]:
    """Each row's place among the step's samples of all ranks, or `None` for a row that is not valid."""
    if isinstance(batch, SwappedBatch):
        return batch.places
    # An epoch's samples are dealt to the ranks in turn.
    first, stride = rank(), count()
    return [first + row * stride if is_valid else None for row, is_valid in enumerate(batch["valid"].numpy())]


def _concatenate(tensors: Sequence[torch.Tensor], fill: int = 0) -> torch.Tensor:
    """Joins tensors along their first axis, and pads the other axes to the largest."""
    sizes = [max(axis) for axis in zip(*(tensor.shape[1:] for tensor in tensors), strict=True)]
    joined = tensors[0].new_full([sum(map(len, tensors)), *sizes], fill)
    start = 0
    for tensor in tensors:
        joined[start:][tuple(map(slice, tensor.shape))] = tensor
        start += len(tensor)
    return joined


def _to_host(data: Any) -> Any:
    """`data` with copies of its tensors on the CPU. A tensor on a GPU would be unpickled on the sender's."""
    if isinstance(data, torch.Tensor):
        return data.detach().to("cpu", copy=True)
    if isinstance(data, Mapping):
        return {key: _to_host(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_to_host(value) for value in data]
    return tuple(map(_to_host, data)) if isinstance(data, tuple) else data


def gather(data: Any, row_places: Sequence[int | None]) -> Any:
    """The valid rows of every rank's `data`, in the order of their places."""
    parts = _from_all((row_places, _to_host(data) if count() > 1 else data))
    all_places = [place for own_places, _ in parts for place in own_places]
    valid = sorted((place, row) for row, place in enumerate(all_places) if place is not None)
    lengths = [len(own_places) for own_places, _ in parts]
    return _join(data, [part for _, part in parts], lengths, [row for _, row in valid])


def _join(own: Any, parts: list[Any], lengths: list[int], rows: list[int]) -> Any:
    """These `rows` of the ranks' `parts`, which are shaped like this rank's `own` and have `lengths` rows."""
    if own is None:
        return None
    if isinstance(own, Mapping):
        return {key: _join(own[key], [part[key] for part in parts], lengths, rows) for key in own}
    if isinstance(own, tuple):
        return tuple(_join(item, items, lengths, rows) for item, *items in zip(own, *parts, strict=True))
    if isinstance(own, torch.Tensor):
        has_rows = [part.shape[:1] for part in parts] == [(length,) for length in lengths]
        joined = _concatenate([part.detach().reshape(part.shape or 1) for part in parts])
        return (joined[rows] if has_rows else joined).to(own.device)
    if isinstance(own, list) and [len(part) for part in parts] == lengths:
        items = [item for part in parts for item in part]
        return [items[row] for row in rows]
    found = (
        f"a list of {len(own)}" if isinstance(own, list) else f"a value of the type `{type(own).__name__}`"
    )
    raise UsageError(
        f"{found} cannot be gathered from a step of {lengths[rank()]} rows\n"
        "  help: give tensors or lists with one entry for each row, or tuples or dicts of those"
    )


class Row(NamedTuple):
    """All that a batch has for one row."""

    tensors: dict[str, torch.Tensor]
    key: str
    fields: dict[str, bytes]
    place: int | None


def _rows(batch: Batch) -> list[Row]:
    tensors = {name: from_dlpack(tensor) for name, tensor in batch.tensors.items()}
    return [
        Row({name: tensor[row : row + 1] for name, tensor in tensors.items()}, *rest)
        for row, rest in enumerate(zip(batch.keys, batch.fields, places(batch), strict=True))
    ]


class SwappedBatch(Batch):
    """A batch with some of its rows replaced. Its tensors are PyTorch's."""

    def __init__(self, batch: Batch, replacements: Mapping[int, Row], fills: Mapping[str, int]) -> None:
        super().__init__(batch._inner)
        rows = [replacements.get(number, row) for number, row in enumerate(_rows(batch))]
        self._tensors = {}
        for name, tensor in batch.tensors.items():
            device = from_dlpack(tensor).device
            self._tensors[name] = _concatenate(
                [row.tensors[name].to(device) for row in rows], fills.get(name, 0)
            )
        self._replaced = set(replacements)
        self._keys = [row.key for row in rows]
        self._fields = [row.fields for row in rows]
        self.places = [row.place for row in rows]

    def __getitem__(self, name: str) -> Any:
        return self._tensors[name] if name in self._tensors else super().__getitem__(name)

    @property
    def keys(self) -> list[str]:
        return self._keys

    @property
    def fields(self) -> list[dict[str, bytes]]:
        return self._fields

    def geometry(self, output: str, row: int) -> Geometry:
        if row in self._replaced:
            raise UsageError(
                f"row {row} was swapped for `gather_for_metrics`, and has no geometry\n"
                f"  help: set the output's `transform`, and use the tensor `{output}.transform`"
            )
        return super().geometry(output, row)


def put_valid_first(batch: Batch, fills: Mapping[str, int], may_swap: bool) -> tuple[Batch, int | None]:
    """Swaps rows between the ranks until the valid ones come first, counting from rank 0's first row.

    Gives this rank's batch, and the number of valid rows over all ranks, or `None` if there is nothing to cut
    off after them. A tensor that grows for another rank's row is padded with its value in `fills`, or with 0.
    """
    masks = _from_all(batch["valid"].numpy().tolist())
    slots = [(owner, row) for owner, mask in enumerate(masks) for row in range(len(mask))]
    valid = sum(map(sum, masks))
    gaps = [(owner, row) for owner, row in slots[:valid] if not masks[owner][row]]
    if not gaps:
        return batch, valid if 0 < valid < len(slots) else None
    if not may_swap:
        return batch, None
    late = [(owner, row) for owner, row in slots[valid:] if masks[owner][row]]
    pairs = zip(gaps + late, late + gaps, strict=True)
    partners = {row: partner for (owner, row), partner in pairs if owner == rank()}
    rows = _rows(batch)
    sent = _from_all({row: rows[row]._replace(tensors=_to_host(rows[row].tensors)) for row in partners})
    received = {row: sent[owner][theirs] for row, (owner, theirs) in partners.items()}
    return SwappedBatch(batch, received, fills) if received else batch, valid
