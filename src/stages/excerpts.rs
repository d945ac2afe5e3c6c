//! Reads large local TIFFs in two turns: their directories, and after planning the strips or tiles that are decoded.

use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

use super::reader::{ReadOutcome, ReadRequest, SampleLoader};
use crate::base::error::{FailureCause, Result};
use crate::base::geometry::{Region, Size};
use crate::codec::TiffIndex;
use crate::data::schema::FieldValues;
use crate::exec::{ImageBytes, SampleImage};
use crate::runtime::arena::Arena;
use crate::source::{Annotator, HeldPixels, Media, OpenedBytes, SourceImage};

/// A file of up to this length is read whole.
const MAX_WHOLE_BYTES: u64 = 2 << 20;

/// A large TIFF whose directory has been read.
struct LargeTiff<'a> {
    file: OpenedBytes<'a>,
    index: TiffIndex,
}

/// The images of a sample that is read in two turns, with their annotators.
pub struct LargeTiffs<'a> {
    tiffs: Vec<LargeTiff<'a>>,
    annotators: Vec<Option<Annotator<'a>>>,
}

impl<'a> LargeTiffs<'a> {
    /// Takes a sample's `images` if all are large TIFFs. A sample claims its room at once, so none can be read whole.
    pub fn take(images: &mut SmallVec<[SourceImage<'a>; 1]>) -> Result<Option<Self>> {
        let mut indexes = Vec::new();
        for image in images.iter() {
            let Ok(Media::Encoded(file)) = &image.media else { return Ok(None) };
            if file.len() <= MAX_WHOLE_BYTES || !file.is_local() {
                return Ok(None);
            }
            match TiffIndex::read(file.len() as usize, &|offset, into| read_part(file, offset, into))? {
                Some(index) => indexes.push(index),
                None => return Ok(None),
            }
        }
        let mut taken = Self { tiffs: Vec::new(), annotators: Vec::new() };
        for (SourceImage { media, annotator }, index) in images.drain(..).zip(indexes) {
            let Ok(Media::Encoded(file)) = media else { unreachable!("only a file has an index") };
            taken.tiffs.push(LargeTiff { file, index });
            taken.annotators.push(annotator);
        }
        Ok(Some(taken))
    }
}

impl LargeTiff<'_> {
    fn read_excerpt(&self, region: Region, into: &mut [u8]) -> Result<()> {
        self.index.read_excerpt(region, &|offset, into| read_part(&self.file, offset, into), into)
    }
}

fn read_part(file: &OpenedBytes, offset: usize, into: &mut [u8]) -> Result<()> {
    file.read_part(offset as u64, into).map_err(|cause| cause.caused_by(FailureCause::Unreadable))
}

impl SampleLoader {
    /// Plans a sample from its directories, and then reads an excerpt of each file into the arena.
    pub(super) fn read_excerpts(
        &self,
        request: &ReadRequest,
        LargeTiffs { tiffs, annotators }: LargeTiffs,
        fields: FieldValues,
        arena: &Arc<Arena>,
    ) -> Result<ReadOutcome> {
        let nothing = Region::whole(Size::default());
        let mut images = SmallVec::new();
        for ((tiff, name), &codec) in tiffs.iter().zip(&self.names).zip(&self.codecs) {
            let mut directory = vec![0; tiff.index.excerpt_len(nothing)];
            tiff.read_excerpt(nothing, &mut directory)?;
            let header = self.header(&directory, codec).map_err(|cause| cause.of_image(name.as_deref()))?;
            let bytes = ImageBytes::Held(HeldPixels { bytes: Bytes::new(), memory: None });
            images.push(SampleImage::new(bytes, header, name.clone()));
        }
        let mut sample = self.plan(request, images, &annotators, fields, None)?;
        let planned = &mut sample.planned;

        let mut regions = vec![nothing; tiffs.len()];
        for (number, region) in planned.plan.regions() {
            regions[number] = region;
        }
        let lengths =
            Vec::from_iter(tiffs.iter().zip(&regions).map(|(tiff, &region)| tiff.index.excerpt_len(region)));
        for (&len, name) in lengths.iter().zip(&self.names) {
            self.check_bytes(len as u64)
                .map_err(|cause| cause.context("in the tiles that are needed").of_image(name.as_deref()))?;
        }
        let mut buffer =
            match self.claim(arena, "the needed part of the file", lengths.iter().sum::<usize>() as u64)? {
                Ok(room) => room,
                Err(no_room) => return Ok(no_room),
            };
        for (number, image) in planned.images.iter_mut().enumerate() {
            let mut excerpt = buffer.split_off_front(lengths[number]);
            let read = tiffs[number].read_excerpt(regions[number], &mut excerpt);
            let header = read.and_then(|()| self.header(&excerpt, self.codecs[number]));
            image.header = header.map_err(|cause| cause.of_image(image.name.as_deref()))?;
            image.bytes = ImageBytes::Read(excerpt);
        }
        // The memory of a decode also depends on the lengths of its blocks.
        self.check_scratch(planned, request.compiled, "an image")?;
        Ok(ReadOutcome::Ready(sample))
    }
}
