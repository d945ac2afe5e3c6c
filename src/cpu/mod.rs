//! The steps of a plan, and the conversion to tensors, on the CPU.

mod convert;
mod resample;

use std::time::{Duration, Instant};

use smallvec::SmallVec;

pub use convert::{pack, unpack};
use resample::Resampler;

use crate::codec::{Header, Needs};
use crate::error::Result;
use crate::geometry::{Pixel, Rows};
use crate::plan::{Plan, Resample};
use crate::runtime::clock::TimeSum;
use crate::runtime::host::Carver;

/// The result of a step that another one reads.
fn between_len(step: &Resample) -> usize {
    step.size().area() + Rows::slack(step.output_size().width)
}

/// The memory that [`render`] uses.
pub fn needs(header: &Header, file_len: usize, plan: &Plan) -> Needs {
    let mut needs = header.needs(file_len, plan.region);
    for steps in plan.views.iter().map(|view| &view.steps) {
        needs.scratch += steps.iter().map(Resampler::bytes).sum::<usize>();
        needs.scratch +=
            steps.iter().rev().skip(1).map(|step| Carver::bytes::<Pixel>(between_len(step))).sum::<usize>();
    }
    needs
}

/// Decodes a sample and writes each view of its plan. Returns the part of the time that was decoding.
pub fn render<'a>(
    header: &Header,
    file: &[u8],
    plan: &Plan,
    scratch: &mut Carver,
    views: impl Iterator<Item = &'a mut [Pixel]>,
) -> Result<Duration> {
    let mut firsts: SmallVec<[_; 2]> =
        plan.views.iter().map(|view| Resampler::new(&view.steps[0], scratch)).collect();
    let (start, filtering) = (Instant::now(), TimeSum::default());
    header.decode(file, plan.region, scratch, &mut |rows| {
        filtering.measure(|| firsts.iter_mut().for_each(|step| step.push(rows)));
    })?;
    let decoding = start.elapsed().saturating_sub(filtering.read());
    for ((mut resampler, view), into) in firsts.into_iter().zip(&plan.views).zip(views) {
        for (earlier, later) in view.steps.iter().zip(&view.steps[1..]) {
            let pixels = scratch.take(between_len(earlier));
            resampler.finish(pixels);
            resampler = Resampler::new(later, scratch);
            resampler.push(Rows { first: 0, size: earlier.output_size(), pixels });
        }
        resampler.finish(into);
    }
    Ok(decoding)
}
