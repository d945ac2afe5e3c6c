//! Declares the `stream` source.

use crate::source::declare::{KindParser, PathRule, SourceKind};
use crate::source::parse::clips;

pub const STREAM: SourceKind = SourceKind {
    path: PathRule::LocalOrUrl,
    // `path` is another name for `url`.
    secret_keys: &["path"],
    clip_keys: clips::CLIP_KEYS,
    reserves_memory: true,
    // One is for the decoders, and one for the queue.
    memory_shares: 2,
    ..SourceKind::plain("stream", KEYS, PARSER)
};

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "url", "path", "sequence_length", "stride", "step", "fps", "when_full", "timeout", "retry_for", "queue", "queue_bytes",
    "tls_ca", "tls_verify", "hdr", "pixel_aspect", "labels", "max_cameras",
];

#[cfg(feature = "video")]
const PARSER: KindParser = KindParser::Live(crate::source::live::stream::parse);
#[cfg(not(feature = "video"))]
const PARSER: KindParser = KindParser::Live(|table| Err(table.not_in_build(clips::FFMPEG_HELP)));
