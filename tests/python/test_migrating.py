"""The recipes of docs/migrating.md run as printed, and give what torchvision's beside them give."""

import json
import re
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader

from pictures import save_all, scene

PAGE = (Path(__file__).parents[2] / "docs/migrating.md").read_text()
# By heading, each block's library and code. A block's first line names its library.
BLOCKS = {
    section.partition("\n")[0]: re.findall(r"```python\n# (\w+)\n(.*?)```", section, re.DOTALL)
    for section in re.split(r"^##+ ", PAGE, flags=re.MULTILINE)
}
TRAINING, EVALUATION, DETECTION = "ImageNet training", "Evaluation", "Detection"
MIXING, VIEWS = "RandAugment, erasing, MixUp and CutMix", "Two views for self-supervised learning"
OWN_DATASET = "Your own dataset"

SIZES = {
    "cat/0.jpg": (300, 400),
    "cat/1.png": (333, 250),
    "dog/0.jpg": (90, 121),
    "dog/1.jpg": (256, 256),
    "fox/0.jpg": (281, 517),
}
LABELS = [0, 0, 1, 1, 2]


@pytest.fixture(autouse=True)
def _files_that_the_page_names(tmp_path, monkeypatch):
    pictures = {key: scene(*size, seed) for seed, (key, size) in enumerate(SIZES.items())}
    for folder in ("imagenet/train", "imagenet/val", "coco/images"):
        save_all(tmp_path / folder, pictures)
    images = [
        {"id": number, "file_name": key, "height": height, "width": width}
        for number, (key, (height, width)) in enumerate(SIZES.items())
    ]
    # Image n has n objects. They share a centre, so a crop that keeps one keeps them all.
    objects = [
        {
            "id": 10 * image["id"] + inset,
            "image_id": image["id"],
            "category_id": image["id"],
            "bbox": [
                inset + 0.5,
                inset + 0.5,
                image["width"] - 2 * inset - 1,
                image["height"] - 2 * inset - 1,
            ],
        }
        for image in images
        for inset in range(image["id"])
    ]
    categories = [{"id": number, "name": f"kind {number}"} for number in range(1, len(images))]
    annotations = {"images": images, "annotations": objects, "categories": categories}
    (tmp_path / "coco/instances.json").write_text(json.dumps(annotations))
    monkeypatch.chdir(tmp_path)


def without_workers(*arguments, num_workers=0, **settings):
    return DataLoader(*arguments, **settings)


def run(recipe, library):
    """The names that a recipe defines, and its loader's one batch."""
    names = {}
    for owner, code in BLOCKS["Recipes"] + BLOCKS[recipe]:
        if owner in ("common", library):
            exec(code, names)
            names["DataLoader"] = without_workers
    (batch,) = names["loader"]
    if library == "feedmill":
        batch = [tensor.cpu() for tensor in batch]
        names["loader"].close()
    return names, batch


def forms(tensors):
    return [(tensor.shape, tensor.dtype) for tensor in tensors]


def test_no_block_on_the_page_escapes_these_tests():
    blocks = [block for section in BLOCKS.values() for block in section]
    assert len(blocks) == PAGE.count("```python")
    assert {owner for owner, _ in blocks} == {"common", "torchvision", "DALI", "feedmill"}
    with_code = {heading for heading, section in BLOCKS.items() if section}
    assert with_code == {"Recipes", TRAINING, EVALUATION, MIXING, VIEWS, OWN_DATASET, DETECTION}


@pytest.mark.parametrize("recipe", [TRAINING, EVALUATION, VIEWS, OWN_DATASET])
def test_a_recipe_gives_torchvisions_shapes_types_and_labels(recipe):
    (_, found), (_, expected) = run(recipe, "feedmill"), run(recipe, "torchvision")
    assert forms(found) == forms(expected)
    assert sorted(found[1].tolist()) == sorted(expected[1].tolist()) == LABELS


def test_evaluation_is_within_one_level_of_torchvision():
    names, (found, labels) = run(EVALUATION, "feedmill")
    _, (expected, expected_labels) = run(EVALUATION, "torchvision")
    assert labels.tolist() == expected_labels.tolist()
    levels = (found - expected).abs() * 255 * torch.tensor(names["STD"]).view(3, 1, 1)
    worst = [int(index) for index in torch.unravel_index(levels.argmax(), levels.shape)]
    # The thousandth is for the rounding of floats.
    assert levels.max() <= 1.001, f"at {worst}"


def test_mixing_gives_soft_labels_as_torchvision_does():
    (_, found), (_, expected) = run(MIXING, "feedmill"), run(MIXING, "torchvision")
    assert forms(found) == forms(expected)
    torch.testing.assert_close(found[1].sum(1), torch.ones(len(LABELS)))
    # Each sample gives its partner the share that it takes from another.
    torch.testing.assert_close(found[1].sum(0), expected[1].sum(0))
    assert (found[1] > 0).sum() > len(LABELS)


def test_the_two_views_of_each_picture_differ():
    _, (images, _) = run(VIEWS, "feedmill")
    assert [torch.equal(first, second) for first, second in images] == [False] * len(LABELS)


def test_detection_gives_the_targets_that_torchvision_does():
    names, (images, *objects) = run(DETECTION, "feedmill")
    _, (expected_images, expected) = run(DETECTION, "torchvision")
    assert forms(images) == forms(expected_images)

    def by_count(targets):
        return sorted(targets, key=lambda target: len(target["labels"]))

    found = by_count(names["targets"](*objects))
    assert [target["labels"].tolist() for target in found] == [[1], [2] * 2, [3] * 3, [4] * 4]
    for ours, theirs in zip(found, by_count(expected), strict=True):
        assert forms([ours["boxes"], ours["labels"]]) == forms([theirs["boxes"], theirs["labels"]])
        assert ours["labels"].tolist() == theirs["labels"].tolist()
        starts, ends = ours["boxes"].split(2, dim=1)
        assert ((starts >= 0) & (starts < ends) & (ends <= 512)).all(), ours["boxes"]
