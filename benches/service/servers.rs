//! The two services. Both resize to 256, crop to 224, normalise to planes of floats, and run the same model.

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::post;
use bytes::Bytes;
use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};
use feedmill::{Batch, DType, DeviceChoice, ErrorKind, Format, Pipeline, Sample, Service, Source, Spec, op};
use tokio::sync::Semaphore;

use crate::BenchResult;

const SIDE: usize = 224;
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const STD: [f32; 3] = [0.229, 0.224, 0.225];
/// The uploads that the plain service takes at once, which is about what feedmill's holds.
const PLAIN_QUEUE: usize = 128;

/// A trivial model: the sum of some of an image's values.
fn model(image: &[f32]) -> f32 {
    image.iter().step_by(64).sum()
}

pub fn with_feedmill(device: DeviceChoice) -> BenchResult<Router> {
    let spec = Spec::new(Source::push(), 16)
        .device(device)
        .op(op::resize(256))
        .op(op::center_crop(SIDE))
        .output("image", Format::new(DType::F32).normalize(MEAN, STD));
    let service = Pipeline::start_blocking(spec)?.serve(|batch: &Batch| {
        let images = batch.tensor("image")?.as_slice::<f32>()?;
        Ok::<_, feedmill::Error>(Vec::from_iter(images.chunks(3 * SIDE * SIDE).map(model)))
    })?;
    let handler = async |State(service): State<Service<f32>>, upload: Bytes| match service
        .try_call(Sample::encoded(upload))
        .await
    {
        Ok(reply) => Ok(reply.value().to_string()),
        Err(error) if error.kind() == ErrorKind::Overload => Err(StatusCode::TOO_MANY_REQUESTS),
        Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
    };
    Ok(Router::new().route("/", post(handler)).layer(DefaultBodyLimit::disable()).with_state(service))
}

/// Only the part that the crop keeps is resized.
fn prepare(upload: &[u8]) -> BenchResult<Vec<f32>> {
    let picture = image::load_from_memory(upload)?.into_rgb8();
    let (width, height) = picture.dimensions();
    let kept = f64::from(width.min(height)) * SIDE as f64 / 256.0;
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear));
    let options = options.crop((f64::from(width) - kept) / 2.0, (f64::from(height) - kept) / 2.0, kept, kept);
    let mut small = Image::new(SIDE as u32, SIDE as u32, PixelType::U8x3);
    Resizer::new().resize(&ImageRef::new(width, height, &picture, PixelType::U8x3)?, &mut small, &options)?;
    let mut planes = Vec::with_capacity(3 * SIDE * SIDE);
    for channel in 0..3 {
        let scale = 1.0 / (255.0 * STD[channel]);
        let offset = MEAN[channel] / STD[channel];
        planes.extend(
            small.buffer().as_chunks::<3>().0.iter().map(|pixel| f32::from(pixel[channel]) * scale - offset),
        );
    }
    Ok(planes)
}

/// Each upload is worked on by one of the runtime's blocking threads.
pub fn plain() -> Router {
    let handler = async |State(room): State<Arc<Semaphore>>, upload: Bytes| {
        let _permit = room.try_acquire().map_err(|_| StatusCode::TOO_MANY_REQUESTS)?;
        match tokio::task::spawn_blocking(move || prepare(&upload).map(|image| model(&image))).await {
            Ok(Ok(result)) => Ok(result.to_string()),
            _ => Err(StatusCode::INTERNAL_SERVER_ERROR),
        }
    };
    let room = Arc::new(Semaphore::new(PLAIN_QUEUE));
    Router::new().route("/", post(handler)).layer(DefaultBodyLimit::disable()).with_state(room)
}
