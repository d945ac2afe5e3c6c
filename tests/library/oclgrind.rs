//! The kernels on oclgrind, a simulated device that reports every access out of bounds and every race.
#![cfg(all(target_os = "linux", feature = "cli"))]

use std::io::Write;
use std::process::Command;

use crate::support::*;

const RUNTIME: &str = "/usr/lib/oclgrind/liboclgrind-rt.so";

#[test]
fn mutants_cause_no_stray_access_or_race_in_the_kernels() {
    if !std::path::Path::new(RUNTIME).exists() {
        // Unlike `eprintln!`, this shows although the test passes.
        return writeln!(std::io::stderr(), "SKIPPED: needs oclgrind, and {RUNTIME} is missing").unwrap();
    }
    let (folder, mutants) = (folder(&[]), mutants([56, 72], 52));
    // At 16 items a group, a group reads 2 KB.
    assert!(mutants.iter().any(|file| file.len() > 5000));
    for (at, file) in mutants.iter().enumerate() {
        write(&folder.path().join(format!("in/{at:02}.jpg")), file);
    }
    let pipeline = r#"
        version = 1
        batch_size = 52
        on_error = "skip"
        decode = "device"
        source = { kind = "folder", path = "in" }
        ops = [{ op = "random_crop", size = [5, 7], pad_if_needed = true }]
        outputs.image = { dtype = "u8" }
    "#;
    write(&folder.path().join("pipeline.toml"), pipeline);
    let run = |wrapper: &[&str], device: &str| {
        // The watchdog ends a kernel that hangs.
        let mut command = Command::new("timeout");
        command.args(["--signal=KILL", "600"]).args(wrapper).arg(env!("CARGO_BIN_EXE_feedmill"));
        command.args(["run", "pipeline.toml", "--json", "--device", device, "--out", device]);
        // The library opens OpenCL by name, so it would pass by the one that oclgrind preloads.
        command.env("OPENCL_DYLIB_PATH", RUNTIME).env("FEEDMILL_CACHE_DIR", folder.path().join("cache"));
        let output = command.env("FEEDMILL_LOG", "off").current_dir(folder.path()).output().unwrap();
        let reports = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && reports.is_empty(), "{}: {reports:.6000}", output.status);
        let batch = std::fs::read(folder.path().join(device).join("batch-000000.safetensors")).unwrap();
        (serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap(), batch)
    };
    let (_, expected) = run(&[], "cpu");
    for group in ["16", "256"] {
        let (statistics, batch) = run(&["oclgrind", "--data-races", "--max-wgsize", group], "opencl:0");
        assert!(statistics["device"].as_str().unwrap().contains("Oclgrind"), "{statistics}");
        assert!(statistics["decoded"]["device"].as_u64() > Some(10), "{statistics}");
        assert!(statistics["failed"].as_u64() > Some(10), "{statistics}");
        assert_same(&batch, &expected, group);
    }
}
