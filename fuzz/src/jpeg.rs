//! Fuzzes the JPEG parser and the CPU decoder.
#![no_main]

// The codec is private to the library, so its files are compiled into this crate.
#[allow(dead_code, unused_imports, reason = "the library uses the rest")]
#[path = "../../src"]
mod library {
    pub mod codec;
    pub mod error;
    pub mod geometry;
    pub mod random;
    pub mod simd;
    pub mod runtime {
        pub mod budget;
        pub mod host;
    }
}

use std::collections::BTreeSet;

use codec::{Header, Options};
use error::{ErrorKind, Result};
use geometry::{Pixel, Region, Rows, Size, Span};
use library::{codec, error, geometry, random, runtime, simd};
use parking_lot::Mutex;
use runtime::host::Carver;

/// Larger pictures take longer and reach no other code.
const MAX_PIXELS: usize = 1 << 17;

libfuzzer_sys::fuzz_target!(init: report_panics(), |file: &[u8]| {
    if file.starts_with(&[0xff, 0xd8]) {
        check(file);
    }
});

/// Replaces the fuzzer's hook, which aborts even on a panic that the codec turns into a file's failure.
/// One that nothing catches still unwinds into the fuzzer, and is a crash.
fn report_panics() {
    static PLACES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    std::panic::set_hook(Box::new(|panic| {
        if PLACES.lock().insert(panic.location().map(ToString::to_string).unwrap_or_default()) {
            eprintln!("{panic}");
        }
    }));
}

fn check(file: &[u8]) {
    // The choices follow from the contents, so that an input is an ordinary file.
    let mut draws = random::Key::new(file.iter().map(|&byte| u64::from(byte)).sum()).generator();
    let options = Options { exif: true, allow_truncated: draws.unit() < 0.5 };
    let Some(header) = verdict(Header::read(file, options)) else { return };
    let Size { height, width } = header.size;
    let mut span = |len: usize| {
        let start = draws.integer(0, len as i64 - 1);
        Span::new(start as usize, draws.integer(start + 1, len as i64) as usize)
    };
    let region = Region { x: span(width), y: span(height) };
    if header.size.area() > MAX_PIXELS {
        // The pipeline asks this before it refuses a picture for its size.
        assert!(header.needs(file.len(), region).scratch > 0);
        return;
    }
    // The scratch differs, so that a pixel which depends on what was there before shows.
    let part = verdict(decode(&header, file, region, 0x00));
    let whole =
        verdict(decode(&header, file, Region { x: Span::new(0, width), y: Span::new(0, height) }, 0xa5));
    if let (Some(part), Some(whole)) = (part, whole) {
        for (y, row) in region.y.range().zip(part.chunks(region.x.len())) {
            assert!(row == &whole[y * width..][region.x.range()], "row {y} of {region:?} differs");
        }
    }
}

/// Any other kind of error would end the pipeline.
fn verdict<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|failure| assert_eq!(failure.kind(), ErrorKind::Sample, "{failure}")).ok()
}

/// Decodes with exactly the scratch that `needs` promises, filled with `stale`. Taking more panics.
fn decode(header: &Header, file: &[u8], region: Region, stale: u8) -> Result<Vec<Pixel>> {
    let len = header.needs(file.len(), region).scratch;
    let mut memory = vec![stale; len + 64];
    let start = memory.as_ptr().align_offset(64);
    let (mut pixels, width) = (Vec::with_capacity(region.size().area()), region.x.len());
    header.decode(file, region, &mut Carver(&mut memory[start..][..len]), &mut |rows| {
        assert_eq!((rows.first * width, rows.size.width), (pixels.len(), width), "rows come in order");
        assert!(rows.pixels.len() >= rows.size.area() + Rows::slack(width));
        pixels.extend(rows.pixels[..rows.size.area()].iter().map(|pixel| pixel & 0xff_ffff));
    })?;
    assert_eq!(pixels.len(), region.size().area(), "every row comes");
    Ok(pixels)
}
