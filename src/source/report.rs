//! What a listing tells users and checkpoints, beside its samples.

use sha2::{Digest, Sha256};

use super::Dataset;

/// The notes and the advice that come of listing a source.
#[derive(Clone, Default)]
pub struct ListingReport {
    /// See [`SourceOutline::notes`](super::SourceOutline::notes).
    pub notes: Vec<String>,
    pub upgrades: Vec<UpgradeAdvice>,
}

/// A way in which the samples may differ from those that an earlier release found in the same data. The checkpoints
/// of that release have no `contents`.
#[derive(Clone)]
pub struct UpgradeAdvice {
    pub subject: UpgradeSubject,
    /// What that release did, and the key that does the same.
    pub advice: String,
}

/// What an earlier release may have found otherwise.
#[derive(Clone, Copy, PartialEq)]
pub enum UpgradeSubject {
    /// Which labels the samples have.
    Labels,
    /// Which files are samples.
    Files,
    /// Which files are a clip's frames, or the further images of a zip. Keys and labels do not show that.
    InnerFiles,
    /// Which files of a zip's parts go together. Keys and labels do not show that.
    Pairing,
}

impl UpgradeSubject {
    /// The entry that a source's identity gains, so that the earlier release's checkpoints do not fit it.
    pub fn identity_entry(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Labels | Self::Files => None,
            Self::InnerFiles => Some(("files", "of any image format, or without an extension")),
            Self::Pairing => Some(("pairing", "by name")),
        }
    }
}

/// 128 bits of a hash, in hexadecimal.
pub fn finish_digest(hash: Sha256) -> String {
    hex::encode(&hash.finalize()[..16])
}

/// The digest of a sequence of byte strings.
pub fn digest(items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hash = Sha256::new();
    for item in items {
        hash.update((item.as_ref().len() as u64).to_le_bytes());
        hash.update(item.as_ref());
    }
    finish_digest(hash)
}

/// The [`Dataset::contents`] of a zip's or a mix's part, with the part's name in each entry.
pub fn contents_of_part(name: &str, part: &dyn Dataset) -> Vec<(String, String)> {
    part.contents()
        .into_iter()
        .map(|(what, digest)| (format!("in the part `{name}`, {what}"), digest))
        .collect()
}
