"""The ways to find what an operator should have given. Each takes a `Sample`.

For an operator that draws, the draw is first recovered from the transform, the soft label or a probe.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from PIL import Image

import branches
import candidates
import formulas
from branches import crop, op, parameters_of, resize
from compare import source_box
from formulas import AnyOf, levels, towards


@dataclass
class Sample:
    op: dict
    image: Image.Image
    picture: np.ndarray
    transform: np.ndarray
    # What the case's probe gave, with the same draws.
    probe: np.ndarray | None
    # Where rows are mixed: the batch's images, each of its own class, and this row's place and soft label.
    batch: list
    row: int
    shares: np.ndarray | None

    def box(self):
        return source_box({"image": self.picture, "image.transform": self.transform})

    def nearest(self, pictures):
        return min(pictures, key=lambda picture: np.abs(levels(picture) - self.picture).max())


def torchvision(sample):
    return branches.torchvision(sample.image, [sample.op])


def like(*chain):
    return lambda sample: branches.torchvision(sample.image, chain)


def formula(sample):
    return getattr(formulas, sample.op["op"])(sample.image, **parameters_of(sample.op))


def candidate(sample):
    pictures = getattr(candidates, sample.op["op"])(sample.image, **parameters_of(sample.op))
    return sample.nearest(np.frombuffer(bytes, np.uint8).reshape(sample.picture.shape) for bytes in pictures)


def gaussian_blur(sample):
    """torchvision refuses an image that one mirroring does not pad far enough."""
    fits = (np.array(sample.op["kernel_size"]) // 2 < sample.image.size).all()
    return torchvision(sample) if fits else formula(sample)


def but_for_ties(sample):
    """torchvision's `affine` or `rotate`, also with the result moved by a tie's width."""
    name, default = ("translate", [0, 0])
    if sample.op["op"] == "rotate":
        name, default = ("center", [side / 2 for side in sample.image.size])
    x, y = sample.op.get(name, default)
    nudged = (sample.op | {name: [x + right, y + down]} for right, down in formulas.NUDGES)
    return AnyOf(branches.torchvision(sample.image, [op]) for op in nudged)


def warped(sample):
    default = "nearest" if sample.op["op"] == "random_affine" else "bilinear"
    back, interpolation = np.linalg.inv(levels(sample.transform)), sample.op.get("interpolation", default)
    return formulas.projected(sample.image, back, interpolation, sample.op.get("fill", 0))


def framed(sample):
    left, top, right, bottom = sample.box()
    margin = max(0, -left, -top, right - sample.image.width, bottom - sample.image.height)
    border = {name: sample.op[name] for name in ("fill", "padding_mode") if name in sample.op}
    chain = [
        op("pad", padding=margin, **border),
        crop(top + margin, left + margin, bottom - top, right - left),
    ]
    return branches.torchvision(sample.image, chain)


def framed_and_resized(sample):
    return branches.torchvision(framed(sample), [resize(sample.op["size"], sample.op["interpolation"])])


def noise_added(sample):
    """The probe is the noise on a flat 128."""
    return (levels(sample.image) + sample.probe - 128).clip(0, 255)


def painted_over(sample):
    """The probe is the operator on a flat 128."""
    return np.where((sample.probe == 128).all(-1, keepdims=True), sample.image, sample.probe)


def among_neighbours(sample):
    """Each pixel is one of the image's within 8 pixels. test_distortions.py checks which."""
    padded = np.pad(np.array(sample.image), [(8, 8), (8, 8), (0, 0)], "edge")
    height, width, _ = sample.picture.shape
    return AnyOf(padded[y : y + height, x : x + width] for y in range(17) for x in range(17))


def whole_photons(sample):
    """The nearest levels that a count of photons has. test_filters.py checks the counts' distribution."""
    counts = np.arange(1 / sample.op["scale"] + 2)
    possible = 255 * (counts * sample.op["scale"]).clip(max=1) ** (1 / 2.2)
    return possible[np.abs(sample.picture[..., None] - possible).argmin(-1)]


def veiled(sample):
    """The probe is the operator in white on black, which shows each pixel's share."""
    return towards(sample.image, sample.op.get("color", 255), sample.probe / 255)


def blend(sample):
    return towards(sample.image, np.fliplr(sample.image), sample.op["weight"])


def mixup(sample):
    return sum(share * levels(image) for share, image in zip(sample.shares, sample.batch, strict=True))


def cutmix(sample):
    """The rectangle is where the picture changed, and must have the partner's share of the area."""
    expected, is_changed = np.array(sample.image), (sample.picture != sample.image).any(-1)
    if is_changed.any():
        partner = np.where(np.arange(len(sample.batch)) == sample.row, 0, sample.shares).argmax()
        rectangle = tuple(slice(places.min(), places.max() + 1) for places in is_changed.nonzero())
        expected[rectangle], is_changed[rectangle] = np.array(sample.batch[partner])[rectangle], True
    assert abs(is_changed.mean() + sample.shares[sample.row] - 1) < 1e-5
    return expected


def mosaic(sample):
    (width, height), (left, top) = sample.image.size, sample.transform[:2, 2].astype(int).tolist()
    size = sample.op["size"][::-1] if "size" in sample.op else (2 * width, 2 * height)

    def canvas(others):
        canvas = Image.new("RGB", size, tuple(sample.op["fill"]))
        for at, tile in enumerate([sample.image, *others]):
            canvas.paste(tile, (left + at % 2 * width, top + at // 2 * height))
        return canvas

    others = (image for row, image in enumerate(sample.batch) if row != sample.row)
    return sample.nearest(map(canvas, itertools.permutations(others)))
