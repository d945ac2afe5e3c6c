//! A batch as a safetensors file.
//!
//! The `safetensors` crate orders metadata by hash, so with it equal batches would give unequal files.

use std::io::{self, Write};

use feedmill::{Batch, Tensor};
use serde_json::{Value, json};

use super::Outcome;

pub struct Contents {
    header: Vec<u8>,
    /// On the host, in their order in the file.
    tensors: Vec<Tensor>,
}

impl Contents {
    pub fn new(batch: &Batch) -> Outcome<Self> {
        let mut tensors = batch
            .tensors()
            .map(|(name, tensor)| Ok((name, tensor.to_host()?)))
            .collect::<Outcome<Vec<_>>>()?;
        // Wider elements first, so that each tensor is aligned.
        tensors.sort_by_key(|(name, tensor)| (std::cmp::Reverse(tensor.dtype().size()), *name));
        let mut header = json!({ "__metadata__": {
            "keys": json!(batch.keys()).to_string(),
            "failures": json!(batch.failures()).to_string(),
            "epoch": batch.epoch().to_string(),
        }});
        if (0..batch.len()).any(|row| batch.fields(row).next().is_some()) {
            let of_row = |row| {
                Value::from_iter(
                    batch.fields(row).map(|(name, bytes)| (name, String::from_utf8_lossy(bytes))),
                )
            };
            header["__metadata__"]["fields"] =
                Value::from_iter((0..batch.len()).map(of_row)).to_string().into();
        }
        let mut end = 0;
        for (name, tensor) in &tensors {
            let (start, dtype) = (end, tensor.dtype().to_string().to_uppercase());
            end += tensor.as_bytes()?.len();
            header[name] = json!({ "dtype": dtype, "shape": tensor.shape(), "data_offsets": [start, end] });
        }
        let mut header = header.to_string().into_bytes();
        header.resize(header.len().next_multiple_of(8), b' ');
        Ok(Self { header, tensors: tensors.into_iter().map(|(_, tensor)| tensor).collect() })
    }

    pub fn write(&self, into: &mut impl Write) -> io::Result<()> {
        into.write_all(&(self.header.len() as u64).to_le_bytes())?;
        into.write_all(&self.header)?;
        self.tensors
            .iter()
            .try_for_each(|tensor| into.write_all(tensor.as_bytes().map_err(io::Error::other)?))
    }
}
