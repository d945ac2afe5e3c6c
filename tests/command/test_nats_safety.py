"""The `nats` source loses no message to a mistake in the pipeline file, or in a publisher."""

import json
import socketserver
import threading

import pytest

from driver import PIXELS, Batch, feedmill, finish
from jetstream import CONSUMER, STREAM, Server
from live import Output, dead_letters, image, run_documented_script
from servers import HOST, require


def nats(folder, url, settings=None, **source):
    source = {"kind": "nats", "url": url, "stream": STREAM, "consumer": CONSUMER} | source
    description = {"version": 1, "source": source, "batch_size": 4, "device": "cpu", "max_wait": "5ms"}
    path = folder / "pipeline.json"
    path.write_text(json.dumps(description | {"outputs": {"image": PIXELS}} | (settings or {})))
    return path


@pytest.fixture(autouse=True)
def _has_the_feature_and_no_credentials(tmp_path, monkeypatch):
    for name in ("URL", "USER", "PASSWORD", "TOKEN", "CREDS"):
        monkeypatch.delenv(f"NATS_{name}", raising=False)
    refusal = feedmill("check", nats(tmp_path, "malformed"), status=2).stderr
    require("--features nats" not in refusal, "a build with `nats`")


@pytest.fixture
def server(tmp_path):
    """Its stream is a work queue, which keeps no message that is acknowledged or terminated."""
    with Server(tmp_path) as server:
        yield server.add_stream(retention="workqueue")


@pytest.fixture
def output(tmp_path):
    return Output(tmp_path / "batches")


def test_the_message_that_ends_a_run_arrives_once_the_pipeline_is_mended(server, output, tmp_path):
    labels = {"a": "bird", "b": "cat", "c": "bird"}
    server.publish((image(), {"Feedmill-Key": key, "Feedmill-Label": name}) for key, name in labels.items())
    # No message comes again in time unless it is handed back.
    for _ in range(3):
        with output.running(nats(tmp_path, server.url, {"on_error": "fail"}, classes=["cat"], ack_wait="1h")):
            assert "is `bird`" in finish(output.process, 1).stderr
        assert server.stored() + len(output.keys) == 3
    with output.running(nats(tmp_path, server.url, {"on_error": "fail"}, classes=["cat", "bird"])):
        output.wait_for(*labels)
        output.stop()
    assert (output.labels, server.stored()) == ({"a": 1, "b": 0, "c": 1}, 0)


def test_rejected_messages_run_again_as_the_manual_shows(server, output, tmp_path):
    # Two differ in nothing but their labels.
    sent = [
        {"Feedmill-Key": "a", "Feedmill-Label": "bird", "Camera": "north"},
        {"Feedmill-Key": "a", "Feedmill-Label": "fish", "Camera": "north"},
        {"Nats-Msg-Id": "b", "Feedmill-Label": "bird"},
    ]
    server.publish(((image(), headers) for headers in sent), "images.door")
    with output.running(nats(tmp_path, server.url, {"on_error": "skip"}, classes=["cat"])):
        output.wait(lambda: server.stored() == 0)
        output.stop()
    notes = sorted(dead_letters(output.folder / "rejected"), key=lambda note: (note["key"], note["label"]))
    assert [(note["subject"], note["label"], note["headers"], note["bytes"]) for note in notes] == [
        ("images.door", each["Feedmill-Label"], {name: [value] for name, value in each.items()}, image())
        for each in sent
    ]

    (output.folder / "rejected").rename(tmp_path / "retry")
    run_documented_script("jetstream", tmp_path, NATS_URL=server.url)
    with output.running(nats(tmp_path, server.url, classes=["cat", "bird", "fish"])):
        output.wait(lambda: len(output.keys) == 3)
    labels = [label for batch in output.batches for label in batch.tensors["label"].tolist()]
    assert sorted(zip(output.keys, labels, strict=True)) == [("a", 1), ("a", 2), ("b", 1)]


def test_a_message_whose_dead_letter_cannot_be_written_stays(server, output, tmp_path):
    server.publish([(b"no image", None)])
    (tmp_path / "file").write_text("")
    with output.running(nats(tmp_path, server.url, {"dead_letter": "file/dead"})):
        assert "cannot record" in finish(output.process, 1).stderr
    assert server.stored() == 1


def test_the_last_delivery_of_an_unfinished_message_is_named(server, output, tmp_path):
    server.add_consumer(max_deliver=1)
    server.publish([(b"no image", None)])
    with output.running(nats(tmp_path, server.url, {"on_error": "fail"})):
        assert "message 1 is unfinished" in finish(output.process, 1).stderr
    assert server.stored() == 1


def test_replicas_may_share_a_checkpoint(server, tmp_path):
    path, state = nats(tmp_path, server.url, {"batch_size": 1}), ("--checkpoint", tmp_path / "state")
    one, other = Output(tmp_path / "one"), Output(tmp_path / "other")

    def keys():
        # A replica numbers its files from the checkpoint that it finds, which the other may have moved.
        return {key for file in tmp_path.glob("*/batch-*.safetensors") for key in Batch.read(file).keys}

    with one.running(path, *state), other.running(path, *state):
        server.publish([(image(), {"Feedmill-Key": str(number)}) for number in range(200)])
        one.wait(lambda: len(keys()) == 200)
        one.stop()
        other.stop()


def test_messages_with_malformed_headers_are_read_and_named(server, output, tmp_path):
    server.publish([(image(), {"Feedmill-Key": "before"})])
    server.publish_raw(image(), [b"Feedmill-Key: caf\xe9", b"Feedmill-Label: 7"])
    server.publish([(image(), {"Feedmill-Key": "between"})])
    server.publish_raw(image(), [b"Feedmill-Key: space", b"Taken By: me"])
    server.publish_raw(image(), [b"Feedmill-Key: elsewhere", b"Taken By: me"], "images.other")
    server.publish_raw(b"no image", [b"Feedmill-Key: bad", b"no colon"])
    server.publish([(image(), {"Feedmill-Key": "after"})])
    with output.running(nats(tmp_path, server.url, ack_wait="1s", retry_for="5s", subject="images.a")):
        output.wait(lambda: server.stored() == 1)
        log = output.stop().stderr
    # A message may come again while an earlier one is being fetched by its number.
    assert set(output.keys) == {"after", "before", "between", r"caf\xe9", "space"}
    assert output.labels[r"caf\xe9"] == 7
    assert [note["bytes"] for note in dead_letters(output.folder / "rejected")] == [b"no image"]
    for sequence, cause in [(2, "isn't valid utf-8"), (4, "invalid header name")]:
        line, *_ = [line for line in log.splitlines() if f"message {sequence} broke" in line]
        assert cause in line
        assert f"nats stream rmm {STREAM} {sequence}" in line


def test_a_malformed_message_that_cannot_be_fetched_is_named_in_the_error(output, tmp_path):
    user = '{user: a, password: a, permissions: {publish: {deny: "$JS.API.STREAM.MSG.GET.>"}}}'
    (tmp_path / "server.conf").write_text(f"authorization {{ users = [{user}] }}\nno_auth_user: a\n")
    with Server(tmp_path, "-c", tmp_path / "server.conf") as server:
        server.add_stream(retention="workqueue").publish_raw(image(), [b"Taken By: me"])
        with output.running(nats(tmp_path, server.url, ack_wait="1s", retry_for="1h")):
            error = finish(output.process, 1).stderr
        assert server.stored() == 1
    for part in ("at message 1", "space in its name", f"nats stream rmm {STREAM} 1"):
        assert part in error


class NewerServer(socketserver.StreamRequestHandler):
    """Answers each request as nats-server 2.10 describes a consumer with several filters."""

    def handle(self):
        config = {"ack_policy": "explicit", "deliver_policy": "all", "replay_policy": "instant"}
        config |= {"durable_name": CONSUMER, "ack_wait": 10**9, "filter_subjects": ["images.a", "images.b"]}
        info = {"stream_name": STREAM, "name": CONSUMER, "created": "2024-01-01T00:00:00Z", "config": config}
        info |= dict.fromkeys(["delivered", "ack_floor"], {"consumer_seq": 0, "stream_seq": 0})  # noqa: RUF024
        info |= dict.fromkeys(["num_ack_pending", "num_redelivered", "num_waiting", "num_pending"], 0)
        body, subscription = json.dumps(info).encode(), None
        self.wfile.write(b'INFO {"version":"2.10.0","headers":true,"max_payload":1048576,"proto":1}\r\n')
        for line in self.rfile:
            match line.split():
                case [b"PING"]:
                    self.wfile.write(b"PONG\r\n")
                case [b"SUB", _, number]:
                    subscription = number
                case [b"PUB", _, reply, _]:
                    self.wfile.write(b"MSG %s %s %d\r\n%s\r\n" % (reply, subscription, len(body), body))


def test_a_consumer_with_several_filters_is_accepted(tmp_path):
    with socketserver.ThreadingTCPServer((HOST, 0), NewerServer) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"nats://{HOST}:{server.server_address[1]}"
        try:
            feedmill("check", nats(tmp_path, url, subject="images.b"))
            error = feedmill("check", nats(tmp_path, url, subject="images.c"), status=1).stderr
        finally:
            server.shutdown()
    assert "has the filters `images.a`, `images.b`" in error


@pytest.mark.parametrize("key", ["credentials", "NATS_CREDS"])
@pytest.mark.parametrize("secret", ["SU" + "HUNTER2" * 8, "-----BEGIN NATS USER JWT-----\neyJHUNTER2\n"])
def test_a_secret_in_the_place_of_its_file_is_not_shown(server, tmp_path, key, secret):
    source, env = ({key: secret}, {}) if key == "credentials" else ({}, {key: secret})
    error = feedmill("check", nats(tmp_path, server.url, **source), status=1, env=env).stderr
    assert "HUNTER2" not in error
    assert "give that file's path" in error
