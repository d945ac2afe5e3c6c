"""Runs the `feedmill` command and reads what it writes."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(os.environ.get("FEEDMILL_BIN", ROOT / "target/debug/feedmill")).resolve()
DEVICES = ["cpu", "opencl:0"]
# Only ends a hang. Nothing is expected to come near it.
WATCHDOG_SECONDS = 300
PIXELS = {"dtype": "u8", "layout": "nhwc"}

ON_DEVICE = "opencl:0, decoding on the device"
# Every way in which a sample can be worked on, as flags and environment.
ROUTES = {
    "cpu": (["--device", "cpu", "--set", "decode=cpu"], {}),
    "cpu without vector code": (["--device", "cpu", "--set", "decode=cpu"], {"FEEDMILL_SIMD": "off"}),
    "opencl:0, decoding on the cpu": (["--device", "opencl:0", "--set", "decode=cpu"], {}),
    ON_DEVICE: (["--device", "opencl:0", "--set", "decode=device"], {}),
}
IN_CUDA = "cuda:0, decoding on the device"
if shutil.which("nvidia-smi"):
    ROUTES[IN_CUDA] = (["--device", "cuda:0", "--set", "decode=device"], {})


@contextlib.contextmanager
def started(*arguments, env=None, wrapper=(), **options):
    """The running command, which does not outlive the block. `wrapper` is a command that starts it."""
    command = [str(part) for part in (*wrapper, BINARY, *arguments)]
    environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    with subprocess.Popen(command, env=environment, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process, status=0):
    """Waits for the command to end with `status`, or with one of a tuple of them."""
    stdout, stderr = process.communicate(timeout=WATCHDOG_SECONDS)
    expected = status if isinstance(status, tuple) else (status,)
    assert process.returncode in expected, f"{process.args}\n{stdout}\n{stderr}"
    assert "panicked" not in (stderr or ""), stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def feedmill(*arguments, status=0, **options):
    with started(*arguments, **options) as process:
        return finish(process, status)


def report(*arguments, **options):
    """What the command prints with `--json`."""
    return json.loads(feedmill(*arguments, "--json", **options).stdout)


def wait_for(path, process):
    """Waits until the running command has written `path`."""
    deadline = time.monotonic() + WATCHDOG_SECONDS
    while not path.exists():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline, f"{path} never came"
        time.sleep(0.01)


def pipeline(folder, images, ops=(), outputs=None, source=None, **settings):
    """Writes a pipeline file into `folder`. By default each image comes as it is, in its own batch."""
    description = {
        "version": 1,
        "batch_size": 1,
        "device": "cpu",
        "source": {"kind": "folder", "path": str(images)} | (source or {}),
        "ops": list(ops),
        "outputs": outputs or {"image": PIXELS},
    }
    path = folder / "pipeline.json"
    path.write_text(json.dumps(description | settings, indent=1))
    return path


@dataclass
class Batch:
    tensors: dict
    keys: list
    failures: dict
    epoch: int
    # For each row, its fields as bytes. Empty if the batch has none.
    fields: list

    @classmethod
    def read(cls, path):
        with safe_open(path, "numpy") as file:
            metadata = file.metadata()
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        # What does not fit the header is in tensors of bytes.
        for name in [name for name in tensors if name.startswith("__metadata__.")]:
            metadata[name.removeprefix("__metadata__.")] = tensors.pop(name).tobytes()

        def as_bytes(field):
            is_text = isinstance(field, str)
            return field.encode() if is_text else metadata["field_bytes"][field["start"] : field["end"]]

        fields = [
            {name: as_bytes(field) for name, field in row.items()}
            for row in json.loads(metadata.get("fields", "[]"))
        ]
        failures = {failure["key"]: failure["error"] for failure in json.loads(metadata["failures"])}
        return cls(tensors, json.loads(metadata["keys"]), failures, int(metadata["epoch"]), fields)


def files_in(folder):
    """What is in a run's folder, apart from its manifest, its locks and the dead letters."""
    paths = sorted(folder.iterdir())
    return [path for path in paths if not path.name.startswith(".feedmill.") and path.name != "rejected"]


def batches_in(folder):
    """Reads a run's folder, which must hold consecutive batch files and no others."""
    names = [path.name for path in files_in(folder)]
    assert names == [f"batch-{number:06}.safetensors" for number in range(len(names))]
    return [Batch.read(folder / name) for name in names]


def run_with_statistics(path, *flags, **options):
    out = Path(tempfile.mkdtemp())
    try:
        result = feedmill("run", path, "--out", out, *flags, "--json", **({"status": (0, 1)} | options))
        # Only a run in which every sample is bad fails and still has statistics.
        assert result.stdout, result.stderr
        statistics = json.loads(result.stdout)
        assert result.returncode == 0 or statistics["samples"] == 0, result.stderr
        return batches_in(out), statistics
    finally:
        shutil.rmtree(out)


def run(path, *flags, **options):
    """The batches of one run. They may hold nothing but failures."""
    return run_with_statistics(path, *flags, **options)[0]


def rows(batches):
    """Each row's key and its tensors."""
    return [
        (key, {name: tensor[row] for name, tensor in batch.tensors.items()})
        for batch in batches
        for row, key in enumerate(batch.keys)
    ]


def failures(batches):
    return {key: error for batch in batches for key, error in batch.failures.items()}


def assert_decoded_on_device(statistics, count):
    """Without this, a device that left every file to the CPU would pass each comparison."""
    unsettled = statistics["cpu_reasons"].get("did not converge", 0)
    assert statistics["decoded"]["device"] + unsettled == count, statistics["cpu_reasons"]
    assert unsettled <= count // 50


def run_everywhere(path, *flags, is_for_device=None):
    """The batches of a run, after checking that every route gives the same bytes and the same verdicts.

    `is_for_device` tells by its key whether a sample must be decoded on the device when that is asked for.
    """
    runs = (
        (route, *run_with_statistics(path, *flags, *more, env=env)) for route, (more, env) in ROUTES.items()
    )
    first, expected, _ = next(runs)
    for route, batches, statistics in runs:
        assert failures(batches).keys() == failures(expected).keys(), f"{route}: {failures(batches)}"
        assert [batch.keys for batch in batches] == [batch.keys for batch in expected], route
        differing = [
            f"{key} ({name})"
            for (key, row), (_, other) in zip(rows(expected), rows(batches), strict=True)
            for name, tensor in row.items()
            if np.shape(tensor) != np.shape(other[name]) or tensor.tobytes() != other[name].tobytes()
        ]
        assert not differing, f"`{route}` differs from `{first}` in {len(differing)}: {differing[:20]}"
        assert route != IN_CUDA or statistics["backend"] == "cuda"
        if is_for_device and route in (ON_DEVICE, IN_CUDA):
            assert_decoded_on_device(statistics, sum(is_for_device(key) for key, _ in rows(batches)))
    return expected
