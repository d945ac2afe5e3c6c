//! Reads the frames of one clip that its outputs need.

use std::sync::Arc;

use super::reader::{FileArena, Outcome, Reader, Request};
use super::work::Image;
use crate::base::error::Result;
use crate::codec::Header;
use crate::ops::FrameSelection;
use crate::source::Held;
use crate::source::clips::Look;

impl Reader {
    pub(super) fn read_clip(&self, request: &Request, arena: &FileArena) -> Result<Outcome> {
        let keys = request.ticket.keys(request.row);
        let clips = (0..self.names.len())
            .map(|image| request.ticket.samples.clip(request.index(), image, keys.sample));
        let clips = clips.collect::<Result<Vec<_>>>()?;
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
                Look::File(len) => self.check_bytes(len).map(|()| len as usize),
                Look::Decoded(raw) if !request.only_shapes => {
                    self.check_pixels(Header::of_raw(raw, self.codec)).map(|_| raw.len())
                }
                Look::Decoded(_) | Look::Held(..) => Ok(0),
            };
            let bytes = bytes.map_err(|cause| cause.of_image(name((image, frame)).as_deref()))?;
            looks.push((look, len..len + bytes));
            len += bytes;
        }
        let start = match self.claim(arena, "the clip", len as u64)? {
            Ok(start) => start,
            Err(outcome) => return Ok(outcome),
        };
        looks.iter_mut().for_each(|(_, place)| *place = start + place.start..start + place.end);

        for (image, clip) in clips.iter().enumerate() {
            let own = selection
                .sources
                .iter()
                .zip(&looks)
                .filter(|(source, (_, place))| source.0 == image && !place.is_empty());
            // SAFETY: `claim` gives each range out once, and the frames' places do not overlap.
            let own =
                own.map(|(source, (_, place))| (source.1, unsafe { arena.buffer.get_mut(place.clone()) }));
            clip.read(&mut Vec::from_iter(own))
                .map_err(|cause| cause.of_image(self.names[image].as_deref()))?;
        }

        let image = |(&source, (look, file)): (_, (Look, std::ops::Range<usize>))| {
            let (header, held) = match look {
                // SAFETY: the file has been read.
                Look::File(_) => (self.header(unsafe { arena.buffer.get(file.clone()) }), None),
                Look::Decoded(raw) => (self.check_pixels(Header::of_raw(raw, self.codec)), None),
                Look::Held(bytes, raw) => {
                    (self.check_pixels(Header::of_raw(raw, self.codec)), Some(Held { bytes, memory: None }))
                }
            };
            let name = name(source);
            Ok(Image { file, held, header: header.map_err(|cause| cause.of_image(name.as_deref()))?, name })
        };
        let images = selection.sources.iter().zip(looks).map(image).collect::<Result<_>>()?;
        self.finish(request, arena, images, Some(selection))
    }
}
