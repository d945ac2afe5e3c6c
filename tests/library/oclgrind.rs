//! The kernels on oclgrind, a simulated device that reports every access out of bounds and every race.
#![cfg(all(target_os = "linux", feature = "cli"))]

use std::io::Write;
use std::path::Path;
use std::process::Command;

use crate::support::*;

const RUNTIME: &str = "/usr/lib/oclgrind/liboclgrind-rt.so";

#[allow(clippy::explicit_write, reason = "unlike `eprintln!`, it shows although the test passes")]
fn is_missing() -> bool {
    let is_missing = !Path::new(RUNTIME).exists();
    if is_missing {
        writeln!(std::io::stderr(), "SKIPPED: needs oclgrind, and {RUNTIME} is missing").unwrap();
    }
    is_missing
}

/// The statistics and the first batch of the folder's `pipeline.toml`, which must run without a report.
fn run(folder: &Path, wrapper: &[&str], device: &str) -> (serde_json::Value, Vec<u8>) {
    // The watchdog ends a kernel that hangs.
    let mut command = Command::new("timeout");
    command.args(["--signal=KILL", "600"]).args(wrapper).arg(env!("CARGO_BIN_EXE_feedmill"));
    command.args(["run", "pipeline.toml", "--json", "--device", device, "--out", device]);
    // The library opens OpenCL by name, so it would pass by the one that oclgrind preloads.
    command.env("OPENCL_DYLIB_PATH", RUNTIME).env("FEEDMILL_CACHE_DIR", folder.join("cache"));
    let output = command.env("FEEDMILL_LOG", "off").current_dir(folder).output().unwrap();
    let reports = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && reports.is_empty(), "{}: {reports:.6000}", output.status);
    let batch = std::fs::read(folder.join(device).join("batch-000000.safetensors")).unwrap();
    (serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap(), batch)
}

#[test]
fn mutants_cause_no_stray_access_or_race_in_the_kernels() {
    if is_missing() {
        return;
    }
    let (folder, mutants) = (folder(&[]), mutants([56, 72], 52));
    // At 16 items a group, a group reads 2 KB.
    assert!(mutants.iter().any(|file| file.len() > 5000));
    let progressive =
        SAMPLINGS.map(|sampling| Jpeg { sampling, progressive: true, ..Jpeg::new([56, 72]) }.of_noise(1));
    for (at, file) in progressive.iter().chain(&mutants).enumerate() {
        write(&folder.path().join(format!("in/{at:02}.jpg")), file);
    }
    let pipeline = r#"
        version = 1
        batch_size = 57
        on_error = "skip"
        decode = "device"
        source = { kind = "folder", path = "in" }
        ops = [{ op = "random_crop", size = [5, 7], pad_if_needed = true }]
        outputs.image = { dtype = "u8" }
    "#;
    write(&folder.path().join("pipeline.toml"), pipeline);
    let (_, expected) = run(folder.path(), &[], "cpu");
    for group in ["16", "256"] {
        let (statistics, batch) =
            run(folder.path(), &["oclgrind", "--data-races", "--max-wgsize", group], "opencl:0");
        assert!(statistics["device"].as_str().unwrap().contains("Oclgrind"), "{statistics}");
        assert!(statistics["decoded"]["device"].as_u64() > Some(15), "{statistics}");
        assert!(statistics["failed"].as_u64() > Some(10), "{statistics}");
        assert_same(&batch, &expected, group);
    }
}

#[test]
fn no_operator_causes_a_stray_access_or_race_on_windows_or_tiny_images() {
    if is_missing() {
        return;
    }
    let folder = folder(&[]);
    for (at, size) in [[1, 1], [2, 3], [1, 17], [19, 1], [21, 26]].into_iter().enumerate() {
        write(&folder.path().join(format!("in/{at}.png")), png(at, size));
    }
    // These need boxes, masks, clips, a Rust program or larger images, and have no kernel to themselves.
    let left_out = [
        "random_iou_crop",
        "mask_crop",
        "custom",
        "crop",
        "random_crop",
        "rearrange",
        "reverse_frames",
        "shuffle_frames",
    ];
    let mut pipeline = r#"
        version = 1
        batch_size = 5
        source = { kind = "folder", path = "in" }
        [[ops]]
        op = "resize"
        id = "even"
        size = [6, 9]
        [[ops]]
        op = "horizontal_flip"
        id = "mirrored"
        p = 1
        from = "input"
    "#
    .to_owned();
    for operator in feedmill::operators().iter().filter(|operator| !left_out.contains(&operator.name)) {
        let (name, example) = (operator.name, operator.example);
        let from = match name {
            "blend" => "",
            _ if operator.group == "Several images" => "from = 'even'",
            _ => "from = 'input'",
        };
        // Reflection needs an image that is larger than the padding.
        let example = if name == "pad" { "padding = [3, 2], padding_mode = 'edge'" } else { example };
        let example: toml::Table = toml::from_str(&format!("example = {{ {example} }}")).unwrap();
        let parameters = example["example"].as_table().unwrap().iter();
        let parameters: String = parameters.map(|(key, value)| format!("{key} = {value}\n")).collect();
        // Only the window that the crop takes is computed. Outputs stay on the device, since the scheduler's thread
        // frees pinned buffers, and oclgrind can crash where two threads free buffers at once.
        pipeline += &format!(
            "[[ops]]\nop = '{name}'\n{from}\n{parameters}\
             [[ops]]\nop = 'random_crop'\nid = '{name}'\nsize = [4, 5]\npad_if_needed = true\n\
             [outputs.{name}]\nfrom = '{name}'\ndtype = 'u8'\nmemory = 'device'\n"
        );
    }
    write(&folder.path().join("pipeline.toml"), pipeline);
    let (statistics, _) = run(folder.path(), &["oclgrind", "--data-races", "--max-wgsize", "32"], "opencl:0");
    assert!(statistics["device"].as_str().unwrap().contains("Oclgrind"), "{statistics}");
    for kernel in [
        "resample",
        "warp",
        "point_ops",
        "convolve",
        "compose",
        "measure",
        "custom",
        "distort",
        "clahe_tables",
        "jpeg_blocks",
    ] {
        assert!(statistics["device_times"]["kernels"].get(kernel).is_some(), "{kernel}: {statistics}");
    }
}

#[test]
#[cfg(feature = "video")]
fn converting_and_rearranging_frames_causes_no_stray_access() {
    if is_missing() {
        return;
    }
    let folder = folder(&[]);
    for (format, samples, bytes) in
        [("420jpeg", 11 * 7 + 2 * 6 * 4, 1), ("444", 3 * 11 * 7, 1), ("420p10", 11 * 7 + 2 * 6 * 4, 2)]
    {
        let mut file = format!("YUV4MPEG2 W11 H7 F25:1 C{format}\n").into_bytes();
        for frame in 0..3 {
            file.extend(b"FRAME\n");
            file.extend(
                (0..samples).flat_map(|at| [noise(frame * samples + at) as u8, 2].into_iter().take(bytes)),
            );
        }
        write(&folder.path().join(format!("in/{format}.y4m")), file);
    }
    let pipeline = r#"
        version = 1
        batch_size = 4
        last_batch = "pad"
        source = { kind = "video", path = "in", sequence_length = 3 }
        ops = [{ op = "random_crop", size = [5, 7], per = "frame" }, { op = "rearrange", order = [2, 0, 2, 1] }]
        outputs.image = { dtype = "u8", layout = "ncthw" }
        outputs.whole = { dtype = "u8", from = "input" }
    "#;
    write(&folder.path().join("pipeline.toml"), pipeline);
    let (statistics, batch) = run(folder.path(), &["oclgrind", "--data-races"], "opencl:0");
    assert!(statistics["device_times"]["kernels"].get("frame").is_some(), "{statistics}");
    assert!(batch == run(folder.path(), &[], "cpu").1);
}
