"""The systems that can be compared, as commands that each print one JSON report."""

import itertools
from argparse import Namespace
from pathlib import Path

from workload import AUGMENTED, Workload, cores, peer_command

ROOT = Path(__file__).resolve().parents[2]

FEEDMILL_DECODE = {"feedmill": "auto", "feedmill-device": "device", "feedmill-cpu-decode": "cpu"}
SYSTEMS = {
    "cpu": ["feedmill", "dali", "torchvision"],
    "gpu": [*FEEDMILL_DECODE, "dali", "dali-cpu-decode", "torchvision"],
}
# dali_recipes.py, run_dali.py and run_torchvision.py say what these are.
DALI_VARIANTS = ["documented", "merged", "neutral"]
DALI_REGIONS = ["whole", "union"]
DALI_CONCURRENCY = ["backend", "full"]
TORCHVISION_VARIANTS = ["tensor", "pillow"]


def commands(system: str, workload: Workload, options: Namespace) -> dict[str, list[str]]:
    """The command for each setting that `system` is tried with."""
    if system in FEEDMILL_DECODE:
        return feedmill_commands(FEEDMILL_DECODE[system], workload, options)
    if system == "torchvision":
        script = "run_torchvision.py"
        variants = options.torchvision_variants
        choices: dict[str, list[object]] = {"workers": [len(cores())]}
    else:
        script = "run_dali.py"
        variants = options.dali_variants
        choices = {"threads": options.dali_threads, "read": options.dali_read}
        if system == "dali" and workload.gpu:
            choices["load"] = options.dali_load
        if workload.gpu and workload.name in AUGMENTED:
            choices["concurrency"] = options.dali_concurrency
        if workload.name == "simclr":
            choices["region"] = options.dali_regions
    if workload.name in AUGMENTED:
        choices["variant"] = variants
    trials = (dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values()))
    return {
        " ".join(f"{key}={value}" for key, value in trial.items()): peer_command(script, workload, **trial)
        for trial in trials
    }


def feedmill_commands(decode: str, workload: Workload, options: Namespace) -> dict[str, list[str]]:
    pipeline = ROOT / "pipelines" / f"{workload.name}.toml"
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
