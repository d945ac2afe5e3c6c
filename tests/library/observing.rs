//! Statistics and spans.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use feedmill::OnError;
use futures::FutureExt;
use tracing::span::{Attributes, Id};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::support::*;

const STAGES: [&str; 4] = ["loader", "augment", "rearrange", "output"];

#[test]
fn statistics_count_what_was_delivered_and_time_every_kind_of_work() {
    for device in DEVICES {
        let mut pipeline =
            start(training(tiles_except(10, &[3]), 4).on_error(OnError::Replace).device(device));
        assert_eq!(drain(&mut pipeline).1, None);
        let all = pipeline.statistics();
        assert_eq!((all.samples, all.batches, all.failed, all.in_flight), (9, 3, 1, 0));
        assert_eq!(all.decoded.cpu + all.decoded.device, 9);
        assert_eq!(
            Vec::from_iter(all.stages.iter().map(|stage| (stage.name, stage.batches))),
            STAGES.map(|name| (name, 3))
        );
        assert!(all.stages.iter().all(|stage| stage.working > 0.0), "{all:?}");
        let times = [all.times.load, all.times.decode, all.times.process, all.times.convert];
        assert!(times.iter().all(|&time| time > 0.0), "{all:?}");
        assert!(all.device.starts_with(&device.to_string()));
        assert_eq!(all.device_times.is_some_and(|times| times.jobs >= 3), device == OPENCL);

        pipeline.handle().clear_statistics();
        let cleared = pipeline.statistics();
        assert_eq!((cleared.samples, cleared.stages[0].batches, cleared.times.decode), (0, 0, 0.0));
    }
}

#[test]
fn a_stuck_read_makes_the_loader_the_bottleneck_and_starves_the_rest() {
    let (gate, source) = Gate::before(0, 2);
    let spec = plain(source, 2);
    // Without a fixed size, the first sample is read on admission.
    for spec in [spec.clone().op(feedmill::Op::center_crop(2)), spec] {
        let mut pipeline = start(spec);
        gate.until_reached();
        until("the loader worked", || pipeline.statistics().stages[0].working > 0.0);
        assert!(pipeline.try_next().now_or_never().is_none());
        pipeline.handle().clear_statistics();
        until("the consumer had waited", || pipeline.statistics().consumer_waited > 0.02);
        let all = pipeline.statistics();
        assert_eq!((all.bottleneck, all.stages[0].starved, all.stages[0].blocked), ("loader", 0.0, 0.0));
        assert!(all.stages[1..].iter().all(|stage| stage.starved > 0.0 && stage.working == 0.0), "{all:?}");
    }
}

#[test]
fn a_consumer_that_never_waits_is_the_bottleneck() {
    let pipeline = start(training(tiles(9), 1).prefetch(2));
    until_finished(&pipeline, 2);
    assert_eq!(pipeline.statistics().bottleneck, "consumer");
}

/// The `stage` and `batch` of every span that has them.
#[derive(Clone, Default)]
struct Spans(Arc<Mutex<Vec<(String, String)>>>);

impl<S: tracing::Subscriber> Layer<S> for Spans {
    fn on_new_span(&self, span: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
        let mut fields = BTreeMap::new();
        span.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            fields.insert(field.name(), format!("{value:?}").replace('"', ""));
        });
        self.0.lock().unwrap().extend(fields.remove("stage").zip(fields.remove("batch")));
    }
}

#[test]
fn every_stage_has_one_span_for_each_batch() {
    let spans = Spans::default();
    // While a process has only one subscriber, `tracing` lets any thread without it switch a span
    // off for good, as those of the other tests would.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    tracing::subscriber::with_default(tracing_subscriber::registry().with(spans.clone()), || {
        run(plain(tiles(5), 2))
    });
    let spans = spans.0.lock().unwrap();
    for stage in STAGES {
        let batches = spans.iter().filter(|span| span.0 == stage).map(|span| &span.1);
        assert_eq!(Vec::from_iter(batches), ["0", "1", "2"], "{stage}");
    }
}
