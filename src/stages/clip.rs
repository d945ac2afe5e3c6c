//! Reads the frames of one clip that its outputs need.

use std::sync::Arc;

use super::reader::{ReadImages, ReadRequest, Reader};
use crate::base::error::Result;
use crate::codec::Header;
use crate::exec::{ImageBytes, SampleImage};
use crate::ops::FrameSelection;
use crate::runtime::arena::{Arena, ArenaSlice};
use crate::source::HeldPixels;
use crate::source::clips::{Clip, ClipFrame};

impl Reader {
    pub(super) fn read_clips(
        &self,
        request: &ReadRequest,
        clips: &[Box<dyn Clip + '_>],
        arena: &Arc<Arena>,
    ) -> Result<ReadImages> {
        let keys = request.ticket.keys(request.row);
        let selection = FrameSelection::new(
            &request.compiled.graph,
            keys,
            &Vec::from_iter(clips.iter().map(|clip| clip.stamps())),
        );
        let name = |(image, frame): (usize, usize)| -> Option<Arc<str>> {
            match (clips[image].name(frame), &self.names[image]) {
                (Some(frame), Some(part)) => Some(format!("{frame} of {part}").into()),
                (frame, part) => frame.map(Arc::from).or(part.clone()),
            }
        };

        // Limits are checked before anything is decoded.
        let (mut looks, mut len) = (Vec::new(), 0);
        for &(image, frame) in &selection.sources {
            let look =
                clips[image].look(frame).map_err(|cause| cause.of_image(self.names[image].as_deref()))?;
            let bytes = match look {
                ClipFrame::File(len) => self.check_bytes(len).map(|()| len as usize),
                ClipFrame::Decoded(raw) if !request.only_shapes => {
                    self.check_pixels(Header::of_raw(raw, self.codec)).map(|_| raw.len())
                }
                ClipFrame::Decoded(_) | ClipFrame::Held(..) => Ok(0),
            };
            let bytes = bytes.map_err(|cause| cause.of_image(name((image, frame)).as_deref()))?;
            looks.push((look, bytes));
            len += bytes;
        }
        let mut room = match self.claim(arena, "the clip", len as u64)? {
            Ok(room) => room,
            Err(no_room) => return Ok(Err(no_room)),
        };
        let mut frames =
            Vec::from_iter(looks.into_iter().map(|(look, len)| (look, room.split_off_front(len))));

        for (image, clip) in clips.iter().enumerate() {
            let all = selection.sources.iter().zip(&mut frames);
            let own = all.filter(|(source, (_, file))| source.0 == image && !file.is_empty());
            clip.read(&mut Vec::from_iter(own.map(|(source, (_, file))| (source.1, &mut **file))))
                .map_err(|cause| cause.of_image(self.names[image].as_deref()))?;
        }

        let image = |(&source, (look, file)): (_, (ClipFrame, ArenaSlice))| {
            let (header, bytes) = match look {
                ClipFrame::File(_) => (self.header(&file), ImageBytes::Read(file)),
                ClipFrame::Decoded(raw) => {
                    (self.check_pixels(Header::of_raw(raw, self.codec)), ImageBytes::Read(file))
                }
                ClipFrame::Held(bytes, raw) => (
                    self.check_pixels(Header::of_raw(raw, self.codec)),
                    ImageBytes::Held(HeldPixels { bytes, memory: None }),
                ),
            };
            let name = name(source);
            Ok(SampleImage { bytes, header: header.map_err(|cause| cause.of_image(name.as_deref()))?, name })
        };
        let images = selection.sources.iter().zip(frames).map(image).collect::<Result<_>>()?;
        Ok(Ok((images, Some(selection))))
    }
}
