//! One connection to one camera.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use ffmpeg_next::{Error as FfmpegError, ffi};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::connection::{PROBE_TIME, connect};
use super::decoder::CameraDecoder;
use super::rows::RowMaker;
use super::{CamerasShared, is_wanted};
use crate::base::error::{Result, error};
use crate::source::video::ffmpeg::VideoTrack;

/// One camera of a `stream` source.
#[derive(Clone)]
pub struct Camera {
    /// What keys and logs call the camera. The URL itself is never shown: a password may be in any part of it.
    pub name: String,
    pub url: String,
    pub label: i64,
    /// Whether the user chose the name, which is otherwise made of the URL.
    pub has_own_name: bool,
    pub has_own_label: bool,
}

impl Camera {
    pub const SCHEMES: [&str; 10] =
        ["rtsp", "rtsps", "http", "https", "rtmp", "rtmps", "srt", "tcp", "udp", "rtp"];

    /// Whether the two give the same rows.
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.name, &self.url, self.label) == (&other.name, &other.url, other.label)
    }

    /// Connects, and sends the camera's clips to the inbox until the connection ends or the camera is `removed`.
    /// `frame_count` counts the camera's frames over all its connections, and `on_frame` is called for each intact one.
    pub(super) fn capture(
        &self,
        shared: &Arc<CamerasShared>,
        removed: &CancellationToken,
        frame_count: &mut i64,
        on_frame: &mut dyn FnMut(),
    ) -> Result<Infallible> {
        let timeout = shared.config.timeout;
        let deadline = Arc::new(Mutex::new(Instant::now() + timeout + PROBE_TIME));
        let connection_lost = |fault| match fault {
            _ if Instant::now() > *deadline.lock() => {
                error!(Source, "it was silent for {}", humantime::format_duration(timeout))
            }
            FfmpegError::Eof => error!(Source, "its stream has ended"),
            _ => error!(Source, "{fault}"),
        };
        let not_connected = |fault| match fault {
            // FFmpeg has no other word for a certificate that fails.
            FfmpegError::Other { errno: ffi::EIO }
                if shared.config.tls.applies_to(&self.url) && Instant::now() <= *deadline.lock() =>
            {
                error!(
                    Source,
                    "no TLS connection was made, perhaps as its certificate is not trusted or is for another name \
                 (name its authority in `source.tls_ca`, or set `source.tls_verify = false`)"
                )
            }
            _ => connection_lost(fault),
        };
        let inbox = shared.inbox.clone();
        let until = deadline.clone();
        let removal = removed.clone();
        let is_interrupted = move || !is_wanted(&inbox, &removal) || Instant::now() > *until.lock();
        let mut track =
            VideoTrack::new(connect(&self.url, &shared.config.tls, is_interrupted).map_err(not_connected)?)?;
        let rows = RowMaker::new(self, shared, removed, &track, frame_count, on_frame);
        let mut decoder = CameraDecoder::new(&track, &shared.config, rows)?;
        while !removed.is_cancelled() && shared.has_given_up().is_none() {
            *deadline.lock() = Instant::now() + timeout;
            match track.read() {
                // A read that is interrupted gives what has come of its frame.
                Ok(_) if !is_wanted(&shared.inbox, removed) => break,
                Ok(packet) => decoder.decode(&track, packet)?,
                Err(fault) => {
                    let cause = connection_lost(fault);
                    decoder.drain(&track)?;
                    return Err(cause);
                }
            }
        }
        Err(error!(Source, "none of its frames can be decoded"))
    }
}
