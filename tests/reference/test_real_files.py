"""Files from cameras, the web and other decoders' test suites, against Pillow."""

import re

import pytest
from PIL import Image

from compare import assert_close, assert_decoded, batched_regions, random_regions
from driver import failures, pipeline, rows, run_everywhere
from pictures import upright

JPEG_FORMATS = {"JPEG", "MPO"}
# Their image data is corrupt: the first's in nearly every restart interval, and the second's at a scan's end.
# Pillow hides libjpeg's warnings and returns a wrong picture, which is never right without an error.
CORRUPT = ["pillow/hopper_bad_exif.jpg", "jpegdec/partial_progressive.jpg"]

# Pillow warns of the odd files' metadata.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL")


def formats_that_pillow_decodes(folder):
    """Each file's format by its key, or None where Pillow refuses it or the file is corrupt."""

    def format_of(path):
        if any(map(path.match, CORRUPT)):
            return None
        try:
            upright(path)
        except (OSError, SyntaxError, ValueError):
            return None
        with Image.open(path) as image:
            return image.format

    return {str(path.relative_to(folder)): format_of(path) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def odd(data, tmp_path_factory):
    batches = run_everywhere(pipeline(tmp_path_factory.mktemp("odd"), data / "odd", on_error="skip"))
    pictures = {key: row["image"] for key, row in rows(batches)}
    return formats_that_pillow_decodes(data / "odd"), pictures, failures(batches)


def test_every_odd_file_gives_a_picture_or_a_failure(odd):
    formats, pictures, failed = odd
    assert sorted([*pictures, *failed]) == sorted(formats)


def test_every_odd_file_that_pillow_decodes_is_decoded(odd):
    formats, _, failed = odd
    assert {key: error for key, error in failed.items() if formats[key]} == {}


@pytest.mark.parametrize(("jpeg", "levels"), [(True, 0), (False, 1)], ids=["jpeg", "other"])
def test_odd_files_match_pillow(data, odd, jpeg, levels):
    formats, pictures, _ = odd
    keys = [key for key in pictures if formats[key] and (formats[key] in JPEG_FORMATS) == jpeg]
    assert_close(((key, pictures[key], upright(data / "odd" / key)) for key in keys), levels)


def test_an_odd_file_that_is_corrupt_or_that_pillow_refuses_fails_with_a_named_cause(odd):
    formats, _, failed = odd
    refused = [key for key, format in formats.items() if not format]
    cause = re.compile("damaged|cut short|not supported|not an image")
    assert refused
    assert {key: failed.get(key) for key in refused if not cause.search(failed.get(key, ""))} == {}


@pytest.fixture(scope="module")
def jpegs(data, tmp_path_factory):
    """Every JPEG that Pillow decodes, and a `list` source of them."""
    formats = {
        f"{folder}/{key}": format
        for folder in ("photos", "coco", "odd")
        for key, format in formats_that_pillow_decodes(data / folder).items()
    }
    keys = sorted(key for key, format in formats.items() if format in JPEG_FORMATS)
    listing = tmp_path_factory.mktemp("jpegs") / "list.txt"
    listing.write_text("".join(f"{key} 0\n" for key in keys))
    return keys, {"kind": "list", "path": str(listing), "root": str(data)}


@pytest.mark.parametrize(
    "settings", [{}, random_regions(300), batched_regions(61, 83)], ids=["whole", "regions", "batched"]
)
def test_every_real_jpeg_equals_pillows(data, jpegs, tmp_path, settings):
    keys, source = jpegs
    assert_decoded(tmp_path, data, keys, 0, **settings | {"source": source | settings.get("source", {})})
