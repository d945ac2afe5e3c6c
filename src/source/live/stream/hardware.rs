//! Decodes a camera's packets with a device's decoder.

use std::collections::BTreeMap;
use std::sync::Arc;

use ffmpeg_next::Packet;

use super::recent::RecentPackets;
use super::rows::RowMaker;
use crate::codec::RawFrame;
use crate::device::video::{DeviceFrame, HardwareDecoder, Refusal, StreamFormat, VideoDecoders, refusals};
use crate::source::clips::{CapturedFrame, HardwareError};
use crate::source::video::bitstream::{EntryPoint, NO_KEYFRAME, PacketAdapter, stream_header};
use crate::source::video::ffmpeg::VideoTrack;
use crate::source::video::headers::HeaderFinder;

/// The refusal of a stream whose times do not give the order of its frames.
pub const UNORDERED: Refusal = "no usable timestamps";

/// What the CPU's decoder has found out about a stream.
#[derive(Clone, Copy)]
pub struct StreamFacts {
    pub format: StreamFormat,
    pub raw: RawFrame,
    /// The most frames that are decoded before one that is shown before them.
    pub reordering: usize,
}

/// A stream on a device's decoder, from some keyframe on.
pub struct HardwareStream {
    writer: FrameWriter,
    adapter: PacketAdapter,
    facts: StreamFacts,
    has_begun: bool,
    /// While packets may still come that lack their references: the time of the first keyframe.
    open_start: Option<i64>,
    last_shown: Option<i64>,
    /// The frames that wait for earlier ones, by their time.
    waiting: BTreeMap<i64, DeviceFrame>,
    /// It is dropped last, so that a stop waits until the decoder is destroyed.
    pub decoders: Arc<VideoDecoders>,
}

/// A decoder, and memory for its next frames.
struct FrameWriter {
    decoder: Box<dyn HardwareDecoder>,
    spare: Vec<DeviceFrame>,
}

impl FrameWriter {
    /// Has the last packet's picture written to a new frame.
    fn copy(&mut self, decoders: &VideoDecoders, format: StreamFormat) -> Result<DeviceFrame, Refusal> {
        if self.spare.is_empty() {
            self.spare = decoders.frames(format, 1)?;
        }
        let frame = self.spare.pop().expect("there is at least one");
        self.decoder.copy_picture(&frame).map(|()| frame)
    }
}

impl HardwareStream {
    /// A stream that is to begin at `keyframe`, to which the `facts` apply.
    pub fn new(
        decoders: Arc<VideoDecoders>,
        track: &VideoTrack,
        keyframe: &Packet,
        facts: StreamFacts,
    ) -> Result<Self, Refusal> {
        decoders.check(facts.format)?;
        let mut decoder = decoders.own_decoder();
        decoder.begin(facts.format)?;
        let header = stream_header(&HeaderFinder::new(track), keyframe);
        Ok(Self {
            decoders,
            writer: FrameWriter { decoder, spare: Vec::new() },
            adapter: PacketAdapter::new(track, facts.format.codec, header),
            facts,
            has_begun: false,
            open_start: None,
            last_shown: None,
            waiting: BTreeMap::new(),
        })
    }

    /// Decodes a packet, and shows the frame that is then due. Its own frame is not shown again if it `is_shown`.
    pub fn decode(
        &mut self,
        packet: &Packet,
        is_shown: bool,
        rows: &mut RowMaker,
        recent: &mut RecentPackets,
    ) -> Result<(), HardwareError> {
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let adapted = self.adapter.adapt(packet, is_first)?;
        if is_first && adapted.entry.ok_or(NO_KEYFRAME)? == EntryPoint::Open {
            self.open_start = Some(packet.pts().ok_or(UNORDERED)?);
        } else if packet.is_key() {
            // Where a gradual refresh begins, the CPU could not take over without a loss.
            adapted.entry.ok_or(NO_KEYFRAME)?;
            self.open_start = None;
        }
        if packet.pts().zip(self.open_start).is_some_and(|(pts, start)| pts < start) {
            return Ok(self.writer.decoder.pass_over(adapted.bytes)?);
        }
        let has_picture = !adapted.bytes.is_empty() && self.writer.decoder.decode(adapted.bytes)?;
        if !has_picture && adapted.has_picture {
            return Err(refusals::DAMAGED.into());
        }
        if !has_picture || is_shown {
            return Ok(());
        }
        let pts = packet.pts().filter(|&pts| Some(pts) >= self.last_shown).ok_or(UNORDERED)?;
        if self.facts.reordering == 0 {
            return self.show(pts, None, rows, recent);
        }
        if self.waiting.insert(pts, self.writer.copy(&self.decoders, self.facts.format)?).is_some() {
            return Err(UNORDERED.into());
        }
        self.show_waiting(self.facts.reordering, rows, recent)
    }

    /// Shows frames until only `left` of them wait.
    pub fn show_waiting(
        &mut self,
        left: usize,
        rows: &mut RowMaker,
        recent: &mut RecentPackets,
    ) -> Result<(), HardwareError> {
        while self.waiting.len() > left {
            let (pts, frame) = self.waiting.pop_first().expect("one is waiting");
            self.show(pts, Some(frame), rows, recent)?;
        }
        Ok(())
    }

    /// Shows a frame, or else the last packet's picture, which is copied only if a row has it.
    fn show(
        &mut self,
        pts: i64,
        frame: Option<DeviceFrame>,
        rows: &mut RowMaker,
        recent: &mut RecentPackets,
    ) -> Result<(), HardwareError> {
        rows.show(Some(pts), self.facts.raw, || {
            let mut frame = frame.map_or_else(|| self.writer.copy(&self.decoders, self.facts.format), Ok)?;
            self.writer.decoder.finish()?;
            if self.decoders.keeps_host_copies {
                frame.on_host = Some(frame.download().map_err(|_| refusals::FAULT)?);
            }
            Ok::<_, HardwareError>(CapturedFrame::OnDevice(frame))
        })?;
        self.last_shown = Some(pts);
        recent.mark_shown(Some(pts));
        Ok(())
    }
}
