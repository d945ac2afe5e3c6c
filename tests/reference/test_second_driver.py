"""The kernels on Intel's CPU runtime, which runs all eight of the scheduler's queues and takes SPIR-V."""

import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest

from branches import HORIZONTAL_FLIP, as_branches
from cases import ALONE, MIXING
from compare import batched_regions
from driver import ROOT, assert_decoded_on_device, pipeline, report, rows, run, run_with_statistics
from pictures import encode, noise, save_all, scene, upright
from test_every_operator import save_coco
from test_progressive import files_with_any_script

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="Intel's runtime is for x86-64")

ON_INTEL = ["--device", "opencl:0", "--set", "decode=device"]


@pytest.fixture
def intel(monkeypatch):
    """An environment in which Intel's runtime is the only driver."""
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    env = {"OCL_ICD_VENDORS": f"{ROOT}/.drivers/vendors/"}
    platforms = [device["platform"] for device in report("devices", env=env)]
    assert len(platforms) == 1, f"run scripts/setup: the platforms are {platforms}"
    assert "Intel" in platforms[0]
    return env


def assert_same_as_on_the_cpu(path, env):
    batches, statistics = run_with_statistics(path, *ON_INTEL, env=env)
    differing = [
        f"{key} ({name})"
        for (key, row), (_, other) in zip(rows(run(path)), rows(batches), strict=True)
        for name, tensor in row.items()
        if tensor.tobytes() != other[name].tobytes()
    ]
    assert not differing
    return statistics


def branches_of(cases):
    chains = {"mirrored": [HORIZONTAL_FLIP]}
    for number, case in enumerate(cases):
        chains |= case.chains(f"case{number}")
    return as_branches(chains)


def test_every_operator_gives_the_bytes_of_the_cpu_path(tmp_path, intel):
    images, source = save_coco(tmp_path)
    assert_same_as_on_the_cpu(pipeline(tmp_path, images, *branches_of(ALONE), source=source), intel)


def test_mixed_rows_have_the_bytes_of_the_cpu_path(tmp_path, pets, intel):
    assert_same_as_on_the_cpu(pipeline(tmp_path, pets, *branches_of(MIXING), batch_size=5), intel)


def test_jpegs_are_decoded_to_the_bytes_of_the_cpu_path(tmp_path, intel):
    files = {
        f"{sampling}-{restarts}-{side}-{progressive}.jpg": encode(
            scene(side, side + 13, side),
            "JPEG",
            subsampling=sampling,
            restart_marker_blocks=restarts,
            progressive=progressive,
        )
        for sampling in (0, 1, 2)
        for restarts in (0, 5)
        for side in (17, 240)
        for progressive in (False, True)
    }
    ops, outputs = [{"op": "random_resized_crop", "size": 32}], {"image": {"dtype": "f16", "mean": 0.5}}
    path = pipeline(tmp_path, save_all(tmp_path / "photos", files), ops, outputs, batch_size=2)
    assert_decoded_on_device(assert_same_as_on_the_cpu(path, intel), len(files))


def test_any_script_of_scans_gives_the_bytes_of_the_cpu_path(tmp_path, intel):
    images = save_all(tmp_path / "scans", files_with_any_script())
    assert_same_as_on_the_cpu(pipeline(tmp_path, images, **batched_regions(11, 19)), intel)


def compile_to_spirv(source, target):
    translator = max(Path("/usr/bin").glob("llvm-spirv-*"))
    clang, bitcode = translator.name.replace("llvm-spirv", "clang"), target.with_suffix(".bc")
    flags = ["-x", "cl", "-cl-std=CL1.2", "--target=spir64", "-O0", "-emit-llvm", "-c"]
    subprocess.run([clang, *flags, "-o", bitcode, "-"], input=source, text=True, check=True)
    subprocess.run([translator, "--spirv-max-version=1.1", bitcode, "-o", target], check=True)


def test_a_spirv_program_runs_and_runs_again_from_the_cache(tmp_path, intel):
    source = """kernel void lift(global const uchar4 *image, global uchar4 *result, int width, int step) {
        size_t at = get_global_id(1) * width + get_global_id(0);
        result[at] = add_sat(image[at], (uchar4)step);
    }"""
    compile_to_spirv(source, tmp_path / "lift.spv")
    images = save_all(tmp_path / "images", {f"{seed}.png": noise(9, 14, seed) for seed in range(5)})
    op = {"op": "kernel", "name": "lift", "scalars": {"width": {"int": "in0.width"}, "step": {"int": 40}}}
    path = pipeline(tmp_path, images, [op], batch_size=3)
    for _ in range(2):
        results = rows(run(path, *ON_INTEL, env=intel))
        assert len(results) == 5
        for key, row in results:
            assert np.array_equal(row["image"], (np.asarray(upright(images / key), int) + 40).clip(0, 255))
