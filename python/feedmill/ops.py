"""One typed function for each operator. Each gives an entry for a pipeline's `ops`.

A parameter that is left out has the default of the pipeline file. `from` and `global` end in an underscore.
Where `[along x, along y]` could be read as a range, write `per_axis(x=..., y=...)`.
scripts/python_ops.py writes this module.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

from ._draws import Integer, Number, Op, Wiring, choice, make, normal, per_axis, uniform
from ._python_op import python

__all__ = [
    "Op",
    "affine",
    "auto_augment",
    "autocontrast",
    "blend",
    "box_blur",
    "brightness",
    "center_crop",
    "choice",
    "color_jitter",
    "color_matrix",
    "color_temperature",
    "color_twist",
    "contrast",
    "crop",
    "cutmix",
    "equalize",
    "exposure",
    "filter_boxes",
    "fisheye",
    "fit_bucket",
    "fog",
    "gamma",
    "gaussian_blur",
    "gaussian_noise",
    "grayscale",
    "horizontal_flip",
    "hue",
    "invert",
    "kernel",
    "lens_correction",
    "letterbox",
    "mixup",
    "mosaic",
    "motion_blur",
    "normal",
    "one_of",
    "pad",
    "pad_if_needed",
    "per_axis",
    "perspective",
    "pixel_jitter",
    "pixelate",
    "posterize",
    "python",
    "rain",
    "rand_augment",
    "random_affine",
    "random_crop",
    "random_erasing",
    "random_iou_crop",
    "random_perspective",
    "random_resized_crop",
    "random_zoom_out",
    "rearrange",
    "rescale",
    "resize",
    "resize_to_budget",
    "reverse_frames",
    "rotate",
    "salt_and_pepper",
    "saturation",
    "scale_levels",
    "sequence",
    "sharpness",
    "shift_hsv",
    "shuffle_frames",
    "snow",
    "solarize",
    "some_of",
    "timm_change",
    "timm_rand_augment",
    "trivial_augment",
    "uniform",
    "vertical_flip",
    "vignette",
    "warp_affine",
]


def resize(
    size: Integer | Sequence[Integer],
    *,
    max_size: Integer | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] | None = None,
    antialias: bool | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Scales the image.

    size: `[height, width]`, or one number for the shorter side, which keeps the aspect ratio.
    max_size: Caps the longer side where `size` is one number.
    interpolation: The filter. Default: "bilinear".
    antialias: Whether the filter is Pillow's, which widens as the image shrinks. Otherwise it is OpenCV's,
        also for masks. Default: true.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("resize", locals())


def rescale(
    *,
    cover: Integer | Sequence[Integer] | None = None,
    within: Integer | Sequence[Integer] | None = None,
    factor: Number | None = None,
    rounding: Literal["nearest", "down"] | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] | None = None,
    antialias: bool | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Scales both sides alike: to cover a size, to fit within one, or by a factor.

    cover: The result is the smallest that covers this `[height, width]`, or this square.
    within: The result is the largest that fits within this. It caps `cover`.
    factor: Scales that size, or else the image's own. Default: 1.0.
    rounding: How each side becomes a whole number. A half goes to the even one. Default: "nearest".
    interpolation: The filter. Default: "bilinear".
    antialias: Whether the filter is Pillow's, which widens as the image shrinks. Otherwise it is OpenCV's,
        also for masks. Default: true.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("rescale", locals())


def resize_to_budget(
    max_pixels: Integer,
    *,
    min_pixels: Integer | None = None,
    multiple_of: Integer | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] | None = None,
    antialias: bool | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Rounds each side to whole patches, and scales an image that then has too many or too few pixels, as
    Qwen2-VL does. Each side has at least one patch.

    max_pixels: The most pixels of the result.
    min_pixels: The fewest. Default: 1.
    multiple_of: The side of a patch. Default: 1.
    interpolation: The filter. Default: "bilinear".
    antialias: Whether the filter is Pillow's, which widens as the image shrinks. Otherwise it is OpenCV's,
        also for masks. Default: true.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("resize_to_budget", locals())


def crop(
    top: Integer,
    left: Integer,
    height: Integer,
    width: Integer,
    *,
    pad_if_needed: bool | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Cuts out a rectangle. What lies outside the image is black.

    top: The first row.
    left: The first column.
    height: The number of rows.
    width: The number of columns.
    pad_if_needed: Without it, an image that does not hold the whole rectangle fails. Default: true.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("crop", locals())


def center_crop(
    size: Integer | Sequence[Integer],
    *,
    rounding: Literal["nearest", "down"] | None = None,
    pad_if_needed: bool | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Cuts out the centre. A smaller image is padded with black.

    size: `[height, width]`, or one number for a square.
    rounding: How half of an odd margin is rounded: to the even number as in torchvision, or down as in
        Albumentations. Default: "nearest".
    pad_if_needed: Without it, an image that does not hold the whole rectangle fails. Default: true.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("center_crop", locals())


def random_crop(
    size: Integer | Sequence[Integer],
    *,
    padding: Integer | Sequence[Integer] | None = None,
    pad_if_needed: bool | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    padding_mode: Literal["constant", "edge", "reflect", "symmetric"] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Pads the image, and cuts out a rectangle at a random place.

    size: `[height, width]`, or one number for a square.
    padding: The pixels added: on all sides, `[left and right, top and bottom]`, or `[left, top, right,
        bottom]`. Default: 0.
    pad_if_needed: Pads an image that is smaller than `size`, which otherwise fails. Default: false.
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 0.
    padding_mode: `fill`, the outermost pixels, or the mirror image without or with those. Default:
        "constant".
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("random_crop", locals())


def random_resized_crop(
    size: Integer | Sequence[Integer],
    *,
    scale: Sequence[float] | None = None,
    ratio: Sequence[float] | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] | None = None,
    antialias: bool | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Cuts out a rectangle of random area and shape, and scales it to `size`.

    size: `[height, width]`, or one number for a square.
    scale: The range of the rectangle's area, as a share of the image's. Default: [0.08, 1.0].
    ratio: The range of its width over its height, drawn evenly on a log scale. Default: [0.75,
        1.3333333333333333].
    interpolation: The filter. Default: "bilinear".
    antialias: Whether the filter is Pillow's, which widens as the image shrinks. Otherwise it is OpenCV's,
        also for masks. Default: true.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("random_resized_crop", locals())


def horizontal_flip(
    p: Number,
    **wiring: Unpack[Wiring],
) -> Op:
    """Swaps left and right.

    p: The probability that a sample gets this operator.
    """
    return make("horizontal_flip", locals())


def vertical_flip(
    p: Number,
    **wiring: Unpack[Wiring],
) -> Op:
    """Swaps top and bottom.

    p: The probability that a sample gets this operator.
    """
    return make("vertical_flip", locals())


def pad(
    padding: Integer | Sequence[Integer],
    *,
    fill: Integer | Sequence[Integer] | None = None,
    padding_mode: Literal["constant", "edge", "reflect", "symmetric"] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Adds a border.

    padding: The pixels added: on all sides, `[left and right, top and bottom]`, or `[left, top, right,
        bottom]`.
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 0.
    padding_mode: `fill`, the outermost pixels, or the mirror image without or with those. Default:
        "constant".
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("pad", locals())


def pad_if_needed(
    *,
    size: Integer | Sequence[Integer] | None = None,
    multiple_of: Integer | Sequence[Integer] | None = None,
    align: Literal["center", "top_left", "top_right", "bottom_left", "bottom_right", "random"] | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    padding_mode: Literal["constant", "edge", "reflect", "symmetric"] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Pads each side that is shorter than `size`, and then up to a multiple.

    size: The least `[height, width]`, or one number for both.
    multiple_of: What `[height, width]` must divide by, or one number for both.
    align: Where the image lies. An odd pixel of padding goes to the right or the bottom. Default:
        "center".
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 0.
    padding_mode: `fill`, the outermost pixels, or the mirror image without or with those. Default:
        "constant".
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("pad_if_needed", locals())


def letterbox(
    size: Integer | Sequence[Integer],
    *,
    align: Literal["center", "top_left"] | None = None,
    upscale: bool | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] | None = None,
    antialias: bool | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Scales the image to the largest that fits `size`, with its sides rounded half up, and pads the rest.

    size: `[height, width]`, or one number for a square.
    align: Where the image lies. An odd pixel of padding goes to the right or the bottom. Default:
        "center".
    upscale: Whether a smaller image is enlarged. Default: true.
    interpolation: The filter. Default: "bilinear".
    antialias: Whether the filter is Pillow's, which widens as the image shrinks. Otherwise it is OpenCV's,
        also for masks. Default: true.
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("letterbox", locals())


def fit_bucket(
    *,
    random_crop: bool | None = None,
    size: Integer | Sequence[Integer] | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] | None = None,
    antialias: bool | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Scales the image to the smallest size that covers its batch's bucket, and crops it to that.

    random_crop: Whether the crop lies anywhere, and not in the centre. Default: false.
    size: The bucket in a pipeline that has no `buckets`.
    interpolation: The filter. Default: "bilinear".
    antialias: Whether the filter is Pillow's, which widens as the image shrinks. Otherwise it is OpenCV's,
        also for masks. Default: true.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("fit_bucket", locals())


def random_zoom_out(
    *,
    side_range: Sequence[float] | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Lays the image at a random place on a larger canvas of its own shape, as SSD does.

    side_range: The range of the canvas's side over the image's. Default: [1.0, 4.0].
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("random_zoom_out", locals())


def random_iou_crop(
    *,
    min_scale: Number | None = None,
    max_scale: Number | None = None,
    min_aspect_ratio: Number | None = None,
    max_aspect_ratio: Number | None = None,
    sampler_options: Sequence[Number] | None = None,
    trials: Integer | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Cuts out a random rectangle that overlaps a box well enough, as SSD does, and drops the boxes whose
    centres lie outside it. An image with no boxes, or for which 32 draws of an option find nothing, stays
    whole.

    min_scale: The least share of each side. Default: 0.3.
    max_scale: The greatest. Default: 1.0.
    min_aspect_ratio: The least width over height. Default: 0.5.
    max_aspect_ratio: The greatest. Default: 2.0.
    sampler_options: One is drawn as the least intersection over union with a box. 1 leaves the image
        whole. Default: [0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0].
    trials: The rectangles tried before another option is drawn. Default: 40.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("random_iou_crop", locals())


def filter_boxes(
    *,
    min_size: Number | Sequence[Number] | None = None,
    min_area: Number | None = None,
    min_visibility: Number | None = None,
    max_aspect_ratio: Number | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Drops the objects whose boxes are too small, too thin or too much cut off at this point. Pixels stay
    as they are. To judge only the result, use an output's `min_size` and `min_visibility`.

    min_size: The least `[height, width]`, or one number for both. Default: 0.
    min_area: In pixels. Default: 0.
    min_visibility: The least share of a box that the operators since the last `filter_boxes` must have
        left. Default: 0.
    max_aspect_ratio: The greatest ratio of the longer side to the shorter.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("filter_boxes", locals())


def rotate(
    angle: Number,
    *,
    interpolation: Literal["nearest", "bilinear", "bicubic"] | None = None,
    expand: bool | None = None,
    center: Sequence[Number] | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Turns the image counter-clockwise.

    angle: In degrees.
    interpolation: The filter. None antialiases. Default: "nearest".
    expand: Makes the result large enough for the whole image, turned about its centre. Default: false.
    center: The point `[x, y]` that stays in place, from the top left corner. By default it is the image's
        centre.
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("rotate", locals())


def affine(
    *,
    angle: Number | None = None,
    translate: Sequence[Number] | None = None,
    scale: Number | None = None,
    shear: Number | Sequence[Number] | None = None,
    center: Sequence[Number] | None = None,
    matrix: Sequence[Number] | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic"] | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Shears, turns, scales and moves the image, or maps it by a matrix.

    angle: In degrees, clockwise.
    translate: `[x, y]`, in pixels.
    scale: The factor of both sides.
    shear: In degrees: along x, or `[along x, along y]`.
    center: The point `[x, y]` that stays in place, from the top left corner. By default it is the image's
        centre.
    matrix: In place of all those, `[[a, b, c], [d, e, f]]`, which takes (x, y) to (ax + by + c, dx + ey +
        f). Pixel (0, 0) spans 0 to 1.
    interpolation: The filter. None antialiases. Default: "nearest".
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("affine", locals())


def random_affine(
    degrees: Number | Sequence[Number],
    *,
    translate: Sequence[Number] | None = None,
    scale: Sequence[float] | None = None,
    shear: Number | Sequence[Number] | None = None,
    center: Sequence[Number] | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic"] | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """An `affine` whose parts are drawn evenly from ranges.

    degrees: The range of the angle, or one number for as far to either side.
    translate: The greatest shift, as shares of `[width, height]`. Default: [0, 0].
    scale: The range of the scale. Default: [1, 1].
    shear: As `degrees`, along x; or the ranges along x and along y. Default: 0.
    center: The point `[x, y]` that stays in place, from the top left corner. By default it is the image's
        centre.
    interpolation: The filter. None antialiases. Default: "nearest".
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("random_affine", locals())


def warp_affine(
    *,
    angle: Number | None = None,
    scale: Number | Sequence[Number] | None = None,
    shear: Sequence[Number] | None = None,
    translate: Sequence[Integer] | None = None,
    translate_share: Sequence[Number] | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic"] | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    padding_mode: Literal["constant", "edge", "reflect", "symmetric"] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Scales, turns, shears and moves the image about its centre, as Albumentations does with OpenCV. The
    filter blends the image's edge with the padding. Masks are padded as the image is, but boxes are not
    mirrored.

    angle: In degrees, counter-clockwise. Default: 0.
    scale: One factor, or `[along x, along y]`. Default: 1.
    shear: In degrees, `[along x, along y]`. Default: [0, 0].
    translate: `[x, y]`, in pixels. Default: [0, 0].
    translate_share: A further move, as shares of `[width, height]`. It is cut to whole pixels. Default:
        [0, 0].
    interpolation: The filter. None antialiases. Default: "bilinear".
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 0.
    padding_mode: `fill`, the outermost pixels, or the mirror image without or with those. Default:
        "constant".
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("warp_affine", locals())


def perspective(
    *,
    startpoints: Sequence[Number] | None = None,
    endpoints: Sequence[Number] | None = None,
    coefficients: Sequence[Number] | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic"] | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Maps the image so that four points land on four others.

    startpoints: Four points `[x, y]` in the image.
    endpoints: Their places in the result.
    coefficients: In place of both, a to h: (x, y) of the result shows (ax + by + c, dx + ey + f) / (gx +
        hy + 1).
    interpolation: The filter. None antialiases. Default: "bilinear".
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("perspective", locals())


def random_perspective(
    *,
    distortion_scale: Number | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic"] | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Moves each corner inwards by a random distance. An image whose corners fall in a line stays as it
    is.

    distortion_scale: The greatest distance, as a share of half the side. Default: 0.5.
    interpolation: The filter. None antialiases. Default: "bilinear".
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("random_perspective", locals())


def fisheye(
    *,
    strength: Number | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic"] | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Bulges the middle. A point at distance r from the centre shows the one at r (1 - strength + strength
    r²), where the corners are at 1.

    strength: Below 0 it pinches the middle. Default: 0.5.
    interpolation: The filter. None antialiases. Default: "bilinear".
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("fisheye", locals())


def lens_correction(
    k1: Number,
    *,
    k2: Number | None = None,
    zoom: Number | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic"] | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Undoes a lens's radial distortion. A point at distance r from the centre shows the one at r (1 + k1
    r² + k2 r⁴) / zoom, where the corners are at 1.

    k1: Below 0 it undoes a barrel, and above 0 a pincushion.
    k2: The next term. Default: 0.0.
    zoom: Enlarges the result. Default: 1.0.
    interpolation: The filter. None antialiases. Default: "bilinear".
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("lens_correction", locals())


def pixel_jitter(
    *,
    radius: Integer | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Gives each pixel the colour of a random neighbour. Masks follow; boxes and keypoints stay.

    radius: The greatest distance on each axis. It stops at the edge. Default: 1.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("pixel_jitter", locals())


def pixelate(
    *,
    block: Integer | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Shrinks the image with `bilinear`, and enlarges it again with `nearest`. Labels stay as they are.

    block: Each side is divided by this, and rounded up. Default: 8.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("pixelate", locals())


def brightness(
    factor: Number,
    *,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Scales each level.

    factor: 1 changes nothing.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("brightness", locals())


def contrast(
    factor: Number,
    *,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Scales each level's distance from the image's mean grey.

    factor: 1 changes nothing.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("contrast", locals())


def saturation(
    factor: Number,
    *,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Scales each level's distance from its pixel's grey.

    factor: 1 changes nothing.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("saturation", locals())


def hue(
    factor: Number,
    *,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Turns the hue, by way of 8-bit HSV.

    factor: The share of a full turn.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("hue", locals())


def shift_hsv(
    *,
    hue: Number | None = None,
    saturation: Number | None = None,
    value: Number | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Adds to the hue, the saturation and the value in OpenCV's 8-bit HSV, as Albumentations does. Grey
    stays grey.

    hue: A full turn is 180. It is rounded down. Default: 0.
    saturation: In levels, without its fraction. Default: 0.
    value: The same. Default: 0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("shift_hsv", locals())


def color_jitter(
    *,
    brightness: Number | Sequence[Number] | None = None,
    contrast: Number | Sequence[Number] | None = None,
    saturation: Number | Sequence[Number] | None = None,
    hue: Number | Sequence[Number] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Changes brightness, contrast, saturation and hue by evenly drawn factors, in a random order.

    brightness: The factor's range, or its greatest distance from 1. Default: 0.
    contrast: The same. Default: 0.
    saturation: The same. Default: 0.
    hue: The factor's range, or its greatest distance from 0. Default: 0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("color_jitter", locals())


def color_twist(
    *,
    hue: Number | None = None,
    saturation: Number | None = None,
    contrast: Number | None = None,
    brightness: Number | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """DALI's four colour changes as one matrix. Hue and saturation turn and scale I and Q of YIQ, and a
    level v then becomes brightness (128 + contrast (v - 128)).

    hue: In degrees. Default: 0.0.
    saturation: A factor. Default: 1.0.
    contrast: A factor. Default: 1.0.
    brightness: A factor. Default: 1.0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("color_twist", locals())


def color_matrix(
    matrix: Sequence[Number],
    *,
    offset: Number | Sequence[Number] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Makes each channel a weighted sum of all three, plus an offset.

    matrix: A row each for red, green and blue.
    offset: In levels: for all channels, or for each. Default: 0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("color_matrix", locals())


def grayscale(
    *,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Gives all three channels the pixel's grey, by the weights of ITU-R BT.601.

    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("grayscale", locals())


def gamma(
    gamma: Number,
    *,
    gain: Number | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Raises each level, as a share of 255, to a power.

    gamma: Above 1 it darkens.
    gain: Scales the result. Default: 1.0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("gamma", locals())


def exposure(
    stops: Number,
    *,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Multiplies each level by 2 to the power of `stops`.

    stops: 0 changes nothing.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("exposure", locals())


def scale_levels(
    *,
    multiplier: Number | None = None,
    offset: Number | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Multiplies each level, adds an offset, and rounds down.

    multiplier: For all channels. Default: 1.0.
    offset: In levels. Default: 0.0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("scale_levels", locals())


def color_temperature(
    shift: Number,
    *,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Adds `shift` to red, and takes it from blue.

    shift: In levels. Above 0 it warms.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("color_temperature", locals())


def vignette(
    *,
    strength: Number | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Multiplies each level by 1 - strength r², where r is the distance from the centre and the corners
    are at 1.

    strength: Below 0 it brightens the corners. Default: 0.5.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("vignette", locals())


def invert(
    *,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Takes each level from 255.

    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("invert", locals())


def posterize(
    bits: Integer,
    *,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Keeps the upper bits of each level.

    bits: How many.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("posterize", locals())


def solarize(
    threshold: Number,
    *,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Inverts the levels from a threshold on.

    threshold: A level, not a share.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("solarize", locals())


def equalize(
    *,
    method: Literal["pillow", "opencv"] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Spreads each channel's levels so that its histogram is even.

    method: Whose table it is. OpenCV's counts each level's own pixels too. Default: "pillow".
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("equalize", locals())


def autocontrast(
    *,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Stretches each channel so that its levels run from 0 to 255.

    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("autocontrast", locals())


def sharpness(
    factor: Number,
    *,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Scales each level's distance from a slightly blurred image. The outermost pixels stay.

    factor: 1 changes nothing.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("sharpness", locals())


def gaussian_blur(
    kernel_size: Integer | Sequence[Integer],
    *,
    sigma: Number | Sequence[Number] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Blurs with a Gaussian. As in all blurs, the image's mirror image lies beyond its edge.

    kernel_size: One length, or `[along x, along y]`, as in torchvision.
    sigma: One standard deviation, or `[along x, along y]`; a range is `{ uniform = [low, high] }`. By
        default it is 0.15 `kernel_size` + 0.35.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("gaussian_blur", locals())


def box_blur(
    kernel_size: Integer | Sequence[Integer],
    *,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Takes the mean of a rectangle around each pixel.

    kernel_size: One length, or `[along x, along y]`, as in torchvision.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("box_blur", locals())


def motion_blur(
    kernel_size: Integer,
    *,
    angle: Number | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Takes the mean of the pixels nearest to points on a line through each pixel, one pixel apart.

    kernel_size: The number of points.
    angle: The line's direction, in degrees counter-clockwise from the horizontal. Default: 0.0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("motion_blur", locals())


def gaussian_noise(
    *,
    mean: Number | None = None,
    sigma: Number | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Adds its own noise to each level, and clips. The noise is a smoothed sum of 32 coins, which is
    normal to within 0.3% in any quantile's probability.

    mean: As a share of 255. Default: 0.0.
    sigma: The standard deviation, as a share of 255. Default: 0.1.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("gaussian_noise", locals())


def salt_and_pepper(
    *,
    amount: Number | None = None,
    salt: Number | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Makes random pixels white or black.

    amount: The chance that a pixel is replaced. Default: 0.05.
    salt: The chance that it is then white. Default: 0.5.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("salt_and_pepper", locals())


def fog(
    *,
    density: Number | None = None,
    scale: Number | None = None,
    color: Integer | Sequence[Integer] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Moves each pixel towards a colour, by a share that drifts smoothly between a quarter of `density`
    and all of it.

    density: The share where the fog is thickest. Default: 0.6.
    scale: The size of a cloud, as a share of the longer side. Default: 0.3.
    color: A grey, or `[red, green, blue]`. Default: 230.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("fog", locals())


def rain(
    *,
    amount: Number | None = None,
    length: Integer | None = None,
    angle: Number | None = None,
    opacity: Number | None = None,
    color: Integer | Sequence[Integer] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Draws parallel streaks, one pixel wide.

    amount: The share of the pixels that streaks cover. Default: 0.05.
    length: The rows of a streak. Default: 12.
    angle: In degrees from the vertical. Above 0 the rain falls to the right. Default: 0.0.
    opacity: How far a streak moves a pixel towards its colour. Default: 0.6.
    color: A grey, or `[red, green, blue]`. Default: 210.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("rain", locals())


def snow(
    *,
    amount: Number | None = None,
    radius: Integer | None = None,
    opacity: Number | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Draws round white flakes that fade towards their rims, at most one in each square of four radii.

    amount: The chance that a square has a flake. Default: 0.3.
    radius: Of the largest flakes, in pixels. The smallest have half of it. Default: 3.
    opacity: How far a flake's middle moves a pixel towards white. Default: 0.9.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("snow", locals())


def random_erasing(
    *,
    scale: Sequence[float] | None = None,
    ratio: Sequence[float] | None = None,
    value: Integer | Sequence[Integer] | Literal["random"] | None = None,
    sigma: Number | Sequence[Number] | None = None,
    per_pixel: bool | None = None,
    count: Integer | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Paints over a rectangle of random area and shape, if one of ten tries fits. Labels stay as they are.

    scale: The range of its area, as a share of the image's. Default: [0.02, 0.33].
    ratio: The range of its height over its width, drawn evenly on a log scale. Default: [0.3, 3.3].
    value: Its colour in levels, before any normalisation, or even noise. Default: 0.
    sigma: Adds normal noise with this standard deviation to `value`, in levels, and clips it.
    per_pixel: Whether each pixel draws that noise. Otherwise each rectangle draws one colour. Default:
        true.
    count: The number of rectangles. It divides each one's area. Default: 1.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("random_erasing", locals())


def blend(
    *,
    weight: Number | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Takes the weighted mean of two branches of one size, given as `from = [first, second]`. A sample
    that does not get it keeps the first.

    weight: The share of the second. Default: 0.5.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("blend", locals())


def mixup(
    *,
    alpha: Number | None = None,
    num_classes: Integer | None = None,
    label_smoothing: Number | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Blends each row with another, which gets the share 1 - λ, and adds `label.soft`. It draws once for
    each batch unless `per = "sample"`.

    alpha: Both parameters of the beta distribution that λ is drawn from. Default: 1.0.
    num_classes: The width of `label.soft`. By default it is the number of the source's classes.
    label_smoothing: The share of `label.soft` that is spread evenly over all classes, also in rows that
        are not mixed. The greatest in a pipeline counts. Default: 0.0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("mixup", locals())


def cutmix(
    *,
    alpha: Number | None = None,
    odd_sides: bool | None = None,
    num_classes: Integer | None = None,
    label_smoothing: Number | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Takes a rectangle of up to 1 - λ of the area from another row, and adds `label.soft` by the true
    areas. It draws once for each batch unless `per = "sample"`.

    alpha: Both parameters of the beta distribution that λ is drawn from. Default: 1.0.
    odd_sides: Whether the rectangle's sides may be odd, as in timm. Otherwise they are cut to even ones,
        as in torchvision. Default: false.
    num_classes: The width of `label.soft`. By default it is the number of the source's classes.
    label_smoothing: The share of `label.soft` that is spread evenly over all classes, also in rows that
        are not mixed. The greatest in a pipeline counts. Default: 0.0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("cutmix", locals())


def mosaic(
    *,
    size: Integer | Sequence[Integer] | None = None,
    center: Sequence[float] | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    num_classes: Integer | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Lays each row and three others on a canvas, so that their corners meet at a random point, as YOLO
    does. The row's own image is at the top left. It keeps the objects of all four, and adds `label.soft`
    by their areas.

    size: The canvas, as `[height, width]` or one number. By default it has twice the images' sides. With
        it, they may differ in size.
    center: The range of the point, as a share of each side. Default: [0.25, 0.75].
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 0.
    num_classes: The width of `label.soft`. By default it is the number of the source's classes.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("mosaic", locals())


def rearrange(
    order: Sequence[Integer],
    *,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Picks the frames of a clip in any order. The result may be shorter or longer, and may repeat frames.

    order: For each frame of the result, the index of its frame in the input.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("rearrange", locals())


def reverse_frames(
    p: Number,
    **wiring: Unpack[Wiring],
) -> Op:
    """Plays a clip backwards.

    p: The probability that a sample gets this operator.
    """
    return make("reverse_frames", locals())


def shuffle_frames(
    *,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Puts the frames of a clip in a random order.

    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("shuffle_frames", locals())


def one_of(
    ops: Sequence[Op],
    *,
    weights: Sequence[Number] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Runs one of several operators.

    ops: Each takes and gives one image, and keeps its own `p`.
    weights: One for each operator. By default all are equally likely.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("one_of", locals())


def sequence(
    ops: Sequence[Op],
    *,
    shuffle: bool | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Runs several operators one after another, under one `p`.

    ops: Each takes and gives one image, and keeps its own `p`.
    shuffle: Runs them in a random order. Default: false.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("sequence", locals())


def some_of(
    ops: Sequence[Op],
    count: Integer,
    *,
    weights: Sequence[Number] | None = None,
    replace: bool | None = None,
    shuffle: bool | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Draws several operators, and runs them one after another.

    ops: Each takes and gives one image, and keeps its own `p`.
    count: How many. Without `replace` it stops when none is left.
    weights: One for each operator. By default all are equally likely.
    replace: Whether an operator can be drawn again. It then makes fresh draws. Default: false.
    shuffle: Runs them as drawn, and not in the list's order. Default: false.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("some_of", locals())


def rand_augment(
    *,
    num_ops: Integer | None = None,
    magnitude: Integer | None = None,
    num_magnitude_bins: Integer | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic"] | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """RandAugment: several changes of one strength, each drawn from 14.

    num_ops: The number of changes. Default: 2.
    magnitude: Their strength, as a bin from 0. A draw stops at the last bin. Default: 9.
    num_magnitude_bins: The strengths from none to the greatest. Default: 31.
    interpolation: The filter. None antialiases. Default: "nearest".
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("rand_augment", locals())


def trivial_augment(
    *,
    num_magnitude_bins: Integer | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic"] | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """TrivialAugment with the wide ranges: one of RandAugment's changes, at a random strength.

    num_magnitude_bins: The strengths from none to the greatest. Default: 31.
    interpolation: The filter. None antialiases. Default: "nearest".
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("trivial_augment", locals())


def auto_augment(
    *,
    policy: Literal["imagenet", "cifar10", "svhn"] | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic"] | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """AutoAugment: one of 25 learned pairs of changes, each with its own chance and strength.

    policy: The data that the pairs were learned on. Default: "imagenet".
    interpolation: The filter. None antialiases. Default: "nearest".
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("auto_augment", locals())


def timm_rand_augment(
    *,
    num_ops: Integer | None = None,
    chance: Number | None = None,
    magnitude: Number | None = None,
    magnitude_std: Number | None = None,
    magnitude_max: Number | None = None,
    increasing: bool | None = None,
    translate: Number | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic"] | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """RandAugment as timm has it: several changes, each drawn from 15. `rand-m9-mstd0.5-inc1` is
    `magnitude = 9`, `magnitude_std = 0.5` and `increasing = true`.

    num_ops: The number of changes that are drawn. Default: 2.
    chance: The probability that a drawn change is made. Default: 0.5.
    magnitude: The strength. Default: 10.
    magnitude_std: The standard deviation of the normal noise that each change adds to the strength.
        Default: 0.
    magnitude_max: The strength is clamped from 0 to this. Default: 10.
    increasing: Makes posterizing, solarizing and the four enhancements stronger as the magnitude grows, as
        `inc1` does. Default: false.
    translate: The move at a strength of 10, as a share of the side. Default: 0.45.
    interpolation: The filter. By default each change draws `bilinear` or `bicubic`.
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 128.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("timm_rand_augment", locals())


def timm_change(
    change: Literal[
        "auto_contrast",
        "equalize",
        "invert",
        "rotate",
        "posterize",
        "solarize",
        "solarize_add",
        "color",
        "contrast",
        "brightness",
        "sharpness",
        "shear_x",
        "shear_y",
        "translate_x_rel",
        "translate_y_rel",
        "posterize_original",
        "desaturate",
    ],
    *,
    magnitude: Number | None = None,
    magnitude_std: Number | None = None,
    magnitude_max: Number | None = None,
    increasing: bool | None = None,
    translate: Number | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic"] | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """One change of timm's policies, from which `one_of`, `some_of` and `sequence` build any of them. A
    change that has a direction draws it.

    change: Named as in timm.
    magnitude: The strength. Default: 10.
    magnitude_std: The standard deviation of the normal noise that each change adds to the strength.
        Default: 0.
    magnitude_max: The strength is clamped from 0 to this. Default: 10.
    increasing: Makes posterizing, solarizing and the four enhancements stronger as the magnitude grows, as
        `inc1` does. Default: false.
    translate: The move at a strength of 10, as a share of the side. Default: 0.45.
    interpolation: The filter. By default each change draws `bilinear` or `bicubic`.
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 128.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("timm_change", locals())


def kernel(
    name: str,
    *,
    source: str | None = None,
    file: str | None = None,
    search: Sequence[str] | None = None,
    options: str | None = None,
    results: Mapping[str, Any] | None = None,
    scalars: Mapping[str, Any] | None = None,
    global_: Sequence[int | str] | None = None,
    local: Sequence[int | str] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Runs your own OpenCL kernel, on a device only.

    name: The kernel's name.
    source: The program, in OpenCL C.
    file: In its place, a `.cl` or `.spv` file. By default it is named as the kernel is.
    search: Where that file may be. By default it is beside the pipeline file.
    options: Further build options.
    results: The form of each, in order. By default there is one, like the first input.
    scalars: Each may be a draw.
    global_: The work items. By default there is one for each pixel or element of the first result.
    local: The items of a work-group. `global` is rounded up to whole groups.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("kernel", locals())
