//! Tests of the inbox. The futures are polled by hand. A runtime is there only because `next_batch` sets a timer.

use std::time::Duration;

use futures::FutureExt;
use futures::channel::oneshot;

use super::*;
use crate::base::error::ErrorKind;
use crate::tensor::{Answer, SenderLink};

const KIB: usize = 1024;

/// A `max_wait` that no test reaches.
const NEVER: Duration = Duration::from_secs(86_400);

fn record(key: &str) -> Record {
    Record::new(key.into(), Err(error!(Sample, "it is never read")))
}

fn send(inbox: &SampleInbox, key: &str, bytes: usize) -> Result<(), ErrorKind> {
    inbox.try_reserve(bytes).and_then(|permit| permit.fill(|| record(key))).map_err(|cause| cause.kind())
}

/// Queues a request, which is withdrawn when the result is dropped.
fn request(inbox: &SampleInbox, key: &str) -> oneshot::Receiver<Result<Answer>> {
    let (reply, caller) = oneshot::channel();
    let link =
        SenderLink { reply: Mutex::new(Some(reply)), recipient: Recipient::Caller, ..SenderLink::default() };
    let sender_link = Some(Arc::new(link));
    inbox.try_reserve(1).unwrap().fill(|| Record { sender_link, ..record(key) }).unwrap();
    caller
}

fn rules(max_wait: Duration) -> BatchingRules {
    BatchingRules { batch_size: 3, max_wait: Some(max_wait) }
}

/// The batch of up to three samples that is due, if any.
fn due_batch(inbox: &SampleInbox, max_wait: Duration) -> Option<(Vec<Record>, bool)> {
    let batch = inbox.next_batch(rules(max_wait)).now_or_never()?.unwrap().unwrap();
    Some((batch.records, batch.recipient == Recipient::Caller))
}

/// The keys of the batch that is due, joined, with a `?` after a batch of requests.
fn due_keys(inbox: &SampleInbox, max_wait: Duration) -> Option<String> {
    let (records, is_requests) = due_batch(inbox, max_wait)?;
    let keys: String = records.iter().map(|record| record.key.as_str()).collect();
    Some(if is_requests { keys + "?" } else { keys })
}

#[tokio::test]
async fn samples_leave_in_order_and_a_short_batch_only_after_its_wait() {
    let inbox = SampleInbox::new(8, 1 << 20);
    for key in ["a", "b", "c", "d"] {
        send(&inbox, key, 1).unwrap();
    }
    assert_eq!(due_keys(&inbox, NEVER).unwrap(), "abc");
    assert_eq!(due_keys(&inbox, NEVER), None);
    assert_eq!(due_keys(&inbox, Duration::ZERO).unwrap(), "d");
    assert_eq!(due_keys(&inbox, Duration::ZERO), None);
}

#[tokio::test]
async fn a_full_inbox_refuses_samples_and_gives_a_short_batch_at_once() {
    let inbox = SampleInbox::new(2, 1 << 20);
    assert_eq!(["a", "b", "c"].map(|key| send(&inbox, key, 1)), [Ok(()), Ok(()), Err(ErrorKind::Overload)]);
    let (batch, _) = due_batch(&inbox, NEVER).unwrap();
    assert_eq!(send(&inbox, "c", 1), Ok(()), "a place is free as soon as its sample is in a batch");
    assert_eq!((batch.len(), inbox.len()), (2, 1));
}

#[tokio::test]
async fn bytes_are_held_until_the_batch_is_dropped_and_a_huge_sample_is_not_overtaken() {
    let inbox = SampleInbox::new(8, 4 * KIB as u64);
    send(&inbox, "a", 3 * KIB).unwrap();
    assert_eq!(send(&inbox, "b", KIB + 1), Err(ErrorKind::Overload));
    // More than half of the bytes are taken, so the batch does not wait to fill.
    let batch = due_batch(&inbox, NEVER).unwrap();
    let mut huge = pin!(inbox.reserve(100 * KIB));
    assert!(huge.as_mut().now_or_never().is_none());
    assert_eq!(send(&inbox, "c", 1), Err(ErrorKind::Overload));
    drop(batch);
    huge.now_or_never().unwrap().unwrap().fill(|| record("h")).unwrap();
    assert_eq!(due_keys(&inbox, NEVER).unwrap(), "h");
}

#[tokio::test]
async fn requests_have_their_own_batches_without_the_withdrawn_ones() {
    let inbox = SampleInbox::new(8, 1 << 20);
    send(&inbox, "a", 1).unwrap();
    let [_x, y, _z] = ["x", "y", "z"].map(|key| request(&inbox, key));
    drop(y);
    assert_eq!(due_keys(&inbox, NEVER), None, "the withdrawn one has left room");
    let _t = request(&inbox, "t");
    assert_eq!(due_keys(&inbox, NEVER).unwrap(), "xzt?");

    inbox.set_one_request_per_batch(true);
    let [u, _v, _w] = ["u", "v", "w"].map(|key| request(&inbox, key));
    drop(u);
    assert_eq!(due_keys(&inbox, NEVER).unwrap(), "v?");
    assert_eq!(due_keys(&inbox, NEVER).unwrap(), "w?");
    assert_eq!(due_keys(&inbox, Duration::ZERO).unwrap(), "a");
}

#[tokio::test]
async fn closing_refuses_all_senders_and_ends_the_stream_after_the_accepted_samples() {
    let inbox = SampleInbox::new(2, 1 << 20);
    send(&inbox, "a", 1).unwrap();
    let permit = inbox.try_reserve(1).unwrap();
    let mut waiting = pin!(inbox.reserve(1));
    assert!(waiting.as_mut().now_or_never().is_none());
    inbox.close();
    assert_eq!(waiting.now_or_never().unwrap().err(), Some(stopped()));
    assert_eq!(permit.fill(|| unreachable!("the inbox is closed")), Err(stopped()));
    assert_eq!(send(&inbox, "b", 1), Err(ErrorKind::Closed));
    assert_eq!(due_keys(&inbox, NEVER).unwrap(), "a");
    assert!(matches!(inbox.next_batch(rules(NEVER)).now_or_never(), Some(None)));
}

#[tokio::test]
async fn an_outage_comes_after_the_accepted_samples_and_outlasts_a_later_close() {
    let inbox = SampleInbox::new(8, 1 << 20);
    let outage = error!(Source, "the server is gone");
    send(&inbox, "a", 1).unwrap();
    inbox.fail(outage.clone());
    inbox.close();
    assert_eq!(due_keys(&inbox, NEVER).unwrap(), "a");
    assert_eq!(inbox.next_batch(rules(NEVER)).now_or_never().unwrap().unwrap().err(), Some(outage));
}

#[cfg(feature = "video")]
#[tokio::test]
async fn a_new_frame_displaces_the_oldest_unless_batches_hold_all_the_room() {
    let inbox = SampleInbox::new(8, 2 * KIB as u64);
    for key in ["a", "b", "c"] {
        inbox.displace(KIB, || record(key)).unwrap();
    }
    let (batch, _) = due_batch(&inbox, NEVER).unwrap();
    assert!(batch.iter().map(|record| &record.key).eq(["b", "c"]));
    inbox.displace(KIB, || record("d")).unwrap();
    assert_eq!((inbox.len(), inbox.dropped()), (0, 2));
}
