//! The built-in steps that operators lower to. A step's module has its parameters, the region that it reads, its code
//! for the CPU and its encoding for a device. Its kernel is in `kernels/steps/`, and gives the same bytes.

mod compose;
mod constant;
mod convolve;
pub mod encode;
mod measure;
mod pixels;
pub mod point;
mod resample;
mod step;
mod warp;

pub use compose::{Compose, Layer};
pub use constant::Constant;
pub use convolve::Convolve;
pub use measure::Measure;
pub use pixels::{StepInput, StepTarget, extrapolate};
pub use point::{PointOp, PointOps};
pub use resample::{Interpolation, Resample, Resampler, ResizeFilter, fixed_ratio};
pub use step::{BuiltInStep, InputSlots};
pub use warp::{Border, Warp, WarpMap};

step::built_in_steps! {
    Resample: "resample" in ["resample.cl"],
    Warp: "warp" in ["warp.cl"],
    PointOps: "point_ops" in ["effects.cl", "point_ops.cl"],
    Convolve: "convolve" in ["convolve.cl"],
    Compose: "compose" in ["compose.cl"],
    Constant: "compose" in [],
    Measure: "measure" in ["measure.cl"],
}
