//! Takes a stream through the driver's parser, which calls back with each sequence and picture that it finds.

use std::ffi::{c_int, c_ulong, c_void};
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;

use super::api::{
    CHROMA_420, END_OF_PICTURE, Nvcuvid, ParserInput, ParserSettings, PictureParameters, SequenceHeader,
    ShownPicture, codec_number,
};
use super::refusal;
use super::surfaces::{SurfaceNeeds, Surfaces};
use crate::device::cuda::card::Card;
use crate::device::cuda::driver::{CudaHandle, Driver};
use crate::device::video::{DeviceFrame, HardwareDecoder, Refusal, StreamFormat, VideoCodec, refusals};
use crate::runtime::budget::Budget;

/// Surfaces beyond the least, so that the host can hand over a picture while others are decoded.
const SPARE_SURFACES: u32 = 2;

pub struct NvdecDecoder {
    api: &'static Nvcuvid,
    card: Arc<Card>,
    budget: Budget,
    /// They are kept from stream to stream.
    surfaces: Option<Surfaces>,
    parser: Option<Parser>,
    stream: Option<StreamState>,
}

/// What is known of the stream that is being decoded.
struct StreamState {
    format: StreamFormat,
    /// What its sequence needs.
    sequence: Option<SurfaceNeeds>,
    /// The size of its first picture.
    macroblocks: Option<[c_int; 2]>,
    /// Whether the current packet's picture is left undecoded.
    passes_over: bool,
    /// The surface of the current packet's picture.
    picture: Option<c_int>,
    /// Why a callback has failed.
    refusal: Option<Refusal>,
}

/// The driver's parser for one stream.
struct Parser {
    api: &'static Nvcuvid,
    handle: CudaHandle,
    /// What the callbacks are given. It holds the address of the decoder while that is parsing.
    caller: Box<AtomicPtr<NvdecDecoder>>,
}

impl Drop for Parser {
    fn drop(&mut self) {
        // SAFETY: the parser is ours, and makes no more calls.
        _ = unsafe { self.api.destroy_parser(self.handle) };
    }
}

/// Runs `handle` for a callback of the parser, and keeps its error.
///
/// # Safety
/// `context` is a [`Parser::caller`], and its decoder is waiting for the parser.
unsafe fn call_back(
    context: *mut c_void,
    handle: impl FnOnce(&mut NvdecDecoder) -> Result<c_int, Refusal>,
) -> c_int {
    // SAFETY: the decoder has left its address there, and does not touch itself until the parser returns.
    let decoder = unsafe { &mut **context.cast::<*mut NvdecDecoder>() };
    if decoder.stream().refusal.is_some() {
        return 0;
    }
    handle(decoder).unwrap_or_else(|refusal| {
        decoder.stream().refusal = Some(refusal);
        0
    })
}

unsafe extern "system" fn on_sequence(context: *mut c_void, sequence: *const SequenceHeader) -> c_int {
    // SAFETY: the parser gives its context and a whole sequence.
    unsafe { call_back(context, |decoder| decoder.accept_sequence(&*sequence)) }
}

unsafe extern "system" fn on_coded_picture(context: *mut c_void, picture: *const PictureParameters) -> c_int {
    // SAFETY: the parser gives its context and a whole picture.
    unsafe { call_back(context, |decoder| decoder.accept_picture(picture).map(|()| 1)) }
}

/// VP9 has hidden pictures, which a later packet may show. It does not reorder, so this comes at once.
unsafe extern "system" fn on_shown_picture(context: *mut c_void, picture: *const ShownPicture) -> c_int {
    // SAFETY: the parser gives its context, and a picture unless the stream has ended.
    unsafe {
        call_back(context, |decoder| {
            let stream = decoder.stream();
            if has_hidden_pictures(stream.format.codec) {
                stream.picture = picture.as_ref().map(|picture| picture.surface);
            }
            Ok(1)
        })
    }
}

fn has_hidden_pictures(codec: VideoCodec) -> bool {
    codec == VideoCodec::Vp9
}

impl NvdecDecoder {
    pub fn new(api: &'static Nvcuvid, card: &Arc<Card>, budget: &Budget) -> Self {
        Self { api, card: card.clone(), budget: budget.clone(), surfaces: None, parser: None, stream: None }
    }

    fn stream(&mut self) -> &mut StreamState {
        self.stream.as_mut().expect("a stream has begun")
    }

    /// Runs `calls` in the card's context. After a fault the surfaces are made anew.
    fn in_context<T>(
        &mut self,
        calls: impl FnOnce(&mut Self, &Driver) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let outcome = self.card.clone().enter(|driver| Ok(calls(self, driver))).map_err(refusal).flatten();
        if outcome.as_ref().is_err_and(|&refusal| refusal == refusals::FAULT) {
            self.surfaces = None;
        }
        outcome
    }

    /// Checks a sequence against the stream's format, and has surfaces for it. Gives how many the parser may use.
    fn accept_sequence(&mut self, sequence: &SequenceHeader) -> Result<c_int, Refusal> {
        let StreamFormat { codec, size, depth } = self.stream().format;
        if sequence.is_progressive == 0 {
            return Err(refusals::INTERLACED);
        }
        let [left, top, right, bottom] = sequence.shown_area.map(|side| side as u32 as usize);
        if [left, top] != [0, 0] {
            return Err(refusals::SIZE);
        }
        let coded = sequence.coded_size.map(|side| side.next_multiple_of(2));
        let has_format = sequence.chroma == CHROMA_420
            && sequence.bits_above_8 == [depth as u8 - 8; 2]
            && [size.width, size.height] == [right, bottom]
            && right <= coded[0] as usize
            && bottom <= coded[1] as usize;
        let count = u32::from(sequence.min_surfaces) + SPARE_SURFACES;
        let needs = SurfaceNeeds { codec, depth, size: coded, count };
        let earlier = self.stream().sequence.replace(needs);
        if !has_format || earlier.is_some_and(|earlier| earlier != needs) {
            return Err(refusals::CHANGING_FORMAT);
        }
        self.provide(needs)?;
        Ok(count as c_int)
    }

    /// Keeps the surfaces if they will do. New ones also serve the earlier streams, so that a set of many sizes soon needs no
    /// more.
    fn provide(&mut self, needs: SurfaceNeeds) -> Result<(), Refusal> {
        let joined = self.surfaces.as_ref().and_then(|surfaces| surfaces.capacity.joined(needs));
        if let Some(surfaces) = self.surfaces.as_mut().filter(|surfaces| Some(surfaces.capacity) == joined) {
            return surfaces.resize(needs.size).map_err(refusal);
        }
        self.surfaces = None;
        let create = |capacity| Surfaces::new(self.api, &self.card, &self.budget, capacity, needs.size);
        let roomy = joined.and_then(|capacity| create(capacity).ok());
        self.surfaces = Some(roomy.map_or_else(|| create(needs), Ok)?);
        Ok(())
    }

    /// # Safety
    /// The parser has just given the picture.
    unsafe fn accept_picture(&mut self, picture: *const PictureParameters) -> Result<(), Refusal> {
        // SAFETY: the caller vouches for the picture.
        let PictureParameters { macroblocks, surface, is_field } = unsafe { picture.read() };
        let stream = self.stream();
        if is_field != 0 {
            return Err(refusals::INTERLACED);
        }
        if stream.sequence.is_none() || *stream.macroblocks.get_or_insert(macroblocks) != macroblocks {
            return Err(refusals::CHANGING_FORMAT);
        }
        if stream.passes_over {
            return Ok(());
        }
        if !has_hidden_pictures(stream.format.codec) && stream.picture.replace(surface).is_some() {
            return Err(refusals::DAMAGED);
        }
        // SAFETY: the surfaces were provided for the picture's sequence.
        unsafe { self.surfaces.as_mut().ok_or(refusals::FAULT)?.decode(picture) }
    }

    fn parse(&mut self, packet: &[u8], passes_over: bool) -> Result<(), Refusal> {
        self.stream().passes_over = passes_over;
        self.stream().picture = None;
        let mut input = ParserInput {
            flags: END_OF_PICTURE,
            len: packet.len() as c_ulong,
            bytes: packet.as_ptr(),
            time: 0,
        };
        self.in_context(|decoder, _| {
            let parser = decoder.parser.take().expect("a stream has begun");
            // SAFETY: the parser is ours. Its callbacks have the decoder to themselves until it returns.
            let parsed = unsafe {
                parser.caller.as_ptr().write(decoder);
                parser.api.parse(parser.handle, &mut input)
            };
            decoder.parser = Some(parser);
            decoder.stream().refusal.map_or(parsed.map_err(|_| refusals::DAMAGED), Err)
        })
    }
}

impl HardwareDecoder for NvdecDecoder {
    fn begin(&mut self, format: StreamFormat) -> Result<(), Refusal> {
        self.abandon();
        self.stream = Some(StreamState {
            format,
            sequence: None,
            macroblocks: None,
            passes_over: false,
            picture: None,
            refusal: None,
        });
        let caller = Box::<AtomicPtr<Self>>::default();
        let mut settings = ParserSettings {
            codec: codec_number(format.codec),
            // The callback for a sequence gives the real number.
            surfaces: 1,
            unused: [0; 8],
            context: caller.as_ptr().cast(),
            on_sequence: Some(on_sequence),
            on_coded_picture: Some(on_coded_picture),
            on_shown_picture: Some(on_shown_picture),
            unused_tail: [0; 8],
        };
        let mut handle = 0;
        // SAFETY: the context lives as long as the parser, which is destroyed on drop.
        let created = self.card.enter(|_| unsafe { self.api.create_parser(&mut handle, &mut settings) });
        created.map_err(refusal)?;
        self.parser = Some(Parser { api: self.api, handle, caller });
        Ok(())
    }

    fn decode(&mut self, packet: &[u8]) -> Result<bool, Refusal> {
        self.parse(packet, false)?;
        Ok(self.stream().picture.is_some())
    }

    fn pass_over(&mut self, packet: &[u8]) -> Result<(), Refusal> {
        self.parse(packet, true)
    }

    fn copy_picture(&mut self, frame: &DeviceFrame) -> Result<(), Refusal> {
        let stream = self.stream();
        assert_eq!(frame.format, stream.format);
        // Without a sequence, the surfaces may be an earlier stream's, and smaller than the frame.
        let surface = stream.picture.filter(|_| stream.sequence.is_some()).ok_or(refusals::DAMAGED)?;
        self.in_context(|decoder, driver| {
            decoder.surfaces.as_mut().ok_or(refusals::FAULT)?.copy(driver, surface, frame).map_err(refusal)
        })
    }

    fn finish(&mut self) -> Result<(), Refusal> {
        self.in_context(|decoder, driver| {
            decoder.surfaces.as_mut().map_or(Ok(()), |surfaces| surfaces.finish(driver))
        })
    }

    fn abandon(&mut self) {
        _ = self.finish();
        self.parser = None;
    }

    fn has_surfaces(&self) -> bool {
        self.surfaces.is_some()
    }
}
