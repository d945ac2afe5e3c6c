"""Prints src/spec/op/generated.rs, from what `feedmill ops --json` prints to its standard input."""

import json
import re
import sys
import textwrap
from typing import Any

WIDTH = 110

HEAD = """//! A function and a builder for each operator. scripts/rust_ops.py writes this file.

use super::*;
"""

# The first pattern that matches a parameter's values gives its type. `#` stands for the trait of one number.
TYPES = {
    r"`true` or `false`": "bool",
    r"text": "&str",
    r"a list of folders": "impl Texts",
    r"a list of operators": "impl Ops",
    r"a table of .*|1 to 3 lengths": "impl Into<Param>",
    r"`\[low, high\]`.*": "[impl Number; 2]",
    r"1 or 3 .*; or `random`": "impl ColorOrRandom",
    r"1 or (\d) values.*": r"impl #s1Or\1",
    r"1 or (\d) or (\d) values.*": r"impl #s1Or\1Or\2",
    r"(\d+) values.*": r"[impl #; \1]",
    r"a list of values.*": "impl #s",
    r"an? (whole |odd )?number .*": "impl #",
}


def camel_case(name: str) -> str:
    return "".join(word.capitalize() for word in name.split("_"))


def keywords(parameter: dict[str, Any]) -> list[str]:
    """The words that a parameter chooses from. Empty if it takes other values."""
    values = parameter["values"]
    return re.findall(r"\w+", values) if re.fullmatch(r"(`\w+`(, )?)+", values) else []


def rust_type(parameter: dict[str, Any]) -> str:
    if keywords(parameter):
        return camel_case(parameter["name"])
    values = parameter["values"]
    for pattern, template in TYPES.items():
        if match := re.fullmatch(pattern, values):
            return match.expand(template).replace(
                "#", "Integer" if re.search("whole|odd", values) else "Number"
            )
    raise ValueError(f"TYPES has no Rust type for: {values}")


def comment(text: str, depth: int, hanging: int = 0) -> list[str]:
    """The lines of a doc comment, indented by `depth` levels."""
    start = "    " * depth + "/// "
    return textwrap.wrap(text, WIDTH, initial_indent=start, subsequent_indent=start + " " * hanging)


def describe(parameter: dict[str, Any]) -> str:
    default = f" Default: `{parameter['default']}`." if parameter["default"] else ""
    return f"{parameter['summary']} Takes {parameter['values']}.{default}"


def builder(operator: dict[str, Any]) -> list[str]:
    """The lines of an operator's `operator!` declaration."""
    required = [parameter for parameter in operator["parameters"] if parameter["required"]]
    optional = [parameter for parameter in operator["parameters"] if not parameter["required"]]
    lines = ["", "operator! {", *comment(operator["summary"], 1)]
    if required:
        lines.append("    ///")
    for parameter in required:
        lines += comment(f"- `{parameter['name']}`: {describe(parameter)}", 1, hanging=2)
    arguments = ", ".join(f"{parameter['name']}: {rust_type(parameter)}" for parameter in required)
    lines.append(f"    {operator['name']}({arguments}) -> {camel_case(operator['name'])};")
    for parameter in optional:
        lines += [*comment(describe(parameter), 1), f"    {parameter['name']}: {rust_type(parameter)},"]
    return [*lines, "}"]


def enums(operators: list[dict[str, Any]]) -> list[str]:
    """An enum for each name of a parameter that takes keywords, with the words of all operators."""
    words: dict[str, dict[str, None]] = {}
    for parameter in (parameter for operator in operators for parameter in operator["parameters"]):
        # `Interpolation` is written by hand, because the planner uses it too.
        if keywords(parameter) and parameter["name"] != "interpolation":
            words.setdefault(parameter["name"], {}).update(dict.fromkeys(keywords(parameter)))
    lines = []
    for name, choices in words.items():
        lines += ["", "choices! {", f"    /// The values of `{name}`.", f"    {camel_case(name)} {{"]
        for word in choices:
            lines += [f"        /// `{word}` in a pipeline file.", f'        {camel_case(word)} = "{word}",']
        lines += ["    }", "}"]
    return lines


if __name__ == "__main__":
    declared = json.load(sys.stdin)
    print(
        HEAD + "\n".join([*enums(declared), *(line for operator in declared for line in builder(operator))])
    )
