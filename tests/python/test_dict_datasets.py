"""Python data sets whose items are dicts, Hugging Face's, DataFrames, and iterables."""

import itertools

import albumentations as A
import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from datasets.distributed import split_dataset_by_node
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import feedmill
from feedmill import Dataset, ops
from feedmill.torch import Loader
from pictures import encode, noise, save_all
from plain import assert_resumes, column, numbered, read_rows, refusal, rows_of, start

FLIP = [ops.horizontal_flip(p=1)]


def dicts(count=6):
    return [
        {
            "image": image,
            "label": n % 3,
            "id": 2**40 + n,
            "weight": n / 3,
            "tokens": [n] * n,
            "text": f"№ {n}",
        }
        for image, n in numbered(count)
    ]


def test_other_keys_are_collated_as_pytorch_does():
    items = [
        item | {"grid": np.full((2, 3), n, np.float32), "junk": object()} for n, item in enumerate(dicts())
    ]
    names = ["label", "id", "weight", "grid", "text"]
    with Loader(
        source=items, batch_size=6, tensors={name: name for name in [*names, "tokens", "key"]}
    ) as loader:
        [batch] = loader
    wanted = torch.utils.data.default_collate([{name: item[name] for name in names} for item in items])
    assert batch.pop("text") == wanted.pop("text")
    torch.testing.assert_close({name: batch[name].cpu() for name in wanted}, wanted, rtol=0, atol=0)
    assert batch["tokens"].tolist() == [[n] * n + [0] * (5 - n) for n in range(6)]
    assert batch["key"] == list("012345")


def test_a_key_that_is_not_yielded_cannot_fail_a_sample():
    items = dicts(20)
    items[5]["weight"] = None
    with Loader(source=items, batch_size=20, ops=[ops.mixup()]) as loader:
        assert [len(images) for images, _ in loader] == [20]
    assert "its `weight` is nothing" in refusal(source=items)


def test_a_torchvision_target_follows_the_operators_as_torchvision_moves_it():
    masks = torch.zeros(2, 20, 30, dtype=torch.uint8)
    masks[0, 2:9, 3:8] = masks[1, 5:20, 10:12] = 1
    boxes = tv_tensors.BoundingBoxes([[3, 2, 5, 7], [10, 5, 2, 15]], format="XYWH", canvas_size=(20, 30))
    target = {"image_id": 6, "boxes": boxes, "labels": torch.tensor([4, 7]), "masks": tv_tensors.Mask(masks)}
    image = v2.functional.to_image(noise(20, 30))
    empty = {"image_id": 5}
    recipe = v2.Compose(
        [v2.RandomHorizontalFlip(1), v2.CenterCrop((16, 28)), v2.ConvertBoundingBoxFormat("XYXY")]
    )
    output = {"dtype": "u8", "mask": "instances", "max_boxes": 2}
    rows = read_rows(source=[(image, empty), (image, target)], transform=recipe, outputs={"image": output})
    wanted_image, wanted = recipe(image, target)
    assert column(rows, "image.box_count") == [0, 2]
    np.testing.assert_array_equal(rows[1]["image"], wanted_image)
    np.testing.assert_array_equal(rows[1]["image.boxes"], wanted["boxes"])
    np.testing.assert_array_equal(rows[1]["image.mask"], wanted["masks"])
    assert rows[1]["image.box_labels"].tolist() == [4, 7]


def test_boxes_come_in_the_format_that_albumentations_was_given():
    recipe = A.Compose([A.HorizontalFlip(p=1)], bbox_params=A.BboxParams("coco", label_fields=["kinds"]))
    item = {"image": np.asarray(noise(20, 30)), "bboxes": [[3, 2, 5, 7]], "kinds": [3]}
    [row] = read_rows(source=[item], transform=recipe)
    assert row["image.box_labels"].tolist() == [3]
    np.testing.assert_allclose(row["image.boxes"], recipe(**item)["bboxes"], atol=1e-4)


def test_a_mask_and_keypoints_need_no_further_keys():
    mask = np.arange(48).reshape(6, 8)
    item = {"image": noise(6, 8), "mask": mask, "keypoints": [[1, 2], [5, 3]]}
    with feedmill.Pipeline(
        source=Dataset([item], flip_idx=[1, 0]), ops=FLIP, batch_size=1, device="cpu"
    ) as pipeline:
        [row] = rows_of(pipeline)
    np.testing.assert_array_equal(row["image.mask"], mask[:, ::-1])
    assert row["image.keypoints"].tolist() == [[[2, 3, 2], [6, 2, 2]]]


@pytest.mark.parametrize(
    ("item", "keys", "message"),
    [
        ({"photo": b""}, {}, "which of an item's keys is its image: ['photo']"),
        ({"image": b""}, {"label": "breed"}, "`label` is 'breed'"),
        ({"boxes": [[0.2, 0.2, 0.5, 0.5]]}, {}, "no box in the format"),
        ({"mask": encode(noise(6, 8), "JPEG")}, {}, "is a JPEG"),
        ({"label": 0.5}, {}, "label=False"),
        ({"boxes": [[5, 1, 2, 3]]}, {}, 'no box in the format "xyxy"'),
        ({"boxes": [[0, 0, 1, 1]], "labels": [1, 2]}, {}, "1 in `boxes`, 2 in `labels`"),
        ({"mask": np.zeros((3, 3), np.uint8)}, {}, "3x3"),
        ({"mask": np.zeros((6, 8, 3), np.uint8)}, {}, "not its colour"),
        ({"mask": np.full((6, 8), -1)}, {}, "has -1"),
    ],
)
def test_a_mistake_is_named(item, keys, message):
    item = item if "photo" in item else {"image": noise(6, 8)} | item
    outputs = {"image": {"mask": "classes"} if "mask" in item else {}}
    assert message in refusal(source=Dataset([item], **keys), outputs=outputs)


@pytest.fixture
def hugging_face():
    objects = {
        "bbox": datasets.List(datasets.List(datasets.Value("float32"))),
        "category": datasets.List(datasets.ClassLabel(names=["a", "b"])),
    }
    features = {
        "image": datasets.Image(),
        "label": datasets.ClassLabel(names=["x", "y", "z"]),
        "objects": objects,
    }
    rows = [
        {
            "image": encode(Image.fromarray(image), "PNG"),
            "label": n % 3,
            "objects": {"bbox": [[1, 1, 2, 3]] * (n % 2), "category": [1] * (n % 2)},
        }
        for image, n in numbered(12)
    ]
    return datasets.Dataset.from_list(rows, datasets.Features(features))


def test_a_hugging_face_set_is_not_decoded_by_its_library(hugging_face, monkeypatch):
    shuffled = hugging_face.shuffle(seed=1).with_format("torch")
    wanted = [int(row["image"][0, 0, 0]) for row in shuffled]
    source = Dataset(shuffled, boxes="objects.bbox", box_format="xywh")
    with start(source=source, batch_size=1, prefetch=1) as pipeline:
        assert pipeline.summary.classes == ["x", "y", "z"]
        monkeypatch.setattr(Image, "open", None)
        rows = rows_of(pipeline)
    monkeypatch.undo()
    assert max(row["image.box_labels"].max(initial=0) for row in rows) == 1
    assert [(row["image"][0, 0, 0], row["label"]) for row in rows] == [(n, n % 3) for n in wanted]
    assert [row["image.boxes"][: row["image.box_count"]].tolist() for row in rows] == [
        [[1, 1, 3, 4]] * (n % 2) for n in wanted
    ]
    assert sorted(column(read_rows(source=shuffled, split={"part": "val", "fraction": 0.25}), "label")) == [
        0,
        1,
        2,
    ]


def test_a_hugging_face_sets_own_transform_is_kept(hugging_face):
    mirrored = hugging_face.with_transform(
        lambda rows: rows | {"image": [255 - np.asarray(image) for image in rows["image"]]}
    )
    assert [row["image"][0, 0, 0] for row in read_rows(source=mirrored)] == [255 - n for n in range(12)]


def test_a_data_frame_has_a_template_where_and_named_classes(tmp_path):
    save_all(tmp_path, {f"train/{n}.png": Image.fromarray(image) for image, n in numbered(4)})
    table = pd.DataFrame(
        {"id": range(4), "kind": list("cbab"), "fold": [0, 1, 2, 1], "tags": ["p q", None, "", "q"]}
    )
    tensors = {"hot": {"from": "tags", "multi_hot": " ", "classes": ["p", "q"]}}
    keys = {"root": tmp_path, "image": "train/{id}.png", "label": "kind", "tensors": tensors}
    rows = read_rows(source=Dataset(table[::-1], where={"fold": [0, 1]}, **keys))
    assert column(rows, "key") == ["train/3.png", "train/1.png", "train/0.png"]
    assert [row["image"][0, 0, 0] for row in rows] == column(rows, "id") == [3, 1, 0]
    assert (column(rows, "label"), column(rows, "hot")) == ([1, 1, 2], [[0, 1], [0, 0], [1, 1]])
    with pytest.raises(feedmill.SpecError, match="no row has 5 in the column `fold`"):
        Dataset(table, where={"fold": 5}, **keys)


def rotated(epoch):
    items = dicts(11)
    yield from items[epoch:] + items[:epoch]


@pytest.mark.parametrize(
    ("last_batch", "steps"), [("keep", [2, 2, 1]), ("drop", [1, 1, 1]), ("pad", [2, 2, 2])]
)
def test_ranks_share_an_iterable(last_batch, steps):
    for rank in range(3):
        with start(
            source=rotated, shard=(rank, 3), batch_size=3, last_batch=last_batch, epochs=2
        ) as pipeline:
            batches = list(pipeline)
        for epoch in range(2):
            own = [batch for batch in batches if batch.epoch == epoch]
            wanted = [item["id"] for item in rotated(epoch)][rank : 9 if last_batch == "drop" else None : 3]
            assert (len(own), column(rows_of(own), "id")) == (steps[rank], wanted)


def test_an_iterable_resumes_and_one_that_is_sharded_is_not_sharded_again(hugging_face):
    stream = hugging_face.to_iterable_dataset(num_shards=2).shuffle(seed=1, buffer_size=4)
    assert_resumes(source=stream, shard=(1, 2), batch_size=2, epochs=2)
    rows = read_rows(source=stream, epochs=2)
    assert column(rows[:12], "image") != column(rows[12:], "image")
    own = split_dataset_by_node(stream, rank=1, world_size=2)
    assert len(read_rows(source=own, shard=(1, 2))) == 6
    with Loader(source=stream, batch_size=5) as loader:
        assert [[len(labels) for _, labels in loader] for _ in range(2)] == [[5, 5, 2]] * 2


def test_a_bad_item_of_an_iterable_is_skipped_but_its_exception_ends_the_run():
    def items():
        yield from [*dicts(9), {"image": "gone.png"}, *dicts(2)]
        raise ValueError("lost the connection")

    with start(source=items, on_error="skip") as pipeline:
        assert [len(next(pipeline)) for _ in range(3)] == [4, 4, 3]
        with pytest.raises(feedmill.SourceError, match="lost the connection"):
            next(pipeline)
    assert "the function that makes it" in refusal(source=items())
    assert "cannot be shuffled" in refusal(source=items, shuffle=True)


def test_ranks_refuse_an_iterable_whose_order_they_would_not_share(hugging_face):
    drawn = hugging_face.to_iterable_dataset(num_shards=2).shuffle(buffer_size=4)
    passes = itertools.count()
    for source in (drawn, lambda: rotated(next(passes))):
        assert "shuffle it with a seed" in refusal(source=source, shard=(0, 2))
        assert len(read_rows(source=Dataset(source, sharded=False), shard=(0, 2))) == 6
    own = split_dataset_by_node(drawn, rank=1, world_size=2)
    assert len(read_rows(source=lambda: own, shard=(1, 2))) == 6


def test_labels_are_found_under_other_names_and_as_tensors():
    images = torch.zeros(3, 3, 6, 8, dtype=torch.uint8)
    for source in (
        torch.utils.data.TensorDataset(images, torch.tensor([0, 10, 2])),
        [{"jpg": image, "cls": label} for image, label in zip(images, [0, 10, 2], strict=True)],
        pd.DataFrame({"Image": list(images), "Target": ["0", "10", "2"]}),
    ):
        assert column(read_rows(source=source), "label") == [0, 10, 2]
    with pytest.raises(feedmill.SpecError, match=r"yields labels.*\['breed'\]"):
        Loader(source=[{"image": images[0], "breed": 1}], batch_size=1)


def test_classes_that_do_not_fit_are_refused(hugging_face):
    assert "`x` has the label 0" in refusal(source=Dataset(hugging_face, classes=["y", "x", "z"]))
    assert "differ only in letter case" in refusal(
        source=[{"image": b"", "label": name} for name in ("cat", "Cat")]
    )
    assert "row 2 has 2" in refusal(source=Dataset(dicts(), classes=["a", "b"]))


def test_keys_that_few_items_have_are_seen():
    items = [{"image": image, "weight": 1} for image, _ in numbered(32)]
    items[5] |= {"boxes": [[1, 1, 3, 3]], "weight": 0.5, "note": "odd"}
    rows = read_rows(source=items)
    assert column(rows, "image.box_count") == [number == 5 for number in range(32)]
    assert (rows[5]["weight"], rows[5]["note"]) == (0.5, b"odd")


def test_a_shuffled_hugging_face_set_keeps_its_split_and_is_told_from_another(hugging_face):
    copies = [hugging_face.shuffle(seed=seed).remove_columns("label") for seed in (1, 2)]
    parts = [read_rows(source=copy, split={"part": "val", "fraction": 0.5}) for copy in copies]
    assert sorted(column(parts[0], "image")) == sorted(column(parts[1], "image"))
    with start(source=copies[0]) as pipeline:
        assert "has changed" in refusal(source=copies[1], state=pipeline.state_dict())


def test_a_data_frames_masks_and_columns_of_classes(tmp_path):
    mask = Image.fromarray(np.arange(48, dtype=np.uint8).reshape(6, 8))
    save_all(tmp_path, {"7.png": noise(6, 8), "masks/007.png": mask.convert("RGB")})
    table = pd.DataFrame({"id": [7.0], "a": [0], "b": [1], "tags": ["y x"]})
    tensors = {"both": ["a", "b"], "tags": {"multi_hot": " "}}
    source = Dataset(table, root=tmp_path, image="{id}.png", mask="masks/{id:03d}.png", tensors=tensors)
    names = ["image.mask", "both", "tags"]
    with Loader(source=source, outputs={"image": {"pad_to": "batch"}}, tensors=names, batch_size=1) as loader:
        [batch] = loader
    assert [tensor[0].tolist() for tensor in batch] == [np.asarray(mask).tolist(), [0, 1], [1, 1]]


def test_a_reset_waits_for_the_pass_that_it_ends():
    class OneCursor:
        def __iter__(self):
            self.place = 0
            while self.place < 40:
                self.place += 1
                yield {"image": numbered(1)[0][0], "id": self.place}

    with start(source=OneCursor(), epochs=2) as pipeline:
        next(pipeline)
        pipeline.reset(1)
        assert column(rows_of(pipeline), "id") == list(range(1, 41))


def test_a_hugging_face_set_of_several_chunks_with_paths_and_masks(hugging_face, tmp_path):
    save_all(tmp_path, {"a.png": Image.fromarray(numbered(21)[20][0])})
    by_path = hugging_face.take(1).map(lambda row: {"image": str(tmp_path / "a.png")})
    joined = datasets.concatenate_datasets(
        [hugging_face.select(range(3, 6)), by_path, hugging_face.select(range(9, 11))]
    )
    assert [row["image"][0, 0, 0] for row in read_rows(source=joined)] == [3, 4, 5, 20, 9, 10]
    with_masks = hugging_face.map(lambda row: {"mask": row["image"].convert("L")})
    rows = read_rows(source=with_masks, outputs={"image": {"mask": "classes"}})
    assert [row["image.mask"][0, 0] for row in rows] == list(range(12))
