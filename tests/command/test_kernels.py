"""Users' own kernels from the command line, and the pictures of the operator reference."""

import shutil

import numpy as np

from driver import ROOT, feedmill, report, run

RECIPE = ROOT / "pipelines/custom-kernel.toml"
PROGRAM = ROOT / "pipelines/kernels/unsharp.cl"


def test_kernels_lists_a_files_kernels_with_the_given_types():
    assert "global uchar4* edges" in feedmill("kernels", PROGRAM).stdout
    [kernel] = report("kernels", PROGRAM, "--options", "-DOUT1_T=float")
    assert kernel["name"] == "unsharp"
    assert kernel["parameters"][3:] == ["global float* edges", "int width", "float amount"]


def test_kernels_shows_what_is_wrong(tmp_path):
    (tmp_path / "broken.cl").write_text("kernel void broken() { mistake = 1; }")
    assert "mistake" in feedmill("kernels", tmp_path / "broken.cl", status=2).stderr
    assert "missing.cl" in feedmill("kernels", tmp_path / "missing.cl", status=2).stderr
    assert "--device" in feedmill("kernels", PROGRAM, "--device", "cpu", status=2).stderr


def test_the_recipe_finds_its_kernel_beside_itself_and_notices_an_edit(pets, tmp_path):
    recipe = shutil.copytree(RECIPE.parent, tmp_path / "copy") / RECIPE.name
    [before] = run(recipe, "--input", pets)
    assert before.tensors["edges"].shape == (10, 224, 224)
    assert before.tensors["edges"].any()
    (recipe.parent / "kernels/unsharp.cl").write_text(
        PROGRAM.read_text().replace("edges[at] = ", "edges[at] = -")
    )
    [after] = run(recipe, "--input", pets)
    np.testing.assert_array_equal(after.tensors["edges"], -before.tensors["edges"])


def test_check_finds_a_wrong_argument_list(pets):
    flags = [RECIPE, "--input", pets]
    assert "edges: f32 [" in feedmill("check", *flags).stdout
    assert "int more" in feedmill("check", *flags, "--set", "ops.2.scalars.more.int=1", status=2).stderr


def test_every_operator_gets_a_picture(tmp_path):
    feedmill("ops", "--pictures", tmp_path)
    assert {file.stem for file in tmp_path.iterdir()} == {"original"} | {op["name"] for op in report("ops")}
