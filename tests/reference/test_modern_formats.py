"""AVIF, HEIC, JPEG XL and JPEG 2000 give the numbers of Pillow, pillow-heif and imagecodecs."""

import io
import itertools
import struct
import subprocess
from dataclasses import replace

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

import heif
from decoding import assert_decoded, assert_refused, decode_all
from heif import Item, box, clap, heic, ispe, nclx
from pictures import encode, scene

PICTURE = scene(67, 85)
RGBA = Image.merge("RGBA", [*PICTURE.split(), scene(67, 85, 1).getchannel(0)])
MODES = {mode: RGBA.convert(mode) for mode in ("L", "LA", "RGB", "RGBA")}
SQUARE = scene(64, 64)
LARGE = scene(150, 200)
SUBSAMPLINGS = ["4:2:0", "4:2:2", "4:4:4"]


def pillow(file):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))


def libheif(file):
    picture = pillow_heif.open_heif(io.BytesIO(file), convert_hdr_to_8bit=False, hdr_to_16bit=False)
    return np.array(picture)


def by(reference, files):
    return {name: (file, reference(bytes(file))) for name, file in files.items()}


def deep(picture, bits):
    """The picture with more bits, which all vary."""
    levels = np.asarray(picture).astype(np.uint16) << (bits - 8)
    return levels + np.random.default_rng(0).integers(0, 1 << (bits - 8), levels.shape, np.uint16)


def avif(picture, **options):
    return encode(picture, "AVIF", speed=10, **options)


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def test_avif_of_8_bits_has_pillows_bytes(tmp_path):
    sizes = [(67, 85), (64, 66), (1, 1), (2, 3)]
    files = {
        f"{size}-{mode}-{subsampling}-{range}": avif(
            MODES[mode].resize(size), subsampling=subsampling, range=range
        )
        for size, mode, subsampling, range in itertools.product(
            sizes, ["RGB", "RGBA"], SUBSAMPLINGS, ["full", "limited"]
        )
    }
    files["grain"] = avif(PICTURE, advanced={"film-grain-test": "1"})
    files["tiles"] = avif(LARGE, tile_rows=1, tile_cols=1)
    files["animated"] = avif(RGBA, save_all=True, append_images=[RGBA.rotate(180)])
    assert_decoded(tmp_path, by(pillow, files))


def test_grey_avif_has_one_band(tmp_path):
    files = {range: avif(MODES["L"], subsampling="4:0:0", range=range) for range in ("full", "limited")}
    assert_decoded(tmp_path, by(lambda file: np.atleast_3d(pillow(file))[..., 0], files))


@pytest.mark.parametrize(("matrices", "tolerance"), [([1, 2, 5, 6, 9, 12], 0), ([0, 4, 7], 1)])
def test_avif_follows_its_matrix_and_range(tmp_path, matrices, tolerance):
    files = {}
    for range in ("full", "limited"):
        item = Item.of_picture(PICTURE, "AVIF", subsampling="4:4:4", range=range)
        files[f"unstated-{range}"] = heif.write(item)
        for matrix in matrices:
            files[f"{matrix}-{range}"] = heif.write(item.having(nclx(1, 13, matrix, range == "full")))
    assert_decoded(tmp_path, by(pillow, files), tolerance)


def test_avif_follows_rare_matrices_and_the_containers_range(tmp_path):
    item = Item.of_picture(PICTURE, "AVIF", subsampling="4:4:4")
    colours = {"ycgco": nclx(matrix=8), "of p3": nclx(12, 13, 12), "limited": nclx(is_full_range=False)}
    files = {name: heif.write(item.having(colour)) for name, colour in colours.items()}
    assert_decoded(tmp_path, by(pillow, files), 1)


def test_deep_avif_keeps_its_bits(tmp_path):
    exact, near = {}, {}
    for bits, (mode, picture) in itertools.product([10, 12], MODES.items()):
        array = deep(picture, bits)
        exact[f"{bits}-{mode}"] = imagecodecs.avif_encode(array, 100, speed=10, bitspersample=bits), array
        for layout in ("yuv420", "yuv422", "yuv444") if "RGB" in mode else ():
            file = imagecodecs.avif_encode(
                array[:, :84], 80, speed=10, bitspersample=bits, pixelformat=layout
            )
            near[f"{bits}-{mode}-{layout}"] = file
    assert_decoded(tmp_path, exact)
    assert_decoded(tmp_path, by(imagecodecs.avif_decode, near), 1)


def test_avif_is_turned_as_by_pillow(tmp_path):
    files = {f"exif-{turn}": avif(PICTURE, exif=turned(turn)) for turn in range(1, 9)}
    files["xmp"] = avif(PICTURE, xmp=b'<rdf:Description tiff:Orientation="6"/>')
    item = Item.of_picture(PICTURE, "AVIF")
    for angle, axis in itertools.product(range(4), range(2)):
        turns = box(b"irot", bytes([angle])), box(b"imir", bytes([axis]))
        files[f"{angle}-{axis}"] = heif.write(item.having(*turns))
    assert_decoded(tmp_path, by(pillow, files))


def test_avif_is_cropped_to_its_clean_aperture(tmp_path):
    item = Item.of_picture(PICTURE, "AVIF")
    part = pillow(heif.write(item))[4:45, 10:60]
    crop = clap((67, 85), 4, 10, 41, 50)
    cases = {
        "plain": (heif.write(item.having(crop)), part),
        "turned": (heif.write(item.having(crop, box(b"irot", b"\1"))), np.rot90(part)),
    }
    assert_decoded(tmp_path, cases)


def test_an_avif_grid_has_pillows_bytes(tmp_path):
    colours = heif.tiled(LARGE, "AVIF")
    alpha = heif.tiled(LARGE.getchannel(0), "AVIF", subsampling="4:0:0")
    assert_decoded(tmp_path, by(pillow, {"opaque": heif.write(colours), "alpha": heif.write(colours, alpha)}))


def test_premultiplied_avif_is_divided_by_its_alpha(tmp_path):
    picture = RGBA.copy()
    picture.putalpha(RGBA.getchannel("A").point(lambda level: 128 + level // 2))
    # libyuv multiplies by a reciprocal of 8 bits.
    assert_decoded(tmp_path, by(pillow, {"a": avif(picture, alpha_premultiplied=True)}), 2)


def test_heic_is_near_libheifs_own_colours(tmp_path):
    files = {
        f"{mode}-{chroma}": heic(MODES[mode], chroma=chroma)
        for mode, chroma in itertools.product(["L", "RGB", "RGBA"], [420, 422, 444])
    }
    # The quickest preset has no sample adaptive offset, which is HEVC's last filter.
    files["all filters"] = heic(LARGE, quality=30, enc_params={"preset": "medium"})
    files["slices"] = heic(LARGE, enc_params={"preset": "medium", "x265:slices": "2"})
    files["small"] = heic(PICTURE.resize((9, 7)))
    files["grid"] = heif.write(heif.tiled(LARGE, "HEIC"))
    for matrix, is_full_range in itertools.product([1, 6, 9], [0, 1]):
        file = heic(SQUARE, matrix_coefficients=matrix, full_range_flag=is_full_range, chroma=444)
        files[f"{matrix}-{is_full_range}"] = file
        files[f"{matrix}-{is_full_range}-in the bitstream"] = heif.write(Item.of_file(file))
    assert_decoded(tmp_path, by(libheif, files), 1)


def test_lossless_heic_is_exact(tmp_path):
    file = heic(RGBA, quality=-1, chroma=444, matrix_coefficients=0)
    assert_decoded(tmp_path, {"a": (file, np.asarray(RGBA))})


def test_deep_heic_keeps_its_bits(tmp_path):
    files = {}
    for mode, array in {"RGB;16": deep(SQUARE, 16), "I;16": deep(SQUARE.convert("L"), 16)}.items():
        file = io.BytesIO()
        pillow_heif.from_bytes(mode, SQUARE.size, array.tobytes()).save(file, chroma=444)
        files[mode] = file.getvalue()
    cases = by(libheif, files)
    assert all(expected.max() > 255 for _, expected in cases.values())
    assert_decoded(tmp_path, cases, 1)


def test_heic_is_cropped_and_turned_as_by_libheif(tmp_path):
    item = Item.of_picture(SQUARE, "HEIC", chroma=444)
    crop = clap((64, 64), 4, 10, 41, 50)
    files = {}
    for angle, axis in itertools.product(range(4), range(2)):
        steps = crop, box(b"irot", bytes([angle])), box(b"imir", bytes([axis]))
        for order in itertools.permutations(range(3)):
            files[f"{angle}-{axis}-{order}"] = heif.write(item.having(*(steps[index] for index in order)))
    assert_decoded(tmp_path, by(libheif, files), 1)


def test_without_libheif_the_failure_says_how_to_get_it(tmp_path):
    (tmp_path / "libde265.so.0").write_bytes(b"not a library")
    cases = {"a": (heic(SQUARE), "apt install libheif1")}
    assert_refused(tmp_path, cases, env={"LD_LIBRARY_PATH": tmp_path})


def test_jpeg_xl_floats_that_cannot_be_read_name_the_effort(tmp_path):
    floats = np.random.default_rng(0).normal(size=(40, 50)).astype(np.float32)
    assert_refused(
        tmp_path, {"a": (imagecodecs.jpegxl_encode(floats, lossless=True, effort=1), "an effort of 1")}
    )


def test_lossless_jpeg_xl_is_exact(tmp_path):
    arrays = {}
    for mode, picture in MODES.items():
        floats = (np.asarray(picture) / 64 - 1).astype(np.float32)
        halves = floats.astype(np.float16)
        halves[0, 0], halves[0, 1] = 0, 2**-20
        arrays |= {f"{mode}-8": np.asarray(picture), f"{mode}-16": deep(picture, 16)}
        arrays |= {f"{mode}-float": floats, f"{mode}-half": halves}
    cases = {
        name: (imagecodecs.jpegxl_encode(array, lossless=True, effort=3), array)
        for name, array in arrays.items()
    }
    twelve = deep(PICTURE, 12)
    cases["12"] = imagecodecs.jpegxl_encode(twelve, lossless=True, bitspersample=12), twelve
    cases["boxes"] = imagecodecs.jpegxl_encode(twelve, lossless=True, usecontainer=True), twelve
    frames = np.stack([np.asarray(PICTURE), np.asarray(PICTURE.rotate(180))])
    cases["animated"] = imagecodecs.jpegxl_encode(frames, lossless=True), frames[0]
    bands = np.dstack([deep(scene(20, 30, seed), 16) for seed in range(2)])
    planes = np.moveaxis(bands, 2, 0).copy()
    cases["bands"] = imagecodecs.jpegxl_encode(planes, lossless=True, planar=True, photometric="gray"), bands
    assert_decoded(tmp_path, cases)


def test_lossy_jpeg_xl_is_near_libjxl(tmp_path):
    files = {
        mode: imagecodecs.jpegxl_encode(np.asarray(picture), distance=2) for mode, picture in MODES.items()
    }
    files["groups"] = imagecodecs.jpegxl_encode(np.asarray(scene(300, 400)), distance=6)
    # A JPEG's orientation goes to the header, where libjxl follows it.
    for turn in range(1, 9):
        files[f"jpeg-{turn}"] = imagecodecs.jpegxl_encode_jpeg(encode(PICTURE, "JPEG", exif=turned(turn)))
    cases = by(imagecodecs.jpegxl_decode, files)
    assert cases["jpeg-6"][1].shape == (85, 67, 3)
    assert_decoded(tmp_path, cases, 1)


@pytest.mark.parametrize("primaries", ["smpte432", "bt2020"])
def test_lossy_jpeg_xl_keeps_a_wide_gamut(tmp_path, primaries):
    colours = f"setparams=color_primaries={primaries}:color_trc=iec61966-2-1"
    command = f"ffmpeg -v error -i - -vf {colours} -c:v libjxl -distance 1 -f image2pipe -".split()
    file = subprocess.run(command, input=encode(PICTURE, "PPM"), capture_output=True, check=True).stdout
    cases = by(imagecodecs.jpegxl_decode, {"a": file})
    assert_decoded(tmp_path, cases, 1)
    converted, _ = decode_all(tmp_path, {"a": file}, colour="srgb")
    assert np.abs(converted["a"] - cases["a"][1]).max() > 20


def test_lossless_jpeg_2000_is_exact(tmp_path):
    cases = {
        f"{mode}-{is_bare}": (encode(picture, "JPEG2000", no_jp2=is_bare), np.asarray(picture))
        for mode, picture in MODES.items()
        for is_bare in (False, True)
    }
    codings = {
        "tiles": {"tile_size": (32, 24), "num_resolutions": 3},
        "offsets": {"tile_size": (64, 64), "offset": (9, 5), "tile_offset": (3, 2), "num_resolutions": 3},
        "precincts": {"precinct_size": (32, 32), "codeblock_size": (8, 8), "num_resolutions": 3},
        "layers": {"quality_layers": [20, 5, 0], "plt": True, "mct": 1},
        **{order: {"progression": order} for order in ("RLCP", "RPCL", "PCRL", "CPRL")},
    }
    for name, options in codings.items():
        cases[name] = encode(PICTURE, "JPEG2000", **options), np.asarray(PICTURE)
    cases["cmyk"] = encode(PICTURE.convert("CMYK"), "JPEG2000"), np.asarray(PICTURE.convert("CMYK"))
    arrays = {
        "12": (deep(PICTURE, 12), 12),
        "16": (deep(MODES["L"], 16), 16),
        "signed": (deep(MODES["L"], 16).view(np.int16), 16),
        "bands": (np.dstack([deep(scene(40, 50, seed), 16) for seed in range(2)]), 16),
    }
    for name, (array, bits) in arrays.items():
        cases[name] = imagecodecs.jpeg2k_encode(array, reversible=True, bitspersample=bits), array
    assert_decoded(tmp_path, cases)


def test_lossy_jpeg_2000_is_near_pillow(tmp_path):
    files = {
        f"{mode}-{is_irreversible}": encode(
            picture, "JPEG2000", irreversible=is_irreversible, quality_layers=[8], mct=int("RGB" in mode)
        )
        for mode, picture in MODES.items()
        for is_irreversible in (False, True)
    }
    files["ycc"] = encode(PICTURE.convert("YCbCr"), "JPEG2000")
    assert_decoded(tmp_path, by(pillow, files), 1)


def with_header_boxes(file, *boxes):
    header = heif.first_box(file, b"jp2h")
    return file.replace(header, box(b"jp2h", heif.first_box(header, b"ihdr"), *boxes))


def test_jpeg_2000_follows_its_palette_and_its_order_of_channels(tmp_path):
    srgb = box(b"colr", b"\1\0\0", (16).to_bytes(4))
    indexed = PICTURE.quantize(50)
    palette = box(b"pclr", struct.pack(">HB3B", 50, 3, 7, 7, 7), bytes(indexed.getpalette()[:150]))
    mapping = box(b"cmap", *(struct.pack(">HBB", 0, 1, column) for column in range(3)))
    indices = encode(Image.fromarray(np.asarray(indexed)), "JPEG2000")
    order = box(b"cdef", struct.pack(">13H", 4, 0, 1, 0, 1, 0, 3, 2, 0, 2, 3, 0, 1))
    cases = {
        "palette": (with_header_boxes(indices, srgb, palette, mapping), np.asarray(indexed.convert("RGB"))),
        "abgr": (with_header_boxes(encode(RGBA, "JPEG2000"), srgb, order), np.asarray(RGBA)[..., ::-1]),
    }
    assert_decoded(tmp_path, cases)


def one_of_each(picture):
    return {
        "avif": avif(picture),
        "avif grid": heif.write(heif.tiled(picture, "AVIF")),
        "heic": heic(picture),
        "heic grid": heif.write(heif.tiled(picture, "HEIC")),
        "jxl": imagecodecs.jpegxl_encode(np.asarray(picture), distance=1),
        "jp2": encode(picture, "JPEG2000"),
        "j2k": encode(picture, "JPEG2000", no_jp2=True),
    }


@pytest.mark.parametrize(("top", "left"), [(0, 0), (63, 64), (64, 127), (119, 159)])
def test_a_crop_is_that_part_of_the_whole_picture(tmp_path, top, left):
    files = one_of_each(LARGE)
    whole, _ = decode_all(tmp_path, files, None)
    cases = {name: (file, whole[name][top : top + 31, left : left + 41]) for name, file in files.items()}
    crop = {"op": "crop", "top": top, "left": left, "height": 31, "width": 41}
    assert_decoded(tmp_path, cases, output=None, ops=[crop])


def test_a_file_that_is_cut_short_fails(tmp_path):
    cases = {
        f"{name}-{len(file) - lost}": (file[:-lost], "damaged or cut short")
        for name, file in one_of_each(LARGE).items()
        for lost in (3, len(file) // 2, len(file) - 40)
    }
    assert_refused(tmp_path, cases)


def test_damage_in_av1_data_fails_only_its_sample(tmp_path):
    item = Item.of_picture(PICTURE, "AVIF", subsampling="4:2:2")
    files = {}
    for place in range(20, len(item.data), 16):
        data = bytearray(item.data)
        data[place] ^= 0x55
        files[str(place)] = heif.write(replace(item, data=bytes(data)))
    pictures, failed = decode_all(tmp_path, files)
    assert len(pictures) + len(failed) == len(files)
    assert any("cannot be decoded" in error for error in failed.values())


@pytest.mark.parametrize("wavefronts", ["0", "1"])
def test_damage_in_hevc_data_fails(tmp_path, wavefronts):
    item = Item.of_picture(LARGE, "HEIC", enc_params={"preset": "medium", "x265:wpp": wavefronts})
    files = {}
    for place in range(20, len(item.data) - 20, len(item.data) // 200):
        data = bytearray(item.data)
        data[place] ^= 0x55
        files[str(place)] = heif.write(replace(item, data=bytes(data)))
    assert_refused(tmp_path, {name: (file, "its HEVC data") for name, file in files.items()})


def with_codestream_size(file, height, width, tile_side=None):
    start = file.index(b"\xff\x4f\xff\x51") + 8
    sizes = struct.pack(">6I", width, height, 0, 0, tile_side or width, tile_side or height)
    return file[:start] + sizes + file[start + len(sizes) :]


def jpeg_xl_header(height, width):
    """A header with this size, and with all else as by default."""
    bits = 0b110 | (height - 1) << 3 | 0b11 << 36 | (width - 1) << 38 | 0b11 << 68
    return b"\xff\x0a" + bits.to_bytes(9, "little")


def test_a_container_that_lies_about_its_size_is_refused(tmp_path):
    cases = {}
    for format in ("AVIF", "HEIC"):
        item = Item.of_picture(LARGE, format)
        cases[f"{format} small"] = heif.write(item.having(ispe(8, 8))), "its header says"
        cases[f"{format} huge"] = heif.write(item.having(ispe(2**31, 2**31))), "its header says"
        cases[f"{format} grid"] = heif.write(heif.grid([item] * 4, 2, 60_000, 60_000)), "its header says"
        tiles = [Item.of_picture(SQUARE, format), item.having(ispe(64, 64))]
        cases[f"{format} tile"] = heif.write(heif.grid(tiles, 2, 64, 128)), "tiles differ"
        cases[f"{format} crop"] = heif.write(item.having(clap((150, 200), 0, 0, 151, 9))), "its crop"
    boxed, bare = (encode(PICTURE, "JPEG2000", no_jp2=is_bare) for is_bare in (False, True))
    cases["jp2"] = with_codestream_size(boxed, 60_000, 60_000), "its header says"
    cases["j2k tiles"] = with_codestream_size(bare, 2000, 2000, 85), "lacks some of the tiles"
    cases["j2k tiny tiles"] = with_codestream_size(bare, 2000, 2000, 1), "malformed"
    assert_refused(tmp_path, cases)


def of_size(side):
    """Small files that truly state a large size."""
    count = side // 256
    grids = {
        format: heif.grid(
            [Item.of_picture(Image.new("RGB", (256, 256)), format)] * count**2, count, side, side
        )
        for format in ("AVIF", "HEIC")
    }
    files = {format: heif.write(grid) for format, grid in grids.items()}
    files["j2k"] = with_codestream_size(encode(PICTURE, "JPEG2000", no_jp2=True), side, side)
    files["jxl"] = jpeg_xl_header(side, side) + bytes(50)
    return files


@pytest.mark.parametrize(
    ("limits", "key"), [({"max_pixels": 1_000_000}, "max_pixels"), ({"memory": "128MiB"}, "limits.memory")]
)
def test_a_large_picture_keeps_to_the_limits(tmp_path, limits, key):
    cases = {name: (file, key) for name, file in of_size(8192).items()}
    resize = {"op": "resize", "size": [8, 8]}
    assert_refused(tmp_path, cases, output=None, ops=[resize], settings={"limits": limits})


def test_what_cannot_be_shown_is_refused_with_its_cause(tmp_path):
    item = Item.of_picture(SQUARE, "AVIF")
    lab = box(b"colr", b"\1\0\0", (14).to_bytes(4))
    cases = {
        "matrix": (heif.write(item.having(nclx(matrix=14))), "matrix coefficients 14"),
        "property": (heif.write(item.having(box(b"iscl", bytes(12)))), "`iscl`"),
        "overlay": (heif.write(replace(heif.grid([item], 1, 64, 64), kind=b"iovl")), "`iovl`"),
        "lab": (with_header_boxes(encode(PICTURE, "JPEG2000"), lab), "colour space 14"),
        "htj2k": (imagecodecs.htj2k_encode(np.asarray(PICTURE)), "HTJ2K"),
    }
    assert_refused(tmp_path, cases)


def test_real_files_match_pillow(data, tmp_path):
    files = {path.name: path.read_bytes() for path in (data / "deep").rglob("*.*")}
    avifs = {name: file for name, file in files.items() if name.endswith(".avif")}
    others = {name: file for name, file in files.items() if name.endswith(".jp2")}
    # Pillow cannot read this one either.
    assert_refused(tmp_path, {"a": (others.pop("00r0_gray_l.jp2"), "not supported")})
    assert avifs
    assert others
    assert_decoded(tmp_path, by(pillow, avifs))
    assert_decoded(tmp_path, by(pillow, others))
