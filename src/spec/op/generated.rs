//! A function and a builder for each operator. scripts/rust_ops.py writes this file.

use super::*;

choices! {
    /// The values of `rounding`.
    Rounding {
        /// `nearest` in a pipeline file.
        Nearest = "nearest",
        /// `down` in a pipeline file.
        Down = "down",
    }
}

choices! {
    /// The values of `padding_mode`.
    PaddingMode {
        /// `constant` in a pipeline file.
        Constant = "constant",
        /// `edge` in a pipeline file.
        Edge = "edge",
        /// `reflect` in a pipeline file.
        Reflect = "reflect",
        /// `symmetric` in a pipeline file.
        Symmetric = "symmetric",
    }
}

choices! {
    /// The values of `align`.
    Align {
        /// `center` in a pipeline file.
        Center = "center",
        /// `top_left` in a pipeline file.
        TopLeft = "top_left",
        /// `top_right` in a pipeline file.
        TopRight = "top_right",
        /// `bottom_left` in a pipeline file.
        BottomLeft = "bottom_left",
        /// `bottom_right` in a pipeline file.
        BottomRight = "bottom_right",
        /// `random` in a pipeline file.
        Random = "random",
    }
}

choices! {
    /// The values of `method`.
    Method {
        /// `torchvision` in a pipeline file.
        Torchvision = "torchvision",
        /// `albumentations` in a pipeline file.
        Albumentations = "albumentations",
        /// `pillow` in a pipeline file.
        Pillow = "pillow",
        /// `opencv` in a pipeline file.
        Opencv = "opencv",
    }
}

choices! {
    /// The values of `element`.
    Element {
        /// `rectangle` in a pipeline file.
        Rectangle = "rectangle",
        /// `ellipse` in a pipeline file.
        Ellipse = "ellipse",
        /// `cross` in a pipeline file.
        Cross = "cross",
    }
}

choices! {
    /// The values of `policy`.
    Policy {
        /// `imagenet` in a pipeline file.
        Imagenet = "imagenet",
        /// `cifar10` in a pipeline file.
        Cifar10 = "cifar10",
        /// `svhn` in a pipeline file.
        Svhn = "svhn",
    }
}

choices! {
    /// The values of `change`.
    Change {
        /// `auto_contrast` in a pipeline file.
        AutoContrast = "auto_contrast",
        /// `equalize` in a pipeline file.
        Equalize = "equalize",
        /// `invert` in a pipeline file.
        Invert = "invert",
        /// `rotate` in a pipeline file.
        Rotate = "rotate",
        /// `posterize` in a pipeline file.
        Posterize = "posterize",
        /// `solarize` in a pipeline file.
        Solarize = "solarize",
        /// `solarize_add` in a pipeline file.
        SolarizeAdd = "solarize_add",
        /// `color` in a pipeline file.
        Color = "color",
        /// `contrast` in a pipeline file.
        Contrast = "contrast",
        /// `brightness` in a pipeline file.
        Brightness = "brightness",
        /// `sharpness` in a pipeline file.
        Sharpness = "sharpness",
        /// `shear_x` in a pipeline file.
        ShearX = "shear_x",
        /// `shear_y` in a pipeline file.
        ShearY = "shear_y",
        /// `translate_x_rel` in a pipeline file.
        TranslateXRel = "translate_x_rel",
        /// `translate_y_rel` in a pipeline file.
        TranslateYRel = "translate_y_rel",
        /// `posterize_original` in a pipeline file.
        PosterizeOriginal = "posterize_original",
        /// `desaturate` in a pipeline file.
        Desaturate = "desaturate",
    }
}

choices! {
    /// The values of `pixels`.
    Pixels {
        /// `rgb8` in a pipeline file.
        Rgb8 = "rgb8",
        /// `float` in a pipeline file.
        Float = "float",
    }
}

operator! {
    /// Scales the image.
    ///
    /// - `size`: `[height, width]`, or one number for the shorter side, which keeps the aspect ratio. Takes 1
    ///   or 2 values, each a whole number from 1 to 65535.
    resize(size: impl Integers1Or2) -> Resize;
    /// Caps the longer side where `size` is one number. Takes a whole number from 1 to 65535.
    max_size: impl Integer,
    /// The filter. Takes `nearest`, `bilinear`, `bicubic`, `lanczos`. Default: `"bilinear"`.
    interpolation: Interpolation,
    /// Whether the filter is Pillow's, which widens as the image shrinks. Otherwise it is OpenCV's, also for
    /// masks. Takes `true` or `false`. Default: `true`.
    antialias: bool,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Scales both sides alike: to cover a size, to fit within one, or by a factor.
    rescale() -> Rescale;
    /// The result is the smallest that covers this `[height, width]`, or this square. Takes 1 or 2 values,
    /// each a whole number from 1 to 65535.
    cover: impl Integers1Or2,
    /// The result is the largest that fits within this. It caps `cover`. Takes 1 or 2 values, each a whole
    /// number from 1 to 65535.
    within: impl Integers1Or2,
    /// Scales that size, or else the image's own. Takes a number from 0.001 to 1000. Default: `1.0`.
    factor: impl Number,
    /// How each side becomes a whole number. A half goes to the even one. Takes `nearest`, `down`. Default:
    /// `"nearest"`.
    rounding: Rounding,
    /// The filter. Takes `nearest`, `bilinear`, `bicubic`, `lanczos`. Default: `"bilinear"`.
    interpolation: Interpolation,
    /// Whether the filter is Pillow's, which widens as the image shrinks. Otherwise it is OpenCV's, also for
    /// masks. Takes `true` or `false`. Default: `true`.
    antialias: bool,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Rounds each side to whole patches, and scales an image that then has too many or too few pixels, as
    /// Qwen2-VL does. Each side has at least one patch.
    ///
    /// - `max_pixels`: The most pixels of the result. Takes a whole number from 1 to 1000000000.
    resize_to_budget(max_pixels: impl Integer) -> ResizeToBudget;
    /// The fewest. Takes a whole number from 1 to 1000000000. Default: `1`.
    min_pixels: impl Integer,
    /// The side of a patch. Takes a whole number from 1 to 65535. Default: `1`.
    multiple_of: impl Integer,
    /// The filter. Takes `nearest`, `bilinear`, `bicubic`, `lanczos`. Default: `"bilinear"`.
    interpolation: Interpolation,
    /// Whether the filter is Pillow's, which widens as the image shrinks. Otherwise it is OpenCV's, also for
    /// masks. Takes `true` or `false`. Default: `true`.
    antialias: bool,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Cuts out a rectangle. What lies outside the image is black.
    ///
    /// - `top`: The first row. Takes a whole number from -65535 to 65535.
    /// - `left`: The first column. Takes a whole number from -65535 to 65535.
    /// - `height`: The number of rows. Takes a whole number from 1 to 65535.
    /// - `width`: The number of columns. Takes a whole number from 1 to 65535.
    crop(top: impl Integer, left: impl Integer, height: impl Integer, width: impl Integer) -> Crop;
    /// Without it, an image that does not hold the whole rectangle fails. Takes `true` or `false`. Default:
    /// `true`.
    pad_if_needed: bool,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Cuts out the centre. A smaller image is padded with black.
    ///
    /// - `size`: `[height, width]`, or one number for a square. Takes 1 or 2 values, each a whole number from
    ///   1 to 65535.
    center_crop(size: impl Integers1Or2) -> CenterCrop;
    /// How half of an odd margin is rounded: to the even number as in torchvision, or down as in
    /// Albumentations. Takes `nearest`, `down`. Default: `"nearest"`.
    rounding: Rounding,
    /// Without it, an image that does not hold the whole rectangle fails. Takes `true` or `false`. Default:
    /// `true`.
    pad_if_needed: bool,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Pads the image, and cuts out a rectangle at a random place.
    ///
    /// - `size`: `[height, width]`, or one number for a square. Takes 1 or 2 values, each a whole number from
    ///   1 to 65535.
    random_crop(size: impl Integers1Or2) -> RandomCrop;
    /// The pixels added: on all sides, `[left and right, top and bottom]`, or `[left, top, right, bottom]`.
    /// Takes 1 or 2 or 4 values, each a whole number from 0 to 65535. Default: `0`.
    padding: impl Integers1Or2Or4,
    /// Pads an image that is smaller than `size`, which otherwise fails. Takes `true` or `false`. Default:
    /// `false`.
    pad_if_needed: bool,
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `0`.
    fill: impl Integers1Or3,
    /// `fill`, the outermost pixels, or the mirror image without or with those. Takes `constant`, `edge`,
    /// `reflect`, `symmetric`. Default: `"constant"`.
    padding_mode: PaddingMode,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Cuts out a rectangle of random area and shape, and scales it to `size`.
    ///
    /// - `size`: `[height, width]`, or one number for a square. Takes 1 or 2 values, each a whole number from
    ///   1 to 65535.
    random_resized_crop(size: impl Integers1Or2) -> RandomResizedCrop;
    /// The range of the rectangle's area, as a share of the image's. Takes `[low, high]`, each a number from
    /// 0 to 100. Default: `[0.08, 1.0]`.
    scale: [impl Number; 2],
    /// The range of its width over its height, drawn evenly on a log scale. Takes `[low, high]`, each a
    /// number from 0.001 to 1000. Default: `[0.75, 1.3333333333333333]`.
    ratio: [impl Number; 2],
    /// The filter. Takes `nearest`, `bilinear`, `bicubic`, `lanczos`. Default: `"bilinear"`.
    interpolation: Interpolation,
    /// Whether the filter is Pillow's, which widens as the image shrinks. Otherwise it is OpenCV's, also for
    /// masks. Takes `true` or `false`. Default: `true`.
    antialias: bool,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Swaps left and right.
    ///
    /// - `p`: The probability that a sample gets this operator. Takes a number from 0 to 1.
    horizontal_flip(p: impl Number) -> HorizontalFlip;
}

operator! {
    /// Swaps top and bottom.
    ///
    /// - `p`: The probability that a sample gets this operator. Takes a number from 0 to 1.
    vertical_flip(p: impl Number) -> VerticalFlip;
}

operator! {
    /// Adds a border.
    ///
    /// - `padding`: The pixels added: on all sides, `[left and right, top and bottom]`, or `[left, top,
    ///   right, bottom]`. Takes 1 or 2 or 4 values, each a whole number from 0 to 65535.
    pad(padding: impl Integers1Or2Or4) -> Pad;
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `0`.
    fill: impl Integers1Or3,
    /// `fill`, the outermost pixels, or the mirror image without or with those. Takes `constant`, `edge`,
    /// `reflect`, `symmetric`. Default: `"constant"`.
    padding_mode: PaddingMode,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Pads each side that is shorter than `size`, and then up to a multiple.
    pad_if_needed() -> PadIfNeeded;
    /// The least `[height, width]`, or one number for both. Takes 1 or 2 values, each a whole number from 1
    /// to 65535.
    size: impl Integers1Or2,
    /// What `[height, width]` must divide by, or one number for both. Takes 1 or 2 values, each a whole
    /// number from 1 to 65535.
    multiple_of: impl Integers1Or2,
    /// Where the image lies. An odd pixel of padding goes to the right or the bottom. Takes `center`,
    /// `top_left`, `top_right`, `bottom_left`, `bottom_right`, `random`. Default: `"center"`.
    align: Align,
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `0`.
    fill: impl Integers1Or3,
    /// `fill`, the outermost pixels, or the mirror image without or with those. Takes `constant`, `edge`,
    /// `reflect`, `symmetric`. Default: `"constant"`.
    padding_mode: PaddingMode,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Scales the image to the largest that fits `size`, with its sides rounded half up, and pads the rest.
    ///
    /// - `size`: `[height, width]`, or one number for a square. Takes 1 or 2 values, each a whole number from
    ///   1 to 65535.
    letterbox(size: impl Integers1Or2) -> Letterbox;
    /// Where the image lies. An odd pixel of padding goes to the right or the bottom. Takes `center`,
    /// `top_left`. Default: `"center"`.
    align: Align,
    /// Whether a smaller image is enlarged. Takes `true` or `false`. Default: `true`.
    upscale: bool,
    /// The filter. Takes `nearest`, `bilinear`, `bicubic`, `lanczos`. Default: `"bilinear"`.
    interpolation: Interpolation,
    /// Whether the filter is Pillow's, which widens as the image shrinks. Otherwise it is OpenCV's, also for
    /// masks. Takes `true` or `false`. Default: `true`.
    antialias: bool,
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `0`.
    fill: impl Integers1Or3,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Scales the image to the smallest size that covers its batch's bucket, and crops it to that.
    fit_bucket() -> FitBucket;
    /// Whether the crop lies anywhere, and not in the centre. Takes `true` or `false`. Default: `false`.
    random_crop: bool,
    /// The bucket in a pipeline that has no `buckets`. Takes 1 or 2 values, each a whole number from 1 to
    /// 65535.
    size: impl Integers1Or2,
    /// The filter. Takes `nearest`, `bilinear`, `bicubic`, `lanczos`. Default: `"bilinear"`.
    interpolation: Interpolation,
    /// Whether the filter is Pillow's, which widens as the image shrinks. Otherwise it is OpenCV's, also for
    /// masks. Takes `true` or `false`. Default: `true`.
    antialias: bool,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Lays the image at a random place on a larger canvas of its own shape, as SSD does.
    random_zoom_out() -> RandomZoomOut;
    /// The range of the canvas's side over the image's. Takes `[low, high]`, each a number from 1 to 16.
    /// Default: `[1.0, 4.0]`.
    side_range: [impl Number; 2],
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `0`.
    fill: impl Integers1Or3,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Cuts out a random rectangle that overlaps a box well enough, as SSD does, and drops the boxes whose
    /// centres lie outside it. An image with no boxes, or for which 32 draws of an option find nothing, stays
    /// whole.
    random_iou_crop() -> RandomIouCrop;
    /// The least share of each side. Takes a number from 0.001 to 1. Default: `0.3`.
    min_scale: impl Number,
    /// The greatest. Takes a number from 0.001 to 1. Default: `1.0`.
    max_scale: impl Number,
    /// The least width over height. Takes a number from 0.001 to 1000. Default: `0.5`.
    min_aspect_ratio: impl Number,
    /// The greatest. Takes a number from 0.001 to 1000. Default: `2.0`.
    max_aspect_ratio: impl Number,
    /// One is drawn as the least intersection over union with a box. 1 leaves the image whole. Takes a list
    /// of values, each a number from 0 to 1. Default: `[0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0]`.
    sampler_options: impl Numbers,
    /// The rectangles tried before another option is drawn. Takes a whole number from 1 to 1000. Default:
    /// `40`.
    trials: impl Integer,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Draws one of the pixels at which the mask has an object, and cuts out a rectangle around it, moved to
    /// lie within the image. Without such a pixel the rectangle lies anywhere.
    ///
    /// - `size`: `[height, width]`, or one number for a square. Takes 1 or 2 values, each a whole number from
    ///   1 to 65535.
    mask_crop(size: impl Integers1Or2) -> MaskCrop;
    /// The classes that are no objects, beside the background. Takes a list of values, each a whole number
    /// from -2147483648 to 2147483647.
    ignore: impl Integers,
    /// Whether the pixel is the rectangle's centre. Otherwise it has a random place within it. Takes `true`
    /// or `false`. Default: `true`.
    centered: bool,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Drops the objects whose boxes are too small, too thin or too much cut off at this point. Pixels stay
    /// as they are. To judge only the result, use an output's `min_size` and `min_visibility`.
    filter_boxes() -> FilterBoxes;
    /// The least `[height, width]`, or one number for both. Takes 1 or 2 values, each a number from 0 to
    /// 65535. Default: `0`.
    min_size: impl Numbers1Or2,
    /// In pixels. Takes a number from 0 to 1000000000. Default: `0`.
    min_area: impl Number,
    /// The least share of a box that the operators since the last `filter_boxes` must have left. Takes a
    /// number from 0 to 1. Default: `0`.
    min_visibility: impl Number,
    /// The greatest ratio of the longer side to the shorter. Takes a number from 1 to 1000000000.
    max_aspect_ratio: impl Number,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Turns the image counter-clockwise.
    ///
    /// - `angle`: In degrees. Takes a number from -3600 to 3600.
    rotate(angle: impl Number) -> Rotate;
    /// The filter. None antialiases. Takes `nearest`, `bilinear`, `bicubic`. Default: `"nearest"`.
    interpolation: Interpolation,
    /// Makes the result large enough for the whole image, turned about its centre. Takes `true` or `false`.
    /// Default: `false`.
    expand: bool,
    /// The point `[x, y]` that stays in place, from the top left corner. By default it is the image's centre.
    /// Takes 2 values, each a number from -65535 to 65535.
    center: [impl Number; 2],
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `0`.
    fill: impl Integers1Or3,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Turns the image counter-clockwise by right angles, exactly. An odd number of turns swaps height and
    /// width.
    rotate90() -> Rotate90;
    /// By default it is drawn evenly from 0 to 3. Takes a whole number from -3 to 3.
    turns: impl Integer,
    /// The chance that rows and columns are swapped first. With 0.5, all eight symmetries of a square are
    /// drawn. Takes a number from 0 to 1. Default: `0.0`.
    transpose: impl Number,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Shears, turns, scales and moves the image, or maps it by a matrix.
    affine() -> Affine;
    /// In degrees, clockwise. Takes a number from -3600 to 3600.
    angle: impl Number,
    /// `[x, y]`, in pixels. Takes 2 values, each a number from -65535 to 65535.
    translate: [impl Number; 2],
    /// The factor of both sides. Takes a number from 0.001 to 1000.
    scale: impl Number,
    /// In degrees: along x, or `[along x, along y]`. Takes 1 or 2 values, each a number from -89 to 89.
    shear: impl Numbers1Or2,
    /// The point `[x, y]` that stays in place, from the top left corner. By default it is the image's centre.
    /// Takes 2 values, each a number from -65535 to 65535.
    center: [impl Number; 2],
    /// In place of all those, `[[a, b, c], [d, e, f]]`, which takes (x, y) to (ax + by + c, dx + ey + f).
    /// Pixel (0, 0) spans 0 to 1. Takes 6 values, each a number from -65535 to 65535.
    matrix: [impl Number; 6],
    /// The filter. None antialiases. Takes `nearest`, `bilinear`, `bicubic`. Default: `"nearest"`.
    interpolation: Interpolation,
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `0`.
    fill: impl Integers1Or3,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// An `affine` whose parts are drawn evenly from ranges.
    ///
    /// - `degrees`: The range of the angle, or one number for as far to either side. Takes 1 or 2 values,
    ///   each a number from -3600 to 3600.
    random_affine(degrees: impl Numbers1Or2) -> RandomAffine;
    /// The greatest shift, as shares of `[width, height]`. Takes 2 values, each a number from 0 to 1.
    /// Default: `[0, 0]`.
    translate: [impl Number; 2],
    /// The range of the scale. Takes `[low, high]`, each a number from 0.001 to 1000. Default: `[1, 1]`.
    scale: [impl Number; 2],
    /// As `degrees`, along x; or the ranges along x and along y. Takes 1 or 2 or 4 values, each a number from
    /// -89 to 89. Default: `0`.
    shear: impl Numbers1Or2Or4,
    /// The point `[x, y]` that stays in place, from the top left corner. By default it is the image's centre.
    /// Takes 2 values, each a number from -65535 to 65535.
    center: [impl Number; 2],
    /// The filter. None antialiases. Takes `nearest`, `bilinear`, `bicubic`. Default: `"nearest"`.
    interpolation: Interpolation,
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `0`.
    fill: impl Integers1Or3,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Scales, turns, shears and moves the image about its centre, as Albumentations does with OpenCV. The
    /// filter blends the image's edge with the padding. Masks are padded as the image is, but boxes are not
    /// mirrored.
    warp_affine() -> WarpAffine;
    /// In degrees, counter-clockwise. Takes a number from -3600 to 3600. Default: `0`.
    angle: impl Number,
    /// One factor, or `[along x, along y]`. Takes 1 or 2 values, each a number from 0.001 to 1000. Default:
    /// `1`.
    scale: impl Numbers1Or2,
    /// In degrees, `[along x, along y]`. Takes 2 values, each a number from -89 to 89. Default: `[0, 0]`.
    shear: [impl Number; 2],
    /// `[x, y]`, in pixels. Takes 2 values, each a whole number from -65535 to 65535. Default: `[0, 0]`.
    translate: [impl Integer; 2],
    /// A further move, as shares of `[width, height]`. It is cut to whole pixels. Takes 2 values, each a
    /// number from -100 to 100. Default: `[0, 0]`.
    translate_share: [impl Number; 2],
    /// The filter. None antialiases. Takes `nearest`, `bilinear`, `bicubic`. Default: `"bilinear"`.
    interpolation: Interpolation,
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `0`.
    fill: impl Integers1Or3,
    /// `fill`, the outermost pixels, or the mirror image without or with those. Takes `constant`, `edge`,
    /// `reflect`, `symmetric`. Default: `"constant"`.
    padding_mode: PaddingMode,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Maps the image so that four points land on four others.
    perspective() -> Perspective;
    /// Four points `[x, y]` in the image. Takes 8 values, each a number from -65535 to 65535.
    startpoints: [impl Number; 8],
    /// Their places in the result. Takes 8 values, each a number from -65535 to 65535.
    endpoints: [impl Number; 8],
    /// In place of both, a to h: (x, y) of the result shows (ax + by + c, dx + ey + f) / (gx + hy + 1). Takes
    /// 8 values, each a number from -65535 to 65535.
    coefficients: [impl Number; 8],
    /// The filter. None antialiases. Takes `nearest`, `bilinear`, `bicubic`. Default: `"bilinear"`.
    interpolation: Interpolation,
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `0`.
    fill: impl Integers1Or3,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Moves each corner inwards by a random distance. An image whose corners fall in a line stays as it is.
    random_perspective() -> RandomPerspective;
    /// The greatest distance, as a share of half the side. Takes a number from 0 to 1. Default: `0.5`.
    distortion_scale: impl Number,
    /// The filter. None antialiases. Takes `nearest`, `bilinear`, `bicubic`. Default: `"bilinear"`.
    interpolation: Interpolation,
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `0`.
    fill: impl Integers1Or3,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Bulges the middle. A point at distance r from the centre shows the one at r (1 - strength + strength
    /// r²), where the corners are at 1.
    fisheye() -> Fisheye;
    /// Below 0 it pinches the middle. Takes a number from -0.5 to 0.95. Default: `0.5`.
    strength: impl Number,
    /// The filter. None antialiases. Takes `nearest`, `bilinear`, `bicubic`. Default: `"bilinear"`.
    interpolation: Interpolation,
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `0`.
    fill: impl Integers1Or3,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Undoes a lens's radial distortion. A point at distance r from the centre shows the one at r (1 + k1 r²
    /// + k2 r⁴) / zoom, where the corners are at 1.
    ///
    /// - `k1`: Below 0 it undoes a barrel, and above 0 a pincushion. Takes a number from -4 to 4.
    lens_correction(k1: impl Number) -> LensCorrection;
    /// The next term. Takes a number from -4 to 4. Default: `0.0`.
    k2: impl Number,
    /// Enlarges the result. Takes a number from 0.1 to 10. Default: `1.0`.
    zoom: impl Number,
    /// The filter. None antialiases. Takes `nearest`, `bilinear`, `bicubic`. Default: `"bilinear"`.
    interpolation: Interpolation,
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `0`.
    fill: impl Integers1Or3,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Moves each pixel by smooth noise, which has the spread and the smoothness of white noise under a
    /// Gaussian blur. The moves' standard deviation is 0.081 `alpha` / `sigma` pixels. Filters and padding
    /// are those of `warp_affine`.
    elastic() -> Elastic;
    /// The width of the white noise's range in pixels, as in torchvision: one number, or `[along x, along
    /// y]`. Takes 1 or 2 values, each a number from 0 to 100000. Default: `50.0`.
    alpha: impl Numbers1Or2,
    /// The blur's standard deviation, in pixels. Takes a number from 1 to 1000. Default: `5.0`.
    sigma: impl Number,
    /// Gives the moves the lesser spread of normal noise that is scaled to just fit that range, as in
    /// Albumentations. Otherwise the noise is even. Takes `true` or `false`. Default: `false`.
    normal: bool,
    /// Whether x and y take the same noise. Takes `true` or `false`. Default: `false`.
    diagonal: bool,
    /// The filter. None antialiases. Takes `nearest`, `bilinear`, `bicubic`. Default: `"bilinear"`.
    interpolation: Interpolation,
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `0`.
    fill: impl Integers1Or3,
    /// `fill`, the outermost pixels, or the mirror image without or with those. Takes `constant`, `edge`,
    /// `reflect`, `symmetric`. Default: `"constant"`.
    padding_mode: PaddingMode,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Cuts the image into columns and rows, and stretches or squeezes each by its own factor, as
    /// Albumentations does. Filters and padding are those of `warp_affine`.
    grid_distortion() -> GridDistortion;
    /// The number of columns and of rows, beside any remainder. Takes a whole number from 1 to 256. Default:
    /// `5`.
    steps: impl Integer,
    /// Each shows its own length of the image, times 1 plus a draw from this range. Takes `[low, high]`, each
    /// a number from -1 to 1. Default: `[-0.3, 0.3]`.
    limit: [impl Number; 2],
    /// Whether those lengths are scaled so that they add up to the image's. Takes `true` or `false`. Default:
    /// `true`.
    normalized: bool,
    /// The filter. None antialiases. Takes `nearest`, `bilinear`, `bicubic`. Default: `"bilinear"`.
    interpolation: Interpolation,
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `0`.
    fill: impl Integers1Or3,
    /// `fill`, the outermost pixels, or the mirror image without or with those. Takes `constant`, `edge`,
    /// `reflect`, `symmetric`. Default: `"constant"`.
    padding_mode: PaddingMode,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Gives each pixel the colour of a random neighbour. Masks follow; boxes and keypoints stay.
    pixel_jitter() -> PixelJitter;
    /// The greatest distance on each axis. It stops at the edge. Takes a whole number from 0 to 255. Default:
    /// `1`.
    radius: impl Integer,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Shrinks the image with `bilinear`, and enlarges it again with `nearest`. Labels stay as they are.
    pixelate() -> Pixelate;
    /// Each side is divided by this, and rounded up. Takes a whole number from 1 to 65535. Default: `8`.
    block: impl Integer,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Scales each level.
    ///
    /// - `factor`: 1 changes nothing. Takes a number from 0 to 100.
    brightness(factor: impl Number) -> Brightness;
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Scales each level's distance from the image's mean grey.
    ///
    /// - `factor`: 1 changes nothing. Takes a number from 0 to 100.
    contrast(factor: impl Number) -> Contrast;
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Scales each level's distance from its pixel's grey.
    ///
    /// - `factor`: 1 changes nothing. Takes a number from 0 to 100.
    saturation(factor: impl Number) -> Saturation;
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Turns the hue, by way of HSV with the picture's depth.
    ///
    /// - `factor`: The share of a full turn. Takes a number from -0.5 to 0.5.
    hue(factor: impl Number) -> Hue;
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Adds to the hue, the saturation and the value in OpenCV's 8-bit HSV, as Albumentations does. Grey
    /// stays grey.
    shift_hsv() -> ShiftHsv;
    /// A full turn is 180. It is rounded down. Takes a number from -360 to 360. Default: `0`.
    hue: impl Number,
    /// In levels, without its fraction. Takes a number from -255 to 255. Default: `0`.
    saturation: impl Number,
    /// The same. Takes a number from -255 to 255. Default: `0`.
    value: impl Number,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Changes brightness, contrast, saturation and hue by evenly drawn factors, in a random order.
    color_jitter() -> ColorJitter;
    /// The factor's range, or its greatest distance from 1. Takes 1 or 2 values, each a number from 0 to 100.
    /// Default: `0`.
    brightness: impl Numbers1Or2,
    /// The same. Takes 1 or 2 values, each a number from 0 to 100. Default: `0`.
    contrast: impl Numbers1Or2,
    /// The same. Takes 1 or 2 values, each a number from 0 to 100. Default: `0`.
    saturation: impl Numbers1Or2,
    /// The factor's range, or its greatest distance from 0. Takes 1 or 2 values, each a number from -0.5 to
    /// 0.5. Default: `0`.
    hue: impl Numbers1Or2,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// DALI's four colour changes as one matrix. Hue and saturation turn and scale I and Q of YIQ, and a
    /// level v then becomes brightness (128 + contrast (v - 128)).
    color_twist() -> ColorTwist;
    /// In degrees. Takes a number from -3600 to 3600. Default: `0.0`.
    hue: impl Number,
    /// A factor. Takes a number from 0 to 2.5. Default: `1.0`.
    saturation: impl Number,
    /// A factor. Takes a number from 0 to 2.5. Default: `1.0`.
    contrast: impl Number,
    /// A factor. Takes a number from 0 to 2.5. Default: `1.0`.
    brightness: impl Number,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Makes each channel a weighted sum of all three, plus an offset.
    ///
    /// - `matrix`: A row each for red, green and blue. Takes 9 values, each a number from -32 to 32.
    color_matrix(matrix: [impl Number; 9]) -> ColorMatrix;
    /// In levels: for all channels, or for each. Takes 1 or 3 values, each a number from -4096 to 4096.
    /// Default: `0`.
    offset: impl Numbers1Or3,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Gives all three channels the pixel's grey, by the weights of ITU-R BT.601.
    grayscale() -> Grayscale;
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Puts the bands in a random order, which may be the one that they have. Alpha stays last.
    channel_shuffle() -> ChannelShuffle;
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Raises each level, as a share of white, to a power.
    ///
    /// - `gamma`: Above 1 it darkens. Takes a number from 0 to 100.
    gamma(gamma: impl Number) -> Gamma;
    /// Scales the result. Takes a number from 0 to 100. Default: `1.0`.
    gain: impl Number,
    /// Whose table 8-bit RGB gets. Both round down, but torchvision's scales by 255.999 first. Takes
    /// `torchvision`, `albumentations`. Default: `"torchvision"`.
    method: Method,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Multiplies each level by 2 to the power of `stops`.
    ///
    /// - `stops`: 0 changes nothing. Takes a number from -8 to 8.
    exposure(stops: impl Number) -> Exposure;
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Multiplies each level, and adds an offset. 8-bit RGB is then rounded down.
    scale_levels() -> ScaleLevels;
    /// For all channels. Takes a number from -100 to 100. Default: `1.0`.
    multiplier: impl Number,
    /// In levels. Takes a number from -4096 to 4096. Default: `0.0`.
    offset: impl Number,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Adds `shift` to red, and takes it from blue.
    ///
    /// - `shift`: In levels. Above 0 it warms. Takes a number from -255 to 255.
    color_temperature(shift: impl Number) -> ColorTemperature;
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Multiplies each level by 1 - strength r², where r is the distance from the centre and the corners are
    /// at 1.
    vignette() -> Vignette;
    /// Below 0 it brightens the corners. Takes a number from -2 to 2. Default: `0.5`.
    strength: impl Number,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Takes each level from white.
    invert() -> Invert;
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Keeps the upper bits of each level.
    ///
    /// - `bits`: How many. Takes a whole number from 0 to 8.
    posterize(bits: impl Integer) -> Posterize;
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Inverts the levels from a threshold on.
    ///
    /// - `threshold`: A level, not a share. Takes a number from 0 to 256.
    solarize(threshold: impl Number) -> Solarize;
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Spreads each channel's levels so that its histogram is even.
    equalize() -> Equalize;
    /// Whose table it is. OpenCV's counts each level's own pixels too. Other pictures than 8-bit RGB get that
    /// one. Takes `pillow`, `opencv`. Default: `"pillow"`.
    method: Method,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Contrast-limited adaptive histogram equalization, as in OpenCV, with a bin for each whole number of up
    /// to 16 bits. A band of floats or of wider numbers gets 65,536 bins over its own range.
    clahe() -> Clahe;
    /// The most that a bin counts, as a multiple of an even histogram's. 0 is no limit. Takes a number from 0
    /// to 65536. Default: `4.0`.
    clip_limit: impl Number,
    /// `[rows, columns]`, or one number for both. Takes 1 or 2 values, each a whole number from 1 to 64.
    /// Default: `8`.
    tiles: impl Integers1Or2,
    /// Equalizes red, green and blue apart, as other bands always are. Otherwise RGB is clipped to black and
    /// white, and only its lightness in Lab is equalized. Takes `true` or `false`. Default: `false`.
    per_band: bool,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Stretches each channel so that its levels run from 0 to white.
    autocontrast() -> Autocontrast;
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Scales each level's distance from a slightly blurred image. The outermost pixels stay.
    ///
    /// - `factor`: 1 changes nothing. Takes a number from 0 to 100.
    sharpness(factor: impl Number) -> Sharpness;
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Blurs with a Gaussian. As in the box and the motion blur, the image's mirror image lies beyond its
    /// edge.
    ///
    /// - `kernel_size`: One length, or `[along x, along y]`, as in torchvision. Takes 1 or 2 values, each an
    ///   odd number from 1 to 255.
    gaussian_blur(kernel_size: impl Integers1Or2) -> GaussianBlur;
    /// One standard deviation, or `[along x, along y]`; a range is `{ uniform = [low, high] }`. By default it
    /// is 0.15 `kernel_size` + 0.35. Takes 1 or 2 values, each a number from 0.001 to 1000.
    sigma: impl Numbers1Or2,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Takes the mean of a rectangle around each pixel.
    ///
    /// - `kernel_size`: One length, or `[along x, along y]`, as in torchvision. Takes 1 or 2 values, each an
    ///   odd number from 1 to 255.
    box_blur(kernel_size: impl Integers1Or2) -> BoxBlur;
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Takes the mean of the pixels nearest to points on a line through each pixel, one pixel apart.
    ///
    /// - `kernel_size`: The number of points. Takes an odd number from 1 to 255.
    motion_blur(kernel_size: impl Integer) -> MotionBlur;
    /// The line's direction, in degrees counter-clockwise from the horizontal. Takes a number from -3600 to
    /// 3600. Default: `0.0`.
    angle: impl Number,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Takes the median of a square around each pixel, in each band. The outermost pixels go on beyond the
    /// edge.
    ///
    /// - `kernel_size`: The square's side. Takes an odd number from 1 to 255.
    median_blur(kernel_size: impl Integer) -> MedianBlur;
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Takes the lowest of each pixel's neighbours, in each band. Labels stay as they are.
    ///
    /// - `kernel_size`: One length, or `[along x, along y]`. An even one reaches further to the left or the
    ///   top. Takes 1 or 2 values, each a whole number from 1 to 255.
    erode(kernel_size: impl Integers1Or2) -> Erode;
    /// The shape of the neighbourhood, as OpenCV draws it. Takes `rectangle`, `ellipse`, `cross`. Default:
    /// `"rectangle"`.
    element: Element,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Takes the highest of each pixel's neighbours, in each band. Labels stay as they are.
    ///
    /// - `kernel_size`: One length, or `[along x, along y]`. An even one reaches further to the left or the
    ///   top. Takes 1 or 2 values, each a whole number from 1 to 255.
    dilate(kernel_size: impl Integers1Or2) -> Dilate;
    /// The shape of the neighbourhood, as OpenCV draws it. Takes `rectangle`, `ellipse`, `cross`. Default:
    /// `"rectangle"`.
    element: Element,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Lays weights over each pixel's neighbours and adds the products, as OpenCV's `filter2D` does. The
    /// weights are neither mirrored nor normalised. The image's mirror image lies beyond its edge, and alpha
    /// stays.
    ///
    /// - `weights`: Row after row. An even side reaches further to the left or the top. Takes a list of
    ///   values, each a number from -1000000 to 1000000.
    filter(weights: impl Numbers) -> Filter;
    /// The weights in a row. Without it they form a square. Takes a whole number from 1 to 255.
    columns: impl Integer,
    /// Is added to each sum, in levels. Takes a number from -4096 to 4096. Default: `0.0`.
    offset: impl Number,
    /// The share of the result. The rest is the image as it was. Takes a number from -1000000 to 1000000.
    /// Default: `1.0`.
    amount: impl Number,
    /// Are multiplied by `variation`, and added to `weights`. Takes a list of values, each a number from
    /// -1000000 to 1000000.
    varied_weights: impl Numbers,
    /// With a draw here, one number changes several weights. Takes a number from -1000000 to 1000000.
    /// Default: `1.0`.
    variation: impl Number,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Gives the pixels that libjpeg would, after saving the image with halved chroma and reading it again.
    ///
    /// - `quality`: libjpeg's. A range is `{ uniform = [low, high] }`. Takes a whole number from 1 to 100.
    jpeg_compression(quality: impl Integer) -> JpegCompression;
    /// Codes red as blue and blue as red, as Albumentations does by giving RGB to OpenCV. Takes `true` or
    /// `false`. Default: `false`.
    bgr: bool,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Adds its own noise to each level, and clips. The noise is a smoothed sum of 32 coins, which is normal
    /// to within 0.3% in any quantile's probability.
    gaussian_noise() -> GaussianNoise;
    /// As a share of white. Takes a number from -1 to 1. Default: `0.0`.
    mean: impl Number,
    /// The standard deviation, as a share of white. Takes a number from 0 to 1. Default: `0.1`.
    sigma: impl Number,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Replaces each level with a Poisson draw of photons. Its light is its share of white to the power of
    /// 2.2.
    ///
    /// - `scale`: The light of one photon, where white is 1. More is noisier. Takes a number from 0.000001 to
    ///   1000.
    shot_noise(scale: impl Number) -> ShotNoise;
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Makes random pixels white or black.
    salt_and_pepper() -> SaltAndPepper;
    /// The chance that a pixel is replaced. Takes a number from 0 to 1. Default: `0.05`.
    amount: impl Number,
    /// The chance that it is then white. Takes a number from 0 to 1. Default: `0.5`.
    salt: impl Number,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Moves each pixel towards a colour, by a share that drifts smoothly between a quarter of `density` and
    /// all of it.
    fog() -> Fog;
    /// The share where the fog is thickest. Takes a number from 0 to 1. Default: `0.6`.
    density: impl Number,
    /// The size of a cloud, as a share of the longer side. Takes a number from 0.01 to 10. Default: `0.3`.
    scale: impl Number,
    /// A grey, or `[red, green, blue]`. Takes 1 or 3 values, each a whole number from 0 to 255. Default:
    /// `230`.
    color: impl Integers1Or3,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Draws parallel streaks, one pixel wide.
    rain() -> Rain;
    /// The share of the pixels that streaks cover. Takes a number from 0 to 1. Default: `0.05`.
    amount: impl Number,
    /// The rows of a streak. Takes a whole number from 1 to 1000. Default: `12`.
    length: impl Integer,
    /// In degrees from the vertical. Above 0 the rain falls to the right. Takes a number from -60 to 60.
    /// Default: `0.0`.
    angle: impl Number,
    /// How far a streak moves a pixel towards its colour. Takes a number from 0 to 1. Default: `0.6`.
    opacity: impl Number,
    /// A grey, or `[red, green, blue]`. Takes 1 or 3 values, each a whole number from 0 to 255. Default:
    /// `210`.
    color: impl Integers1Or3,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Draws round white flakes that fade towards their rims, at most one in each square of four radii.
    snow() -> Snow;
    /// The chance that a square has a flake. Takes a number from 0 to 1. Default: `0.3`.
    amount: impl Number,
    /// Of the largest flakes, in pixels. The smallest have half of it. Takes a whole number from 1 to 64.
    /// Default: `3`.
    radius: impl Integer,
    /// How far a flake's middle moves a pixel towards white. Takes a number from 0 to 1. Default: `0.9`.
    opacity: impl Number,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Paints over a rectangle of random area and shape, if one of ten tries fits. Labels stay as they are.
    random_erasing() -> RandomErasing;
    /// The range of its area, as a share of the image's. Takes `[low, high]`, each a number from 0 to 1.
    /// Default: `[0.02, 0.33]`.
    scale: [impl Number; 2],
    /// The range of its height over its width, drawn evenly on a log scale. Takes `[low, high]`, each a
    /// number from 0.001 to 1000. Default: `[0.3, 3.3]`.
    ratio: [impl Number; 2],
    /// Its colour in levels, before any normalisation, or even noise. Takes 1 or 3 values, each a whole
    /// number from 0 to 255; or `random`. Default: `0`.
    value: impl ColorOrRandom,
    /// Adds normal noise with this standard deviation to `value`, in levels. Takes 1 or 3 values, each a
    /// number from 0 to 255.
    sigma: impl Numbers1Or3,
    /// Whether each pixel draws that noise. Otherwise each rectangle draws one colour. Takes `true` or
    /// `false`. Default: `true`.
    per_pixel: bool,
    /// Whether that noise stays within black and white. Otherwise the picture is held in floats from here on.
    /// Takes `true` or `false`. Default: `true`.
    clip: bool,
    /// The number of rectangles. It divides each one's area. Takes a whole number from 1 to 64. Default: `1`.
    count: impl Integer,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Paints over rectangles of random sizes and places, which may overlap.
    coarse_dropout() -> CoarseDropout;
    /// The range of their number. Takes `[low, high]`, each a whole number from 0 to 1024. Default: `[1, 2]`.
    holes: [impl Number; 2],
    /// The range of each one's height, as a share of the image's. Takes `[low, high]`, each a number from 0
    /// to 65535. Default: `[0.1, 0.2]`.
    height: [impl Number; 2],
    /// The range of each one's width, as a share of the image's. Takes `[low, high]`, each a number from 0 to
    /// 65535. Default: `[0.1, 0.2]`.
    width: [impl Number; 2],
    /// Whether those two are in pixels instead. Takes `true` or `false`. Default: `false`.
    in_pixels: bool,
    /// Their colour in levels, or even noise. Takes 1 or 3 values, each a whole number from 0 to 255; or
    /// `random`. Default: `0`.
    value: impl ColorOrRandom,
    /// Whether each pixel draws that noise. Otherwise each rectangle draws one colour. Takes `true` or
    /// `false`. Default: `true`.
    per_pixel: bool,
    /// Whether masks get their fill in the rectangles. Takes `true` or `false`. Default: `false`.
    hide_masks: bool,
    /// Whether keypoints in the rectangles are hidden, and each box shrinks to what is left of it. Takes
    /// `true` or `false`. Default: `false`.
    hide_objects: bool,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Takes the weighted mean of two branches of one size, given as `from = [first, second]`. A sample that
    /// does not get it keeps the first.
    blend() -> Blend;
    /// The share of the second. Takes a number from 0 to 1. Default: `0.5`.
    weight: impl Number,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Blends each row with another, which gets the share 1 - λ, and adds `label.soft`. It draws once for
    /// each batch unless `per = "sample"`.
    mixup() -> Mixup;
    /// Both parameters of the beta distribution that λ is drawn from. Takes a number from 0.001 to 1000.
    /// Default: `1.0`.
    alpha: impl Number,
    /// The width of `label.soft`. By default it is the number of the source's classes. Takes a whole number
    /// from 1 to 1000000.
    num_classes: impl Integer,
    /// The share of `label.soft` that is spread evenly over all classes, also in rows that are not mixed. The
    /// greatest in a pipeline counts. Takes a number from 0 to 1. Default: `0.0`.
    label_smoothing: impl Number,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Takes a rectangle of up to 1 - λ of the area from another row, and adds `label.soft` by the true
    /// areas. It draws once for each batch unless `per = "sample"`.
    cutmix() -> Cutmix;
    /// Both parameters of the beta distribution that λ is drawn from. Takes a number from 0.001 to 1000.
    /// Default: `1.0`.
    alpha: impl Number,
    /// Whether the rectangle's sides may be odd, as in timm. Otherwise they are cut to even ones, as in
    /// torchvision. Takes `true` or `false`. Default: `false`.
    odd_sides: bool,
    /// The width of `label.soft`. By default it is the number of the source's classes. Takes a whole number
    /// from 1 to 1000000.
    num_classes: impl Integer,
    /// The share of `label.soft` that is spread evenly over all classes, also in rows that are not mixed. The
    /// greatest in a pipeline counts. Takes a number from 0 to 1. Default: `0.0`.
    label_smoothing: impl Number,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Lays each row and three others on a canvas, so that their corners meet at a random point, as YOLO
    /// does. The row's own image is at the top left. It keeps the objects of all four, and adds `label.soft`
    /// by their areas.
    mosaic() -> Mosaic;
    /// The canvas, as `[height, width]` or one number. By default it has twice the images' sides. With it,
    /// they may differ in size. Takes 1 or 2 values, each a whole number from 1 to 65535.
    size: impl Integers1Or2,
    /// The range of the point, as a share of each side. Takes `[low, high]`, each a number from 0 to 1.
    /// Default: `[0.25, 0.75]`.
    center: [impl Number; 2],
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `0`.
    fill: impl Integers1Or3,
    /// The width of `label.soft`. By default it is the number of the source's classes. Takes a whole number
    /// from 1 to 1000000.
    num_classes: impl Integer,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Picks the frames of a clip in any order. The result may be shorter or longer, and may repeat frames.
    ///
    /// - `order`: For each frame of the result, the index of its frame in the input. Takes a list of values,
    ///   each a whole number from 0 to 1023.
    rearrange(order: impl Integers) -> Rearrange;
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Plays a clip backwards.
    ///
    /// - `p`: The probability that a sample gets this operator. Takes a number from 0 to 1.
    reverse_frames(p: impl Number) -> ReverseFrames;
}

operator! {
    /// Puts the frames of a clip in a random order.
    shuffle_frames() -> ShuffleFrames;
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Runs one of several operators.
    ///
    /// - `ops`: Each takes and gives one image, and keeps its own `p`. Takes a list of operators.
    one_of(ops: impl Ops) -> OneOf;
    /// One for each operator. By default all are equally likely. Takes a list of values, each a number from 0
    /// to 1000000000.
    weights: impl Numbers,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Runs several operators one after another, under one `p`.
    ///
    /// - `ops`: Each takes and gives one image, and keeps its own `p`. Takes a list of operators.
    sequence(ops: impl Ops) -> Sequence;
    /// Runs them in a random order. Takes `true` or `false`. Default: `false`.
    shuffle: bool,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Draws several operators, and runs them one after another.
    ///
    /// - `ops`: Each takes and gives one image, and keeps its own `p`. Takes a list of operators.
    /// - `count`: How many. Without `replace` it stops when none is left. Takes a whole number from 0 to 64.
    some_of(ops: impl Ops, count: impl Integer) -> SomeOf;
    /// One for each operator. By default all are equally likely. Takes a list of values, each a number from 0
    /// to 1000000000.
    weights: impl Numbers,
    /// Whether an operator can be drawn again. It then makes fresh draws. Takes `true` or `false`. Default:
    /// `false`.
    replace: bool,
    /// Runs them as drawn, and not in the list's order. Takes `true` or `false`. Default: `false`.
    shuffle: bool,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// RandAugment: several changes of one strength, each drawn from 14.
    rand_augment() -> RandAugment;
    /// The number of changes. Takes a whole number from 0 to 32. Default: `2`.
    num_ops: impl Integer,
    /// Their strength, as a bin from 0. A draw stops at the last bin. Takes a whole number from 0 to 999.
    /// Default: `9`.
    magnitude: impl Integer,
    /// The strengths from none to the greatest. Takes a whole number from 2 to 1000. Default: `31`.
    num_magnitude_bins: impl Integer,
    /// The filter. None antialiases. Takes `nearest`, `bilinear`, `bicubic`. Default: `"nearest"`.
    interpolation: Interpolation,
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `0`.
    fill: impl Integers1Or3,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// TrivialAugment with the wide ranges: one of RandAugment's changes, at a random strength.
    trivial_augment() -> TrivialAugment;
    /// The strengths from none to the greatest. Takes a whole number from 2 to 1000. Default: `31`.
    num_magnitude_bins: impl Integer,
    /// The filter. None antialiases. Takes `nearest`, `bilinear`, `bicubic`. Default: `"nearest"`.
    interpolation: Interpolation,
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `0`.
    fill: impl Integers1Or3,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// AutoAugment: one of 25 learned pairs of changes, each with its own chance and strength.
    auto_augment() -> AutoAugment;
    /// The data that the pairs were learned on. Takes `imagenet`, `cifar10`, `svhn`. Default: `"imagenet"`.
    policy: Policy,
    /// The filter. None antialiases. Takes `nearest`, `bilinear`, `bicubic`. Default: `"nearest"`.
    interpolation: Interpolation,
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `0`.
    fill: impl Integers1Or3,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// AugMix: blends the image with several copies, each after its own random changes. Labels stay as they
    /// are. One change is `posterize`, which works on 8 bits.
    aug_mix() -> AugMix;
    /// Each change draws one of this many strengths, of 10. Takes a whole number from 1 to 10. Default: `3`.
    severity: impl Integer,
    /// The number of copies. Takes a whole number from 1 to 16. Default: `3`.
    mixture_width: impl Integer,
    /// The changes of each copy. By default each draws from 1 to 3. Takes a whole number from 1 to 16.
    chain_depth: impl Integer,
    /// The parameter of the weights' Dirichlet distributions. Takes a number from 0.001 to 1000. Default:
    /// `1.0`.
    alpha: impl Number,
    /// Whether brightness, saturation, contrast and sharpness are among the changes. Takes `true` or `false`.
    /// Default: `true`.
    all_ops: bool,
    /// The filter. None antialiases. Takes `nearest`, `bilinear`, `bicubic`. Default: `"bilinear"`.
    interpolation: Interpolation,
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `0`.
    fill: impl Integers1Or3,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// RandAugment as timm has it: several changes, each drawn from 15. `rand-m9-mstd0.5-inc1` is `magnitude
    /// = 9`, `magnitude_std = 0.5` and `increasing = true`.
    timm_rand_augment() -> TimmRandAugment;
    /// The number of changes that are drawn. Takes a whole number from 0 to 32. Default: `2`.
    num_ops: impl Integer,
    /// The probability that a drawn change is made. Takes a number from 0 to 1. Default: `0.5`.
    chance: impl Number,
    /// The strength. Takes a number from 0 to 100. Default: `10`.
    magnitude: impl Number,
    /// The standard deviation of the normal noise that each change adds to the strength. Takes a number from
    /// 0 to 100. Default: `0`.
    magnitude_std: impl Number,
    /// The strength is clamped from 0 to this. Takes a number from 0 to 100. Default: `10`.
    magnitude_max: impl Number,
    /// Makes posterizing, solarizing and the four enhancements stronger as the magnitude grows, as `inc1`
    /// does. Takes `true` or `false`. Default: `false`.
    increasing: bool,
    /// The move at a strength of 10, as a share of the side. Takes a number from 0 to 1. Default: `0.45`.
    translate: impl Number,
    /// The filter. By default each change draws `bilinear` or `bicubic`. Takes `nearest`, `bilinear`,
    /// `bicubic`.
    interpolation: Interpolation,
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `128`.
    fill: impl Integers1Or3,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// One change of timm's policies, from which `one_of`, `some_of` and `sequence` build any of them. A
    /// change that has a direction draws it.
    ///
    /// - `change`: Named as in timm. Takes `auto_contrast`, `equalize`, `invert`, `rotate`, `posterize`,
    ///   `solarize`, `solarize_add`, `color`, `contrast`, `brightness`, `sharpness`, `shear_x`, `shear_y`,
    ///   `translate_x_rel`, `translate_y_rel`, `posterize_original`, `desaturate`.
    timm_change(change: Change) -> TimmChange;
    /// The strength. Takes a number from 0 to 100. Default: `10`.
    magnitude: impl Number,
    /// The standard deviation of the normal noise that each change adds to the strength. Takes a number from
    /// 0 to 100. Default: `0`.
    magnitude_std: impl Number,
    /// The strength is clamped from 0 to this. Takes a number from 0 to 100. Default: `10`.
    magnitude_max: impl Number,
    /// Makes posterizing, solarizing and the four enhancements stronger as the magnitude grows, as `inc1`
    /// does. Takes `true` or `false`. Default: `false`.
    increasing: bool,
    /// The move at a strength of 10, as a share of the side. Takes a number from 0 to 1. Default: `0.45`.
    translate: impl Number,
    /// The filter. By default each change draws `bilinear` or `bicubic`. Takes `nearest`, `bilinear`,
    /// `bicubic`.
    interpolation: Interpolation,
    /// What shows where the image does not: a grey, or `[red, green, blue]`. Takes 1 or 3 values, each a
    /// whole number from 0 to 255. Default: `128`.
    fill: impl Integers1Or3,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Runs your own OpenCL kernel, on a device only.
    ///
    /// - `name`: The kernel's name. Takes text.
    kernel(name: &str) -> Kernel;
    /// The program, in OpenCL C. Takes text.
    source: &str,
    /// In its place, a `.cl` or `.spv` file. By default it is named as the kernel is. Takes text.
    file: &str,
    /// Where that file may be. By default it is beside the pipeline file. Takes a list of folders.
    search: impl Texts,
    /// Further build options. Takes text.
    options: &str,
    /// How images come and go: as 8-bit RGB, or as a float for each band, in the file's own numbers. Takes
    /// `rgb8`, `float`. Default: `"rgb8"`.
    pixels: Pixels,
    /// The form of each, in order. By default there is one, like the first input. Takes a table of results.
    results: impl Into<Param>,
    /// Each may be a draw. Takes a table of `int`, `float` and `bool` values.
    scalars: impl Into<Param>,
    /// The work items. By default there is one for each pixel or element of the first result. Takes 1 to 3
    /// lengths.
    global: impl Into<Param>,
    /// The items of a work-group. `global` is rounded up to whole groups. Takes 1 to 3 lengths.
    local: impl Into<Param>,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}

operator! {
    /// Runs your own Rust operator, on the host.
    ///
    /// - `name`: The name that `Spec::operator` gave it. Takes text.
    custom(name: &str) -> Custom;
    /// How images come and go: as 8-bit RGB, or as a float for each band, in the file's own numbers. Takes
    /// `rgb8`, `float`. Default: `"rgb8"`.
    pixels: Pixels,
    /// The form of each, in order. By default there is one, like the first input. Takes a table of results.
    results: impl Into<Param>,
    /// Each may be a draw. Takes a table of `int`, `float` and `bool` values.
    scalars: impl Into<Param>,
    /// The probability that a sample gets this operator. Takes a number from 0 to 1. Default: `1.0`.
    p: impl Number,
}
