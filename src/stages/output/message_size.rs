//! Fails the samples that a sink of messages could not take. Each would otherwise stop every run that reads it.

use bytesize::ByteSize;

use crate::base::error::{Error, FailureCause, Result, error};
use crate::base::text;
use crate::data::limits::MAX_HEADER_BYTES;
use crate::stages::batch::{Arrangement, BatchState};
use crate::stages::{dead_letter, rearrange};
use crate::tensor::EncodedOutput;

/// What a message has in its headers beside the key and the fields, at most.
const FIXED_HEADER_BYTES: usize = 160;
/// What a field's header has beside its name and its value, at most.
const BYTES_PER_FIELD: usize = 10;

/// Fails each row whose message would be too large, and gives whether there is one. That is known only after the
/// encoding, so the row stays in the batch, and is no longer `valid`.
pub async fn fail_oversized(
    Arrangement { state, rows }: &mut Arrangement,
    encoded: &[EncodedOutput],
) -> Result<bool> {
    let max_bytes = state.shared.config.sink.as_ref().and_then(|sink| sink.max_message_bytes);
    let Some((max_bytes, pictures)) = max_bytes.zip(encoded.first()).filter(|_| !state.ticket.is_requests())
    else {
        return Ok(false);
    };
    let mut failed = Vec::new();
    for (output_row, picture) in rows.iter_mut().zip(&pictures.files) {
        if let Some(row) = output_row.ticket_row.filter(|_| output_row.valid)
            && let Some(failure) = size_failure(state, row, picture.len(), max_bytes)
        {
            state.failures.fail(row, failure.caused_by(FailureCause::TooLarge))?;
            output_row.valid = false;
            failed.push(row);
        }
    }
    if !failed.is_empty() {
        dead_letter::record(state).await?;
    }
    for &row in &failed {
        rearrange::apply_on_error(state, row)?;
    }
    Ok(!failed.is_empty())
}

/// Why no message can hold a row of the ticket, if none can.
fn size_failure(state: &BatchState, row: usize, picture_bytes: usize, max_bytes: u64) -> Option<Error> {
    let fields = state.fields[row].bytes.iter();
    let header_bytes = FIXED_HEADER_BYTES
        + text::header_line(state.ticket.key(row).as_bytes()).len()
        + fields
            .map(|(name, value)| BYTES_PER_FIELD + name.len() + text::header_line(value).len())
            .sum::<usize>();
    if header_bytes > MAX_HEADER_BYTES {
        let error = error!(
            Sample,
            "its key and fields have {header_bytes} bytes, and headers hold {MAX_HEADER_BYTES}"
        );
        return Some(error.with_help("shorten them, or use a `tar` sink"));
    }
    let bytes = ByteSize((header_bytes + picture_bytes) as u64);
    (bytes.0 > max_bytes).then(|| {
        error!(Sample, "its message has {bytes}, more than `sink.max_bytes` ({})", ByteSize(max_bytes))
            .with_help("raise that key and the server's `max_payload`, or make the pictures smaller")
    })
}
