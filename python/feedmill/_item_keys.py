"""Chooses the keys at which a data set's items have their image, their label and their annotations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._items import Key, is_instance, is_there, look_up, template_keys
from .errors import SpecError

IMAGE_KEYS = ("image", "img", "jpg", "png", "pixel_values", "image_path", "path", "file_name", "filename")
# The likeliest names come first.
LABEL_KEYS = ("label", "labels")
OTHER_LABEL_KEYS = ("class", "cls", "class_id", "class_name", "category", "target")
BOX_LABEL_KEYS = ("box_labels", "labels", "class_labels", "category_ids", "category_id", "category")


@dataclass(frozen=True)
class ItemKeys:
    """`None` is a part that the items lack."""

    image: Key
    label: Key | None
    boxes: Key | None
    box_labels: Key | None
    mask: Key | None
    keypoints: Key | None

    def used(self) -> list[str]:
        keys = [self.image, self.label, self.boxes, self.box_labels, self.mask, self.keypoints]
        return [str(key) for key in keys if key is not None]


class KeyChooser:
    """Checks the keys that were `given` against some items, and finds the others by their usual names."""

    def __init__(self, examples: Sequence[Mapping[Any, Any]], given: Mapping[str, Any]) -> None:
        self._examples = examples
        self._given = given
        self._taken = [key for key in given.values() if key is not False]
        # Plain images and pairs may stand side by side.
        self._item: dict[Any, Any] = {0: None, 1: None} if not examples or 0 in examples[0] else {}
        for item in examples:
            self._item |= {
                key: value for key, value in item.items() if is_there(value) or key not in self._item
            }

    def _has(self, key: Key) -> bool:
        values = [look_up(item, key) for item in self._examples]
        return key in self._item or any(
            None not in value if type(value) is list else value is not None for value in values
        )

    def _named(self, names: Sequence[str]) -> list[Key]:
        """The items' keys that have one of these names, in any letter case."""
        return [key for name in names for key in self._item if str(key).lower() == name]

    def _of_type(self, name: str) -> list[Key]:
        """The keys of one of torchvision's kinds of tensor."""
        return [
            key for key, value in self._item.items() if is_instance(value, "torchvision.tv_tensors", name)
        ]

    def _choose(self, name: str, usual: Sequence[Key]) -> Key | None:
        key: Key | None = self._given[name]
        if key is None:
            key = next((key for key in usual if self._has(key) and key not in self._taken), None)
            self._taken.append(key)
        elif key is False:
            return None
        elif self._examples and not (self._has(key) or all(map(self._has, template_keys(key) or [str(key)]))):
            raise SpecError(
                f"`{name}` is {key!r}, but an item has the keys {list(self._item)}\n"
                "  help: name one of them, with a dot before a key within it"
            )
        return key

    def choose(self, box_label_keys: Sequence[str], class_columns: Sequence[str]) -> ItemKeys:
        """`box_label_keys` are those that the transform expects, and `class_columns` have named classes."""
        image = self._choose("image", [0, *self._named(IMAGE_KEYS)])
        if image is None:
            raise SpecError(
                f"cannot tell which of an item's keys is its image: {list(self._item)}\n"
                '  help: give `Dataset` one as `image`, or a path such as `image="train/{id}.jpg"`'
            )
        boxes = self._choose("boxes", [*self._of_type("BoundingBoxes"), "boxes", "bboxes"])
        prefix = str(boxes)[: str(boxes).rfind(".") + 1]
        siblings = [*box_label_keys, *BOX_LABEL_KEYS, *(["label"] if prefix else [])]
        box_labels = self._choose("box_labels", [prefix + name for name in siblings if boxes is not None])
        mask = self._choose("mask", ["mask", "masks", *self._of_type("Mask")])
        keypoints = self._choose("keypoints", ["keypoints", *self._of_type("KeyPoints")])
        # A less usual name may also be that of a measure.
        others = [key for key in self._named(OTHER_LABEL_KEYS) if isinstance(self._item[key], int | str)]
        has_target = isinstance(self._item.get(1), Mapping) or prefix == "1."
        only_column = class_columns if len(class_columns) == 1 else []
        label = self._choose(
            "label", [*self._named(LABEL_KEYS), *only_column, *others, *([] if has_target else [1])]
        )
        return ItemKeys(image, label, boxes, box_labels, mask, keypoints)
