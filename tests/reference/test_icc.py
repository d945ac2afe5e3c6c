"""`colour = "srgb"` gives the colours of Pillow's ImageCms."""

import io
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

import heif
import profiles
from decoding import assert_decoded, assert_refused, decode_all
from driver import feedmill, pipeline, run_everywhere
from heif import Item, box, nclx
from pictures import encode, save_all, scene
from stills import with_png_chunk

PICTURE = scene(64, 80)
ALPHA = scene(64, 80, 1).getchannel(0)
RGBA = Image.merge("RGBA", [*PICTURE.split(), ALPHA])
CMYK = Image.merge("CMYK", [*PICTURE.split(), ALPHA])

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
P3 = profiles.rgb(profiles.DISPLAY_P3)
ADOBE = profiles.rgb(profiles.ADOBE_RGB, profiles.gamma(2.2))
GREY = profiles.grey(profiles.gamma(1.8))


def converted(picture, profile):
    """Little CMS's colours, without the coarse tables by which it would be faster."""
    mode = "RGBA" if picture.mode == "RGBA" else "RGB"
    source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    return ImageCms.profileToProfile(picture, source, SRGB, outputMode=mode, flags=ImageCms.Flags.NOOPTIMIZE)


def case(picture, format, profile, **options):
    file = encode(picture, format, icc_profile=profile, **options)
    stored = Image.open(io.BytesIO(file))
    return file, converted(stored.convert("RGB") if stored.mode == "P" else stored, profile)


def assert_converted(scratch, cases, tolerance=1, output=None):
    assert_decoded(scratch, cases, tolerance, output=output, colour="srgb")


@pytest.mark.parametrize("profile", [P3, ADOBE], ids=["p3", "adobe"])
def test_each_format_is_converted_by_its_profile(tmp_path, profile):
    cases = {format: case(PICTURE, format, profile) for format in ("JPEG", "PNG", "WEBP", "TIFF", "AVIF")}
    cases["progressive"] = case(PICTURE, "JPEG", profile, progressive=True)
    cases["palette"] = case(PICTURE.quantize(99), "PNG", profile)
    cases["in three segments"] = case(PICTURE, "JPEG", profile + bytes(150_000))
    expected = converted(PICTURE, profile)
    assert np.abs(np.asarray(expected, int) - PICTURE).max() > 20
    lossless = heif.heic(PICTURE, quality=-1, chroma=444, matrix_coefficients=0, icc_profile=profile)
    cases["HEIC"] = lossless, expected
    file = encode(PICTURE, "JPEG2000")
    header = box(b"jp2h", heif.first_box(file, b"ihdr"), box(b"colr", b"\2\0\0", profile))
    cases["JPEG 2000"] = file.replace(heif.first_box(file, b"jp2h"), header), expected
    assert_converted(tmp_path, cases)


def test_jpeg_xl_is_converted_by_its_profile(tmp_path):
    files = {
        name: imagecodecs.jpegxl_encode_jpeg(encode(PICTURE, "JPEG", icc_profile=profile))
        for name, profile in {"p3": P3, "adobe": ADOBE}.items()
    }
    stored, _ = decode_all(tmp_path, files, None)
    cases = {
        name: (files[name], converted(Image.fromarray(stored[name]), profile))
        for name, profile in {"p3": P3, "adobe": ADOBE}.items()
    }
    assert_converted(tmp_path, cases)


def test_grey_is_converted_and_stays_one_band(tmp_path):
    cases = {format: case(PICTURE.convert("L"), format, GREY) for format in ("JPEG", "PNG", "TIFF")}
    assert_converted(tmp_path, cases)
    single = {name: (file, expected.getchannel(1)) for name, (file, expected) in cases.items()}
    assert_decoded(tmp_path, single, 1, colour="srgb")


@pytest.mark.parametrize("version", [2, 4])
def test_cmyk_is_converted_with_its_black_point(tmp_path, version):
    cases = {format: case(CMYK, format, profiles.cmyk(version=version)) for format in ("JPEG", "TIFF")}
    assert_converted(tmp_path, cases, 2)


def test_colours_are_converted_before_alpha_is_blended(tmp_path):
    file, expected = case(RGBA, "PNG", ADOBE)
    assert_decoded(tmp_path, {"kept": (file, expected)}, 1, colour="srgb")
    ground = Image.new("RGBA", RGBA.size, (200, 30, 90))
    blended = Image.alpha_composite(ground, expected).convert("RGB")
    assert_decoded(tmp_path, {"blended": (file, blended)}, 1, output=None, colour="srgb", alpha=[200, 30, 90])


@pytest.mark.parametrize(("dtype", "white"), [(np.uint16, 65535), (np.float32, 1)])
def test_deep_pictures_are_converted_at_their_depth(tmp_path, dtype, white):
    levels = np.random.default_rng(0).integers(0, 65536, (40, 50, 3)) / 65535
    file = io.BytesIO()
    tifffile.imwrite(file, (levels * white).astype(dtype), photometric="rgb", iccprofile=P3)
    spaces = {"colorspace": "rgb", "outcolorspace": "rgb", "outdtype": np.float32}
    exact = imagecodecs.cms_transform(levels.astype(np.float32), P3, SRGB.tobytes(), **spaces)
    pictures, _ = decode_all(tmp_path, {"a": file.getvalue()}, colour="srgb")
    # A result of 8 bits would be off by 1e-3 on average. The foot of sRGB's curve magnifies the worst error.
    errors = np.abs(pictures["a"] / white - exact.clip(0, 1))
    assert errors.mean() < 1e-4
    assert errors.max() < 4e-3


def test_a_crop_of_a_large_tiled_tiff_is_converted(tmp_path):
    picture = PICTURE.resize((3000, 2500))
    file = io.BytesIO()
    tifffile.imwrite(file, np.asarray(picture), photometric="rgb", tile=(256, 256), iccprofile=ADOBE)
    cases = {"a": (file.getvalue(), converted(picture.crop((500, 700, 560, 790)), ADOBE))}
    crop = {"op": "crop", "top": 700, "left": 500, "height": 90, "width": 60}
    assert_decoded(tmp_path, cases, 1, output=None, ops=[crop], colour="srgb")


def test_code_points_stand_for_a_profile(tmp_path):
    item = Item.of_picture(PICTURE, "AVIF")
    stored = Image.open(io.BytesIO(heif.write(item.having(nclx()))))
    spaces = {
        (12, 13): P3,
        (9, 13): profiles.rgb(profiles.BT2020),
        (1, 8): profiles.rgb(profiles.SRGB, profiles.gamma(1)),
    }
    cases = {}
    for codes, profile in spaces.items():
        expected = converted(PICTURE, profile)
        cases[f"avif {codes}"] = heif.write(item.having(nclx(*codes))), converted(stored, profile)
        cases[f"png {codes}"] = png_with(b"cICP", bytes([*codes, 0, 1])), expected
    # A profile's numbers are rounded, which shows next to the edge of the gamut.
    assert_converted(tmp_path, cases, 2)


def png_with(name, contents):
    return with_png_chunk(encode(PICTURE, "PNG"), name, contents, b"IDAT")


def test_srgb_and_files_without_a_profile_keep_their_bytes(tmp_path):
    stated = {"none": None, "version 4": SRGB.tobytes(), "version 2": profiles.rgb(profiles.SRGB)}
    files = {
        f"{name}-{format}": encode(PICTURE, format, icc_profile=profile)
        for name, profile in stated.items()
        for format in ("JPEG", "PNG", "WEBP", "TIFF", "AVIF")
    }
    files["cmyk"] = encode(CMYK, "JPEG")
    files["grey"] = encode(PICTURE.convert("L"), "JPEG", icc_profile=profiles.grey(profiles.SRGB_CURVE))
    cases = {name: (file, Image.open(io.BytesIO(file)).convert("RGB")) for name, file in files.items()}
    assert_converted(tmp_path, cases, 0)


def test_by_default_no_profile_is_read(tmp_path):
    files = {
        name: encode(PICTURE, "PNG", icc_profile=profile) for name, profile in [("a", P3), ("b", b"junk")]
    }
    assert_decoded(tmp_path, {name: (file, PICTURE) for name, file in files.items()}, output=None)


def test_all_devices_agree_and_only_jpegs_to_convert_leave_them(tmp_path):
    stated = {"none": None, "srgb": SRGB.tobytes(), "p3": P3}
    files = {f"{name}.jpg": encode(PICTURE, "JPEG", icc_profile=profile) for name, profile in stated.items()}
    ops = [{"op": "random_resized_crop", "size": [24, 24]}]
    path = pipeline(tmp_path, save_all(tmp_path / "in", files), ops, source={"colour": "srgb"})
    run_everywhere(path, is_for_device=lambda key: key != "p3.jpg")


def test_more_profiles_than_are_cached_each_convert_their_own_file(tmp_path):
    stated = [profiles.rgb(profiles.SRGB, profiles.gamma(1 + step / 32)) for step in range(20)]
    assert_converted(
        tmp_path, {str(number): case(PICTURE, "PNG", stated[number % 20]) for number in range(40)}
    )


def test_a_profile_that_cannot_be_used_fails_its_sample_with_the_cause(tmp_path):
    def jpeg(profile, picture=PICTURE):
        return encode(picture, "JPEG", icc_profile=profile)

    long = jpeg(P3 + bytes(70_000))
    cases = {
        "junk": (jpeg(b"junk" * 99), "ICC profile is damaged"),
        "short": (jpeg(P3[:300]), "ICC profile is damaged: it is cut short"),
        "empty": (jpeg(profiles.profile(b"RGB ", {})), "neither curves nor a table"),
        "part": (long.replace(b"ICC_PROFILE\0\2", b"XXX_PROFILE\0\2"), "1 of its 2 parts"),
        "zlib": (png_with(b"iCCP", b"name\0\0" + zlib.compress(P3)[:-99]), "ICC profile is damaged"),
        "bomb": (png_with(b"iCCP", b"name\0\0" + zlib.compress(P3 + bytes(1 << 26))), "more than"),
        "for cmyk": (jpeg(profiles.cmyk()), "the profile is for CMYK"),
        "for rgb": (jpeg(P3, CMYK), "the profile is for RGB"),
        "pq": (png_with(b"cICP", bytes([9, 16, 0, 1])), "high dynamic range"),
        "codes": (png_with(b"cICP", bytes([99, 13, 0, 1])), "not known"),
    }
    assert_refused(tmp_path, cases, output=None, colour="srgb")


def test_another_value_is_refused(tmp_path):
    path = pipeline(tmp_path, tmp_path, source={"colour": "p3"})
    assert "`stored`, `srgb`" in feedmill("check", path, status=2).stderr
