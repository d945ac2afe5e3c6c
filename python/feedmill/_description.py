"""Builds a pipeline's spec from a file, a dict or a dataset, and from the settings that override it."""

import enum
import itertools
import json
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from . import _native
from ._dataset import Dataset, Items
from ._python_op import PythonOperator, as_custom
from ._reader import DatasetReader
from .errors import SpecError
from .recipes import Recipe, translate

Description: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Dataset | Items


class PipelineSettings(TypedDict, total=False):
    """The keys of a pipeline file, and the five settings at the end. `None` leaves a key as it is."""

    source: Mapping[str, Any] | Dataset | Items
    ops: Sequence[Mapping[str, Any]]
    outputs: Mapping[str, Mapping[str, Any]]
    limits: Mapping[str, Any]
    sink: Mapping[str, Any]
    batch_size: int
    batch_sizes: Sequence[int]
    buckets: Sequence[Sequence[int]]
    seed: int
    epochs: int | Literal["forever"]
    shard: str | tuple[int, int]
    last_batch: Literal["keep", "drop", "pad"]
    on_error: Literal["fail", "skip", "replace"]
    on_device_fault: Literal["retry", "cpu", "fail"]
    device: str
    decode: Literal["auto", "cpu", "device"]
    realtime: Literal["auto", "off", "required"]
    threads: int | None
    read_threads: int | None
    prefetch: int | None
    max_wait: str
    name: str
    dead_letter: str | os.PathLike[str] | None
    # The source's `path`, relative to the working directory, and its `shuffle`.
    input: str | os.PathLike[str] | None
    shuffle: bool
    # The source's `split`, such as {"part": "val", "fraction": 0.2}.
    split: Mapping[str, Any]
    # In place of `ops`: a transform of torchvision, Albumentations or timm, or a list of those and operators.
    transform: object
    # Any other keys by their dotted paths, such as {"outputs.image.dtype": "f32"}.
    overrides: Mapping[str, Any]


# The keys that a source of any kind can have. A dataset takes them over from the source that it replaces.
COMMON_SOURCE_KEYS = (
    "shuffle",
    "balanced",
    "class_weights",
    "epoch_size",
    "exif",
    "allow_truncated",
    "alpha",
    "colour",
    "labels_on",
    "split",
    "repeats",
    "repeat_augment",
)

# The arguments of PyTorch's `DataLoader`, each with what to do instead.
DATALOADER_ADVICE = {
    "num_workers": "leave it out, or set `threads`",
    "drop_last": 'set `last_batch` to "drop" or "keep"',
    "pin_memory": "leave it out",
    "persistent_workers": "leave it out",
    "prefetch_factor": "leave it out, or set `prefetch`",
    "sampler": "set `shuffle`. The loader shards by itself",
}


def _to_plain_data(value: object) -> object:
    """Converts a value that `json` cannot write to one that it can."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    # The value is not shown, since it may be a password or an address with one.
    raise SpecError(
        f"a pipeline cannot hold a value of the type `{type(value).__name__}`\n"
        "  help: give numbers, text, lists and dicts, "
        'as in a pipeline file: "f16" is a dtype. Operators come from `feedmill.ops`'
    )


def to_json(value: object) -> str:
    # Indented, because an error shows the line of the key at fault.
    return json.dumps(value, default=_to_plain_data, indent=1)


def get(spec: _native.Spec, key: str) -> Any:
    """The value at a dotted key, or `None` if it is not set."""
    return json.loads(spec.get(key))


def keyword(value: object) -> str:
    """A keyword as the library reads it: in lower case, without surrounding spaces."""
    return str(value).strip().lower()


def override(spec: _native.Spec, values: Mapping[str, Any]) -> _native.Spec:
    """A copy of `spec` with these dotted keys set. `None` leaves a key as it is."""
    for key, value in values.items():
        if value is not None:
            spec = spec.set(key, to_json(value))
    return spec


def _refuse_mistakes(description: object, values: Mapping[str, Any]) -> None:
    if argument := next((key for key in values if key in DATALOADER_ADVICE), None):
        raise SpecError(f"feedmill has no `{argument}`\n  help: {DATALOADER_ADVICE[argument]}")
    if isinstance(description, str | os.PathLike) and os.path.isdir(description):
        raise SpecError(f"{description} is a folder, not a pipeline file\n  help: give it as `input`")
    if values.get("transform") is not None and values.get("ops"):
        raise SpecError(
            "`ops` and `transform` are both given\n"
            "  help: give `transform` one list of the transforms and the operators, in their order"
        )
    if isinstance(values.get("source"), str | os.PathLike):
        raise SpecError(
            "`source` is a path\n  help: give that as `input`, or as the `path` of a dict with `kind`"
        )


def _with_recipe_keys(spec: _native.Spec, recipe: Recipe) -> _native.Spec:
    """Adds a recipe's keys to each output that takes its result, which is each one without `from`."""
    outputs = get(spec, "outputs")
    if not isinstance(outputs, dict) or not all(isinstance(output, dict) for output in outputs.values()):
        # The library reports this when the pipeline starts.
        return spec
    takers = {name: output for name, output in outputs.items() if "from" not in output}
    if not takers and (keys := recipe.output_keys()):
        raise SpecError(
            f"the transform sets `{'`, `'.join(keys)}` of its output, but each has a `from`\n"
            "  help: leave `from` out where the transform's result is wanted, or end it without a conversion"
        )
    for name, output in takers.items():
        keys = recipe.output_keys(output)
        spec = override(spec, {f"outputs.{name}.{key}": value for key, value in keys.items()})
    return spec


def _with_dataset(
    spec: _native.Spec, dataset: Dataset, yielded: Collection[str] | None, has_outputs: bool, recipe: Recipe
) -> _native.Spec:
    """Makes `dataset` the source. Of its items' other keys, those are read that are yielded or used."""
    kept = {key: get(spec, f"source.{key}") for key in COMMON_SOURCE_KEYS}
    operators = spec.get("ops")
    names = {*(yielded or ()), *(name.removesuffix(".length") for name in yielded or ())}
    outputs = get(spec, "outputs") or {}

    def is_wanted(name: str) -> bool:
        return name not in outputs and (yielded is None or name in names or json.dumps(name) in operators)

    reader = DatasetReader(dataset, is_wanted, recipe)
    if names & {"label", "label.soft"}:
        reader.require("label", "the loader yields labels")
    if recipe.has_boxes:
        reader.require("boxes", "the transform has `bbox_params`")
    kept["labels_on"] = kept["labels_on"] or ("upright" if reader.has_upright_labels else None)
    keys = {f"source.{key}": value for key, value in (kept | reader.source_keys()).items()}
    # Instance masks need `max_boxes`, and so come only when they are asked for.
    offered = {"mask": reader.annotations.mask_kind, "keypoints": reader.annotations.keypoint_count > 0}
    for output, (key, value) in itertools.product(outputs, offered.items()):
        is_asked = f"{output}.{key}" in names or (not has_outputs and value != "instances")
        if value and is_asked and get(spec, f"outputs.{output}.{key}") is None:
            keys[f"outputs.{output}.{key}"] = value
    return override(spec.dataset(reader), keys)


def build_spec(
    description: Description | None, settings: PipelineSettings, yielded: Collection[str] | None = None
) -> _native.Spec:
    """The spec for the arguments of `Pipeline`, `Loader` or `ray.read`. `yielded` names the tensors and
    fields that the consumer takes, unless it takes all."""
    if not isinstance(description, str | os.PathLike | Mapping | None):
        description = {"source": description}
    values: dict[str, Any] = dict(description) if isinstance(description, Mapping) else {}
    values |= {key: value for key, value in settings.items() if value is not None}
    _refuse_mistakes(description, values)
    path = values.pop("input", None)
    overrides = values.pop("overrides", {})
    shuffle = {f"source.{key}": values.pop(key, None) for key in ("shuffle", "split")}
    transform = values.pop("transform", None)
    recipe = None if transform is None else translate(transform)
    operators: dict[str, PythonOperator] = {}
    if recipe or "ops" in values:
        values["ops"] = as_custom(recipe.ops if recipe else values["ops"], operators)
    if isinstance(values.get("shard"), tuple):
        values["shard"] = "/".join(map(str, values["shard"]))
    if "device" in values:
        values["device"] = (
            f"cuda:{values['device']}" if isinstance(values["device"], int) else str(values["device"])
        )
    dataset = None if isinstance(values.get("source", {}), Mapping) else values.pop("source")

    if isinstance(description, str | os.PathLike):
        spec = override(_native.Spec.from_file(description), values)
    else:
        source = (description or {}).get("source")
        source = source if isinstance(source, Mapping) else {"kind": "folder"}
        spec = _native.Spec.from_json(
            to_json({"version": 1, "source": source, "outputs": {"image": {}}} | values)
        )
    if dataset is not None:
        has_outputs = isinstance(description, str | os.PathLike) or "outputs" in values
        dataset = dataset if isinstance(dataset, Dataset) else Dataset(dataset)
        spec = _with_dataset(spec, dataset, yielded, has_outputs, recipe or Recipe())
    spec = override(spec, shuffle | dict(overrides))
    for name, operator in operators.items():
        spec = spec.operator(name, operator)
    if recipe:
        spec = _with_recipe_keys(spec, recipe)
    return spec if path is None else spec.input(path)
