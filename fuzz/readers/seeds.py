"""Writes seeds for the readers' targets, in a subfolder for each: python fuzz/readers/seeds.py FOLDER."""

import gzip
import io
import json
import sys
import tarfile
from pathlib import Path

import zstandard
from tfrecord.writer import TFRecordWriter

IMAGE = b"\xff\xd8\xff\xe0 not much of a picture"


def tar(names: list[str], format: int) -> bytes:
    contents = {"cls": b"1", "json": b'{"box": [[1, 2]]}', "txt": b"a cat"}
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=format) as archive:
        for name in names:
            data = contents.get(name.rsplit(".", 1)[-1], IMAGE)
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return file.getvalue().rstrip(b"\0") + bytes(1536)


def tfrecord(scratch: Path) -> dict[str, bytes]:
    example = {
        "image/encoded": (IMAGE, "byte"),
        "image/class/label": (1, "int"),
        "box": ([1.0, 2.0], "float"),
    }
    writer = TFRecordWriter(str(scratch))
    for _ in range(3):
        writer.write(example)
    writer.close()
    files = {"records": scratch.read_bytes(), "example": TFRecordWriter.serialize_tf_example(example)}
    scratch.unlink()
    return files


def with_compressed(files: dict[str, bytes]) -> dict[str, bytes]:
    first = next(iter(files.values()))
    return files | {"gzip": gzip.compress(first), "zstd": zstandard.compress(first)}


def coco(segmentation: object) -> bytes:
    cat = {"id": 1, "image_id": 7, "category_id": 3, "bbox": [1, 2, 3, 4], "keypoints": [1, 2, 2, 3, 4, 0]}
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": "a.jpg", "height": 6, "width": 8}],
            "categories": [{"id": 3, "name": "cat", "keypoints": ["left_eye", "right_eye"]}],
            "annotations": [cat | {"segmentation": segmentation, "iscrowd": 0, "area": float("nan")}],
        }
    ).encode()


def seeds(folder: Path) -> dict[str, dict[str, bytes]]:
    plain = [f"{key}.{extension}" for key in ("0", "1") for extension in ("cls", "jpg", "json")]
    tars = {
        "plain": tar(plain, tarfile.USTAR_FORMAT),
        "dotted": tar(["10.03.00.png", "10.03.00.cls", "10.03.01.png", "10.03.01.cls"], tarfile.GNU_FORMAT),
        "gnu": tar(["long/" * 30 + "a.jpg", "7.depth.png", "7.jpg", "7.txt"], tarfile.GNU_FORMAT),
        "pax": tar(["é/a.jpg", "é/a.cls"], tarfile.PAX_FORMAT),
    }
    shapes = [
        [[1, 1, 6, 1, 6, 5]],
        {"size": [6, 8], "counts": [9, 4, 35]},
        {"size": [6, 8], "counts": "94S1"},
    ]
    lists = [
        "a.jpg 0\nb c.png 1\n",
        "\ufeffA title\r\n\r\npath;label;id;fold\r\na.jpg;cat;20240501123;1\r\nd;dog;2;2\r\n",
        ',image,fold,id\n0,"b c.png",1,"1,5"\n# a comment\n1,x\\a.jpg,2,7\n',
        "a.jpg\t0.5\t1\nd\t2\t3\n",
    ]
    return {
        "tar": with_compressed(tars),
        "tfrecord": with_compressed(tfrecord(folder / "scratch")),
        "coco": {str(number): coco(shape) for number, shape in enumerate(shapes)},
        "list": {
            f"{number}-{newlines}": (text + "\n" * newlines).encode()
            for number, text in enumerate(lists)
            for newlines in range(4)
        },
    }


if __name__ == "__main__":
    root = Path(sys.argv[1])
    root.mkdir(parents=True, exist_ok=True)
    for target, files in seeds(root).items():
        (root / target).mkdir(exist_ok=True)
        for name, contents in files.items():
            (root / target / name).write_bytes(contents)
