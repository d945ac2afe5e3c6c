//! Chooses each sample's route to the device, and fills its part of the upload.

use std::sync::Arc;

use super::host::{render_sample, with_scratch};
use crate::error::Result;
use crate::geometry::{Pixel, Size};
use crate::gpu::jpeg;
use crate::gpu::slice::{Extent, Route, Slice, Source, Writer};
use crate::spec::Decode;
use crate::stages::engine::{Engine, Gpu};
use crate::stages::reader::too_large;
use crate::stages::work::{Portion, Sample};

#[derive(Clone, Copy)]
pub struct Choice {
    extent: Extent,
    /// Why the CPU decodes the sample, if it does.
    reason: Option<&'static str>,
}

fn image<'a>(
    engine: &Engine,
    gpu: &Gpu,
    portion: &'a Portion,
    sample: &'a Sample,
) -> Result<jpeg::Image<'a>, &'static str> {
    let absent = if engine.config.decode == Decode::Cpu { "decode = cpu" } else { "device not suited" };
    let shape = gpu.kernels.jpeg.as_ref().ok_or(absent)?.shape;
    jpeg::Image::new(jpeg::accept(&sample.header)?, portion.file(sample), sample.plan.region, shape)
        .ok_or("too large")
}

/// `number` counts the pipeline's samples. `refusal` is the device's, from an earlier turn.
pub fn choose(
    engine: &Engine,
    gpu: &Gpu,
    portion: &Portion,
    sample: &Sample,
    number: u64,
    refusal: Option<&'static str>,
) -> Result<Choice> {
    let (plan, fits) = (&sample.plan, |extent: &Extent| extent.alone() <= engine.shares.max_slice);
    let coded = refusal.map_or_else(|| image(engine, gpu, portion, sample), Err).and_then(|image| {
        engine.balance.is_for_device(number).then_some(()).ok_or("idle cores")?;
        Some(Extent::coded(plan, &image)).filter(fits).ok_or("too large")
    });
    let extent = coded
        .ok()
        .or_else(|| Some(Extent::region(plan)).filter(fits))
        .unwrap_or_else(|| Extent::finished(plan));
    if fits(&extent) {
        Ok(Choice { extent, reason: coded.err() })
    } else {
        Err(too_large("its upload", extent.alone()))
    }
}

/// A slice with the samples that it is for.
pub struct Part {
    pub slice: Slice,
    portion: Arc<Portion>,
    /// For each item, its index in the portion and its [`Choice::reason`].
    samples: Vec<(usize, Option<&'static str>)>,
}

impl Part {
    pub fn new(portion: &Arc<Portion>) -> Self {
        Self { slice: Slice::default(), portion: portion.clone(), samples: Vec::new() }
    }

    /// Adds a sample, unless the slice would outgrow `limit`.
    pub fn push(&mut self, index: usize, choice: Choice, limit: u64) -> bool {
        let taken = self.slice.push(&self.portion.samples[index].plan, choice.extent, limit);
        self.samples.extend(taken.then_some((index, choice.reason)));
        taken
    }

    pub fn len(&self) -> usize {
        self.samples.len()
    }

    pub fn index(&self, item: usize) -> usize {
        self.samples[item].0
    }

    pub fn reason(&self, item: usize) -> Option<&'static str> {
        self.samples[item].1
    }

    pub fn sample(&self, item: usize) -> &Sample {
        &self.portion.samples[self.index(item)]
    }

    /// Fills one item's part of the pinned buffer.
    pub fn fill(&self, engine: &Engine, item: usize, mut writer: Writer, sizes: &[Size]) -> Result<()> {
        let sample @ Sample { row, header, plan, .. } = self.sample(item);
        let (file, counters) = (self.portion.file(sample), &engine.counters);
        let (jpeg, region) = match self.slice.items[item].route {
            Route::Finished => {
                return render_sample(
                    engine,
                    file,
                    sample,
                    sizes.iter().map(|size| writer.upload(size.area()).1),
                );
            }
            Route::Coded => {
                let image =
                    engine.gpu.as_ref().and_then(|gpu| image(engine, gpu, &self.portion, sample).ok());
                let (jpeg, region) =
                    counters.decode.measure(|| image.expect("it was accepted before").write(&mut writer))?;
                (Some(jpeg), region)
            }
            Route::Region => {
                let (offset, pixels) = writer.upload::<Pixel>(plan.region.size().area());
                with_scratch(engine, header.needs(file.len(), plan.region), |scratch| {
                    counters.decode.measure(|| {
                        header.decode(file, plan.region, scratch, &mut |rows| {
                            let len = rows.size.area();
                            pixels[rows.first * rows.size.width..][..len]
                                .copy_from_slice(&rows.pixels[..len]);
                        })
                    })
                })?;
                (None, Source { offset, width: plan.region.x.len() })
            }
        };
        let targets = (0..sizes.len()).map(|view| engine.demand.first_pixel(sizes, view, *row));
        counters.process.measure(|| writer.finish(plan, jpeg, region, targets));
        Ok(())
    }
}
