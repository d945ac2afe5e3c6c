//! What a program's acknowledgements, and their absence, do to the samples of `watch` and `nats`.

use std::path::Path;

use feedmill::{Batch, Pipeline, Spec};
use serde_json::{Value, json};

fn spec(source: Value) -> Spec {
    let tree = json!({
        "version": 1, "batch_size": 2, "device": "cpu", "on_error": "skip", "max_wait": "1h",
        "source": source, "outputs": { "image": {} },
    });
    Spec::from_json(&tree.to_string()).unwrap()
}

fn watch(folder: &Path, after: &str) -> Spec {
    spec(json!({ "kind": "watch", "path": folder, "after": after, "settle": "10ms" }))
}

fn add_pictures(folder: &Path, names: &[&str]) {
    for name in names {
        image::RgbImage::new(4, 4).save(folder.join(name)).unwrap();
    }
}

fn next(pipeline: &mut Pipeline) -> Batch {
    pipeline.iter().next().unwrap().unwrap()
}

#[test]
fn a_checkpoint_holds_only_the_files_that_are_acknowledged() {
    let folder = tempfile::tempdir().unwrap();
    add_pictures(folder.path(), &["0.png", "1.png", "2.png", "3.png", "4.png", "5.png"]);
    let mut pipeline = Pipeline::start_blocking(watch(folder.path(), "keep")).unwrap();
    let in_hand = [next(&mut pipeline), next(&mut pipeline), next(&mut pipeline)];
    in_hand[1].acknowledge_blocking().unwrap();
    let checkpoint = pipeline.checkpoint();

    add_pictures(folder.path(), &["6.png", "7.png", "8.png", "9.png"]);
    let mut resumed = Pipeline::start_blocking(watch(folder.path(), "keep").resume(checkpoint)).unwrap();
    for keys in [["0.png", "1.png"], ["4.png", "5.png"]] {
        assert_eq!(next(&mut resumed).keys(), keys);
    }
}

#[test]
fn a_failed_file_without_a_dead_letter_stays_and_comes_after_a_restart() {
    for after in ["keep", "delete"] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("0.png"), "this is no image").unwrap();
        add_pictures(folder.path(), &["1.png"]);
        let mut pipeline = Pipeline::start_blocking(watch(folder.path(), after)).unwrap();
        next(&mut pipeline).acknowledge_blocking().unwrap();
        let checkpoint = pipeline.checkpoint();
        pipeline.shutdown_blocking().unwrap();

        add_pictures(folder.path(), &["2.png", "3.png"]);
        let mut resumed = Pipeline::start_blocking(watch(folder.path(), after).resume(checkpoint)).unwrap();
        let batch = next(&mut resumed);
        assert_eq!((batch.failures().len(), batch.keys()), (1, vec!["2.png"]), "{after}");
    }
}

#[test]
fn a_batch_that_outlives_its_pipeline_does_not_keep_the_next_one_waiting() {
    let folder = tempfile::tempdir().unwrap();
    add_pictures(folder.path(), &["0.png", "1.png"]);
    let mut first = Pipeline::start_blocking(watch(folder.path(), "delete")).unwrap();
    let in_hand = next(&mut first);
    let mut second = Pipeline::start_blocking(watch(folder.path(), "delete")).unwrap();
    first.shutdown_blocking().unwrap();
    assert_eq!(next(&mut second).keys(), in_hand.keys());
}

#[cfg(feature = "nats")]
mod nats {
    use std::io::{BufRead, BufReader};
    use std::process::{Child, Command, Stdio};

    use async_nats::jetstream::stream::{Config, RetentionPolicy};
    use futures::StreamExt;

    use super::*;

    struct Server(Child);

    impl Drop for Server {
        fn drop(&mut self) {
            _ = self.0.kill();
            _ = self.0.wait();
        }
    }

    /// A server on a free port of this machine, with its URL.
    fn start_server(store: &Path) -> (Server, String) {
        let mut command = Command::new("nats-server");
        command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
        command.args(["-a", "127.0.0.1", "-p", "-1", "-js", "-sd"]).arg(store).stderr(Stdio::piped());
        let mut server = Server(command.spawn().expect("this test needs nats-server"));
        let mut log = BufReader::new(server.0.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
        let url =
            log.find_map(|line| Some(format!("nats://{}", line.split_once("client connections on ")?.1)));
        assert!(log.any(|line| line.contains("Server is ready")));
        (server, url.unwrap())
    }

    #[tokio::test]
    async fn a_failed_message_without_a_dead_letter_is_handed_back_for_an_hour() {
        let store = tempfile::tempdir().unwrap();
        let (_server, url) = start_server(store.path());
        let client = async_nats::connect(&url).await.unwrap();
        let mut acks = client.subscribe("$JS.ACK.>").await.unwrap();
        let context = async_nats::jetstream::new(client);
        let config =
            Config { name: "IMAGES".into(), retention: RetentionPolicy::WorkQueue, ..Config::default() };
        let mut stream = context.create_stream(config).await.unwrap();
        for _ in 0..2 {
            context.publish("IMAGES", "no image".into()).await.unwrap().await.unwrap();
        }

        let source =
            json!({ "kind": "nats", "url": url, "stream": "IMAGES", "consumer": "a", "ack_wait": "1h" });
        let mut pipeline = Pipeline::start(spec(source)).await.unwrap();
        pipeline.try_next().await.unwrap().unwrap().acknowledge().await.unwrap();
        for _ in 0..2 {
            assert_eq!(acks.next().await.unwrap().payload, r#"-NAK {"delay":3600000000000}"#);
        }
        assert_eq!(stream.info().await.unwrap().state.messages, 2);
    }
}
