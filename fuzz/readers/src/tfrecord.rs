//! Fuzzes the reader of TFRecord files.
#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| feedmill::fuzzing::tfrecord(file));
