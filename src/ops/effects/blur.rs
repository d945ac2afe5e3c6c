//! The blurs: Gaussian, box, motion and median.

use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::Convolve;
use crate::steps::filters::Median;

const KERNEL_SIZE: Parameter =
    required("kernel_size", ParameterKind::Odd(2), "One length, or `[along x, along y]`, as in torchvision.");

pub const GAUSSIAN_BLUR: Operator = Operator {
    name: "gaussian_blur",
    summary: "Blurs with a Gaussian. As in the box and the motion blur, the image's mirror image lies beyond its edge.",
    example: "kernel_size = 13, sigma = 2.0",
    parameters: &[
        KERNEL_SIZE,
        optional(
            "sigma",
            numbers(real(0.001, 1000.0), &[1, 2]),
            "One standard deviation, or `[along x, along y]`; a range is `{ uniform = [low, high] }`. By default it is \
             0.15 `kernel_size` + 0.35.",
        ),
        P,
    ],
    lower: |args, chain| {
        let given = args.pair("sigma");
        let sigma = |axis: usize, len: f64| given.map_or(0.15 * len + 0.35, |sigma| sigma[axis]);
        separable(args, chain, |axis, len, distance| (-0.5 * (distance / sigma(axis, len)).powi(2)).exp());
        Ok(())
    },
    ..DEFAULTS
};

pub const BOX_BLUR: Operator = Operator {
    name: "box_blur",
    summary: "Takes the mean of a rectangle around each pixel.",
    example: "kernel_size = 7",
    parameters: &[KERNEL_SIZE, P],
    lower: |args, chain| {
        separable(args, chain, |_, _, _| 1.0);
        Ok(())
    },
    ..DEFAULTS
};

/// Adds a convolution along each axis. `weight` takes the axis, the kernel's length along it, and a distance.
fn separable(args: &CallArgs, chain: &mut Chain, weight: impl Fn(usize, f64, f64) -> f64) {
    for (axis, len) in args.pair("kernel_size").into_iter().flatten().enumerate() {
        let neighbour = |offset: i64| {
            (if axis == 0 { [offset, 0] } else { [0, offset] }, weight(axis, len, offset as f64))
        };
        chain.convolve(Convolve::new(&offsets(len).map(neighbour).collect::<Vec<_>>()));
    }
}

/// The offsets from the centre of a kernel of the odd length `len`.
fn offsets(len: f64) -> impl Iterator<Item = i64> {
    -(len as i64 / 2)..=len as i64 / 2
}

pub const MOTION_BLUR: Operator = Operator {
    name: "motion_blur",
    summary: "Takes the mean of the pixels nearest to points on a line through each pixel, one pixel apart.",
    example: "kernel_size = 15, angle = 20",
    parameters: &[
        required("kernel_size", ParameterKind::Odd(1), "The number of points."),
        with_default(
            "angle",
            one(DEGREES),
            "0.0",
            "The line's direction, in degrees counter-clockwise from the horizontal.",
        ),
        P,
    ],
    lower: |args, chain| {
        let (sin, cos) = args.number("angle").to_radians().sin_cos();
        let neighbour = |offset: i64| ([cos, -sin].map(|step| (step * offset as f64).round() as i64), 1.0);
        chain
            .convolve(Convolve::new(&offsets(args.number("kernel_size")).map(neighbour).collect::<Vec<_>>()));
        Ok(())
    },
    ..DEFAULTS
};

pub const MEDIAN_BLUR: Operator = Operator {
    name: "median_blur",
    summary: "Takes the median of a square around each pixel, in each band. The outermost pixels go on beyond the edge.",
    example: "kernel_size = 7",
    parameters: &[required("kernel_size", ParameterKind::Odd(1), "The square's side."), P],
    lower: |args, chain| {
        let radius = args.number("kernel_size") as usize / 2;
        if radius > 0 {
            chain.step(Median { radius, pixel: chain.pixel() });
        }
        Ok(())
    },
    ..DEFAULTS
};
