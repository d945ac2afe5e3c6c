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
    "aug_mix",
    "auto_augment",
    "autocontrast",
    "blend",
    "box_blur",
    "brightness",
    "center_crop",
    "channel_shuffle",
    "choice",
    "clahe",
    "coarse_dropout",
    "color_jitter",
    "color_matrix",
    "color_temperature",
    "color_twist",
    "contrast",
    "crop",
    "cutmix",
    "dilate",
    "elastic",
    "equalize",
    "erode",
    "exposure",
    "filter",
    "filter_boxes",
    "fisheye",
    "fit_bucket",
    "fog",
    "gamma",
    "gaussian_blur",
    "gaussian_noise",
    "grayscale",
    "grid_distortion",
    "horizontal_flip",
    "hue",
    "invert",
    "jpeg_compression",
    "kernel",
    "lens_correction",
    "letterbox",
    "mask_crop",
    "median_blur",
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
    "rotate90",
    "salt_and_pepper",
    "saturation",
    "scale_levels",
    "sequence",
    "sharpness",
    "shift_hsv",
    "shot_noise",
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


def mask_crop(
    size: Integer | Sequence[Integer],
    *,
    ignore: Sequence[Integer] | None = None,
    centered: bool | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Draws one of the pixels at which the mask has an object, and cuts out a rectangle around it, moved
    to lie within the image. Without such a pixel the rectangle lies anywhere.

    size: `[height, width]`, or one number for a square.
    ignore: The classes that are no objects, beside the background.
    centered: Whether the pixel is the rectangle's centre. Otherwise it has a random place within it.
        Default: true.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("mask_crop", locals())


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


def rotate90(
    *,
    turns: Integer | None = None,
    transpose: Number | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Turns the image counter-clockwise by right angles, exactly. An odd number of turns swaps height and
    width.

    turns: By default it is drawn evenly from 0 to 3.
    transpose: The chance that rows and columns are swapped first. With 0.5, all eight symmetries of a
        square are drawn. Default: 0.0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("rotate90", locals())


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


def elastic(
    *,
    alpha: Number | Sequence[Number] | None = None,
    sigma: Number | None = None,
    normal: bool | None = None,
    diagonal: bool | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic"] | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    padding_mode: Literal["constant", "edge", "reflect", "symmetric"] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Moves each pixel by smooth noise, which has the spread and the smoothness of white noise under a
    Gaussian blur. The moves' standard deviation is 0.081 `alpha` / `sigma` pixels. Filters and padding are
    those of `warp_affine`.

    alpha: The width of the white noise's range in pixels, as in torchvision: one number, or `[along x,
        along y]`. Default: 50.0.
    sigma: The blur's standard deviation, in pixels. Default: 5.0.
    normal: Gives the moves the lesser spread of normal noise that is scaled to just fit that range, as in
        Albumentations. Otherwise the noise is even. Default: false.
    diagonal: Whether x and y take the same noise. Default: false.
    interpolation: The filter. None antialiases. Default: "bilinear".
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 0.
    padding_mode: `fill`, the outermost pixels, or the mirror image without or with those. Default:
        "constant".
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("elastic", locals())


def grid_distortion(
    *,
    steps: Integer | None = None,
    limit: Sequence[float] | None = None,
    normalized: bool | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic"] | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    padding_mode: Literal["constant", "edge", "reflect", "symmetric"] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Cuts the image into columns and rows, and stretches or squeezes each by its own factor, as
    Albumentations does. Filters and padding are those of `warp_affine`.

    steps: The number of columns and of rows, beside any remainder. Default: 5.
    limit: Each shows its own length of the image, times 1 plus a draw from this range. Default: [-0.3,
        0.3].
    normalized: Whether those lengths are scaled so that they add up to the image's. Default: true.
    interpolation: The filter. None antialiases. Default: "bilinear".
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 0.
    padding_mode: `fill`, the outermost pixels, or the mirror image without or with those. Default:
        "constant".
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("grid_distortion", locals())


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
    """Turns the hue, by way of HSV with the picture's depth.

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


def channel_shuffle(
    *,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Puts the bands in a random order, which may be the one that they have. Alpha stays last.

    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("channel_shuffle", locals())


def gamma(
    gamma: Number,
    *,
    gain: Number | None = None,
    method: Literal["torchvision", "albumentations"] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Raises each level, as a share of white, to a power.

    gamma: Above 1 it darkens.
    gain: Scales the result. Default: 1.0.
    method: Whose table 8-bit RGB gets. Both round down, but torchvision's scales by 255.999 first.
        Default: "torchvision".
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
    """Multiplies each level, and adds an offset. 8-bit RGB is then rounded down.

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
    """Takes each level from white.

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

    method: Whose table it is. OpenCV's counts each level's own pixels too. Other pictures than 8-bit RGB
        get that one. Default: "pillow".
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("equalize", locals())


def clahe(
    *,
    clip_limit: Number | None = None,
    tiles: Integer | Sequence[Integer] | None = None,
    per_band: bool | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Contrast-limited adaptive histogram equalization, as in OpenCV, with a bin for each whole number of
    up to 16 bits. A band of floats or of wider numbers gets 65,536 bins over its own range.

    clip_limit: The most that a bin counts, as a multiple of an even histogram's. 0 is no limit. Default:
        4.0.
    tiles: `[rows, columns]`, or one number for both. Default: 8.
    per_band: Equalizes red, green and blue apart, as other bands always are. Otherwise RGB is clipped to
        black and white, and only its lightness in Lab is equalized. Default: false.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("clahe", locals())


def autocontrast(
    *,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Stretches each channel so that its levels run from 0 to white.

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
    """Blurs with a Gaussian. As in the box and the motion blur, the image's mirror image lies beyond its
    edge.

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


def median_blur(
    kernel_size: Integer,
    *,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Takes the median of a square around each pixel, in each band. The outermost pixels go on beyond the
    edge.

    kernel_size: The square's side.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("median_blur", locals())


def erode(
    kernel_size: Integer | Sequence[Integer],
    *,
    element: Literal["rectangle", "ellipse", "cross"] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Takes the lowest of each pixel's neighbours, in each band. Labels stay as they are.

    kernel_size: One length, or `[along x, along y]`. An even one reaches further to the left or the top.
    element: The shape of the neighbourhood, as OpenCV draws it. Default: "rectangle".
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("erode", locals())


def dilate(
    kernel_size: Integer | Sequence[Integer],
    *,
    element: Literal["rectangle", "ellipse", "cross"] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Takes the highest of each pixel's neighbours, in each band. Labels stay as they are.

    kernel_size: One length, or `[along x, along y]`. An even one reaches further to the left or the top.
    element: The shape of the neighbourhood, as OpenCV draws it. Default: "rectangle".
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("dilate", locals())


def filter(
    weights: Sequence[Number],
    *,
    columns: Integer | None = None,
    offset: Number | None = None,
    amount: Number | None = None,
    varied_weights: Sequence[Number] | None = None,
    variation: Number | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Lays weights over each pixel's neighbours and adds the products, as OpenCV's `filter2D` does. The
    weights are neither mirrored nor normalised. The image's mirror image lies beyond its edge, and alpha
    stays.

    weights: Row after row. An even side reaches further to the left or the top.
    columns: The weights in a row. Without it they form a square.
    offset: Is added to each sum, in levels. Default: 0.0.
    amount: The share of the result. The rest is the image as it was. Default: 1.0.
    varied_weights: Are multiplied by `variation`, and added to `weights`.
    variation: With a draw here, one number changes several weights. Default: 1.0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("filter", locals())


def jpeg_compression(
    quality: Integer,
    *,
    bgr: bool | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Gives the pixels that libjpeg would, after saving the image with halved chroma and reading it again.

    quality: libjpeg's. A range is `{ uniform = [low, high] }`.
    bgr: Codes red as blue and blue as red, as Albumentations does by giving RGB to OpenCV. Default: false.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("jpeg_compression", locals())


def gaussian_noise(
    *,
    mean: Number | None = None,
    sigma: Number | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Adds its own noise to each level, and clips. The noise is a smoothed sum of 32 coins, which is
    normal to within 0.3% in any quantile's probability.

    mean: As a share of white. Default: 0.0.
    sigma: The standard deviation, as a share of white. Default: 0.1.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("gaussian_noise", locals())


def shot_noise(
    scale: Number,
    *,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Replaces each level with a Poisson draw of photons. Its light is its share of white to the power of
    2.2.

    scale: The light of one photon, where white is 1. More is noisier.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("shot_noise", locals())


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
    clip: bool | None = None,
    count: Integer | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Paints over a rectangle of random area and shape, if one of ten tries fits. Labels stay as they are.

    scale: The range of its area, as a share of the image's. Default: [0.02, 0.33].
    ratio: The range of its height over its width, drawn evenly on a log scale. Default: [0.3, 3.3].
    value: Its colour in levels, before any normalisation, or even noise. Default: 0.
    sigma: Adds normal noise with this standard deviation to `value`, in levels.
    per_pixel: Whether each pixel draws that noise. Otherwise each rectangle draws one colour. Default:
        true.
    clip: Whether that noise stays within black and white. Otherwise the picture is held in floats from
        here on. Default: true.
    count: The number of rectangles. It divides each one's area. Default: 1.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("random_erasing", locals())


def coarse_dropout(
    *,
    holes: Sequence[float] | None = None,
    height: Sequence[float] | None = None,
    width: Sequence[float] | None = None,
    in_pixels: bool | None = None,
    value: Integer | Sequence[Integer] | Literal["random"] | None = None,
    per_pixel: bool | None = None,
    hide_masks: bool | None = None,
    hide_objects: bool | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """Paints over rectangles of random sizes and places, which may overlap.

    holes: The range of their number. Default: [1, 2].
    height: The range of each one's height, as a share of the image's. Default: [0.1, 0.2].
    width: The range of each one's width, as a share of the image's. Default: [0.1, 0.2].
    in_pixels: Whether those two are in pixels instead. Default: false.
    value: Their colour in levels, or even noise. Default: 0.
    per_pixel: Whether each pixel draws that noise. Otherwise each rectangle draws one colour. Default:
        true.
    hide_masks: Whether masks get their fill in the rectangles. Default: false.
    hide_objects: Whether keypoints in the rectangles are hidden, and each box shrinks to what is left of
        it. Default: false.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("coarse_dropout", locals())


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


def aug_mix(
    *,
    severity: Integer | None = None,
    mixture_width: Integer | None = None,
    chain_depth: Integer | None = None,
    alpha: Number | None = None,
    all_ops: bool | None = None,
    interpolation: Literal["nearest", "bilinear", "bicubic"] | None = None,
    fill: Integer | Sequence[Integer] | None = None,
    p: Number | None = None,
    **wiring: Unpack[Wiring],
) -> Op:
    """AugMix: blends the image with several copies, each after its own random changes. Labels stay as they
    are. One change is `posterize`, which works on 8 bits.

    severity: Each change draws one of this many strengths, of 10. Default: 3.
    mixture_width: The number of copies. Default: 3.
    chain_depth: The changes of each copy. By default each draws from 1 to 3.
    alpha: The parameter of the weights' Dirichlet distributions. Default: 1.0.
    all_ops: Whether brightness, saturation, contrast and sharpness are among the changes. Default: true.
    interpolation: The filter. None antialiases. Default: "bilinear".
    fill: What shows where the image does not: a grey, or `[red, green, blue]`. Default: 0.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("aug_mix", locals())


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
    pixels: Literal["rgb8", "float"] | None = None,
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
    pixels: How images come and go: as 8-bit RGB, or as a float for each band, in the file's own numbers.
        Default: "rgb8".
    results: The form of each, in order. By default there is one, like the first input.
    scalars: Each may be a draw.
    global_: The work items. By default there is one for each pixel or element of the first result.
    local: The items of a work-group. `global` is rounded up to whole groups.
    p: The probability that a sample gets this operator. Default: 1.0.
    """
    return make("kernel", locals())
