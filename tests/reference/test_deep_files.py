"""Files of any depth and any bands give their own numbers, as tifffile, NumPy and Pillow read them."""

import io
import itertools
import re
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import stills
from compare import assert_close, source_box
from deep import NUMBERS
from driver import failures, pipeline, rows, run
from pictures import encode, noise, save_all, scene

TYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
GREY = {"photometric": "minisblack"}
SIDE = {"uniform": [1, 9]}
CROPS = {"ops": [{"op": "random_crop", "size": [SIDE, SIDE]}], "epochs": 3}
# The real files that fail, with their causes. Pillow reads only the first.
REFUSED = {"smallliz.tif": "old-style JPEG", "logluv-3c-16b.tiff": "LogLuv", "00r0_gray_l.jp2": "JPEG 2000"}


def outcomes(scratch, files, channels="all", source=None, **settings):
    """The rows, and the failure of each bad file. All are named as PNG, so only content tells the format."""
    images = save_all(scratch / "in", {f"{name}.png": file for name, file in files.items()})
    outputs = {"image": NUMBERS | {"channels": channels, "transform": True}}
    batches = run(pipeline(scratch, images, outputs=outputs, source=source, on_error="skip", **settings))
    failed = {key.removesuffix(".png"): error for key, error in failures(batches).items()}
    return [(key.removesuffix(".png"), row) for key, row in rows(batches)], failed


def as_bands(array):
    return np.atleast_3d(np.asarray(array)).astype(np.float32)


def assert_read(scratch, cases, levels=0, **settings):
    """Each case is a file and its array. The file is read whole, and then in random crops."""
    files = {name: file for name, (file, _) in cases.items()}
    whole, failed = outcomes(scratch, files, **settings)
    assert failed == {}
    assert {name for name, _ in whole} == files.keys()
    assert_close(((name, row["image"], as_bands(cases[name][1])) for name, row in whole), levels)
    assert_crops_are_parts(scratch, files, {name: row["image"] for name, row in whole}, **settings)


def assert_crops_are_parts(scratch, files, pictures, **settings):
    large = {name: files[name] for name, picture in pictures.items() if min(picture.shape[:2]) >= 9}
    (scratch / "crops").mkdir()
    crops, failed = outcomes(scratch / "crops", large, **settings, **CROPS)
    assert failed == {}
    for name, row in crops:
        left, top, right, bottom = source_box(row)
        np.testing.assert_array_equal(row["image"], pictures[name][top:bottom, left:right], name)


def assert_refused(scratch, cases, **settings):
    """Each case is a file, and words that its failure must have."""
    _, failed = outcomes(scratch, {name: file for name, (file, _) in cases.items()}, **settings)
    wrong = {
        name: failed.get(name) for name, (_, words) in cases.items() if words not in failed.get(name, "")
    }
    assert wrong == {}


def numbers(dtype, *shape):
    """Numbers from all of a type's range, with a flat part that compresses well."""
    chance = np.random.default_rng(shape)
    if np.dtype(dtype).kind == "f":
        array = chance.normal(0, 1000, shape).astype(dtype)
    else:
        array = (
            np.frombuffer(chance.bytes(np.prod(shape) * np.dtype(dtype).itemsize), dtype)
            .reshape(shape)
            .copy()
        )
    array.flat[array.size // 3 : array.size // 2] = 7
    return array


def written(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


def with_bands(array, planar=False, **options):
    """A TIFF of one page, from an array of height, width and bands."""
    if array.shape[2] == 1:
        return written(array[..., 0], **GREY, **options)
    if planar:
        return written(array.transpose(2, 0, 1), planarconfig="separate", **GREY | options)
    return written(array, planarconfig="contig", **GREY | options)


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def by_pillow(file):
    """Pillow's reading with every band, and 1-bit and palette pictures as their colours."""
    with Image.open(io.BytesIO(file)) as image:
        image = ImageOps.exif_transpose(image)
    return np.asarray(image.convert({"1": "L", "P": "RGB"}.get(image.mode, image.mode)))


def by_tifffile(file):
    """tifffile's numbers with the bands last, fewer than 8 bits as levels, and white as the highest."""
    with tifffile.TiffFile(io.BytesIO(file)) as tiff:
        page = tiff.pages[0]
        array = page.asarray().astype(np.float64)
    if page.axes.startswith("S"):
        array = array.transpose(1, 2, 0)
    largest = 2**page.bitspersample - 1
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
        array = largest - array
    if page.extrasamples == (tifffile.EXTRASAMPLE.ASSOCALPHA,):
        alpha = array[..., -1:]
        array[..., :-1] = np.where(alpha > 0, array[..., :-1] * largest / alpha.clip(1), 0).clip(0, largest)
    return (array / largest * 255).round() if largest < 255 else array


def reference(name, file):
    """A real file's picture, and how far from it a decoder may be. Pillow's, unless that loses something."""
    if name.endswith((".tif", ".tiff")):
        with tifffile.TiffFile(io.BytesIO(file)) as tiff:
            page = tiff.pages[0]
        if page.extrasamples == (tifffile.EXTRASAMPLE.ASSOCALPHA,):
            # The division by alpha is rounded down at 8 bits, as in Pillow, and is otherwise that of floats.
            return (np.floor(by_tifffile(file)), 0) if page.bitspersample == 8 else (by_tifffile(file), 0.01)
        is_for_pillow = page.bitspersample == 8 or (
            page.bitspersample in (1, 4) and page.samplesperpixel == 1
        )
        if not is_for_pillow or page.sampleformat != 1 or page.extrasamples == (0,):
            return by_tifffile(file), 0
    return by_pillow(file), 0


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("pattern", ["*.tif*", "*.p?m", "*.avif", "*.jp2"])
def test_real_files_match_their_reference_or_name_a_cause(data, tmp_path, pattern):
    files = {path.name: path.read_bytes() for path in (data / "deep").rglob(pattern)}
    assert files
    read, failed = outcomes(tmp_path, files)
    assert failed.keys() == REFUSED.keys() & files.keys(), failed
    assert all(re.search(f"{REFUSED[name]}.* not supported", error) for name, error in failed.items()), failed
    pictures = {name: row["image"] for name, row in read}
    assert pictures.keys() == files.keys() - failed.keys()
    for name, picture in pictures.items():
        expected, levels = reference(name, files[name])
        assert_close([(name, picture, as_bands(expected))], levels)
    assert_crops_are_parts(tmp_path, files, pictures)


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "zstd", "packbits"])
def test_tiffs_of_every_type_and_layout_give_their_numbers(tmp_path, compression):
    layouts = [
        {},
        {"rowsperstrip": 5, "planar": True},
        {"tile": (16, 32)},
        {"tile": (16, 16), "planar": True},
    ]
    cases = {}
    for number, (dtype, bands, layout) in enumerate(itertools.product(TYPES, [1, 3, 13], layouts)):
        array = numbers(dtype, 37, 41, bands)
        options = {"byteorder": "<>"[number % 5 % 2], "bigtiff": number % 7 == 0, "compression": compression}
        # tifffile has no predictor for whole numbers of 64 bits.
        options["predictor"] = bool(compression) and number % 3 > 0 and dtype not in ("u8", "i8")
        cases[f"{number}-{dtype}-{bands}"] = (with_bands(array, **layout, **options), array)
    assert_read(tmp_path, cases)


def test_any_number_of_bands_up_to_64_is_kept(tmp_path):
    cases = {}
    for dtype, bands, planar in itertools.product(["u1", "u2"], [2, 4, 5, 6, 7, 8, 9, 19, 64], [False, True]):
        array = numbers(dtype, 20, 23, bands)
        file = with_bands(array, planar, compression="lzw", predictor=True)
        cases[f"{dtype}-{bands}-{planar}"] = (file, array)
    assert_read(tmp_path, cases)


def test_long_lzw_strips_fill_and_clear_their_table(tmp_path):
    arrays = {"noise": numbers("u2", 300, 400), "flat": np.zeros((3000, 3000), "u1")}
    cases = {
        name: (written(array, compression="lzw", rowsperstrip=3000), array) for name, array in arrays.items()
    }
    assert_read(tmp_path, cases)


def test_samples_that_are_not_whole_bytes_are_unpacked(tmp_path):
    cases = {}
    for bits in [2, 3, 7, 9, 10, 12, 14, 17, 24, 31, 40, 63]:
        array = numbers("u8", 11, 13) >> np.uint64(64 - bits)
        digits = np.unpackbits(array.astype(">u8")[..., None].view("u1"), axis=2)[..., -bits:]
        strip = np.packbits(digits.reshape(11, -1), axis=1).tobytes()
        fields = {stills.WIDTH: 13, stills.HEIGHT: 11, stills.BITS: bits, stills.PHOTOMETRIC: 1}
        expected = (array / (2**bits - 1) * 255).round() if bits < 8 else array
        cases[str(bits)] = (stills.raw_tiff(fields, [strip], "<" if bits == 24 else ">"), expected)
    assert_read(tmp_path, cases)


def test_nan_and_infinity_stay_where_they_are(tmp_path):
    array = numbers("f4", 10, 12, 1)
    array[2, 3], array[5, 6], array[7, 0] = np.nan, np.inf, -np.inf
    files = {"tiff": with_bands(array, compression="zlib", predictor=True), "npy": saved(array.astype("f2"))}
    pictures = {name: row["image"] for name, row in outcomes(tmp_path, files)[0]}
    np.testing.assert_array_equal(pictures["tiff"], array)
    np.testing.assert_array_equal(pictures["npy"], array.astype("f2"))


def test_every_fax_coding_matches_pillow(tmp_path):
    t4_options = 292
    codings = [
        ("tiff_ccitt", {}),
        ("group4", {}),
        *(("group3", {t4_options: flags}) for flags in (0, 1, 4, 5)),
    ]
    pictures = [
        noise(30, 77),
        scene(60, 3001).point(lambda level: 255 * (level > 128)),
        Image.new("1", (3000, 9)),
    ]
    cases = {}
    for number, ((coding, fields), picture, order) in enumerate(itertools.product(codings, pictures, [1, 2])):
        fields = fields | {stills.FILL_ORDER: order, stills.ROWS_PER_STRIP: 25}
        file = encode(picture.convert("1"), "TIFF", compression=coding, tiffinfo=fields)
        cases[f"{number}-{coding}"] = (file, picture.convert("1").convert("L"))
    assert_read(tmp_path, cases)


def test_ycbcr_is_within_a_level_of_libtiffs(tmp_path):
    subsampling = 530
    files = {"pillow": encode(scene(37, 53).convert("YCbCr"), "TIFF", compression="tiff_lzw")}
    cases = {name: (file, by_pillow(file)) for name, file in files.items()}
    for across, down in [(1, 1), (2, 1), (2, 2), (4, 2)]:
        units = numbers("u1", 16 // down, 24 // across, across * down + 2).tobytes()
        fields = {stills.WIDTH: 24, stills.HEIGHT: 16, stills.BITS: [8] * 3, stills.SAMPLES: 3}
        fields |= {stills.PHOTOMETRIC: 6, subsampling: [across, down]}
        # Pillow leaves only compressed files to libtiff.
        deflated = stills.raw_tiff(fields | {stills.COMPRESSION: 8}, [zlib.compress(units)])
        cases[f"{across}x{down}"] = (stills.raw_tiff(fields, [units]), by_pillow(deflated))
        cases[f"{across}x{down}-deflate"] = (deflated, by_pillow(deflated))
    assert_read(tmp_path, cases, levels=1)


def test_jpeg_tiles_and_palettes_match_pillow(tmp_path):
    rgb = np.array(scene(70, 90))
    files = {
        "ycbcr": written(rgb, compression="jpeg", tile=(32, 48)),
        "grey": written(rgb[..., 0], compression="jpeg", rowsperstrip=16),
        "palette": written(rgb[..., 0], colormap=numbers("u2", 3, 256), compression="zlib", tile=(16, 16)),
    }
    assert_read(tmp_path, {name: (file, by_pillow(file)) for name, file in files.items()})


def test_tiles_that_are_left_out_have_the_value_for_no_data(tmp_path):
    tile, cases = numbers("i2", 16, 16), {}
    for name, tags in {"zero": [], "marked": [(42113, "s", 0, "-9999")]}.items():
        options = {
            "shape": (32, 32),
            "dtype": "i2",
            "tile": (16, 16),
            "compression": "zlib",
            "extratags": tags,
        }
        file = written(iter([tile, None, None, tile]), **options)
        cases[name] = (file, tifffile.imread(io.BytesIO(file)))
    assert cases["marked"][1][0, 16] == -9999
    assert_read(tmp_path, cases)


def test_a_crop_decodes_only_its_own_tiles(tmp_path):
    array = numbers("u2", 64, 64)
    file = bytearray(written(array, tile=(16, 16), compression="zlib"))
    with tifffile.TiffFile(io.BytesIO(file)) as tiff:
        for index, offset in enumerate(tiff.pages[0].dataoffsets):
            if index != 5:
                file[offset + 9] ^= 0xFF
    crop = {"op": "crop", "top": 16, "left": 16, "height": 16, "width": 16}
    [(_, row)], _ = outcomes(tmp_path, {"tiles": bytes(file)}, ops=[crop])
    np.testing.assert_array_equal(row["image"][..., 0], array[16:32, 16:32])
    assert_refused(tmp_path, {"tiles": (bytes(file), "Deflate data of a strip or tile is corrupt")})


def test_pages_that_make_up_one_picture_are_its_bands(tmp_path):
    cases = {}
    for shape in [(64, 64, 13), (70, 30, 13), (70, 80, 2)]:
        array = numbers("u2", *shape)
        first = array.transpose(2, 0, 1)
        for number, options in enumerate(
            [{}, {"compression": "zlib", "rowsperstrip": 7}, {"tile": (16, 16)}]
        ):
            cases[f"{shape}-{number}-last"] = (written(array, **options), array)
            cases[f"{shape}-{number}-first"] = (written(first, **options), array)
        cases[f"{shape}-imagej"] = (written(first, imagej=True, metadata={"axes": "CYX"}), array)
        cases[f"{shape}-ome"] = (written(first, ome=True, metadata={"axes": "CYX"}), array)
    near_cube = numbers("u1", 20, 30, 25)
    cases["stated last"] = (written(near_cube, metadata={"axes": "YXC"}), near_cube)
    cases["stated first"] = (written(near_cube, metadata={"axes": "CYX"}), near_cube.transpose(1, 2, 0))
    cases["document"] = (written(near_cube, metadata=None), near_cube[0])
    assert_read(tmp_path, cases)


def test_a_tiff_that_is_not_one_known_picture_fails_with_its_cause(tmp_path):
    pages = written(numbers("u2", 13, 70, 70))
    cases = {
        "near cube": (written(numbers("u1", 20, 30, 25)), "its first axis or its last"),
        "stack": (written(numbers("u1", 70, 70, 70)), "at most 64 bands"),
        "four axes": (written(numbers("u1", 2, 5, 70, 70)), "a stack of pictures"),
        "first page alone": (pages[: len(pages) - 12 * 100], "damaged or cut short"),
        "65 bands": (with_bands(numbers("u1", 9, 9, 65)), "65 bands, and at most 64"),
        "complex": (written(np.zeros((9, 9), "c8")), "complex"),
        "lzma": (written(numbers("u1", 9, 9), compression="lzma"), "LZMA compression"),
    }
    assert_refused(tmp_path, cases)


def test_a_strip_that_ends_early_fails_in_every_compression(tmp_path):
    plain = numbers("u1", 40, 40).tobytes()
    coders = {5: imagecodecs.lzw_encode, 8: zlib.compress, 32773: imagecodecs.packbits_encode}
    coders[50000] = imagecodecs.zstd_encode
    fields = {stills.WIDTH: 40, stills.HEIGHT: 40, stills.BITS: 8, stills.PHOTOMETRIC: 1}
    cases = {}
    for code, compress in coders.items():
        for name, strip in {"cut": compress(plain)[:600], "short": compress(plain[:800])}.items():
            file = stills.raw_tiff(fields | {stills.COMPRESSION: code}, [strip])
            cases[f"{code}-{name}"] = (file, "corrupt or ends early")
    assert_refused(tmp_path, cases)


@pytest.mark.parametrize("channels", ["rgb", "rgba"])
def test_bands_that_an_output_would_drop_fail_and_name_the_key(tmp_path, channels):
    array = numbers("u2", 70, 70, 5)
    files = {
        "page": with_bands(array),
        "rows": written(array),
        "pages": written(array.T),
        "npy": saved(array),
    }
    cases = {name: (file, 'channels = "all"') for name, file in files.items()}
    assert_refused(tmp_path, cases, channels=channels)


def test_pngs_keep_16_bits_and_their_alpha(tmp_path):
    arrays = {str(bands): numbers("u2", 19, 23, bands) for bands in (1, 2, 3, 4)}
    cases = {name: (imagecodecs.png_encode(array), array) for name, array in arrays.items()}
    keyed = stills.with_png_chunk(cases["1"][0], b"tRNS", struct.pack(">H", 7))
    cases["key"] = (keyed, np.dstack([arrays["1"], 65535 * (arrays["1"] != 7)]))
    assert_read(tmp_path, cases)


def test_pngsuites_deep_files_match_libpng(data, tmp_path):
    files = {path.name: path.read_bytes() for path in (data / "odd/pngsuite").glob("[!x]*16.png")}
    assert_read(tmp_path, {name: (file, imagecodecs.png_decode(file)) for name, file in files.items()})


def test_deep_alpha_is_blended_without_rounding(tmp_path):
    array, ground = numbers("u2", 19, 23, 4), np.array([10, 128, 201])
    opacity = array[..., 3:] / 65535
    behind = ground * 257 * (1 - opacity)
    cases = {
        "colour": (imagecodecs.png_encode(array), array[..., :3] * opacity + behind),
        "grey": (imagecodecs.png_encode(array[..., 2:].copy()), array[..., 2:3] * opacity + behind),
    }
    assert_read(tmp_path, cases, levels=0.02, channels="rgb", source={"alpha": ground.tolist()})


@pytest.mark.parametrize("channels", ["rgba", "all"])
def test_pictures_of_8_bits_keep_their_alpha_and_their_bands(tmp_path, channels):
    rgba = Image.fromarray(numbers("u1", 19, 23, 4))
    cmyk = Image.frombytes("CMYK", rgba.size, rgba.tobytes())
    files = {f"{mode}.jpg": encode(cmyk.convert(mode), "JPEG") for mode in ("L", "RGB", "CMYK")}
    files |= {f"{mode}.png": encode(rgba.convert(mode), "PNG") for mode in ("1", "L", "LA", "RGB", "RGBA")}
    files |= {"cmyk.tif": encode(cmyk, "TIFF"), "rgba.webp": encode(rgba, "WEBP", lossless=True)}
    files["rgba.gif"] = encode(rgba.convert("RGB").quantize(16), "GIF", transparency=3)

    def expected(name, file):
        is_rgba = channels == "rgba" or name == "rgba.gif"
        return Image.open(io.BytesIO(file)).convert("RGBA") if is_rgba else by_pillow(file)

    cases = {name: (file, expected(name, file)) for name, file in files.items()}
    assert_read(tmp_path, cases, channels=channels)


def test_every_kind_of_pnm_gives_its_numbers(tmp_path):
    files = {mode: encode(scene(19, 23).convert(mode), "PPM") for mode in ("1", "L", "RGB", "F")}
    digits = "".join(str(bit) for bit in numbers("u1", 19 * 23) & 1)
    files["P1"] = f"P1 # a comment\n23 19\n{digits}".encode()
    cases = {}
    for largest, bands in itertools.product([1, 6, 100, 255, 256, 4095, 65535], [1, 3]):
        array = numbers("u4", 19, 23, bands) % (largest + 1)
        raster = array.astype(">u2" if largest > 255 else "u1").tobytes()
        header = f"\n# a comment\n23 19\n{largest}\n"
        text = f"P{2 + bands // 3}{header}{' '.join(map(str, array.flat))}".encode()
        binary = f"P{5 + bands // 3}{header}".encode() + raster
        pam = f"P7\nWIDTH 23\nHEIGHT 19\nDEPTH {bands}\nMAXVAL {largest}\nENDHDR\n".encode() + raster
        expected = array if largest > 255 else by_pillow(binary)
        for name, file in {"text": text, "binary": binary, "pam": pam}.items():
            cases[f"{name}-{largest}-{bands}"] = (file, expected)
    for meaning, bands in {"GRAYSCALE_ALPHA": 2, "RGB_ALPHA": 4, "SPECTRUM": 7}.items():
        array = numbers("u1", 19, 23, bands)
        header = f"P7\nWIDTH 23\nHEIGHT 19\nDEPTH {bands}\nMAXVAL 255\nTUPLTYPE {meaning}\nENDHDR\n"
        cases[meaning] = (header.encode() + array.tobytes(), array)
    floats = numbers("f4", 19, 23, 3)
    cases["PF"] = (b"PF\n23 19\n1.0\n" + floats[::-1].astype(">f4").tobytes(), floats)
    assert_read(tmp_path, cases | {name: (file, by_pillow(file)) for name, file in files.items()})


def test_numpy_arrays_of_every_type_and_order_give_their_numbers(tmp_path):
    cases = {}
    for dtype, order, bands, memory in itertools.product(TYPES, "<>", [1, 3, 13], "CF"):
        array = numbers(dtype, 27, 31, bands).astype(order + dtype)
        views = {"last": array, "first": array.transpose(2, 0, 1)} | (
            {"flat": array[..., 0]} if bands == 1 else {}
        )
        for name, view in views.items():
            file = saved(np.array(view, order=memory), (1 + len(cases) % 3, 0))
            cases[f"{dtype}-{order == '<'}-{bands}-{memory}-{name}"] = (file, array)
    flags = numbers("u1", 27, 31) > 99
    cases["bool"] = (saved(flags), 255 * flags)
    cases["batch of one"] = (saved(array[None]), array)
    assert_read(tmp_path, cases)


def test_a_comment_in_a_numpy_header_states_the_axes(tmp_path):
    array = numbers("u2", 20, 30, 25)
    files = {axes: saved(array).replace(b"}      ", f"}} # {axes}".encode(), 1) for axes in ("HWC", "CHW")}
    np.testing.assert_array_equal(np.load(io.BytesIO(files["CHW"])), array)
    assert_read(tmp_path, {"last": (files["HWC"], array), "first": (files["CHW"], array.transpose(1, 2, 0))})


def test_a_bad_array_or_pnm_fails_with_its_cause(tmp_path):
    whole = saved(numbers("u2", 20, 30))
    cases = {
        "near cube": (saved(numbers("u2", 20, 30, 25)), "its first axis or its last"),
        "vector": (saved(numbers("u2", 20)), "is not one picture"),
        "batch": (saved(numbers("u1", 2, 9, 9, 3)), "is not one picture"),
        "empty": (saved(np.zeros((0, 5))), "no pixels"),
        "complex": (saved(np.zeros((9, 9), "c8")), "`<c8`"),
        "objects": (saved(np.zeros((9, 9), object)), "`|O`"),
        "records": (saved(np.zeros((9, 9), "u1,f4")), "records"),
        "cut array": (whole[:-1], "cannot hold"),
        "liar": (b"P6 4000000000 4000000000 255 " + bytes(99), "cannot hold"),
        "cut text": (b"P2 3 3 255 100 100 100 100", "ends early"),
        "too bright": (b"P2 1 1 15 16", "above its largest"),
        "no range": (b"P5 1 1 0 \0", "its largest value is 0"),
    }
    assert_refused(tmp_path, cases)
