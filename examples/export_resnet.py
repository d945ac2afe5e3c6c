"""Saves timm's `resnet18.a1_in1k` for the `ort` and `candle` examples: `python export_resnet.py FOLDER`."""

import sys
from pathlib import Path

import timm
import torch
from safetensors.torch import save_file

NAME = "resnet18.a1_in1k"


def export(model: torch.nn.Module, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    save_file(model.state_dict(), folder / "resnet18.safetensors")
    torch.onnx.export(
        model.eval(),
        (torch.zeros(2, 3, 224, 224),),
        folder / "resnet18.onnx",
        input_names=["image"],
        dynamic_axes={"image": {0: "rows"}},
        dynamo=False,
    )


if __name__ == "__main__":
    export(timm.create_model(NAME, pretrained=True), Path(sys.argv[1]))
