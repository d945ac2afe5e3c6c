"""A recipe while it is translated, and what it then asks of an output."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .._draws import Op
from ..errors import SpecError
from ._building import with_chance
from ._rules import NoEqualError, find, library_of, refusal
from ._scaling import Scaling

SCALING_KEYS = ("mean", "std", "multiplier", "offset")


class Recipe:
    """The operators that a transform became, and the keys that it gives to an output."""

    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.scaling = Scaling()
        # Whether a transform has made the image a tensor.
        self.is_tensor = False
        # The resizes that antialias after all if the image turns out to be Pillow's.
        self.unsure_resizes: list[Op] = []
        # Whether Albumentations was told of boxes or keypoints.
        self.has_objects = False
        # Whether Albumentations expects boxes, the keys of their labels, and their format.
        self.has_boxes = False
        self.box_label_keys: list[str] = []
        self.input_box_format: str | None = None
        # The `min_area` of those boxes.
        self.min_box_area = 0.0
        self._keys: dict[str, Any] = {}
        # What an output with a mask of classes gets.
        self.mask_keys: dict[str, Any] = {}
        # Each value with which masks are padded, and the transform that does so.
        self._mask_fills: dict[object, str] = {}
        self._mask_refusals: list[SpecError] = []
        # The transform that is being translated, after those that hold it.
        self._open: list[object] = []
        # Whether only some samples get the transform that is being translated.
        self._is_random = False
        # How many transforms have been begun.
        self._started = 0

    def translate(self, transform: Any, *, is_forced: bool = False) -> list[Op]:
        """A transform's operators. With `is_forced`, one of Albumentations runs whatever its `p` is."""
        if isinstance(transform, Mapping):
            return [dict(transform)]
        if isinstance(transform, list | tuple):
            return self.translate_all(transform)
        self._open.append(transform)
        try:
            kind, rule = find(transform)
            if rule.needs_levels and not self.scaling.shows_colours:
                raise NoEqualError("it changes colours after the image is normalised", "move it before that")
            p = 1 if is_forced and kind.__name__ != "SomeOf" else _own_chance(kind, transform)
            started = self._started = self._started + 1
            with self.at_random(p < 1):
                ops = rule.translate(transform, self)
            has_parts = self._started > started
            if not (has_parts or self.scaling.is_of_white or library_of(kind) == "timm"):
                ops = _in_own_numbers(ops, library_of(kind))
            return with_chance(ops, p)
        except NoEqualError as cause:
            raise refusal(transform, cause) from None
        finally:
            self._open.pop()

    def translate_all(self, transforms: Iterable[object]) -> list[Op]:
        return [op for transform in transforms for op in self.translate(transform)]

    @contextmanager
    def at_random(self, is_random: bool = True) -> Iterator[None]:
        """A block for transforms that not every sample gets, or not in one order."""
        was_random = self._is_random
        self._is_random |= is_random
        try:
            yield
        finally:
            self._is_random = was_random

    def convert(self, scaling: Scaling | None = None, **keys: Any) -> None:
        """Changes the meaning of the numbers, or keys of the output."""
        if self._is_random:
            raise NoEqualError(
                "only some samples get it, and a batch has one form",
                "move it out of all that has a `p` below 1",
            )
        self.scaling = scaling or self.scaling
        self._keys |= keys

    def set_box_format(self, name: str | None) -> None:
        """Sets the format in which boxes come and go."""
        self._keys["box_format"] = self.input_box_format = name

    def key(self, name: str) -> Any:
        return self._keys.get(name)

    def pads_masks(self, fill: object) -> None:
        """Notes the value with which the current transform pads masks."""
        self._mask_fills.setdefault(
            tuple(fill) if isinstance(fill, list) else fill, type(self._open[-1]).__name__
        )

    def refuse_masks(self, reason: str, advice: str) -> None:
        """Refuses the current transform for an output that has masks."""
        self._mask_refusals.append(refusal(self._open[-1], NoEqualError(reason, advice)))

    def output_keys(self, output: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The keys to add to an output that has the user's keys `output`. Those are never replaced."""
        output = output or {}
        keys = {key: value for key, value in self._keys.items() if value is not None}
        scaling = self.scaling.output_keys()
        if given := next((key for key in SCALING_KEYS if key in output), None):
            if scaling:
                raise SpecError(
                    f"the transform normalises, and so does the output's `{given}`\n  help: remove one"
                )
            if keys.get("dtype") == "u8":
                del keys["dtype"]
        keys |= scaling
        # The library would keep a deep picture's numbers, so bytes that cannot hold them must fail.
        if keys.get("dtype") == "u8" and not {"dtype", "encode"} & output.keys():
            keys["scaling"] = "none"
        if "mask" in output and self._mask_refusals:
            raise self._mask_refusals[0]
        if str(output.get("mask")).strip().lower() == "classes":
            keys |= self.mask_keys | ({} if "mask_fill" in output else self._mask_fill())
        return {key: value for key, value in keys.items() if key not in output}

    def _mask_fill(self) -> dict[str, int]:
        match list(self._mask_fills):
            case []:
                return {}
            case [int() | float() as fill] if fill == int(fill):
                return {"mask_fill": int(fill)}
        fills = ", and ".join(f"`{name}` with {fill}" for fill, name in self._mask_fills.items())
        raise SpecError(
            f"a mask has one whole number as its fill, but the transform pads it otherwise: {fills}\n"
            "  help: give them one fill for masks, or set the output's `mask_fill`"
        )


def _in_own_numbers(ops: list[Op], library: str | None) -> list[Op]:
    """`ops` with `levels = "numbers"` on each whose colour or threshold the library takes in that way."""

    def marked(op: Op) -> Op:
        if "ops" in op:
            return {**op, "ops": _in_own_numbers(op["ops"], library)}
        keys = ["fill", *(["value", "sigma"] if op["op"] in ("random_erasing", "coarse_dropout") else [])]
        keys += ["threshold"] if library == "torchvision" else []
        has_levels = any(op.get(key) not in (None, 0, "random") for key in keys)
        return {**op, "levels": "numbers"} if has_levels else op

    return [marked(op) for op in ops]


def _own_chance(kind: type, transform: Any) -> float:
    """The `p` that every transform of Albumentations has. In `OneOrOther` it chooses between two."""
    has_chance = library_of(kind) == "albumentations" and kind.__name__ != "OneOrOther"
    return float(transform.p) if has_chance else 1
