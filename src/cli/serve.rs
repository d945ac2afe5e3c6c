//! `feedmill run --metrics`: metrics for Prometheus, and a health route.
//!
//! Two fixed routes need little of HTTP. Nothing that a client sends can take more than a bounded time and room.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::{Handle, Spec};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use super::{Failure, Outcome};

/// The clients that are served at once.
const THREADS: usize = 4;
/// For a client to send its request, and again to take the answer.
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_HEAD: usize = 16 << 10;

/// Doubles the backslashes of the pipeline's `name`, since the exporter takes those of a label for escapes.
pub fn with_label_escaped(spec: Spec) -> Spec {
    match serde_json::json!(spec.get("name")).as_str() {
        Some(name) => spec.set("name", name.replace('\\', r"\\")),
        None => spec,
    }
}

static PIPELINE: OnceLock<Handle> = OnceLock::new();

/// Until this is called, `/health` says that the pipeline is starting.
pub fn report_on(pipeline: Handle) {
    PIPELINE.get_or_init(|| pipeline);
}

/// Serves until the process ends.
pub fn start(address: &str) -> Outcome {
    let listener = TcpListener::bind(address).map_err(|cause| {
        let help = "give a free HOST:PORT, such as 127.0.0.1:9100";
        Failure::call(format_args!("cannot serve metrics at `{address}`: {cause}\n  help: {help}"))
    })?;
    let recorder = PrometheusBuilder::new().install_recorder().map_err(Failure::run)?;
    tracing::info!("serving http://{}/metrics and /health", listener.local_addr().map_err(Failure::run)?);
    let listener = Arc::new(listener);
    for _ in 0..THREADS {
        let (listener, recorder) = (listener.clone(), recorder.clone());
        let serve = move || {
            for client in listener.incoming() {
                match client {
                    // A client that has gone needs no answer.
                    Ok(client) => _ = answer(client, &recorder, PIPELINE.get()),
                    // The process may be out of descriptors for now.
                    Err(_) => std::thread::sleep(Duration::from_millis(100)),
                }
            }
        };
        std::thread::Builder::new().name("feedmill-http".into()).spawn(serve).map_err(Failure::run)?;
    }
    Ok(())
}

/// A request up to its empty line. Any body is ignored.
fn head(client: &mut TcpStream) -> io::Result<String> {
    let (mut bytes, mut len, deadline) = ([0; MAX_HEAD], 0, Instant::now() + PATIENCE);
    while ![&b"\n\r\n"[..], b"\n\n"].iter().any(|end| memchr::memmem::find(&bytes[..len], end).is_some()) {
        // No time left is an error here.
        client.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        match client.read(&mut bytes[len..])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => len += count,
        }
    }
    Ok(String::from_utf8_lossy(&bytes[..len]).into())
}

fn answer(mut client: TcpStream, recorder: &PrometheusHandle, pipeline: Option<&Handle>) -> io::Result<()> {
    let head = head(&mut client)?;
    let mut words = head.split([' ', '?']);
    let (method, path) = (words.next(), words.next());
    let (status, text) = match path {
        Some("/metrics") => ("200 OK", recorder.render()),
        Some("/health") => match trouble(pipeline) {
            Some(trouble) => ("503 Service Unavailable", trouble),
            None => ("200 OK", "ok\n".into()),
        },
        _ => ("404 Not Found", "there are /metrics and /health\n".into()),
    };
    let fixed = "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\nConnection: close";
    let (len, body) = (text.len(), if method == Some("HEAD") { "" } else { &text });
    client.set_write_timeout(Some(PATIENCE))?;
    client
        .write_all(format!("HTTP/1.1 {status}\r\n{fixed}\r\nContent-Length: {len}\r\n\r\n{body}").as_bytes())
}

fn trouble(pipeline: Option<&Handle>) -> Option<String> {
    let Some(pipeline) = pipeline else { return Some("starting\n".into()) };
    pipeline.statistics().stalled.map(|stage| format!("the {stage} stage has stalled\n"))
}
