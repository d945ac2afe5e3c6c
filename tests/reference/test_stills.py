"""Unusual stills give Pillow's picture, or a failure that names the cause in a user's words."""

import itertools
import re
import zlib

import numpy as np
from PIL import Image

import stills
from compare import assert_close
from driver import failures, pipeline, rows, run
from pictures import encode, noise, save_all, scene, upright
from stills import COMPRESSION, EXTRA_SAMPLES, PHOTOMETRIC, UNSPECIFIED, placed_gif, tiff, with_png_chunk

PICTURE = scene(37, 53)
RGB = np.array(PICTURE)


def outcomes(scratch, files, **source):
    """The picture or the failure of each file. All are named as PNG, so only content tells the format."""
    images = save_all(scratch / "in", {f"{name}.png": file for name, file in files.items()})
    batches = run(pipeline(scratch, images, source=source, on_error="skip"))
    pictures = {key.removesuffix(".png"): row["image"] for key, row in rows(batches)}
    return pictures, {key.removesuffix(".png"): error for key, error in failures(batches).items()}


def assert_as_pillow(scratch, files):
    pictures, failed = outcomes(scratch, files)
    assert failed == {}
    assert_close(((name, pictures[name], upright(scratch / "in" / f"{name}.png")) for name in files), 0)


def assert_refused(scratch, cases):
    """Each case is a file, and words that its failure must have."""
    _, failed = outcomes(scratch, {name: file for name, (file, _) in cases.items()})
    assert {
        name: failed.get(name) for name, (_, words) in cases.items() if words not in failed.get(name, "")
    } == {}


def test_tiffs_in_strips_tiles_and_planes_give_their_samples(tmp_path):
    layouts = itertools.product("<>", [None, 16, 64], [False, True], [False, True])
    arrays = {"8": RGB, "16": RGB * np.uint16(257), "float": (RGB / 255).astype(np.float32)}
    files = {
        f"{depth}-{layout}": tiff(array, None, *layout)
        for layout in layouts
        for depth, array in arrays.items()
        if not (layout[-1] and depth == "float")
    }
    pictures, failed = outcomes(tmp_path, files)
    assert failed == {}
    assert_close(((name, pictures[name], RGB) for name in files), 0)


def test_tiffs_with_jpeg_or_reversed_bits_match_pillow(tmp_path):
    modes = ["L", "RGB", "YCbCr", "CMYK"]
    files = {
        mode: encode(PICTURE.convert(mode), "TIFF", compression="jpeg", strip_size=1000) for mode in modes
    }
    for compression in ("group4", "tiff_lzw"):
        options = {"compression": compression, "tiffinfo": {stills.FILL_ORDER: 2}}
        files[compression] = encode(PICTURE.convert("1"), "TIFF", **options)
    assert_as_pillow(tmp_path, files)


def test_a_tiff_that_8_bit_rgb_cannot_show_fails_with_its_range_bands_or_coding(tmp_path):
    floats, four = (RGB / 255).astype(np.float32), np.dstack([RGB, RGB[..., 0]])
    cases = {
        "float24": (tiff(floats, {stills.BITS: [24] * 3}), "24 bits a sample (floats"),
        "big24": (tiff(RGB, {stills.BITS: [24] * 3}, ">"), "24 bits a sample in big-endian order"),
        "bright": (tiff(floats * 255), "only those from 0 to 1"),
        "negative": (tiff(floats - np.float32(0.5)), "only those from 0 to 1"),
        "nan": (tiff(floats * np.float32("nan")), "only those from 0 to 1"),
        "infrared": (tiff(four, {EXTRA_SAMPLES: UNSPECIFIED}), "4 bands"),
        "unmarked": (tiff(four), "4 bands"),
        "six": (tiff(np.dstack([RGB, RGB]), {EXTRA_SAMPLES: [UNSPECIFIED] * 3}), "6 bands"),
        "multispectral": (tiff(RGB, {PHOTOMETRIC: 1}), "3 bands"),
        "lab": (tiff(RGB, {PHOTOMETRIC: 8}), "Lab colours"),
        "lerc": (tiff(RGB, {COMPRESSION: 34887}), "LERC compression"),
        "aperio": (tiff(RGB, {COMPRESSION: 33005}), "JPEG 2000 compression"),
    }
    assert_refused(tmp_path, cases)


def test_a_fourth_band_is_left_out_where_the_pipeline_says_so(tmp_path):
    files = {"infrared": tiff(np.dstack([RGB, RGB[..., 0]]), {EXTRA_SAMPLES: UNSPECIFIED})}
    assert np.array_equal(outcomes(tmp_path, files, alpha="drop")[0]["infrared"], RGB)


def test_a_format_without_a_decoder_is_named_by_its_content(tmp_path):
    cases = {
        "ico": (encode(PICTURE, "ICO"), "ICO"),
        "qoi": (encode(PICTURE, "QOI"), "QOI"),
        "exr": (b"\x76\x2f\x31\x01" + bytes(40), "OpenEXR"),
        "dicom": (bytes(128) + b"DICM" + bytes(40), "DICOM"),
    }
    assert_refused(tmp_path, {name: (file, f"the {format} format") for name, (file, format) in cases.items()})


def test_a_png_whose_transparency_is_damaged_fails(tmp_path):
    file = bytearray(encode(noise(3, 3), "PNG", transparency=(1, 2, 3)))
    file[file.index(b"tRNS") + 5] ^= 1
    assert_refused(tmp_path, {"key": (bytes(file), "PNG file is damaged")})


def test_a_pngs_orientation_is_found_in_any_text_chunk(tmp_path):
    plain, files = encode(noise(5, 8), "PNG"), {}
    for turn, before in [(3, b"IDAT"), (6, b"IEND")]:
        exif = Image.Exif()
        exif[0x0112] = turn
        digits = re.sub("(.{24})", "\\1\n", exif.tobytes().hex())
        texts = {
            b"Raw profile type exif": f"\nexif\n{len(exif.tobytes()):8}\n{digits}\n".encode(),
            b"XML:com.adobe.xmp": f'<rdf:Description tiff:Orientation="{turn}"/>'.encode(),
        }
        chunks = [(b"tEXt", b"exif\0" + exif.tobytes())]
        for key, text in texts.items():
            chunks += [(b"tEXt", key + b"\0" + text), (b"zTXt", key + b"\0\0" + zlib.compress(text))]
            chunks += [
                (b"iTXt", key + b"\0\0\0en\0\0" + text),
                (b"iTXt", key + b"\0\1\0\0\0" + zlib.compress(text)),
            ]
        files |= {f"{turn}-{at}": with_png_chunk(plain, *chunk, before) for at, chunk in enumerate(chunks)}
    assert_as_pillow(tmp_path, files)
    assert not any(np.array_equal(upright(file), noise(5, 8)) for file in (tmp_path / "in").iterdir())


def test_a_gifs_first_frame_lies_on_pillows_canvas(tmp_path):
    picture = noise(20, 30).quantize(16)
    places = {"within": ((50, 40), (7, 9)), "above": ((30, 40), (0, 0)), "beyond": ((25, 12), (3, 2))}
    files = {
        f"{name}-{interlace}": placed_gif(picture, *place, interlace=interlace)
        for name, place in places.items()
        for interlace in (False, True)
    }
    assert_as_pillow(tmp_path, files)
