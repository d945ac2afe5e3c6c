//! Fuzzes the parsers and decoders of all formats but JPEG. `FUZZ_FORMAT=avif` keeps it to one, named as in messages.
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

use std::sync::LazyLock;

use codec::Format;
use library::{base, codec, runtime};

/// Larger pictures take longer and reach no other code.
const MAX_PIXELS: usize = 1 << 17;

static CHOSEN: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("FUZZ_FORMAT").ok());

libfuzzer_sys::fuzz_target!(init: decoding::report_panics(), |file: &[u8]| {
    let format = Format::of(file);
    let is_chosen = |chosen: &str| format.is_some_and(|format| format.name().eq_ignore_ascii_case(chosen));
    if format != Some(Format::Jpeg) && CHOSEN.as_deref().is_none_or(is_chosen) {
        decoding::check(file, MAX_PIXELS);
    }
});
