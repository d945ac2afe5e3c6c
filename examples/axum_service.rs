//! An axum service that prepares uploaded images for a model. Uploads share batches, each caller gets its own
//! row or its own error, and overload is answered with 429 at once.
//!
//! ```sh
//! cargo run --release --example axum_service -- 127.0.0.1:3000
//! curl --data-binary @photo.jpg localhost:3000/tensor --output tensor.bin
//! ```

use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::post;
use feedmill::{DType, Error, ErrorKind, Format, Op, Pipeline, Sample, Sender, Source, Spec};

const BATCH_SIZE: usize = 16;
const MAX_WAIT: Duration = Duration::from_millis(10);
const MAX_UPLOAD: usize = 16 << 20;

fn spec() -> Spec {
    Spec::new(Source::push(), BATCH_SIZE)
        .max_wait(MAX_WAIT)
        .set("limits.max_bytes", MAX_UPLOAD)
        .op(Op::resize(256))
        .op(Op::center_crop(224))
        .output("image", Format::new(DType::F16).normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
}

fn router(sender: Sender) -> Router {
    Router::new().route("/tensor", post(tensor)).layer(DefaultBodyLimit::max(MAX_UPLOAD)).with_state(sender)
}

/// Answers with the 3 x 224 x 224 half floats.
async fn tensor(State(sender): State<Sender>, upload: Bytes) -> Result<Vec<u8>, (StatusCode, String)> {
    let row = async { sender.try_request(Sample::encoded(upload).key("the upload"))?.await };
    row.await.and_then(|row| Ok(row.tensor("image")?.as_bytes()?.to_vec())).map_err(error_response)
}

/// The HTTP status and body for a request that failed.
fn error_response(error: Error) -> (StatusCode, String) {
    let status = match error.kind() {
        ErrorKind::Overload => StatusCode::TOO_MANY_REQUESTS,
        ErrorKind::Sample => StatusCode::UNPROCESSABLE_ENTITY,
        ErrorKind::Closed => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (status, format!("{}\n", error.message()))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let mut pipeline = Pipeline::start(spec()).await?;
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    let interrupted = async { _ = tokio::signal::ctrl_c().await };
    axum::serve(listener, router(pipeline.sender()?)).with_graceful_shutdown(interrupted).await?;
    Ok(pipeline.shutdown().await?)
}
