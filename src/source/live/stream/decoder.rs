//! Decodes one connection's packets, on the CPU or on the device.
//!
//! The CPU decodes the first keyframe, which tells the stream's size and colours, and then hands over. When the device gives up,
//! the CPU goes over the packets since the last keyframe again, so no frame is lost.

use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use ffmpeg_next::{Packet, frame};

use super::CamerasConfig;
use super::hardware::{HardwareStream, StreamFacts, UNORDERED};
use super::recent::RecentPackets;
use super::rows::RowMaker;
use crate::base::error::Result;
use crate::base::geometry::Orientation;
use crate::device::video::{Refusal, refusals};
use crate::source::clips::{CapturedFrame, HardwareError};
use crate::source::video::bitstream::NO_KEYFRAME;
use crate::source::video::decoder::{DecodedPacket, VideoDecoder};
use crate::source::video::ffmpeg::{VideoTrack, is_damaged, lacks_timestamps};
use crate::source::video::headers::HeaderFinder;
use crate::source::video::pixels::VideoLayout;
use crate::source::video::scaler::Scaler;

/// Why the CPU decodes a stream's first frames.
const STARTING: Refusal = "start of a stream";
/// Why it takes over once the packets since the last keyframe are too many to keep.
const RARE_KEYFRAMES: Refusal = "rare keyframes";

/// After the device has given up, the pause before it is tried again doubles from `MIN_PAUSE` to `MAX_PAUSE`.
const MIN_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(60);

/// The most bytes of recent packets that are kept.
const MAX_RECENT_BYTES: u64 = 32 << 20;

pub struct CameraDecoder<'a> {
    config: &'a CamerasConfig,
    rows: RowMaker<'a>,
    cpu: VideoDecoder,
    scaler: Scaler,
    orientation: Option<Orientation>,
    /// From damage up to the next keyframe, the pixels are wrong.
    is_intact: bool,
    /// Whether a packet that is marked as a keyframe has come since the damage, and has not ended it.
    has_awaited_keyframe: bool,
    /// Set while the device decodes.
    hardware: Option<HardwareStream>,
    recent: RecentPackets,
    /// The times of the frames that the CPU is going to give although they have been shown.
    repeated: Vec<Option<i64>>,
    /// Set once the CPU has shown a keyframe that the device could go on from.
    offer: Option<StreamFacts>,
    /// Whether any packet has had other parameter sets than the container.
    has_own_headers: bool,
    /// Why the CPU decodes, where the device has decoders.
    refusal: Refusal,
    /// When the device last gave up, and for how long it is then left alone.
    pause: Option<(Instant, Duration)>,
}

impl<'a> CameraDecoder<'a> {
    pub fn new(track: &VideoTrack, config: &'a CamerasConfig, rows: RowMaker<'a>) -> Result<Self> {
        let recent_bytes = MAX_RECENT_BYTES.min(config.decoder_limits.bytes / 8);
        Ok(Self {
            config,
            cpu: VideoDecoder::new(track, 0, &config.decoder_limits)?.with_copies(rows.clipper.max_frames()),
            rows,
            scaler: Scaler::default(),
            orientation: None,
            is_intact: true,
            has_awaited_keyframe: false,
            hardware: None,
            recent: RecentPackets::new(recent_bytes as usize),
            repeated: Vec::new(),
            offer: None,
            has_own_headers: false,
            refusal: STARTING,
            pause: None,
        })
    }

    pub fn decode(&mut self, track: &VideoTrack, packet: Packet) -> Result<()> {
        if self.hardware.is_some() && !self.recent.has_room_for(&packet) {
            self.take_back_after(Err(RARE_KEYFRAMES.into()), track)?;
        }
        let packet = Rc::new(packet);
        self.recent.push(&packet);
        if !self.has_own_headers {
            self.has_own_headers = HeaderFinder::new(track).find(&packet).is_new;
        }
        let outcome = match &mut self.hardware {
            Some(hardware)
                if self.config.video_decoders.lock().as_ptr() == Arc::as_ptr(&hardware.decoders) =>
            {
                hardware.decode(&packet, false, &mut self.rows, &mut self.recent)
            }
            Some(_) => Err(refusals::FAULT.into()),
            None => {
                self.decode_on_cpu(track, Some(&packet))?;
                self.offer.take().map_or(Ok(()), |facts| self.hand_over(track, facts))
            }
        };
        self.take_back_after(outcome, track)?;
        if self.hardware.is_none() {
            self.recent.forget_shown_group();
        }
        Ok(())
    }

    /// Shows the frames that are held back, once the stream has ended.
    pub fn drain(&mut self, track: &VideoTrack) -> Result<()> {
        if let Some(hardware) = &mut self.hardware {
            let outcome = hardware.show_waiting(0, &mut self.rows, &mut self.recent);
            self.take_back_after(outcome, track)?;
        }
        if self.hardware.is_none() { self.decode_on_cpu(track, None) } else { Ok(()) }
    }

    /// Has the device decode the recent packets, and go on from there.
    fn hand_over(&mut self, track: &VideoTrack, facts: StreamFacts) -> Result<(), HardwareError> {
        let Some(decoders) = Weak::upgrade(&self.config.video_decoders.lock()) else { return Ok(()) };
        if self.pause.is_some_and(|(since, pause)| since.elapsed() < pause) {
            return Ok(());
        }
        if lacks_timestamps(&track.input) {
            return Err(UNORDERED.into());
        }
        let packets = self.recent.all();
        let keyframe = packets.front().filter(|(keyframe, is_shown)| {
            *is_shown && (!self.has_own_headers || HeaderFinder::new(track).find(keyframe).sequence.is_some())
        });
        let hardware = self.hardware.insert(HardwareStream::new(
            decoders,
            track,
            &keyframe.ok_or(NO_KEYFRAME)?.0,
            facts,
        )?);
        packets.iter().try_for_each(|(packet, is_shown)| {
            hardware.decode(packet, *is_shown, &mut self.rows, &mut self.recent)
        })
    }

    /// Has the CPU go on, if the device has given up.
    fn take_back_after(&mut self, outcome: Result<(), HardwareError>, track: &VideoTrack) -> Result<()> {
        match outcome {
            Ok(()) => return Ok(()),
            Err(HardwareError::Failed(cause)) => return Err(cause),
            Err(HardwareError::Refused(reason)) => self.refusal = reason,
        }
        let recent_pause = self.pause.filter(|(since, _)| since.elapsed() < 2 * MAX_PAUSE);
        self.pause =
            Some((Instant::now(), recent_pause.map_or(MIN_PAUSE, |(_, pause)| MAX_PAUSE.min(2 * pause))));
        if self.hardware.take().is_none() {
            return Ok(());
        }
        let packets = self.recent.all();
        self.cpu.context.flush();
        self.is_intact = false;
        self.has_awaited_keyframe = false;
        self.repeated =
            packets.iter().filter(|(_, is_shown)| *is_shown).map(|(packet, _)| packet.pts()).collect();
        packets.iter().try_for_each(|(packet, _)| self.decode_on_cpu(track, Some(packet)))?;
        self.offer = None;
        Ok(())
    }

    fn decode_on_cpu(&mut self, track: &VideoTrack, packet: Option<&Packet>) -> Result<()> {
        // A stream that is refreshed gradually never has a keyframe. Begun anew, the decoder holds its frames back until they are right.
        if packet.is_some_and(Packet::is_key)
            && !self.is_intact
            && std::mem::replace(&mut self.has_awaited_keyframe, true)
        {
            self.cpu.context.flush();
            self.is_intact = true;
        }
        let DecodedPacket { frames, fault } = self.cpu.decode(packet)?;
        for frame in frames {
            self.is_intact = (self.is_intact || frame.is_key()) && !is_damaged(&frame);
            self.has_awaited_keyframe &= !self.is_intact && !frame.is_key();
            if let Some(index) = self.repeated.iter().position(|&pts| pts == frame.pts()) {
                self.repeated.remove(index);
                continue;
            }
            if self.is_intact {
                self.show(track, &frame)?;
            } else {
                self.rows.leave_out(frame.timestamp());
            }
            self.recent.mark_shown(frame.pts());
        }
        self.is_intact &= fault.is_none();
        if !self.is_intact {
            self.offer = None;
        }
        Ok(())
    }

    fn show(&mut self, track: &VideoTrack, frame: &frame::Video) -> Result<()> {
        let orientation = *self.orientation.get_or_insert_with(|| track.orientation(frame));
        let layout = VideoLayout::new(track, frame, orientation, self.config.pixels);
        let raw = layout.raw;
        self.cpu.reserve(layout.further_bytes(self.rows.clipper.max_frames()));
        let has_decoders = self.config.video_decoders.lock().strong_count() > 0;
        if frame.is_key() && has_decoders {
            self.repeated.clear();
            match layout.stream_format(track, frame) {
                Ok(format) => {
                    self.offer = Some(StreamFacts { format, raw, reordering: self.cpu.reordering() })
                }
                Err(reason) => self.refusal = reason,
            }
        }
        self.rows.show(frame.timestamp(), raw, || {
            let mut bytes = vec![0; raw.len()];
            layout.copy(frame, &mut self.scaler, &mut bytes)?;
            Ok(CapturedFrame::OnHost(bytes.into(), has_decoders.then_some(self.refusal)))
        })
    }
}
