//! Sinks and live sources of the user's own, and feedmill's sinks from a program.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use feedmill::{
    AckOutcome, Batch, BatchSink, Error, ErrorKind, Inbox, LiveSource, Output, Pipeline, Receipt, Result,
    Sample, Sink, SinkWriter, Source, op,
};
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::support::*;

/// What a test's source and sink have seen.
#[derive(Default)]
struct Journal {
    written: Vec<String>,
    durable: Vec<String>,
    acknowledged: Vec<(usize, AckOutcome)>,
    sent: usize,
    /// While this is set, a commit fails with an error of this kind.
    outage: Option<ErrorKind>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Journal>>);

impl Shared {
    fn with<T>(&self, work: impl FnOnce(&mut Journal) -> T) -> T {
        work(&mut self.0.lock().unwrap())
    }
}

/// Sends this many tiles. The one with the number `BAD` is no image.
struct Queue(usize, Shared);

const BAD: usize = 5;

struct QueueReceipt(usize, Shared);

impl Receipt for QueueReceipt {
    fn acknowledge(&self, outcome: AckOutcome) -> BoxFuture<'static, Result<()>> {
        self.1.with(|journal| {
            assert!(
                self.0 == BAD || journal.durable.contains(&self.0.to_string()),
                "{} is not durable",
                self.0
            );
            journal.acknowledged.push((self.0, outcome));
        });
        async { Ok(()) }.boxed()
    }
}

impl LiveSource for Queue {
    fn start(&self, inbox: Inbox) -> Result<()> {
        let (count, shared) = (self.0, self.1.clone());
        std::thread::spawn(move || {
            for number in 0..count {
                let sample = Sample::encoded(if number == BAD { Vec::new() } else { tile(number) });
                let sample = sample.key(number.to_string()).receipt(QueueReceipt(number, shared.clone()));
                if inbox.send_blocking(sample).is_err() {
                    return;
                }
                shared.with(|journal| journal.sent += 1);
            }
            inbox.close();
        });
        Ok(())
    }
}

/// Commits once it has `rows` rows, or after `time`.
struct Store {
    shared: Shared,
    rows: usize,
    time: Option<Duration>,
}

impl BatchSink for Store {
    fn write(&mut self, batch: &Batch) -> Result<()> {
        self.shared.with(|journal| journal.written.extend(batch.keys().into_iter().map(String::from)));
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.shared.with(|journal| match journal.outage {
            Some(kind) => Err(Error::new(kind, "the store is away")),
            None => {
                journal.durable.append(&mut journal.written);
                Ok(())
            }
        })
    }

    fn is_full(&self) -> bool {
        self.shared.with(|journal| journal.written.len() >= self.rows)
    }

    fn commit_after(&self) -> Option<Duration> {
        self.time
    }
}

fn connect(samples: usize, rows: usize, time: Option<Duration>) -> (Pipeline, SinkWriter, Shared) {
    let shared = Shared::default();
    let source = Source::live(Queue(samples, shared.clone())).with("queue", 4);
    let pipeline = start(plain(source, 4).prefetch(2).op(op::center_crop(TILE)));
    let writer = SinkWriter::new(Store { shared: shared.clone(), rows, time }, &pipeline).unwrap();
    (pipeline, writer, shared)
}

#[test]
fn a_sink_that_is_down_holds_the_source_back_and_loses_nothing() {
    let (mut pipeline, writer, shared) = connect(200, 8, None);
    shared.with(|journal| journal.outage = Some(ErrorKind::Sink));
    let handle = pipeline.handle();
    let running = std::thread::spawn(move || wait(pipeline.run_into(&writer)));
    until("the sink was tried again", || handle.statistics().sink.retries >= 2);
    let statistics = handle.statistics();
    assert!(statistics.sink.is_down && statistics.not_ready.unwrap().contains("the store is away"));
    shared.with(|journal| {
        assert!(journal.acknowledged.is_empty() && journal.sent < 40, "{} were sent", journal.sent);
        journal.outage = None;
    });
    running.join().unwrap().unwrap();
    let mut acknowledged = shared.with(|journal| journal.acknowledged.clone());
    acknowledged.sort_by_key(|(number, _)| *number);
    let outcome = |number| (number, if number == BAD { AckOutcome::Failed } else { AckOutcome::Used });
    assert_eq!(acknowledged, Vec::from_iter((0..200).map(outcome)));
    assert_eq!((handle.statistics().sink.samples, handle.statistics().sink.is_down), (199, false));
}

#[test]
fn another_error_ends_the_writing_and_acknowledges_nothing() {
    let (mut pipeline, writer, shared) = connect(200, 8, None);
    shared.with(|journal| journal.outage = Some(ErrorKind::Usage));
    assert_error(&wait(pipeline.run_into(&writer)).unwrap_err(), ErrorKind::Usage, &["the store is away"]);
    assert_error(&wait(writer.commit()).unwrap_err(), ErrorKind::Usage, &["the store is away"]);
    assert!(shared.with(|journal| journal.acknowledged.is_empty()));
}

#[test]
fn a_sink_that_is_not_full_is_committed_by_time() {
    let (mut pipeline, writer, shared) = connect(4, 100, Some(Duration::from_millis(10)));
    let batch = next(&mut pipeline);
    wait(writer.write(&batch)).unwrap();
    until("the batch was acknowledged", || shared.with(|journal| journal.acknowledged.len()) == batch.len());
}

/// The members of a folder's shards, in their order.
fn members(folder: &std::path::Path) -> Vec<(String, Vec<u8>)> {
    let mut shards = Vec::from_iter(std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    shards.retain(|path| path.extension().is_some_and(|extension| extension == "tar"));
    shards.sort();
    let mut members = Vec::new();
    for shard in shards {
        for entry in tar::Archive::new(std::fs::File::open(shard).unwrap()).entries().unwrap() {
            let mut entry = entry.unwrap();
            let mut contents = Vec::new();
            std::io::copy(&mut entry, &mut contents).unwrap();
            members.push((entry.path().unwrap().display().to_string(), contents));
        }
    }
    members
}

#[test]
fn a_program_runs_a_pipeline_into_shards_and_another_run_is_refused() {
    let out = tempfile::tempdir().unwrap();
    let spec = |samples, sink: Sink| plain(tiles(samples), 2).output("image", Output::png()).sink(sink);
    start(spec(5, Sink::tar(out.path()).roll_bytes(1))).run_blocking().unwrap();
    let found = members(out.path());
    assert_eq!(found.len(), 10);
    for (seed, sample) in found.chunks(2).enumerate() {
        assert_eq!(sample[0].0, format!("sample-{seed}.png"));
        assert_eq!(*image::load_from_memory(&sample[0].1).unwrap().into_rgb8(), tile_pixels([seed]));
        assert_eq!(sample[1], (format!("sample-{seed}.cls"), seed.to_string().into_bytes()));
    }
    assert_error(
        &start(spec(3, Sink::tar(out.path()))).run_blocking().unwrap_err(),
        ErrorKind::Spec,
        &["overwrite"],
    );
    assert_eq!(members(out.path()), found);
    start(spec(3, Sink::tar(out.path()).overwrite(true))).run_blocking().unwrap();
    assert_eq!(members(out.path()), found[..6]);
}

#[test]
fn a_program_stores_its_own_fields_with_the_rows() {
    let out = tempfile::tempdir().unwrap();
    let mut pipeline = start(plain(Source::push(), 1).sink(Sink::tar(out.path())));
    let writer = wait(pipeline.open_sink()).unwrap();
    let sender = pipeline.sender().unwrap();
    sender.send_blocking(Sample::encoded(tile(0)).key("a.png").field("json", "{}")).unwrap();
    let mut batch = next(&mut pipeline);
    batch.set_field(0, "txt", "a cat").unwrap();
    wait(writer.write(&batch)).unwrap();
    assert!(!writer.is_committed() && members(out.path()).is_empty());
    wait(writer.close()).unwrap();
    let found = members(out.path());
    assert_eq!(found[0], ("a.jpg".into(), batch.encoded("image", 0).unwrap().to_vec()));
    assert_eq!(found[1..], [("a.json".into(), b"{}".to_vec()), ("a.txt".into(), b"a cat".to_vec())]);
}
