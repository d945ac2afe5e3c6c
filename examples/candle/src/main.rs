//! Classifies uploads with a ResNet-18 in candle. Concurrent uploads share the model's batches.
//!
//! ```sh
//! curl --location --output resnet18.safetensors \
//!     https://huggingface.co/timm/resnet18.a1_in1k/resolve/main/model.safetensors
//! cargo run --release -p classify-candle -- resnet18.safetensors 127.0.0.1:3000
//! curl --data-binary @photo.jpg localhost:3000/classify
//! ```

mod resnet;

use std::error::Error;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::post;
use candle_core::{Device, Tensor};
use feedmill::{Batch, DType, ErrorKind, Format, Interpolation, Pipeline, Sample, Service, Source, Spec, op};
use resnet::ResNet18;

const MAX_UPLOAD: usize = 32 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);

/// The best class of an image, and its logit.
type Prediction = (usize, f32);

/// What timm does to an image for `resnet18.a1_in1k`.
fn spec() -> Spec {
    Spec::new(Source::push(), 16)
        .op(op::resize(235).interpolation(Interpolation::Bicubic))
        .op(op::center_crop(224))
        .output("image", Format::new(DType::F32).normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
}

fn predict(model: &ResNet18, batch: &Batch) -> Result<Vec<Prediction>, Box<dyn Error + Send + Sync>> {
    let images = batch.tensor("image")?;
    let logits = Tensor::from_slice(images.as_slice::<f32>()?, images.shape(), &Device::Cpu)?.apply(model)?;
    let classes = logits.argmax(1)?.to_vec1::<u32>()?.into_iter().map(|class| class as usize);
    Ok(classes.zip(logits.max(1)?.to_vec1()?).collect())
}

async fn classify(State(service): State<Service<Prediction>>, upload: Bytes) -> (StatusCode, String) {
    match service.try_call(Sample::encoded(upload).key("the upload").timeout(TIMEOUT)).await {
        Ok(reply) => {
            let (class, logit) = reply.into_value();
            (StatusCode::OK, format!("{{\"class\": {class}, \"logit\": {logit}}}\n"))
        }
        Err(error) => (status(error.kind()), format!("{}\n", error.message())),
    }
}

fn status(kind: ErrorKind) -> StatusCode {
    match kind {
        ErrorKind::Sample => StatusCode::UNPROCESSABLE_ENTITY,
        ErrorKind::Overload => StatusCode::TOO_MANY_REQUESTS,
        ErrorKind::Expired | ErrorKind::Closed => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let model = arguments.next().ok_or("name the model's .safetensors file")?;
    let address = arguments.next().unwrap_or("127.0.0.1:3000".into());

    let model = ResNet18::load(std::fs::read(model)?)?;
    let service = Pipeline::start(spec()).await?.serve(move |batch| predict(&model, batch))?;

    let router = Router::new().route("/classify", post(classify)).layer(DefaultBodyLimit::max(MAX_UPLOAD));
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    let interrupted = async { _ = tokio::signal::ctrl_c().await };
    axum::serve(listener, router.with_state(service.clone())).with_graceful_shutdown(interrupted).await?;
    Ok(service.drain(TIMEOUT).await?)
}
