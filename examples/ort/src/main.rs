//! Classifies uploads with a ResNet-18 in ONNX Runtime. Concurrent uploads share the model's batches.
//!
//! ```sh
//! pip install onnxruntime onnx timm
//! python examples/export_resnet.py model
//! export ORT_DYLIB_PATH=$(find "$VIRTUAL_ENV" -name 'libonnxruntime.so*')
//! cargo run --release -p classify-ort -- model/resnet18.onnx 127.0.0.1:3000
//! curl --data-binary @photo.jpg localhost:3000/classify
//! ```

use std::error::Error;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::post;
use feedmill::{Batch, DType, ErrorKind, Format, Interpolation, Pipeline, Sample, Service, Source, Spec, op};
use ort::session::Session;
use ort::value::TensorRef;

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

fn predict(session: &mut Session, batch: &Batch) -> Result<Vec<Prediction>, Box<dyn Error + Send + Sync>> {
    let images = batch.tensor("image")?;
    // The engine reads the batch where it lies.
    let input = TensorRef::from_array_view((images.shape(), images.as_slice::<f32>()?))?;
    let outputs = session.run(ort::inputs![input])?;
    let (shape, logits) = outputs[0].try_extract_tensor::<f32>()?;
    let best = |row: &[f32]| row.iter().copied().enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
    Ok(logits.chunks(shape[1] as usize).filter_map(best).collect())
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
    let model = arguments.next().ok_or("name the model's .onnx file")?;
    let address = arguments.next().unwrap_or("127.0.0.1:3000".into());

    let mut session = Session::builder(&ort::init().build()?)?.commit_from_file(model)?;
    let service = Pipeline::start(spec()).await?.serve(move |batch| predict(&mut session, batch))?;

    let router = Router::new().route("/classify", post(classify)).layer(DefaultBodyLimit::max(MAX_UPLOAD));
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    let interrupted = async { _ = tokio::signal::ctrl_c().await };
    axum::serve(listener, router.with_state(service.clone())).with_graceful_shutdown(interrupted).await?;
    Ok(service.drain(TIMEOUT).await?)
}
