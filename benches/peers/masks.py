"""Times pipelines/segmentation.toml against DALI, with masks from COCO's polygons and from PNG files."""

import argparse
import itertools
import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pycocotools.coco import COCO

from systems import ROOT
from workload import Workload, cores, peer_command


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--input", type=Path, required=True, metavar="DIR", help="has `images` and `instances.json`")
    add("--device", choices=["cpu", "gpu"], default="cpu")
    add("--feedmill", type=Path, default=ROOT / "target/release/feedmill", metavar="FILE")
    add("--files", type=int, default=1024, help="the images are repeated up to this number (default: 1024)")
    add("--batch-size", type=int, default=64)
    add("--seconds", type=float, default=3, help="the timed part of each run (default: 3)")
    add("--dali-threads", type=int, nargs="+", default=[len(cores())], metavar="N")
    return parser.parse_args()


def write_set(original: Path, folder: Path, files: int) -> None:
    """Writes `images`, and their classes both as `instances.json` and as `masks`."""
    coco: Any = COCO(original / "instances.json")
    images: list[dict[str, Any]] = []
    objects: list[dict[str, Any]] = []
    for name in ("images", "masks"):
        (folder / name).mkdir()
    for number, image in zip(range(files), itertools.cycle(coco.imgs.values())):
        shutil.copy(original / "images" / image["file_name"], folder / f"images/{number}.jpg")
        images.append(image | {"id": number, "file_name": f"{number}.jpg"})
        classes = np.zeros((image["height"], image["width"]), np.uint8)
        for thing in (thing for thing in coco.imgToAnns[image["id"]] if not thing["iscrowd"]):
            objects.append(thing | {"id": len(objects), "image_id": number})
            classes[coco.annToMask(thing) > 0] = thing["category_id"]
        Image.fromarray(classes).save(folder / f"masks/{number}.png")
    (folder / "instances.json").write_text(
        json.dumps(coco.dataset | {"images": images, "annotations": objects})
    )


def feedmill_command(options: argparse.Namespace, workload: Workload, masks: str) -> list[str]:
    folder = Path(workload.input)
    text = (ROOT / "pipelines/segmentation.toml").read_text()
    labels = f"annotations={folder}/instances.json"
    if masks == "png":
        lines = [line for line in text.splitlines() if not line.startswith("annotations")]
        text = "\n".join(lines).replace('kind = "coco"', 'kind = "folder"')
        labels = f"masks={folder}/masks"
    path = folder / f"{masks}.toml"
    path.write_text(text)
    command = [
        options.feedmill,
        "bench",
        path,
        "--json",
        "--input",
        folder / "images",
        "--device",
        options.device,
    ]
    command += ["--batch-size", workload.batch_size, "--seconds", workload.seconds]
    command += ["--set", f"source.{labels}", "--set", f"outputs.image.dtype={workload.dtype}"]
    return [str(part) for part in command]


def rate(command: list[str]) -> float:
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return float(json.loads(output)["samples_per_second"])


def main() -> None:
    options = parse_options()
    with tempfile.TemporaryDirectory() as folder:
        write_set(options.input, Path(folder), options.files)
        workload = Workload(
            folder, "segmentation", options.device == "gpu", options.batch_size, options.seconds
        )
        for masks in ("polygons", "png"):
            ours = rate(feedmill_command(options, workload, masks))
            theirs = max(
                rate(peer_command("run_dali_segmentation.py", workload, masks=masks, threads=threads))
                for threads in options.dali_threads
            )
            print(f"{masks}: feedmill {ours:,.0f}, DALI {theirs:,.0f} images/s: {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
