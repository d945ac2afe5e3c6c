//! Reads the frames of one clip that its outputs need.

use std::sync::Arc;

use super::decoding::ReadFrames;
use super::reader::{ReadImages, ReadRequest, SampleLoader};
use crate::base::error::Result;
use crate::codec::{Header, RawFrame};
use crate::device::video::DeviceFrame;
use crate::exec::{HostCopy, ImageBytes, SampleImage};
use crate::ops::FrameSelection;
use crate::runtime::arena::{Arena, ArenaSlice};
use crate::source::HeldPixels;
use crate::source::clips::{CapturedFrame, Clip, ClipFrame};

impl SampleLoader {
    /// Selects the frames of a sample's clips, and reads them into the arena.
    pub(super) fn read_clips(
        &self,
        request: &ReadRequest,
        clips: &[Box<dyn Clip + '_>],
        arena: &Arc<Arena>,
    ) -> Result<ReadImages> {
        let keys = request.ticket.draw_keys(request.row);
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
        let mut selected = Vec::new();
        let mut len = 0;
        for &(image, frame) in &selection.sources {
            let clip_frame = clips[image]
                .frame_info(frame)
                .map_err(|cause| cause.of_image(self.names[image].as_deref()))?;
            let bytes = match clip_frame {
                ClipFrame::File(len) => self.check_bytes(len).map(|()| len as usize),
                ClipFrame::Decoded(raw) if !request.only_shapes => {
                    self.check_pixels(Header::of_raw(raw, self.codecs[image])).map(|_| raw.len())
                }
                ClipFrame::Decoded(_) | ClipFrame::Held(..) => Ok(0),
            };
            let bytes = bytes.map_err(|cause| cause.of_image(name((image, frame)).as_deref()))?;
            selected.push((clip_frame, bytes));
            len += bytes;
        }
        let mut buffer = match self.claim(arena, "the clip", len as u64)? {
            Ok(buffer) => buffer,
            Err(no_room) => return Ok(Err(no_room)),
        };
        let mut frames = Vec::from_iter(
            selected.into_iter().map(|(clip_frame, len)| (clip_frame, buffer.split_off_front(len))),
        );

        // A clip has its room on the host also where the device decodes it, which bounds those frames too.
        let mut reads = Vec::new();
        for (image, clip) in clips.iter().enumerate() {
            let all = selection.sources.iter().zip(&mut frames);
            let of_clip = all.filter(|(source, (_, file))| source.0 == image && !file.is_empty());
            let mut wanted = Vec::from_iter(of_clip.map(|(source, (_, file))| (source.1, &mut **file)));
            let read = match wanted.is_empty() {
                true => Ok(ReadFrames::OnHost(None)),
                false => self.decoding.read(&**clip, &mut wanted, request.video_decoders),
            };
            reads.push(read.map_err(|cause| cause.of_image(self.names[image].as_deref()))?);
        }

        let to_image = |(&source, (clip_frame, file)): (&(usize, usize), (ClipFrame, ArenaSlice))| {
            let on_device = |frame: DeviceFrame, raw: RawFrame, copy: HostCopy| {
                (
                    Some(raw.interleaved(frame.format.depth)),
                    ImageBytes::OnDevice(frame.into(), copy.into()),
                    None,
                )
            };
            let (raw, bytes, cpu_reason) = match (clip_frame, &mut reads[source.0]) {
                (ClipFrame::File(_), _) => (None, ImageBytes::Read(file), None),
                (ClipFrame::Decoded(raw), ReadFrames::OnHost(reason)) => {
                    (Some(raw), ImageBytes::Read(file), *reason)
                }
                (ClipFrame::Decoded(raw), ReadFrames::OnDevice(frames)) => {
                    on_device(frames.remove(0), raw, HostCopy::within(file))
                }
                (ClipFrame::Held(CapturedFrame::OnHost(bytes, reason), raw), _) => {
                    (Some(raw), ImageBytes::Held(HeldPixels { bytes, memory: None }), reason)
                }
                (ClipFrame::Held(CapturedFrame::OnDevice(frame), raw), _) => {
                    on_device(frame, raw, HostCopy::default())
                }
            };
            let codec = self.codecs[source.0];
            let header = match raw {
                Some(raw) => self.check_pixels(Header::of_raw(raw, codec)),
                None => self.header(bytes.on_host(), codec),
            };
            let name = name(source);
            let header = header.map_err(|cause| cause.of_image(name.as_deref()))?;
            Ok(SampleImage { bytes, header, name, cpu_reason })
        };
        let images = selection.sources.iter().zip(frames).map(to_image).collect::<Result<_>>()?;
        Ok(Ok((images, Some(selection))))
    }
}
