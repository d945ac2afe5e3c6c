//! `feedmill run --metrics`: metrics for Prometheus, and the routes for health and readiness.
//!
//! Three fixed routes need little of HTTP. Nothing that a client sends can take more than a bounded time and room.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::{Handle, Spec, Statistics};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use parking_lot::Mutex;

use crate::cli::{CommandError, CommandResult};

/// The clients that are served at once.
const THREADS: usize = 4;
/// How long a client may take to send its request, and again to take the answer.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);
/// The most bytes in a request's line and headers.
const MAX_HEAD: usize = 16 << 10;

/// The upper bounds of the histograms' buckets, in seconds.
const BUCKETS: [f64; 14] =
    [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 90.0, 300.0, 1800.0];
/// How often the histograms' samples are counted into their buckets. They pile up until then.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);

/// Doubles the backslashes of the pipeline's `name`, since the exporter takes those of a label for escapes.
pub fn with_label_escaped(spec: Spec) -> Spec {
    match serde_json::json!(spec.get("name")).as_str() {
        Some(name) => spec.set("name", name.replace('\\', r"\\")),
        None => spec,
    }
}

/// The pipeline that `/health` and `/ready` report on.
static PIPELINE: Mutex<Option<Handle>> = Mutex::new(None);

/// Sets the pipeline that `/health` and `/ready` report on. Until there is one, they say that it is starting.
pub fn set_pipeline(pipeline: Handle) {
    *PIPELINE.lock() = Some(pipeline);
}

/// Serves until the process ends.
pub fn start(address: &str) -> CommandResult {
    let listener = TcpListener::bind(address).map_err(|cause| {
        let help = "give a free HOST:PORT, such as 127.0.0.1:9100";
        CommandError::usage(format_args!("cannot serve metrics at `{address}`: {cause}\n  help: {help}"))
    })?;
    let recorder =
        PrometheusBuilder::new().set_buckets(&BUCKETS).and_then(PrometheusBuilder::install_recorder);
    let recorder = recorder.map_err(CommandError::runtime)?;
    let kept = recorder.clone();
    spawn(move || {
        loop {
            std::thread::sleep(UPKEEP_INTERVAL);
            kept.run_upkeep();
        }
    })?;
    tracing::info!(
        "serving http://{}/metrics, /health and /ready",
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
                    Ok(client) => _ = answer(client, &recorder),
                    // The process may be out of descriptors for now.
                    Err(_) => std::thread::sleep(Duration::from_millis(100)),
                }
            }
        };
        spawn(serve)?;
    }
    Ok(())
}

fn spawn(work: impl FnOnce() + Send + 'static) -> CommandResult {
    std::thread::Builder::new()
        .name("feedmill-http".into())
        .spawn(work)
        .map(drop)
        .map_err(CommandError::runtime)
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

fn answer(mut client: TcpStream, recorder: &PrometheusHandle) -> io::Result<()> {
    let head = read_head(&mut client)?;
    let mut words = head.split([' ', '?']);
    let method = words.next();
    let path = words.next();
    let (status, text) = match path {
        Some("/metrics") => ("200 OK", recorder.render()),
        Some("/health") => verdict(|now| now.stalled.map(|stage| format!("the {stage} stage has stalled"))),
        Some("/ready") => verdict(|now| now.not_ready),
        _ => ("404 Not Found", "there are /metrics, /health and /ready\n".into()),
    };
    let headers = "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\nConnection: close";
    let len = text.len();
    let body = if method == Some("HEAD") { "" } else { &text };
    client.set_write_timeout(Some(CLIENT_TIMEOUT))?;
    let response = format!("HTTP/1.1 {status}\r\n{headers}\r\nContent-Length: {len}\r\n\r\n{body}");
    client.write_all(response.as_bytes())
}

/// The status and the text for what `problem` finds in the pipeline's statistics.
fn verdict(problem: impl FnOnce(Statistics) -> Option<String>) -> (&'static str, String) {
    let pipeline = PIPELINE.lock().clone();
    match pipeline.map_or(Some("starting".into()), |pipeline| problem(pipeline.statistics())) {
        Some(problem) => ("503 Service Unavailable", problem + "\n"),
        None => ("200 OK", "ok\n".into()),
    }
}
