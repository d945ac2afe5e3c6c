"""The extra `video`, in an environment of its own. Its wheel lies beside that of FEEDMILL_WHEEL."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import driver
from cameras import HttpCamera
from encoding import make_video

RECIPE = driver.ROOT / "pipelines/video.toml"


def call(*command, status=0):
    done = subprocess.run(command, capture_output=True, text=True, timeout=driver.WATCHDOG_SECONDS)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    if not os.environ.get("FEEDMILL_WHEEL"):
        pytest.skip("FEEDMILL_WHEEL does not name a wheel")
    wheel, folder = Path(os.environ["FEEDMILL_WHEEL"]).resolve(), tmp_path_factory.mktemp("environment")
    call(sys.executable, "-m", "venv", folder)
    call(folder / "bin/pip", "install", "--find-links", wheel.parent, f"{wheel}[video]")
    return folder / "bin"


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for name in ("run/1.mp4", "walk/1.mp4"):
        make_video(folder / name)
    return folder


def test_the_extra_asks_for_this_version():
    version = tomllib.loads((driver.ROOT / "python/Cargo.toml").read_text())["package"]["version"]
    extras = tomllib.loads((driver.ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert extras["video"] == [f"feedmill-video=={version}"]


def test_without_the_extra_a_video_source_names_it(videos):
    refused = call(sys.executable, "-m", "feedmill", "check", RECIPE, "--input", videos, status=2)
    assert 'pip install "feedmill[video]"' in refused.stderr


def test_the_recipe_runs_from_python_and_from_the_command(programs, videos):
    code = """
import sys, feedmill
for batch in feedmill.Pipeline(sys.argv[1], input=sys.argv[2]):
    print(batch["video"].shape, sorted(batch.keys))
"""
    printed = call(programs / "python", "-I", "-c", code, RECIPE, videos).stdout
    assert printed == "(2, 3, 16, 224, 224) ['run/1.mp4', 'walk/1.mp4']\n"
    printed = call(programs / "feedmill", "run", RECIPE, "--input", videos, "--json").stdout
    assert json.loads(printed)["samples"] == 2


def test_cameras_are_added_and_removed(programs):
    code = """
import sys, feedmill
source = {"kind": "stream", "url": {"door": sys.argv[1]}}
with feedmill.Pipeline.from_dict({"batch_size": 1, "source": source}) as pipeline:
    print(next(pipeline).keys, pipeline.add_camera("gate", sys.argv[1]))
    print(next(batch for batch in pipeline if batch.keys == ["gate"])["label"].numpy())
    pipeline.remove_camera("door")
    print(pipeline.cameras())
"""
    with HttpCamera() as camera:
        printed = call(programs / "python", "-I", "-c", code, camera.url).stdout
    assert printed == "['door'] 1\n[1]\n{'gate': 1}\n"
