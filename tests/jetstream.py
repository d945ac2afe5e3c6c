"""A real NATS server on loopback, and a client for it that blocks."""

import asyncio
import contextlib
import json
import os
import shutil
import socket
import subprocess

import nats

from driver import WATCHDOG_SECONDS
from servers import HOST, free_ports, require, wait_until

SERVER = shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")
STREAM, CONSUMER = "IMAGES", "mill"


class Server:
    """Runs within a `with` block, with its store in `folder`. `login` is for the tests' own client."""

    def __init__(self, folder, *flags, jetstream=True, **login):
        require(SERVER, "nats-server")
        self.folder, self.login, [self.port] = folder, login, free_ports(1)
        self.flags = [*flags, *(["-js", "-sd", folder / "store"] if jetstream else [])]
        self.url = f"nats://{HOST}:{self.port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        log = self.folder / "server.log"
        with log.open("w") as file:
            command = [SERVER, "-a", HOST, "-p", str(self.port), *self.flags]
            self.process = subprocess.Popen(command, stdout=file, stderr=file)
        wait_until(lambda: "Server is ready" in log.read_text() or self.process.poll() is not None, "NATS")
        assert self.process.poll() is None, log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def call(self, work):
        async def connected():
            client = await nats.connect(self.url, allow_reconnect=False, **self.login)
            try:
                return await asyncio.wait_for(work(client), WATCHDOG_SECONDS)
            finally:
                with contextlib.suppress(OSError):
                    await client.close()

        return asyncio.run(connected())

    def api(self, subject, body=None):
        request = json.dumps(body).encode() if body else b""
        reply = self.call(lambda client: client.request(f"$JS.API.{subject}", request, WATCHDOG_SECONDS))
        answer = json.loads(reply.data)
        assert "error" not in answer, answer
        return answer

    def add_stream(self, **config):
        self.api(f"STREAM.CREATE.{STREAM}", {"name": STREAM, "subjects": ["images.>"]} | config)
        return self

    def add_consumer(self, **config):
        config = {"durable_name": CONSUMER, "ack_policy": "explicit"} | config
        self.api(f"CONSUMER.DURABLE.CREATE.{STREAM}.{CONSUMER}", {"stream_name": STREAM, "config": config})

    def consumer(self):
        return self.api(f"CONSUMER.INFO.{STREAM}.{CONSUMER}")

    def stored(self):
        """The number of messages in the stream."""
        return self.api(f"STREAM.INFO.{STREAM}")["state"]["messages"]

    def is_done(self):
        state = self.consumer()
        return state["num_pending"] == state["num_ack_pending"] == 0

    def publish(self, messages, subject="images.a"):
        """Stores each pair of payload and headers."""

        async def work(client):
            for payload, headers in messages:
                await client.jetstream().publish(subject, payload, WATCHDOG_SECONDS, headers=headers)

        self.call(work)

    def publish_raw(self, payload, header_lines, subject="images.a"):
        """Stores a message with headers that no client library would send."""
        block = b"".join(line + b"\r\n" for line in [b"NATS/1.0", *header_lines, b""])
        options = json.dumps({"headers": True, "verbose": False})
        head = f"CONNECT {options}\r\nSUB ack 1\r\nHPUB {subject} ack {len(block)} {len(block + payload)}\r\n"
        with socket.create_connection((HOST, self.port), WATCHDOG_SECONDS) as connection:
            connection.sendall(head.encode() + block + payload + b"\r\n")
            assert any(b'"seq"' in line for line in connection.makefile("rb"))

    def acks(self, count):
        """The next `count` acks of any kind, as the message's sequence number and the ack's text."""

        async def work(client):
            subscription = await client.subscribe("$JS.ACK.>")
            acks = [await subscription.next_msg(None) for _ in range(count)]
            return [(int(ack.subject.split(".")[-4]), ack.data.decode()) for ack in acks]

        return self.call(work)
