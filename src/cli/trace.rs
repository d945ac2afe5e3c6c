//! `bench --trace`: a timeline of stages, transfers and kernels in the Chrome trace format, which
//! Perfetto opens. It is made from the library's `tracing` spans and events.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use serde_json::{Map, Value, json};
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber, span};
use tracing_subscriber::layer::{Context, Layer};

use super::{Failure, Outcome};

/// Recording stops here, which keeps the file under about 50 MB.
const MAX_EVENTS: usize = 400_000;

static TIMELINE: Mutex<Option<Timeline>> = Mutex::new(None);

struct Timeline {
    start: Instant,
    /// Stage spans that have not closed, with their start.
    open: HashMap<span::Id, (f64, Fields)>,
    /// A row's name, the start and the length in microseconds, and the name of what ran.
    slices: Vec<(String, f64, f64, String)>,
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_f64(&mut self, field: &Field, value: f64) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

impl Fields {
    fn text(&self, name: &str) -> &str {
        self.0.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    fn number(&self, name: &str) -> f64 {
        self.0.get(name).and_then(Value::as_f64).unwrap_or_default()
    }
}

fn timeline() -> MutexGuard<'static, Option<Timeline>> {
    TIMELINE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Calls `note` with the time in microseconds, while the recording is on.
fn record(note: impl FnOnce(&mut Timeline, f64)) {
    if let Some(timeline) = timeline().as_mut().filter(|timeline| timeline.slices.len() < MAX_EVENTS) {
        note(timeline, timeline.start.elapsed().as_secs_f64() * 1e6);
    }
}

pub struct Recorder;

impl<S: Subscriber> Layer<S> for Recorder {
    fn on_new_span(&self, span: &span::Attributes<'_>, id: &span::Id, _: Context<'_, S>) {
        if span.metadata().name() == "stage" {
            let mut fields = Fields::default();
            span.record(&mut fields);
            record(|timeline, now| _ = timeline.open.insert(id.clone(), (now, fields)));
        }
    }

    fn on_close(&self, id: span::Id, _: Context<'_, S>) {
        record(|timeline, now| {
            if let Some((start, fields)) = timeline.open.remove(&id) {
                timeline.slices.push((
                    fields.text("stage").into(),
                    start,
                    now - start,
                    format!("batch {}", fields.text("batch")),
                ));
            }
        });
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if event.metadata().target() == "feedmill::device" {
            let mut fields = Fields::default();
            event.record(&mut fields);
            let (row, name) =
                (format!("device queue {}", fields.text("queue")), fields.text("command").into());
            record(|timeline, now| {
                timeline.slices.push((row, now - fields.number("began_us_ago"), fields.number("us"), name))
            });
        }
    }
}

pub fn begin() {
    *timeline() = Some(Timeline { start: Instant::now(), open: HashMap::new(), slices: Vec::new() });
}

pub fn write(path: &Path) -> Outcome {
    let mut slices = timeline().take().map(|timeline| timeline.slices).unwrap_or_default();
    slices.retain(|slice| slice.1 >= 0.0);
    slices.sort_by(|a, b| a.1.total_cmp(&b.1));
    // Slices on one track must not overlap, so a stage gets a track for each batch that it has in hand.
    let (mut tracks, mut events) = (Vec::<(String, f64)>::new(), Vec::new());
    for (row, start, length, name) in slices {
        let track = tracks.iter().position(|track| track.0 == row && track.1 <= start).unwrap_or_else(|| {
            events.push(json!({ "ph": "M", "name": "thread_name", "pid": 1, "tid": tracks.len() + 1, "args": { "name": row } }));
            tracks.push((row.clone(), 0.0));
            tracks.len() - 1
        });
        tracks[track].1 = start + length;
        events.push(json!({ "ph": "X", "name": name, "cat": row, "pid": 1, "tid": track + 1, "ts": start, "dur": length }));
    }
    std::fs::write(path, json!({ "traceEvents": events }).to_string())
        .map_err(|cause| Failure::write(path, cause))
}
