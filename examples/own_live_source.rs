//! Feeds a pipeline from a queue of the program's own, which lets go of a message only once it is acknowledged:
//! `cargo run --example own_live_source -- PHOTOS`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use feedmill::{
    AckOutcome, DType, Format, Inbox, LiveSource, Pipeline, Receipt, Result, Sample, Source, Spec, op,
};
use futures::future::{BoxFuture, FutureExt};

/// The messages by their ids. They could as well be in a broker or a database.
#[derive(Clone, Default)]
struct Queue(Arc<Mutex<BTreeMap<String, Vec<u8>>>>);

impl Queue {
    fn messages(&self) -> std::sync::MutexGuard<'_, BTreeMap<String, Vec<u8>>> {
        self.0.lock().expect("no holder panics")
    }
}

impl LiveSource for Queue {
    fn start(&self, inbox: Inbox) -> Result<()> {
        let queue = self.clone();
        let messages = self.messages().clone();
        std::thread::spawn(move || {
            for (id, image) in messages {
                let receipt = MessageReceipt { queue: queue.clone(), id: id.clone() };
                // This waits while the pipeline is full, and fails once it has stopped.
                if inbox.send_blocking(Sample::encoded(image).key(id).receipt(receipt)).is_err() {
                    return;
                }
            }
            inbox.close();
        });
        Ok(())
    }
}

struct MessageReceipt {
    queue: Queue,
    id: String,
}

impl Receipt for MessageReceipt {
    fn acknowledge(&self, outcome: AckOutcome) -> BoxFuture<'static, Result<()>> {
        // The queue has the only copy of a sample that failed without a dead letter.
        if outcome != AckOutcome::Failed {
            self.queue.messages().remove(&self.id);
        }
        async { Ok(()) }.boxed()
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let photos = PathBuf::from(std::env::args_os().nth(1).ok_or("name a folder of photos")?);
    let queue = Queue::default();
    for file in walkdir::WalkDir::new(photos).into_iter().flatten().filter(|entry| entry.path().is_file()) {
        queue.messages().insert(file.path().display().to_string(), std::fs::read(file.path())?);
    }

    let spec = Spec::new(Source::live(queue.clone()), 4)
        .op(op::resize([64, 64]))
        .output("image", Format::new(DType::U8));
    let mut pipeline = Pipeline::start_blocking(spec)?;
    for batch in &mut pipeline {
        let batch = batch?;
        // Store the batch's results here, before it is acknowledged.
        pollster::block_on(batch.acknowledge())?;
        println!("{} done, {} left in the queue", batch.len(), queue.messages().len());
    }
    Ok(pipeline.shutdown_blocking()?)
}
