"""The systems that can be compared, as commands that each print one JSON report."""

import itertools
from argparse import Namespace
from pathlib import Path

from workload import Workload, cores, peer_command

ROOT = Path(__file__).resolve().parents[2]

FEEDMILL_DECODE = {"feedmill": "auto", "feedmill-device": "device", "feedmill-cpu-decode": "cpu"}
SYSTEMS = {
    "cpu": ["feedmill", "dali", "torchvision"],
    "gpu": [*FEEDMILL_DECODE, "dali", "dali-cpu-decode", "torchvision"],
}


def commands(system: str, workload: Workload, options: Namespace) -> dict[str, list[str]]:
    """The command for each setting that `system` is tried with."""
    if system in FEEDMILL_DECODE:
        return feedmill(FEEDMILL_DECODE[system], workload, options)
    if system == "torchvision":
        return {f"workers={len(cores())}": peer_command("run_torchvision.py", workload)}
    choices = {"threads": options.dali_threads, "read": options.dali_read}
    if system == "dali" and workload.gpu:
        choices["load"] = options.dali_load
    trials = (dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values()))
    return {
        " ".join(f"{key}={value}" for key, value in trial.items()): peer_command(
            "run_dali.py", workload, **trial
        )
        for trial in trials
    }


def feedmill(decode: str, workload: Workload, options: Namespace) -> dict[str, list[str]]:
    pipeline = ROOT / "pipelines" / ("train.toml" if workload.train else "eval.toml")
    settings = [f"decode={decode}", *options.feedmill_set]
    output = [f"dtype={workload.dtype}", f"memory={'device' if workload.gpu else 'host'}"]
    command = [str(options.feedmill), "bench", str(pipeline), "--json", "--input", workload.input]
    command += ["--device", options.device, "--batch-size", str(workload.batch_size)]
    command += ["--seconds", str(workload.seconds)]
    for setting in [f"outputs.image.{key}" for key in output] + settings:
        command += ["--set", setting]
    if options.feedmill_cores:
        allowed = cores()[: options.feedmill_cores]
        command = ["taskset", "-c", ",".join(map(str, allowed)), *command]
        settings.append(f"cores={len(allowed)}")
    return {" ".join(settings): command}
