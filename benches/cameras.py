"""Runs many cameras through pipelines/camera.toml, and prints the delay, the losses and the memory.

python benches/cameras.py VIDEO [--cameras 100] [--fps 5] [--seconds 300] [--cores 4]

FFmpeg plays VIDEO over and over to MediaMTX, on the cores that feedmill does not get. It needs Linux, and
the Python package with video.
"""

import argparse
import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import feedmill

ROOT = Path(__file__).resolve().parent.parent
# Each is read by several cameras. They begin at different moments, as real ones do.
PUBLISHERS = 20


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("video", type=Path)
    add("--cameras", type=int, default=100)
    add("--fps", type=float, nargs="+", default=[5], help="each is run in turn")
    add("--seconds", type=float, default=300, help="once all cameras have begun")
    add("--cores", type=int, default=4)
    add("--device", default="auto")
    add("--set", nargs="+", default=[], metavar="KEY=JSON", help="keys of the pipeline file")
    add("--mediamtx", type=Path, default=ROOT / ".servers/rtsp/bin/mediamtx")
    return parser.parse_args()


@contextlib.contextmanager
def serving(options: argparse.Namespace) -> Iterator[list[str]]:
    """The URLs of the publishers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = {"rtspAddress": address, "rtspTransports": ["tcp"], "paths": {"all_others": {}}}
    others = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False)
    urls = [f"rtsp://{address}/{number}" for number in range(min(PUBLISHERS, options.cameras))]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "mediamtx.yml").write_text(json.dumps(settings | others))
        log = folder / "log"
        output = stack.enter_context(log.open("w"))

        def start(*command: str | Path) -> None:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, cwd=folder)
            stack.enter_context(process)
            stack.callback(process.kill)

        def wait_for(text: str, count: int) -> None:
            deadline = time.monotonic() + 60
            while log.read_text().count(text) < count:
                if time.monotonic() > deadline:
                    raise SystemExit(f"error: the cameras did not start\n{log.read_text()}")
                time.sleep(0.05)

        start(options.mediamtx.resolve())
        wait_for("[RTSP] listener opened", 1)
        for url in urls:
            source = ["-re", "-stream_loop", "-1", "-i", options.video.resolve()]
            start("ffmpeg", "-v", "error", *source, "-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", url)
            time.sleep(2 / PUBLISHERS + 0.007)
        wait_for("is publishing", len(urls))
        yield urls


def resident_mebibytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20


def measure(options: argparse.Namespace, urls: list[str], fps: float) -> None:
    cameras = {f"camera {number}": urls[number % len(urls)] for number in range(options.cameras)}
    keys = {key: json.loads(value) for key, value in (pair.split("=", 1) for pair in options.set)}
    keys = {"source.url": cameras, "source.fps": fps, "outputs.image.memory": "device"} | keys
    # For each row: the seconds since the start, its delay, its camera and its frame.
    rows = []
    memory: list[str] = []
    # Ten cameras connect each second, and then wait for a keyframe.
    settled = options.cameras / 10 + 5
    with feedmill.Pipeline(ROOT / "pipelines/camera.toml", device=options.device, overrides=keys) as pipeline:
        start, processor = time.time(), time.process_time()
        for batch in pipeline:
            now = time.time()
            delays = now - batch["timestamp"].numpy()
            rows.append(
                np.stack(
                    [
                        np.full_like(delays, now - start),
                        delays,
                        batch["label"].numpy(),
                        batch["frame"].numpy(),
                    ],
                    1,
                )
            )
            if now - start >= settled + len(memory) * options.seconds / 5:
                memory.append(f"{resident_mebibytes()}+{pipeline.statistics()['memory']['device'] >> 20}")
            if now - start >= settled + options.seconds:
                break
        busy = (time.process_time() - processor) / (settled + options.seconds)
        report = pipeline.statistics()
    moments, delays, labels, frames = np.concatenate(rows).T
    steps = np.concatenate([np.diff(frames[labels == label]) for label in np.unique(labels)])
    print(f"fps {fps:g} on {report['device']}: {len(np.unique(labels))} cameras, {busy:.2f} cores busy")
    rate = (moments > settled).sum() / options.seconds
    print(f"  {len(frames):,} rows, {rate:.1f} a second once settled")
    print(f"  {report['dropped']} dropped, at most {steps.max():.0f} frames from a row to the next")
    for name, part in [("all", delays), (f"after {settled:g} s", delays[moments > settled])]:
        print(f"  delay in ms, {name}: p50, p99, most", *(1000 * np.percentile(part, [50, 99, 100])).round())
    print(f"  MiB on the host+device, once settled and after each fifth: {', '.join(memory)}")
    print(f"  decoded {report['decoded']}, {report['cpu_reasons']}", flush=True)


def main() -> None:
    options = parse_options()
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[options.cores :] or cores)
    with serving(options) as urls:
        os.sched_setaffinity(0, cores[: options.cores])
        for fps in options.fps:
            measure(options, urls, fps)


if __name__ == "__main__":
    main()
