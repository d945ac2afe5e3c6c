//! The layout of a safetensors file, for one batch or for a shard of several.
//!
//! The `safetensors` crate orders metadata by hash, so with it equal batches would give unequal files. Fields can be
//! large, so the header is never held in memory: it is formatted once for its length, and once into the file.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use serde::Serializer;
use serde_json::{Value, json};

use crate::base::error::Result;
use crate::base::format::DType;
use crate::tensor::{Batch, Failure, Tensor};

/// Readers of safetensors refuse a longer header.
const MAX_HEADER: u64 = 100_000_000;

/// The name of the tensor that holds the fields that are not UTF-8, one after another.
const FIELD_BYTES: &str = "__metadata__.field_bytes";

/// What a file tells of its rows, beside their tensors.
#[derive(Default)]
pub struct RowNotes {
    keys: Vec<String>,
    /// For each row, its fields with their names.
    fields: Vec<Vec<(Arc<str>, Bytes)>>,
    failures: Vec<Failure>,
    pub epoch: u64,
}

impl RowNotes {
    pub fn of(batch: &Batch) -> Self {
        let mut notes = Self::default();
        notes.append(batch);
        notes
    }

    /// Adds a batch's rows, and gives the bytes of their keys and fields.
    pub fn append(&mut self, batch: &Batch) -> u64 {
        let first = self.keys.len();
        self.keys.extend(batch.keys().into_iter().map(String::from));
        // A field may be a part of a far larger buffer, which must not be kept.
        let copy = |(name, bytes): &(Arc<str>, Bytes)| (name.clone(), Bytes::copy_from_slice(bytes));
        self.fields.extend(batch.fields.iter().map(|row| row.iter().map(copy).collect()));
        self.fields.resize(self.keys.len(), Vec::new());
        self.failures.extend_from_slice(batch.failures());
        self.epoch = batch.epoch();
        let fields = self.fields[first..].iter().flatten().map(|(_, bytes)| bytes.len());
        self.keys[first..].iter().map(String::len).chain(fields).sum::<usize>() as u64
    }
}

/// A tensor as a file's header describes it.
#[derive(Clone)]
pub struct TensorEntry {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl TensorEntry {
    pub fn of(name: &str, tensor: &Tensor) -> Self {
        Self { name: name.into(), dtype: tensor.dtype(), shape: tensor.shape().into() }
    }
}

/// A batch's tensors in host memory, in their order in a file.
pub fn file_order(batch: &Batch) -> Result<Vec<(&str, Tensor)>> {
    let mut tensors =
        batch.tensors().map(|(name, tensor)| Ok((name, tensor.to_host()?))).collect::<Result<Vec<_>>>()?;
    // Wider elements first, so that each tensor is aligned.
    tensors.sort_by_key(|(name, tensor)| (std::cmp::Reverse(tensor.dtype().size()), *name));
    Ok(tensors)
}

/// An entry of the file's metadata. Each entry is a JSON list.
#[derive(Clone, Copy, PartialEq)]
enum MetadataList {
    Keys,
    Failures,
    Fields,
}

impl MetadataList {
    fn name(self) -> &'static str {
        match self {
            Self::Keys => "keys",
            Self::Failures => "failures",
            Self::Fields => "fields",
        }
    }

    /// The list as JSON, which is formatted only when it is written.
    fn text(self, notes: &RowNotes) -> impl Display {
        fmt::from_fn(move |f| match self {
            Self::Keys => write!(f, "{}", json!(notes.keys)),
            Self::Failures => write!(f, "{}", json!(notes.failures)),
            Self::Fields => write_fields(notes, f),
        })
    }
}

/// Writes a JSON object for each row. A field is given as its text, or else as its byte range in the tensor
/// [`FIELD_BYTES`].
fn write_fields(notes: &RowNotes, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let mut end = 0;
    f.write_str("[")?;
    for (row, of_row) in notes.fields.iter().enumerate() {
        let mut fields = serde_json::Map::new();
        for (name, bytes) in of_row {
            let value = str::from_utf8(bytes).map(Value::from).unwrap_or_else(|_| {
                end += bytes.len();
                json!({ "start": end - bytes.len(), "end": end })
            });
            fields.insert(name.to_string(), value);
        }
        write!(f, "{}{}", if row > 0 { "," } else { "" }, Value::from(fields))?;
    }
    f.write_str("]")
}

/// The fields that are not UTF-8, in the order of the rows.
fn binary_fields(notes: &RowNotes) -> impl Iterator<Item = &Bytes> {
    notes.fields.iter().flatten().map(|(_, bytes)| bytes).filter(|bytes| str::from_utf8(bytes).is_err())
}

/// Counts the bytes that are written to it.
struct ByteCounter(u64);

impl Write for ByteCounter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The number of bytes that `write` writes.
fn length_of(write: impl FnOnce(&mut ByteCounter) -> io::Result<()>) -> u64 {
    let mut counter = ByteCounter(0);
    write(&mut counter).expect("counting cannot fail");
    counter.0
}

/// What comes before and after the tensors' elements in a safetensors file.
pub struct TensorFile<'a> {
    notes: &'a RowNotes,
    /// The tensors, in their order in the file.
    tensors: Vec<TensorEntry>,
    /// The lists that fit in the header.
    in_header: Vec<MetadataList>,
    /// The lists that are too long for the header, with their lengths. Each becomes a tensor of bytes, after the other
    /// tensors.
    in_tensors: Vec<(MetadataList, u64)>,
    header_length: u64,
}

impl<'a> TensorFile<'a> {
    pub fn new(notes: &'a RowNotes, tensors: Vec<TensorEntry>) -> Self {
        let mut in_header = vec![MetadataList::Keys, MetadataList::Failures];
        if notes.fields.iter().any(|fields| !fields.is_empty()) {
            in_header.push(MetadataList::Fields);
        }
        let mut file = Self { notes, tensors, in_header, in_tensors: Vec::new(), header_length: 0 };
        loop {
            file.header_length = length_of(|counter| file.write_header(counter));
            if file.header_length <= MAX_HEADER || !file.move_longest_list() {
                return file;
            }
        }
    }

    /// Moves the header's longest list into a tensor. Returns false if the header has no list left.
    fn move_longest_list(&mut self) -> bool {
        let measure =
            |&list: &MetadataList| (list, length_of(|counter| write!(counter, "{}", list.text(self.notes))));
        let Some(longest) = self.in_header.iter().map(measure).max_by_key(|(_, length)| *length) else {
            return false;
        };
        self.in_header.retain(|&list| list != longest.0);
        self.in_tensors.push(longest);
        true
    }

    fn write_header(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(br#"{"__metadata__":{"#)?;
        let write_list = |out: &mut dyn Write, list: MetadataList, before: &str, after: &str| {
            write!(out, r#"{before}"{}":"#, list.name())?;
            serde_json::Serializer::new(&mut *out).collect_str(&list.text(self.notes))?;
            out.write_all(after.as_bytes())
        };
        for &list in self.in_header.iter().filter(|&&list| list != MetadataList::Fields) {
            write_list(out, list, "", ",")?;
        }
        write!(out, r#""epoch":"{}""#, self.notes.epoch)?;
        if self.in_header.contains(&MetadataList::Fields) {
            write_list(out, MetadataList::Fields, ",", "")?;
        }
        out.write_all(b"}")?;

        let mut end = 0;
        let mut describe = |name: &str, dtype: &str, shape: Value, length: u64| {
            end += length;
            let tensor = json!({ "dtype": dtype, "shape": shape, "data_offsets": [end - length, end] });
            write!(out, ",{}:{tensor}", json!(name))
        };
        for TensorEntry { name, dtype, shape } in &self.tensors {
            let length = shape.iter().product::<usize>() * dtype.size();
            describe(name, &dtype.to_string().to_uppercase(), json!(shape), length as u64)?;
        }
        let binary: u64 = binary_fields(self.notes).map(|bytes| bytes.len() as u64).sum();
        if binary > 0 {
            describe(FIELD_BYTES, "U8", json!([binary]), binary)?;
        }
        for &(list, length) in &self.in_tensors {
            describe(&format!("__metadata__.{}", list.name()), "U8", json!([length]), length)?;
        }
        out.write_all(b"}")
    }

    /// Writes what comes before the tensors.
    pub fn write_head(&self, out: &mut impl Write) -> io::Result<()> {
        let padded = self.header_length.next_multiple_of(8);
        out.write_all(&padded.to_le_bytes())?;
        self.write_header(out)?;
        out.write_all(&[b' '; 8][..(padded - self.header_length) as usize])
    }

    /// Writes what comes after the tensors.
    pub fn write_tail(&self, out: &mut impl Write) -> io::Result<()> {
        for bytes in binary_fields(self.notes) {
            out.write_all(bytes)?;
        }
        for (list, _) in &self.in_tensors {
            write!(out, "{}", list.text(self.notes))?;
        }
        Ok(())
    }
}
