//! A WebDataset shard: for each sample its picture, its label, its fields and its other tensors.

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};

use bytes::Bytes;

use super::shards::Shard;
use super::{names, npy, valid_rows};
use crate::base::contents::{Contents, Spool};
use crate::base::error::{Result, error};
use crate::data::schema::NO_LABEL;
use crate::pipeline::Summary;
use crate::store::OutputStore;
use crate::tensor::{Batch, Tensor};

/// What ends an archive.
static END: [u8; 1024] = [0; 1024];

#[derive(Default)]
pub struct TarShard {
    /// The members so far. `None` until there is one.
    members: Option<Spool>,
    /// The samples' names so far. Readers would take two samples of one name for one.
    names: HashSet<String>,
}

/// Whether a tensor is stored as a member in NumPy's format. The others are stored otherwise, or say nothing.
fn is_array(name: &str, mut encoded: impl Iterator<Item = impl AsRef<str>>) -> bool {
    !["label", "valid"].contains(&name) && encoded.all(|output| output.as_ref() != name)
}

impl TarShard {
    /// Refuses a tensor that no member can hold.
    pub fn check(summary: &Summary) -> Result<()> {
        let encoded = || summary.encoded.iter().map(|(name, _)| name);
        let mut arrays = summary.tensors.iter().filter(|tensor| is_array(&tensor.name, encoded()));
        match arrays.find(|tensor| npy::type_name(tensor.dtype).is_none()) {
            Some(tensor) => Err(error!(
                Spec,
                "a `tar` sink stores `{}` for NumPy, which has no {}", tensor.name, tensor.dtype
            )
            .with_help("set its `dtype` to \"f16\", or use a `safetensors` sink")),
            None => Ok(()),
        }
    }
}

/// The members of one row, each as its extension and its bytes.
fn members_of(batch: &Batch, arrays: &[(&str, Tensor)], row: usize) -> Result<Vec<(String, Bytes)>> {
    let mut members = Vec::new();
    for (number, output) in batch.encoded.iter().enumerate() {
        let extension = output.encoding.extension();
        let name = if number == 0 { extension.into() } else { format!("{}.{extension}", output.name) };
        members.push((name, output.files[row].clone()));
    }
    let label = batch.tensor("label")?.as_slice::<i64>()?[row];
    if label != NO_LABEL {
        members.push(("cls".into(), label.to_string().into()));
    }
    for (name, tensor) in arrays {
        members.push((format!("{name}.npy"), npy::row_file(tensor, row)?.into()));
    }
    for (name, bytes) in batch.fields.get(row).into_iter().flatten() {
        let mut name = name.to_string();
        // Readers ignore the letter case of extensions.
        while members.iter().any(|(taken, _)| taken.eq_ignore_ascii_case(&name)) {
            name.insert_str(0, "field.");
        }
        members.push((name, bytes.clone()));
    }
    Ok(members)
}

/// Appends a file, without the blocks that end an archive.
fn append_member(out: &mut impl Write, path: &str, contents: &[u8]) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    // Without a type, Python takes a long name that is cut at a slash for a folder's.
    header.set_entry_type(tar::EntryType::Regular);
    header.set_size(contents.len() as u64);
    header.set_mode(0o644);
    header.set_mtime(0);
    let mut builder = tar::Builder::new(Vec::with_capacity(contents.len() + 3 * END.len()));
    builder.append_data(&mut header, path, contents)?;
    out.write_all(builder.get_ref())
}

impl Shard for TarShard {
    fn accepts(&self, _: &Batch) -> bool {
        true
    }

    fn append(&mut self, batch: &Batch, store: &OutputStore) -> Result<()> {
        let rows = valid_rows(batch)?;
        if rows.is_empty() {
            return Ok(());
        }
        let arrays = batch
            .tensors()
            .filter(|(name, _)| is_array(name, batch.encoded.iter().map(|output| &output.name)));
        let arrays =
            arrays.map(|(name, tensor)| Ok((name, tensor.to_host()?))).collect::<Result<Vec<_>>>()?;
        let spool = self.members.clone().map_or_else(|| store.spool(), Ok)?;
        let mut out = BufWriter::with_capacity(256 << 10, spool);
        let mut new_names = HashSet::new();
        for row in rows {
            let mut name = names::sample_name(batch.keys.get(row));
            while self.names.contains(&name) || new_names.contains(&name) {
                name = format!("{name}~{}", self.names.len() + new_names.len());
            }
            for (extension, contents) in members_of(batch, &arrays, row)? {
                let path = format!("{name}.{}", names::extension(&extension));
                append_member(&mut out, &path, &contents).map_err(|cause| store.spool_error(cause))?;
            }
            new_names.insert(name);
        }
        self.members = Some(out.into_inner().map_err(|cause| store.spool_error(cause.into_error()))?);
        self.names.extend(new_names);
        Ok(())
    }

    fn bytes(&self) -> u64 {
        self.members.as_ref().map_or(0, Spool::len)
    }

    fn contents(&self, _: &OutputStore) -> Result<Option<Contents>> {
        Ok(self.members.clone().map(|members| Contents::from(members).followed_by(Bytes::from_static(&END))))
    }
}
