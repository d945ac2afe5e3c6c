"""Writes out what a loader does: its source, its operators and its outputs."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from . import _native
from ._description import get
from ._pipeline import Summary

INDENT = "  "
# Longer text, such as a kernel's source, is cut to this many characters.
MAX_TEXT = 60


def describe(spec: _native.Spec, summary: Summary, settings: Mapping[str, Any], yields: str) -> str:
    """The `repr` of a loader. The spec's own source is never shown, since it may hold a password."""
    samples = "" if summary.samples is None else f", {summary.samples} samples"
    operators = [line for entry in get(spec, "ops") or [] for line in _operator(entry, 1)]
    outputs = [_output(name, keys, summary) for name, keys in get(spec, "outputs").items()]
    lines = [
        f"source: {summary.source}{samples}",
        f"batches: {_parameters(settings)}",
        "ops:" if operators else "ops: none",
        *operators,
        "outputs:",
        *outputs,
        f"yields: {yields}",
    ]
    return "\n".join(["Loader(", *(INDENT + line for line in lines), ")"])


def _output(name: str, keys: Mapping[str, Any], summary: Summary) -> str:
    line = f"{INDENT}{name}:"
    if tensor := summary.tensors.get(name):
        sizes = ("?" if size is None else str(size) for size in tensor["shape"])
        line += f" {tensor['dtype']} [{', '.join(sizes)}]"
    parameters = _parameters({key: value for key, value in keys.items() if key != "dtype"})
    return f"{line} ({parameters})" if parameters else line


def _is_operator(value: object) -> bool:
    return isinstance(value, dict) and "op" in value


def _operator(entry: Mapping[str, Any], depth: int) -> Iterator[str]:
    """An operator's line, and below it those of the operators that it holds."""
    plain, nested = {}, []
    for key, value in entry.items():
        if isinstance(value, list) and value and all(map(_is_operator, value)):
            nested += value
        elif key != "op":
            plain[key] = value
    yield f"{INDENT * depth}{entry['op']}({_parameters(plain)})"
    for inner in nested:
        yield from _operator(inner, depth + 1)


def _parameters(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={_value(value)}" for key, value in values.items() if value is not None)


def _value(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{_parameters(value)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, str):
        return json.dumps(value if len(value) <= MAX_TEXT else value[:MAX_TEXT] + "...", ensure_ascii=False)
    return f"{value:.6g}" if isinstance(value, float) and not value.is_integer() else str(value)
