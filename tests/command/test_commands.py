"""The commands other than `run`, and what all of them do with a wrong call."""

import numpy as np
import pytest

from driver import DEVICES, ROOT, feedmill, pipeline, report
from pictures import upright

OPERATORS = "resize crop center_crop random_crop random_resized_crop horizontal_flip vertical_flip"
ALL_OVERRIDES = "--device cpu --seed 3 --threads 2 --batch-size 2 --epochs 2 --shard 1/2 --on-error skip"


@pytest.fixture(params=["run", "bench --seconds 0.1", "preview --out sheet.png", "check", "warm"])
def command(request, tmp_path, monkeypatch):
    """Each command that takes a pipeline."""
    monkeypatch.chdir(tmp_path)
    return request.param.split()


def test_every_command_takes_every_override(command, pets):
    result = feedmill(*command, ROOT / "pipelines/train.toml", "--input", pets, *ALL_OVERRIDES.split())
    assert result.stdout.strip()


def test_a_misspelt_key_shows_its_line_and_the_nearest_name(command, tmp_path):
    text = (ROOT / "pipelines/eval.toml").read_text().replace("batch_size", "batch_sise")
    (tmp_path / "wrong.toml").write_text(text)
    result = feedmill(*command, "wrong.toml", status=2)
    assert "batch_sise = 256" in result.stderr
    assert "`batch_size`" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("flags", "status", "named"),
    [
        ("--frobnicate", 2, "--frobnicate"),
        ("--device tpu", 2, "tpu"),
        ("--shard 2/2", 2, "shard"),
        ("--batch-size 0", 2, "batch_size"),
        ("--threads 0", 2, "threads"),
        ("--epochs often", 2, "epochs"),
        ("--on-error ignore", 2, "ignore"),
        ("--set sede=1", 2, "`seed`"),
        ("--set seed", 2, "KEY=VALUE"),
        ("--set limits.memory=1KiB", 2, "memory"),
        ("--input nowhere", 1, "nowhere"),
        ("--device opencl:99", 1, "opencl:99"),
        ("--out /dev/null/below", 1, "/dev/null/below"),
    ],
)
def test_a_wrong_call_gives_2_and_a_failed_run_1_with_the_cause(pets, tmp_path, flags, status, named):
    result = feedmill("run", pipeline(tmp_path, pets), *flags.split(), status=status)
    assert named in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("arguments", "named"), [("", "Usage"), ("run absent.toml", "absent.toml"), ("ops resise", "resize")]
)
def test_a_missing_command_file_or_operator_is_a_wrong_call(arguments, named):
    assert named in feedmill(*arguments.split(), status=2).stderr


def test_check_prints_the_graph_shapes_sample_count_and_memory(pets):
    printed = feedmill("check", ROOT / "pipelines/eval.toml", "--input", pets, "--batch-size", 4).stdout
    for part in ["resize", "center_crop", "f32 [4, 3, 224, 224]", "10 samples", "memory:"]:
        assert part in printed


@pytest.mark.parametrize("device", DEVICES)
def test_preview_shows_the_pictures_with_normalisation_undone(pets, tmp_path, device):
    outputs = {"image": {"mean": [0.5, 0.4, 0.3], "std": [0.2, 0.3, 0.4], "channels": "bgr"}}
    path = pipeline(tmp_path, pets, outputs=outputs, batch_size=4, device=device)
    feedmill("preview", path, "--out", tmp_path / "sheet.png")
    sheet = np.asarray(upright(tmp_path / "sheet.png"))
    places = np.lib.stride_tricks.sliding_window_view(sheet, (24, 32, 3))
    shown = [(places == np.asarray(upright(file))).all((3, 4, 5)).sum() for file in pets.rglob("*.png")]
    assert shown == [1] * 10


def test_demo_needs_no_files_and_writes_a_contact_sheet(tmp_path):
    assert "images/s" in feedmill("demo", "--seconds", 0.1, cwd=tmp_path).stdout
    [sheet] = tmp_path.iterdir()
    assert len(upright(sheet).getcolors(1 << 24)) > 10_000


def test_ops_lists_the_operators_and_describes_one():
    assert set(OPERATORS.split()) <= {operator["name"] for operator in report("ops")}
    assert set(OPERATORS.split()) <= set(feedmill("ops").stdout.split())
    assert [operator["name"] for operator in report("ops", "resize")] == ["resize"]
    described = feedmill("ops", "resize").stdout
    assert all(word in described for word in ["size", "interpolation", "lanczos"])
