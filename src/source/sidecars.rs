//! Sidecar files, which lie beside an image and have its name with another extension.

use std::io::Read;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use bytesize::ByteSize;
use rayon::prelude::*;

use super::datum::Datum;
use super::file::{Files, classify_io_error, first_existing, open_regular};
use super::side_fields::SideFields;
use crate::base::error::{Result, error};

const MAX_BYTES: u64 = 64 << 20;

/// The extensions of files that editors save, with a line's end and maybe a byte-order mark that are no part of the text.
const TEXT_EXTENSIONS: [&str; 4] = ["txt", "text", "caption", "tags"];

/// The paths that the sidecar of `a.jpg` may have: `a.jpg.txt`, `a.txt` and `a.TXT`.
fn candidates(image: &Path, extension: &str) -> [PathBuf; 3] {
    let mut appended = image.as_os_str().to_owned();
    appended.extend([".", extension].map(std::ffi::OsStr::new));
    [appended.into(), image.with_extension(extension), image.with_extension(extension.to_uppercase())]
}

impl Files {
    /// These files with `sidecars`. Counts the samples that lack one, and refuses one that all lack.
    pub fn with_sidecars(mut self, sidecars: &SideFields) -> Result<Self> {
        let extensions =
            std::collections::BTreeSet::from_iter(sidecars.names().filter(|_| self.remote.is_none()));
        for extension in extensions {
            let lacks_file =
                |(image, _): &&(Box<Path>, i64)| matches!(self.find_sidecar(image, extension), Ok(None));
            let lacking: Vec<_> = self.samples.par_iter().filter(lacks_file).collect();
            let Some((first, _)) = lacking.first() else { continue };
            if lacking.len() == self.samples.len() {
                let wanted = self.root.join(first.with_extension(extension));
                return Err(error!(
                    Source,
                    "no sample has a `.{extension}` file beside it, such as {}",
                    wanted.display()
                )
                .with_help("`source.fields` and `source.tensors` name the extensions of such files"));
            }
            let note = format!(
                "samples without a `.{extension}` file: {}, such as `{}`",
                lacking.len(),
                first.display()
            );
            self.report.notes.push(note);
        }
        Ok(Self { sidecars: sidecars.clone(), ..self })
    }

    fn find_sidecar(&self, image: &Path, extension: &str) -> Result<Option<PathBuf>> {
        first_existing(&self.root, candidates(&self.root.join(image), extension))
    }

    /// The content of a sample's sidecar file. `None` if it has no such file.
    pub(super) fn sidecar(&self, index: usize, extension: &str) -> Result<Option<Datum>> {
        let image = &self.samples[index].0;
        let read = || match &self.remote {
            Some(objects) => objects.read_if_there(&image.with_extension(extension), MAX_BYTES),
            None => self.find_sidecar(image, extension)?.map(|path| self.read_local(&path)).transpose(),
        };
        let as_datum = |bytes: Vec<u8>| match TEXT_EXTENSIONS.contains(&extension) {
            true => trimmed_text(&bytes).map(Datum::Bytes),
            false => Ok(Datum::Bytes(bytes.into())),
        };
        let datum = read().and_then(|bytes| bytes.map(as_datum).transpose());
        datum.map_err(|cause| cause.context(format_args!("its `.{extension}` file")))
    }

    fn read_local(&self, path: &Path) -> Result<Vec<u8>> {
        let (file, len) = open_regular(&self.root, path)?;
        if len > MAX_BYTES {
            return Err(error!(
                Sample,
                "it has more than the {} that a sidecar file may have",
                ByteSize(MAX_BYTES)
            ));
        }
        let mut bytes = Vec::with_capacity(len as usize);
        file.take(len).read_to_end(&mut bytes).map_err(|cause| classify_io_error(&self.root, cause))?;
        Ok(bytes)
    }
}

fn trimmed_text(bytes: &[u8]) -> Result<Bytes> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| error!(Sample, "it is not text in UTF-8").with_help("save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n").into())
}
