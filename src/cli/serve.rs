//! `feedmill run --metrics`: metrics for Prometheus, and a health route.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use feedmill::Handle;
use metrics_exporter_prometheus::PrometheusBuilder;
use tiny_http::{Header, Response, Server};

use crate::{Failure, Outcome};

/// Serves until the process ends. The pipeline counts as healthy once its handle is in the result.
pub fn start(address: &str) -> Outcome<Arc<OnceLock<Handle>>> {
    let server = Server::http(address).map_err(|cause| {
        Failure::call(format_args!("cannot serve metrics at `{address}`: {cause}\n  help: give a free HOST:PORT, such as 127.0.0.1:9100"))
    })?;
    let recorder = PrometheusBuilder::new().install_recorder().map_err(Failure::run)?;
    server
        .server_addr()
        .to_ip()
        .inspect(|address: &SocketAddr| tracing::info!("serving http://{address}/metrics and /health"));
    let pipeline = Arc::<OnceLock<Handle>>::default();
    let running = pipeline.clone();
    let serve = move || {
        for request in server.incoming_requests() {
            let (status, text) = match request.url().split('?').next() {
                Some("/metrics") => (200, recorder.render()),
                Some("/health") => health(running.get()),
                _ => (404, "there are /metrics and /health\n".into()),
            };
            let kind = Header::from_bytes("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
                .expect("it is ASCII");
            // A client that has gone needs no answer.
            let _ = request.respond(Response::from_string(text).with_status_code(status).with_header(kind));
        }
    };
    std::thread::Builder::new().name("feedmill-http".into()).spawn(serve).map_err(Failure::run)?;
    Ok(pipeline)
}

fn health(pipeline: Option<&Handle>) -> (u16, String) {
    match pipeline.map(|pipeline| pipeline.statistics().stalled) {
        None => (503, "starting\n".into()),
        Some(Some(stage)) => (503, format!("the {stage} stage has stalled\n")),
        Some(None) => (200, "ok\n".into()),
    }
}
