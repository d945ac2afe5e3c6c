//! Fuzzes the reader of WebDataset shards.
#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| feedmill::fuzzing::tar(file));
