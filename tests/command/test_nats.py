"""The `nats` source, with a real server."""

import contextlib
import json
import signal
import ssl

import pytest

from driver import PIXELS, feedmill, finish
from jetstream import CONSUMER, STREAM, Server
from live import KILLS, Output, image, kill_at_random
from pictures import encode, noise
from servers import HOST, certificates, require

NEVER = "1h"
SECRET = "hunter2+&/@"
ENCODED = "hunter2+&%2F%40"


def describe(folder, url, settings=None, **source):
    """On one line, so that every error that quotes the file comes upon the URL."""
    source = {"kind": "nats", "url": url, "stream": STREAM, "consumer": CONSUMER} | source
    description = {"version": 1, "source": {key: value for key, value in source.items() if value}}
    description |= {"batch_size": 4, "device": "cpu", "max_wait": "5ms", "on_error": "skip"}
    path = folder / "pipeline.json"
    path.write_text(json.dumps(description | {"outputs": {"image": PIXELS}} | (settings or {})))
    return path


def nats(server, settings=None, **source):
    return describe(server.folder, source.pop("url", server.url), settings, **source)


def send(server, numbers):
    keys = [str(number) for number in numbers]
    server.publish((image(), {"Feedmill-Key": key}) for key in keys)
    return keys


@pytest.fixture(scope="module", autouse=True)
def _has_the_feature(tmp_path_factory):
    path = describe(tmp_path_factory.mktemp("feature"), "malformed")
    require("--features nats" not in feedmill("check", path, status=2).stderr, "a build with `nats`")


@pytest.fixture(autouse=True)
def _no_credentials_of_the_user(monkeypatch):
    for name in ("URL", "USER", "PASSWORD", "TOKEN", "CREDS"):
        monkeypatch.delenv(f"NATS_{name}", raising=False)


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as server:
        yield server.add_stream()


@pytest.fixture
def output(tmp_path):
    return Output(tmp_path / "out")


def test_keys_and_labels_come_from_headers(server, output):
    headers = [
        {"Feedmill-Key": "../a", "Nats-Msg-Id": "unused", "Feedmill-Label": "dog"},
        {"Nats-Msg-Id": "b", "feedmill-label": "0"},
        None,
        {"Feedmill-Key": "bird", "Feedmill-Label": "bird"},
        {"Feedmill-Key": "two", "Feedmill-Label": "2"},
    ]
    server.publish([(image(), None)], "images.other")
    server.publish((image(), each) for each in headers)
    with output.running(nats(server, classes=["cat", "dog"], subject="images.a")):
        output.wait_for("two")
        output.stop()
    assert output.labels == {"../a": 1, "b": 0, "images.a:4": -1}
    assert list(output.failures) == ["bird", "two"]
    assert "`Feedmill-Label` is `bird`" in output.failures["bird"]
    assert server.is_done()
    assert server.consumer()["config"]["ack_policy"] == "explicit"


def test_the_dead_letter_of_a_bad_label_has_the_payload(server, output, tmp_path):
    server.publish([(image(), {"Feedmill-Key": "a", "Feedmill-Label": "bird"})])
    with output.running(nats(server, {"dead_letter": str(tmp_path / "dead")})):
        output.wait_for("a")
    assert "not a label" in output.failures["a"]
    assert [path.read_bytes() for path in tmp_path.glob("dead/*.bin")] == [image()]


@pytest.mark.parametrize(
    "line",
    [
        'password = "hunter2',
        'source={kind="nats",password="hunter2",qeue=3}',
        'Token = "hunter2',
        "A_SECRET=hunter2",
    ],
)
def test_a_line_that_may_hold_a_secret_is_not_quoted(tmp_path, line):
    (tmp_path / "a.toml").write_text(f"version = 1\nbatch_size = 1\n{line}\n[outputs.image]\n")
    stderr = feedmill("check", tmp_path / "a.toml", status=2).stderr
    assert "a.toml:3" in stderr
    assert "hunter2" not in stderr


def test_a_message_that_cannot_be_decoded_is_reported_once(server, output):
    server.publish([(b"no image", {"Feedmill-Key": "bad"}), (b"", {"Feedmill-Key": "empty"})])
    keys, path = send(server, range(3)), nats(server, ack_wait="1s")
    with output.running(path):
        output.wait_for(*keys)
        output.wait(server.is_done)
        output.stop()
    assert sum(len(batch.failures) for batch in output.batches) == 2


def test_only_written_batches_are_acknowledged_and_the_rest_are_handed_back(server, output):
    # No message comes again in time unless it is handed back.
    keys, path = send(server, range(8)), nats(server, {"max_wait": NEVER}, ack_wait=NEVER)
    with output.running(path, "--max-batches", 1):
        finish(output.process)
    assert output.keys == keys[:4]
    assert server.consumer()["ack_floor"]["stream_seq"] == 4
    with output.running(path):
        output.wait_for(*keys)
        output.stop()
    assert sorted(output.keys) == keys


def test_waiting_messages_are_kept_alive_and_a_stop_delivers_them(server, output):
    keys = send(server, range(3))
    with output.running(nats(server, {"max_wait": NEVER}, ack_wait="2s")):
        # Six rounds take longer than `ack_wait`.
        assert set(server.acks(3 * 6)) == {(sequence, "+WPI") for sequence in (1, 2, 3)}
        assert server.consumer()["delivered"]["consumer_seq"] == 3
        output.stop()
    assert output.keys == keys
    assert server.is_done()


def test_a_full_process_leaves_the_messages_to_others(server, output):
    # Two fill the inbox, and no batch leaves.
    large = encode(noise(256, 256), "BMP")
    server.publish((large, None) for _ in range(30))
    path = nats(server, {"batch_size": 16, "max_wait": NEVER}, queue_bytes="400KiB", ack_wait="1s")
    with output.running(path):
        alive = {sequence for sequence, _ in server.acks(24)}
        state = server.consumer()
    assert state["num_pending"] >= 30 - 10
    assert alive == set(range(1, state["num_ack_pending"] + 1))


def test_the_limits_of_a_consumer_on_requests_are_kept(server, output):
    server.add_consumer(max_batch=2, max_expires=200_000_000, max_bytes=100_000)
    keys = send(server, range(20))
    with output.running(nats(server)):
        output.wait_for(*keys)
        assert "waiting for" not in output.stop().stderr


@pytest.mark.parametrize(
    ("consumer", "source", "message"),
    [
        ({"max_ack_pending": 5}, {}, "has a `max_ack_pending` of 5, but"),
        ({"deliver_subject": "pushed"}, {}, "is a push consumer"),
        ({"ack_policy": "all"}, {}, "has the ack policy `all`"),
        ({"headers_only": True}, {}, "delivers only headers"),
        ({"filter_subject": "images.a"}, {"subject": "images.b"}, "has the filter `images.a`"),
        ({}, {"stream": "NONE"}, "there is no stream `NONE`"),
    ],
)
def test_a_consumer_that_does_not_fit_is_named_at_the_start(server, consumer, source, message):
    server.add_consumer(**consumer)
    assert message in feedmill("run", nats(server, **source), status=1).stderr


def test_a_check_creates_no_consumer(server):
    assert server.url in feedmill("check", nats(server)).stdout
    assert server.api(f"STREAM.INFO.{STREAM}")["state"]["consumer_count"] == 0


def test_a_server_without_jetstream_or_none_at_all_is_named(tmp_path):
    with Server(tmp_path, jetstream=False) as server:
        assert "needs JetStream" in feedmill("run", nats(server), status=1).stderr
    assert (
        f"cannot connect to the NATS server at {server.url}" in feedmill("run", nats(server), status=1).stderr
    )


@pytest.mark.parametrize("way", ["user in url", "token in url", "user in env", "token in env"])
def test_credentials_are_used_and_never_shown(tmp_path, output, way):
    is_user = "user" in way
    flags = ["--user", "me", "--pass", SECRET] if is_user else ["--auth", SECRET]
    login = {"user": "me", "password": SECRET} if is_user else {"token": SECRET}
    with Server(tmp_path, *flags, **login) as server:
        send(server.add_stream(), [0])

        def run(suffix, status):
            url, env = server.url, {"FEEDMILL_LOG": "trace"}
            if "url" in way:
                url = url.replace("//", f"//{'me:' * is_user}{ENCODED}{suffix}@")
            else:
                secret = SECRET + suffix
                env |= {"NATS_USER": "me", "NATS_PASSWORD": secret} if is_user else {"NATS_TOKEN": secret}
            flags = ("--max-batches", 1, "--checkpoint", tmp_path / "state", "--json")
            with output.running(nats(server, url=url), *flags, env=env):
                ran = finish(output.process, status)
            return ran.stdout + ran.stderr

        refused, accepted = run("wrong", 1), run("", 0)
    assert "refused the credentials" in refused
    assert output.keys == ["0"]
    assert "hunter2" not in refused + accepted + (tmp_path / "state").read_text()


@pytest.mark.parametrize(
    ("url", "source", "message"),
    [
        (f"nats://me:{ENCODED}@{HOST}:1", {"stream": "a.b"}, "`source.stream` must be a name"),
        (f"nats://me:{ENCODED}@{HOST}:1", {"strem": "a"}, "did you mean `stream`?"),
        (f"nats://me:{ENCODED}@{HOST}:1", {"tls_key": "a"}, "needs `tls_cert`"),
        (f"nats://me:{ENCODED}@{HOST}:1", {"password": SECRET}, "NATS_PASSWORD"),
        (f"nats://me:1/hunter2@{HOST}:1", {}, "is not the URL of a NATS server"),
        (f"me:hunter2@{HOST}:1", {}, "is not the URL of a NATS server"),
        (None, {}, "needs `url`"),
    ],
)
def test_errors_in_the_file_show_no_credentials(tmp_path, url, source, message):
    error = feedmill("check", describe(tmp_path, url, **source), status=2).stderr
    assert message in error
    assert "hunter2" not in error


def test_a_credentials_file_is_used_and_never_shown(tmp_path):
    # The pair that NATS's documentation gives as its example.
    seed = "SUACSSL3UAHUDXKFSNVUZRF5UHPMWZ6BFDTJ7M6USDXIEDNPPQYYYCU3VY"
    user = "UDXU4RCSJNZOIQHZNWXHXORDPRTGNJAHAHFRGZNEEJCPQTT2M7NLCNF4"
    (tmp_path / "server.conf").write_text(f"authorization {{ users = [{{ nkey: {user} }}] }}")
    with Server(tmp_path, "-c", tmp_path / "server.conf") as server:
        path = nats(server, credentials="user.creds")
        assert "cannot read the credentials" in feedmill("check", path, status=1).stderr
        for text, message in [("hunter2", "holds no NATS credentials"), (seed, "there is no stream")]:
            (tmp_path / "user.creds").write_text(text)
            error = feedmill("check", path, status=1, env={"FEEDMILL_LOG": "trace"}).stderr
            assert message in error
            assert text not in error


def test_tls_checks_both_sides(tmp_path, output):
    ca, certificate, key = certificates(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(ca)
    context.load_cert_chain(certificate, key)
    flags = ["--tlsverify", "--tlscert", certificate, "--tlskey", key, "--tlscacert", ca]
    with Server(tmp_path, *flags, tls=context) as server:
        send(server.add_stream(), [0])
        own = {"url": server.url.replace("nats:", "tls:"), "tls_cert": "leaf.pem", "tls_key": "leaf.key"}
        assert "certificate" in feedmill("run", nats(server, **own), status=1).stderr
        with output.running(nats(server, **own, tls_ca="ca.pem")):
            output.wait_for("0")


def test_a_long_outage_ends_the_run_and_loses_nothing(server, output):
    keys = send(server, range(3))
    with output.running(nats(server, {"max_wait": NEVER}, retry_for="200ms", ack_wait="1s")):
        server.acks(1)
        server.process.terminate()
        server.process.wait()
        assert "raise `source.retry_for`" in finish(output.process, 1).stderr
    server.start()
    with output.running(nats(server)):
        output.wait(server.is_done)
        output.stop()
    assert sorted(output.keys) == sorted(keys * 2)


def test_a_deleted_consumer_ends_the_run(server, output):
    keys = send(server, [0])
    with output.running(nats(server, retry_for="200ms")):
        output.wait_for(*keys)
        output.wait(server.is_done)
        server.api(f"CONSUMER.DELETE.{STREAM}.{CONSUMER}")
        assert f"the consumer `{CONSUMER}`" in finish(output.process, 1).stderr


def test_killed_runs_lose_no_message(server, output):
    path, keys = nats(server, ack_wait="1s"), []
    kill_at_random(output, path, lambda: keys.extend(send(server, range(len(keys), len(keys) + 24))))
    keys += send(server, ["last"])
    with output.running(path):
        output.wait_for(*keys)
        output.wait(server.is_done)
        output.stop()
    print(f"nats: {len(output.keys) - len(keys)} repeats of {len(keys)} messages after {KILLS} kills")


def test_three_processes_deliver_every_message_though_one_and_the_server_are_killed(server, tmp_path):
    path, outputs = nats(server, ack_wait="2s"), [Output(tmp_path / f"out-{number}") for number in range(3)]
    keys = []

    def delivered():
        return [key for output in outputs for key in output.keys]

    with contextlib.ExitStack() as stack:
        for output in outputs:
            stack.enter_context(output.running(path))
        while not all(output.keys for output in outputs):
            keys += send(server, range(len(keys), len(keys) + 30))
            sent = len(keys)
            outputs[0].wait(lambda sent=sent: len(delivered()) >= sent)
        # They rest while a backlog builds up, so that the kills come in the midst of it.
        for output in outputs:
            output.process.send_signal(signal.SIGSTOP)
        keys += send(server, range(len(keys), len(keys) + 2000))
        for output in outputs:
            output.process.send_signal(signal.SIGCONT)
        for victim, left in ((outputs[2].process, 1800), (server, 1400)):
            outputs[0].wait(lambda left=left: len(delivered()) >= len(keys) - left)
            victim.kill()
        server.start()
        keys += send(server, ["after the restart"])
        outputs[0].wait(lambda: set(delivered()) == set(keys))
        outputs[0].wait(server.is_done)
        for output in outputs[:2]:
            output.stop()
    print(f"three processes: {len(delivered()) - len(keys)} repeats of {len(keys)} messages")
