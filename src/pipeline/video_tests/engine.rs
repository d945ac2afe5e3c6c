//! Stands in for a device's video decoders, with FFmpeg's. Each picture is decoded afresh from the packets that the decoder has
//! been given, so a packet that is wrongly left out shows in the pixels.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ffmpeg_next::{Packet, codec, decoder, frame};

use crate::base::error::Result;
use crate::device::video::{
    DeviceFrame, HardwareDecoder, Refusal, StreamFormat, VideoCodec, VideoEngine, refusals,
};
use crate::device::{Device, DeviceBuffer, Job, SchedulerClient};
use crate::runtime::budget::Budget;
use crate::runtime::host::HostBuffer;

/// Opens decoders that fail at every `PERIOD`th call.
pub fn open<const PERIOD: usize>(device: &Device) -> Result<Box<dyn VideoEngine>> {
    Ok(Box::new(SoftwareEngine { device: device.clone(), period: PERIOD, calls: Arc::default() }))
}

#[derive(Clone)]
struct SoftwareEngine {
    device: Device,
    period: usize,
    calls: Arc<AtomicUsize>,
}

impl VideoEngine for SoftwareEngine {
    fn streams(&self) -> usize {
        2
    }

    fn check(&self, format: StreamFormat) -> Result<(), Refusal> {
        if format.codec == VideoCodec::H264 && format.depth > 8 {
            Err(refusals::PIXEL_FORMAT)
        } else {
            Ok(())
        }
    }

    fn decoder(&self, _: &Budget) -> Box<dyn HardwareDecoder> {
        Box::new(SoftwareDecoder {
            engine: self.clone(),
            format: None,
            packets: Vec::new(),
            copies: Vec::new(),
        })
    }

    fn allocate(&self, len: usize) -> Result<DeviceBuffer> {
        DeviceBuffer::new(&self.device, len)
    }
}

struct SoftwareDecoder {
    engine: SoftwareEngine,
    /// `None` after an error.
    format: Option<StreamFormat>,
    packets: Vec<Vec<u8>>,
    /// They are written only by `finish`, so that a caller who does not wait gets wrong pixels.
    copies: Vec<(DeviceFrame, Vec<u8>)>,
}

impl SoftwareDecoder {
    fn count_call(&mut self) -> Result<StreamFormat, Refusal> {
        let format = self.format.take().expect("a stream has begun, and has had no error");
        if (self.engine.calls.fetch_add(1, Relaxed) + 1).is_multiple_of(self.engine.period) {
            return Err(refusals::FAULT);
        }
        Ok(*self.format.insert(format))
    }

    fn last_picture(&self, codec: VideoCodec) -> frame::Video {
        let id = match codec {
            VideoCodec::H264 => codec::Id::H264,
            VideoCodec::Hevc => codec::Id::HEVC,
            VideoCodec::Vp9 => codec::Id::VP9,
        };
        let mut context = codec::Context::new();
        // SAFETY: the context is not yet open, and the field is for its user to set.
        unsafe { (*context.as_mut_ptr()).flags2 |= ffmpeg_next::ffi::AV_CODEC_FLAG2_SHOW_ALL };
        let mut decoder = context.decoder().open_as(decoder::find(id)).unwrap();
        for number in 0.. {
            if let Some(bytes) = self.packets.get(number) {
                let mut packet = Packet::copy(bytes);
                packet.set_pts(Some(number as i64));
                _ = decoder.send_packet(&packet);
            } else {
                decoder.send_eof().expect("the last packet has a picture");
            }
            let mut picture = frame::Video::empty();
            while decoder.receive_frame(&mut picture).is_ok() {
                if picture.pts() == Some(self.packets.len() as i64 - 1) {
                    return picture;
                }
            }
        }
        unreachable!("the loop has no end")
    }
}

/// A picture's bytes as a [`DeviceFrame`] has them.
fn interleaved(picture: &frame::Video, StreamFormat { size, depth, .. }: StreamFormat) -> Vec<u8> {
    let step = depth.div_ceil(8) as usize;
    let mut bytes = Vec::new();
    for (planes, halved) in [(0..1, 0), (1..3, 1)] {
        for y in 0..size.height >> halved {
            for x in 0..size.width >> halved {
                for plane in planes.clone() {
                    match picture.data(plane)[y * picture.stride(plane) + x * step..][..step] {
                        [low, high] => {
                            bytes.extend((u16::from_le_bytes([low, high]) << (16 - depth)).to_le_bytes())
                        }
                        ref level => bytes.extend(level),
                    }
                }
            }
        }
    }
    bytes
}

impl HardwareDecoder for SoftwareDecoder {
    fn begin(&mut self, format: StreamFormat) -> Result<(), Refusal> {
        self.abandon();
        self.format = Some(format);
        self.count_call().map(drop)
    }

    fn decode(&mut self, packet: &[u8]) -> Result<bool, Refusal> {
        self.pass_over(packet).map(|()| true)
    }

    fn pass_over(&mut self, packet: &[u8]) -> Result<(), Refusal> {
        self.packets.push(packet.to_vec());
        self.count_call().map(drop)
    }

    fn copy_picture(&mut self, frame: &DeviceFrame) -> Result<(), Refusal> {
        let format = self.count_call()?;
        self.copies.push((frame.clone(), interleaved(&self.last_picture(format.codec), format)));
        Ok(())
    }

    fn finish(&mut self) -> Result<(), Refusal> {
        self.count_call()?;
        let mut job = Job::default();
        for (frame, bytes) in self.copies.drain(..) {
            let host = Arc::new(HostBuffer::new(bytes.len()).unwrap());
            // SAFETY: only the job has the buffer once it is filled.
            unsafe {
                host.get_mut(0..bytes.len()).copy_from_slice(&bytes);
                job.upload(&host, 0..bytes.len(), &frame.buffer, frame.offset);
            }
        }
        pollster::block_on(SchedulerClient::for_copies(&self.engine.device).run(job)).unwrap();
        Ok(())
    }

    fn abandon(&mut self) {
        self.format = None;
        self.packets.clear();
        self.copies.clear();
    }

    fn has_surfaces(&self) -> bool {
        true
    }
}
