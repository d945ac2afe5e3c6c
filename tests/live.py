"""Runs the command on a source that never ends by itself."""

import contextlib
import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from driver import ROOT, WATCHDOG_SECONDS, Batch, failures, finish, started
from pictures import encode, noise

KILLS = int(os.environ.get("FEEDMILL_TEST_KILLS", "10"))


def image(seed=0, format="PNG"):
    return encode(noise(16, 16, seed), format)


def dead_letters(folder):
    """The notes in a folder, each with its file's contents under `bytes`."""
    notes = [json.loads(path.read_text()) for path in folder.glob("*.json")]
    return [note | {"bytes": note["file"] and (folder / note["file"]).read_bytes()} for note in notes]


def run_documented_script(word, folder, **env):
    """Runs the script in the page on operation that has `word` in it."""
    scripts = re.findall(r"```python\n(.*?)```", (ROOT / "docs/operation.md").read_text(), re.DOTALL)
    [script] = [script for script in scripts if word in script]
    subprocess.run([sys.executable, "-c", script], cwd=folder, env=os.environ | env, check=True)


class Output:
    """The batch files in a folder, read as they come."""

    def __init__(self, folder):
        self.folder, self._batches, self.process = folder, [], None

    @property
    def batches(self):
        while (path := self.folder / f"batch-{len(self._batches):06}.safetensors").exists():
            self._batches.append(Batch.read(path))
        return self._batches

    @property
    def keys(self):
        return [key for batch in self.batches for key in batch.keys]

    @property
    def labels(self):
        pairs = (zip(batch.keys, batch.tensors["label"].tolist(), strict=True) for batch in self.batches)
        return {key: label for batch in pairs for key, label in batch}

    @property
    def failures(self):
        return failures(self.batches)

    @contextlib.contextmanager
    def running(self, path, *flags, **options):
        """Leaving the block kills a run that has not been stopped."""
        with started("run", path, "--out", self.folder, *flags, **options) as self.process:
            yield self

    def wait(self, is_done):
        deadline = time.monotonic() + WATCHDOG_SECONDS
        while not is_done():
            assert self.process.poll() is None or is_done(), self.process.communicate()
            assert time.monotonic() < deadline, f"waited in vain, with {self.keys[-20:]} and {self.failures}"
            time.sleep(0.002)

    def wait_for(self, *keys):
        self.wait(lambda: {*keys} <= {*self.keys, *self.failures})

    def wait_for_log(self, text):
        assert any(text in line for line in self.process.stderr), f"the run ended without `{text}`"

    def _handles_signals(self):
        caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{self.process.pid}/status").read_text())
        return self.folder.exists() and int(caught[1], 16) >> (signal.SIGTERM - 1) & 1

    def stop(self):
        self.wait(self._handles_signals)
        self.process.send_signal(signal.SIGTERM)
        return finish(self.process)


def kill_at_random(output, path, supply, *flags):
    """Kills `KILLS` runs, most of them while they deliver. `supply` adds samples before each."""
    for _ in range(KILLS):
        supply()
        count = len(output.batches) + random.randint(1, 4)
        with output.running(path, *flags):
            if random.random() < 0.8:
                output.wait(lambda count=count: len(output.batches) >= count)
            time.sleep(random.uniform(0, 0.01))
