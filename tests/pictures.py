"""Makes input pictures, and reads them as the reference does."""

import io
import re

import numpy as np
from PIL import Image, ImageOps

# The marker of a JPEG segment that has a length.
SEGMENT = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")


def noise(height, width, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8))


def scene(height, width, seed=0):
    """Like a photograph: smooth shapes, a hard edge and some grain."""
    shapes = np.array(noise(5, 7, seed).resize((width, height), Image.Resampling.BICUBIC), dtype=int)
    shapes[height // 3 :, width // 2 :] ^= 0xFF
    grain = np.random.default_rng(seed).integers(-8, 9, shapes.shape)
    return Image.fromarray((shapes + grain).clip(0, 255).astype(np.uint8))


def flat(height, width, seed=0):
    return noise(1, 1, seed).resize((width, height))


def encode(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def save_all(folder, files):
    """Writes each value, bytes or a picture, under its key."""
    for key, contents in files.items():
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(contents, bytes):
            (folder / key).write_bytes(contents)
        else:
            contents.save(folder / key)
    return folder


def upright(path):
    """Pillow's reading of a file: upright, in RGB and on white. 16-bit grey is scaled, not clipped."""
    with Image.open(path) as image:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) / 257).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def is_device_jpeg(path):
    """Whether devices decode a file: a Huffman JPEG with usual sampling, unless its one scan has no end."""
    file, at, segments = path.read_bytes(), 2, {}
    if not file.startswith(b"\xff\xd8"):
        return False
    while 0xDA not in segments:
        at = SEGMENT.search(file, at).end()
        end = at + max(2, int.from_bytes(file[at : at + 2]))
        segments[file[at - 1]], at = file[at + 2 : end], end
    frame, scan = segments.get(0xC0) or segments.get(0xC1) or segments.get(0xC2), segments[0xDA]
    if not frame or (0xC2 not in segments and frame[6::3] == scan[1:-3:2] and b"\xff\xd9" not in file[at:]):
        return False
    (across, down), *chroma = (divmod(factors, 16) for factors in frame[7::3])
    return not chroma or (
        len(chroma) == 2 and max(across, down) <= 2 and all(x <= across and y <= down for x, y in chroma)
    )
