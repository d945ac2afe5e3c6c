//! Opens a camera's URL with FFmpeg.

use std::ffi::{CString, c_char, c_int};
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;

use ffmpeg_next::format::context::Input;
use ffmpeg_next::util::interrupt;
use ffmpeg_next::{Dictionary, Error as FfmpegError, ffi};

use super::Tls;
use crate::source::video::ffmpeg::{check, demuxer_options, lacks_timestamps};

/// The protocols that the cameras' URL schemes need, apart from TLS. None of them reaches a file.
const PROTOCOLS: &str = "http,httpproxy,tcp,udp,rtp,srtp,crypto,rtmp,srt";

/// How much of a stream FFmpeg may read to learn its tracks.
pub const PROBE_TIME: Duration = Duration::from_millis(500);

/// The type of FFmpeg's callback `AVFormatContext::io_open`.
type IoOpenFn = unsafe extern "C" fn(
    *mut ffi::AVFormatContext,
    *mut *mut ffi::AVIOContext,
    *const c_char,
    c_int,
    *mut *mut ffi::AVDictionary,
) -> c_int;

/// What [`open_with_tls`] needs.
struct TlsOpener {
    /// FFmpeg's own `io_open`, which does the opening.
    default_open: IoOpenFn,
    tls_options: Vec<(CString, CString)>,
}

/// Opens each URL that a demuxer asks for with the options of TLS. FFmpeg would leave them out for a playlist's segments.
///
/// # Safety
///
/// FFmpeg calls it, for a context whose `opaque` points to a live [`TlsOpener`].
unsafe extern "C" fn open_with_tls(
    context: *mut ffi::AVFormatContext,
    opened: *mut *mut ffi::AVIOContext,
    url: *const c_char,
    flags: c_int,
    given_options: *mut *mut ffi::AVDictionary,
) -> c_int {
    // SAFETY: the caller guarantees that `opaque` points to a live `TlsOpener`. The other arguments go on as they
    // came, and `options` is a copy that is freed here.
    unsafe {
        let opener = &*(*context).opaque.cast::<TlsOpener>();
        let mut options = null_mut();
        let mut status =
            if given_options.is_null() { 0 } else { ffi::av_dict_copy(&raw mut options, *given_options, 0) };
        for (key, value) in &opener.tls_options {
            status = status.min(ffi::av_dict_set(&raw mut options, key.as_ptr(), value.as_ptr(), 0));
        }
        if status >= 0 {
            status = (opener.default_open)(context, opened, url, flags, &raw mut options);
        }
        ffi::av_dict_free(&raw mut options);
        status
    }
}

/// Opens the stream at `url`. Any wait, now or in a later read, ends once `is_interrupted` says so.
pub fn connect(
    url: &str,
    tls: &Tls,
    is_interrupted: impl Fn() -> bool + Send + 'static,
) -> Result<Input, FfmpegError> {
    // A playlist names other URLs, so it is followed only where the user has named one.
    let is_playlist = url.split('?').next().is_some_and(|path| path.ends_with(".m3u8"));
    let protocols = format!("{PROTOCOLS}{}", if tls.allows(url) { ",tls,https,rtmps" } else { "" });
    // FFmpeg opens a playlist's sound and subtitles too, and fails if it cannot.
    let formats = if is_playlist { ",rtsp,rtp,hls,aac,ac3,eac3,mp3,webvtt" } else { ",rtsp,rtp" };
    let mut options = demuxer_options(formats, &protocols);
    // Without this list a server does not send these codecs.
    options.set("rtmp_enhanced_codecs", "hvc1,av01,vp09");
    options.set("rtsp_flags", "prefer_tcp");
    options.set("allowed_media_types", "video");
    options.set("analyzeduration", &PROBE_TIME.as_micros().to_string());
    options.set("fpsprobesize", "0");
    let c_string = |text: &str| CString::new(text).map_err(|_| FfmpegError::Other { errno: ffi::EINVAL });
    let mut tls_options = Vec::new();
    for (key, value) in tls.options() {
        // RTSP makes its own connection.
        options.set(key, &value);
        tls_options.push((c_string(key)?, c_string(&value)?));
    }
    let url = c_string(url)?;

    // SAFETY: FFmpeg frees a context that fails to open. The opener lives in the interrupt's closure, which outlives
    // the context.
    let mut input = unsafe {
        let mut context = ffi::avformat_alloc_context();
        let default_open = context.as_ref().and_then(|context| context.io_open).expect("there is memory");
        let opener = Arc::new(TlsOpener { default_open, tls_options });
        (*context).opaque = Arc::as_ptr(&opener).cast_mut().cast();
        (*context).io_open = Some(open_with_tls);
        let interrupt = interrupt::new(Box::new(move || {
            let _kept = &opener;
            is_interrupted()
        }));
        (*context).interrupt_callback = interrupt.interrupt;
        let mut options = options.disown();
        let status = ffi::avformat_open_input(&raw mut context, url.as_ptr(), null_mut(), &raw mut options);
        drop(Dictionary::own(options));
        check(status)?;
        Input::wrap_with_interrupt(context, interrupt.guard)
    };
    // A stream without timestamps has one known track. Reading past a packet would make its first frames seem to
    // arrive together.
    if lacks_timestamps(&input) {
        // SAFETY: the context is ours, and the field is for its user to set.
        unsafe { (*input.as_mut_ptr()).probesize = 1 };
    }
    // SAFETY: the context is open.
    check(unsafe { ffi::avformat_find_stream_info(input.as_mut_ptr(), null_mut()) })?;
    Ok(input)
}
