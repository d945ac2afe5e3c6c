//! The manual agrees with the code.

use std::path::Path;
use std::process::Command;

use feedmill::Spec;

#[test]
fn the_operator_reference_is_what_the_command_prints() {
    let output = Command::new(env!("CARGO_BIN_EXE_feedmill")).args(["ops", "--markdown"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(
        printed.lines().eq(include_str!("../docs/operators.md").lines()),
        "docs/operators.md is stale: run `cargo run -- ops --markdown > docs/operators.md`"
    );
}

#[test]
fn the_pipeline_files_in_the_manual_are_accepted() {
    let pages = [
        "pipeline-file",
        "sources",
        "labels",
        "fields",
        "shapes",
        "detection-sets",
        "own-operators",
        "archives",
        "operation",
        "parquet",
        "sinks",
        "kafka",
        "remote",
        "live-sources",
        "video",
        "cameras",
    ];
    // The last seven show sources and sinks that a build may lack.
    let has_all = cfg!(all(
        feature = "remote",
        feature = "nats",
        feature = "kafka",
        feature = "parquet",
        feature = "video"
    ));
    let pages = &pages[..pages.len() - if has_all { 0 } else { 7 }];
    for page in pages.iter().map(|page| format!("docs/{page}.md")).chain(["README.md".into()]) {
        let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(&page)).unwrap();
        let files: Vec<_> = text.split("```").filter_map(|block| block.strip_prefix("toml")).collect();
        assert!(!files.is_empty(), "{page} shows no pipeline file");
        for file in files {
            assert_eq!(Spec::from_toml(file).err(), None, "in {page}");
        }
    }
}
