//! Records failed samples in the `dead_letter` folder.

use std::borrow::Cow;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use parking_lot::RwLock;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::work::Work;
use crate::error::{Error, Result, error};
use crate::source::{Opened, Ticket};

/// Whether the pipeline has ended. Whoever writes a record holds it.
#[derive(Default)]
pub struct DeadLetters(RwLock<bool>);

impl DeadLetters {
    /// Waits for the records that are begun, and allows no more, so that the process leaves none half written.
    pub fn close(&self) {
        self.0.try_write_for(Duration::from_secs(5)).into_iter().for_each(|mut is_closed| *is_closed = true);
    }
}

/// The records are on disk before the batch goes on, since acknowledging it may remove the samples.
pub async fn record(work: &Work) -> Result<()> {
    let config = &work.engine.config;
    let Some(folder) = config.dead_letter.clone().filter(|_| !work.failures.is_empty()) else {
        return Ok(());
    };
    let (ticket, failures, max_bytes) =
        (work.ticket.clone(), Vec::from_iter(work.failures.clone()), config.limits.max_bytes);
    let letters = work.engine.dead_letters.clone();
    let task = move |at: usize| {
        write(&letters, &folder, &ticket, &failures[at], max_bytes).map_err(|cause| {
            error!(Source, "cannot record {} in {}: {cause}", ticket.key(failures[at].0), folder.display())
                .with_help("check that `dead_letter` is writable and that its disk has room")
        })
    };
    // One after another, which bounds the memory for the copies.
    let count = work.failures.len();
    work.engine.readers.map(work.sequence, 1, 1, move |_| (0..count).try_for_each(&task)).await.remove(0)
}

/// Bytes that are in memory anyway are always kept. A file is copied only up to this size, and otherwise stays
/// where it is.
const MAX_COPY: u64 = 16 << 20;

fn contents(opened: Opened<'_>) -> Option<Cow<'_, [u8]>> {
    match opened {
        Opened::Bytes(bytes) | Opened::Labelled(bytes, _) => Some(bytes),
        _ if opened.len() > MAX_COPY => None,
        _ => {
            let mut bytes = vec![0; opened.len() as usize];
            opened.read(&mut bytes).ok().map(|()| bytes.into())
        }
    }
}

fn write(
    letters: &DeadLetters,
    folder: &Path,
    ticket: &Ticket,
    (row, failure): &(usize, Error),
    max_bytes: u64,
) -> std::io::Result<()> {
    let (key, opened) = (ticket.key(*row), ticket.samples.open(ticket.picks[*row].index, 0));
    let bytes = opened.ok().filter(|opened| opened.len() <= max_bytes).and_then(contents);
    // A hash, so that a key cannot choose the place, and a sample that fails in every epoch is there once.
    let hash = Sha256::new_with_prefix(&key)
        .chain_update([0])
        .chain_update(bytes.as_deref().unwrap_or_default())
        .finalize();
    let name: String = hash[..12].iter().map(|byte| format!("{byte:02x}")).collect();
    let (data, note) = (format!("{name}.bin"), format!("{name}.json"));
    let is_closed = letters.0.read();
    if *is_closed || folder.join(&note).exists() {
        return Ok(());
    }
    let time = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
    let text = json!({ "key": key, "error": failure.message(), "time": time, "file": bytes.as_ref().map(|_| &data) });
    std::fs::create_dir_all(folder)?;
    for (name, bytes) in
        bytes.map(|bytes| (data, bytes)).into_iter().chain([(note, format!("{text}\n").into_bytes().into())])
    {
        let mut file = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
        file.write_all(&bytes).and_then(|()| file.as_file().sync_data())?;
        file.persist(folder.join(name))?;
    }
    crate::checkpoint::sync_folder(folder)
}
