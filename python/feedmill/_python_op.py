"""Operators that are written in Python. The library calls each as a `custom` operator."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Unpack

import numpy as np
import numpy.typing as npt

from ._draws import Number, Op, Wiring, make
from .errors import SampleError, SpecError

Axes = tuple[int, int, int]


def python(
    function: Callable[..., npt.ArrayLike],
    *,
    size: int | Sequence[int] | None = None,
    pixels: Literal["rgb8", "float"] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Runs your own function on the host. It takes and gives a uint8 array of [height, width, 3].

    Several threads call it at once. An exception fails the sample under `on_error`. Boxes and masks do not
    follow pixels that it moves.

    function: If it has a parameter `rng`, that gets a NumPy generator, seeded for this sample and epoch.
    size: The result's `[height, width]`, or one number for a square. By default it is the input's.
    pixels: With `"float"` the arrays are float32 of [height, width, bands], in the file's own numbers.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    if not callable(function):
        raise SpecError(
            f"`ops.python` needs a function, and got a {type(function).__name__}\n"
            "  help: give one that takes and gives an array"
        )
    return make("python", locals())


def _takes_generator(function: Callable[..., Any]) -> bool:
    try:
        return "rng" in inspect.signature(function).parameters
    except (TypeError, ValueError):
        # Many compiled functions publish no signature.
        return False


class PythonOperator:
    """A user's function, in the form in which python/src/operator.rs calls it."""

    def __init__(self, function: Callable[..., Any], takes_floats: bool) -> None:
        self._function = function
        self._dtype = np.dtype(np.float32 if takes_floats else np.uint8)
        self._takes_generator = _takes_generator(function)

    def run(self, levels: bytes, axes: Axes, result_axes: Axes, seed: int) -> bytes:
        # The copy lets the function write into its input.
        image = np.frombuffer(levels, self._dtype).reshape(axes).copy()
        more = {"rng": np.random.default_rng(seed)} if self._takes_generator else {}
        given = self._function(image, **more)
        result = np.asarray(given)
        if result.dtype != self._dtype or result.shape != result_axes:
            kind = f"{result.dtype} {list(result.shape)}" if result.ndim else f"a {type(given).__name__}"
            raise SampleError(
                f"it gave {kind}, and must give {self._dtype} {list(result_axes)}\n"
                "  help: return the image's levels. For another size, give `size` to `ops.python`"
            )
        return result.tobytes()


def as_custom(ops: object, operators: dict[str, PythonOperator]) -> object:
    """`ops` with a `custom` in place of each `python`, whose function is added to `operators` by name."""
    if not isinstance(ops, list | tuple):
        return ops
    return [_op_as_custom(op, operators) if isinstance(op, Mapping) else op for op in ops]


def _op_as_custom(op: Mapping[str, Any], operators: dict[str, PythonOperator]) -> Mapping[str, Any]:
    if "ops" in op:
        return {**op, "ops": as_custom(op["ops"], operators)}
    function = op.get("function")
    if op.get("op") != "python" or not callable(function):
        return op
    # A saved state holds the name, so it must be the same in every process.
    name = getattr(function, "__name__", type(function).__name__)
    if name in operators:
        name = f"{name}#{len(operators)}"
    operators[name] = PythonOperator(function, str(op.get("pixels")).strip().lower() == "float")
    custom = {"op": "custom", "name": name}
    custom |= {key: value for key, value in op.items() if key not in ("op", "function", "size")}
    return custom | ({"results": {"image": {"size": op["size"]}}} if "size" in op else {})
