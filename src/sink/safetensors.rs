//! A shard in which each tensor has the rows of several batches.

use std::io::{self, BufWriter, Write};

use super::shards::Shard;
use super::tensor_file::{RowNotes, TensorEntry, TensorFile, file_order};
use crate::base::contents::{Contents, Spool};
use crate::base::error::Result;
use crate::store::OutputStore;
use crate::tensor::Batch;

#[derive(Default)]
pub struct TensorShard {
    /// Each tensor with its elements so far, in their order in the file. Empty until there is a row.
    tensors: Vec<(TensorEntry, Spool)>,
    notes: RowNotes,
    note_bytes: u64,
}

impl Shard for TensorShard {
    /// A shard has one epoch, and one shape for each tensor's rows.
    fn accepts(&self, batch: &Batch) -> bool {
        let fits = |(entry, _): &(TensorEntry, Spool)| {
            batch.is_empty()
                || batch.tensor(&entry.name).is_ok_and(|tensor| tensor.shape()[1..] == entry.shape[1..])
        };
        self.tensors.iter().all(fits) && (self.tensors.is_empty() || batch.epoch() == self.notes.epoch)
    }

    fn append(&mut self, batch: &Batch, store: &OutputStore) -> Result<()> {
        if !batch.is_empty() {
            let mut grown = Vec::new();
            for (number, (name, tensor)) in file_order(batch)?.into_iter().enumerate() {
                let mut entry = TensorEntry::of(name, &tensor);
                let mut spool = match self.tensors.get(number) {
                    Some((earlier, spool)) => {
                        entry.shape[0] += earlier.shape[0];
                        spool.clone()
                    }
                    None => store.spool()?,
                };
                spool.write_all(tensor.as_bytes()?).map_err(|cause| store.spool_error(cause))?;
                grown.push((entry, spool));
            }
            self.tensors = grown;
        }
        self.note_bytes += self.notes.append(batch);
        Ok(())
    }

    fn bytes(&self) -> u64 {
        self.note_bytes + self.tensors.iter().map(|(_, spool)| spool.len()).sum::<u64>()
    }

    fn contents(&self, store: &OutputStore) -> Result<Option<Contents>> {
        if self.tensors.is_empty() {
            return Ok(None);
        }
        let layout =
            TensorFile::new(&self.notes, self.tensors.iter().map(|(entry, _)| entry.clone()).collect());
        let spooled = |write: &dyn Fn(&mut BufWriter<Spool>) -> io::Result<()>| {
            let mut out = BufWriter::new(store.spool()?);
            let written = write(&mut out).and_then(|()| Ok(out.into_inner()?));
            written.map_err(|cause| store.spool_error(cause))
        };
        let head = Contents::from(spooled(&|out| layout.write_head(out))?);
        let with_tensors =
            self.tensors.iter().fold(head, |contents, (_, spool)| contents.followed_by(spool.clone()));
        Ok(Some(with_tensors.followed_by(spooled(&|out| layout.write_tail(out))?)))
    }
}
