//! One of the driver's decoders, with the surfaces that it decodes into. Every method needs the card's context.

use std::ffi::{c_int, c_ulong};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytemuck::Zeroable;

use super::api::{
    CHROMA_420, DecoderChange, DecoderSettings, IN_PROGRESS, MapSettings, Nvcuvid, PREFER_ENGINES,
    PictureParameters, PictureStatus, SUCCESS, codec_number, surface_format,
};
use super::refusal;
use crate::device::cuda::card::{Card, Stream};
use crate::device::cuda::driver::{BLOCKING_EVENT, CudaHandle, CudaResult, DeviceRows, Driver, RowCopy};
use crate::device::video::{DeviceFrame, Refusal, VideoCodec, refusals};
use crate::runtime::budget::{Budget, Lease, whole_pages};

/// What a decoder holds whatever the size of its pictures.
const BASE_BYTES: u64 = 24 << 20;
/// The driver rounds each surface up to this.
const SURFACE_UNIT: u64 = 2 << 20;

/// A picture that takes this long will never be done.
const PICTURE_TIMEOUT: Duration = Duration::from_secs(10);
const STATUS_POLL: Duration = Duration::from_micros(250);

/// What a stream needs of a decoder, or what one offers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SurfaceNeeds {
    pub codec: VideoCodec,
    pub depth: u32,
    /// The width and the height as they are coded. Both are even.
    pub size: [u32; 2],
    pub count: u32,
}

impl SurfaceNeeds {
    /// The least that serves both, if they are of one kind.
    pub fn joined(self, other: Self) -> Option<Self> {
        let size = [0, 1].map(|axis| self.size[axis].max(other.size[axis]));
        let is_same_kind = (self.codec, self.depth) == (other.codec, other.depth);
        is_same_kind.then_some(Self { size, count: self.count.max(other.count), ..self })
    }

    /// The memory that such a decoder takes, with its surface for output and its tables of motion.
    fn bytes(self) -> u64 {
        let pixels: u64 = self.size.iter().map(|side| u64::from(side.next_multiple_of(128))).product();
        let surface = (pixels * u64::from(self.depth.div_ceil(8)) * 3 / 2).next_multiple_of(SURFACE_UNIT);
        whole_pages(BASE_BYTES + u64::from(self.count + 2) * (surface + pixels / 2))
    }
}

pub struct Surfaces {
    api: &'static Nvcuvid,
    /// The driver's decoder.
    handle: CudaHandle,
    /// For copies, with the event that marks their end.
    stream: Stream,
    event: CudaHandle,
    pub capacity: SurfaceNeeds,
    /// The coded size that the decoder is set to.
    size: [u32; 2],
    /// The surfaces whose pictures have not been checked for damage, the oldest first.
    unchecked: Vec<c_int>,
    /// Keeps the frames that are being written from other use.
    unfinished: Vec<DeviceFrame>,
    _charge: Lease<()>,
}

fn whole_area([width, height]: [u32; 2]) -> [i16; 4] {
    [0, 0, width as i16, height as i16]
}

impl Surfaces {
    /// A decoder that is set to `size`, if the budget has room for its `capacity`.
    pub fn new(
        api: &'static Nvcuvid,
        card: &Arc<Card>,
        budget: &Budget,
        capacity: SurfaceNeeds,
        size: [u32; 2],
    ) -> Result<Self, Refusal> {
        let bytes = capacity.bytes();
        let mut surfaces = Self {
            _charge: budget.try_reserve(bytes).ok_or(refusals::MEMORY)?.charge(bytes),
            api,
            handle: 0,
            stream: Stream::new(card).map_err(refusal)?,
            event: 0,
            capacity,
            size,
            unchecked: Vec::new(),
            unfinished: Vec::new(),
        };
        // Equal sizes of source and target keep the driver from scaling.
        let mut settings = DecoderSettings {
            size: size.map(c_ulong::from),
            surfaces: capacity.count.into(),
            codec: codec_number(capacity.codec),
            chroma: CHROMA_420,
            flags: PREFER_ENGINES,
            bits_above_8: (capacity.depth - 8).into(),
            max_size: capacity.size.map(c_ulong::from),
            source_area: whole_area(size),
            surface_format: surface_format(capacity.depth),
            target_size: size.map(c_ulong::from),
            output_surfaces: 1,
            ..Zeroable::zeroed()
        };
        // SAFETY: the calls only write their results, which are destroyed on drop.
        let created = card.enter(|driver| unsafe {
            driver.create_event(&mut surfaces.event, BLOCKING_EVENT)?;
            api.create_decoder(&mut surfaces.handle, &mut settings)
        });
        created.map_err(refusal)?;
        Ok(surfaces)
    }

    /// Sets the decoder to another coded size, within its capacity.
    pub fn resize(&mut self, size: [u32; 2]) -> CudaResult<()> {
        if size == self.size {
            return Ok(());
        }
        let mut change = DecoderChange {
            size,
            target_size: size,
            surfaces: self.capacity.count,
            source_area: whole_area(size),
            ..Zeroable::zeroed()
        };
        // SAFETY: the decoder is ours, and the driver checks the sizes.
        unsafe { self.api.change_decoder(self.handle, &mut change) }?;
        self.size = size;
        Ok(())
    }

    /// Has a picture decoded, after checking the one whose place it takes.
    ///
    /// # Safety
    /// `picture` is one that a parser has just given, whose sequence the decoder is set to.
    pub unsafe fn decode(&mut self, picture: *const PictureParameters) -> Result<(), Refusal> {
        // SAFETY: the caller vouches for the picture.
        let surface = unsafe { (*picture).surface };
        if let Some(earlier) = self.unchecked.iter().position(|&other| other == surface) {
            self.unchecked.remove(earlier);
            self.check(surface)?;
        }
        // SAFETY: as above.
        unsafe { self.api.decode(self.handle, picture) }.map_err(refusal)?;
        self.unchecked.push(surface);
        Ok(())
    }

    /// Waits for the picture in a surface, and fails if it is damaged.
    fn check(&self, surface: c_int) -> Result<(), Refusal> {
        let start = Instant::now();
        loop {
            let mut picture = PictureStatus::zeroed();
            // SAFETY: the decoder is ours, and has decoded into that surface.
            let asked = unsafe { self.api.status(self.handle, surface, &mut picture) };
            // A driver need not tell of damage in VP9.
            if self.capacity.codec == VideoCodec::Vp9 && (asked.is_err() || picture.status < IN_PROGRESS) {
                return Ok(());
            }
            asked.map_err(refusal)?;
            match picture.status {
                SUCCESS => return Ok(()),
                IN_PROGRESS if start.elapsed() < PICTURE_TIMEOUT => std::thread::sleep(STATUS_POLL),
                ..=IN_PROGRESS => return Err(refusals::FAULT),
                _ => return Err(refusals::DAMAGED),
            }
        }
    }

    /// Has the upper left of a surface copied to a frame, which is no larger.
    pub fn copy(&mut self, driver: &Driver, surface: c_int, frame: &DeviceFrame) -> CudaResult<()> {
        let target = frame.buffer.cuda().expect("the engine has allocated it").address + frame.offset as u64;
        let (row_bytes, height) = (frame.format.row_bytes(), frame.format.size.height);
        // For luma and chroma: the first row in the surface, that in the frame, and the number of rows.
        let planes = [(0, 0, height), (self.size[1] as usize, height, height / 2)];
        let stream = self.stream.handle;
        let mut settings = MapSettings { is_progressive: 1, stream, ..Zeroable::zeroed() };
        let mut source = 0;
        let mut stride = 0;
        self.unfinished.push(frame.clone());
        // SAFETY: the rows lie within the surface and the frame, which is kept until `finish`. The driver fills its
        // surface for output on the same stream, so the next picture waits for these copies.
        unsafe {
            self.api.map(self.handle, surface, &mut source, &mut stride, &mut settings)?;
            let stride = stride as usize;
            let copied = planes.into_iter().try_for_each(|(source_row, target_row, rows)| {
                let from = DeviceRows::at(source + (source_row * stride) as u64, stride);
                let to = DeviceRows::at(target + (target_row * row_bytes) as u64, row_bytes);
                driver.copy_rows(&RowCopy { from, to, row_bytes, rows }, stream)
            });
            self.api.unmap(self.handle, source).and(copied)
        }
    }

    /// Waits for all pictures and copies, and fails if a picture was damaged.
    pub fn finish(&mut self, driver: &Driver) -> Result<(), Refusal> {
        if !self.unfinished.is_empty() {
            // SAFETY: the event and the stream are ours. A wait for the stream itself would spin.
            let waited = unsafe {
                driver
                    .record_event(self.event, self.stream.handle)
                    .and_then(|()| driver.wait_for_event(self.event))
            };
            waited.map_err(refusal)?;
            self.unfinished.clear();
        }
        let checks = Vec::from_iter(
            std::mem::take(&mut self.unchecked).into_iter().map(|surface| self.check(surface)),
        );
        checks.into_iter().collect()
    }
}

impl Drop for Surfaces {
    fn drop(&mut self) {
        // SAFETY: all three are ours, and the copies end first. A handle is 0 if it could not be created.
        _ = self.stream.card.enter(|driver| unsafe {
            _ = driver.wait_for_stream(self.stream.handle);
            if self.handle != 0 {
                _ = self.api.destroy_decoder(self.handle);
            }
            driver.destroy_event(self.event)
        });
    }
}
