"""The wheel, its command, its types and the examples in its manual."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import driver
from pictures import save_all, scene


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (driver.ROOT / page).read_text(), re.M | re.S)


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=driver.WATCHDOG_SECONDS, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def project(tmp_path):
    """A new user's folder, with the README's pipeline file."""
    save_all(tmp_path / "photos", {f"{name}/{n}.jpg": scene(60, 80, n) for name in "ab" for n in range(3)})
    (tmp_path / "train.toml").write_text(blocks("README.md", "toml")[0])
    return tmp_path


def test_the_wheel_runs_the_readmes_example_and_the_command_in_a_clean_environment(project):
    if not os.environ.get("FEEDMILL_WHEEL"):
        pytest.skip("FEEDMILL_WHEEL does not name a wheel")
    wheel, programs = Path(os.environ["FEEDMILL_WHEEL"]).resolve(), project / "clean/bin"
    assert "-abi3-" in wheel.name
    output(sys.executable, "-m", "venv", project / "clean")
    output(programs / "pip", "install", wheel)
    printed = output(programs / "python", "-I", "-c", blocks("README.md", "python")[0], cwd=project)
    assert printed.startswith("(6, 3, 224, 224) float16 ")
    assert "f16 [6, 3, 224, 224]" in output(programs / "feedmill", "check", "train.toml", cwd=project)
    assert (
        subprocess.run([programs / "feedmill", "check", "missing.toml"], capture_output=True).returncode == 2
    )
    assert {path.name for path in project.glob("clean/lib/*/site-packages/feedmill/*")} >= {
        "py.typed",
        "_native.pyi",
    }


def test_the_readmes_training_loop_runs(project):
    printed = output(sys.executable, "-c", blocks("README.md", "python")[1], cwd=project)
    assert printed.count("torch.Size([6, 3, 224, 224])") == 2


def test_the_manuals_examples_run(project):
    code = "".join(blocks("docs/python.md", "python")) + "print(images.shape, row['image'].shape, batch.keys)"
    assert (
        output(sys.executable, "-c", code, cwd=project)
        == "torch.Size([6, 3, 224, 224]) (1, 3, 224, 224) ['second']\n"
    )


@pytest.mark.parametrize(("page", "feature"), [("remote", "s3://"), ("live-sources", "nats")])
def test_the_package_has_the_sources_that_are_features(tmp_path, page, feature):
    (tmp_path / "p.toml").write_text(
        next(text for text in blocks(f"docs/{page}.md", "toml") if feature in text)
    )
    # This reads the description, which a build without the feature refuses, and does not open the source.
    assert "CPU" in output(sys.executable, "-m", "feedmill", "warm", tmp_path / "p.toml", "--device", "cpu")


@pytest.mark.parametrize(
    ("script", "module"),
    [("python_ops.py", "python/feedmill/ops.py"), ("rust_ops.py", "src/spec/op/generated.rs")],
)
def test_the_operator_functions_are_those_that_the_operators_declare(script, module):
    listed = output(sys.executable, "-m", "feedmill", "ops", "--json")
    generated = output(sys.executable, driver.ROOT / "scripts" / script, input=listed)
    assert generated == (driver.ROOT / module).read_text(), "docs/architecture.md says how to write it"


def test_the_stub_describes_the_extension_module(tmp_path):
    assert "Success" in output(sys.executable, "-m", "mypy.stubtest", "feedmill._native", cwd=tmp_path)
