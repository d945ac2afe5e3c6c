"""Runs feedmill and torchcodec on random clips of videos like Kinetics', and prints the ratios.

Both give clips of 16 frames from a random place in each video in turn, resized to 224 x 224 with an
antialiased bilinear filter, as normalised f32 in [N, T, C, H, W].
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from compare import Trial, best_of_each, ratios, run, table
from systems import ROOT
from workload import CLIP_FRAMES, MEAN, SIZE, STD, Workload, cores, peer_command

# Kinetics as it is usually stored for training, and as it is published.
SETS = {"340x256": (340, 256), "720p": (1280, 720)}
VIDEO_SECONDS, VIDEO_RATE = 10, 30
# run_torchcodec.py says what these are.
SEEK_MODES = ["exact", "approximate"]
RESIZES = ["decoder", "torch"]
START_UP_SECONDS = 120


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--source", type=Path, required=True, metavar="FILE", help="footage to make the videos from")
    add("--work", type=Path, default=ROOT / "target/videos", metavar="DIR", help="where they are kept")
    add("--sets", nargs="+", choices=SETS, default=list(SETS), help="default: all")
    add("--videos", type=int, default=32, help="in each set (default: 32)")
    add("--distinct", type=int, default=4, help="how many are encoded; the rest are links (default: 4)")
    add("--stride", type=int, default=1, help="between a clip's frames (default: 1)")
    add("--batch-size", type=int, default=4, help="default: 4")
    add("--seconds", type=float, default=10, help="the timed part of each run (default: 10)")
    add("--json", type=Path, metavar="FILE", help="write every trial's full report there")
    add("--feedmill", type=Path, default=ROOT / "target/release/feedmill", metavar="PATH")
    add = parser.add_argument_group(
        "torchcodec", "Every combination is tried, and the best counts."
    ).add_argument
    add("--seek-modes", nargs="+", choices=SEEK_MODES, default=SEEK_MODES, help="default: all")
    add("--resizes", nargs="+", choices=RESIZES, default=RESIZES, help="default: all")
    workers = [len(cores()), 2 * len(cores())]
    add("--workers", nargs="+", type=int, default=workers, help="default: one and two for each core")
    options = parser.parse_args()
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


def feedmill_command(workload: Workload, options: argparse.Namespace, scratch: Path) -> list[str]:
    clips = {"sequence_length": CLIP_FRAMES, "stride": options.stride, "clips": 1, "shuffle": True}
    description = {
        "version": 1,
        "batch_size": workload.batch_size,
        "device": "cpu",
        "source": {"kind": "video", "path": workload.input, **clips},
        "ops": [{"op": "resize", "size": [SIZE, SIZE]}],
        "outputs": {"video": {"dtype": workload.dtype, "mean": MEAN, "std": STD}},
    }
    path = scratch / "video.json"
    path.write_text(json.dumps(description))
    return [str(options.feedmill), "bench", str(path), "--json", "--seconds", str(workload.seconds)]


def compare(workload: Workload, options: argparse.Namespace) -> list[Trial]:
    trials = []
    with tempfile.TemporaryDirectory() as scratch:
        runs = [("feedmill", "defaults", feedmill_command(workload, options, Path(scratch)))]
        for seek, resize, workers in itertools.product(options.seek_modes, options.resizes, options.workers):
            choice = {"seek": seek, "resize": resize, "workers": workers}
            command = peer_command("run_torchcodec.py", workload, stride=options.stride, **choice)
            runs.append(("torchcodec", " ".join(f"{key}={value}" for key, value in choice.items()), command))
        for system, settings, command in runs:
            trial = run(system, settings, command, workload.seconds + START_UP_SECONDS)
            trials.append(trial)
            print(f"{system} ({settings}): {trial.error or f'{trial.speed:.1f} clips/s'}", file=sys.stderr)
    return trials


def main() -> int:
    options = parse_options()
    folders = {name: make_set(name, options) for name in options.sets}
    results = {}
    has_failed = False
    for name, folder in folders.items():
        workload = Workload(str(folder.resolve()), "video", False, options.batch_size, options.seconds)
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
