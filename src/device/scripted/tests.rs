//! The scheduler on a scripted device, one job at a time.

use std::pin::pin;
use std::sync::{Arc, mpsc};

use futures::FutureExt;
use pollster::block_on;

use super::{CommandKind, InjectedFault, Script};
use crate::base::error::{ErrorKind, Result};
use crate::device::programs::{Kernel, ProgramSource};
use crate::device::{Device, DeviceBuffer, Job, PinnedAllocator, Realtime, SchedulerClient};
use crate::runtime::budget::Budget;

const KINDS: [CommandKind; 6] = [
    CommandKind::Map,
    CommandKind::Upload,
    CommandKind::Launch,
    CommandKind::Copy,
    CommandKind::Download,
    CommandKind::Unmap,
];

fn client(script: &Script) -> SchedulerClient {
    SchedulerClient::with_priority(
        &Device::shared(script.device(), crate::device::BackendKind::OpenCl).unwrap(),
        Realtime::Off,
    )
    .unwrap()
}

fn kernel(client: &SchedulerClient) -> Kernel {
    Kernel::new(client.device(), &ProgramSource::new("empty", "", ""), "nothing").unwrap()
}

/// Runs one job for each of [`KINDS`] in turn, and keeps no buffer itself.
async fn run_every_kind(client: &SchedulerClient) -> Result<()> {
    let buffer = || DeviceBuffer::new(client.device(), 64).map(Arc::new);
    let pinned = Arc::new(Budget::new(4096).lease(&PinnedAllocator(client), 64).await?);
    let mut job = Job::default();
    // SAFETY: nothing else uses the pinned buffer.
    unsafe { job.upload(&pinned, 0..64, &buffer()?, 0) };
    client.run(std::mem::take(&mut job)).await?;
    let args = vec![job.buffer(&buffer()?)];
    job.launch(&kernel(client), args, [1, 1], 1);
    client.run(std::mem::take(&mut job)).await?;
    job.copy(&buffer()?, &buffer()?, 64);
    client.run(std::mem::take(&mut job)).await?;
    // SAFETY: nothing else uses the pinned buffer.
    unsafe { job.download(&pinned, 0..64, &buffer()?, 0) };
    client.run(job).await.map(drop)
}

#[test]
fn a_stalled_job_keeps_its_buffers_after_its_sender_has_gone() {
    for kind in KINDS {
        let script = Script::with(InjectedFault::Stall, kind, 0);
        let client = client(&script);
        let (cancel, cancelled) = futures::channel::oneshot::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(|| drop(block_on(futures::future::select(pin!(run_every_kind(&client)), cancelled))));
            script.wait_until(|ledger| ledger.has_happened);
            drop(cancel);
        });
        assert!(script.ledger().buffers_in_use() > 0, "{kind:?}");
        script.resume();
        script.wait_until(|ledger| ledger.buffers() == 0);
        assert_eq!(script.ledger().violations, [""; 0], "{kind:?}");
    }
}

#[test]
fn a_failed_job_frees_its_buffers_and_retires_the_context() {
    for kind in KINDS {
        let script = Script::with(InjectedFault::Fail, kind, 0);
        let client = client(&script);
        // Nobody waits for an unmapping.
        assert_eq!(block_on(run_every_kind(&client)).is_ok(), kind == CommandKind::Unmap);
        script.wait_until(|ledger| ledger.has_happened && ledger.buffers() == 0);
        assert_eq!(block_on(client.run(Job::default())).err().unwrap().kind(), ErrorKind::Device, "{kind:?}");
        block_on(run_every_kind(&self::client(&script))).unwrap();
        let ledger = script.ledger();
        assert_eq!((ledger.contexts, &ledger.violations[..]), (2, &[][..]), "{kind:?}");
    }
}

#[test]
fn running_out_of_memory_leaves_the_context_in_use() {
    for kind in &KINDS[..5] {
        let script = Script::with(InjectedFault::RunOutOfMemory, *kind, 0);
        let client = client(&script);
        assert_eq!(block_on(run_every_kind(&client)).unwrap_err().kind(), ErrorKind::Overload, "{kind:?}");
        block_on(run_every_kind(&client)).unwrap();
        script.wait_until(|ledger| ledger.buffers() == 0);
        assert_eq!(script.ledger().violations, [""; 0], "{kind:?}");
    }
}

#[test]
fn the_buffers_of_a_lost_job_are_never_freed() {
    for kind in KINDS {
        let script = Script::with(InjectedFault::Lose, kind, 0);
        let client = client(&script);
        assert_eq!(block_on(run_every_kind(&client)).is_ok(), kind == CommandKind::Unmap);
        script.wait_until(|ledger| ledger.has_happened);
        assert_eq!(block_on(client.run(Job::default())).err().unwrap().kind(), ErrorKind::Device, "{kind:?}");
        drop(client);
        let ledger = script.ledger();
        assert!(
            ledger.buffers_in_use() > 0 && ledger.violations.is_empty(),
            "{kind:?}: {:?}",
            ledger.violations
        );
    }
}

#[test]
fn a_wait_for_the_memory_of_a_lost_job_ends_with_its_fault() {
    let script = Script::with(InjectedFault::Lose, CommandKind::Upload, 0);
    let client = client(&script);
    let budget = Budget::new(4096);
    let pinned = Arc::new(block_on(budget.lease(&PinnedAllocator(&client), 4096)).unwrap());
    let mut wait = pin!(client.unless_retired(budget.reserve(4096)));
    assert!((&mut wait).now_or_never().is_none());
    let mut job = Job::default();
    // SAFETY: nothing else uses the pinned buffer.
    unsafe { job.upload(&pinned, 0..64, &Arc::new(DeviceBuffer::new(client.device(), 64).unwrap()), 0) };
    drop(pinned);
    assert!(block_on(client.run(job)).is_err());
    assert_eq!(wait.now_or_never().unwrap().err().unwrap().kind(), ErrorKind::Device);
}

#[cfg(unix)]
#[test]
fn a_frames_callback_does_not_run_on_the_schedulers_thread() {
    use crate::device::{FrameMemory, ImportedFrame, MemoryKind};

    /// Reports the thread that drops it.
    struct Frame(mpsc::Sender<Option<String>>);

    impl AsRef<[u8]> for Frame {
        fn as_ref(&self) -> &[u8] {
            &[]
        }
    }

    impl Drop for Frame {
        fn drop(&mut self) {
            self.0.send(std::thread::current().name().map(String::from)).unwrap();
        }
    }

    let script = Script::with(InjectedFault::Stall, CommandKind::Launch, 0);
    let client = client(&script);
    // SAFETY: the scripted device reads no memory.
    let memory =
        unsafe { FrameMemory::new(tempfile::tempfile().unwrap().into(), MemoryKind::Opaque, 64) }.unwrap();
    let (sender, dropped_on) = mpsc::channel();
    let mut job = Job::default();
    let args = vec![job.imported_frame(
        &ImportedFrame::new(&memory, client.device(), bytes::Bytes::from_owner(Frame(sender))).unwrap(),
    )];
    job.launch(&kernel(&client), args, [1, 1], 1);
    let mut run = pin!(client.run(job));
    assert!((&mut run).now_or_never().is_none());
    script.wait_until(|ledger| ledger.has_happened);
    assert!(dropped_on.try_recv().is_err(), "the device still reads the frame");
    script.resume();
    block_on(run).unwrap();
    assert_eq!(dropped_on.recv().unwrap().as_deref(), Some("feedmill-return"));
}
