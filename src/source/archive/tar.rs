//! The members of a tar. The `tar` crate's own walk neither bounds a long name nor starts in mid-file.

use ::tar::{EntryType, Header, PaxExtensions};

use super::input::ShardInput;
use crate::base::error::Result;

const BLOCK: u64 = 512;
/// The most bytes of a long name or a pax header.
const MAX_METADATA_BYTES: u64 = 1 << 20;

/// What a member's headers say, with long names and pax records applied.
pub struct MemberHeader {
    /// Where its first header begins.
    pub start: u64,
    /// Its path, as `text::key` writes it.
    pub path: String,
    pub len: u64,
    pub kind: EntryType,
    /// A checksum of its path and its header.
    pub checksum: u32,
}

/// Reads up to the next member's data. The caller reads or skips the data, and then calls [`align`].
pub fn next(input: &mut ShardInput) -> Result<Option<MemberHeader>> {
    let start = input.offset;
    let mut block = [0; BLOCK as usize];
    // What long names and pax headers say of the member that follows them.
    let mut path = None;
    let mut size = None;
    let mut is_sparse = false;
    let mut has_ended = false;
    loop {
        let offset = input.offset;
        if !input.fill(&mut block)? {
            // Only the closing zeros tell a whole tar from one that was cut between two members.
            return if has_ended { Ok(None) } else { Err(input.cut_short()) };
        }
        // Reading on finds tars that were joined, a header that was wiped, and the compression's checksum.
        has_ended = block == [0; BLOCK as usize];
        if has_ended {
            continue;
        }
        let header = Header::from_byte_slice(&block);
        let Some(len) = header.entry_size().ok().filter(|_| has_valid_checksum(header)) else {
            return Err(match offset {
                0 => input.wrong_format(),
                _ => input.damaged(format_args!("there is no valid header at byte {offset}")),
            });
        };
        let kind = header.entry_type();
        use EntryType::{GNULongLink, GNULongName, GNUSparse, XGlobalHeader, XHeader};
        if !matches!(kind, GNULongName | GNULongLink | XHeader | XGlobalHeader) {
            let mut has_sparse_block =
                kind == GNUSparse && header.as_gnu().is_some_and(|gnu| gnu.is_extended());
            let path = path.unwrap_or_else(|| text(&header.path_bytes()));
            while has_sparse_block {
                has_sparse_block = input.bytes(BLOCK)?[504] == 1;
            }
            let len = if kind.is_dir() { 0 } else { size.unwrap_or(len) };
            let checksum = crc32c::crc32c_append(crc32c::crc32c(path.as_bytes()), &block);
            return Ok(Some(MemberHeader {
                start,
                path,
                len,
                kind: if is_sparse { GNUSparse } else { kind },
                checksum,
            }));
        }
        if len > MAX_METADATA_BYTES {
            return Err(input.damaged(format_args!("the header at byte {offset} claims {len} bytes")));
        }
        let data = input.bytes(len)?;
        align(input)?;
        if kind == GNULongName {
            path = data.split(|&byte| byte == 0).next().map(text);
        }
        // A value with a line break in it, such as an extended attribute, reads as errors.
        for record in PaxExtensions::new(if kind == XHeader { &data } else { &[] }).flatten() {
            match record.key_bytes() {
                b"path" if !is_sparse => path = Some(text(record.value_bytes())),
                b"size" => size = record.value().ok().and_then(|size| size.parse().ok()),
                b"GNU.sparse.name" => {
                    path = Some(text(record.value_bytes()));
                    is_sparse = true;
                }
                _ => {}
            }
        }
    }
}

/// Skips the padding after a member's data.
pub fn align(input: &mut ShardInput) -> Result<()> {
    input.skip(input.offset.wrapping_neg() % BLOCK)
}

pub fn begins_with_header(start: &[u8]) -> bool {
    start.get(..BLOCK as usize).is_some_and(|block| has_valid_checksum(Header::from_byte_slice(block)))
}

fn has_valid_checksum(header: &Header) -> bool {
    let sum = |bytes: &[u8]| bytes.iter().map(|&byte| u32::from(byte)).sum::<u32>();
    let bytes = header.as_bytes();
    header.cksum().is_ok_and(|stated| stated == sum(bytes) - sum(&bytes[148..156]) + sum(&[b' '; 8]))
}

fn text(bytes: &[u8]) -> String {
    crate::base::text::key(bytes).into_owned()
}
