//! Cameras that a program adds and removes.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread::JoinHandle;
use std::time::Duration;

use feedmill::{ErrorKind, Pipeline, Source};

use crate::support::*;

/// Serves Motion JPEG to one client. The thread ends when that hangs up.
fn camera() -> (String, JoinHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let serve = move || {
        let (mut client, _) = listener.accept().unwrap();
        BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
        let mut jpeg = Vec::new();
        jpeg_encoder::Encoder::new(&mut jpeg, 90)
            .encode(&[99; 768], 16, 16, jpeg_encoder::ColorType::Rgb)
            .unwrap();
        let head = format!("--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n", jpeg.len());
        let part = [head.as_bytes(), &jpeg, b"\r\n"].concat();
        client
            .write_all(b"HTTP/1.1 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=frame\r\n\r\n")
            .unwrap();
        while client.write_all(&part).is_ok() {
            std::thread::sleep(Duration::from_millis(2));
        }
    };
    (url, std::thread::spawn(serve))
}

/// Takes rows until `key` has had ten, and gives each row's key, label and frame.
fn rows_until(pipeline: &mut Pipeline, key: &str) -> Vec<(String, i64, i64)> {
    let mut rows = Vec::<(String, _, _)>::new();
    while rows.iter().filter(|row| row.0 == key).count() < 10 {
        let batch = next(pipeline);
        rows.push((batch.keys()[0].to_string(), values(&batch, "label")[0], values(&batch, "frame")[0]));
    }
    rows
}

fn no_cameras(room: usize) -> Pipeline {
    start(plain(Source::stream([""; 0]).max_cameras(room), 1).set("source.timeout", "600s"))
}

#[test]
fn cameras_come_and_go_while_another_keeps_its_label_and_its_frames() {
    let mut pipeline = no_cameras(2);
    let handle = pipeline.handle();
    let [(door, door_server), (yard, _), (gate, _)] = [camera(), camera(), camera()];
    assert_eq!((handle.add_camera("door", &door), handle.add_camera("yard", &yard)), (Ok(0), Ok(1)));
    let mut rows = [rows_until(&mut pipeline, "door"), rows_until(&mut pipeline, "yard")].concat();

    handle.remove_camera("door").unwrap();
    until("the camera was disconnected", || door_server.is_finished());
    assert_eq!(handle.add_camera("gate", &gate), Ok(2));
    assert_eq!(handle.cameras().unwrap(), [("yard".into(), 1), ("gate".into(), 2)]);
    rows.extend([rows_until(&mut pipeline, "gate"), rows_until(&mut pipeline, "yard")].concat());

    for (label, key) in (0..).zip(["door", "yard", "gate"]) {
        let own = rows.iter().filter(|row| row.0 == key).map(|row| (row.1, row.2));
        assert!(own.zip(0..).all(|(row, frame)| row == (label, frame)), "{key}: {rows:?}");
    }
}

#[test]
fn a_refused_change_names_its_cause_and_changes_nothing() {
    let pipeline = no_cameras(2);
    let handle = pipeline.handle();
    let cause = |outcome: feedmill::Result<i64>| outcome.unwrap_err().message().to_owned();
    let (door, _) = camera();
    handle.add_camera("door", &door).unwrap();
    assert!(cause(handle.add_camera("door", &door)).contains("already"));
    let not_a_stream = cause(handle.add_camera("yard", "file:///hunter2"));
    assert!(not_a_stream.contains("`yard` is not the URL") && !not_a_stream.contains("hunter2"));
    assert_eq!(handle.remove_camera("yard").unwrap_err().kind(), ErrorKind::Usage);
    assert_eq!(handle.add_camera("yard", &camera().0), Ok(1));
    assert!(cause(handle.add_camera("gate", &door)).contains("room"));
    assert_eq!(handle.cameras().unwrap().len(), 2);

    wait(pipeline.shutdown()).unwrap();
    assert_eq!(handle.cameras().unwrap_err().kind(), ErrorKind::Usage);
    assert_eq!(start(plain(tiles(2), 1)).handle().cameras().unwrap_err().kind(), ErrorKind::Usage);
}
