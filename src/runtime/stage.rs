//! The one actor that runs every stage. It alone knows about queues, order, timing, closing and
//! panics.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use actix::{Actor, ActorContext, ActorFuture, AsyncContext, Handler, Message, Recipient};
use futures::channel::oneshot;
use futures::future::LocalBoxFuture;
use futures::stream::{FuturesOrdered, FuturesUnordered};
use futures::{FutureExt, StreamExt};
use tracing::Instrument;

use super::clock::{Activity, StageClock};
use super::queue::{Closed, Receiver, Sender};
use crate::base::error::{Error, Result, error, panic_text};

/// An item in a queue between two stages.
pub struct StageMessage<T> {
    /// Raised by each reset. Messages of an older generation are discarded.
    pub generation: u64,
    /// Rises by one with each message of a generation.
    pub sequence: u64,
    /// A batch, the error that took its place, or `None` for the end of the stream.
    pub content: Result<Option<T>>,
}

/// An async function from a batch to a batch.
pub trait Stage: 'static {
    type Input: 'static;
    type Output: 'static;
    const NAME: &'static str;

    /// Called in batch order. The futures then run side by side, and may be dropped at any await.
    fn process(self: Rc<Self>, input: Self::Input) -> impl Future<Output = Result<Self::Output>> + 'static;

    /// Whether this batch leaves as soon as it is done, and holds up no other.
    fn is_unordered(_input: &Self::Input) -> bool {
        false
    }

    /// Gives what goes on to the next queue, for a finished message. Called in the order in which messages leave.
    fn pass_on(&self, message: StageMessage<Self::Output>) -> Option<StageMessage<Self::Output>> {
        Some(message)
    }
}

/// Where a stage gets its messages.
pub trait Inlet<T>: Unpin + 'static {
    /// The next message, or `None` when no more can come.
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<StageMessage<T>>>;

    /// The activity that the stage's clock records while it waits for this inlet.
    fn waiting(&self) -> Activity {
        Activity::Starved
    }

    /// Begins a generation.
    fn reset(&mut self, _generation: u64) {}
}

impl<T: 'static> Inlet<T> for Receiver<StageMessage<T>> {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<StageMessage<T>>> {
        self.poll_recv(cx)
    }
}

/// A command to a stage. It goes through the actor's mailbox, and so overtakes queued batches.
#[derive(Clone, Copy)]
pub enum StageCommand {
    Reset { generation: u64 },
    Stop,
}

impl Message for StageCommand {
    type Result = ();
}

/// An actor that has been started.
pub struct RunningStage {
    pub mailbox: Recipient<StageCommand>,
    /// Resolves once the actor is gone, with all its batches.
    pub stopped: oneshot::Receiver<()>,
}

/// Starts an actor for `stage` on this thread's actix system. It keeps up to `window` batches in
/// flight and sends them on in order, apart from those that are [unordered](Stage::is_unordered).
pub fn spawn<S: Stage>(
    stage: S,
    inlet: impl Inlet<S::Input>,
    outlet: Sender<StageMessage<S::Output>>,
    window: usize,
    clock: Arc<StageClock>,
) -> RunningStage {
    let (alive, stopped) = oneshot::channel();
    let actor = StageActor {
        stage: Rc::new(stage),
        inlet: Box::new(inlet),
        outlet,
        running: FuturesOrdered::new(),
        unordered: FuturesUnordered::new(),
        end: None,
        finished: Default::default(),
        window,
        generation: 0,
        clock,
        _alive: alive,
    };
    RunningStage { mailbox: actor.start().recipient(), stopped }
}

/// The error for a panic that was caught in `stage`.
pub fn panicked(stage: &str, payload: &(dyn std::any::Any + Send)) -> Error {
    error!(Internal, "the {stage} stage panicked: {}", panic_text(payload))
}

/// The actor that runs one [`Stage`] between an inlet and a queue.
struct StageActor<S: Stage> {
    stage: Rc<S>,
    inlet: Box<dyn Inlet<S::Input>>,
    outlet: Sender<StageMessage<S::Output>>,
    running: FuturesOrdered<LocalBoxFuture<'static, StageMessage<S::Output>>>,
    unordered: FuturesUnordered<LocalBoxFuture<'static, StageMessage<S::Output>>>,
    /// The end of the stream, while it waits for the unordered batches.
    end: Option<StageMessage<S::Output>>,
    /// Messages that wait for room in the outlet. Later batches run on meanwhile, because they may
    /// hold memory that others wait for.
    finished: std::collections::VecDeque<StageMessage<S::Output>>,
    /// The most messages that may be in `running`, `unordered` and `finished` together.
    window: usize,
    generation: u64,
    clock: Arc<StageClock>,
    /// Dropping this resolves [`RunningStage::stopped`].
    _alive: oneshot::Sender<()>,
}

// No field is ever pinned in place: the futures are boxed.
impl<S: Stage> Unpin for StageActor<S> {}

impl<S: Stage> StageActor<S> {
    /// Moves messages until nothing can move. Ready once a neighbour is gone.
    fn pump(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            self.collect_finished(cx);
            if self.flush(cx) == Poll::Ready(Err(Closed)) {
                return Poll::Ready(());
            }
            if self.running.len() + self.unordered.len() + self.finished.len() >= self.window {
                break;
            }
            match self.inlet.poll_next(cx) {
                Poll::Ready(Some(message)) => self.accept(message),
                Poll::Ready(None) => return Poll::Ready(()),
                Poll::Pending => break,
            }
        }
        self.clock.switch(
            match (self.running.is_empty() && self.unordered.is_empty(), self.finished.is_empty()) {
                (false, _) => Activity::Working,
                (true, false) => Activity::Blocked,
                (true, true) => self.inlet.waiting(),
            },
        );
        Poll::Pending
    }

    /// Polls the batches in flight, and moves those that may leave to `finished`.
    fn collect_finished(&mut self, cx: &mut Context<'_>) {
        while let Poll::Ready(Some(message)) = self.unordered.poll_next_unpin(cx) {
            // An error ends the stream, so it must not overtake the batches that have an order.
            if message.content.is_err() {
                self.running.push_back(std::future::ready(message).boxed_local());
            } else {
                self.finished.extend(self.stage.pass_on(message));
            }
        }
        if let Some(end) = self.end.take_if(|_| self.unordered.is_empty()) {
            self.running.push_back(std::future::ready(end).boxed_local());
        }
        while let Poll::Ready(Some(message)) = self.running.poll_next_unpin(cx) {
            self.finished.extend(self.stage.pass_on(message));
        }
    }

    /// Sends finished messages to the outlet, for as long as it has room.
    fn flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Closed>> {
        while !self.finished.is_empty() {
            let mut slot = self.finished.pop_front();
            let sent = self.outlet.poll_send(cx, &mut slot);
            if let Some(message) = slot {
                self.finished.push_front(message);
            }
            ready!(sent)?;
        }
        Poll::Ready(Ok(()))
    }

    /// Starts to process a message, unless it is of an older generation.
    fn accept(&mut self, StageMessage { generation, sequence, content }: StageMessage<S::Input>) {
        self.enter_generation(generation);
        if generation < self.generation {
            return;
        }
        let is_unordered = match &content {
            Ok(Some(batch)) => S::is_unordered(batch),
            Ok(None) => {
                self.end = Some(StageMessage { generation, sequence, content: Ok(None) });
                return;
            }
            Err(_) => false,
        };
        self.clock.switch(Activity::Working);
        let clock = self.clock.clone();
        let start = Instant::now();
        let span = match content {
            Ok(Some(_)) => tracing::debug_span!("stage", stage = S::NAME, generation, batch = sequence),
            // An error only passes through.
            _ => tracing::Span::none(),
        };
        let stage = self.stage.clone();
        let started = span.in_scope(|| {
            catch_unwind(AssertUnwindSafe(|| content.map(|batch| batch.map(|batch| stage.process(batch)))))
        });
        let content = async move {
            let Some(work) = started.map_err(|panic| panicked(S::NAME, &*panic))?? else { return Ok(None) };
            let outcome = AssertUnwindSafe(work).catch_unwind().await;
            clock.count_batch(start.elapsed());
            outcome.map_err(|panic| panicked(S::NAME, &*panic))?.map(Some)
        };
        let message = content.map(move |content| StageMessage { generation, sequence, content });
        let message = message.instrument(span).boxed_local();
        if is_unordered { self.unordered.push(message) } else { self.running.push_back(message) }
    }

    /// Drops all batches if `generation` is a newer one. Its first message may arrive before the reset command.
    fn enter_generation(&mut self, generation: u64) {
        if generation > self.generation {
            self.generation = generation;
            self.running = FuturesOrdered::new();
            self.unordered.clear();
            self.end = None;
            self.finished.clear();
        }
    }
}

impl<S: Stage> Actor for StageActor<S> {
    type Context = actix::Context<Self>;

    fn started(&mut self, context: &mut Self::Context) {
        context.spawn(Pump);
    }
}

impl<S: Stage> Handler<StageCommand> for StageActor<S> {
    type Result = ();

    fn handle(&mut self, command: StageCommand, context: &mut Self::Context) {
        match command {
            StageCommand::Reset { generation } => {
                self.enter_generation(generation);
                self.inlet.reset(generation);
            }
            StageCommand::Stop => context.stop(),
        }
    }
}

/// Calls `StageActor::pump` whenever the actor wakes, which includes after each command.
struct Pump;

impl<S: Stage> ActorFuture<StageActor<S>> for Pump {
    type Output = ();

    fn poll(
        self: Pin<&mut Self>,
        actor: &mut StageActor<S>,
        context: &mut actix::Context<StageActor<S>>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        ready!(actor.pump(cx));
        context.stop();
        Poll::Ready(())
    }
}
