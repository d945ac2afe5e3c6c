//! Hands the library's log to the logger `feedmill`. The library's threads never wait for the interpreter: lines are
//! queued, and passed on by whoever next waits for a pipeline.

use std::collections::VecDeque;
use std::fmt::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use pyo3::prelude::*;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

/// Beyond this many, the oldest lines are only counted.
const MAX_LINES: usize = 1000;

/// The lines that Python has not been given yet.
static LINES: Mutex<VecDeque<(Level, String)>> = Mutex::new(VecDeque::new());

/// The number of lines that were dropped since the last [`flush`].
static DROPPED_LINES: AtomicU64 = AtomicU64::new(0);

/// The `tracing` layer that adds each event to [`LINES`].
struct QueueLayer;

impl<S: Subscriber> Layer<S> for QueueLayer {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| match field.name() {
            "message" => line.insert_str(0, &format!("{value:?}")),
            name => _ = write!(line, " {name}={value:?}"),
        });
        let mut lines = LINES.lock();
        if lines.len() == MAX_LINES {
            lines.pop_front();
            DROPPED_LINES.fetch_add(1, Relaxed);
        }
        lines.push_back((*event.metadata().level(), line));
    }
}

/// Starts to queue the library's log.
pub fn start() {
    // Other libraries log requests, which can hold credentials.
    let only_feedmill = Targets::new().with_target("feedmill", Level::INFO);
    _ = tracing_subscriber::registry().with(QueueLayer).with(only_feedmill).try_init();
}

/// Gives the queued lines to Python's logger.
pub fn flush(py: Python) -> PyResult<()> {
    let mut lines = std::mem::take(&mut *LINES.lock());
    let dropped = DROPPED_LINES.swap(0, Relaxed);
    if dropped > 0 {
        lines.push_front((Level::WARN, format!("{dropped} earlier line(s) of the log were left out")));
    }
    for (level, line) in lines {
        let method = match level {
            Level::ERROR => "error",
            Level::WARN => "warning",
            _ => "info",
        };
        let line = feedmill::printable(&line);
        py.import("logging")?.call_method1("getLogger", ("feedmill",))?.call_method1(method, ("%s", line))?;
    }
    Ok(())
}
