//! What the stages hand to an executor: a batch's samples, its failed rows, and the arrangement of its outputs.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::host::EncodedImage;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::geometry::Size;
use crate::base::pixel::PixelType;
use crate::codec::{Coding, Header, RawFrame};
use crate::device::FrameMemory;
use crate::device::video::{DeviceFrame, Refusal};
use crate::plan::Plan;
use crate::runtime::arena::ArenaSlice;
use crate::source::HeldPixels;
use crate::tensor::{SenderLink, expired};

/// One row of a batch, ready to be decoded and augmented.
pub struct PlannedSample {
    pub row: usize,
    /// Empty in a phase that mixes the results of an earlier one.
    pub images: SmallVec<[SampleImage; 1]>,
    pub plan: Plan,
    /// The link to its caller, if the sample is a request.
    pub request: Option<Arc<SenderLink>>,
}

impl PlannedSample {
    /// Fails if the sample is a request that nobody waits for any more.
    pub fn check_wanted(&self) -> Result<()> {
        if self.request.as_ref().is_some_and(|link| link.is_abandoned()) { Err(expired()) } else { Ok(()) }
    }

    /// Whether a device's video decoder has made all of the sample's frames.
    pub fn is_decoded_on_device(&self) -> bool {
        !self.images.is_empty()
            && self.images.iter().all(|image| matches!(image.bytes, ImageBytes::OnDevice(..)))
    }

    /// The length of the files that were read for the sample.
    pub fn file_bytes(&self) -> usize {
        let len = |image: &SampleImage| match &image.bytes {
            ImageBytes::Read(file) => file.len(),
            ImageBytes::Held(_) => 0,
            ImageBytes::OnDevice(_, copy) => copy.room.lock().as_ref().map_or(0, |room| room.len()),
        };
        self.images.iter().map(len).sum()
    }
}

/// One image of a sample, or one frame of a clip, with its header parsed.
pub struct SampleImage {
    pub bytes: ImageBytes,
    pub header: Header,
    /// What errors call the image, where a sample has several.
    pub name: Option<Arc<str>>,
    /// Why the CPU has decoded a frame of video, on a device that has decoders for that.
    pub cpu_reason: Option<Refusal>,
}

/// Where the bytes of a [`SampleImage`] are.
pub enum ImageBytes {
    /// A file, or a decoded frame of a video, in the batch's buffer of files.
    Read(ArenaSlice),
    /// Plain pixels that are read where their sender has them.
    Held(HeldPixels),
    /// A frame that a device has decoded. The boxes keep every other sample small, since samples are moved often.
    OnDevice(Box<DeviceFrame>, Box<HostCopy>),
}

/// The bytes of a frame on a device, once the host has needed them.
#[derive(Default)]
pub struct HostCopy {
    /// Where they will go, if the batch's buffer of files has room for them.
    room: Mutex<Option<ArenaSlice>>,
    bytes: OnceLock<Bytes>,
}

impl HostCopy {
    pub fn within(room: ArenaSlice) -> Self {
        Self { room: Mutex::new(Some(room)), bytes: OnceLock::new() }
    }

    fn fill(&self, mut bytes: Bytes) {
        if let Some(mut room) = self.room.lock().take() {
            room[..bytes.len()].copy_from_slice(&bytes);
            bytes = Bytes::from_owner(room);
        }
        _ = self.bytes.set(bytes);
    }
}

impl ImageBytes {
    /// The bytes, as far as the host has them.
    pub fn on_host(&self) -> &[u8] {
        match self {
            Self::Read(file) => file,
            Self::Held(held) => &held.bytes,
            Self::OnDevice(_, copy) => copy.bytes.get().map_or(&[], |bytes| bytes),
        }
    }
}

impl SampleImage {
    pub fn new(bytes: ImageBytes, header: Header, name: Option<Arc<str>>) -> Self {
        Self { bytes, header, name, cpu_reason: None }
    }

    /// Downloads a frame that lies on a device, so that [`Self::encoded`] has its bytes. Blocks meanwhile.
    pub fn bring_to_host(&self) -> Result<()> {
        if let ImageBytes::OnDevice(frame, copy) = &self.bytes
            && copy.bytes.get().is_none()
        {
            copy.fill(frame.download()?);
        }
        Ok(())
    }

    pub fn encoded(&self) -> EncodedImage<'_> {
        EncodedImage { header: &self.header, file: self.bytes.on_host(), name: self.name.as_deref() }
    }

    /// The layout of plain pixels that become 8-bit RGB, which a device can do.
    pub fn as_frame(&self) -> Option<RawFrame> {
        if let (Coding::Raw(raw), PixelType::Rgb8) = (&self.header.coding, self.header.pixel) {
            Some(*raw)
        } else {
            None
        }
    }

    /// For a frame that the device reads in place: its memory, and the bytes whose release its sender awaits.
    pub fn imported(&self) -> Option<(&FrameMemory, &Bytes)> {
        let ImageBytes::Held(held) = &self.bytes else { return None };
        Some((held.memory.as_ref()?, &held.bytes))
    }
}

/// The first error of each row of a batch that has failed.
pub struct RowFailures {
    errors: BTreeMap<usize, Error>,
    /// Whether each row is the request of a caller, who gets its error.
    is_requests: bool,
}

impl RowFailures {
    pub fn new(errors: BTreeMap<usize, Error>, is_requests: bool) -> Self {
        Self { errors, is_requests }
    }

    /// Records an error that is the sample's own. Any other is the whole batch's, and is returned.
    pub fn fail(&mut self, row: usize, error: Error) -> Result<()> {
        // What a user's operator makes of one caller's image must not end the service.
        let is_callers = self.is_requests
            && matches!(error.kind(), ErrorKind::Internal | ErrorKind::Usage | ErrorKind::Expired);
        if error.kind() != ErrorKind::Sample && !is_callers {
            return Err(error);
        }
        self.errors.entry(row).or_insert(error);
        Ok(())
    }
}

impl Deref for RowFailures {
    type Target = BTreeMap<usize, Error>;

    fn deref(&self) -> &Self::Target {
        &self.errors
    }
}

/// Which of a batch's pictures each row and frame of the outputs shows.
#[derive(Clone, PartialEq, Eq)]
pub struct IndexMap {
    /// The rows of the outputs.
    pub rows: usize,
    /// For each view, row after row and frame after frame: the number of its picture, or `None` for zeros.
    pub views: Vec<Vec<Option<usize>>>,
    /// For each view that is padded, the size of each of those pictures without its padding, which is written as zeros.
    pub unpadded: Vec<Option<Vec<Size>>>,
    /// For each view, the pixel type of each of those pictures. `None` where all are 8-bit RGB.
    pub pixels: Vec<Option<Vec<PixelType>>>,
}
