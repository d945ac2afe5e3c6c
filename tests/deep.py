"""Pictures of any depth and bands, and runs of them on every device."""

import platform
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
import torch

from driver import ROOT, ROUTES, failures, pipeline, rows, run, run_with_statistics

# An output with the file's own numbers, as [height, width, bands].
NUMBERS = {"channels": "all", "scaling": "none", "dtype": "f32", "layout": "nhwc"}
# The same as shares of white.
SHARES = {"channels": "all", "dtype": "f32", "layout": "nhwc"}

DEVICES = {name: route for name, route in ROUTES.items() if "decoding on the cpu" not in name}
if platform.machine() == "x86_64" and (ROOT / ".drivers").exists():
    DEVICES["Intel's runtime"] = (["--device", "opencl:0"], {"OCL_ICD_VENDORS": f"{ROOT}/.drivers/vendors/"})


def white(picture):
    return np.iinfo(picture.dtype).max if picture.dtype.kind in "iu" else 1


def shares(picture):
    return picture.astype(np.float32) / np.float32(white(picture))


def deep_picture(dtype, bands, size=(37, 53), seed=0):
    """Noise over the whole range of `dtype`, or from 0 to 1, as [height, width, bands]."""
    generator = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return generator.random((*size, bands)).astype(dtype)
    limits = np.iinfo(dtype)
    return generator.integers(limits.min, limits.max, (*size, bands), dtype, endpoint=True)


def save(path, picture, **options):
    """Saves [height, width, bands] as a PNG or a TIFF. Only a PNG's fourth band is alpha."""
    path.parent.mkdir(parents=True, exist_ok=True)
    bands = picture.shape[2]
    if path.suffix == ".png":
        assert cv2.imwrite(str(path), picture[..., [2, 1, 0, 3][:bands]] if bands > 1 else picture)
    elif bands == 1:
        tifffile.imwrite(path, picture[..., 0], **options)
    else:
        photometric = "rgb" if bands == 3 else "minisblack"
        tifffile.imwrite(path, picture, photometric=photometric, planarconfig="contig", **options)
    return picture


def as_tensor(picture):
    """[height, width, bands] as torchvision's [bands, height, width]."""
    return torch.from_numpy(np.ascontiguousarray(picture)).permute(2, 0, 1)


def as_array(tensor):
    return tensor.permute(1, 2, 0).numpy()


def assert_within(actual, expected, tolerance, what=""):
    """NaN must lie where `expected` has it. Reports the worst number."""
    assert actual.shape == expected.shape, what
    assert np.array_equal(np.isnan(actual), np.isnan(expected)), f"{what}: NaN lies elsewhere"
    is_same = (actual == expected) | np.isnan(expected)
    distance = np.abs(np.subtract(actual, expected, np.zeros(actual.shape), where=~is_same, dtype=np.float64))
    worst = np.unravel_index(distance.argmax(), distance.shape)
    assert distance[worst] <= tolerance, f"{what}: {actual[worst]} for {expected[worst]} at {worst}"


def runs(path, *flags):
    """Each device's name with its batches, after checking that all have the same failures."""
    results = {name: run(path, *flags, *more, env=env) for name, (more, env) in DEVICES.items()}
    assert len({tuple(failures(batches).items()) for batches in results.values()}) == 1
    return results.items()


def under_oclgrind(path, scratch):
    """The batches and statistics of a run on a simulator, which must report no stray access or race."""
    runtime = Path("/usr/lib/oclgrind/liboclgrind-rt.so")
    if not runtime.exists():
        pytest.skip("needs oclgrind")
    log = scratch / "oclgrind.log"
    wrapper = ["oclgrind", "--data-races", "--max-wgsize", "32", "--log", log]
    env = {"OPENCL_DYLIB_PATH": runtime, "FEEDMILL_CACHE_DIR": scratch / "cache"}
    batches, statistics = run_with_statistics(path, "--device", "opencl:0", wrapper=wrapper, env=env)
    assert "Oclgrind" in statistics["device"]
    assert not log.read_text()[:4000]
    return batches, statistics


def branches(folder, images, cases, output=NUMBERS, **settings):
    """Runs each of `cases`, a list of operators by name, on every picture and every device.

    Yields the device, the picture's key, the case's name and the result.
    """
    ops = []
    for name, chain in cases.items():
        chain = [dict(op) for op in chain]
        chain[0]["from"] = "input"
        chain[-1]["id"] = name
        ops += chain
    outputs = {name: output | {"from": name} for name in cases}
    for device, batches in runs(pipeline(folder, images, ops, outputs, **settings)):
        assert batches
        assert not failures(batches)
        for key, row in rows(batches):
            for name in cases:
                yield device, key, name, row[name]
