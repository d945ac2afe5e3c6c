//! Reads a shard from memory on the calling thread, for a fuzzer.

use std::sync::Arc;

use super::channel::StopFlag;
use super::memory::MemoryPlan;
use super::samples::{OpenPurpose, SampleReader};
use super::shard::{Shard, ShardLocation};
use super::storage::BlobStorage;
use super::{ReadContext, SampleLayout, ShardFormat};
use crate::base::format::DType;
use crate::data::field::NumberField;
use crate::source::datum::Selector;
use crate::source::side_fields::SideFields;

const MAX_BYTES: u64 = 1 << 20;
const ZSTD_WINDOW: u64 = 8 << 20;

/// Reads `data` as a tar, plain or compressed.
pub fn fuzz_tar(data: &[u8]) {
    let selector =
        |name: &str, field: Option<&str>| Selector { name: name.into(), field: field.map(Into::into) };
    read(data, ShardFormat::Tar, layout(&[], selector("cls", None), selector("json", Some("box.0"))));
}

/// Reads `data` as a TFRecord file, plain or compressed.
pub fn fuzz_tfrecord(data: &[u8]) {
    let selector = |name: &str| Selector { name: name.into(), field: None };
    let layout = layout(&["image/encoded", "image"], selector("image/class/label"), selector("box"));
    read(data, ShardFormat::TfRecord, layout.clone());
    // A fuzzer seldom finds the checksums, so `data` is also read as one record that has the right ones.
    let sum = |bytes: &[u8]| super::tfrecord::masked_crc(crc32c::crc32c(bytes));
    let len = (data.len() as u64).to_le_bytes();
    read(&[&len[..], &sum(&len), data, &sum(data)].concat(), ShardFormat::TfRecord, layout);
}

fn layout(image: &[&str], label: Selector, numbers: Selector) -> SampleLayout {
    let tensor = NumberField::new("box", Some(DType::I64)).with_width(2);
    SampleLayout {
        image: image.iter().map(|&name| name.into()).collect(),
        label: vec![label],
        label_offset: -1,
        classes: [("cat".into(), 0), ("dog".into(), 1)].into(),
        side: SideFields { tensors: vec![(tensor, numbers)], bytes: vec!["txt".into()] },
        ..SampleLayout::default()
    }
}

/// Reads `data` as a shard, and checks that a scan finds the same samples as a read.
fn read(data: &[u8], format: ShardFormat, layout: SampleLayout) {
    let plan =
        MemoryPlan { window: ZSTD_WINDOW, ..MemoryPlan::new(None, 1, false).expect("it has no limit") };
    let context =
        ReadContext { format, layout, max_bytes: MAX_BYTES, storage: Arc::new(BlobStorage::new(plan)) };
    let shard =
        Shard::new(ShardLocation::Memory(data.to_vec().into()), "shard".into(), Some(data.len() as u64));
    let outcome = |purpose, is_wanted| {
        let mut samples = SampleReader::open(&shard, &context, purpose, &StopFlag::default()).ok()?;
        while samples.next(is_wanted).ok()?.is_some() {}
        Some((samples.number, samples.digest, samples.resume_point.offset))
    };
    assert_eq!(outcome(OpenPurpose::Read(None), true), outcome(OpenPurpose::Scan, false));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tar_that_is_cut_anywhere_is_scanned_as_it_is_read() {
        let mut builder = tar::Builder::new(Vec::new());
        for name in ["a.0.cls", "a.0.png", "a.1.png", "b.depth.png", "b.jpg", "b.json", "c", "d.exr", "d.txt"]
        {
            let mut header = tar::Header::new_gnu();
            header.set_size(4);
            builder.append_data(&mut header, name, &b"\x89PNG"[..]).unwrap();
        }
        let whole = builder.into_inner().unwrap();
        for len in (0..=whole.len()).step_by(257) {
            fuzz_tar(&whole[..len]);
            fuzz_tfrecord(&whole[..len]);
        }
    }
}
