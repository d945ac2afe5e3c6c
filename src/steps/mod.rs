//! The built-in steps that operators lower to. A step's module has its parameters, the region that it reads, its code
//! for the CPU and its encoding for a device. Its kernel is in `kernels/steps/`, and for 8-bit RGB gives the same
//! bytes. The steps for the general pixel type are in [`bands`].

pub mod bands;
mod compose;
mod constant;
mod convolve;
pub mod encode;
pub mod filters;
mod measure;
mod pixels;
pub mod point;
mod resample;
mod source_reader;
mod step;
mod warp;

use bands::{BandCompose, BandConvolve, BandMeasure, BandPointOps, BandResample, BandWarp, ConvertPixels};
pub use compose::{Compose, Layer};
pub use constant::Constant;
pub use convolve::Convolve;
use filters::{
    ClaheBlend, ClaheTables, ConvertLab, JpegBlocks, JpegColours, LinearFilter, Median, Morphology,
    ReorderBands, ShotNoise,
};
pub use measure::Measure;
pub use pixels::{StepInput, StepTarget, extrapolate};
pub use point::{PointOp, PointOps};
pub use resample::{Interpolation, Resample, ResizeFilter, fixed_ratio};
pub use source_reader::SourceReader;
pub use step::{BuiltInStep, InputSlots, StepKernel, StepProgram};
pub use warp::{Border, Distort, Warp, WarpMap};

step::built_in_steps! {
    "steps" with ["common.cl", "warp_map.cl", "frame.cl"] {
        Resample: "resample" in ["resample.cl"],
        Warp: "warp" in ["warp.cl"],
        PointOps: "point_ops" in ["effects.cl", "point_ops.cl"],
        Convolve: "convolve" in ["convolve.cl"],
        Compose: "compose" in ["compose.cl"],
        Constant: "compose" in [],
        Measure: "measure" in ["measure.cl"],
    }
    "bands" with ["../floats.cl", "common.cl", "warp_map.cl", "bands/common.cl"] {
        ConvertPixels: "convert_pixels" in ["bands/convert.cl"],
        BandResample: "resample_bands" in ["bands/resample.cl"],
        BandWarp: "warp_bands" in ["bands/warp.cl"],
        BandPointOps: "point_ops_bands" in ["bands/point_ops.cl"],
        BandConvolve: "convolve_bands" in ["bands/convolve.cl"],
        BandCompose: "compose_bands" in ["bands/compose.cl"],
        BandMeasure: "measure_bands" in ["bands/measure.cl"],
    }
    "filters" with ["../floats.cl", "common.cl", "warp_map.cl", "bands/common.cl", "filters/common.cl"] {
        Distort: "distort" in ["warp.cl", "distort.cl"],
        LinearFilter: "linear_filter" in ["filters/linear.cl"],
        Median: "median_filter" in ["filters/median.cl"],
        Morphology: "morphology" in ["filters/morphology.cl"],
        ConvertLab: "convert_lab" in ["filters/lab.cl"],
        ClaheTables: "clahe_tables" in ["filters/clahe.cl"],
        ClaheBlend: "clahe_blend" in [],
        JpegBlocks: "jpeg_blocks" in ["filters/jpeg.cl"],
        JpegColours: "jpeg_colours" in [],
        ShotNoise: "shot_noise" in ["filters/shot_noise.cl"],
        ReorderBands: "reorder_bands" in ["filters/reorder.cl"],
    }
}
