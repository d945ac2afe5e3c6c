//! An actix-web service that turns an uploaded image into 64 x 64 grey levels. Callers wait their turn.
//!
//! ```sh
//! cargo run --release --example actix_service -- 127.0.0.1:3000
//! curl --data-binary @photo.jpg localhost:3000/levels --output levels.bin
//! ```

use actix_web::error::{ErrorInternalServerError, ErrorUnprocessableEntity};
use actix_web::{App, HttpServer, web};
use feedmill::{Channels, DType, ErrorKind, Format, Op, Pipeline, Sample, Sender, Source, Spec};

/// Answers with the 64 x 64 grey levels, one byte each.
async fn levels(sender: web::Data<Sender>, upload: web::Bytes) -> actix_web::Result<Vec<u8>> {
    let to_response = |error: feedmill::Error| match error.kind() {
        ErrorKind::Sample => ErrorUnprocessableEntity(error),
        _ => ErrorInternalServerError(error),
    };
    let row = sender.request(Sample::encoded(upload).key("the upload")).await.map_err(to_response)?;
    let bytes = row.tensor("image").and_then(|image| image.as_bytes()).map_err(to_response)?;
    Ok(bytes.to_vec())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let spec = Spec::new(Source::push(), 16).op(Op::resize([64, 64]));
    let mut pipeline =
        Pipeline::start_blocking(spec.output("image", Format::new(DType::U8).channels(Channels::Gray)))?;
    let sender = web::Data::new(pipeline.sender()?);
    let app = move || {
        App::new()
            .app_data(sender.clone())
            .app_data(web::PayloadConfig::new(16 << 20))
            .route("/levels", web::post().to(levels))
    };
    let server = HttpServer::new(app).bind(address)?;
    println!("listening on {}", server.addrs()[0]);
    actix_web::rt::System::new().block_on(server.run())?;
    Ok(pipeline.shutdown_blocking()?)
}
