"""`watch` and `nats` lose no sample, whatever goes wrong and in whatever order.

A seed decides the faults and their order, and the machine's timing decides what each of them interrupts.
`FEEDMILL_TEST_SEEDS=0-299` runs that range of seeds, each on one of the four sources and one of the sinks.
"""

import base64
import contextlib
import itertools
import json
import os
import random
import re
import resource
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from driver import PIXELS, WATCHDOG_SECONDS, finish, started
from jetstream import CONSUMER, STREAM, Server
from pictures import encode, noise
from servers import wait_until
from stored import stored_rows

FIRST_SEED, LAST_SEED = map(int, os.environ.get("FEEDMILL_TEST_SEEDS", "0-7").split("-"))
SOURCES = ["keep", "move", "delete", "nats"]
# Each with the pattern of its files. Without a sink, each batch is a file.
SINKS = {None: "batch-*", "tar": "shard-*", "safetensors": "shard-*", "images": "*/*.png"}
CLASSES = ["cat", "dog"]
STEPS = 25

# What a pipeline file may say in place of the right settings.
MISTAKES = [
    {"classes": ["cat"]},
    {"classes": ["cat"], "on_error": "fail"},
    {"on_error": "fail"},
    {"on_error": "replace", "classes": ["cat"]},
    {"limits": {"max_pixels": 100}},
    {"limits": {"max_bytes": 100}},
    {"batch_sise": 4},
]


@dataclass
class Sample:
    number: int
    label: int
    data: bytes
    # None where the data is no image.
    pixels: np.ndarray | None

    @property
    def key(self):
        return f"{CLASSES[self.label]}/{self.number}.png"


class WatchedFolder:
    def __init__(self, root, after):
        self.root, self.folder = root, root / "in"
        self.settings = {"kind": "watch", "path": "in", "after": after, "settle": "10ms", "rescan": "100ms"}
        if after == "move":
            self.settings["move_to"] = "done"
        for name in CLASSES:
            (self.folder / name).mkdir(parents=True)

    def add(self, samples):
        for sample in samples:
            (self.folder / ".part").write_bytes(sample.data)
            (self.folder / ".part").rename(self.folder / sample.key)

    def go_away(self):
        self.folder.rename(self.root / "away")

    def come_back(self):
        (self.root / "away").rename(self.folder)

    def assert_holds(self, sample):
        # A killed run may have set it aside under a hidden name.
        assert sample.data in [path.read_bytes() for path in self.folder.glob("*/*")], f"{sample.key} is lost"

    def assert_letter_is_whole(self, letter, sample):
        assert letter["label"] in (sample.label, CLASSES[sample.label]), letter

    def assert_keeps_originals(self, samples):
        if self.settings["after"] != "delete":
            originals = {
                path.read_bytes() for name in ("in", "done") for path in self.root.glob(f"{name}/*/*")
            }
            assert not [sample.key for sample in samples if sample.data not in originals]


class WorkQueue:
    """A stream that removes each message once it is acknowledged or terminated."""

    def __init__(self, server):
        self.server = server
        self.settings = {"kind": "nats", "url": server.url, "stream": STREAM, "consumer": CONSUMER}
        self.settings["ack_wait"] = "300ms"
        server.api(
            f"STREAM.CREATE.{STREAM}", {"name": STREAM, "subjects": ["images.>"], "retention": "workqueue"}
        )

    def headers(self, sample):
        return {
            "Feedmill-Key": sample.key,
            "Feedmill-Label": CLASSES[sample.label],
            "Origin": str(sample.number),
        }

    def add(self, samples):
        self.server.publish((sample.data, self.headers(sample)) for sample in samples)

    def go_away(self):
        self.server.kill()

    def come_back(self):
        self.server.start()

    def assert_holds(self, sample):
        message = self.server.api(f"STREAM.MSG.GET.{STREAM}", {"seq": sample.number + 1})["message"]
        assert base64.b64decode(message["data"]) == sample.data

    def assert_letter_is_whole(self, letter, sample):
        assert letter["headers"] == {name: [value] for name, value in self.headers(sample).items()}
        assert letter["subject"] == "images.a"

    def assert_keeps_originals(self, samples):
        pass


def has_begun(process):
    """Whether it has ended, or has come to handle signals."""
    if process.poll() is not None:
        return True
    caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(caught[1], 16) >> (signal.SIGTERM - 1) & 1


class Schedule:
    """One source, the processes that read it, and the faults that can befall them."""

    def __init__(self, root, source, sink, seed, stack):
        self.sink = sink
        self.root, self.source, self.random, self.stack = root, source, random.Random(seed), stack
        self.samples, self.processes, self.rows = {}, [], {}
        self.is_away = self.has_been_wrong = False
        self.has_checkpoint = self.random.random() < 0.3
        self.describe({})

    def describe(self, mistake, patience=("0s", "1h")):
        settings = {"version": 1, "device": "cpu", "batch_size": self.random.randint(1, 5), "max_wait": "5ms"}
        settings |= {"outputs": {"image": PIXELS}} | mistake
        if self.sink:
            settings["sink"] = {"kind": self.sink, "retry_for": self.random.choice(patience)}
            if self.sink != "images":
                settings["sink"] |= {"roll_bytes": self.random.choice([1, 5000, 10**6]), "roll_after": "50ms"}
            if self.sink != "safetensors":
                settings["outputs"] = {"image": {"encode": "png"}}
        classes, retry_for = settings.pop("classes", CLASSES), self.random.choice(patience)
        settings["source"] = self.source.settings | {"classes": classes, "retry_for": retry_for}
        (self.root / "new.json").write_text(json.dumps(settings))
        (self.root / "new.json").rename(self.root / "pipeline.json")

    def reap(self):
        for process in [process for process in self.processes if process.poll() is not None]:
            self.processes.remove(process)
            # SIGTERM ends a process that has not yet come to set its handler, and a second one aborts any.
            result = finish(
                process, (0, 1, 2, -signal.SIGKILL, -signal.SIGTERM, -signal.SIGHUP, 128 + signal.SIGTERM)
            )
            print(f"process {process.pid} ended with {result.returncode}:\n{result.stderr}")

    def outputs(self, folders="out-*"):
        return [
            path for path in self.root.glob(f"{folders}/{SINKS[self.sink]}") if path.parent.name != "rejected"
        ]

    def written(self):
        return [*self.outputs(), *self.root.glob("out-*/rejected/*.json")]

    def add_samples(self):
        if self.is_away:
            return
        new = []
        for number in range(len(self.samples), len(self.samples) + self.random.randint(1, 10)):
            picture = noise(16, self.random.choice([16, 16, 16, 20]), number)
            sample = Sample(number, self.random.randrange(2), encode(picture, "PNG"), np.asarray(picture))
            if self.random.random() < 0.15:
                sample.data, sample.pixels = b"no image, number %d" % number, None
            new.append(sample)
        self.samples |= {sample.key: sample for sample in new}
        self.source.add(new)

    def start(self):
        """A second process shares the first one's folder and checkpoint, or has its own."""
        name = self.random.choice("aab")
        flags = ["--checkpoint", self.root / f"state-{name}"] if self.has_checkpoint else []
        call = started("run", self.root / "pipeline.json", "--out", self.root / f"out-{name}", *flags)
        self.processes.append(self.stack.enter_context(call))
        # On a busy machine, most faults would otherwise meet a process that has done nothing yet.
        if self.random.random() < 0.9:
            wait_until(lambda: has_begun(self.processes[-1]), "the process")

    def start_a_second(self):
        if len(self.processes) < 2:
            self.start()

    def kill(self):
        process = self.random.choice(self.processes)
        process.kill()
        process.wait()

    def stop(self):
        self.random.choice(self.processes).terminate()

    def deploy_a_mistake(self):
        self.has_been_wrong = True
        self.describe(self.random.choice(MISTAKES))
        self.kill()

    def deploy_the_mended_file(self):
        self.describe({})
        self.stop()

    def reload(self):
        mistake = self.random.choice([{}, {}, self.random.choice(MISTAKES)])
        self.has_been_wrong |= bool(mistake)
        self.describe(mistake)
        self.random.choice(self.processes).send_signal(signal.SIGHUP)

    def fill_the_disk(self):
        """Each size cuts off other files: the count, a dead letter, the checkpoint or a batch."""
        room = self.random.choice([0, 10, 100, 300, 800, 1500, 3000])
        limits = room, resource.getrlimit(resource.RLIMIT_FSIZE)[1]
        with contextlib.suppress(ProcessLookupError):
            resource.prlimit(self.random.choice(self.processes).pid, resource.RLIMIT_FSIZE, limits)
        self.add_samples()

    def begin_or_end_an_outage(self):
        self.source.come_back() if self.is_away else self.source.go_away()
        self.is_away = not self.is_away

    def move_the_batches_away(self):
        for path in self.outputs():
            target = self.root / f"moved-{path.relative_to(self.root)}"
            # A picture has its sample's name, also when that comes again.
            assert self.sink == "images" or not target.exists(), f"{target} would be overwritten"
            target.parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)

    def let_time_pass(self):
        """Mostly until a process writes, so that the next fault comes in the middle of its work."""
        before, end = len(self.written()), time.monotonic() + self.random.choice([0, 0.02, 0.2, 0.2])
        while time.monotonic() < end and len(self.written()) == before:
            time.sleep(0.002)
        time.sleep(self.random.uniform(0, 0.003))

    def step(self):
        self.reap()
        if not self.processes:
            self.start()
        self.let_time_pass()
        weights = {
            self.add_samples: 8,
            self.kill: 4,
            self.stop: 1,
            self.start_a_second: 2,
            self.deploy_a_mistake: 2,
            self.deploy_the_mended_file: 2,
            self.reload: 2,
            self.fill_the_disk: 2,
            self.begin_or_end_an_outage: 8 if self.is_away else 2,
            self.move_the_batches_away: 1,
        }
        [fault] = self.random.choices(list(weights), list(weights.values()))
        print(fault.__name__)
        fault()

    def end_all_faults(self):
        for process in self.processes:
            process.kill()
            process.wait()
        self.reap()
        if self.is_away:
            self.begin_or_end_an_outage()
        self.describe({}, patience=["1h"])

    def unaccounted(self):
        """Checks every row and dead letter, and gives the samples that are neither."""
        left = dict(self.samples)
        for path in self.outputs("*out-*"):
            if path not in self.rows:
                self.rows[path] = stored_rows(path)
        for key, pixels, label in itertools.chain(*self.rows.values()):
            assert np.array_equal(pixels, self.samples[key].pixels), key
            assert label in (None, self.samples[key].label), key
            left.pop(key, None)
        for path in self.root.glob("out-*/rejected/[!.]*.json"):
            letter = json.loads(path.read_text())
            sample = self.samples[letter["key"]]
            # A file that had gone when its turn came has no bytes to keep, and must come again.
            if letter["file"] is not None:
                assert sample.pixels is None or self.has_been_wrong, letter
                assert path.with_name(letter["file"]).read_bytes() == sample.data, letter
                self.source.assert_letter_is_whole(letter, sample)
                left.pop(sample.key, None)
        return left

    def work_off_the_rest(self):
        self.start()
        [process], deadline = self.processes, time.monotonic() + WATCHDOG_SECONDS
        while left := self.unaccounted():
            assert process.poll() is None, process.communicate()
            assert time.monotonic() < deadline, f"{list(left)} never came"
            time.sleep(0.05)


@pytest.mark.parametrize(
    ("seed", "kind", "sink"),
    [
        (seed, SOURCES[seed % 4], list(SINKS)[(seed + seed // 4) % 4])
        for seed in range(FIRST_SEED, LAST_SEED + 1)
    ],
)
def test_each_sample_becomes_a_row_or_a_whole_dead_letter_or_stays_in_its_source(tmp_path, seed, kind, sink):
    with contextlib.ExitStack() as stack:
        source = (
            WorkQueue(stack.enter_context(Server(tmp_path)))
            if kind == "nats"
            else WatchedFolder(tmp_path, kind)
        )
        schedule = Schedule(tmp_path, source, sink, seed, stack)
        schedule.add_samples()
        for _ in range(STEPS):
            schedule.step()
        schedule.end_all_faults()
        for sample in schedule.unaccounted().values():
            source.assert_holds(sample)
        # A sample that is still there, but that no run would ever take, is lost too.
        schedule.work_off_the_rest()
        schedule.end_all_faults()
        schedule.move_the_batches_away()
        source.assert_keeps_originals(schedule.samples.values())
