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


def op(name, /, **parameters):
    return {"op": name, **parameters}


def paint(level):
    """Makes any picture flat."""
    return op("color_matrix", matrix=[0] * 9, offset=level)


# torchvision's function, where its name is not the operator's.
FUNCTIONS = {
    **{
        name: f"adjust_{name}"
        for name in ("brightness", "contrast", "saturation", "hue", "sharpness", "gamma")
    },
    "grayscale": "rgb_to_grayscale",
}
# What torchvision requires and feedmill does not.
DEFAULTS = {
    "affine": {"angle": 0, "translate": [0, 0], "scale": 1, "shear": 0},
    "perspective": {"startpoints": None, "endpoints": None},
    "grayscale": {"num_output_channels": 3},
}


def parameters_of(op):
    return {name: value for name, value in op.items() if name not in ("op", "p")}


def torchvision(image, chain):
    for op in chain:
        name, arguments = op["op"], DEFAULTS.get(op["op"], {}) | parameters_of(op)
        if "interpolation" in op:
            arguments["interpolation"] = InterpolationMode(op["interpolation"])
        if "factor" in op:
            arguments = {f"{name}_factor": op["factor"]}
        if name == "center_crop":
            arguments = {"output_size": op["size"]}
        image = getattr(functional, FUNCTIONS.get(name, name))(image, **arguments)
    return image


def as_branches(chains, **output):
    """The operators and outputs that run each named chain on the source's image."""
    ops, outputs = [], {}
    for name, chain in chains.items():
        branch = [dict(op) for op in chain]
        branch[0].setdefault("from", "input")
        branch[-1]["id"] = name
        ops += branch
        outputs[name] = PIXELS | {"from": name} | output
    return ops, outputs


def run_chains(scratch, images, chains, runner=run_everywhere, epochs=1, **settings):
    """Each file's key, with its picture from each chain."""
    ops, outputs = as_branches({f"chain{number}": chain for number, chain in enumerate(chains)})
    delivered = rows(runner(pipeline(scratch, images, ops, outputs, epochs=epochs, **settings)))
    assert len(delivered) == epochs * len(list(images.iterdir()))
    return [(key, [row[name] for name in outputs]) for key, row in delivered]


def beside_torchvision(scratch, images, chains):
    """A name, the picture and its reference, for each file and chain."""
    for key, pictures in run_chains(scratch, images, chains):
        image = upright(images / key)
        for chain, picture in zip(chains, pictures, strict=True):
            yield f"{key} {chain}", picture, torchvision(image, chain)
