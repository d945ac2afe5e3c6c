//! What the runtime itself costs: its queue, and four stages with no work in them.

use std::future::poll_fn;
use std::hint::black_box;
use std::rc::Rc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use criterion::{Criterion, criterion_group, criterion_main};
use feedmill::benchmarking::queue::{Receiver, Sender, bounded};
use feedmill::benchmarking::stage::{self, Stage, StageMessage};
use pollster::block_on;

/// The capacity of each queue and stage, which in a pipeline is its prefetch.
const CAPACITY: usize = 8;

fn send<T>(sender: &mut Sender<T>, item: T) {
    let mut slot = Some(item);
    block_on(poll_fn(|cx| sender.poll_send(cx, &mut slot))).expect("the receiver is there");
}

fn receive<T>(receiver: &mut Receiver<T>) -> Option<T> {
    block_on(poll_fn(|cx| receiver.poll_recv(cx)))
}

fn queue(criterion: &mut Criterion) {
    criterion.bench_function("queue/send and receive on one thread", |bencher| {
        let (mut sender, mut receiver) = bounded(CAPACITY);
        bencher.iter(|| {
            send(&mut sender, black_box(0u64));
            receive(&mut receiver)
        });
    });
    criterion.bench_function("queue/stream to another thread", |bencher| {
        bencher.iter_custom(|items| {
            let (mut sender, mut receiver) = bounded(CAPACITY);
            let consumer = std::thread::spawn(move || while receive(&mut receiver).is_some() {});
            let start = Instant::now();
            for item in 0..items {
                send(&mut sender, item);
            }
            drop(sender);
            consumer.join().expect("the consumer does not panic");
            start.elapsed()
        });
    });
}

/// A stage that does no work.
struct EmptyStage;

impl Stage for EmptyStage {
    type Input = ();
    type Output = ();
    const NAME: &'static str = "empty";

    async fn process(self: Rc<Self>, (): ()) -> feedmill::Result<()> {
        Ok(())
    }
}

/// Four actors on a thread of their own, as in a pipeline. They stop when the sender is dropped.
fn empty_stages() -> (Sender<StageMessage<()>>, Receiver<StageMessage<()>>, JoinHandle<()>) {
    let (entrance, mut last) = bounded(CAPACITY);
    let ends = [(); 4].map(|()| {
        let (outlet, next) = bounded(CAPACITY);
        (std::mem::replace(&mut last, next), outlet)
    });
    let thread = std::thread::spawn(|| {
        let tokio =
            || tokio::runtime::Builder::new_current_thread().enable_time().build().expect("a runtime");
        actix::System::with_tokio_rt(tokio).block_on(async {
            let actors = ends
                .map(|(inlet, outlet)| stage::spawn(EmptyStage, inlet, outlet, CAPACITY, Default::default()));
            futures::future::join_all(actors.map(|actor| actor.stopped)).await;
        });
    });
    (entrance, last, thread)
}

fn stages(criterion: &mut Criterion) {
    let (mut entrance, mut exit, thread) = empty_stages();
    let mut time_one_batch = || {
        let start = Instant::now();
        send(&mut entrance, StageMessage { generation: 0, sequence: 0, content: Ok(Some(())) });
        receive(&mut exit).expect("the stages are running");
        start.elapsed()
    };
    criterion.bench_function("four empty stages/back to back", |bencher| bencher.iter(&mut time_one_batch));
    // A core that has gone to sleep takes longer to wake, and that is what a lone batch meets.
    criterion.bench_function("four empty stages/after a pause", |bencher| {
        let mut after_a_pause = || {
            std::thread::sleep(Duration::from_micros(500));
            time_one_batch()
        };
        bencher.iter_custom(|batches| (0..batches).map(|_| after_a_pause()).sum());
    });
    drop(entrance);
    thread.join().expect("the stages do not panic");
}

criterion_group!(benches, queue, stages);
criterion_main!(benches);
