//! The pages that are generated from the code are current.

use std::process::Command;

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
