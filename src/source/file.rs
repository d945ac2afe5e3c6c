//! Samples that are files, for the folder, the list and COCO alike.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::columns::Columns;
use super::masks::Masks;
use super::media::{FileCounts, FileFilter};
use super::remote::{RemoteConfig, RemoteObjects};
use super::report::ListingReport;
use super::side_fields::SideFields;
use super::{Dataset, DatasetFacts, LabelledImage, Media, OpenedBytes, ReadFor, SampleStore, SourceSample};
use crate::base::error::{Error, Result, error};
use crate::data::annotations::{AnnotationSummary, Annotations};
use crate::data::field::FieldForm;
use crate::data::schema::FieldValues;

/// What a folder and a list have in common.
#[derive(Clone)]
pub struct FilesConfig {
    pub filter: FileFilter,
    pub classes: Option<Vec<String>>,
    /// Whether `classes` is `"numbers"`.
    pub has_numbered_classes: bool,
    pub remote: RemoteConfig,
    /// Whether `on_error` is `fail`.
    pub ends_at_bad_sample: bool,
}

impl FilesConfig {
    /// Ends a run at its start, if an image that cannot be read would end it later. `place` is what the error calls the
    /// folder or list.
    pub fn check(&self, counts: &FileCounts, place: &str) -> Result<()> {
        match counts.refusal(place) {
            Some(error) if self.ends_at_bad_sample => Err(error),
            _ => Ok(()),
        }
    }
}

/// Files under one root, each with a label.
#[derive(Default)]
pub struct Files {
    pub root: PathBuf,
    /// Each file's path from `root`, and its label or -1.
    pub samples: Vec<(Box<Path>, i64)>,
    pub classes: Vec<String>,
    /// The highest label of a list, also in the rows that `where` has left out.
    pub highest_label: Option<i64>,
    pub columns: Columns,
    pub sidecars: SideFields,
    pub masks: Option<Masks>,
    /// Stands in for `root` where the files lie on a server.
    pub remote: Option<RemoteObjects>,
    pub report: ListingReport,
}

impl Files {
    /// Checks that no two images have the same mask, and that none is its own.
    pub fn check_masks(&self) -> Result<()> {
        self.masks.as_ref().map_or(Ok(()), |masks| masks.check_distinct(&self.root, &self.samples))
    }

    pub fn open(&self, index: usize) -> Result<OpenedBytes<'_>> {
        if let Some(objects) = &self.remote {
            return objects.open(index, &self.samples[index].0);
        }
        thread_local! {
            /// A buffer for the full path, reused so that no sample allocates.
            static PATH: RefCell<PathBuf> = RefCell::default();
        }
        let (file, len) = PATH.with_borrow_mut(|path| {
            path.clone_from(&self.root);
            path.push(&self.samples[index].0);
            open_regular(&self.root, path)
        })?;
        Ok(OpenedBytes::File { file, len, root: &self.root })
    }

    /// The sample with these media, and with its label, tensors and fields. May block.
    pub fn sample<'a>(&self, index: usize, media: Result<Media<'a>>, purpose: ReadFor) -> SourceSample<'a> {
        let mut fields = FieldValues::of_label(self.label(index));
        self.columns.add_to(index, &mut fields);
        SourceSample::new(media, fields)
            .with_fields(purpose, |fields| self.sidecars.add_all(fields, |name| self.sidecar(index, name)))
    }

    /// An image's mask of classes, if the source has masks and one is `wanted`.
    pub fn mask(&self, index: usize, labelled: LabelledImage, wanted: bool) -> Result<Option<Annotations>> {
        let Some(masks) = self.masks.as_ref().filter(|_| wanted) else { return Ok(None) };
        let path = &self.samples[index].0;
        let classes = masks.read(path.strip_prefix(&self.root).unwrap_or(path), labelled)?;
        Ok(Some(Annotations { objects: Vec::new(), classes: Some(classes) }))
    }
}

impl SampleStore for Files {
    fn key(&self, index: usize) -> Cow<'_, str> {
        crate::base::text::key(self.samples[index].0.as_os_str().as_encoded_bytes())
    }

    fn read(&self, index: usize, purpose: ReadFor) -> SourceSample<'_> {
        let mut sample = self.sample(index, self.open(index).map(Media::Encoded), purpose);
        if self.masks.is_some() {
            sample.images[0].annotator =
                Some(Box::new(move |labelled, with_masks| self.mask(index, labelled, with_masks)));
        }
        sample
    }
}

impl Dataset for Files {
    fn len(&self) -> usize {
        self.samples.len()
    }

    fn checkpoint_key(&self, index: usize) -> Cow<'_, str> {
        self.samples[index].0.to_string_lossy()
    }

    fn label(&self, index: usize) -> i64 {
        self.samples[index].1
    }

    fn facts(&self) -> DatasetFacts {
        DatasetFacts {
            classes: self.classes.clone(),
            listed_tensors: self
                .columns
                .tensors
                .iter()
                .map(|column| column.tensor.clone())
                .filter(|tensor| matches!(tensor.form, FieldForm::MultiHot(_)))
                .collect(),
            highest_label: self.highest_label,
            has_unknown_labels: false,
            annotated: AnnotationSummary {
                class_masks: self.masks.is_some(),
                ..AnnotationSummary::default()
            },
            read_threads: self.remote.as_ref().map(|objects| objects.concurrency),
            has_local_files: self.remote.is_none(),
            report: self.report.clone(),
        }
    }

    fn contents(&self) -> Vec<(String, String)> {
        self.columns.contents()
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
        file.and_then(|file| Ok((file.metadata()?, file))).map_err(|cause| classify_io_error(root, cause))?;
    if !metadata.is_file() {
        return Err(error!(Sample, "it is not a regular file"));
    }
    Ok((file, metadata.len()))
}

/// The first of `paths` under `root` that exists. A failure to look is an error, and no absence.
pub fn first_existing(root: &Path, paths: impl IntoIterator<Item = PathBuf>) -> Result<Option<PathBuf>> {
    for path in paths {
        match path.symlink_metadata() {
            Ok(_) => return Ok(Some(path)),
            Err(cause)
                if matches!(
                    cause.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory | io::ErrorKind::InvalidFilename
                ) => {}
            Err(cause) => return Err(classify_io_error(root, cause).context(path.display())),
        }
    }
    Ok(None)
}

/// Classifies an I/O error as one bad file or as an outage, which would otherwise pass for a run of bad files.
pub fn classify_io_error(root: &Path, cause: io::Error) -> Error {
    use io::ErrorKind::{HostUnreachable, NetworkDown, NotConnected, OutOfMemory, TimedOut};
    #[cfg(unix)]
    if matches!(cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) {
        return error!(Source, "cannot open files under {}: {cause}", root.display())
            .with_help("raise `ulimit -n`, or lower `read_threads`")
            .with_source(cause);
    }
    // An unmounted folder is still there, but empty.
    let is_gone = !root.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    if is_gone
        || matches!(cause.kind(), HostUnreachable | NetworkDown | NotConnected | OutOfMemory | TimedOut)
    {
        return error!(Source, "the folder {} can no longer be read: {cause}", root.display())
            .with_help("check that it is still there and mounted")
            .with_source(cause);
    }
    error!(Sample, "cannot read the file: {cause}").with_source(cause)
}
