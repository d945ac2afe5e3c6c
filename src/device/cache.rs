//! Program binaries on disk. Whatever goes wrong here only costs a compile.

use std::io::Write;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::DeviceInfo;

/// The file for one program on one device and driver. It begins with the SHA-256 of the rest,
/// because drivers crash on a damaged binary.
pub struct ProgramFile(PathBuf);

impl ProgramFile {
    /// `None` where there is no cache folder.
    pub fn new(code: &[u8], options: &str, device: &DeviceInfo) -> Option<Self> {
        let folder = crate::runtime::cache::folder()?;
        let key_fields =
            [options, &device.name, &device.vendor, &device.version, &device.driver, &device.platform];
        let name =
            hex::encode(Sha256::new_with_prefix(key_fields.join("\0") + "\0").chain_update(code).finalize());
        Some(Self(folder.join(name + ".bin")))
    }

    /// The file's contents, or `None` if it is missing or damaged.
    pub fn load(&self) -> Option<Vec<u8>> {
        let contents = std::fs::read(&self.0).ok()?;
        let (checksum, binary) = contents.split_at_checked(32)?;
        (Sha256::digest(binary)[..] == *checksum).then(|| binary.to_vec())
    }

    /// The file is renamed into place, so other processes see all of it or none.
    pub fn store(&self, binary: &[u8]) -> std::io::Result<()> {
        let folder = self.0.parent().unwrap_or(&self.0);
        let write = || {
            std::fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&Sha256::digest(binary))?;
            file.write_all(binary)?;
            Ok(file.persist(&self.0).map(drop)?)
        };
        write()
            .map_err(|cause: std::io::Error| std::io::Error::other(format!("{}: {cause}", folder.display())))
    }
}
