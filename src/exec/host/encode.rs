//! Turns the pictures of outputs that have `encode` into files, on the CPU pool.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use bytes::Bytes;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::render::{self, RenderTargets};
use super::render_sample;
use crate::base::error::Result;
use crate::base::format::{Channels, DType, Format, Layout};
use crate::base::geometry::Size;
use crate::base::pixel::Rgb8;
use crate::base::simd::vectorised;
use crate::codec::{Encoding, ScratchNeeds};
use crate::exec::{Executor, PlannedSample, RowFailures};
use crate::memory::too_large;
use crate::runtime::host::BumpAllocator;
use crate::spec::{OutputConfig, OutputContent};
use crate::tensor::{self, Tensor};

/// A file, with the number of its output and its row in the ticket.
pub struct EncodedPicture {
    pub output: usize,
    pub row: usize,
    pub file: Bytes,
}

/// The format in which an encoder takes the pictures of an output that has `format`.
fn encoder_format(format: &Format) -> Format {
    let channels = if format.channels == Channels::Gray { Channels::Gray } else { Channels::Rgb };
    Format::new(DType::U8).layout(Layout::Nhwc).channels(channels)
}

vectorised! {
    fn drop_fourth_bytes(pixels: &[Rgb8], levels: &mut [u8]) {
        for (into, pixel) in levels.as_chunks_mut().0.iter_mut().zip(pixels) {
            let [red, green, blue, _] = pixel.to_le_bytes();
            *into = [red, green, blue];
        }
    }
}

/// Encodes pixels. `levels` is room for three bytes of each.
fn encode_pixels(
    pixels: &[Rgb8],
    size: Size,
    output: &Format,
    encoding: Encoding,
    levels: &mut [u8],
) -> Result<Bytes> {
    let format = encoder_format(output);
    let levels = &mut levels[..format.image_bytes(size)];
    if format.channels == Channels::Gray {
        tensor::pack(&pixels[..size.area()], &format, &format.table(), levels, (0, 1));
    } else {
        drop_fourth_bytes(pixels, levels);
    }
    encoding.encode(levels, size)
}

/// The memory that rendering and encoding a sample uses.
pub fn needs(sample: &PlannedSample) -> ScratchNeeds {
    let rendering = render::needs(sample);
    let views = || sample.plan.views.iter().map(|view| BumpAllocator::bytes::<u8>(view.shape.stored_bytes()));
    let largest = views().max().unwrap_or(0);
    ScratchNeeds {
        scratch: views().sum::<usize>() + rendering.scratch.max(largest),
        library: rendering.library.max(largest),
    }
}

impl Executor {
    /// Decodes each sample, runs its plan and encodes its pictures, in one task and without a buffer of the batch's.
    /// The files of one row may have `max_row_bytes`.
    pub async fn render_files(
        self: &Arc<Self>,
        sequence: u64,
        samples: Vec<PlannedSample>,
        max_row_bytes: u64,
        failures: &mut RowFailures,
    ) -> Result<Vec<EncodedPicture>> {
        let samples = Arc::new(samples);
        let files = Arc::new(Mutex::new(Vec::new()));
        let task = {
            let executor = self.clone();
            let samples = samples.clone();
            let files = files.clone();
            move |index: usize, scratch: &mut [u8]| {
                let encoded = executor.render_and_encode(&samples[index], scratch)?;
                let bytes = encoded.iter().map(|picture| picture.file.len() as u64).sum();
                let rows = (encoded.len() / executor.shared.config.outputs.len()) as u64;
                if bytes > max_row_bytes.saturating_mul(rows) {
                    let error = too_large("its encoded file", bytes);
                    return Err(error.with_help("raise `limits.memory`, or lower `batch_size`"));
                }
                files.lock().extend(encoded);
                Ok(())
            }
        };
        let needs = {
            let samples = samples.clone();
            move |index: usize| Some(needs(&samples[index]))
        };
        let outcomes = self.map_with_scratch(sequence, samples.len(), 1, needs, task).await;
        for (sample, outcome) in samples.iter().zip(outcomes) {
            match outcome {
                Ok(()) => self.shared.counters.count_cpu_decode("sizes vary"),
                Err(error) => failures.fail(sample.row, error)?,
            }
        }
        Ok(std::mem::take(&mut *files.lock()))
    }

    fn render_and_encode(&self, sample: &PlannedSample, scratch: &mut [u8]) -> Result<Vec<EncodedPicture>> {
        let counters = &self.shared.counters;
        let mut scratch = BumpAllocator(scratch);
        let views = &sample.plan.views;
        let mut pictures: SmallVec<[&mut [Rgb8]; 2]> =
            views.iter().map(|view| scratch.take(view.shape.stored_bytes() / size_of::<Rgb8>())).collect();
        let targets = RenderTargets {
            views: pictures.iter_mut().map(|picture| cast_slice_mut(picture)).collect(),
            earlier_phase: &|_, _| &[],
        };
        render_sample(counters, sample, targets, scratch.0)?;
        let mut files = Vec::new();
        for (number, output) in self.shared.config.outputs.iter().enumerate() {
            let OutputConfig { content: OutputContent::Images(format), encoding: Some(encoding), .. } =
                output
            else {
                continue;
            };
            for (view, pixels) in
                views.iter().zip(&pictures).filter(|(view, _)| view.place.index == output.views[0])
            {
                let encode =
                    || encode_pixels(cast_slice(pixels), view.shape.size(), format, *encoding, scratch.0);
                let file = counters.convert.measure(encode)?;
                files.push(EncodedPicture { output: number, row: sample.row + view.place.region, file });
            }
        }
        Ok(files)
    }

    /// Encodes each row of an output's tensor for which `is_valid` holds. The other rows get empty files.
    pub async fn encode_rows(
        &self,
        sequence: u64,
        tensor: &Tensor,
        encoding: Encoding,
        is_valid: Vec<bool>,
    ) -> Result<Vec<Bytes>> {
        let workers = &self.shared.workers;
        let mut tensor = tensor.clone();
        if tensor.device().is_some() {
            tensor = workers.map(sequence, 1, 1, move |_| tensor.to_host()).await.remove(0)?;
        }
        let counters = self.shared.counters.clone();
        let rows = is_valid.len();
        let encode = move |row: usize| match is_valid[row] {
            true => counters.convert.measure(|| encode_row(&tensor, row, encoding)),
            false => Ok(Bytes::new()),
        };
        workers.map(sequence, rows, 1, encode).await.into_iter().collect()
    }
}

/// Encodes one row of a tensor of images on the host.
fn encode_row(tensor: &Tensor, row: usize, encoding: Encoding) -> Result<Bytes> {
    let (format, [height, width]) =
        tensor.format().zip(tensor.image_size()).expect("only images are encoded");
    let size = Size::new(height, width);
    let len = format.image_bytes(size);
    let elements = &tensor.as_bytes()?[row * len..][..len];
    if *format == encoder_format(format) {
        return encoding.encode(elements, size);
    }
    let mut pixels = vec![0; size.area()];
    tensor::unpack(elements, (0, 1), format, &mut pixels);
    encode_pixels(&pixels, size, format, encoding, &mut vec![0; 3 * size.area()])
}
