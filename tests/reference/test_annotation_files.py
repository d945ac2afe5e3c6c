"""COCO files and masks as tools write them: each is read right, or refused with the cause."""

import copy
import json
import math
import re
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from annotated import Coco, run_lengths
from driver import PIXELS, failures, feedmill, pipeline, rows, run
from pictures import noise, save_all

TRIANGLE = [4, 4, 20, 4, 12, 20]
FILE = {
    "images": [{"id": 1, "file_name": "a.png", "height": 32, "width": 32}],
    "annotations": [
        {"id": 5, "image_id": 1, "category_id": 1, "bbox": [4, 4, 16, 16], "segmentation": [TRIANGLE]}
        | {"keypoints": [5, 6, 2, 0, 0, 0]}
    ],
    "categories": [{"id": 1, "name": 'say "NaN" \\', "keypoints": ["left_eye", "right_eye"]}],
}
INSTANCES = {"image": PIXELS | {"mask": "instances", "keypoints": True}}


def with_object(**fields):
    return FILE | {"annotations": [FILE["annotations"][0] | fields]}


def write(folder, file, names=("a.png",), **options):
    coco = Coco(save_all(folder / "images", dict.fromkeys(names, noise(32, 32))), folder / "annotations.json")
    coco.annotations.write_text(json.dumps(file, **options))
    return coco


def one_image_each(folder, objects):
    """An image for each of `objects`, named by its key, where it follows a sound object."""
    images = [FILE["images"][0] | {"id": name, "file_name": f"{name}.png"} for name in objects]
    annotations = [
        FILE["annotations"][0] | fields | {"image_id": name}
        for name in objects
        for fields in ({}, objects[name])
    ]
    return write(
        folder, FILE | {"images": images, "annotations": annotations}, [f"{name}.png" for name in objects]
    )


def pycocotools_mask(polygons):
    api = pytest.importorskip("pycocotools.mask")
    return api.decode(api.merge(api.frPyObjects(polygons, 32, 32)))


WITHOUT_MASK = {
    "two corners": {"segmentation": [[4, 4, 20, 20]]},
    "two corners in pairs": {"segmentation": [[4, 4], [20, 20]]},
    "one corner": {"segmentation": [[4, 4]]},
    "a line": {"segmentation": [[4, 4, 12, 12, 20, 20]]},
    "shares of the side": {"segmentation": [[0.1, 0.1, 0.4, 0.1, 0.3, 0.4]]},
    "outside": {"segmentation": [[40, 4, 60, 4, 50, 20]]},
    "blank RLE": {"segmentation": {"size": [32, 32], "counts": [1024]}},
    "empty": {"segmentation": []},
    "null": {"segmentation": None},
}


@pytest.mark.parametrize("kind", ["instances", "classes"])
def test_an_object_without_a_mask_fails_its_sample(tmp_path, kind):
    coco = one_image_each(tmp_path, WITHOUT_MASK | {"sound": {}})
    batches = run(coco.pipeline(tmp_path, outputs={"image": {"mask": kind}}, on_error="skip"))
    assert [key for key, _ in rows(batches)] == ["sound.png"]
    for at, name in enumerate(WITHOUT_MASK):
        error = failures(batches)[f"{name}.png"]
        assert f"annotations[{2 * at + 1}]" in error
        assert "`segmentation`" in error


def test_outlines_do_not_matter_to_boxes_or_to_png_masks(tmp_path):
    coco = one_image_each(tmp_path, WITHOUT_MASK)
    masks = save_all(
        tmp_path / "masks", {f"{name}.png": Image.new("L", (32, 32), 3) for name in WITHOUT_MASK}
    )
    for outputs in ({"image": {}}, {"image": {"mask": "classes"}}):
        [batch] = run(coco.pipeline(tmp_path, [], outputs, {"masks": str(masks)}, batch_size=16))
        assert batch.tensors["image.box_count"].tolist() == [2] * len(WITHOUT_MASK)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_slivers_and_stray_corners_are_drawn_as_in_pycocotools(tmp_path):
    objects = {
        "stray": {"segmentation": [TRIANGLE, [25, 25, 30, 30]]},
        "sliver": {"segmentation": [[4, 4.6, 20, 4.6, 20, 5.2]], "bbox": [4, 4.6, 16, 0.6]},
        "speck": {"segmentation": [[3.6, 4, 5, 4, 4, 4.4, 4, 5.2, 3.6, 5.2]], "bbox": [3.6, 4, 1.4, 1.2]},
    }
    path = one_image_each(tmp_path, objects).pipeline(tmp_path, outputs=INSTANCES)
    for key, row in rows(run(path)):
        assert np.array_equal(row["image.mask"][1], pycocotools_mask(objects[key[:-4]]["segmentation"]))
        assert row["image.mask"][1].any() == (key == "stray.png")
    warned = re.findall(r"of (\w+).png is thinner than a pixel", feedmill("run", path).stderr)
    assert set(warned) == {"sliver", "speck"}


def test_a_box_of_zeros_is_taken_from_the_outline(tmp_path):
    [batch] = run(write(tmp_path, with_object(bbox=[0, 0, 0, 0])).pipeline(tmp_path))
    assert batch.tensors["image.boxes"].tolist() == [[[4, 4, 20, 20]]]


def test_nan_and_infinity_do_no_harm_where_they_are_not_used(tmp_path):
    [expected] = run(write(tmp_path, FILE).pipeline(tmp_path, outputs=INSTANCES))
    file = with_object(area=math.nan, score=[-math.inf, math.inf], iscrowd=math.nan)
    file["annotations"][0]["keypoints"] = [5, 6, 2, math.nan, math.nan, 0]
    file = {"info": {"note": "\\", "é": math.nan}} | file
    file["images"] = [FILE["images"][0] | {"file_name": "NaN -Infinity.png", "license": math.nan}]
    path = write(tmp_path, file, ["NaN -Infinity.png"], ensure_ascii=False).pipeline(
        tmp_path, outputs=INSTANCES
    )
    [batch] = run(path)
    assert all(np.array_equal(tensor, batch.tensors[name]) for name, tensor in expected.tensors.items())


@pytest.mark.parametrize(
    "fields",
    [
        {"bbox": [4, math.nan, 16, 16]},
        {"segmentation": [[math.inf, *TRIANGLE[1:]]]},
        {"keypoints": [math.nan, 6, 2] * 2},
    ],
)
def test_nan_in_a_used_field_is_refused_and_its_record_named(tmp_path, fields):
    error = feedmill("check", write(tmp_path, with_object(**fields)).pipeline(tmp_path), status=1).stderr
    assert all(part in error for part in ("annotations.json", "(id 5)", "NaN"))


@pytest.mark.parametrize("names", [["train2017/1.png", "val2017/2.png"], ["1.png", "2.png"]])
def test_lvis_names_its_images_by_coco_url(tmp_path, names):
    urls = [
        "http://images.cocodataset.org/train2017/1.png",
        "http://images.cocodataset.org/val2017/2.png?x=/y",
    ]
    images = [{"id": at, "coco_url": url, "neg_category_ids": [3]} for at, url in enumerate(urls)]
    delivered = rows(run(write(tmp_path, FILE | {"images": images}, names).pipeline(tmp_path)))
    assert [(key, row["image.box_count"]) for key, row in delivered] == list(zip(names, [0, 1], strict=True))


def test_what_is_left_out_is_counted_aloud(tmp_path):
    objects = {"crowd": {"iscrowd": 1}, "flat": {"bbox": [4, 4, 0, 9]}, "outside": {"bbox": [32, 4, 5, 5]}}
    coco = one_image_each(tmp_path, objects)
    file = json.loads(coco.annotations.read_text())
    file["images"].append({"id": 9, "file_name": "flat.png"})
    file["categories"][0]["keypoints"] = ["1", "2"]
    coco.annotations.write_text(json.dumps(file))
    printed = feedmill("check", coco.pipeline(tmp_path, source={"empty": "drop"})).stdout
    for count in (
        "1 object(s) with `iscrowd`",
        "2 box(es) have no area",
        "5 object(s) have keypoints",
        "1 image(s) have no object, and are left out",
        "1 image(s) repeat the path",
    ):
        assert count in printed


def test_max_boxes_names_the_sample_that_it_cuts(tmp_path):
    path = one_image_each(tmp_path, {"full": {}}).pipeline(tmp_path, outputs={"image": {"max_boxes": 1}})
    assert "full.png has 2 boxes" in feedmill("run", path).stderr


def test_polygons_cannot_take_memory_without_bound(tmp_path):
    zigzag = [number for at in range(4200) for number in (4000 * (at % 2), at % 7)]
    file = with_object(segmentation=[zigzag]) | {"images": [{"id": 1, "file_name": "wide.png"}]}
    coco = write(tmp_path, file)
    Image.new("L", (4000, 8)).save(coco.images / "wide.png")
    assert (
        "its polygons cross more"
        in failures(run(coco.pipeline(tmp_path, [], INSTANCES, on_error="skip")))["wide.png"]
    )


def png(size, header_end, data=bytes(9)):
    """By default, its data end long before its header says."""
    chunks = {
        b"IHDR": struct.pack(">II", *size[::-1]) + header_end,
        b"IDAT": zlib.compress(data),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks.items()
    )


def interlaced(classes):
    passes = [
        (0, 0, 8, 8),
        (4, 0, 8, 8),
        (0, 4, 4, 8),
        (2, 0, 4, 4),
        (0, 2, 2, 4),
        (1, 0, 2, 2),
        (0, 1, 1, 2),
    ]
    lines = [line for x, y, across, down in passes for line in classes[y::down, x::across] if line.size]
    return png(classes.shape, bytes([8, 0, 0, 0, 1]), b"".join(b"\0" + line.tobytes() for line in lines))


def folder_with_masks(scratch, images, masks, **settings):
    source = {"masks": str(save_all(scratch / "masks", masks))}
    return pipeline(
        scratch, save_all(scratch / "images", images), [], {"image": {"mask": "classes"}}, source, **settings
    )


def test_an_interlaced_mask_gets_no_buffer_of_any_size_that_it_claims(tmp_path):
    grey, deep_and_interlaced = bytes([8, 0, 0, 0, 0]), bytes([16, 6, 0, 0, 1])
    images, masks = {"a.png": png((6000, 6000), grey)}, {"a.png": png((6000, 6000), deep_and_interlaced)}
    path = folder_with_masks(tmp_path, images, masks, on_error="skip")
    assert "cannot be read as a PNG" in failures(run(path))["a.png"]


def test_masks_of_noise_and_interlaced_ones_are_exact(tmp_path):
    """The larger ones have too many runs to keep, and are read again when they are drawn."""
    random, images, masks = np.random.default_rng(0), {}, {}
    for size in [(1, 1), (1, 9), (9, 1), (3, 4), (13, 21), (64, 90)]:
        classes = random.integers(0, 5, size, np.uint8)
        for name, file in {"plain": Image.fromarray(classes), "interlaced": interlaced(classes)}.items():
            images[f"{name}{size}.png"], masks[f"{name}{size}.png"] = noise(*size), file
    found = dict(rows(run(folder_with_masks(tmp_path, images, masks))))
    assert found.keys() == masks.keys()
    for key, row in found.items():
        assert np.array_equal(row["image.mask"], Image.open(tmp_path / "masks" / key)), key


def test_a_mask_that_lies_only_in_the_alpha_fails_its_sample(tmp_path):
    shape = Image.fromarray(np.tri(6, dtype=np.uint8) * 255)
    black, white = Image.new("L", (6, 6), 0), Image.new("L", (6, 6), 255)
    masks = {
        "black.png": Image.merge("RGBA", [black, black, black, shape]),
        "white.png": Image.merge("LA", [white, shape]),
        "both.png": Image.merge("LA", [shape, shape]),
        "blank.png": Image.merge("LA", [black, white]),
    }
    batches = run(folder_with_masks(tmp_path, dict.fromkeys(masks, noise(6, 6)), masks, on_error="skip"))
    assert sorted(failures(batches)) == ["black.png", "white.png"]
    assert all("alpha" in error for error in failures(batches).values())


@pytest.mark.parametrize("kind", ["folder", "list", "coco"])
def test_two_images_cannot_share_a_mask(tmp_path, kind):
    names = ["x/a.jpg", "x/a.png", "y/a.jpg"]
    coco = write(tmp_path, {"images": [{"id": name, "file_name": name} for name in names]}, names)
    (tmp_path / "list.txt").write_text("\n".join(names))
    source = {
        "folder": {},
        "list": {"path": str(tmp_path / "list.txt"), "root": str(coco.images)},
        "coco": {"annotations": str(coco.annotations)},
    }[kind] | {
        "kind": kind,
        "masks": str(save_all(tmp_path / "masks", {"x/a.png": Image.new("L", (32, 32))})),
    }
    error = feedmill("check", pipeline(tmp_path, coco.images, source=source), status=1).stderr
    assert "`x/a.jpg` and `x/a.png`" in error


def test_an_image_is_not_its_own_mask(tmp_path):
    coco = write(tmp_path, FILE)
    assert (
        "own mask"
        in feedmill("check", coco.pipeline(tmp_path, source={"masks": str(coco.images)}), status=1).stderr
    )


class TestResuming:
    @pytest.fixture
    def resume(self, tmp_path):
        """Runs one batch of `FILE` with a checkpoint, and gives a function that resumes with another file."""
        flags = ["--checkpoint", tmp_path / "state", "--out", tmp_path / "out"]
        coco = write(tmp_path, FILE)
        feedmill("run", coco.pipeline(tmp_path, epochs=3), *flags, "--max-batches", 1)

        def resume(text, name="annotations.json", status=0):
            coco.annotations = tmp_path / name
            coco.annotations.write_text(text)
            return feedmill("run", coco.pipeline(tmp_path, epochs=3), *flags, status=status).stderr

        return resume

    def test_changed_annotations_are_refused(self, resume):
        renamed = copy.deepcopy(FILE)
        renamed["categories"][0]["name"] = "other"
        for file in (
            with_object(bbox=[4, 4, 16, 15.5]),
            with_object(keypoints=[5, 6, 1, 0, 0, 0]),
            with_object(segmentation=[[*TRIANGLE[:-1], 19]]),
            with_object(segmentation=run_lengths(np.ones((32, 32)))),
            with_object(iscrowd=1),
            FILE | {"annotations": FILE["annotations"] * 2},
            renamed,
        ):
            assert "annotations.json has changed" in resume(json.dumps(file), status=2)
        assert "source.annotations" in resume(json.dumps(renamed), "other.json", status=2)

    @pytest.mark.parametrize("name", ["annotations.json", "copy.json"])
    def test_the_same_annotations_saved_again_resume(self, resume, tmp_path, name):
        file = with_object(id=77, image_id="x", bbox=[4.0, "4", 16, 16], area=128, iscrowd=0)
        file |= {"images": [FILE["images"][0] | {"id": "x"}], "info": {"saved": "again"}}
        resume(json.dumps(file, indent=2, sort_keys=True).replace("\n", "\r\n"), name)
        assert len(list(tmp_path.glob("out/batch-*"))) == 3
