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
    """A Pillow image or any other array-like as an array."""
    # Pillow's conversion would clip the modes that have more than 8 bits.
    if not hasattr(image, "getbands") or image.mode in ("I", "F"):
        return np.asarray(image)
    if image.mode.startswith("I;16"):
        return np.asarray(np.rint(np.asarray(image) / 257), np.uint8)
    return np.asarray(image.convert("RGB"))


def pack(image: Any) -> PackedImage:
    """Copies a file's bytes, the file at a path, a Pillow image or an array of pixels.

    The alpha of an array is ignored.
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
    # torchvision decodes to tensors whose channels come first.
    is_tensor = hasattr(image, "permute") and array.dtype == np.uint8 and array.ndim == 3
    if is_tensor and array.shape[0] in (1, 3) and array.shape[2] > 4:
        array = array.transpose(1, 2, 0)
    match array.shape if array.dtype == np.uint8 else None:
        case (_,):
            return array.tobytes(), None
        case (height, width) | (height, width, 1):
            return array.tobytes(), (height, width, 1)
        case (height, width, 3 | 4):
            return array[..., :3].tobytes(), (height, width, 3)
    kind = f"{array.dtype} {list(array.shape)}" if array.ndim else f"a {type(image).__name__}"
    raise SampleError(
        f"the image is {kind}\n  help: give a file's bytes or its path, a Pillow image, or uint8 pixels as "
        "[height, width] or [height, width, channels]. Leave transforms such as ToTensor to the pipeline"
    )
