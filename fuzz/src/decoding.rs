//! What the targets for images share: they decode a file, and check it against the memory that its header declares.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::BTreeSet;

use parking_lot::Mutex;

use crate::base::error::{ErrorKind, Result};
use crate::base::geometry::{Region, Size, Span};
use crate::base::pixel::{DecodedRows, KeptBands, PixelType};
use crate::base::random;
use crate::codec::{Alpha, DecodeOptions, Format, Header};
use crate::runtime::host::BumpAllocator;

/// The most that reading a header may allocate. The pipeline reserves nothing for it.
const HEADER_BYTES: usize = 4 << 20;
/// What reading a profile and making its transform may take beyond that.
const PROFILE_BYTES: usize = 20 << 20;
/// What the text of a failure or a caught panic may take.
const MESSAGE_BYTES: usize = 16 << 10;
/// The WebP library reserves a partition of up to this length before it finds that the file lacks it.
const UNTOUCHED_WEBP_BYTES: usize = 16 << 20;
/// The highest `limits.max_pixels`.
const HIGHEST_PIXEL_LIMIT: usize = 1 << 36;
/// Files that need more memory are not decoded: they take longer, and reach no other code.
const MAX_DECODE_BYTES: usize = 1 << 30;

thread_local! {
    /// This thread's allocated bytes since a measurement began, and their peak.
    static HEAP: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

/// The system's allocator, with each thread's bytes counted in `HEAP`.
struct CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn count(bytes: isize) {
    let (now, peak) = HEAP.get();
    HEAP.set((now + bytes, peak.max(now + bytes)));
}

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller meets the contract of `alloc`, which is also `System`'s.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller meets the contract of `alloc_zeroed`, which is also `System`'s.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: `System` allocated `memory`, and the caller gives the layout that it was allocated with.
        unsafe { System.dealloc(memory, layout) }
    }
}

/// The result of `work`, and the most bytes that it had allocated at once.
fn measured<T>(work: impl FnOnce() -> T) -> (T, usize) {
    HEAP.set((0, 0));
    let result = work();
    (result, HEAP.get().1 as usize)
}

/// Replaces the fuzzer's hook, which aborts even on a library's panic that the codec turns into a file's failure.
/// A panic in feedmill's own code is a crash, caught or not.
pub fn report_panics() {
    static REPORTED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    std::panic::set_hook(Box::new(|panic| {
        let location = panic.location().map(ToString::to_string).unwrap_or_default();
        if !location.contains("/registry/src/") && !location.starts_with("/rustc/") {
            eprintln!("{panic}");
            std::process::abort();
        }
        if REPORTED.lock().insert(location) {
            eprintln!("{panic}");
        }
    }));
}

/// Checks that a random region of `file` equals that part of the whole picture, and that decoding takes no more
/// memory than the header declares. Pictures of more than `max_pixels` are not decoded.
pub fn check(file: &[u8], max_pixels: usize) {
    // The choices follow from the contents, so that an input is an ordinary file.
    let mut draws = random::DrawKey::new(file.iter().map(|&byte| u64::from(byte)).sum()).generator();
    let alpha = if draws.unit() < 0.5 { Alpha::Drop } else { Alpha::Blend([255, 128, 0]) };
    let options = DecodeOptions {
        exif: true,
        allow_truncated: draws.unit() < 0.5,
        alpha,
        bands: [KeptBands::Colours, KeptBands::Rgba, KeptBands::All][draws.integer(0, 2) as usize],
        to_srgb: draws.unit() < 0.25,
    };
    let (header, allocated) = measured(|| Header::read(file, options));
    let allowed = HEADER_BYTES + if options.to_srgb { PROFILE_BYTES } else { 0 };
    assert!(allocated <= allowed, "reading the header took {allocated} bytes");
    let Some(header) = ok_or_bad_sample(header).filter(|header| header.size.area() <= HIGHEST_PIXEL_LIMIT)
    else {
        return;
    };
    let Size { height, width } = header.size;
    let mut span = |len: usize| {
        let start = draws.integer(0, len as i64 - 1);
        Span::new(start as usize, draws.integer(start + 1, len as i64) as usize)
    };
    let region = Region { x: span(width), y: span(height) };
    let all = Region::whole(header.size);
    // With a high `FUZZ_MAX_PIXELS`, single large files can be checked.
    let max_pixels =
        std::env::var("FUZZ_MAX_PIXELS").map_or(max_pixels, |most| most.parse().expect("a number"));
    let needs = header.needs(file.len(), all);
    if header.size.area() > max_pixels
        || needs.scratch + needs.library > MAX_DECODE_BYTES.min(512 * max_pixels)
    {
        return;
    }
    // The scratch differs, so that a pixel which depends on what was there before shows.
    let part = ok_or_bad_sample(decode(&header, file, region, 0x00));
    let whole = ok_or_bad_sample(decode(&header, file, all, 0xa5));
    if let (Some(part), Some(whole)) = (part, whole) {
        let words = header.pixel.words();
        for (y, row) in region.y.range().zip(part.chunks(region.x.len() * words)) {
            let expected = &whole[(y * width + region.x.start) * words..][..row.len()];
            assert!(row == expected, "row {y} of {region:?} differs");
        }
    }
}

/// The value, or `None` for an error of kind `Sample`. Any other kind would end the pipeline, and so panics here.
fn ok_or_bad_sample<T>(outcome: Result<T>) -> Option<T> {
    if let Err(failure) = &outcome {
        assert_eq!(failure.kind(), ErrorKind::Sample, "{failure}");
    }
    outcome.ok()
}

/// Decodes with exactly the scratch that `needs` promises, filled with `stale`. Taking more panics.
fn decode(header: &Header, file: &[u8], region: Region, stale: u8) -> Result<Vec<u32>> {
    let needs = header.needs(file.len(), region);
    let mut memory = vec![stale; needs.scratch + 64];
    let start = memory.as_ptr().align_offset(64);
    let words = header.pixel.words();
    let used_bits = if header.pixel == PixelType::Rgb8 { 0xff_ffff } else { u32::MAX };
    let mut pixels = Vec::with_capacity(region.size().area() * words);
    let width = region.x.len();
    let (outcome, allocated) = measured(|| {
        header.decode(file, region, &mut BumpAllocator(&mut memory[start..][..needs.scratch]), &mut |rows| {
            assert_eq!(
                (rows.first * width * words, rows.size.width),
                (pixels.len(), width),
                "rows come in order"
            );
            assert!(rows.pixels.len() >= (rows.size.area() + DecodedRows::slack(width)) * words);
            pixels.extend(rows.pixels[..rows.size.area() * words].iter().map(|word| word & used_bits));
        })
    });
    let slack = match (&outcome, Format::of(file)) {
        (Ok(()), _) => 0,
        (Err(_), Some(Format::WebP)) => UNTOUCHED_WEBP_BYTES,
        (Err(_), _) => MESSAGE_BYTES,
    };
    assert!(
        allocated <= needs.library + slack,
        "{allocated} bytes were allocated, and {} declared",
        needs.library
    );
    outcome?;
    assert_eq!(pixels.len(), region.size().area() * words, "every row comes");
    Ok(pixels)
}
