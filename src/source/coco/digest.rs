//! The digest by which a checkpoint notices changed annotations.

use sha2::{Digest, Sha256};

/// A hash of parsed values, so that a file's layout and its unused fields have no part in the result.
/// Checkpoints store that result, so what is added, and how, must stay the same between releases.
#[derive(Default)]
pub struct AnnotationDigest(Sha256);

impl AnnotationDigest {
    pub fn integer(&mut self, number: i64) {
        self.0.update(number.to_le_bytes());
    }

    pub fn float(&mut self, number: f64) {
        // Adding 0 turns -0 into 0.
        self.0.update((number + 0.0).to_le_bytes());
    }

    /// Adds the length of a list whose items follow.
    pub fn count(&mut self, count: usize) {
        self.integer(count as i64);
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.count(bytes.len());
        self.0.update(bytes);
    }

    pub fn finish(self) -> String {
        hex::encode(&self.0.finalize()[..16])
    }
}
