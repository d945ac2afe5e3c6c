//! Samples that are files, for the folder, the list and COCO alike.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::masks::Masks;
use super::media::{Census, FileFilter};
use super::remote::{Objects, RemoteConfig};
use super::report::{Report, Upgrade, digest};
use super::{Columns, Dataset, LabelledImage};
use crate::base::error::{Error, Result, error};
use crate::data::annotations::{Annotated, Annotations};

/// What a folder and a list have in common.
pub struct FilesConfig {
    pub filter: FileFilter,
    pub classes: Option<Vec<String>>,
    pub remote: RemoteConfig,
    /// Whether `on_error` is `fail`.
    pub ends_at_bad_sample: bool,
}

impl FilesConfig {
    /// Ends a run at its start, if an image that cannot be read would end it later.
    pub fn check(&self, census: &Census, place: &str) -> Result<()> {
        census.refusal(place).filter(|_| self.ends_at_bad_sample).map_or(Ok(()), Err)
    }
}

/// Files under one root, each with a label.
#[derive(Default)]
pub struct Files {
    pub root: PathBuf,
    pub samples: Vec<(Box<Path>, i64)>,
    pub classes: Vec<String>,
    pub columns: Vec<Columns>,
    pub masks: Option<Masks>,
    /// Stands in for `root` where the files lie on a server.
    pub remote: Option<Objects>,
    pub report: Report,
}

impl Files {
    /// Checks that no two images have the same mask, and that none is its own.
    pub fn check_masks(&self) -> Result<()> {
        self.masks.as_ref().map_or(Ok(()), |masks| masks.check_distinct(&self.root, &self.samples))
    }
}

impl Dataset for Files {
    fn len(&self) -> usize {
        self.samples.len()
    }

    fn key(&self, index: usize) -> Cow<'_, str> {
        crate::base::text::key(self.samples[index].0.as_os_str().as_encoded_bytes())
    }

    fn checkpoint_key(&self, index: usize) -> Cow<'_, str> {
        self.samples[index].0.to_string_lossy()
    }

    fn label(&self, index: usize) -> i64 {
        self.samples[index].1
    }

    fn classes(&self) -> Vec<String> {
        self.classes.clone()
    }

    fn columns(&self) -> &[Columns] {
        &self.columns
    }

    fn notes(&self) -> Vec<String> {
        self.report.notes.clone()
    }

    fn upgrades(&self) -> Vec<Upgrade> {
        self.report.upgrades.clone()
    }

    fn contents(&self) -> Vec<(String, String)> {
        let entry = |Columns { tensor, words }: &Columns| {
            let bytes: &[u8] = bytemuck::cast_slice(words);
            (format!("the list's tensor `{}`", tensor.name), digest([bytes]))
        };
        self.columns.iter().map(entry).collect()
    }

    fn read_threads(&self) -> Option<usize> {
        self.remote.as_ref().map(|objects| objects.concurrency)
    }

    fn open(&self, index: usize, _image: usize) -> Result<Opened<'_>> {
        if let Some(objects) = &self.remote {
            return objects.open(index, &self.samples[index].0);
        }
        thread_local! {
            /// Kept, so that no sample allocates.
            static PATH: RefCell<PathBuf> = RefCell::default();
        }
        let (file, len) = PATH.with_borrow_mut(|path| {
            path.clone_from(&self.root);
            path.push(&self.samples[index].0);
            open_regular(&self.root, path)
        })?;
        Ok(Opened::File { file, len, root: &self.root })
    }

    fn annotated(&self) -> Annotated {
        Annotated { class_masks: self.masks.is_some(), ..Annotated::default() }
    }

    fn annotations(
        &self,
        index: usize,
        _image: usize,
        labelled: LabelledImage,
        masks: bool,
    ) -> Result<Option<Annotations>> {
        let Some(folder) = self.masks.as_ref().filter(|_| masks) else { return Ok(None) };
        let path = &self.samples[index].0;
        let classes = folder.read(path.strip_prefix(&self.root).unwrap_or(path), labelled)?;
        Ok(Some(Annotations { objects: Vec::new(), classes: Some(classes) }))
    }
}

/// Opens a file that lies under `root`, and gives its length.
pub fn open_regular(root: &Path, path: &Path) -> Result<(File, u64)> {
    let mut options = File::options();
    // Opening a named pipe would otherwise wait for its writer. Regular files ignore the flag.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
    let file = options.read(true).open(path);
    let (metadata, file) =
        file.and_then(|file| Ok((file.metadata()?, file))).map_err(|cause| blame(root, cause))?;
    if !metadata.is_file() {
        return Err(error!(Sample, "it is not a regular file"));
    }
    Ok((file, metadata.len()))
}

/// A sample whose size is known.
pub enum Opened<'a> {
    File {
        file: File,
        len: u64,
        root: &'a Path,
    },
    Part {
        file: &'a File,
        start: u64,
        len: u64,
    },
    Bytes(Cow<'a, [u8]>),
    /// With the label that its source learnt by reading it.
    Labelled(Cow<'a, [u8]>, i64),
    /// Its source reads it in a way of its own.
    Deferred {
        len: u64,
        fill: Fill<'a>,
    },
}

type Fill<'a> = Box<dyn FnOnce(&mut [u8]) -> Result<()> + 'a>;

impl Opened<'_> {
    pub fn len(&self) -> u64 {
        match self {
            Self::File { len, .. } | Self::Part { len, .. } | Self::Deferred { len, .. } => *len,
            Self::Bytes(bytes) | Self::Labelled(bytes, _) => bytes.len() as u64,
        }
    }

    /// Fills `into`, which has the sample's length.
    pub fn read(self, into: &mut [u8]) -> Result<()> {
        match self {
            Self::File { mut file, root, .. } => file.read_exact(into).map_err(|cause| blame(root, cause))?,
            Self::Part { file, start, .. } => {
                read_at(file, start, into).map_err(|cause| match cause.kind() {
                    io::ErrorKind::UnexpectedEof => error!(Sample, "its archive ends before it does"),
                    _ => error!(Source, "cannot read an archive: {cause}").with_source(cause),
                })?
            }
            Self::Bytes(bytes) | Self::Labelled(bytes, _) => into.copy_from_slice(&bytes),
            Self::Deferred { fill, .. } => fill(into)?,
        }
        Ok(())
    }
}

#[cfg(unix)]
fn read_at(file: &File, start: u64, into: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, into, start)
}

#[cfg(windows)]
fn read_at(file: &File, start: u64, into: &mut [u8]) -> io::Result<()> {
    let len = std::os::windows::fs::FileExt::seek_read(file, into, start)?;
    if len < into.len() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
}

/// Tells a bad file from an outage, which would otherwise pass for a run of bad files.
pub fn blame(root: &Path, cause: io::Error) -> Error {
    use io::ErrorKind::{HostUnreachable, NetworkDown, NotConnected, OutOfMemory, TimedOut};
    #[cfg(unix)]
    if matches!(cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) {
        return error!(Source, "cannot open files under {}: {cause}", root.display())
            .with_help("raise `ulimit -n`, or lower `read_threads`")
            .with_source(cause);
    }
    // An unmounted folder is still there, but empty.
    let gone = !root.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    if gone || matches!(cause.kind(), HostUnreachable | NetworkDown | NotConnected | OutOfMemory | TimedOut) {
        return error!(Source, "the folder {} can no longer be read: {cause}", root.display())
            .with_help("check that it is still there and mounted")
            .with_source(cause);
    }
    error!(Sample, "cannot read the file: {cause}").with_source(cause)
}
