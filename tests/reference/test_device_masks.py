"""Masks that kernels draw, against the pixels of the same pictures and against the host's masks."""

import numpy as np
import pytest

from annotated import branches, op, random_coco
from deep import DEVICES, deep_picture, save, under_oclgrind
from driver import pipeline, run, run_with_statistics

NEAREST = {"interpolation": "nearest"}
FIT = op("resize", size=[40, 56], **NEAREST)
# Each keeps whole pixels, so that the picture shows what its mask must be.
CHAINS = {
    "cropped": [op("random_resized_crop", size=[33, 41], **NEAREST), op("horizontal_flip", p=0.5)],
    "corners": [op("resize", size=[29, 70], antialias=False, **NEAREST), op("center_crop", size=[35, 50])],
    "turned": [FIT, op("rotate", angle={"uniform": [-180, 180]}), op("vertical_flip", p=1)],
    "mirrored": [FIT, op("pad", padding=9, padding_mode="reflect")],
    "padded_warp": [FIT, op("warp_affine", angle=25, scale=0.6, padding_mode="symmetric", **NEAREST)],
    "perspective": [FIT, op("random_perspective", p=1, **NEAREST)],
    "transposed": [FIT, op("center_crop", size=40), op("rotate90", transpose=0.5), op("mask_crop", size=30)],
    "elastic": [FIT, op("elastic", alpha=300, padding_mode="reflect", **NEAREST)],
    "grid": [FIT, op("grid_distortion", normalized=False, **NEAREST)],
    "holed": [FIT, op("coarse_dropout", holes=[2, 5], hide_masks=True)],
    "cut": [FIT, op("cutmix", per="sample")],
    "tiled": [FIT, op("mosaic", size=[60, 90]), op("rotate", angle=10)],
}
ON_DEVICES = {name: route for name, route in DEVICES.items() if not name.startswith("cpu")}


@pytest.fixture(scope="module")
def coco(tmp_path_factory):
    sizes = np.array([[48, 64], [70, 31], [50, 50], [20, 90], [64, 48]])
    return random_coco(tmp_path_factory.mktemp("coco"), sizes.tolist(), [3, 7, 0, 1, 5])


def on_device(path, flags, env, **options):
    batches, statistics = run_with_statistics(path, *flags, env=env, **options)
    assert "masks" in statistics["device_times"]["kernels"]
    return batches


def assert_same_masks(batches, expected):
    for batch, other in zip(batches, expected, strict=True):
        for name in [name for name in other.tensors if name.endswith(".mask")]:
            assert batch.tensors[name].dtype == other.tensors[name].dtype
            assert np.array_equal(batch.tensors[name], other.tensors[name]), name


@pytest.mark.parametrize("device", ON_DEVICES)
@pytest.mark.parametrize("dtype", ["u8", "i32", "i64"])
def test_classes_are_those_that_the_pixels_show(tmp_path, coco, device, dtype):
    ops, outputs = branches(CHAINS, mask="classes", mask_dtype=dtype, memory="device")
    for batch in on_device(coco.pipeline(tmp_path, ops, outputs, batch_size=5, epochs=2), *DEVICES[device]):
        for name in CHAINS:
            red, _, blue = np.moveaxis(batch.tensors[name].astype(np.int64), -1, 0)
            expected = np.where(blue == 255, red, 255 if dtype == "u8" else -100)
            assert np.array_equal(batch.tensors[f"{name}.mask"], expected), name


@pytest.mark.parametrize("device", ON_DEVICES)
def test_instances_and_padded_rows_are_the_hosts(tmp_path, coco, device):
    ops, outputs = branches(CHAINS, mask="instances", memory="device")
    outputs["whole"] = {"from": "input", "mask": "classes", "pad_to": "batch", "memory": "device"}
    path = coco.pipeline(tmp_path, ops, outputs, batch_size=4, last_batch="pad")
    expected = run(path)
    assert expected[0].tensors["tiled.mask"].any()
    assert_same_masks(on_device(path, *DEVICES[device]), expected)


@pytest.mark.parametrize("limits", [{}, {"memory": "128MiB"}])
def test_a_mask_with_more_runs_than_pixels_reaches_the_device_too(tmp_path, limits):
    masks = []
    for number, size in enumerate([(900, 1000), (30, 30)]):
        save(tmp_path / f"in/{number}.png", np.zeros((*size, 3), np.uint8))
        masks.append(save(tmp_path / f"masks/{number}.png", deep_picture(np.uint8, 1, size) // 8))
    ops = [op("center_crop", size=20), op("horizontal_flip", p=1)]
    output = {"mask": "classes", "memory": "device"}
    source = {"masks": str(tmp_path / "masks")}
    path = pipeline(tmp_path, tmp_path / "in", ops, {"image": output}, source, batch_size=2, limits=limits)
    [batch] = on_device(path, ["--device", "opencl:0"], {})
    expected = [masks[0][440:460, 490:510, 0], masks[1][5:25, 5:25, 0]]
    assert np.array_equal(batch.tensors["image.mask"], np.flip(expected, 2))


def test_drawing_masks_causes_no_stray_access(tmp_path, coco):
    small = {name: [*chain, op("random_crop", size=[5, 7])] for name, chain in CHAINS.items()}
    small = {name: small[name] for name in ("corners", "turned", "padded_warp", "elastic", "grid", "cut")}
    ops, outputs = branches(small, mask="classes", mask_dtype="i64", memory="device")
    outputs["objects"] = {"from": "turned", "mask": "instances", "memory": "device"}
    path = coco.pipeline(tmp_path, ops, outputs, batch_size=5)
    assert_same_masks(under_oclgrind(path, tmp_path)[0], run(path))
