//! One JPEG or PNG file for each row, at its key's path.

use bytes::Bytes;
use rayon::prelude::*;

use super::{BatchSink, names, valid_rows};
use crate::base::error::{Result, error};
use crate::spec::FolderConfig;
use crate::store::{IfTaken, OutputStore};
use crate::tensor::Batch;

/// The files that are written at once on this machine. Each waits for the disk.
const LOCAL_THREADS: usize = 8;

/// A sink of pictures. `C` keeps the folder from runs that may not share it.
pub struct ImageFiles<C> {
    store: OutputStore,
    threads: rayon::ThreadPool,
    _claim: C,
}

impl<C> ImageFiles<C> {
    pub fn new(store: OutputStore, config: &FolderConfig, claim: C) -> Result<Self> {
        let count = if config.place.is_local() { LOCAL_THREADS } else { config.place.remote.concurrency };
        let threads = rayon::ThreadPoolBuilder::new()
            .num_threads(count)
            .thread_name(|_| "feedmill-sink".into())
            .build();
        let threads =
            threads.map_err(|cause| error!(Internal, "cannot start the sink's threads: {cause}"))?;
        Ok(Self { store, threads, _claim: claim })
    }
}

/// Stores a file as `STEM.EXTENSION`, or under a suffix if another picture has that name. A sample that comes again
/// finds its own file, and adds none.
fn store_picture(store: &OutputStore, stem: &str, extension: &str, file: &Bytes) -> Result<()> {
    let mut name = format!("{stem}.{extension}");
    let mut hash = String::new();
    loop {
        // Not every S3 server honours the condition of a write, so the name is looked at first.
        match store.get(&name)? {
            Some(stored) if stored == file => return store.sync_name(&name),
            Some(_) => {
                hash = names::short_hash(&[hash.as_bytes(), file].concat());
                name = format!("{stem}~{hash}.{extension}");
            }
            None if store.put(&name, &file.clone().into(), IfTaken::Keep)? => return Ok(()),
            // Another writer was quicker, or the name is that of a link to nothing.
            None if store.get(&name)?.is_none() => {
                return Err(error!(Sink, "cannot write {name}: the name is taken, but not by a file"));
            }
            None => {}
        }
    }
}

impl<C: Send + 'static> BatchSink for ImageFiles<C> {
    fn write(&mut self, batch: &Batch) -> Result<()> {
        let store = &self.store;
        let store_row = |stem: &str, row: usize| {
            batch.encoded.iter().enumerate().try_for_each(|(number, output)| {
                let extension = output.encoding.extension();
                let extension = if number == 0 {
                    extension.into()
                } else {
                    format!("{}.{extension}", names::extension(&output.name))
                };
                store_picture(store, stem, &extension, &output.files[row])
            })
        };
        // Rows of one name are stored in their order, so that a repeated run gives the suffix to the same one.
        let mut rows = Vec::from_iter(
            valid_rows(batch)?.into_iter().map(|row| (names::picture_stem(batch.keys.get(row)), row)),
        );
        rows.sort();
        let groups = Vec::from_iter(rows.chunk_by(|a, b| a.0 == b.0));
        let store_group =
            |group: &[(String, usize)]| group.iter().try_for_each(|(stem, row)| store_row(stem, *row));
        self.threads.install(|| groups.into_par_iter().with_max_len(1).try_for_each(store_group))
    }
}
