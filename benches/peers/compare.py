"""Runs feedmill, DALI and torchvision on the same work, one after another, and prints the ratios."""

import argparse
import json
import subprocess
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from images import list_images
from systems import (
    DALI_CONCURRENCY,
    DALI_REGIONS,
    DALI_VARIANTS,
    FEEDMILL_DECODE,
    ROOT,
    SYSTEMS,
    TORCHVISION_VARIANTS,
    commands,
)
from workload import WORKLOADS, Workload, cores

ERROR_LINES = 12


@dataclass
class Trial:
    """One system with one choice of settings. It has a report or an error."""

    system: str
    settings: str
    report: dict[str, Any] = field(default_factory=dict)
    error: str | None = None

    @property
    def speed(self) -> float:
        return float(self.report.get("samples_per_second", 0))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--input", type=Path, required=True, metavar="DIR", help="a folder of photos")
    add("--device", choices=SYSTEMS, default="cpu", help="cpu (default): f32; gpu: f16, left on the device")
    add("--workload", choices=WORKLOADS, default="train", help="default: train; simclr counts source images")
    add("--batch-size", type=int, help="default: 64 on the CPU, 256 on the GPU")
    add("--seconds", type=float, default=10, help="the timed part of each run (default: 10)")
    add("--systems", nargs="+", metavar="NAME", help=f"default: all; on the GPU, {' '.join(SYSTEMS['gpu'])}")
    add("--json", type=Path, metavar="FILE", help="write every trial's full report there")
    add("--timeout", type=float, default=90, help="seconds allowed for start-up and warm-up (default: 90)")
    add("--feedmill", type=Path, default=ROOT / "target/release/feedmill", metavar="PATH")
    add("--feedmill-set", nargs="+", default=[], metavar="KEY=VALUE", help="keys of the pipeline file")
    add("--feedmill-cores", type=int, metavar="N", help="hold feedmill, and not its peers, to N cores")
    add = parser.add_argument_group("DALI", "Every combination is tried, and the best counts.").add_argument
    add("--dali-load", nargs="+", type=float, default=[0.8], help="hw_decoder_load (default: 0.8)")
    add("--dali-threads", nargs="+", type=int, default=[len(cores())], help="default: one for each core")
    add("--dali-read", nargs="+", choices=["mmap", "plain"], default=["mmap"], help="default: mmap")
    add = parser.add_argument_group(
        "randaugment and simclr", "Ways to write the peers' recipes."
    ).add_argument
    for flag, choices in [
        ("--dali-variants", DALI_VARIANTS),
        ("--dali-regions", DALI_REGIONS),
        ("--dali-concurrency", DALI_CONCURRENCY),
        ("--torchvision-variants", TORCHVISION_VARIANTS),
    ]:
        add(flag, nargs="+", choices=choices, default=choices, help="default: all, and the best counts")
    options = parser.parse_args()

    known = SYSTEMS[options.device]
    options.systems = [name for names in options.systems or known for name in names.split(",")]
    if unknown := [name for name in options.systems if name not in known]:
        parser.error(f"no system `{unknown[0]}` on the {options.device}; choose among {', '.join(known)}")
    if options.batch_size is None:
        options.batch_size = 256 if options.device == "gpu" else 64
    if options.batch_size < 1 or options.seconds <= 0:
        parser.error("--batch-size and --seconds must be above 0")
    return options


def run(system: str, settings: str, command: list[str], timeout: float) -> Trial:
    """Runs one trial's command, and reads its report."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=timeout)
    except (OSError, subprocess.TimeoutExpired) as cause:
        return Trial(system, settings, error=str(cause))
    try:
        # A library may print ahead of the report, and a crash on the way out does not undo it.
        return Trial(system, settings, json.loads(done.stdout[done.stdout.index("{") :]))
    except ValueError:
        last_lines = done.stderr.strip().splitlines()[-ERROR_LINES:]
        return Trial(system, settings, error="\n".join([f"exit status {done.returncode}", *last_lines]))


def best_of_each(trials: list[Trial]) -> list[Trial]:
    systems = dict.fromkeys(trial.system for trial in trials)
    return [max((t for t in trials if t.system == system), key=lambda t: t.speed) for system in systems]


def ratios(best: list[Trial]) -> dict[str, dict[str, float]]:
    """For each feedmill system, its speed over that of every system."""
    finished = [trial for trial in best if trial.speed > 0]
    return {
        ours.system: {theirs.system: ours.speed / theirs.speed for theirs in finished}
        for ours in finished
        if ours.system in FEEDMILL_DECODE
    }


def table(best: list[Trial], unit: str = "Images/s", digits: int = 0) -> str:
    """The trials as a Markdown table."""
    columns = ratios(best)
    rows = [["System", unit, "Cores busy", *(f"{ours} / this" for ours in columns), "Settings"]]
    for trial in best:
        if trial.speed > 0:
            busy = trial.report.get("cores_busy")
            figures = [f"{trial.speed:,.{digits}f}", "" if busy is None else f"{busy:.1f}"]
            figures += [f"{column[trial.system]:.2f}" for column in columns.values()]
        else:
            figures = ["failed", "", *("" for _ in columns)]
        rows.append([trial.system, *figures, trial.settings])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def main() -> int:
    options = parse_options()
    files = list_images(options.input)
    gpu = options.device == "gpu"
    workload = Workload(
        str(options.input.resolve()), options.workload, gpu, options.batch_size, options.seconds
    )

    trials: list[Trial] = []
    for system in options.systems:
        for settings, command in commands(system, workload, options).items():
            trial = run(system, settings, command, options.seconds + options.timeout)
            trials.append(trial)
            print(f"{system} ({settings}): {trial.error or f'{trial.speed:,.0f} images/s'}", file=sys.stderr)
            # Written after each trial, so that a run that is cut short keeps what it has.
            if options.json:
                results = {
                    "workload": asdict(workload),
                    "cores": len(cores()),
                    "trials": [asdict(trial) for trial in trials],
                    "ratios": ratios(best_of_each(trials)),
                }
                options.json.write_text(json.dumps(results, indent=2) + "\n")

    print(
        f"{options.workload} on the {options.device.upper()}: {len(files)} files, {workload.dtype}, "
        f"batch {workload.batch_size}, {len(cores())} cores\n\n{table(best_of_each(trials))}"
    )
    return int(any(trial.error for trial in trials))


if __name__ == "__main__":
    sys.exit(main())
