"""Finding devices, and doing without them."""

import shutil
from pathlib import Path

import pytest

from driver import feedmill, pipeline, report


@pytest.fixture
def no_driver(tmp_path, monkeypatch):
    """An environment in which OpenCL's loader finds no vendor."""
    (tmp_path / "vendors").mkdir()
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    return {"OCL_ICD_VENDORS": tmp_path / "vendors"}


def test_devices_are_listed_by_index_with_their_properties():
    devices, text = report("devices"), feedmill("devices").stdout
    assert devices
    for index, device in enumerate(devices):
        assert device["id"] == f"opencl:{index}"
        assert min(device["compute_units"], device["global_memory"], device["max_work_group_size"]) > 0
        assert device["id"] in text
        assert device["name"] in text


def test_auto_takes_the_first_gpu_or_else_the_cpu_path_and_logs_it(pets, tmp_path):
    expected = next((device["id"] for device in report("devices") if device["gpu"] == "gpu:0"), "cpu")
    result = feedmill("run", pipeline(tmp_path, pets, device="auto"))
    assert f"images/s on {expected}" in result.stdout
    assert expected in result.stderr.lower()


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="NVIDIA's driver is found without an ICD file")
def test_without_a_driver_the_cpu_path_runs(pets, tmp_path, no_driver):
    assert report("devices", env=no_driver) == []
    printed = report("run", pipeline(tmp_path, pets, device="auto"), env=no_driver)
    assert (printed["device"], printed["samples"]) == ("cpu", 10)
    assert "no programs" in feedmill("warm", env=no_driver).stdout


def test_nvidias_library_is_found_without_an_icd_file(pets, tmp_path, no_driver):
    # PoCL stands in for it. It is preloaded, since it finds its other files by the path that loads it.
    library = next(Path("/usr").glob("lib*/**/libpocl.so.2"))
    (tmp_path / "libnvidia-opencl.so.1").symlink_to(library)
    env = no_driver | {"LD_LIBRARY_PATH": tmp_path, "LD_PRELOAD": library}
    printed = report("run", pipeline(tmp_path, pets, device="opencl:0"), env=env)
    assert (printed["backend"], printed["samples"]) == ("opencl", 10)


def test_a_library_that_shows_no_device_gets_advice(pets, tmp_path, no_driver):
    library = tmp_path / "libnvidia-opencl.so.1"
    library.touch()
    env = no_driver | {"LD_LIBRARY_PATH": tmp_path}
    listed = feedmill("devices", env=env).stdout
    failed = feedmill("run", pipeline(tmp_path, pets, device="gpu"), env=env, status=1).stderr
    assert "gpu:0" in failed
    for text in (listed, failed):
        assert f"echo '{library}' > /etc/OpenCL/vendors/nvidia.icd" in text
