"""The scripts in examples/training run on data that their own tools wrote."""

import math
import runpy
import sys

import datasets
import numpy as np
import pandas as pd
import pytest
import tokenizers
import torch
import transformers
import webdataset
from accelerate.state import AcceleratorState, GradientState
from PIL import Image

from detection_sets import CLASSES, detection_set, yolo_folder
from driver import ROOT
from pictures import save_all, scene

EXAMPLES = ROOT / "examples/training"
BREEDS = ["beagle", "collie", "pug"]
LAYERS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs an example in this process, which spares importing its libraries, and gives its variables."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        names = runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        loader = names.get("loader") if "train" not in names else names["train"]
        assert loader.device.type == ("cuda" if torch.cuda.is_available() else "cpu")
        assert "loss" not in names or math.isfinite(names["loss"].item())
        return names

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    yield run
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()


def photos(count):
    return [scene(48 + 8 * (number % 3), 64, number) for number in range(count)]


def test_there_are_eight_of_under_40_lines():
    lengths = [len(path.read_text().splitlines()) for path in EXAMPLES.glob("*.py")]
    assert len(lengths) == 8
    assert max(lengths) < 40


def test_a_hugging_face_set_under_trainer(run, tmp_path):
    features = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(names=BREEDS)})
    for split, count in (("train", 20), ("test", 6)):
        rows = {"image": photos(count), "label": [number % 3 for number in range(count)]}
        datasets.Dataset.from_dict(rows, features).to_parquet(tmp_path / f"set/data/{split}-00000.parquet")
    config = transformers.ConvNextConfig(hidden_sizes=[8, 8], depths=[1, 1], num_stages=2)
    transformers.ConvNextForImageClassification(config).save_pretrained(tmp_path / "model")
    trainer = run("hugging_face.py", tmp_path / "set", tmp_path / "model")["trainer"]
    assert trainer.state.global_step == 6
    assert trainer.model.config.id2label == dict(enumerate(BREEDS))
    assert sum("eval_accuracy" in entry for entry in trainer.state.log_history) == 2


def test_a_kaggle_table_under_lightning(run, tmp_path):
    table = pd.DataFrame({"id": [f"a{number:x}" for number in range(24)], "breed": BREEDS * 8})
    table.assign(fold=table.index % 4).to_csv(tmp_path / "train.csv", index=False)
    save_all(
        tmp_path, {f"train/{name}.jpg": photo for name, photo in zip(table["id"], photos(24), strict=True)}
    )
    names = run("kaggle_folds.py", tmp_path, "test_resnet", 1)
    assert (len(names["train"].dataset), len(names["val"].dataset)) == (18, 6)
    assert names["trainer"].global_step == 6
    assert math.isfinite(names["trainer"].callback_metrics["val_loss"])


def test_timms_recipe(run, tmp_path):
    save_all(tmp_path / "set", {f"{BREEDS[n % 3]}/{n}.jpg": photo for n, photo in enumerate(photos(24))})
    names = run("timm_recipe.py", tmp_path / "set", "test_resnet")
    assert (len(names["train"].dataset), len(names["val"].dataset)) == (18, 6)
    assert names["soft_labels"].sum(1).tolist() == pytest.approx([1] * 8)
    assert names["soft_labels"].min() >= 0.1 / 3 - 1e-6


def test_a_yolo_folder_with_mosaic(run, tmp_path):
    names = run("yolo_mosaic.py", yolo_folder(tmp_path / "set", 8))
    assert names["loader"].dataset.classes == ["", *CLASSES]
    assert names["images"].shape == (4, 3, 320, 320)
    assert names["counts"].sum() > 0


def test_detr_on_coco(run, tmp_path):
    detection_set(tmp_path / "photos", 4).as_coco(str(tmp_path / "images"), str(tmp_path / "objects.json"))
    backbone = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4] * 4, depths=[1] * 4)
    widths = {"d_model": 32, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    config = transformers.DetrConfig(backbone_config=backbone, encoder_layers=1, decoder_layers=1, **widths)
    transformers.DetrForObjectDetection(config).save_pretrained(tmp_path / "model")
    names = run("detr_coco.py", tmp_path / "images", tmp_path / "objects.json", tmp_path / "model")
    assert list(names["images"].shape[2:]) == names["sizes"].amax(0).tolist()
    assert all(((target["boxes"] > 0) & (target["boxes"] < 1)).all() for target in names["targets"])


def test_segmentation_with_albumentations(run, tmp_path):
    for number, photo in enumerate(photos(4)):
        mask = Image.fromarray((np.asarray(photo)[..., 0] // 86).astype(np.uint8))
        save_all(tmp_path, {f"photos/{number}.jpg": photo, f"masks/{number}.png": mask})
    classes = run("segmentation.py", tmp_path / "photos", tmp_path / "masks", 3)["classes"]
    assert classes.shape == (4, 256, 256)
    assert classes.unique().tolist() == [0, 1, 2, 255]


def test_clip_on_shards_under_accelerate(run, tmp_path):
    (tmp_path / "shards").mkdir()
    with webdataset.ShardWriter(f"{tmp_path}/shards/%03d.tar", maxcount=6, verbose=0) as shards:
        for number, photo in enumerate(photos(18)):
            shards.write({"__key__": f"{number:04}", "jpg": photo, "txt": f"a {BREEDS[number % 3]}"})
    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: n for n, word in enumerate(["-", "a", *BREEDS])})
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="-", model_max_length=8
    )
    tokenizer.save_pretrained(tmp_path / "model")
    config = transformers.CLIPConfig(
        text_config=LAYERS | {"vocab_size": 8}, vision_config=LAYERS, projection_dim=8
    )
    transformers.CLIPModel(config).save_pretrained(tmp_path / "model")
    names = run("clip_shards.py", tmp_path / "shards", tmp_path / "model")
    assert names["tokens"]["input_ids"][:, 0].tolist() == [1] * 8
    assert (tmp_path / "clip/feedmill_loader_0_rank_0.json").exists()


def test_a_diffusion_set_with_buckets_and_captions(run, tmp_path, capsys):
    for number, size in enumerate([(60, 100), (62, 100), (100, 60), (80, 80)]):
        name = f"{'4_wide' if number < 2 else '2_other'}/{number}"
        save_all(
            tmp_path / "set", {f"{name}.png": scene(*size), f"{name}.txt": f"{size[0] // 10}\n".encode()}
        )
    run("diffusion_buckets.py", tmp_path / "set")
    steps = sorted(line.partition(":")[0] for line in capsys.readouterr().out.splitlines())
    assert steps == ["[2, 3, 256, 256] '8'", "[2, 3, 320, 192] '10'", *["[4, 3, 192, 320] '6'"] * 2]
