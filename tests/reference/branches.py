"""Runs many chains of operators as branches of one pipeline, beside torchvision's results."""

from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional

from driver import PIXELS, pipeline, rows, run_everywhere
from pictures import upright

HORIZONTAL_FLIP = {"op": "horizontal_flip", "p": 1}
VERTICAL_FLIP = {"op": "vertical_flip", "p": 1}


def resize(size, interpolation="bilinear", **more):
    return {"op": "resize", "size": size, "interpolation": interpolation, **more}


def crop(top, left, height, width):
    return {"op": "crop", "top": top, "left": left, "height": height, "width": width}


def center_crop(size):
    return {"op": "center_crop", "size": size}


def torchvision(image, chain):
    for op in chain:
        arguments = {name: value for name, value in op.items() if name not in ("op", "p")}
        if "interpolation" in op:
            arguments["interpolation"] = InterpolationMode(op["interpolation"])
        if op["op"] == "center_crop":
            arguments = {"output_size": op["size"]}
        image = getattr(functional, op["op"])(image, **arguments)
    return image


def run_chains(scratch, images, chains):
    """Each file's key, with its picture from each chain."""
    ops, outputs = [], {}
    for number, chain in enumerate(chains):
        branch = [dict(op) for op in chain]
        branch[0]["from"], branch[-1]["id"] = "input", f"chain{number}"
        ops += branch
        outputs[f"chain{number}"] = PIXELS | {"from": f"chain{number}"}
    delivered = rows(run_everywhere(pipeline(scratch, images, ops, outputs)))
    assert len(delivered) == len(list(images.iterdir()))
    return [(key, [row[name] for name in outputs]) for key, row in delivered]


def beside_torchvision(scratch, images, chains):
    """A name, the picture and its reference, for each file and chain."""
    for key, pictures in run_chains(scratch, images, chains):
        image = upright(images / key)
        for chain, picture in zip(chains, pictures, strict=True):
            yield f"{key} {chain}", picture, torchvision(image, chain)
