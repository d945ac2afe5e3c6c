//! The `frames` source: each folder of images is one video.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Clip, ClipChooser, ClipFrame, VideoLength, VideoSet};
use crate::base::error::Result;
use crate::data::stamp::FrameStamp;
use crate::source::file::{Files, FilesConfig};
use crate::source::report::{UpgradeSubject, digest};
use crate::source::{OpenedBytes, folder};

/// The videos of a `frames` source.
struct FrameFolders {
    /// The frames of all videos, folder after folder.
    images: Files,
    /// For each folder, its first image and its length.
    folders: Vec<(usize, VideoLength)>,
    /// Frames a second.
    rate: f64,
}

/// The key that sorts names as people do: runs of digits by their value, and letters in any case.
fn natural_sort_key(path: &Path) -> Vec<(bool, usize, Vec<u8>)> {
    let name = path.file_stem().unwrap_or_default().as_encoded_bytes();
    let run_key = |run: &[u8]| {
        let number = &run[run.iter().take_while(|&&byte| byte == b'0').count()..];
        if run[0].is_ascii_digit() {
            (false, number.len(), number.to_vec())
        } else {
            (true, 0, run.to_ascii_lowercase())
        }
    };
    name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(run_key).collect()
}

/// Lists the folders under `root`: as samples with keys and labels, and as videos with `rate` frames a second.
pub fn list(root: &Path, config: &FilesConfig, rate: f64) -> Result<(Files, Box<dyn VideoSet>)> {
    let mut images = folder::scan(root, config, None)?;
    let mut by_folder = BTreeMap::<_, Vec<_>>::new();
    for image in std::mem::take(&mut images.samples) {
        by_folder
            .entry(image.0.parent().unwrap_or("".as_ref()).as_os_str().to_owned())
            .or_default()
            .push(image);
    }
    let mut samples = Vec::new();
    let mut folders = Vec::new();
    for (folder, mut frames) in by_folder {
        let folder = PathBuf::from(if folder.is_empty() { ".".into() } else { folder });
        // A folder at the top is a video, and no class, unless it is listed as one.
        let label = if folder.iter().count() > 1 || config.classes.is_some() || config.has_numbered_classes {
            frames[0].1
        } else {
            -1
        };
        samples.push((folder.into(), label));
        let length = VideoLength {
            frames: frames.len(),
            duration: frames.len() as f64 / rate,
            frame_bytes: 0,
            longest_group: 1,
        };
        folders.push((images.samples.len(), length));
        frames.sort_by_cached_key(|frame| natural_sort_key(&frame.0));
        images.samples.extend(frames);
    }
    let classes =
        if samples.iter().any(|sample| sample.1 >= 0) { images.classes.clone() } else { Vec::new() };
    let mut report = std::mem::take(&mut images.report);
    for upgrade in report.upgrades.iter_mut().filter(|upgrade| upgrade.subject == UpgradeSubject::Files) {
        upgrade.subject = UpgradeSubject::InnerFiles;
    }
    let videos = Files { root: images.root.clone(), samples, classes, report, ..Files::default() };
    Ok((videos, Box::new(FrameFolders { images, folders, rate })))
}

impl VideoSet for FrameFolders {
    fn contents(&self) -> Vec<(String, String)> {
        let names = self.images.samples.iter().map(|(path, _)| path.as_os_str().as_encoded_bytes());
        vec![("the set of frames".into(), digest(names))]
    }

    fn length(&self, video: usize) -> Result<&VideoLength> {
        Ok(&self.folders[video].1)
    }

    fn clip(&self, video: usize, choose: ClipChooser) -> Result<Box<dyn Clip + '_>> {
        let stamps = choose(&|frame| frame as f64 / self.rate).swap_remove(0);
        Ok(Box::new(FolderClip { images: &self.images, first: self.folders[video].0, stamps }))
    }
}

/// A clip whose frames are image files.
struct FolderClip<'a> {
    images: &'a Files,
    /// The index in `images` of the video's first frame.
    first: usize,
    stamps: Vec<FrameStamp>,
}

impl FolderClip<'_> {
    /// The index in `images` of one of the clip's frames.
    fn index(&self, frame: usize) -> usize {
        self.first + self.stamps[frame].number as usize
    }

    /// Runs `with` on a frame's file. The file is open only meanwhile, since the clips of all threads could use up
    /// the descriptors.
    fn open<T>(&self, frame: usize, with: impl FnOnce(OpenedBytes) -> Result<T>) -> Result<T> {
        self.images
            .open(self.index(frame))
            .and_then(with)
            .map_err(|cause| cause.of_image(self.name(frame).as_deref()))
    }
}

impl Clip for FolderClip<'_> {
    fn stamps(&self) -> &[FrameStamp] {
        &self.stamps
    }

    fn frame_info(&self, frame: usize) -> Result<ClipFrame> {
        self.open(frame, |file| Ok(ClipFrame::File(file.len())))
    }

    fn read(&self, frames: &mut [(usize, &mut [u8])]) -> Result<()> {
        frames.iter_mut().try_for_each(|(frame, into)| self.open(*frame, |file| file.read(into)))
    }

    fn name(&self, frame: usize) -> Option<Cow<'_, str>> {
        Some(
            format!("the frame `{}`", self.images.samples[self.index(frame)].0.file_name()?.display()).into(),
        )
    }
}
