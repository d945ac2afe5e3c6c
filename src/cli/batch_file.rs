//! Writes a batch as a safetensors file.
//!
//! The `safetensors` crate orders metadata by hash, so with it equal batches would give unequal files.

use std::io::Write;
use std::path::Path;

use feedmill::Batch;
use serde_json::json;

use crate::{Failure, Outcome};

/// The file appears whole or not at all.
pub fn write(batch: &Batch, path: &Path) -> Outcome {
    let mut tensors =
        batch.tensors().map(|(name, tensor)| Ok((name, tensor.to_host()?))).collect::<Outcome<Vec<_>>>()?;
    // Wider elements first, so that each tensor is aligned.
    tensors.sort_by_key(|(name, tensor)| (std::cmp::Reverse(tensor.dtype().size()), *name));
    let mut header = json!({ "__metadata__": {
        "keys": json!(batch.keys()).to_string(),
        "failures": json!(batch.failures()).to_string(),
        "epoch": batch.epoch().to_string(),
    }});
    let (mut end, mut contents) = (0, Vec::new());
    for (name, tensor) in &tensors {
        let (start, bytes) = (end, tensor.as_bytes()?);
        end += bytes.len();
        let dtype = tensor.dtype().to_string().to_uppercase();
        header[name] = json!({ "dtype": dtype, "shape": tensor.shape(), "data_offsets": [start, end] });
        contents.push(bytes);
    }
    let mut header = header.to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');

    let save = || {
        // Opened by hand, so that it gets the permissions of an ordinary file.
        let create = |path: &Path| std::fs::File::create_new(path);
        let mut file =
            tempfile::Builder::new().prefix(".batch-").make_in(path.with_file_name("."), create)?;
        let length = (header.len() as u64).to_le_bytes();
        [&length[..], &header]
            .into_iter()
            .chain(contents)
            .try_for_each(|bytes| file.as_file_mut().write_all(bytes))?;
        file.as_file().sync_data()?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    save().map_err(|cause| Failure::write(path, cause))
}
