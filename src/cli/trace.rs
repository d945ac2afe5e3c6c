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

use super::{CommandError, CommandResult};

/// Recording stops here, which keeps the file under about 50 MB.
const MAX_EVENTS: usize = 400_000;

/// The recording, between [`begin`] and [`write()`].
static TIMELINE: Mutex<Option<Timeline>> = Mutex::new(None);

/// What has been recorded so far. Times are in microseconds since `start`.
struct Timeline {
    start: Instant,
    /// Stage spans that have not closed, with their start.
    open: HashMap<span::Id, (f64, TraceFields)>,
    slices: Vec<TraceSlice>,
}

/// One interval of work on the timeline.
struct TraceSlice {
    /// The stage or the device queue that did the work.
    category: String,
    start: f64,
    duration: f64,
    /// What ran: a batch, a transfer or a kernel.
    name: String,
}

/// The fields of a span or an event, by name.
#[derive(Default)]
struct TraceFields(Map<String, Value>);

impl Visit for TraceFields {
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

impl TraceFields {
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

/// Calls `update` with the timeline and the time in microseconds, while the recording is on.
fn record(update: impl FnOnce(&mut Timeline, f64)) {
    if let Some(timeline) = timeline().as_mut().filter(|timeline| timeline.slices.len() < MAX_EVENTS) {
        update(timeline, timeline.start.elapsed().as_secs_f64() * 1e6);
    }
}

/// The `tracing` layer that records the stages' spans and the device's events.
pub struct TraceLayer;

impl<S: Subscriber> Layer<S> for TraceLayer {
    fn on_new_span(&self, span: &span::Attributes<'_>, id: &span::Id, _: Context<'_, S>) {
        if span.metadata().name() == "stage" {
            let mut fields = TraceFields::default();
            span.record(&mut fields);
            record(|timeline, now| _ = timeline.open.insert(id.clone(), (now, fields)));
        }
    }

    fn on_close(&self, id: span::Id, _: Context<'_, S>) {
        record(|timeline, now| {
            if let Some((start, fields)) = timeline.open.remove(&id) {
                timeline.slices.push(TraceSlice {
                    category: fields.text("stage").into(),
                    start,
                    duration: now - start,
                    name: format!("batch {}", fields.text("batch")),
                });
            }
        });
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if event.metadata().target() == "feedmill::device" {
            let mut fields = TraceFields::default();
            event.record(&mut fields);
            let category = format!("device queue {}", fields.text("queue"));
            let name = fields.text("command").into();
            record(|timeline, now| {
                let start = now - fields.number("began_us_ago");
                timeline.slices.push(TraceSlice { category, start, duration: fields.number("us"), name });
            });
        }
    }
}

/// Starts the recording.
pub fn begin() {
    *timeline() = Some(Timeline { start: Instant::now(), open: HashMap::new(), slices: Vec::new() });
}

/// Ends the recording, and writes it to `path`.
pub fn write(path: &Path) -> CommandResult {
    let mut slices = timeline().take().map(|timeline| timeline.slices).unwrap_or_default();
    slices.retain(|slice| slice.start >= 0.0);
    slices.sort_by(|a, b| a.start.total_cmp(&b.start));
    // Slices on one track must not overlap, so a stage gets a track for each batch that it has in hand.
    // A track is its category and the end of its last slice.
    let mut tracks = Vec::<(String, f64)>::new();
    let mut events = Vec::new();
    for TraceSlice { category, start, duration, name } in slices {
        let free_track = tracks.iter().position(|(other, end)| *other == category && *end <= start);
        let track = free_track.unwrap_or_else(|| {
            events.push(json!({ "ph": "M", "name": "thread_name", "pid": 1, "tid": tracks.len() + 1, "args": { "name": category } }));
            tracks.push((category.clone(), 0.0));
            tracks.len() - 1
        });
        tracks[track].1 = start + duration;
        events.push(json!({ "ph": "X", "name": name, "cat": category, "pid": 1, "tid": track + 1, "ts": start, "dur": duration }));
    }
    std::fs::write(path, json!({ "traceEvents": events }).to_string())
        .map_err(|cause| CommandError::cannot_write(path, cause))
}
