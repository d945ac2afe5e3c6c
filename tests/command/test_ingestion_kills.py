"""From each live source into shards on S3, kills and outages at random moments lose nothing.

`FEEDMILL_TEST_KILLS=100` sets the number of faults for each source.
"""

import contextlib
import json
import random
import time

import numpy as np
import pytest

from brokers import Cluster
from driver import started
from jetstream import CONSUMER, STREAM, Server
from live import KILLS, dead_letters, image
from pictures import noise
from servers import Proxy, wait_until
from stored import pixels, shard_samples


def payload(number):
    return b"no image %d" % number if number % 10 == 9 else image(number)


def messages(numbers):
    return [(payload(number), {"Feedmill-Key": f"{number}.png"}) for number in numbers]


def open_source(kind, folder, stack):
    """A source's settings, and functions that add samples to it, take it away and bring it back."""
    if kind == "nats":
        server = stack.enter_context(Server(folder)).add_stream(retention="workqueue")
        settings = {"kind": kind, "url": server.url, "stream": STREAM, "consumer": CONSUMER, "ack_wait": "1s"}
        return settings, lambda numbers: server.publish(messages(numbers)), server.kill, server.start
    if kind == "kafka":
        cluster = stack.enter_context(Cluster())
        return (
            cluster.settings,
            lambda numbers: cluster.publish(messages(numbers)),
            cluster.go_away,
            cluster.come_back,
        )

    def add(numbers):
        for number in numbers:
            (folder / "part").write_bytes(payload(number))
            (folder / "part").rename(folder / f"in/{number}.png")

    (folder / "in").mkdir()
    settings = {"kind": kind, "path": "in", "after": "delete", "settle": "10ms", "rescan": "100ms"}
    return (
        settings,
        add,
        lambda: (folder / "in").rename(folder / "away"),
        lambda: (folder / "away").rename(folder / "in"),
    )


class Bucket:
    """The samples that have arrived in a sink on S3, each of which is checked."""

    def __init__(self, s3, prefix, copy):
        self.s3, self.prefix, self.copy = s3, prefix, copy
        self.read, self.numbers = set(), set()

    def update(self):
        for path in set(self.s3.download(self.prefix, self.copy).glob("*.tar")) - self.read:
            for sample in shard_samples(path):
                number = int(sample["__key__"].split("~")[0])
                assert np.array_equal(pixels(sample["png"]), noise(16, 16, number))
                self.numbers.add(number)
            self.read.add(path)
        # A note may have come between the listing of its file and its own.
        with contextlib.suppress(FileNotFoundError):
            for letter in dead_letters(self.copy / "rejected"):
                if letter["file"] is not None:
                    number = int(letter["key"].removesuffix(".png"))
                    assert (number % 10, letter["bytes"]) == (9, payload(number))
                    self.numbers.add(number)
        return self.numbers


@pytest.mark.parametrize("kind", ["watch", "nats", "kafka"])
def test_kills_and_outages_lose_nothing(writable_s3, tmp_path, kind):
    draws = random.Random(kind)
    bucket = Bucket(writable_s3, f"out/{kind}", tmp_path / "copy")
    with contextlib.ExitStack() as stack:
        source, add, go_away, come_back = open_source(kind, tmp_path, stack)
        proxy = stack.enter_context(Proxy(writable_s3.ports["s3.port"]))
        env = writable_s3.env_through(proxy)
        sink = {"kind": "tar", "path": f"s3://{bucket.prefix}", "roll_bytes": "8KiB", "roll_after": "50ms"}
        description = {"version": 1, "device": "cpu", "batch_size": 3, "source": source, "sink": sink}
        (tmp_path / "pipeline.json").write_text(
            json.dumps(description | {"outputs": {"image": {"encode": "png"}}})
        )
        log = stack.enter_context((tmp_path / "log").open("w"))

        def start():
            return stack.enter_context(started("run", tmp_path / "pipeline.json", env=env, stderr=log))

        def until_stored(is_enough):
            def is_done():
                assert process.poll() is None, (tmp_path / "log").read_text()
                return is_enough(bucket.update())

            wait_until(is_done, "the samples")

        process, sent = start(), 0
        for fault in range(1, KILLS + 1):
            # The fault comes while samples are under way.
            add(range(sent, sent + 30))
            until_stored(lambda numbers, first=sent: max(numbers, default=-1) >= first)
            add(range(sent + 30, sent + 40))
            sent += 40
            time.sleep(draws.uniform(0, 0.03))
            outage = draws.choice(["none", "none", "sink", "source"])
            if fault % 25 == 0:
                writable_s3.kill()
                writable_s3.start()
            elif outage == "source":
                go_away()
            proxy.is_down = outage == "sink"
            time.sleep(draws.uniform(0, 0.3) * (outage != "none"))
            if is_killed := outage == "none" or draws.random() < 0.5:
                process.kill()
                process.wait()
            proxy.is_down = False
            if fault % 25 and outage == "source":
                come_back()
            if is_killed:
                process = start()
        until_stored(lambda numbers: numbers == set(range(sent)))
