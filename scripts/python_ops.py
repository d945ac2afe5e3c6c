"""Prints python/feedmill/ops.py, from what `feedmill ops --json` prints to its standard input."""

import json
import keyword
import re
import sys
import textwrap
from typing import Any

WIDTH = 110
# `custom` calls an operator written in Rust. `python`, which is written by hand, takes its place.
LEFT_OUT = "custom"

HEAD = '''"""One typed function for each operator. Each gives an entry for a pipeline's `ops`.

A parameter that is left out has the default of the pipeline file. `from` and `global` end in an underscore.
Where `[along x, along y]` could be read as a range, write `per_axis(x=..., y=...)`.
scripts/python_ops.py writes this module.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

from ._draws import Integer, Number, Op, Wiring, choice, make, normal, per_axis, uniform
from ._python_op import python
'''

# The first pattern that matches a parameter's values gives its type. N stands for the type of one number.
TYPES = {
    r"`true` or `false`": "bool",
    r"text": "str",
    r"a list of folders": "Sequence[str]",
    r"a list of operators": "Sequence[Op]",
    r"a table of .*": "Mapping[str, Any]",
    r"1 to 3 lengths": "Sequence[int | str]",
    r"`\[low, high\]`.*": "Sequence[float]",
    r"1 or .*; or `random`": 'N | Sequence[N] | Literal["random"]',
    r"1 or .*": "N | Sequence[N]",
    r"(\d+|a list of) values.*": "Sequence[N]",
    r"an? (whole |odd )?number .*": "N",
}


def annotation(values: str) -> str:
    """The type of a parameter, from the description of its values."""
    if re.fullmatch(r"(`\w+`(, )?)+", values):
        words = values.replace("`", '"')
        if len(words) > WIDTH:
            # One word a line, as ruff writes them.
            words = "".join(f"\n        {word}," for word in words.split(", ")) + "\n    "
        return f"Literal[{words}]"
    template = next(kind for pattern, kind in TYPES.items() if re.fullmatch(pattern, values))
    return re.sub(r"\bN\b", "Integer" if re.search("whole|odd", values) else "Number", template)


def wrap(text: str, hanging: int = 0) -> str:
    return textwrap.fill(text, WIDTH - 3, initial_indent=" " * 4, subsequent_indent=" " * (4 + hanging))


def function(operator: dict[str, Any]) -> str:
    """The source of an operator's function."""
    parameters = [
        parameter | {"name": parameter["name"] + "_" * keyword.iskeyword(parameter["name"])}
        for parameter in operator["parameters"]
    ]
    # Those that may be left out are named in a call, so that an operator can gain more.
    required = [
        f"{parameter['name']}: {annotation(parameter['values'])}"
        for parameter in parameters
        if parameter["required"]
    ]
    optional = [
        f"{parameter['name']}: {annotation(parameter['values'])} | None = None"
        for parameter in parameters
        if not parameter["required"]
    ]
    arguments = [*required, *(["*"] if optional else []), *optional, "**wiring: Unpack[Wiring]"]
    parameter_docs = [
        wrap(
            f"{parameter['name']}: {parameter['summary']}"
            + (f" Default: {parameter['default']}." if parameter["default"] else ""),
            4,
        )
        for parameter in parameters
    ]
    lines = [f"\n\ndef {operator['name']}(", *(f"    {argument}," for argument in arguments), ") -> Op:"]
    lines += [wrap(f'"""{operator["summary"]}'), "", *parameter_docs, '    """']
    return "\n".join([*lines, f'    return make("{operator["name"]}", locals())\n'])


if __name__ == "__main__":
    operators = [operator for operator in json.load(sys.stdin) if operator["name"] != LEFT_OUT]
    names = sorted(
        [
            "Op",
            "choice",
            "normal",
            "per_axis",
            "python",
            "uniform",
            *(operator["name"] for operator in operators),
        ]
    )
    exports = "".join(f'    "{name}",\n' for name in names)
    print(f"{HEAD}\n__all__ = [\n{exports}]\n" + "".join(map(function, operators)), end="")
