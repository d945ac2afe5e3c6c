"""A pretrained model sees in feedmill's batches what it sees in torchvision's."""

from pathlib import Path

import pytest
import timm
import torch
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from feedmill import ops
from feedmill.torch import Loader

EVAL = Path(__file__).parents[2] / "pipelines/eval.toml"
BATCH_SIZE = 20


@pytest.fixture(scope="module")
def photos(data):
    return data / "photos"


@pytest.fixture(scope="module")
def model(photos):
    """It depends on the photos so that a skipped test downloads nothing."""
    with pytest.MonkeyPatch.context() as patch:
        # The other tests keep the hub's library offline.
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        return timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()


@torch.inference_mode()
def predict(model, loader):
    """Each photo's top-1 class, and its label."""
    steps = [(model(images.cpu()).argmax(1), labels.cpu()) for images, labels in loader]
    return [torch.cat(column) for column in zip(*steps, strict=True)]


def assert_same_classes(model, photos, loader, transform):
    dataset = ImageFolder(photos, transform)
    expected, expected_labels = predict(model, DataLoader(dataset, BATCH_SIZE))
    with loader:
        found, labels = predict(model, loader)

    assert labels.tolist() == expected_labels.tolist()
    # Every photo is of another class, and a model that always gave one answer would agree with itself.
    distinct = len(found.unique())
    assert distinct >= 0.8 * len(dataset)
    differing = [dataset.samples[row][0] for row in (found != expected).nonzero().flatten()]
    agreeing = len(dataset) - len(differing)
    print(f"{agreeing} of {len(dataset)} agree, in {distinct} classes; these do not: {differing}")
    assert agreeing >= 0.99 * len(dataset), differing


def test_the_evaluation_pipeline_gives_torchvisions_classes(model, photos):
    transform = v2.Compose(
        [
            v2.Resize(256),
            v2.CenterCrop(224),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    assert_same_classes(model, photos, Loader(EVAL, input=photos, batch_size=BATCH_SIZE), transform)


def test_the_models_own_preprocessing_gives_torchvisions_classes(model, photos):
    config = timm.data.resolve_model_data_config(model)
    side = config["input_size"][-1]
    loader = Loader(
        input=photos,
        ops=[
            ops.resize(int(side / config["crop_pct"]), interpolation=config["interpolation"]),
            ops.center_crop(side),
        ],
        outputs={"image": {"mean": config["mean"], "std": config["std"]}},
        batch_size=BATCH_SIZE,
    )
    # timm makes this of torchvision's transforms.
    assert_same_classes(model, photos, loader, timm.data.create_transform(**config))
