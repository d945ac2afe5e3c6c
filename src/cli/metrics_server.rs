//! `feedmill run --metrics`: metrics for Prometheus, and a health route.
//!
//! Two fixed routes need little of HTTP. Nothing that a client sends can take more than a bounded time and room.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::{Handle, Spec};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use super::{CommandError, CommandResult};

/// The clients that are served at once.
const THREADS: usize = 4;
/// How long a client may take to send its request, and again to take the answer.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);
/// The most bytes in a request's line and headers.
const MAX_HEAD: usize = 16 << 10;

/// Doubles the backslashes of the pipeline's `name`, since the exporter takes those of a label for escapes.
pub fn with_label_escaped(spec: Spec) -> Spec {
    match serde_json::json!(spec.get("name")).as_str() {
        Some(name) => spec.set("name", name.replace('\\', r"\\")),
        None => spec,
    }
}

/// The pipeline that `/health` reports on.
static PIPELINE: OnceLock<Handle> = OnceLock::new();

/// Sets the pipeline that `/health` reports on. Until then, `/health` says that it is starting.
pub fn set_pipeline(pipeline: Handle) {
    PIPELINE.get_or_init(|| pipeline);
}

/// Serves until the process ends.
pub fn start(address: &str) -> CommandResult {
    let listener = TcpListener::bind(address).map_err(|cause| {
        let help = "give a free HOST:PORT, such as 127.0.0.1:9100";
        CommandError::usage(format_args!("cannot serve metrics at `{address}`: {cause}\n  help: {help}"))
    })?;
    let recorder = PrometheusBuilder::new().install_recorder().map_err(CommandError::runtime)?;
    tracing::info!(
        "serving http://{}/metrics and /health",
        listener.local_addr().map_err(CommandError::runtime)?
    );
    let listener = Arc::new(listener);
    for _ in 0..THREADS {
        let listener = listener.clone();
        let recorder = recorder.clone();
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
        std::thread::Builder::new()
            .name("feedmill-http".into())
            .spawn(serve)
            .map_err(CommandError::runtime)?;
    }
    Ok(())
}

/// Reads a request up to its empty line. Any body is ignored.
fn read_head(client: &mut TcpStream) -> io::Result<String> {
    let mut bytes = [0; MAX_HEAD];
    let mut len = 0;
    let deadline = Instant::now() + CLIENT_TIMEOUT;
    while ![&b"\n\r\n"[..], b"\n\n"].iter().any(|end| memchr::memmem::find(&bytes[..len], end).is_some()) {
        // At the deadline the timeout is zero, which `set_read_timeout` refuses with an error.
        client.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        match client.read(&mut bytes[len..])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => len += count,
        }
    }
    Ok(String::from_utf8_lossy(&bytes[..len]).into())
}

fn answer(mut client: TcpStream, recorder: &PrometheusHandle, pipeline: Option<&Handle>) -> io::Result<()> {
    let head = read_head(&mut client)?;
    let mut words = head.split([' ', '?']);
    let method = words.next();
    let path = words.next();
    let (status, text) = match path {
        Some("/metrics") => ("200 OK", recorder.render()),
        Some("/health") => match health_problem(pipeline) {
            Some(problem) => ("503 Service Unavailable", problem),
            None => ("200 OK", "ok\n".into()),
        },
        _ => ("404 Not Found", "there are /metrics and /health\n".into()),
    };
    let headers = "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\nConnection: close";
    let len = text.len();
    let body = if method == Some("HEAD") { "" } else { &text };
    client.set_write_timeout(Some(CLIENT_TIMEOUT))?;
    let response = format!("HTTP/1.1 {status}\r\n{headers}\r\nContent-Length: {len}\r\n\r\n{body}");
    client.write_all(response.as_bytes())
}

/// Why the pipeline is not healthy, or `None` if it is.
fn health_problem(pipeline: Option<&Handle>) -> Option<String> {
    let Some(pipeline) = pipeline else { return Some("starting\n".into()) };
    pipeline.statistics().stalled.map(|stage| format!("the {stage} stage has stalled\n"))
}
