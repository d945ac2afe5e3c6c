"""The `kafka` source, on librdkafka's mock cluster."""

import contextlib
import json
import ssl

import numpy as np
import pytest
from confluent_kafka import KafkaError

from brokers import FETCH, GROUP, HEARTBEAT, OFFSET_COMMIT, TOPIC, Cluster, SecureFront
from driver import feedmill, finish, started
from live import dead_letters, image
from pictures import noise
from routes import serving
from servers import HOST, certificates, wait_until
from stored import names_in, pixels, samples_in


@pytest.fixture
def cluster():
    with Cluster() as cluster:
        yield cluster


def describe(folder, cluster, settings=None, roll_after="20ms", **source):
    description = {"version": 1, "source": cluster.settings | source, "batch_size": 4, "device": "cpu"}
    description |= {
        "outputs": {"image": {"encode": "png"}},
        "sink": {"kind": "tar", "path": "out", "roll_after": roll_after},
    }
    path = folder / "pipeline.json"
    path.write_text(
        json.dumps({key: value for key, value in (description | (settings or {})).items() if value})
    )
    return path


def send(cluster, count):
    cluster.publish(
        [(image(), {"Feedmill-Key": str(number)}) for number in range(cluster.sent, cluster.sent + count)]
    )


def until_committed(cluster, *processes):
    def is_done():
        assert all(process.poll() is None for process in processes), [
            process.stderr.read() for process in processes if process.poll() is not None
        ]
        return sum(cluster.committed()) == cluster.sent

    wait_until(is_done, "the offsets")


def assert_all_stored(cluster, folder):
    assert names_in(folder / "out") == set(map(str, range(cluster.sent)))


def test_messages_become_samples_or_dead_letters_and_are_then_committed(cluster, tmp_path):
    cluster.publish([(image(1), {"Feedmill-Label": "dog", "txt": b"\xff"})], key="from/the/key.png")
    cluster.publish(
        [
            (image(2), {}),
            (b"none", {"Feedmill-Key": "bad", "empty": None}),
            (None, {"Feedmill-Key": "tombstone"}),
        ]
    )
    with started(
        "run", describe(tmp_path, cluster, classes=["cat", "dog"], fields=["txt"], properties={})
    ) as process:
        until_committed(cluster, process)
    keyed, unnamed = sorted(samples_in(tmp_path / "out"), key=lambda sample: sample["__key__"])
    assert keyed | {"png": 0} == {"__key__": "from/the/key", "png": 0, "cls": b"1", "txt": b"\xff"}
    assert unnamed["__key__"] == f"{TOPIC}:1:0"
    assert np.array_equal(pixels(unnamed["png"]), noise(16, 16, 2))
    letters = {
        letter["key"]: (letter["partition"], letter["offset"], letter["bytes"])
        for letter in dead_letters(tmp_path / "out/rejected")
    }
    assert letters == {"bad": (2, 0, b"none"), "tombstone": (3, 0, b"")}


def test_no_offset_is_committed_while_its_shard_is_open(cluster, tmp_path):
    send(cluster, 10)
    with serving(describe(tmp_path, cluster, roll_after="1h", properties={})) as served:
        wait_until(lambda: served.value("sink_pending_samples") == 10, "the samples")
        assert (sum(cluster.committed()), names_in(tmp_path / "out")) == (0, set())
        served.process.terminate()
        finish(served.process)
    assert sum(cluster.committed()) == 10
    assert_all_stored(cluster, tmp_path)


def test_a_bad_message_is_not_passed_without_its_dead_letter(cluster, tmp_path):
    assert (
        "dead_letter"
        in feedmill(
            "run", describe(tmp_path, cluster, {"sink": None, "outputs": {"image": {}}}), status=2
        ).stderr
    )
    cluster.partitions = 1
    with started("run", describe(tmp_path, cluster, {"dead_letter": "letters/bad"})) as process:
        send(cluster, 2)
        until_committed(cluster, process)
        (tmp_path / "letters").touch()
        cluster.publish([(b"none", {}), (image(), {})])
        assert "letters/bad" in finish(process, 1).stderr
    assert cluster.committed() == [2]


def test_members_come_and_go_with_open_shards_and_nothing_is_lost(cluster, tmp_path):
    path = describe(tmp_path, cluster, roll_after="1h")
    with contextlib.ExitStack() as stack:

        def join():
            """Starts a member, and sends until it has samples of its own."""
            member = stack.enter_context(serving(path))
            wait_until(lambda: send(cluster, 4) or member.value("sink_pending_samples"), "a rebalance")
            return member.process

        first, second = join(), join()
        # Some of its samples are from partitions that it no longer has.
        first.terminate()
        finish(first)
        third = join()
        second.kill()
        send(cluster, 8)
        third.kill()
    with started("run", describe(tmp_path, cluster)) as process:
        until_committed(cluster, process)
    assert_all_stored(cluster, tmp_path)


def test_faults_of_brokers_lose_nothing_and_show_in_ready(cluster, tmp_path):
    def move_leaders():
        for partition in range(cluster.partitions):
            cluster.call("partition_set_leader", TOPIC.encode(), partition, 2)
        cluster.call("coordinator_set", b"group", GROUP.encode(), 3)

    faults = [
        lambda: cluster.refuse(
            OFFSET_COMMIT,
            [KafkaError.REQUEST_TIMED_OUT, KafkaError.NOT_COORDINATOR, KafkaError._TRANSPORT] * 2,
        ),
        lambda: cluster.refuse(OFFSET_COMMIT, [KafkaError.REBALANCE_IN_PROGRESS]),
        lambda: cluster.refuse(FETCH, [KafkaError.NOT_LEADER_FOR_PARTITION, KafkaError._TRANSPORT]),
        lambda: cluster.refuse(HEARTBEAT, [KafkaError.UNKNOWN_MEMBER_ID]),
        move_leaders,
    ]
    with serving(describe(tmp_path, cluster)) as served:
        for fault in faults:
            fault()
            send(cluster, 8)
            until_committed(cluster, served.process)
        send(cluster, 50)
        cluster.go_away()
        wait_until(lambda: served.get("/ready")[0] == 503, "the outage to show")
        assert TOPIC in served.get("/ready")[1]
        cluster.come_back()
        wait_until(lambda: served.get("/ready")[0] == 200, "the outage to end")
        send(cluster, 8)
        until_committed(cluster, served.process)
    assert_all_stored(cluster, tmp_path)


def test_a_long_outage_ends_the_run(cluster, tmp_path):
    with started("run", describe(tmp_path, cluster, retry_for="5s")) as process:
        send(cluster, 4)
        until_committed(cluster, process)
        cluster.go_away()
        assert "source.retry_for" in finish(process, 1).stderr


def test_tls_and_a_login_are_checked_and_the_password_is_never_shown(tmp_path):
    ca, certificate, key = certificates(tmp_path)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=ca)
    context.load_cert_chain(certificate, key)
    context.verify_mode = ssl.CERT_REQUIRED
    with Cluster(brokers=1) as cluster:
        send(cluster, 4)
        with SecureFront(cluster, context, "me", "hunter2") as front:
            source = {"url": f"tls://{HOST}:{front.port}", "tls_cert": "leaf.pem", "tls_key": "leaf.key"}
            source |= {"sasl": "PLAIN", "user": "me", "password": "hunter2"}
            untrusted = feedmill("run", describe(tmp_path, cluster, **source), status=1).stderr
            source["tls_ca"] = "ca.pem"
            refused = feedmill(
                "run", describe(tmp_path, cluster, **source | {"password": "hunter3"}), status=1
            ).stderr
            with started(
                "run", describe(tmp_path, cluster, **source), env={"FEEDMILL_LOG": "debug"}
            ) as process:
                wait_until(lambda: len(names_in(tmp_path / "out")) == 4, "the samples")
                process.terminate()
                log = finish(process).stderr
    assert "source.tls_ca" in untrusted
    assert "source.password" in refused
    assert "hunter" not in untrusted + refused + log


@pytest.mark.parametrize(
    ("source", "status", "message"),
    [
        ({"topic": "other"}, 1, "no such topic"),
        ({"url": "kafka://me:hunter2@127.0.0.1"}, 2, "`user` and `password`"),
        ({"user": "me", "password": "hunter2"}, 2, "sasl"),
        ({"properties": {"enable.auto.commit": True}}, 2, "cannot set `enable.auto.commit`"),
        ({"properties": {"ssl.key.pasword": "hunter2"}}, 2, "`ssl.key.pasword`"),
    ],
)
def test_a_wrong_source_is_named_at_the_start(cluster, tmp_path, source, status, message):
    cluster.call("topic_set_error", b"other", KafkaError.UNKNOWN_TOPIC_OR_PART)
    result = feedmill("run", describe(tmp_path, cluster, **source), status=status)
    assert message in result.stderr
    assert "hunter2" not in result.stderr
