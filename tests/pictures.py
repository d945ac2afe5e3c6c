"""Makes input pictures, and reads them as the reference does."""

import io

import numpy as np
from PIL import Image, ImageOps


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
    """Pillow's reading of a file: upright and in RGB, with 16-bit grey scaled where Pillow would clip."""
    with Image.open(path) as image:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) / 257).round().astype(np.uint8))
    return image.convert("RGB")
