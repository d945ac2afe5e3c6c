"""librdkafka's mock cluster on loopback, which the tests can break."""

import ctypes
import struct
from pathlib import Path

import confluent_kafka

from driver import WATCHDOG_SECONDS
from servers import HOST, Proxy

TOPIC, GROUP = "images", "mill"
# The numbers of Kafka's requests.
FETCH, OFFSET_COMMIT, HEARTBEAT, SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 1, 8, 12, 17, 18, 36


def _librdkafka():
    """The library that the wheel of confluent-kafka carries."""
    [path] = Path(confluent_kafka.__path__[0]).with_name("confluent_kafka.libs").glob("librdkafka-*")
    library = ctypes.CDLL(str(path))
    for name in ("conf_new", "new", "mock_cluster_new"):
        getattr(library, f"rd_kafka_{name}").restype = ctypes.c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    return library


class Topic:
    """A client for the tests' topic on any brokers."""

    def __init__(self, address, partitions):
        self.address, self.partitions, self.sent = address, partitions, 0
        self.settings = {"kind": "kafka", "url": f"kafka://{address}", "topic": TOPIC, "group": GROUP}
        # The partitions of a killed member are then soon free.
        self.settings["properties"] = {"session.timeout.ms": 2000, "heartbeat.interval.ms": 200}

    def publish(self, messages, **options):
        """Stores each pair of payload and headers, in the partitions by turns."""
        producer = confluent_kafka.Producer({"bootstrap.servers": self.address, "log_level": 0})
        errors = []
        for payload, headers in messages:
            partition = self.sent % self.partitions
            producer.produce(
                TOPIC,
                payload,
                headers=headers,
                partition=partition,
                on_delivery=lambda error, _: errors.append(error),
                **options,
            )
            self.sent += 1
        assert producer.flush(WATCHDOG_SECONDS) == 0
        assert not any(errors), errors

    def committed(self):
        """The group's offset in each partition."""
        consumer = confluent_kafka.Consumer(
            {"bootstrap.servers": self.address, "group.id": GROUP, "log_level": 0}
        )
        partitions = [confluent_kafka.TopicPartition(TOPIC, number) for number in range(self.partitions)]
        offsets = [max(0, found.offset) for found in consumer.committed(partitions, WATCHDOG_SECONDS)]
        consumer.close()
        return offsets


class Cluster(Topic):
    """Runs within a `with` block. Its brokers are numbered from 1."""

    def __init__(self, brokers=3, partitions=4):
        self.library, self.brokers = _librdkafka(), brokers
        config = ctypes.c_void_p(self.library.rd_kafka_conf_new())
        self.library.rd_kafka_conf_set(config, b"log_level", b"0", None, ctypes.c_size_t(0))
        self.client = ctypes.c_void_p(self.library.rd_kafka_new(0, config, None, ctypes.c_size_t(0)))
        self.cluster = ctypes.c_void_p(self.library.rd_kafka_mock_cluster_new(self.client, brokers))
        self.call("topic_create", TOPIC.encode(), partitions, brokers)
        self.call("group_initial_rebalance_delay_ms", 0)
        super().__init__(self.call("cluster_bootstraps").decode(), partitions)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.call("cluster_destroy")
        self.library.rd_kafka_destroy(self.client)

    def call(self, name, *arguments):
        return getattr(self.library, f"rd_kafka_mock_{name}")(self.cluster, *arguments)

    def refuse(self, request, errors):
        """Answers the next requests of one kind with these errors."""
        array = (ctypes.c_int * len(errors))(*errors)
        self.call("push_request_errors_array", request, ctypes.c_size_t(len(errors)), array)

    def go_away(self):
        self.call("broker_set_down", -1)

    def come_back(self):
        self.call("broker_set_up", -1)


class SecureFront(Proxy):
    """Puts TLS and a login by SASL PLAIN, which the mock lacks, before a cluster of one broker."""

    def __init__(self, cluster, context, user, password):
        super().__init__(int(cluster.address.rpartition(":")[2]))
        self.context, self.login = context, f"\0{user}\0{password}".encode()
        cluster.call("broker_set_host_port", 1, HOST.encode(), self.port)

    def relay(self, client, server):
        def read(stream):
            return stream.read(int.from_bytes(stream.read(4)))

        is_known = False
        with (
            self.context.wrap_socket(client, server_side=True) as secure,
            secure.makefile("rb") as requests,
            server.makefile("rb") as answers,
        ):
            while request := read(requests):
                kind, version, number = struct.unpack_from(">hh4s", request)
                if kind == SASL_HANDSHAKE:
                    answer = number + struct.pack(">hih5s", 0, 1, 5, b"PLAIN")
                elif kind == SASL_AUTHENTICATE:
                    is_known = request.endswith(self.login)
                    answer = number + struct.pack(">hh7si", 0 if is_known else 58, 7, b"refused", 0)
                elif is_known or kind == API_VERSIONS:
                    server.sendall(len(request).to_bytes(4) + request)
                    answer = read(answers)
                else:
                    return
                if kind == API_VERSIONS and answer[4:6] == bytes(2):
                    answer = self.with_sasl(answer, is_compact=version >= 3)
                secure.sendall(len(answer).to_bytes(4) + answer)

    @staticmethod
    def with_sasl(answer, is_compact):
        """Adds the two requests of a login to a list of the requests that a broker knows."""
        end = 7 if is_compact else 10
        count = (int.from_bytes(answer[6:end]) + 2).to_bytes(end - 6)
        added = [
            struct.pack(">hhh", *entry) + bytes(is_compact)
            for entry in [(SASL_HANDSHAKE, 0, 1), (SASL_AUTHENTICATE, 0, 0)]
        ]
        return answer[:6] + count + b"".join(added) + answer[end:]
