"""Padding to a batch's largest picture, buckets, box formats, and mosaics of unequal tiles."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision.ops import box_convert

from driver import DEVICES, PIXELS
from feedmill import ops
from pictures import encode, noise, save_all, scene
from plain import assert_resumes, column, read_rows, refusal, rows_of, start

SIZES = [(20, 31), (33, 18), (9, 9), (25, 40), (40, 12)]
BUCKETS = [[16, 16], [12, 24], [24, 12]]
BOX = [2, 1, 7, 8]


def items():
    return [
        {"image": encode(noise(*size), "PNG"), "boxes": [BOX], "mask": np.ones(size, np.uint8)}
        for size in SIZES
    ]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_padded_rows_lie_at_the_top_left_on_zeros(device, layout):
    output = {
        "pad_to": "batch",
        "multiple_of": 8,
        "layout": layout,
        "mask": "classes",
        "mean": [0.5] * 3,
        "std": [0.25] * 3,
    }
    settings = {"ops": [ops.horizontal_flip(p=1)], "batch_size": 3, "device": device, "last_batch": "pad"}
    with start(source=items(), outputs={"image": output}, **settings) as pipeline:
        batches = list(pipeline)
    rows = rows_of(batches)
    for row, (height, width), padded in zip(rows, SIZES, [(40, 32)] * 3 + [(40, 40)] * 2, strict=True):
        wanted, mask = np.zeros((*padded, 3)), np.full(padded, 255)
        wanted[:height, :width] = (np.asarray(noise(height, width))[:, ::-1] / 255 - 0.5) / 0.25
        mask[:height, :width] = 1
        np.testing.assert_allclose(
            row["image"] if layout == "nhwc" else row["image"].transpose(1, 2, 0), wanted, atol=1e-5
        )
        np.testing.assert_array_equal(row["image.mask"], mask)
        assert row["image.size"].tolist() == [height, width]
        assert row["image.boxes"].tolist() == [[width - 7, 1, width - 2, 8]]
    assert np.from_dlpack(batches[1]["image.size"])[2].tolist() == [40, 12]


def test_a_batch_with_no_good_row_has_blank_pictures_with_a_size():
    settings = {"outputs": {"image": {"pad_to": "batch"}}, "last_batch": "pad", "batch_size": 1}
    [batch] = start(source=items()[:1], shard=(1, 2), **settings)
    assert batch["image"].shape == (1, 3, 256, 256)
    assert batch["image.size"].numpy().tolist() == [[256, 256]]


@pytest.mark.parametrize("box_format", ["xyxy", "xywh", "cxcywh", "cxcywh_normalized"])
def test_box_formats_are_torchvisions_and_shares_are_of_the_rows_own_size(box_format):
    rows = read_rows(source=items(), outputs={"image": {"pad_to": "batch", "box_format": box_format}})
    for row, (height, width) in zip(rows, SIZES, strict=True):
        wanted = box_convert(
            torch.tensor([BOX]).float(), "xyxy", box_format.removesuffix("_normalized")
        ).numpy()
        np.testing.assert_allclose(
            row["image.boxes"], wanted / ([width, height] * 2 if "_" in box_format else 1), rtol=1e-6
        )


@pytest.mark.parametrize("device", DEVICES)
def test_a_mosaic_has_one_corner_of_each_tile_at_its_point(device):
    tiles = [
        {"image": np.full((*size, 3), 1 + n, np.uint8), "boxes": [BOX], "labels": [1 + n]}
        for n, size in enumerate(SIZES[:4])
    ]
    rows = read_rows(source=tiles, ops=[ops.mosaic(size=100, center=[0.5, 0.5], fill=114)], device=device)
    for own, row in enumerate(rows):
        wanted, boxes = np.full((100, 100), 114), []
        assert row["image"][49, 49, 0] == 1 + own
        for y, x in [(49, 49), (49, 50), (50, 49), (50, 50)]:
            label = int(row["image"][y, x, 0])
            height, width = SIZES[label - 1]
            top, left = 50 - height * (y < 50), 50 - width * (x < 50)
            wanted[top : top + height, left : left + width] = label
            boxes.append([label, *np.add(BOX, [left, top] * 2).tolist()])
        np.testing.assert_array_equal(row["image"][..., 0], wanted)
        assert sorted(np.column_stack([row["image.box_labels"], row["image.boxes"]]).tolist()) == sorted(
            boxes
        )


@pytest.fixture
def bucketed(tmp_path):
    """13 wide pictures, 9 tall ones of which EXIF turns 4, and one that is square."""
    exif = Image.Exif()
    exif[0x0112] = 6
    files = {f"wide/{n}.png": scene(30 + n, 70, n) for n in range(13)} | {"square/0.jpg": scene(40, 41)}
    files |= {
        f"tall/{n}.jpg": encode(scene(30, 64, n), "JPEG", exif=exif) if n < 4 else scene(64, 30, n)
        for n in range(9)
    }
    source = {"kind": "folder", "path": save_all(tmp_path / "set", files), "shuffle": True}
    return {
        "source": source,
        "buckets": BUCKETS,
        "ops": [ops.fit_bucket()],
        "batch_size": 2,
        "outputs": {"image": PIXELS},
    }


@pytest.mark.parametrize("device", DEVICES)
def test_each_picture_covers_its_nearest_bucket(bucketed, device):
    rows = read_rows(**bucketed, device=device)
    assert len(set(column(rows, "key"))) == len(rows) == 23
    for row in rows:
        height, width = dict(zip(["square", "wide", "tall"], BUCKETS, strict=True))[
            row["key"].partition("/")[0]
        ]
        picture = ImageOps.exif_transpose(Image.open(bucketed["source"]["path"] / row["key"]))
        factor = max(height / picture.height, width / picture.width)
        cover = np.asarray(
            picture.resize([int(side * factor + 0.5) for side in picture.size], Image.Resampling.BILINEAR)
        )
        top, left = (cover.shape[0] - height) // 2, (cover.shape[1] - width) // 2
        assert np.abs(row["image"] - cover[top : top + height, left : left + width].astype(int)).max() <= 1


@pytest.mark.parametrize("last_batch", ["keep", "drop", "pad"])
def test_ranks_have_equal_steps_of_one_shape_and_no_bucket_is_lost(bucketed, last_batch):
    ranks = []
    for rank in range(3):
        with start(**bucketed, shard=(rank, 3), last_batch=last_batch, epochs=8) as pipeline:
            ranks.append(list(pipeline))
            assert len(ranks[-1]) == 8 * pipeline.summary.batches_per_epoch
    shapes = [[batch["image"].shape[1:] for batch in batches] for batches in ranks]
    assert shapes[0] == shapes[1] == shapes[2]
    first = [
        row["key"] for batches in ranks for row in rows_of(batch for batch in batches if batch.epoch == 0)
    ]
    assert len(set(first)) == len(first) == (18 if last_batch == "drop" else 23)
    assert len({row["key"] for batches in ranks for row in rows_of(batches)}) == 23


def test_buckets_resume_exactly_and_skip_a_bad_file(bucketed):
    (bucketed["source"]["path"] / "wide/3.png").write_bytes(b"broken")
    bucketed |= {"ops": [ops.fit_bucket(random_crop=True)], "on_error": "skip"}
    assert len(read_rows(**bucketed)) == 22
    assert_resumes(**bucketed, shard=(1, 2), epochs=2)


def test_ranks_do_not_guess_the_bucket_of_a_file_that_they_cannot_open(bucketed):
    (bucketed["source"]["path"] / "wide/gone.png").symlink_to("nowhere.png")
    assert len(read_rows(**bucketed, on_error="skip")) == 23
    assert "bucket of wide/gone.png" in refusal(**bucketed, on_error="skip", shard=(0, 2))


def test_a_mistake_with_buckets_is_named(bucketed):
    assert "add the operator `fit_bucket`" in refusal(**bucketed | {"ops": []})
    assert "no bucket to fit" in refusal(**bucketed | {"buckets": None})
    assert "[height, width]" in refusal(**bucketed | {"buckets": [16, 16]})
    assert "cannot sort a stream" in refusal(**bucketed | {"source": {"kind": "tar", "path": "a.tar"}})
