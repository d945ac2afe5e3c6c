"""YOLO and Pascal VOC sets."""

import shutil

import numpy as np
import pytest
from PIL import Image

from detection_sets import CLASSES, SIZES, detection_set, detections, yolo_folder
from driver import PIXELS
from pictures import encode, save_all, scene
from plain import assert_resumes, read_rows, refusal, rows_of, start

COUNT = 6


def read(kind, path, output=None, ops=(), **keys):
    source = {"kind": kind, "path": path} | keys
    return read_rows(source=source, batch_size=1, ops=ops, outputs={"image": PIXELS | (output or {})})


def objects(rows):
    return [(row["image.boxes"].round(3).tolist(), row["image.box_labels"].tolist()) for row in rows]


def assert_objects(rows, more=(0, 0, 0, 0)):
    assert len(rows) == COUNT
    for number, row in enumerate(rows):
        wanted = detections(number, False)
        count = row["image.box_count"]
        np.testing.assert_allclose(row["image.boxes"][:count], wanted.xyxy + more, atol=0.01)
        assert row["image.box_labels"][:count].tolist() == wanted.class_id.tolist()


@pytest.fixture
def yolo(tmp_path):
    return yolo_folder(tmp_path / "set", COUNT)


@pytest.fixture
def voc(tmp_path):
    root = tmp_path / "VOCdevkit/VOC2012"
    detection_set(tmp_path / "photos", COUNT).as_pascal_voc(
        str(root / "JPEGImages"), str(root / "Annotations")
    )
    return root


def test_yolo_gives_the_objects_that_were_written(yolo):
    (yolo.parent / "labels/train/04.txt").unlink()
    with start(source={"kind": "yolo", "path": yolo}) as pipeline:
        assert pipeline.summary.classes == CLASSES
        assert "1 image(s) have no label file, and so no object" in pipeline.summary.notes
    assert_objects(read("yolo", yolo))
    assert_objects(read("yolo", yolo.parent))
    assert len(read("yolo", yolo, empty="drop")) == COUNT - 1
    assert_resumes(source={"kind": "yolo", "path": yolo, "shuffle": True}, batch_size=1)


def test_yolo_polygons_become_masks_and_boxes(tmp_path):
    rows = read("yolo", yolo_folder(tmp_path, COUNT, with_masks=True), {"mask": "instances"})
    # `supervision` traces the centres of a mask's outermost pixels, and names each by its corner.
    assert_objects(rows, (0, 0, -1, -1))
    for number, row in enumerate(rows):
        for got, wanted in zip(row["image.mask"], detections(number, True).mask, strict=False):
            np.testing.assert_array_equal(got, wanted & np.roll(wanted, (-1, -1), (0, 1)))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n",
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace(" ", ", "),
        lambda text: text.replace(".", ","),
        lambda text: "\n".join(f"{float(line[0])}{line[1:]}" for line in text.splitlines() * 2),
    ],
)
def test_yolo_lines_typed_in_another_way_give_the_same(yolo, change):
    for path in yolo.parent.glob("labels/train/*.txt"):
        path.write_bytes(change(path.read_text()).encode())
    assert_objects(read("yolo", yolo))


def test_yolo_sets_laid_out_in_other_ways_give_the_same(yolo):
    root = yolo.parent
    (root / "train.txt").write_text("".join(f"./images/train/{n:02}.jpg\r\n" for n in range(COUNT)))
    yolo.write_text(
        "path: /content/elsewhere  # Colab\nval: [train.txt]\nnames:\n  0: ant\n  1: bee\n  2: cat\n"
    )
    assert_objects(read("yolo", yolo, subset="val"))
    (root / "train.txt").write_text("".join(f"data/images/train/{n:02}.jpg\n" for n in range(COUNT)))
    assert_objects(read("yolo", yolo, subset="val"))
    yolo.write_text("train: /content/set/images/train\nnc: '3'\n")
    assert_objects(read("yolo", yolo))
    (root / "valid").mkdir()
    for kind in ("images", "labels"):
        (root / kind / "train").rename(root / "valid" / kind)
    yolo.write_text("val: ../valid/images\nnc: 3\nnames: ['ant', 'bee', 'cat']\n")
    assert_objects(read("yolo", root, subset="valid"))
    yolo.unlink()
    (root / "classes.txt").write_text("ant\nbee\ncat\n")
    assert_objects(read("yolo", root, subset="val"))


def test_yolo_keypoints_follow_a_flip_and_lie_on_the_upright_image(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    label = b"0 0.5 0.5 0.5 0.5 0.25 0.1 2 0.5 0.2 1 0 0 0"
    save_all(tmp_path, {"images/a.jpg": encode(scene(40, 100), "JPEG", exif=exif), "labels/a.txt": label})
    (tmp_path / "data.yaml").write_text("train: images\nnames: [x]\nkpt_shape: [3, 3]\nflip_idx: [1, 0, 2]\n")
    [row] = read("yolo", tmp_path, {"keypoints": True}, [{"op": "horizontal_flip", "p": 1}])
    assert row["image.boxes"].tolist() == [[10, 25, 30, 75]]
    assert row["image.keypoints"].tolist() == [[[19, 20, 1], [29, 10, 2], [0, 0, 0]]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0.5 0.5 0.2", "4 number(s)"),
        ("3 0.5 0.5 0.2 0.2", "from 0 to 2"),
        ("0 40 30 20 20", "no share"),
        ("cat 0.5 0.5 0.2 0.2", '"cat" is not a number'),
    ],
)
def test_a_bad_yolo_line_is_named_at_the_start_or_fails_its_sample(yolo, line, cause):
    (yolo.parent / "labels/train/02.txt").write_text(f"0 0.5 0.5 0.1 0.1\n\n{line}\n")
    source = {"kind": "yolo", "path": yolo}
    message = refusal(source=source)
    assert "labels/train/02.txt: line 3: " in message
    assert cause in message
    with start(source=source, on_error="skip", batch_size=1) as pipeline:
        assert [failure.key for batch in pipeline for failure in batch.failures] == ["images/train/02.jpg"]


def test_a_bad_yolo_set_is_named(yolo):
    source = {"kind": "yolo", "path": yolo}
    assert 'one of ["train"]' in refusal(source=source | {"subset": "val"})
    assert "`ant` has the label 0" in refusal(source=source | {"classes": CLASSES[::-1]})
    shutil.rmtree(yolo.parent / "labels")
    assert "labels/train/00.txt" in refusal(source=source)
    for text, cause in [
        ("train: [", "data.yaml is not"),
        ("train: gone", "gone"),
        ("train: images\nnames: 3", "`names`"),
    ]:
        yolo.write_text(text)
        assert cause in refusal(source=source)


def test_a_changed_label_file_does_not_fit_a_checkpoint(yolo):
    source = {"kind": "yolo", "path": yolo}
    with start(source=source, batch_size=1) as pipeline:
        rows_of([next(pipeline)])
        state = pipeline.state_dict()
    (yolo.parent / "labels/train/04.txt").write_text("0 0.5 0.5 0.1 0.1")
    assert "label files" in refusal(source=source, batch_size=1, state=state)


def test_voc_gives_the_objects_that_were_written(voc):
    assert_objects(read("voc", voc))
    assert objects(read("voc", voc.parent.parent)) == objects(read("voc", voc))


def test_voc_subsets_share_their_classes_and_have_masks(voc):
    masks = {f"masks/{n:02}.png": Image.new("L", SIZES[n % 4][::-1], n) for n in range(COUNT)}
    save_all(
        voc,
        masks
        | {"ImageSets/Main/train.txt": b"03\r\n00\r\n\r\n", "ImageSets/Main/cat_val.txt": b"01  1\n00 -1\n"},
    )
    with start(source={"kind": "voc", "path": voc}) as pipeline:
        assert pipeline.summary.classes == CLASSES
    rows = read("voc", voc, {"mask": "classes"}, masks=voc / "masks")
    assert [(row["key"], row["image.mask"].max()) for row in rows] == [
        ("JPEGImages/03.jpg", 3),
        ("JPEGImages/00.jpg", 0),
    ]
    assert [row["key"] for row in read("voc", voc, subset="cat_val")] == ["JPEGImages/01.jpg"]
    assert "ImageSets/Main/test.txt" in refusal(source={"kind": "voc", "path": voc, "subset": "test"})


def test_voc_files_beside_their_images_with_parts_and_difficult_objects(tmp_path):
    def box(*sides):
        cells = zip(("xmin", "ymin", "xmax", "ymax"), sides, strict=True)
        return f"<bndbox>{''.join(f'<{name}> {side} </{name}>' for name, side in cells)}</bndbox>"

    xml = f"""\ufeff<?xml version="1.0"?>\r\n<annotation verified="yes">
        <size><width>0</width><height>0</height></size>
        <object><name> person </name><part><name>hand</name>{box(2, 2, 3, 3)}</part>
        {box(1, 2.5, 8, 9)}</object>
        <segmented>0</segmented>
        <object><name>R&amp;D</name><difficult>1</difficult>{box(3, 3, 6, 6)}</object></annotation>"""
    save_all(tmp_path, {"train/a.jpg": scene(20, 20), "train/a.xml": xml.encode()})
    assert objects(read("voc", tmp_path)) == [([[0, 1.5, 8, 9], [2, 2, 6, 6]], [1, 0])]
    assert objects(read("voc", tmp_path, difficult=False)) == [([[0, 1.5, 8, 9]], [1])]
    for broken, cause in [(xml[:200], "not Pascal VOC's XML"), (xml.replace("2.5", "?"), "object 1: `ymin`")]:
        (tmp_path / "train/a.xml").write_text(broken)
        message = refusal(source={"kind": "voc", "path": tmp_path})
        assert "train/a.xml" in message
        assert cause in message
