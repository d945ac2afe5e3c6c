"""pipelines/eval.toml against torchvision's evaluation transform."""

import numpy as np
import pytest
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from compare import assert_close
from driver import ROOT, rows, run_everywhere
from pictures import save_all, scene, upright

MEAN = np.array([0.485, 0.456, 0.406])
STD = np.array([0.229, 0.224, 0.225])
# The tensor is turned back into levels, which rounding in f32 blurs by this much at most.
ROUNDING = 1e-3


@pytest.fixture
def made(tmp_path):
    sizes = [(375, 500), (500, 333), (256, 256), (97, 131), (1200, 1601), (257, 900)]
    return save_all(
        tmp_path, {f"{seed % 3}/{seed}.jpg": scene(*size, seed) for seed, size in enumerate(sizes)}
    )


@pytest.fixture
def real(data):
    return data / "photos"


@pytest.mark.parametrize("photos", ["made", "real"])
def test_eval_is_within_one_level_of_torchvision_with_the_same_bytes_everywhere(request, photos):
    folder = request.getfixturevalue(photos)
    delivered = rows(run_everywhere(ROOT / "pipelines/eval.toml", "--input", folder))
    dataset = ImageFolder(folder, v2.Compose([v2.Resize(256), v2.CenterCrop(224)]), loader=upright)
    assert [(str(folder / key), row["label"]) for key, row in delivered] == dataset.samples
    pairs = (
        (key, (row["image"].transpose(1, 2, 0) * STD + MEAN) * 255, reference)
        for (key, row), (reference, _) in zip(delivered, dataset, strict=True)
    )
    assert_close(pairs, 1 + ROUNDING)
