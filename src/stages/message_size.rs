//! Fails the samples that a sink of messages could not take. Each would otherwise stop every run that reads it.

use bytesize::ByteSize;

use super::batch::BatchState;
use crate::base::error::{FailureCause, Result, error};
use crate::base::text;

/// NATS takes 64 KiB of headers.
const MAX_HEADER_BYTES: usize = 65_535;
/// What a message has in its headers beside the key and the fields, at most.
const FIXED_HEADER_BYTES: usize = 160;
/// What a field's header has beside its name and its value, at most.
const BYTES_PER_FIELD: usize = 10;

/// Fails each row whose message would be too large. A picture that is not encoded yet is small enough.
pub fn fail_oversized(state: &mut BatchState) -> Result<()> {
    let Some(max_bytes) = state.shared.config.sink.as_ref().and_then(|sink| sink.max_message_bytes) else {
        return Ok(());
    };
    let mut picture_bytes = vec![0; state.ticket.picks.len()];
    for picture in &state.files {
        picture_bytes[picture.row] += picture.file.len();
    }
    for (row, picture_bytes) in picture_bytes.into_iter().enumerate() {
        let fields = state.fields[row].bytes.iter();
        let header_bytes = FIXED_HEADER_BYTES
            + text::header_line(state.ticket.key(row).as_bytes()).len()
            + fields
                .map(|(name, value)| BYTES_PER_FIELD + name.len() + text::header_line(value).len())
                .sum::<usize>();
        let bytes = ByteSize((header_bytes + picture_bytes) as u64);
        let failure = if header_bytes > MAX_HEADER_BYTES {
            error!(Sample, "its key and fields have {header_bytes} bytes, and a message's headers hold {MAX_HEADER_BYTES}")
                .with_help("shorten them, or use a `tar` sink")
        } else if bytes.0 > max_bytes {
            error!(Sample, "its message has {bytes}, more than `sink.max_bytes` ({})", ByteSize(max_bytes))
                .with_help("raise that key and the server's `max_payload`, or make the pictures smaller")
        } else {
            continue;
        };
        state.failures.fail(row, failure.caused_by(FailureCause::TooLarge))?;
    }
    Ok(())
}
