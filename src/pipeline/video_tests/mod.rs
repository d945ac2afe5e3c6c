//! Whole pipelines on a device with stand-ins for video decoders. The CPU path's frames are the reference.

mod engine;

use std::collections::BTreeMap;
use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Statistics, launch};
use crate::device::devices;
use crate::device::video::OpenVideoEngine;
use crate::spec::{Config, Spec};

const SOUND: OpenVideoEngine = engine::open::<{ usize::MAX }>;

const X264: &str = "-c:v libx264 -x264-params keyint=12:scenecut=0:b-adapt=0";
const X265: &str = "-c:v libx265 -x265-params log-level=none:keyint=12:scenecut=0:b-adapt=0";

/// Encodes 40 frames of a moving pattern into `folder`.
fn encode(folder: &Path, name: &str, options: &str) -> PathBuf {
    let input = "-v error -f lavfi -i testsrc2=size=64x48:rate=25 -frames:v 40 -threads 1 -pix_fmt yuv420p";
    let path = folder.join(name);
    let mut command = Command::new("ffmpeg");
    assert!(command.args(input.split(' ')).args(options.split(' ')).arg(&path).status().unwrap().success());
    path
}

fn folder_of(videos: &[(&str, String)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, options) in videos {
        encode(folder.path(), name, options);
    }
    folder
}

/// A clip's frame numbers and pixels.
type Row = (Vec<i64>, Vec<u8>);

/// Up to `rows` rows, and the statistics. Without `video` it runs on the CPU path.
fn run(mut description: Value, video: Option<OpenVideoEngine>, rows: usize) -> (Vec<Row>, Statistics) {
    let defaults = json!({"version": 1, "batch_size": 1, "prefetch": 4, "decode": "device", "outputs": {"image": {"dtype": "u8"}}});
    for (key, value) in defaults.as_object().unwrap() {
        description.as_object_mut().unwrap().entry(key).or_insert(value.clone());
    }
    let config = Config::new(&Spec::from_json(&description.to_string()).unwrap()).unwrap();
    let mut device = devices().remove(0);
    device.open_video = video;
    let device = video.map(|_| device);
    let mut pipeline = pollster::block_on(launch::launch(config, |_: &Config| Ok(device))).unwrap();
    let mut taken = Vec::new();
    for batch in (&mut pipeline).into_iter().take(rows) {
        let batch = batch.unwrap();
        let frames = batch.tensor("frame").unwrap().as_slice().unwrap().to_vec();
        taken.push((frames, batch.tensor("image").unwrap().as_slice().unwrap().to_vec()));
    }
    (taken, pipeline.statistics())
}

/// Checks that these decoders give the rows of the CPU path. Gives the rows that they decoded, and the reasons for the others.
#[track_caller]
fn compare(
    description: &dyn Fn() -> Value,
    video: OpenVideoEngine,
    rows: usize,
) -> (u64, BTreeMap<&'static str, u64>) {
    let (expected, _) = run(description(), None, rows);
    let (actual, statistics) = run(description(), Some(video), rows);
    let numbers = |rows: &[Row]| Vec::from_iter(rows.iter().map(|row| row.0.clone()));
    assert_eq!(numbers(&actual), numbers(&expected));
    let differing = Vec::from_iter((0..actual.len()).filter(|&row| actual[row] != expected[row]));
    assert!(differing.is_empty(), "rows {differing:?} differ for {}", description());
    assert!(statistics.decoded.device + statistics.decoded.cpu >= actual.len() as u64);
    (statistics.decoded.device, statistics.cpu_reasons)
}

fn clips(folder: &TempDir, mut keys: Value) -> Value {
    keys["kind"] = json!("video");
    keys["path"] = json!(folder.path());
    json!({"source": keys})
}

fn ordinary_videos() -> TempDir {
    folder_of(&[
        ("h264.mp4", X264.into()),
        ("h264-open.mkv", format!("{X264}:open-gop=1")),
        ("h264-open.ts", format!("{X264}:open-gop=1")),
        ("hevc.mp4", format!("{X265}:open-gop=0")),
        ("hevc-open-10-bit.mkv", format!("{X265} -pix_fmt yuv420p10le")),
        ("vp9.webm", "-c:v libvpx-vp9 -g 12 -cpu-used 8".into()),
    ])
}

#[test]
fn every_clip_is_decoded_on_the_device_with_the_bytes_of_the_cpu_path() {
    let folder = ordinary_videos();
    for keys in [
        json!({"sequence_length": 4}),
        json!({"sequence_length": 5, "step": 2}),
        json!({"shuffle": true}),
        json!({"sequence_length": 3, "stride": 7, "step": 4, "shuffle": true}),
        json!({"sequence_length": 6, "fps": 40}),
        json!({"sequence_length": 48, "clips": 1}),
    ] {
        let (_, reasons) = compare(&|| clips(&folder, keys.clone()), SOUND, usize::MAX);
        assert_eq!(reasons, BTreeMap::new(), "{keys}");
    }
}

#[test]
fn a_decoder_that_keeps_failing_loses_no_clip() {
    let folder = ordinary_videos();
    for shuffle in [false, true] {
        let description = || clips(&folder, json!({"sequence_length": 4, "step": 3, "shuffle": shuffle}));
        let (on_device, reasons) = compare(&description, engine::open::<37>, usize::MAX);
        assert!(on_device > 0);
        assert_eq!(Vec::from_iter(reasons.into_keys()), ["decoder fault"]);
    }
}

#[test]
fn what_the_decoders_cannot_give_is_counted_with_its_reason() {
    let folder = folder_of(&[
        ("mpeg4.mp4", "-c:v mpeg4".into()),
        ("444.mp4", format!("{X264} -pix_fmt yuv444p")),
        ("av1.mp4", "-c:v libaom-av1 -cpu-used 8".into()),
        ("h264-10-bit.mp4", format!("{X264} -pix_fmt yuv420p10le")),
        ("interlaced.mp4", format!("{X264}:tff=1")),
        ("hdr.mp4", format!("{X264}:transfer=smpte2084:colorprim=bt2020:colormatrix=bt2020nc")),
        ("wide.mp4", format!("{X264} -vf setsar=2")),
        ("odd.webm", "-c:v libvpx-vp9 -cpu-used 8 -vf scale=63:48,setsar=1".into()),
    ]);
    let (_, reasons) =
        compare(&|| clips(&folder, json!({"sequence_length": 2, "clips": 1})), SOUND, usize::MAX);
    let expected = [
        ("HDR", 1),
        ("interlaced", 1),
        ("pixels not square", 1),
        ("unsupported codec", 2),
        ("unsupported pixel format", 2),
        ("unsupported size", 1),
    ];
    assert_eq!(reasons, expected.into());
}

#[test]
fn frames_that_only_the_host_can_convert_are_brought_back() {
    let folder = folder_of(&[("8.mp4", X264.into()), ("10.mp4", format!("{X265} -pix_fmt yuv420p10le"))]);
    let description = || {
        let mut description = clips(&folder, json!({"sequence_length": 2, "clips": 2}));
        description["outputs"] = json!({"image": {"dtype": "u8", "channels": "rgba"}});
        description
    };
    assert_eq!(compare(&description, SOUND, usize::MAX).0, 4);
}

#[test]
fn auto_gives_the_cores_what_the_decoders_have_no_time_for() {
    let folder = ordinary_videos();
    let description = || {
        let mut description = clips(&folder, json!({"sequence_length": 8, "clips": 6, "shuffle": true}));
        description["decode"] = json!("auto");
        description
    };
    let (on_device, reasons) = compare(&description, SOUND, usize::MAX);
    assert!(
        on_device >= 2 && reasons.keys().all(|&reason| reason == "idle cores"),
        "{on_device} {reasons:?}"
    );
}

/// A source whose one camera sends these bytes once, and hangs up.
fn camera(bytes: &[u8], mut keys: Value) -> Value {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    keys["kind"] = json!("stream");
    keys["url"] = json!(format!("tcp://{}", listener.local_addr().unwrap()));
    let bytes = bytes.to_vec();
    std::thread::spawn(move || listener.accept().unwrap().0.write_all(&bytes));
    json!({"source": keys})
}

fn camera_streams() -> Vec<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    let codings = [format!("{X264}:bframes=0"), X264.into(), format!("{X264}:open-gop=1"), X265.into()];
    let read = |(number, options): (usize, &String)| {
        std::fs::read(encode(folder.path(), &format!("{number}.ts"), options)).unwrap()
    };
    codings.iter().enumerate().map(read).collect()
}

#[test]
fn a_camera_goes_over_to_the_device_after_its_first_frame() {
    for bytes in camera_streams() {
        for (keys, rows) in
            [(json!({}), 40), (json!({"fps": 5}), 8), (json!({"sequence_length": 4, "step": 3}), 13)]
        {
            let (_, reasons) = compare(&|| camera(&bytes, keys.clone()), SOUND, rows);
            assert_eq!(reasons, [("start of a stream", 1)].into(), "{keys}");
        }
    }
}

#[test]
fn cameras_that_connect_in_turn_each_have_the_whole_of_retry_for() {
    let folder = tempfile::tempdir().unwrap();
    let bytes = std::fs::read(encode(folder.path(), "0.ts", X264)).unwrap();
    // The only one that answers has its turn after `retry_for`. The others hang up.
    let broken = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut urls = vec![json!(format!("tcp://{}", broken.local_addr().unwrap())); 30];
    std::thread::spawn(move || broken.incoming().for_each(drop));
    let mut description = camera(&bytes, json!({"retry_for": "2s"}));
    urls.push(description["source"]["url"].take());
    description["source"]["url"] =
        Value::from_iter(urls.into_iter().enumerate().map(|(n, url)| (n.to_string(), url)));
    assert_eq!(run(description, Some(SOUND), 40).0.len(), 40);
}

#[test]
fn a_camera_loses_no_frame_wherever_its_decoder_fails() {
    let faulty: [OpenVideoEngine; 7] = [
        engine::open::<1>,
        engine::open::<2>,
        engine::open::<9>,
        engine::open::<10>,
        engine::open::<11>,
        engine::open::<35>,
        engine::open::<39>,
    ];
    for bytes in camera_streams() {
        for open in faulty {
            let (_, reasons) = compare(&|| camera(&bytes, json!({})), open, 40);
            assert!(reasons.contains_key("decoder fault"), "{reasons:?}");
        }
    }
}

#[test]
fn a_camera_that_changes_its_size_or_colours_loses_no_frame() {
    let folder = tempfile::tempdir().unwrap();
    let part = |name, options: &str| {
        std::fs::read(encode(folder.path(), name, &format!("{X264}{options}"))).unwrap()
    };
    let first = part("first.ts", "");
    for second in [
        part("small.ts", " -s 32x24 -output_ts_offset 2"),
        part("709.ts", ":colormatrix=bt709 -output_ts_offset 2"),
    ] {
        let bytes = [&first[..], &second].concat();
        let (on_device, reasons) = compare(&|| camera(&bytes, json!({})), SOUND, 60);
        assert!(on_device > 30 && reasons.len() == 2, "{on_device} {reasons:?}");
    }
}

#[test]
fn a_camera_that_is_refreshed_gradually_stays_on_the_cpu_and_loses_no_frame() {
    let folder = tempfile::tempdir().unwrap();
    let options = format!("{X264}:intra-refresh=1:bframes=0");
    let bytes = std::fs::read(encode(folder.path(), "gradual.ts", &options)).unwrap();
    let (_, reasons) = compare(&|| camera(&bytes, json!({})), engine::open::<70>, 40);
    assert!(reasons.contains_key("no clean keyframe"), "{reasons:?}");
}

#[test]
fn the_cpu_takes_over_a_camera_whose_keyframes_are_too_far_apart() {
    let folder = tempfile::tempdir().unwrap();
    let options = format!("{X264}:keyint=infinite:bframes=0 -frames:v 1100");
    let bytes = std::fs::read(encode(folder.path(), "long.ts", &options)).unwrap();
    let (_, reasons) = compare(&|| camera(&bytes, json!({"step": 150})), SOUND, 8);
    assert_eq!(reasons, [("rare keyframes", 1), ("start of a stream", 1)].into());
}

#[test]
fn a_camera_has_the_same_rows_where_its_frames_are_kept_for_the_cpu() {
    let bytes = camera_streams().remove(1);
    let description = || {
        let mut description = camera(&bytes, json!({}));
        description["on_device_fault"] = json!("cpu");
        description["outputs"] = json!({"image": {"dtype": "u8", "channels": "rgba"}});
        description
    };
    assert_eq!(compare(&description, SOUND, 40).0, 39);
}
