//! Fuzzes the reader of lists. The file's length chooses the keys that it is read with.
#![no_main]

use std::sync::LazyLock;

use feedmill::{DeviceChoice, ErrorKind, Format, Source, Spec};
use tempfile::TempDir;

/// A folder with a few of the files that the seeds name, since the reader tells separators by which paths exist.
static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a.jpg", "b c.png", "d"] {
        std::fs::write(folder.path().join(name), "").unwrap();
    }
    folder
});

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let path = FOLDER.path().join("list.csv");
    std::fs::write(&path, file).unwrap();
    let list = Source::list(path);
    let list = match file.len() % 4 {
        0 => list,
        1 => list.with("label", false).tensor("pair", ["2", "3"]),
        2 => list.classes(["cat", "dog"]).with("tensors.id.from", "id").with("tensors.id.dtype", "i64"),
        _ => list.with("label", "fold").with("label_offset", -1),
    };
    let spec = Spec::new(list, 2).device(DeviceChoice::Cpu).threads(1).output("image", Format::default());
    if let Err(error) = spec.check() {
        assert!(matches!(error.kind(), ErrorKind::Spec | ErrorKind::Source), "{error:?}");
    }
});
