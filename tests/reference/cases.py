"""The table: for every operator, parameters, a reference and the bound that docs/pixels.md states."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import formulas
import libraries
import references
from branches import HORIZONTAL_FLIP, VERTICAL_FLIP, center_crop, crop, op, paint, resize
from references import but_for_ties, candidate, formula, framed, framed_and_resized, like, torchvision, warped


@dataclass
class Case:
    op: dict
    reference: Callable
    # The greatest difference, in levels. Against a formula, rounding alone is 0.5.
    levels: float = 0
    # A flat level, and parameters to replace: the operator is also run on that, with the same draws.
    probe: tuple[int, dict] | None = None

    def chains(self, name):
        if not self.probe:
            return {name: [self.op]}
        level, changes = self.probe
        return {name: [self.op], f"{name}_probe": [paint(level), self.op | changes | {"draws": name}]}

    def expected(self, sample):
        reference = self.reference(sample)
        if not isinstance(reference, formulas.AnyOf):
            return reference
        options = np.stack([formulas.levels(option) for option in reference])
        nearest = np.abs(options - sample.picture).max(-1, keepdims=True).argmin(0, keepdims=True)
        return np.take_along_axis(options, nearest, 0)[0]


@dataclass
class ClipCase:
    op: dict
    # Every order in which the frames of a clip of three may come. Each must come in a hundred draws.
    orders: set


def each(name, parameter, values, reference, levels=0, **more):
    return [Case(op(name, **{parameter: value}, **more), reference, levels) for value in values]


def warps(name, reference, *variants):
    """Each variant with each filter."""
    return [
        Case(op(name, interpolation=interpolation, **variant), reference, levels)
        for variant in variants
        for interpolation, levels in [("nearest", 0), ("bilinear", 1), ("bicubic", 1)]
    ]


TEAL = [10, 140, 200]
MODES = ["constant", "edge", "reflect", "symmetric"]
RESIZES = [("nearest", 0), ("bilinear", 1)]
CORNERS = [[0, 0], [46, 0], [46, 32], [0, 32]]
PARTS = {"angle": -21.5, "translate": [3, -2], "scale": 1.3, "shear": [11, -7]}

GEOMETRY = [
    *(Case(resize(size, name), torchvision, levels) for size in ([19, 70], 5) for name, levels in RESIZES),
    Case(crop(-2, 1, 20, 290), torchvision),
    Case(center_crop([8, 13]), torchvision),
    *each("random_crop", "padding_mode", MODES, framed, size=[9, 14], padding=[3, 2], pad_if_needed=True),
    Case(op("random_crop", size=40, pad_if_needed=True, fill=TEAL), framed),
    *(
        Case(op("random_resized_crop", size=[15, 22], interpolation=name), framed_and_resized, levels)
        for name, levels in RESIZES
    ),
    Case(HORIZONTAL_FLIP, torchvision),
    Case(VERTICAL_FLIP, torchvision),
    *each("pad", "padding_mode", MODES, torchvision, padding=[1, 40, 9, 0]),
    *each("pad", "padding", [0, 2, [3, 1]], torchvision, fill=TEAL),
    Case(op("letterbox", size=[31, 40], fill=TEAL), formula, 1),
    Case(op("letterbox", size=40, upscale=False, interpolation="nearest"), formula),
    Case(op("letterbox", size=[50, 9], align="top_left", interpolation="nearest"), formula),
    *each("fit_bucket", "size", [[31, 40], [50, 9], 16], formula, 1),
    *each("random_zoom_out", "fill", [0, TEAL], framed, side_range=[1.2, 3]),
    *each("random_iou_crop", "sampler_options", [[0.0], [0.3, 0.5], [1.0]], framed),
    *warps(
        "rotate",
        torchvision,
        *({"angle": angle} for angle in (0, 31, 45, 90, 180, -133.7)),
        *({"angle": angle, "expand": True, "fill": TEAL} for angle in (17, 45, 270)),
        {"angle": 400, "center": [2, 5.5]},
        {"angle": 25, "center": [2, 5.5], "expand": True},
    ),
    Case(op("rotate", angle=30), torchvision),
    # A sine of one half puts some pixels' centres exactly on the border.
    *each("rotate", "interpolation", ["bilinear", "bicubic"], but_for_ties, 1, angle=30),
    *warps("affine", torchvision, PARTS, PARTS | {"center": [0, 3], "fill": TEAL}, {"translate": [4, -1]}),
    *warps("affine", but_for_ties, {"shear": 45}, {"scale": 0.4}, {"scale": 3, "translate": [0.5, 0]}),
    *warps("affine", formula, {"matrix": [[0.9, 0.31, -2], [-0.17, -1.1, 25]], "fill": TEAL}),
    Case(op("affine", matrix=[[1e-12, 0, 0.25], [0, 1, 0]], fill=TEAL), formula),
    *warps("random_affine", warped, {"degrees": 50, "translate": [0.2, 0.1], "scale": [0.7, 2], "shear": 9}),
    Case(op("random_affine", degrees=[20, 20], scale=[0.9, 0.9], shear=[5, 5, -8, -8]),
         like(op("affine", angle=20, scale=0.9, shear=[5, -8]))),
    *warps(
        "perspective",
        torchvision,
        {"startpoints": CORNERS, "endpoints": [[5.3, 2.1], [40.7, -3.2], [49.1, 30.3], [-2.2, 25.9]]},
        {"coefficients": [1.1031, 0.2017, -1.0713, -0.1043, 0.9071, 2.0319, 0.00213, 0.00471], "fill": TEAL},
        # The horizon crosses the picture.
        {"coefficients": [-0.7031, 0.2017, 1.0713, -0.5043, 0.9071, 0.2319, -0.05213, 0.00471]},
    ),
    *warps("random_perspective", warped, {"distortion_scale": 0.6, "fill": TEAL}),
    *warps("fisheye", formula, {}, {"strength": -0.5, "fill": TEAL}, {"strength": 0.95}),
    *warps("lens_correction", formula, {"k1": 0.3, "fill": TEAL}, {"k1": -0.4, "k2": 0.15, "zoom": 0.8}),
    *each("pixel_jitter", "radius", [0, 1, 3], formula),
    *each("pixelate", "block", [1, 2, 8, 500], formula, 1),
]  # fmt: skip

JITTER = op("color_jitter", brightness=[1.3] * 2, contrast=[0.6] * 2, saturation=[1.7] * 2, hue=[-0.1] * 2)

COLOUR = [
    *(
        case
        for name in ("brightness", "contrast", "saturation", "sharpness")
        for case in each(name, "factor", [0, 0.1, 0.73, 1, 1.9, 100], torchvision)
    ),
    *each("hue", "factor", [-0.5, -0.13, 0, 0.002, 0.25, 0.5], torchvision),
    Case(JITTER, candidate),
    Case(op("color_jitter"), like()),
    *each("color_twist", "hue", [0, 60, -200], formula, 0.51, saturation=1.3, contrast=0.8, brightness=1.1),
    Case(op("color_twist", hue=123, saturation=2.5, contrast=2.5, brightness=2.5), formula, 0.51),
    *each("color_matrix", "offset", [0, [-30, 4.5, 90]], formula, 0.51,
          matrix=[[0.39, 0.77, 0.19], [-1.2, 2, 0.1], [32, -32, 0.3]]),
    Case(op("grayscale"), torchvision),
    *each("gamma", "gamma", [0, 0.45, 1, 2.2, 100], torchvision),
    Case(op("gamma", gamma=0.8, gain=1.4), torchvision),
    *each("exposure", "stops", [-8, -0.8, 0, 1.3, 8], formula, 0.5),
    *each("color_temperature", "shift", [-255, -12.3, 40], formula, 0.5),
    *each("vignette", "strength", [-2, 0, 0.5, 2], formula, 0.6),
    *(Case(op(name), torchvision) for name in ("invert", "equalize", "autocontrast")),
    *each("posterize", "bits", range(1, 9), torchvision),
    Case(op("posterize", bits=0), like(op("brightness", factor=0))),
    *each("solarize", "threshold", [0, 99.5, 128, 255], torchvision),
    Case(op("solarize", threshold=256), like()),
]  # fmt: skip

GREY, SHARES = (128, {}), (0, {"color": 255})

EFFECTS = [
    *each("gaussian_blur", "kernel_size", [1, 3, [9, 1], [5, 23]], references.gaussian_blur, 1.1),
    *each("gaussian_blur", "sigma", [0.1, 2.0, [0.6, 3.0]], references.gaussian_blur, 1.1, kernel_size=13),
    *each("box_blur", "kernel_size", [1, 3, [7, 1], [3, 11], [255, 1]], formula, 1.1),
    *each("motion_blur", "angle", [0, 20, 45, 90, -110], formula, 0.6, kernel_size=9),
    Case(op("gaussian_noise", sigma=0.05, mean=0.02), references.noise_added, 0, GREY),
    Case(op("gaussian_noise", sigma=0), like()),
    Case(op("salt_and_pepper", amount=0.3), references.painted_over, 0, GREY),
    Case(op("salt_and_pepper", amount=0), like()),
    Case(op("fog", density=0.9, color=TEAL), references.veiled, 1, SHARES),
    Case(op("rain", amount=0.3, length=4, angle=-25, color=TEAL), references.veiled, 1, SHARES),
    Case(op("snow", amount=0.8, radius=2), references.veiled, 1, (0, {})),
    *(
        Case(op("random_erasing", value=value), references.painted_over, 0, GREY)
        for value in (TEAL, "random")
    ),
    Case(op("blend", weight=0.3) | {"from": ["input", "mirrored"]}, references.blend, 0.51),
]

STEPS = [op("solarize", threshold=100), op("rotate", angle=10), op("contrast", factor=1.6)]

POLICIES = [
    Case(op("one_of", ops=STEPS, weights=[1, 0, 3]), candidate),
    *each("sequence", "shuffle", [False, True], candidate, ops=STEPS),
    Case(op("rand_augment"), candidate),
    Case(op("rand_augment", num_ops=1, magnitude=30, fill=TEAL), candidate),
    Case(op("rand_augment", num_ops=1, magnitude=20, interpolation="bilinear"), candidate, 1),
    Case(op("trivial_augment", num_magnitude_bins=6), candidate),
    *each("auto_augment", "policy", ["imagenet", "cifar10", "svhn"], candidate),
]

OPENCV_PARTS = {"angle": 21.3, "scale": [0.71, 1.23], "shear": [9, -4], "translate": [3, -2], "fill": TEAL}
NOISE = {"value": [20, 60, 230], "sigma": [3, 9, 20], "count": 3}

# What the recipes of Albumentations and timm need.
OF_RECIPES = [
    # The filters that overshoot magnify the rounding between the two passes by up to 1.72.
    *(
        Case(resize(size, name, antialias=False), libraries.resize, levels)
        for size in ([19, 70], [5, 4])
        for name, levels in [*RESIZES, ("bicubic", 1.4), ("lanczos", 1.4)]
    ),
    Case(op("rescale", cover=[9, 14]), libraries.rescale, 1),
    Case(op("rescale", cover=30, within=[40, 50], factor=0.8, rounding="down"), libraries.rescale, 1),
    *each("resize_to_budget", "max_pixels", [200, 9000], libraries.resize_to_budget, 1,
          min_pixels=150, multiple_of=4),
    *each("pad_if_needed", "padding_mode", MODES, libraries.pad_if_needed, size=[9, 50]),
    *each("pad_if_needed", "align", ["top_left", "top_right", "bottom_left"], libraries.pad_if_needed,
          multiple_of=[8, 5]),
    Case(op("pad_if_needed", size=40, align="random", fill=TEAL), framed),
    *warps("warp_affine", libraries.warp_affine, *(OPENCV_PARTS | {"padding_mode": mode} for mode in MODES)),
    Case(op("warp_affine", translate=[2, -1], padding_mode="reflect"), libraries.warp_affine),
    Case(op("filter_boxes", min_size=8), like()),
    *each("shift_hsv", "hue", [0, 33.7, -100.2], libraries.shift_hsv, 1, saturation=-20.5, value=31.5),
    *each("scale_levels", "multiplier", [-1, 0.37, 1.6], libraries.scale_levels, offset=40.3),
    Case(op("equalize", method="opencv"), libraries.equalize, 1),
    *(
        Case(op("random_erasing", per_pixel=per_pixel, **NOISE), references.painted_over, 0, GREY)
        for per_pixel in (True, False)
    ),
    *each("some_of", "replace", [False, True], candidate, ops=STEPS, count=2, shuffle=True),
    Case(op("timm_rand_augment", num_ops=1, magnitude=7.13, chance=1, interpolation="bilinear"),
         libraries.timm_rand_augment, 1),
    *each("timm_change", "change", ["solarize_add", "posterize_original", "desaturate"],
          libraries.timm_change, magnitude=7),
]  # fmt: skip

RELIEF = [[-2, -1, 0.3], [-1, 1.1, 1], [0, 1, 2]]
EVEN_GRID = {"steps": 1, "limit": [0.13, 0.13], "normalized": False, "fill": TEAL}

FILTERS_AND_DISTORTIONS = [
    Case(op("clahe"), libraries.clahe),
    Case(op("clahe", clip_limit=20.5, tiles=[3, 1]), libraries.clahe),
    Case(op("clahe", clip_limit=0, tiles=[2, 5], per_band=True), libraries.clahe),
    *each("jpeg_compression", "quality", [1, 49, 100], libraries.jpeg_compression),
    Case(op("jpeg_compression", quality=75, bgr=True), libraries.jpeg_compression),
    *each("median_blur", "kernel_size", [1, 3, 11, 13], libraries.median_blur),
    *each("erode", "element", ["rectangle", "ellipse", "cross"], libraries.morphology, kernel_size=[7, 4]),
    *each("dilate", "kernel_size", [1, [2, 3], [5, 1], 9], libraries.morphology, element="ellipse"),
    Case(op("dilate", kernel_size=[1, 6]), libraries.morphology),
    Case(op("filter", weights=RELIEF, offset=20, amount=0.7), libraries.linear_filter, 0.501),
    Case(op("filter", weights=[[0.5, 0, -1, 0.2], [0.1, 1, 0, 0]], columns=4),
         libraries.linear_filter, 0.501),
    *each("shot_noise", "scale", [0.2, 0.01], references.whole_photons, 0.501),
    Case(op("channel_shuffle"), libraries.channel_shuffle),
    *(
        Case(op("coarse_dropout", holes=[3, 5], height=[0.1, 0.6], **paint), references.painted_over, 0, GREY)
        for paint in ({"value": TEAL}, {"value": "random"}, {"value": "random", "per_pixel": False})
    ),
    *each("rotate90", "turns", [-1, 0, 1, 2], libraries.rotate90),
    *each("rotate90", "turns", [0, 1, 2, 3], libraries.rotate90, transpose=1),
    Case(op("elastic", interpolation="nearest", padding_mode="edge"), references.among_neighbours),
    Case(op("elastic", alpha=0, interpolation="bicubic"), like()),
    *each("grid_distortion", "padding_mode", MODES, libraries.even_grid, 1,
          interpolation="bilinear", **EVEN_GRID),
    Case(op("grid_distortion", interpolation="bicubic", **EVEN_GRID), libraries.even_grid, 1),
    Case(op("mask_crop", size=1), framed),
    Case(op("aug_mix", severity=10, mixture_width=1, chain_depth=1, interpolation="nearest"),
         libraries.aug_mix, 0.51),
]  # fmt: skip

# These need a source with labels.
NEED_LABELS = ("random_iou_crop", "mask_crop")

# Each of these has a pipeline to itself, with batches of four.
MIXING = [
    Case(op("mixup", alpha=2), references.mixup, 0.51),
    Case(op("cutmix", alpha=2, per="sample"), references.cutmix),
    Case(op("mosaic", fill=TEAL), references.mosaic),
]

SWAP = """kernel void swap(global uchar4 *image, global uchar4 *result) {
    size_t at = get_global_id(1) * get_global_size(0) + get_global_id(0);
    result[at] = image[at].zyxw;
}"""
ON_DEVICES = [Case(op("kernel", name="swap", source=SWAP), lambda sample: np.array(sample.image)[..., ::-1])]

KEPT, REVERSED = (0, 1, 2), (2, 1, 0)

ON_CLIPS = [
    *(ClipCase(op("rearrange", order=order), {order}) for order in [KEPT, (1,), (2, 0), (2, 2, 0, 1, 2)]),
    ClipCase(op("rearrange", order=[1, 1, 0], p=0.5), {KEPT, (1, 1, 0)}),
    ClipCase(op("reverse_frames", p=1), {REVERSED}),
    ClipCase(op("reverse_frames", p=0.5), {KEPT, REVERSED}),
    ClipCase(op("reverse_frames", p=0), {KEPT}),
    ClipCase(op("shuffle_frames"), set(itertools.permutations(KEPT))),
    ClipCase(op("shuffle_frames", p=0), {KEPT}),
]

# The command has no Rust operators, so it must refuse this. tests/library/own_operators.rs runs some.
REFUSED = op("custom", name="negative")

ALONE = GEOMETRY + COLOUR + EFFECTS + POLICIES + OF_RECIPES + FILTERS_AND_DISTORTIONS
CASES = ALONE + MIXING + ON_DEVICES
