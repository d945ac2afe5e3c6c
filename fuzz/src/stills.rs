//! Fuzzes the parsers and decoders of PNG, WebP, BMP, GIF and TIFF.
#![no_main]

// The codec is private to the library, so its files are compiled into this crate.
#[allow(dead_code, unused_imports, reason = "the library uses the rest")]
#[path = "../../src"]
mod library {
    pub mod base {
        pub mod error;
        pub mod geometry;
        pub mod pixel;
        pub mod random;
        pub mod simd;
    }
    pub mod codec;
    pub mod runtime {
        pub mod budget;
        pub mod host;
    }
}

mod decoding;

use library::{base, codec, runtime};

/// Larger pictures take longer and reach no other code.
const MAX_PIXELS: usize = 1 << 17;

libfuzzer_sys::fuzz_target!(init: decoding::report_panics(), |file: &[u8]| {
    if !file.starts_with(&[0xff, 0xd8]) {
        decoding::check(file, MAX_PIXELS);
    }
});
