//! Reads the size of each image of a data set, from as few of its bytes as will do.

use std::io::Read;

use crate::base::error::{Error, ErrorKind, Result, error};
use crate::base::geometry::Size;
use crate::base::pixel::KeptBands;
use crate::base::random::DrawKey;
use crate::codec::{DecodeOptions, Format, Header};
use crate::source::archive::channel;
use crate::source::{Dataset, Media, OpenedBytes, ReadFor};

/// A JPEG nearly always has its size and its orientation within this many bytes.
const HEAD_BYTES: u64 = 96 << 10;
/// The threads that read, unless the data set asks for a number.
const THREADS: usize = 16;
/// A file that cannot be read is tried this often.
const TRIES: usize = 3;

/// The upright size of each sample's first image. `None` for a bad one. Where several `shards` must agree, a sample that
/// cannot even be read is an error, since another shard may read it.
pub fn of_all(dataset: &dyn Dataset, exif: bool, max_bytes: u64, shards: u64) -> Result<Vec<Option<Size>>> {
    let options =
        DecodeOptions { exif, allow_truncated: true, bands: KeptBands::All, ..DecodeOptions::default() };
    // A sample's repeats follow it.
    let is_repeat = |index: usize| index > 0 && dataset.key(index) == dataset.key(index - 1);
    let read = |&index: &usize| {
        let attempt = || {
            let image = dataset.read(index, ReadFor::Batch(DrawKey::new(0))).images.swap_remove(0);
            header(image.media?, options, max_bytes)
        };
        let again = |cause: Error| if cause.kind() == ErrorKind::Sample { attempt() } else { Err(cause) };
        match (1..TRIES).fold(attempt(), |outcome, _| outcome.or_else(again)) {
            Ok(header) => Ok(header.map(|header| header.size.transposed_if(header.orientation.transpose))),
            Err(outage) if outage.kind() != ErrorKind::Sample => Err(outage),
            Err(_) if shards == 1 => Ok(None),
            Err(failure) => {
                Err(error!(Source, "cannot find the bucket of {}: {}", dataset.key(index), failure.message())
                    .with_help("mend or remove that sample, since all ranks must agree on every bucket"))
            }
        }
    };
    let firsts = Vec::from_iter((0..dataset.len()).filter(|&index| !is_repeat(index)));
    let sizes = channel::map(&firsts, dataset.facts().read_threads.unwrap_or(THREADS), read)?;
    Ok((0..dataset.len()).map(|index| sizes[firsts.partition_point(|&first| first <= index) - 1]).collect())
}

/// `None` for an image that is bad in itself. An error is a failure to read it.
fn header(media: Media, options: DecodeOptions, max_bytes: u64) -> Result<Option<Header>> {
    let bytes = match media {
        Media::Encoded(OpenedBytes::Bytes(bytes)) => return Ok(Header::read(&bytes, options).ok()),
        Media::Encoded(bytes) if bytes.len() <= max_bytes => bytes,
        Media::Pixels(_, raw) | Media::Held(_, raw) => return Ok(Some(Header::of_raw(raw, options))),
        Media::Encoded(_) | Media::Clip(_) => return Ok(None),
    };
    let mut file = Vec::new();
    if let OpenedBytes::File { file: opened, .. } = &bytes
        && opened.take(HEAD_BYTES).read_to_end(&mut file).is_ok()
        // Other formats may have their orientation at the end.
        && matches!(Format::of(&file), Some(Format::Jpeg))
        && let Ok(header) = Header::read(&file, options)
    {
        return Ok(Some(header));
    }
    let done = file.len().min(bytes.len() as usize);
    file.resize(bytes.len() as usize, 0);
    bytes.read(&mut file[done..])?;
    Ok(Header::read(&file, options).ok())
}
