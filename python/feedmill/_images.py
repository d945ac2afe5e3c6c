"""What a program may give as one image."""

import io
import os
import re
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from .errors import SampleError

Image: TypeAlias = bytes | bytearray | memoryview | str | os.PathLike[str] | npt.ArrayLike
# A file's bytes, or pixels with their height, width and channels, of which there are 1 or 3.
PackedImage: TypeAlias = tuple[bytes, tuple[int, int, int] | None]


def as_key(name: object) -> str:
    """A name as a key. As in a folder's keys, a byte that is not UTF-8 is written `\\xNN`."""
    text = str(name)
    if isinstance(name, os.PathLike) and "\\x" in text:
        text = re.sub(r"\\(?=x[0-9a-fA-F]{2})", r"\\x5c", text)
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _pixels(image: Any) -> npt.NDArray[Any]:
    """A Pillow image or any other array-like as an array, with any bands last."""
    # Pillow's conversion would clip the modes that have more than 8 bits.
    if hasattr(image, "getbands") and len(image.getbands()) == 1 and image.mode not in ("1", "P"):
        return np.asarray(image)
    if hasattr(image, "getbands"):
        return np.asarray(image.convert("RGB"))
    array = np.asarray(image)
    # torchvision and rasterio give the bands first.
    has_bands_first = array.ndim == 3 and array.shape[0] < array.shape[2] and array.shape[2] > 4
    return array.transpose(1, 2, 0) if has_bands_first and array.shape[0] <= array.shape[1] else array


def _as_npy(array: npt.NDArray[Any]) -> bytes:
    """An array as a file, whose header says that its bands are last. A fourth of 8 bits may be left out."""
    words = "HWC spare" if array.dtype == np.uint8 and array.shape[2:] == (4,) else "HWC"
    fields = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    header = f"{fields} # {words}\n".encode()
    return b"".join([b"\x93NUMPY\1\0", len(header).to_bytes(2, "little"), header, array.tobytes()])


def pack(image: Any) -> PackedImage:
    """Copies a file's bytes, the file at a path, a Pillow image or an array of pixels.

    The fourth band of an array of bytes is ignored, unless the output has `channels` for it.
    """
    if isinstance(image, bytes | bytearray):
        return bytes(image), None
    if isinstance(image, str | os.PathLike):
        return Path(image).read_bytes(), None
    if getattr(image, "has_transparency_data", False) and not image.mode.startswith("I"):
        # As a PNG file, the image is blended in the way that `source.alpha` says.
        file = io.BytesIO()
        image.convert("RGBA").save(file, "PNG", compress_level=0, exif=b"")
        return file.getvalue(), None
    array = _pixels(image)
    match array.shape if array.dtype == np.uint8 else None:
        case (_,):
            return array.tobytes(), None
        case (height, width) | (height, width, 1):
            return array.tobytes(), (height, width, 1)
        case (height, width, 3):
            return array.tobytes(), (height, width, 3)
    # Whole numbers of 64 bits come from lists and sums. As shares of their largest they would all be black.
    has_depth = array.dtype.kind in "bf" or (array.dtype.kind in "iu" and array.itemsize < 8)
    if has_depth and array.ndim in (2, 3):
        return _as_npy(array), None
    kind = f"{array.dtype} {list(array.shape)}" if array.ndim else f"a {type(image).__name__}"
    raise SampleError(
        f"the image is {kind}\n  help: give a file's bytes or its path, a Pillow image, or an array of "
        "[height, width] or [height, width, bands], with floats or whole numbers of up to 32 bits"
    )
