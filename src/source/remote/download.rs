//! One object's bytes in order, over as many connections as that takes.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use bytes::{Buf, Bytes};
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{GetOptions, GetRange, GetResult, ObjectMeta, ObjectStoreExt};
use reqwest::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::task::AbortHandle;

use super::Store;
use super::fault::{Cause, Fault};
use super::retry::Failures;
use super::store::Server;

/// The most bytes that wait for a reader.
const READ_AHEAD: usize = 2 << 20;

enum Piece {
    /// The object's size. It comes first.
    Size(u64),
    Bytes(Bytes, OwnedSemaphorePermit),
    End,
    Failed(Fault),
}

pub struct Download {
    store: Store,
    path: String,
    pieces: Receiver<Piece>,
    current: Piece,
    /// Dropping it lets the body come.
    hold: Option<oneshot::Sender<()>>,
    task: AbortHandle,
}

impl Download {
    /// With `hold`, no more than the headers is taken until the first read.
    pub fn start(store: &Store, path: String, start: u64, hold: bool) -> Self {
        let ((sender, pieces), (holder, held)) = (channel(), oneshot::channel());
        let room = Arc::new(Semaphore::new(READ_AHEAD));
        let pump =
            Pump { server: store.server.clone(), sender, room, at: start, first: None, held: Some(held) };
        let task = store.runtime().spawn(pump.run(path.clone())).abort_handle();
        Self {
            store: store.clone(),
            path,
            pieces,
            current: Piece::Size(0),
            hold: hold.then_some(holder),
            task,
        }
    }

    /// Waits for the headers. To be called once, before any read.
    pub fn size(&mut self) -> Result<u64, Fault> {
        self.advance();
        match &self.current {
            Piece::Size(size) => Ok(*size),
            Piece::Failed(fault) => Err(fault.clone()),
            _ => Ok(0),
        }
    }

    /// `into` has the object's size.
    pub fn fill(mut self, mut into: &mut [u8]) -> Result<(), Fault> {
        loop {
            // Reading on to the end leaves the connection fit for another request.
            match self.copy_to(into)? {
                0 if into.is_empty() => return Ok(()),
                0 => return Err(Fault::new(Cause::Answer, "it is shorter than the server said")),
                len => into = &mut into[len..],
            }
        }
    }

    fn advance(&mut self) {
        let lost = |_| Piece::Failed(Fault::new(Cause::Answer, "the HTTP client could not make the request"));
        // Gives back the room first, which the next piece may need.
        self.current = Piece::End;
        self.current = self.pieces.recv().unwrap_or_else(lost);
    }

    fn copy_to(&mut self, into: &mut [u8]) -> Result<usize, Fault> {
        self.hold = None;
        loop {
            match &mut self.current {
                Piece::Bytes(bytes, _room) if !bytes.is_empty() => {
                    let len = bytes.len().min(into.len());
                    bytes.copy_to_slice(&mut into[..len]);
                    return Ok(len);
                }
                Piece::End => return Ok(0),
                Piece::Failed(fault) => return Err(fault.clone()),
                _ => self.advance(),
            }
        }
    }
}

impl Read for Download {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.copy_to(into).map_err(|fault| io::Error::other(self.store.error(&self.path, &fault)))
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Pump {
    server: Arc<Server>,
    sender: Sender<Piece>,
    room: Arc<Semaphore>,
    /// The next byte to send.
    at: u64,
    /// The object as it was first seen.
    first: Option<ObjectMeta>,
    held: Option<oneshot::Receiver<()>>,
}

impl Pump {
    async fn run(mut self, path: String) {
        let last = self.persist(&path).await.map_or_else(Piece::Failed, |()| Piece::End);
        let _ = self.sender.send(last);
    }

    async fn persist(&mut self, path: &str) -> Result<(), Fault> {
        let (path, mut failures) = (Path::parse(path)?, Failures::default());
        loop {
            let before = self.at;
            let Err(fault) = self.transfer(&path).await else { return Ok(()) };
            if self.at > before {
                failures = Failures::default();
            }
            self.server.patience.back_off(&mut failures, fault).await?;
        }
    }

    /// Sends what one connection gives.
    async fn transfer(&mut self, path: &Path) -> Result<(), Fault> {
        let answer = self.request(path).await?;
        self.check(&answer.meta)?;
        if let Some(held) = self.held.take() {
            let _ = held.await;
        }
        let (mut position, size) = (answer.range.start, answer.meta.size);
        let mut body = answer.into_stream();
        while let Some(mut bytes) = self.server.patience.wait(body.try_next()).await? {
            let known = self.at.saturating_sub(position).min(bytes.len() as u64);
            position += bytes.len() as u64;
            bytes.advance(known as usize);
            self.at += bytes.len() as u64;
            let room = self.room.clone().acquire_many_owned(bytes.len().min(READ_AHEAD) as u32).await;
            if let Some(room) = room.ok().filter(|_| !bytes.is_empty()) {
                let _ = self.sender.send(Piece::Bytes(bytes, room));
            }
        }
        if position < size { Err(Fault::new(Cause::Outage, "the answer was cut short")) } else { Ok(()) }
    }

    /// The answer starts at `at` or before it, unless the object ends there.
    async fn request(&self, path: &Path) -> Result<GetResult, Fault> {
        let Server { client, patience } = &*self.server;
        if self.at > 0 {
            let from = |start| async move {
                let options = GetOptions::new().with_range(Some(GetRange::Offset(start)));
                match client.objects.get_opts(path, options).await {
                    Err(object_store::Error::NotSupported { .. }) => Ok(None),
                    answer => answer.map(Some),
                }
            };
            // A range cannot be empty, so one that may start at the end starts a byte early.
            match patience.wait(from(self.at - 1)).await {
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) => {}
                Err(fault) if fault.status == Some(StatusCode::RANGE_NOT_SATISFIABLE) => {
                    return Err(Fault::new(
                        Cause::Changed,
                        "it has changed, and is now shorter than what was read",
                    ));
                }
                Err(fault) => return Err(fault),
            }
        }
        patience.wait(client.objects.get(path)).await
    }

    fn check(&mut self, now: &ObjectMeta) -> Result<(), Fault> {
        let first = self.first.get_or_insert_with(|| {
            let _ = self.sender.send(Piece::Size(now.size));
            now.clone()
        });
        let is_same = match (&first.e_tag, &now.e_tag) {
            (Some(first), Some(now)) => first == now,
            _ => first.last_modified == now.last_modified,
        };
        if is_same && first.size == now.size && self.at <= now.size {
            return Ok(());
        }
        Err(Fault::new(Cause::Changed, "it has changed since its first bytes were read"))
    }
}
