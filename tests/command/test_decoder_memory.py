"""No picture or video takes the command past `limits.memory`, whatever it claims."""

import struct
import sys

import numpy as np
import pytest

import stills
from driver import failures, pipeline, rows, run
from encoding import H264, call, make_video
from pictures import encode, flat, noise, save_all
from stills import BITS, COMPRESSION, HEIGHT, PHOTOMETRIC, SAMPLES, TILE_HEIGHT, TILE_WIDTH, WIDTH, riff_chunk

MIB = 1 << 20
# What the command may hold beyond its limit.
ALLOWANCE = 128 * MIB
SMALL = [{"op": "center_crop", "size": [8, 8]}]

# Runs a command with 3 GiB of address space, and writes its peak of resident bytes to a file.
MEASURE = """
import resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
status = subprocess.call(sys.argv[2:])
open(sys.argv[1], "w").write(str(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
sys.exit(status)
"""


def run_within(scratch, folder, memory, source=None, limits=None):
    """The keys of the rows, and the failures, of a run that must stay within `memory` MiB."""
    limits = {"memory": f"{memory}MiB"} | (limits or {})
    path = pipeline(scratch, folder, SMALL, source=source, limits=limits, on_error="skip", threads=4)
    batches = run(
        path, wrapper=[sys.executable, "-c", MEASURE, scratch / "peak"], env={"MALLOC_ARENA_MAX": 8}
    )
    assert int((scratch / "peak").read_text()) < memory * MIB + ALLOWANCE
    return [key for key, _ in rows(batches)], failures(batches)


def liars():
    """Files whose first header says 8 x 8 or less."""
    small = {WIDTH: 8, HEIGHT: 8, BITS: 8, SAMPLES: 3, PHOTOMETRIC: 2}
    jpeg = bytearray(encode(flat(8, 8), "JPEG", progressive=True))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc2") + 5, 16000, 16000)
    tile = {TILE_WIDTH: 1 << 30, TILE_HEIGHT: 16, SAMPLES: 4, stills.EXTRA_SAMPLES: 2}
    many_strips = bytearray(stills.raw_tiff(small, [bytes(192)]))
    struct.pack_into("<I", many_strips, many_strips.rindex(struct.pack("<HH", 273, 4)) + 4, 8_000_000)
    frame = bytes(6) + b"\7\0\0" * 2 + bytes(4) + stills.lossy_chunk(16383)
    exif = riff_chunk(b"EXIF", b"II*\0", claimed=0xFFFF_FF00)
    return {
        "wide-frame.gif": stills.placed_gif(flat(8, 8), (8, 8), (0, 0), (65535, 65535)),
        "far-frame.gif": stills.placed_gif(flat(8, 8), (8, 8), (65000, 65000)),
        "wide-tile.tif": stills.raw_tiff(small | tile, [bytes(64)]),
        "inner-jpeg.tif": stills.raw_tiff(small | {COMPRESSION: 7}, [bytes(jpeg)]),
        "many-strips.tif": bytes(many_strips),
        "long-exif.webp": stills.webp(stills.webp_canvas(8, flags=8), stills.lossy_chunk(8), exif),
        "inner-picture.webp": stills.webp(stills.webp_canvas(8), stills.lossy_chunk(16383)),
        "inner-frame.webp": stills.webp(
            stills.webp_canvas(8, flags=2), riff_chunk(b"ANIM", bytes(6)), riff_chunk(b"ANMF", frame)
        ),
        "many-codes.webp": stills.webp_of_many_codes(65536),
    }


def test_a_file_that_claims_too_much_is_one_bad_sample(tmp_path):
    bad = liars()
    good = {"good.png": noise(8, 8), "few-codes.webp": stills.webp_of_many_codes(300)}
    images = save_all(tmp_path / "in", bad | good)
    path = pipeline(tmp_path, images, limits={"memory": "128MiB"}, on_error="skip")
    batches = run(
        path, wrapper=[sys.executable, "-c", MEASURE, tmp_path / "peak"], env={"MALLOC_ARENA_MAX": 8}
    )
    assert failures(batches).keys() == bad.keys()
    assert {key for key, _ in rows(batches)} == good.keys()
    assert int((tmp_path / "peak").read_text()) < ALLOWANCE


def blank_video(path, side, options, frames=20):
    source = f"color=gray:s={side}x{side}:r=25"
    call("ffmpeg", "-f", "lavfi", "-i", source, "-frames:v", frames, *options.split(), path)


FAST_H264 = f"{H264} -preset ultrafast"


@pytest.fixture(scope="module")
def huge(tmp_path_factory):
    """The same few frames of 8192 x 8192 in containers that state their size, and in others."""
    folder = tmp_path_factory.mktemp("huge")
    blank_video(folder / "huge.mp4", 8192, FAST_H264, frames=4)
    for suffix in ("ts", "flv", "h264"):
        call("ffmpeg", "-i", folder / "huge.mp4", "-c", "copy", folder / f"huge.{suffix}")
    make_video(folder / "small.mp4", count=3)
    # It begins small.
    (folder / "grows.h264").write_bytes(
        make_video(folder / "grows.h264", count=1).read_bytes() + (folder / "huge.h264").read_bytes()
    )
    return folder


@pytest.mark.parametrize(
    ("memory", "limits", "cause"), [(256, {}, "limits.memory"), (4096, {"max_pixels": 4e7}, "max_pixels")]
)
def test_a_video_of_huge_frames_fails_before_it_is_decoded(huge, tmp_path, memory, limits, cause):
    keys, failed = run_within(
        tmp_path, huge, memory, {"kind": "video"}, {key: int(at) for key, at in limits.items()}
    )
    assert keys == ["small.mp4"] * 3
    assert failed.keys() == {path.name for path in huge.iterdir()} - {"small.mp4"}
    assert all(cause in error for error in failed.values()), failed
    assert int((tmp_path / "peak").read_text()) < 2 * ALLOWANCE


def test_an_mp4_that_claims_millions_of_samples_is_one_bad_sample(tmp_path):
    (folder := tmp_path / "in").mkdir()
    make_video(folder / "tables.mp4", count=4)
    file = bytearray((folder / "tables.mp4").read_bytes())
    struct.pack_into(">II", file, file.rindex(b"stsz") + 8, 1, 40_000_000)
    struct.pack_into(">I", file, file.rindex(b"stsc") + 16, 40_000_000)
    struct.pack_into(">I", file, file.rindex(b"stts") + 12, 40_000_000)
    (folder / "tables.mp4").write_bytes(file)
    make_video(folder / "fragment.mp4", f"{H264} -movflags empty_moov", count=4)
    file = bytearray((folder / "fragment.mp4").read_bytes())
    struct.pack_into(">II", file, file.index(b"trun") + 4, 1, 40_000_000)
    (folder / "fragment.mp4").write_bytes(file)
    # Uncompressed sound does have a million samples of one size.
    inputs = ["-f", "lavfi", "-i", "color=size=16x16:duration=0.04", "-f", "lavfi", "-i", "sine=duration=30"]
    call("ffmpeg", *inputs, "-c:a", "pcm_u8", folder / "sound.mov")
    keys, failed = run_within(tmp_path, folder, 128, {"kind": "video"})
    assert [key.split("#")[0] for key in keys] == ["sound.mov"]
    assert len(failed) == 2
    assert all("claims 40000000 samples" in error for error in failed.values())


def test_decoders_of_large_videos_take_turns(tmp_path):
    (tmp_path / "in").mkdir()
    blank_video(tmp_path / "in/0.mp4", 1408, f"{FAST_H264} -refs 16")
    for copy in range(1, 8):
        (tmp_path / f"in/{copy}.mp4").hardlink_to(tmp_path / "in/0.mp4")
    source = {"kind": "video", "clips": 2, "placement": "even", "shuffle": True}
    keys, failed = run_within(tmp_path, tmp_path / "in", 320, source)
    assert (len(keys), failed) == (16, {})


def test_a_limit_changes_no_frame_of_clips_that_overlap(tmp_path):
    video = make_video(tmp_path / "large.mp4", f"{H264} -preset veryfast -vf scale=1280:720", count=24)
    source, ops = (
        {"kind": "video", "sequence_length": 4, "step": 1},
        [{"op": "center_crop", "size": [64, 64]}],
    )
    free, tight = (
        [row["image"] for _, row in rows(run(pipeline(tmp_path, video, ops, source=source, limits=limits)))]
        for limits in ({}, {"memory": "100MiB"})
    )
    assert len(free) == 21
    assert np.array_equal(free, tight)
