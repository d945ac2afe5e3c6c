//! Opens FFmpeg's demuxers and decoders, so that what they read cannot lead them to other files or URLs.

use std::ffi::CString;
use std::ptr::null_mut;

use ffmpeg_next::format::context::{Input, StreamIo};
use ffmpeg_next::format::stream::Disposition;
use ffmpeg_next::{Dictionary, Error as FfmpegError, Packet, codec, ffi, frame, media, packet};

use super::file::{ReadControl, ReadPurpose, VideoFile};
use crate::base::error::{Error, Result, error};
use crate::base::geometry::Orientation;

/// The allowed formats: those that hold their own pictures. Playlists, scripts and session descriptions name other
/// files.
const CONTAINERS: &str = "mov,matroska,avi,mpegts,mpeg,flv,live_flv,asf,ogg,nut,mxf,ivf,obu,av1,h264,hevc,m4v,\
                              mpegvideo,mjpeg,jpeg_pipe,mpjpeg,yuv4mpegpipe";

/// The frames that an H.264 decoder holds back at least. A stream need not say how far it reorders frames, and FFmpeg
/// loses one each time that it guesses too low.
pub const REORDERING: i32 = 4;

/// Initialises FFmpeg, once. Its log is turned off, since that would go to standard error with any password that a
/// URL has.
pub fn start() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        ffmpeg_next::log::set_level(ffmpeg_next::log::Level::Quiet);
        // This only fills in the texts of errors.
        _ = ffmpeg_next::init();
        ffmpeg_next::format::network::init();
    });
}

/// The options that any container is opened with. `more_formats` is empty, or begins with a comma.
pub fn demuxer_options(more_formats: &str, protocols: &str) -> Dictionary<'static> {
    let mut options = Dictionary::new();
    options.set("format_whitelist", &format!("{CONTAINERS}{more_formats}"));
    options.set("protocol_whitelist", protocols);
    // To learn about the tracks FFmpeg would decode frames of each, with any amount of memory. Its parsers tell enough.
    options.set("codec_whitelist", "none");
    options
}

/// Whether a container has only pictures, for which FFmpeg makes up times.
pub fn lacks_timestamps(input: &Input) -> bool {
    ["mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc", "m4v", "mpegvideo", "obu", "av1"]
        .contains(&input.format().name())
}

/// The video track of an open container.
pub struct VideoTrack {
    pub input: Input,
    /// The track's index among the container's streams.
    pub stream: usize,
    /// Of a file's reader. It steers nothing for a camera.
    pub reads: ReadControl,
}

impl VideoTrack {
    pub fn of_file(video: &VideoFile) -> Result<Self> {
        start();
        let file = video.open()?;
        let (len, reads) = (file.len, file.control.clone());
        let unreadable = |fault| match fault {
            _ if let Err(cause) = reads.check() => cause,
            _ if len == 0 => error!(Sample, "the file is empty"),
            FfmpegError::Other { errno: ffi::EINVAL } => {
                error!(Sample, "it is not in a container of video, such as MP4 or Matroska")
                    .with_help("playlists and scripts are not followed: name the videos themselves")
            }
            _ => error!(Sample, "it is no video, or is damaged or cut short: {fault}")
                .with_help("if a player shows it, its container is not read: copy it into MP4 or Matroska"),
        };
        // Streams without a container are told by their extension too.
        let name = CString::new(format!("video.{}", video.extension().display())).unwrap_or_default();
        let mut file = StreamIo::from_read_seek(file).map_err(unreadable)?;
        let options = demuxer_options("", "none");
        // SAFETY: the context reads through `file`, which then lives as long. FFmpeg frees a context that fails to open.
        let mut input = unsafe {
            let mut context = ffi::avformat_alloc_context();
            let mut options = options.disown();
            context.as_mut().expect("there is memory").pb = file.as_mut_ptr();
            let status =
                ffi::avformat_open_input(&raw mut context, name.as_ptr(), null_mut(), &raw mut options);
            drop(Dictionary::own(options));
            check(status).map_err(unreadable)?;
            Input::wrap_with_custom_io(context, file)
        };
        // Probing reads ahead, and MP4 and Matroska say all that is needed without it.
        if !["mov,", "matroska,"].iter().any(|name| input.format().name().starts_with(name)) {
            // SAFETY: the context is open.
            check(unsafe { ffi::avformat_find_stream_info(input.as_mut_ptr(), null_mut()) })
                .map_err(unreadable)?;
        }
        reads.check()?;
        reads.set_purpose(ReadPurpose::Packets(0..0));
        Ok(Self { reads, ..Self::new(input)? })
    }

    /// Picks the container's best video track, and has the demuxer discard the others.
    pub fn new(mut input: Input) -> Result<Self> {
        let best = input.streams().best(media::Type::Video);
        let stream = best
            .filter(|stream| !stream.disposition().contains(Disposition::ATTACHED_PIC))
            .map(|stream| stream.index());
        let stream = stream.ok_or_else(|| error!(Sample, "it has no video track"))?;
        for other in (0..input.nb_streams() as usize).filter(|&other| other != stream) {
            // SAFETY: the stream is the context's, and this field is for its user to set.
            unsafe {
                (*input.stream_mut(other).expect("it is counted").as_mut_ptr()).discard =
                    ffi::AVDiscard::AVDISCARD_ALL
            };
        }
        Ok(Self { input, stream, reads: ReadControl::default() })
    }

    pub fn stream(&self) -> ffmpeg_next::Stream<'_> {
        self.input.stream(self.stream).expect("it was found")
    }

    /// How the video is turned upright: as its container says, or else as its `first` frame does.
    pub fn orientation(&self, first: &frame::Video) -> Orientation {
        let stream = self.stream();
        let of_container =
            stream.side_data().find(|data| data.kind() == packet::side_data::Type::DisplayMatrix);
        let of_frame = first.side_data(frame::side_data::Type::DisplayMatrix);
        let matrix =
            of_container.as_ref().map(|data| data.data()).or(of_frame.as_ref().map(|data| data.data()));
        matrix.and_then(orientation).unwrap_or_default()
    }

    /// The width of a frame's pixels over their height, as the container or else the frame says.
    pub fn pixel_aspect(&self, frame: &frame::Video) -> Option<f64> {
        // SAFETY: all three are alive, and the function only reads them.
        let (ratio, stream, stored) = unsafe {
            let (input, stream) = (self.input.as_ptr().cast_mut(), self.stream().as_ptr().cast_mut());
            let ratio = ffi::av_guess_sample_aspect_ratio(input, stream, frame.as_ptr().cast_mut());
            (ratio, &*stream, &*(*stream).codecpar)
        };
        let mut aspect = f64::from(ratio.num) / f64::from(ratio.den);
        // MXF gives the shape of the whole picture. FFmpeg divides that by the stored size, with the codec's padding.
        if self.input.format().name() == "mxf" && stream.sample_aspect_ratio.num > 0 {
            let picture_aspect = aspect * f64::from(stored.width) / f64::from(stored.height);
            aspect = picture_aspect * f64::from(frame.height()) / f64::from(frame.width());
        }
        (aspect.is_finite() && aspect > 0.0).then_some(aspect)
    }

    /// Has the demuxer tell of each packet only what the container says, and not look into its data.
    pub fn skip_parsing(&mut self) {
        // SAFETY: the context is open, and the field is for its user to set.
        unsafe { (*self.input.as_mut_ptr()).flags |= ffi::AVFMT_FLAG_NOPARSE };
    }

    /// A file's next packet. As for FFmpeg's own command, the file ends at the first one that makes no sense.
    pub fn next_packet(&mut self) -> Result<Option<Packet>> {
        let packet = self.read().ok();
        self.reads.check().map(|()| packet)
    }

    /// Reads the track's next packet.
    pub fn read(&mut self) -> Result<Packet, FfmpegError> {
        loop {
            let mut packet = Packet::empty();
            match packet.read(&mut self.input) {
                // To a decoder, an empty packet means the end.
                Ok(()) if packet.stream() == self.stream && packet.size() > 0 => return Ok(packet),
                Ok(()) | Err(FfmpegError::Other { errno: ffi::EAGAIN }) => {}
                Err(fault) => return Err(fault),
            }
        }
    }

    /// Whether a packet that the container calls a keyframe is a whole picture. In H.264 it may only begin a gradual
    /// refresh, and FFmpeg does not always know when that is over.
    pub fn is_whole_picture(&self, packet: &Packet) -> bool {
        let parameters = self.stream().parameters();
        if parameters.id() != codec::Id::H264 {
            return true;
        }
        let Ok(mut context) = codec::Context::from_parameters(parameters) else { return true };
        let mut frame = null_mut();
        let mut len = 0;
        let no_time = ffi::AV_NOPTS_VALUE;
        // SAFETY: the parser is ours until it is closed, and a packet has the padding that it needs.
        unsafe {
            let Some(parser) = ffi::av_parser_init(ffi::AVCodecID::AV_CODEC_ID_H264 as _).as_mut() else {
                return true;
            };
            parser.flags |= ffi::PARSER_FLAG_COMPLETE_FRAMES;
            let context = context.as_mut_ptr();
            let bytes = packet.data().unwrap_or_default();
            ffi::av_parser_parse2(
                parser,
                context,
                &raw mut frame,
                &raw mut len,
                bytes.as_ptr(),
                bytes.len() as i32,
                no_time,
                no_time,
                0,
            );
            let is_whole = parser.pict_type == ffi::AVPictureType::AV_PICTURE_TYPE_I as i32;
            ffi::av_parser_close(parser);
            is_whole
        }
    }
}

/// The orientation that a display matrix gives, to the nearest quarter turn.
fn orientation(matrix: &[u8]) -> Option<Orientation> {
    // A pixel at (x, y) is shown at (a x + c y, b x + d y).
    let [a, b, _, c, d, ..]: [i32; 9] = bytemuck::try_pod_read_unaligned(matrix).ok()?;
    let transpose = b.unsigned_abs() > a.unsigned_abs();
    let (x, y) = if transpose { (c, b) } else { (a, d) };
    Some(Orientation { transpose, flip_x: x < 0, flip_y: y < 0 })
}

/// Turns the status of an FFmpeg call into a result.
pub fn check(status: i32) -> Result<(), FfmpegError> {
    if status < 0 { Err(status.into()) } else { Ok(()) }
}

pub fn is_damaged(frame: &frame::Video) -> bool {
    frame.is_corrupt() || frame.has_decode_errors()
}

/// The error for a file that is no longer the one that was scanned.
pub fn file_changed() -> Error {
    error!(Sample, "the file has changed since it was scanned").with_help("start again")
}
