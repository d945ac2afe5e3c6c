"""PNG, WebP, BMP, GIF and TIFF in the modes that Pillow writes."""

import itertools
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from compare import assert_decoded, batched_regions
from driver import failures, pipeline, run_everywhere
from pictures import encode, noise, save_all, scene

MODES = {
    "png": ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"],
    "webp": ["RGB", "RGBA"],
    "bmp": ["1", "L", "P", "RGB", "RGBA"],
    "gif": ["1", "L", "P"],
    "tiff": ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK", "I;16"],
}
ANIMATED = {"save_all": True, "append_images": [noise(37, 53)]}
VARIANTS = {
    "png": [("P", {"transparency": 3}), ("P", {"bits": 4}), ("RGB", ANIMATED)],
    "webp": [("RGB", {"lossless": True}), ("RGBA", {"lossless": True}), ("RGB", ANIMATED)],
    "bmp": [],
    "gif": [("P", {"transparency": 3}), ("P", {"interlace": False}), ("P", ANIMATED)],
    "tiff": [
        *(("RGB", {"compression": name}) for name in ("tiff_lzw", "tiff_adobe_deflate", "packbits")),
        ("1", {"compression": "group4"}),
        ("P", {"compression": "tiff_lzw"}),
        ("RGB", {"compression": "jpeg"}),
        ("L", {"compression": "jpeg"}),
        ("RGB", {"big_tiff": True}),
        ("RGB", ANIMATED),
    ],
}


def in_mode(mode):
    picture = scene(37, 53)
    if mode == "I;16":
        return Image.fromarray(np.random.default_rng(0).integers(0, 1 << 16, (37, 53), dtype=np.uint16))
    if mode == "CMYK":
        # A conversion would leave the black channel empty.
        return Image.merge("CMYK", [*picture.split(), noise(37, 53).getchannel(0)])
    picture = picture.quantize(16) if mode.startswith("P") else picture.convert(mode)
    if mode.endswith("A"):
        picture.putalpha(noise(37, 53).getchannel(0))
    return picture


def files_of(format):
    cases = [(mode, {}) for mode in MODES[format]] + VARIANTS[format]
    return {
        f"{number}-{mode}-{'-'.join(options)}.{format}": encode(in_mode(mode), format, **options)
        for number, (mode, options) in enumerate(cases)
    }


@pytest.mark.parametrize("format", MODES)
def test_each_mode_becomes_rgb_as_in_pillow(tmp_path, format):
    files = files_of(format)
    assert_decoded(tmp_path, save_all(tmp_path / "images", files), files, 1)


def packed_tiff(order, interpretation, bits):
    """A TIFF of 9 x 11 with fewer than 8 bits a pixel, which Pillow reads and cannot write."""
    chance = np.random.default_rng(bits)
    pixels, palette = chance.bytes(9 * -(-11 * bits // 8)), chance.bytes(6 << bits)
    fields = {256: 11, 257: 9, 258: bits, 259: 1, 262: interpretation, 273: 8, 278: 9, 279: len(pixels)}
    entries = [struct.pack(f"{order}HHIHxx", tag, 3, 1, value) for tag, value in fields.items()]
    entries.append(struct.pack(f"{order}HHII", 320, 3, 3 << bits, 8 + len(pixels)))
    header = {"<": b"II", ">": b"MM"}[order] + struct.pack(f"{order}HI", 42, 8 + len(pixels + palette))
    return header + pixels + palette + struct.pack(f"{order}H", len(entries)) + b"".join(entries) + bytes(4)


def test_tiffs_of_a_few_bits_match_pillow_in_both_byte_orders(tmp_path):
    white_is_zero, black_is_zero, palette = 0, 1, 3
    cases = itertools.product("<>", [white_is_zero, black_is_zero, palette], [1, 2, 4])
    files = {f"{case}.tif": packed_tiff(*case) for case in cases}
    assert_decoded(tmp_path, save_all(tmp_path / "images", files), files, 0)


def test_regions_of_all_formats_share_a_batch(tmp_path):
    files = {key: file for format in MODES for key, file in files_of(format).items()}
    assert_decoded(tmp_path, save_all(tmp_path / "images", files), files, 1, **batched_regions(9, 14))


def test_the_format_is_told_by_content_and_not_by_name(tmp_path):
    files = {"png.JPEG": encode(scene(20, 30), "PNG"), "jpeg.png": encode(scene(20, 30), "JPEG")}
    assert_decoded(tmp_path, save_all(tmp_path / "images", files), files, 0)


def test_a_png_with_damaged_pixel_data_fails(tmp_path):
    # Without compression a changed byte is still a valid stream, and only checksums can tell.
    damaged = bytearray(encode(noise(20, 30), "PNG", compress_level=0))
    start = damaged.index(b"IDAT")
    end = start + 4 + int.from_bytes(damaged[start - 4 : start])
    damaged[start + 200] ^= 0x55
    resealed = damaged[:end] + zlib.crc32(damaged[start:end]).to_bytes(4) + damaged[end + 4 :]
    files = {"damaged.png": bytes(damaged), "resealed.png": bytes(resealed)}
    failed = failures(run_everywhere(pipeline(tmp_path, save_all(tmp_path / "in", files), on_error="skip")))
    assert failed.keys() == files.keys()
    assert all("PNG file is damaged" in error for error in failed.values()), failed


def test_a_file_cut_short_fails_with_its_format_named(tmp_path):
    whole = {format: encode(noise(40, 50), format) for format in MODES}
    files = {f"half.{format}": file[: len(file) // 2] for format, file in whole.items()}
    failed = failures(run_everywhere(pipeline(tmp_path, save_all(tmp_path / "in", files), on_error="skip")))
    assert failed.keys() == files.keys()
    assert all(f"{format.upper()} file is" in failed[f"half.{format}"] for format in MODES), failed


def test_rare_kinds_of_jpeg_and_tiff_fail_with_a_named_cause(tmp_path):
    picture = scene(20, 30)
    jpeg = encode(picture, "JPEG")
    frame = jpeg.index(b"\xff\xc0")
    cases = {
        "deep.jpg": (jpeg[: frame + 4] + b"\x0c" + jpeg[frame + 5 :], "12 bits"),
        "dnl.jpg": (jpeg[: frame + 5] + b"\0\0" + jpeg[frame + 7 :], "height after the image data"),
        "lab.tif": (encode(picture.convert("LAB"), "TIFF"), "Lab colours"),
        "lzma.tif": (encode(picture, "TIFF", compression="lzma"), "LZMA compression"),
    }
    images = save_all(tmp_path / "in", {key: file for key, (file, _) in cases.items()})
    failed = failures(run_everywhere(pipeline(tmp_path, images, on_error="skip")))
    assert failed.keys() == cases.keys()
    assert all(
        "not supported" in failed[key] and cause in failed[key] for key, (_, cause) in cases.items()
    ), failed
