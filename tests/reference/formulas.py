"""The operators that torchvision lacks, in floats, as docs/operators.md describes them.

Each takes a Pillow image and the operator's parameters. Results are not rounded, so a bound of 0.5 is exact.
"""

import numpy as np
from PIL import Image

# A position this near to a pixel's edge may fall on either side of it.
TIE = 2**-12
NUDGES = [(0, 0), *((x, y) for x in (-TIE, TIE) for y in (-TIE, TIE))]
TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])


class AnyOf(list):
    """Pictures, of which each pixel may match any."""


def levels(image):
    return np.asarray(image, dtype=float)


def from_centre(image):
    """Each pixel's x and y from the centre, and its squared distance where the corners are at 1."""
    y, x = np.mgrid[: image.height, : image.width] + 0.5
    x, y = x - image.width / 2, y - image.height / 2
    return x, y, 4 * (x**2 + y**2) / (image.width**2 + image.height**2)


def keys_cubic(distance):
    return np.where(distance < 1, (distance - 2) * distance**2 + 1, -((distance - 2) ** 2) * (distance - 1))


def look_up(image, x, y, interpolation, fill):
    """The colours at positions. As in Pillow, the outermost pixels go on and the fraction is cut off."""
    pixels = levels(image)

    def at(column, row):
        return pixels[row.clip(0, image.height - 1).astype(int), column.clip(0, image.width - 1).astype(int)]

    def taps(position):
        reach, weight = (1, lambda distance: 1 - distance) if interpolation == "bilinear" else (2, keys_cubic)
        places = (np.floor(position - 0.5) + step for step in range(1 - reach, reach + 1))
        return [(place, weight(abs(position - 0.5 - place))[..., None]) for place in places]

    if interpolation == "nearest":
        colours = at(x, y)
    else:
        colours = sum(at(column, row) * a * b for column, a in taps(x) for row, b in taps(y))
    is_inside = (x >= 0) & (x < image.width) & (y >= 0) & (y < image.height)
    return np.where(is_inside[..., None], np.floor(colours + 1e-9).clip(0, 255), fill)


def lens_correction(image, k1, k2=0, zoom=1, interpolation="bilinear", fill=0):
    x, y, square = from_centre(image)
    factor = (1 + k1 * square + k2 * square**2) / zoom
    x, y = image.width / 2 + x * factor, image.height / 2 + y * factor
    return AnyOf(look_up(image, x + right, y + down, interpolation, fill) for right, down in NUDGES)


def fisheye(image, strength=0.5, **more):
    return lens_correction(image, strength / (1 - strength), zoom=1 / (1 - strength), **more)


def projected(image, back, interpolation, fill=0):
    """Pillow's warp by the matrix that takes the result to the image."""
    filter, fill = Image.Resampling[interpolation.upper()], tuple(np.broadcast_to(fill, 3).tolist())
    maps = (np.array([[1, 0, x], [0, 1, y], [0, 0, 1]]) @ back / back[2][2] for x, y in NUDGES)
    method, count = (Image.Transform.PERSPECTIVE, 8) if any(back[2][:2]) else (Image.Transform.AFFINE, 6)
    return AnyOf(
        image.transform(image.size, method, map.flat[:count], filter, fillcolor=fill) for map in maps
    )


def affine(image, matrix, interpolation="nearest", fill=0):
    return projected(image, np.linalg.inv([*matrix, [0, 0, 1]]), interpolation, fill)


def fit_bucket(image, size):
    height, width = np.broadcast_to(size, 2).tolist()
    factor = max(height / image.height, width / image.width)
    cover = image.resize([int(side * factor + 0.5) for side in image.size], Image.Resampling.BILINEAR)
    left, top = (cover.width - width) // 2, (cover.height - height) // 2
    return cover.crop((left, top, left + width, top + height))


def letterbox(image, size, align="center", upscale=True, interpolation="bilinear", fill=0):
    height, width = np.broadcast_to(size, 2).tolist()
    factor = min(height / image.height, width / image.width, np.inf if upscale else 1)
    sides = [max(1, int(side * factor + 0.5)) for side in image.size]
    corner = ((width - sides[0]) // 2, (height - sides[1]) // 2) if align == "center" else (0, 0)
    canvas = Image.new("RGB", (width, height), tuple(np.broadcast_to(fill, 3).tolist()))
    canvas.paste(image.resize(sides, Image.Resampling[interpolation.upper()]), corner)
    return canvas


def pixelate(image, block=8):
    small = image.resize([-(-side // block) for side in image.size], Image.Resampling.BILINEAR)
    return small.resize(image.size, Image.Resampling.NEAREST)


def shifted(image, offsets, mode):
    """For each (x, y), every pixel's neighbour that far away."""
    reach = int(np.abs(offsets).max())
    padded = np.pad(levels(image), [(reach, reach), (reach, reach), (0, 0)], mode)
    return (padded[reach + y :, reach + x :][: image.height, : image.width] for x, y in offsets)


def around(length):
    return np.arange(length) - length // 2


def pixel_jitter(image, radius=1):
    steps = around(2 * radius + 1)
    return AnyOf(shifted(image, [(x, y) for x in steps for y in steps], "edge"))


def weighted_mean(image, along_x, along_y):
    offsets = [(x, y) for x in around(len(along_x)) for y in around(len(along_y))]
    weights = np.outer(along_x, along_y).ravel()
    pairs = zip(weights / weights.sum(), shifted(image, offsets, "reflect"), strict=True)
    return sum(weight * neighbours for weight, neighbours in pairs)


def box_blur(image, kernel_size):
    return weighted_mean(image, *(np.ones(length) for length in np.broadcast_to(kernel_size, 2)))


def gaussian_blur(image, kernel_size, sigma=None):
    lengths = np.broadcast_to(kernel_size, 2)
    axes = zip(lengths, np.broadcast_to(sigma or 0.15 * lengths + 0.35, 2), strict=True)
    return weighted_mean(image, *(np.exp(-0.5 * (around(length) / sigma) ** 2) for length, sigma in axes))


def motion_blur(image, kernel_size, angle=0):
    points = np.outer(around(kernel_size), [np.cos(np.radians(angle)), -np.sin(np.radians(angle))])
    return sum(shifted(image, points.round().astype(int), "reflect")) / kernel_size


def color_matrix(image, matrix, offset=0):
    return (levels(image) @ np.transpose(matrix) + offset).clip(0, 255)


def color_twist(image, hue=0, saturation=1, contrast=1, brightness=1):
    y, i, q = np.moveaxis(levels(image) @ TO_YIQ.T, -1, 0)
    chroma = (i + 1j * q) * saturation * np.exp(-1j * np.radians(hue))
    turned = np.stack([y, chroma.real, chroma.imag], -1) @ np.linalg.inv(TO_YIQ).T
    return (brightness * (128 + contrast * (turned - 128))).clip(0, 255)


def exposure(image, stops):
    return (levels(image) * 2**stops).clip(0, 255)


def color_temperature(image, shift):
    return (levels(image) + np.array([shift, 0, -shift])).clip(0, 255)


def vignette(image, strength=0.5):
    return (levels(image) * (1 - strength * from_centre(image)[2][..., None])).clip(0, 255)


def towards(image, colour, share):
    return levels(image) + (levels(colour) - levels(image)) * share
