"""Goes through an iterable data set, and tells whether ranks can share it."""

import inspect
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ._items import as_dict, is_instance, is_there
from .errors import SpecError


def for_epoch(items: Any, epoch: int) -> Any:
    """The iterable itself, or what a function makes for the epoch."""
    if not isinstance(items, Iterable):
        parameters = inspect.signature(items).parameters.values()
        takes_epoch = any(
            parameter.default is parameter.empty or parameter.name == "epoch" for parameter in parameters
        )
        items = items(epoch) if takes_epoch else items()
    if hasattr(items, "set_epoch"):
        items.set_epoch(epoch)
    return items


def first_items(iterable: Iterable[Any], count: int) -> list[Mapping[Any, Any]]:
    return [as_dict(item) for item in itertools.islice(iterable, count)]


def shards_itself(iterable: object) -> bool:
    """Whether it has the mark of Hugging Face's `split_dataset_by_node` or WebDataset's `split_by_node`."""
    stages = getattr(iterable, "pipeline", ()) if is_instance(iterable, "webdataset", "DataPipeline") else ()
    has_splitter = any(getattr(stage, "__name__", "") == "split_by_node" for stage in stages)
    is_resampled = any(is_instance(stage, "webdataset", "ResampledShards") for stage in stages)
    return has_splitter or is_resampled or getattr(iterable, "_distributed", None) is not None


def _stages(iterable: object) -> Iterator[Any]:
    """The steps by which a Hugging Face `IterableDataset` makes its items."""
    stage = getattr(iterable, "_ex_iterable", None)
    while stage is not None:
        yield stage
        stage = getattr(stage, "ex_iterable", None)


def _has_unseeded_shuffle(iterable: object) -> bool:
    """Such a shuffle repeats within one process. NumPy takes 128 bits from the system for its seed."""
    seeds = (
        stage.generator.bit_generator.seed_seq.entropy
        for stage in _stages(iterable)
        if hasattr(stage, "generator")
    )
    return any(isinstance(seed, int) and seed >> 96 for seed in seeds)


def _plain_values(items: Sequence[Mapping[Any, Any]]) -> list[list[Any]]:
    """What tells items apart. Their arrays do not count, since a transform may have drawn those."""
    plain = str | bytes | int | float
    return [
        [value for value in item.values() if isinstance(value, plain) and is_there(value)] for item in items
    ]


def check_one_order(items: Any, examples: Sequence[Mapping[Any, Any]]) -> None:
    """Refuses an iterable whose order would differ between the ranks. `examples` are from an earlier pass."""
    iterable = for_epoch(items, 0)
    if _has_unseeded_shuffle(iterable) or _plain_values(
        first_items(iterable, len(examples))
    ) != _plain_values(examples):
        raise SpecError(
            "the iterable's order is drawn anew, so the ranks would lose some items and repeat others\n"
            "  help: shuffle it with a seed. Give `Dataset` `sharded=True` if it has only this rank's "
            "items, or `sharded=False` if its order is the same after all"
        )
