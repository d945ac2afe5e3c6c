"""Runs feedmill and a peer on random clips of videos like Kinetics', and prints the ratios.

Both give clips of 16 frames from a random place in each video in turn, resized to 224 x 224 with an
antialiased bilinear filter, normalised, in [N, T, C, H, W]. On the CPU the peer is torchcodec, and the
clips are f32. On the GPU it is DALI, and they are f16 and stay there.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from compare import Trial, best_of_each, ratios, run, table
from systems import FEEDMILL_DECODE, ROOT
from workload import CLIP_FRAMES, MEAN, SIZE, STD, VIDEO_RATE, VIDEO_SECONDS, Workload, cores, peer_command

# Kinetics as it is usually stored for training, and as it is published.
SETS = {"340x256": (340, 256), "720p": (1280, 720), "1080p": (1920, 1080)}
# run_torchcodec.py says what these are.
SEEK_MODES = ["exact", "approximate"]
RESIZES = ["decoder", "torch"]
DALI_READERS = ["readers.video", "experimental.readers.video", "decoders.video"]
START_UP_SECONDS = 120


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--source", type=Path, required=True, metavar="FILE", help="footage to make the videos from")
    add("--device", choices=["cpu", "gpu"], default="cpu")
    add("--work", type=Path, default=ROOT / "target/videos", metavar="DIR", help="where they are kept")
    add("--sets", nargs="+", choices=SETS, default=list(SETS), help="default: all")
    add("--videos", type=int, default=32, help="in each set (default: 32)")
    add("--distinct", type=int, default=4, help="how many are encoded; the rest are links (default: 4)")
    add("--stride", type=int, default=1, help="between a clip's frames (default: 1)")
    add("--batch-size", type=int, help="default: 4 on the CPU, 16 on the GPU")
    add("--seconds", type=float, default=10, help="the timed part of each run (default: 10)")
    add("--decode", nargs="+", choices=["auto", "device", "cpu"], default=["auto"], help="default: auto")
    add("--json", type=Path, metavar="FILE", help="write every trial's full report there")
    add("--feedmill", type=Path, default=ROOT / "target/release/feedmill", metavar="PATH")
    add = parser.add_argument_group(
        "torchcodec", "Every combination is tried, and the best counts."
    ).add_argument
    add("--seek-modes", nargs="+", choices=SEEK_MODES, default=SEEK_MODES, help="default: all")
    add("--resizes", nargs="+", choices=RESIZES, default=RESIZES, help="default: all")
    workers = [len(cores()), 2 * len(cores())]
    add("--workers", nargs="+", type=int, default=workers, help="default: one and two for each core")
    add = parser.add_argument_group("DALI", "Every combination is tried, and the best counts.").add_argument
    add("--dali-readers", nargs="*", choices=DALI_READERS, default=DALI_READERS, help="default: all")
    add("--dali-threads", nargs="+", type=int, default=[8, 16], help="default: 8 and 16")
    options = parser.parse_args()
    if options.batch_size is None:
        options.batch_size = 16 if options.device == "gpu" else 4
    if min(options.videos, options.distinct, options.stride, options.batch_size, options.seconds) <= 0:
        parser.error("--videos, --distinct, --stride, --batch-size and --seconds must be above 0")
    return options


def encode(source: Path, target: Path, size: tuple[int, int], number: int) -> None:
    """Ten seconds of `source` with x264's defaults. A pan and grain keep enlarged footage from being easy."""
    width, height = size
    pan = f"(iw-ow)*(1+sin(t/2+{number}))/2:(ih-oh)*(1+cos(t/3+{number}))/2"
    filters = [
        f"fps={VIDEO_RATE}",
        f"scale={width * 9 // 8}:{height * 9 // 8}",
        f"crop={width}:{height}:{pan}",
    ]
    filters += ["noise=c0s=8:c0f=t", "setsar=1", "format=yuv420p"]
    partial = target.with_name(f".{target.name}")
    command = ["ffmpeg", "-v", "error", "-nostdin", "-y", "-stream_loop", "-1", "-i", str(source)]
    command += ["-ss", str(3 * number), "-t", str(VIDEO_SECONDS), "-an", "-sn", "-vf", ",".join(filters)]
    print(f"making {target}", file=sys.stderr)
    subprocess.run([*command, "-c:v", "libx264", "-movflags", "faststart", str(partial)], check=True)
    partial.rename(target)


def make_set(name: str, options: argparse.Namespace) -> Path:
    """The folder of one set. Videos that an earlier run made are kept."""
    encoded: Path = options.work / options.source.stem / name
    folder = encoded / f"{options.videos}-of-{options.distinct}"
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(options.videos):
        video, link = encoded / f"{number % options.distinct}.mp4", folder / f"{number:04}.mp4"
        if not video.exists():
            encode(options.source, video, SETS[name], number)
        if not link.exists():
            link.hardlink_to(video)
    return folder


def feedmill_command(
    workload: Workload, options: argparse.Namespace, decode: str, scratch: Path
) -> list[str]:
    clips = {"sequence_length": CLIP_FRAMES, "stride": options.stride, "clips": 1, "shuffle": True}
    memory = "device" if workload.gpu else "host"
    description = {
        "version": 1,
        "batch_size": workload.batch_size,
        "device": options.device,
        "decode": decode,
        "source": {"kind": "video", "path": workload.input, **clips},
        "ops": [{"op": "resize", "size": [SIZE, SIZE]}],
        "outputs": {"video": {"dtype": workload.dtype, "mean": MEAN, "std": STD, "memory": memory}},
    }
    path = scratch / f"{decode}.json"
    path.write_text(json.dumps(description))
    if workload.gpu:
        # Only Python leaves tensors to CUDA, as DALI does.
        return peer_command("run_feedmill_video.py", workload, pipeline=str(path))
    return [str(options.feedmill), "bench", str(path), "--json", "--seconds", str(workload.seconds)]


def peers(workload: Workload, options: argparse.Namespace) -> Iterator[tuple[str, str, dict[str, object]]]:
    """Each system, its script, and one choice of its settings."""
    if workload.gpu:
        for reader in options.dali_readers:
            # The readers have one thread of their own.
            for threads in options.dali_threads if reader == "decoders.video" else [4]:
                yield "DALI", "run_dali_video.py", {"reader": reader, "threads": threads}
    else:
        for seek, resize, workers in itertools.product(options.seek_modes, options.resizes, options.workers):
            yield "torchcodec", "run_torchcodec.py", {"seek": seek, "resize": resize, "workers": workers}


def run_watching_decoders(system: str, settings: str, command: list[str], seconds: float) -> Trial:
    """Adds how busy the card's decoders were to the report: the mean of the busiest span of `seconds`."""
    query = ["nvidia-smi", "--query-gpu=utilization.decoder", "--format=csv,noheader,nounits", "-lms", "200"]
    with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as watcher:
        trial = run(system, settings, command, seconds + START_UP_SECONDS)
        watcher.terminate()
        shares = list(map(int, watcher.communicate()[0].split()))
    span = round(5 * seconds)
    starts = range(max(len(shares) - span, 0) + 1)
    trial.report["decoders_busy"] = max(statistics.fmean(shares[start : start + span]) for start in starts)
    trial.settings += f", decoders {trial.report['decoders_busy']:.0f}% busy"
    return trial


def compare(workload: Workload, options: argparse.Namespace) -> list[Trial]:
    trials = []
    with tempfile.TemporaryDirectory() as scratch:
        ours = {system: decode for system, decode in FEEDMILL_DECODE.items() if decode in options.decode}
        runs = [
            (system, f"decode={decode}", feedmill_command(workload, options, decode, Path(scratch)))
            for system, decode in ours.items()
        ]
        for system, script, choice in peers(workload, options):
            command = peer_command(script, workload, stride=options.stride, **choice)
            runs.append((system, " ".join(f"{key}={value}" for key, value in choice.items()), command))
        for system, settings, command in runs:
            if workload.gpu:
                trial = run_watching_decoders(system, settings, command, workload.seconds)
            else:
                trial = run(system, settings, command, workload.seconds + START_UP_SECONDS)
            trials.append(trial)
            print(
                f"{system} ({trial.settings}): {trial.error or f'{trial.speed:.1f} clips/s'}", file=sys.stderr
            )
    return trials


def main() -> int:
    options = parse_options()
    folders = {name: make_set(name, options) for name in options.sets}
    results = {}
    has_failed = False
    for name, folder in folders.items():
        workload = Workload(
            str(folder.resolve()), "video", options.device == "gpu", options.batch_size, options.seconds
        )
        trials = compare(workload, options)
        has_failed |= any(trial.error for trial in trials)
        kilobits = (
            sum(file.stat().st_size for file in folder.iterdir()) / options.videos / VIDEO_SECONDS / 125
        )
        print(
            f"{name}: {options.videos} videos of {kilobits:,.0f} kbit/s, stride {options.stride}, batch "
            f"{options.batch_size}, {len(cores())} cores\n\n{table(best_of_each(trials), 'Clips/s', 1)}\n"
        )
        results[name] = {
            "workload": asdict(workload) | {"stride": options.stride, "kilobits_per_second": kilobits},
            "cores": len(cores()),
            "trials": [asdict(trial) for trial in trials],
            "ratios": ratios(best_of_each(trials)),
        }
        if options.json:
            options.json.write_text(json.dumps(results, indent=2) + "\n")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
