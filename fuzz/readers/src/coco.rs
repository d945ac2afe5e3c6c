//! Fuzzes the reader of COCO's annotations.
#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| feedmill::fuzzing::coco(file));
