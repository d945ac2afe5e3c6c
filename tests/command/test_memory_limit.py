"""With `limits.memory` set, the command's peak resident memory stays under the total that `check` prints.

The pictures have 0.2 and 2 megapixels. FEEDMILL_TEST_MEGAPIXELS lists other sizes, such as `0.2,2,20`.
"""

import contextlib
import functools
import http.server
import io
import json
import math
import os
import re
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import pytest
from PIL import Image
from tfrecord.writer import TFRecordWriter

from cameras import HttpCamera
from driver import BINARY, WATCHDOG_SECONDS, feedmill, pipeline
from jetstream import CONSUMER, STREAM, Server
from pictures import encode, noise, save_all

MEGAPIXELS = [float(size) for size in os.environ.get("FEEDMILL_TEST_MEGAPIXELS", "0.2,2").split(",")]
# Many threads, since each may keep a heap of its own.
THREADS = 8
FORMATS = {
    "jpg": ("JPEG", "RGB", {}),
    "progressive.jpg": ("JPEG", "RGB", {"progressive": True}),
    "cmyk.jpg": ("JPEG", "CMYK", {}),
    "png": ("PNG", "RGBA", {"compress_level": 1}),
    "deep.png": ("PNG", "I;16", {"compress_level": 1}),
    "webp": ("WEBP", "RGBA", {"method": 0}),
    "lossless.webp": ("WEBP", "RGB", {"lossless": True, "method": 0, "quality": 0}),
    "bmp": ("BMP", "RGB", {}),
    "gif": ("GIF", "L", {}),
    "tif": ("TIFF", "RGB", {"compression": "tiff_lzw"}),
    "one-strip.tif": ("TIFF", "RGB", {"compression": "tiff_adobe_deflate", "strip_size": 1 << 30}),
    "jpeg.tif": ("TIFF", "RGB", {"compression": "jpeg"}),
}
# A child's peak begins at its parent's size, so the command is started by a small process.
MEASURE = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def size_of(megapixels):
    side = 16 * round(math.sqrt(megapixels * 1e6 / 12) / 16)
    return 4 * side, 3 * side


def limit_for(megapixels, kind):
    """In MiB. It is tight, and enough for one picture of any format, or for one decoder of video."""
    return max(128, int(megapixels * (100 if kind in ("video", "stream") else 40)))


def count_for(megapixels):
    return max(12, min(160, int(60 / megapixels)))


@functools.cache
def file_of(megapixels, name):
    format, mode, options = FORMATS[name]
    width, height = size_of(megapixels)
    picture = noise(height // 8, width // 8).resize((width, height), Image.Resampling.BILINEAR)
    return encode((picture.convert("L") if mode == "I;16" else picture).convert(mode), format, **options)


def linked(folder, megapixels, name, count):
    """A folder with one file under many names."""
    first = save_all(folder, {f"0.{name}": file_of(megapixels, name)}) / f"0.{name}"
    for number in range(1, count):
        (folder / f"{number}.{name}").hardlink_to(first)
    return folder


def assert_within_total(tmp_path, megapixels, path, source, count, outputs=None, flags=()):
    ops = [{"op": "resize", "size": [32, 32]}]
    limits = {"memory": f"{limit_for(megapixels, source.get('kind'))}MiB"}
    settings = {"batch_size": 4, "threads": THREADS, "limits": limits}
    file = pipeline(tmp_path, path, ops, outputs, source, on_error="fail", **settings)
    if path is None:
        description = json.loads(file.read_text())
        del description["source"]["path"]
        file.write_text(json.dumps(description))
    total = int(re.search(r"at most (\d+)MiB", feedmill("check", file).stdout)[1])
    command = [sys.executable, "-S", "-c", MEASURE, BINARY, "run", file, "--json", "--out", tmp_path / "out"]
    result = subprocess.run([*command, *flags], capture_output=True, text=True, timeout=WATCHDOG_SECONDS)
    assert result.returncode == 0, result.stderr
    report, peak = result.stdout.rstrip().rsplit("\n", 1)
    print(f"peak {int(peak) >> 10} MiB of {total}")
    assert json.loads(report)["samples"] >= count
    assert int(peak) >> 10 < total


@pytest.mark.parametrize("megapixels", MEGAPIXELS)
@pytest.mark.parametrize("name", FORMATS)
def test_every_format(tmp_path, name, megapixels):
    count = count_for(megapixels)
    assert_within_total(tmp_path, megapixels, linked(tmp_path / "in", megapixels, name, count), {}, count)


def write_tar(path, file, count):
    with tarfile.open(
        path,
        "w:gz" if path.suffix == ".tgz" else "w",
        **({"compresslevel": 0} if path.suffix == ".tgz" else {}),
    ) as tar:
        for number in range(count):
            member = tarfile.TarInfo(f"{number}.bmp")
            member.size = len(file)
            tar.addfile(member, io.BytesIO(file))


def write_tfrecord(path, file, count):
    with contextlib.closing(TFRecordWriter(str(path))) as writer:
        for _ in range(count):
            writer.write({"image": (file, "byte")})


def write_video(path, megapixels, frames):
    source = "testsrc2=size={}x{}".format(*size_of(megapixels))
    options = ["-frames:v", str(frames), "-c:v", "libx264", "-preset", "ultrafast", "-g", "8"]
    subprocess.run(["ffmpeg", "-v", "error", "-f", "lavfi", "-i", source, *options, path], check=True)


@contextlib.contextmanager
def served(folder):
    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Quiet, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("megapixels", MEGAPIXELS)
@pytest.mark.parametrize(
    "kind", ["list", "http list", "coco", "masks", "masks of noise", "zip", "mix", "frames", "watch"]
)
def test_every_source_of_files(tmp_path, kind, megapixels):
    count = count_for(megapixels) // 4 * 4
    folder, names = linked(tmp_path / "in", megapixels, "bmp", count), [f"{at}.bmp" for at in range(count)]
    (tmp_path / "list.txt").write_text("".join(f"in/{name}\n" for name in names))
    check = functools.partial(assert_within_total, tmp_path, megapixels)
    parts = {name: {"kind": "folder", "path": "."} for name in ("a", "b")}
    with_masks = {"image": {"mask": "classes"}}
    if kind == "list":
        check(tmp_path / "list.txt", {"kind": "list"}, count)
    elif kind == "http list":
        with served(tmp_path) as url:
            check(f"{url}/list.txt", {"kind": "list"}, count)
    elif kind == "coco":
        width, height = size_of(megapixels)
        shape = {"bbox": [1, 1, width - 2, height - 2], "segmentation": [[1, 1, width - 1, 9, 9, height - 1]]}
        coco = {
            "images": [{"id": at, "file_name": name} for at, name in enumerate(names)],
            "annotations": [{"id": at, "image_id": at, "category_id": 1} | shape for at in range(count)],
        }
        (tmp_path / "coco.json").write_text(json.dumps(coco))
        check(folder, {"kind": "coco", "annotations": "coco.json"}, count, with_masks)
    elif kind.startswith("masks"):
        (width, height), grain = size_of(megapixels), 16 if kind == "masks" else 1
        classes = noise(height // grain, width // grain).convert("L").point(lambda level: level % 20)
        mask = encode(classes.resize((width, height), Image.Resampling.NEAREST), "PNG", compress_level=1)
        save_all(tmp_path / "masks", {f"{at}.png": mask for at in range(count)})
        check(folder, {"masks": "masks"}, count, with_masks)
    elif kind in ("zip", "mix"):
        check(folder, {"kind": kind, "parts": parts}, count)
    elif kind == "frames":
        check(folder, {"kind": "frames", "sequence_length": 2}, count // 2)
    else:
        waits = ["--max-batches", str(count // 4), "--set", "max_wait=1h", "--set", "source.settle=0s"]
        check(folder, {"kind": "watch"}, count, flags=waits)


@pytest.mark.parametrize("megapixels", MEGAPIXELS)
@pytest.mark.parametrize("name", ["a.tar", "a.tgz", "a.tfrecord", "http/a.tar"])
def test_every_source_of_shards(tmp_path, name, megapixels):
    file, path = file_of(megapixels, "bmp"), tmp_path / Path(name).name
    kind = "tfrecord" if path.suffix == ".tfrecord" else "tar"
    # More than the total, so that reading ahead without a bound would show.
    count = (limit_for(megapixels, kind) << 21) // len(file) + 40 // max(1, len(file) >> 20)
    (write_tfrecord if kind == "tfrecord" else write_tar)(path, file, count)
    with served(tmp_path) as url:
        place = f"{url}/a.tar" if name.startswith("http") else path
        assert_within_total(tmp_path, megapixels, place, {"kind": kind, "shuffle": True}, count)
    path.unlink()


@pytest.mark.parametrize("megapixels", MEGAPIXELS)
def test_videos(tmp_path, megapixels):
    (folder := tmp_path / "in").mkdir()
    write_video(folder / "0.mp4", megapixels, 8)
    for number in range(1, 8):
        (folder / f"{number}.mp4").hardlink_to(folder / "0.mp4")
    source = {"kind": "video", "sequence_length": 2, "clips": 2, "shuffle": True}
    assert_within_total(tmp_path, megapixels, folder, source, 16)


@pytest.mark.parametrize("megapixels", MEGAPIXELS)
def test_a_camera(tmp_path, megapixels):
    with HttpCamera(size=size_of(megapixels)[::-1], period=1, rate=None) as camera:
        flags = ["--max-batches", "12", "--set", "source.timeout=5m"]
        assert_within_total(
            tmp_path, megapixels, None, {"kind": "stream", "url": camera.url}, 12, flags=flags
        )


@pytest.mark.parametrize("megapixels", MEGAPIXELS)
def test_nats(tmp_path, megapixels):
    (tmp_path / "nats.conf").write_text("max_payload: 64MB\nmax_pending: 1GB")
    # The server cannot store a message of more than 32 MiB.
    file = file_of(megapixels, "bmp" if megapixels < 10 else "jpg")
    count = max(20, min(400, (300 << 20) // len(file)))
    with Server(tmp_path, "-c", tmp_path / "nats.conf") as server:
        server.add_stream().publish([(file, None)] * count)
        source = {"kind": "nats", "url": server.url, "stream": STREAM, "consumer": CONSUMER}
        assert_within_total(tmp_path, megapixels, None, source, 5, flags=["--max-batches", "5"])
