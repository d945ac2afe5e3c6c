"""Operators on pictures of any depth and bands, against NumPy, PyTorch and OpenCV in floats."""

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.v2 import functional as F

from deep import (
    NUMBERS,
    SHARES,
    as_array,
    as_tensor,
    assert_within,
    branches,
    deep_picture,
    runs,
    save,
    shares,
    under_oclgrind,
    white,
)
from driver import failures, pipeline, rows, run

KINDS = {
    "grey-u16.png": (np.uint16, 1),
    "rgb-u16.png": (np.uint16, 3),
    "grey-f32.tif": (np.float32, 1),
    "rgb-f32.tif": (np.float32, 3),
    "two-i16.tif": (np.int16, 2),
    "five-u8.tif": (np.uint8, 5),
    "thirteen-u16.tif": (np.uint16, 13),
}


def save_kinds(folder, names=KINDS):
    return {name: save(folder / name, deep_picture(*KINDS[name])) for name in names}


def check(tmp_path, cases, tolerance, names=KINDS, output=SHARES):
    """Compares each case, which is its operators and a function of the picture, on every device."""
    pictures = save_kinds(tmp_path / "in", names)
    chains = {name: ops for name, (ops, _) in cases.items()}
    for device, key, name, actual in branches(tmp_path, tmp_path / "in", chains, output):
        expected = np.asarray(cases[name][1](pictures[key]), np.float32)
        assert_within(actual, expected, tolerance, f"{name} of {key} on {device}")


def in_torch(function, *arguments, **options):
    return lambda picture: as_array(function(as_tensor(shares(picture)), *arguments, **options))


def test_crops_flips_turns_and_padding_are_exact(tmp_path):
    def padded(mode):
        return lambda picture: np.pad(picture, [(3, 3), (3, 3), (0, 0)], mode)

    crop = {"op": "crop", "top": 5, "left": 7, "height": 20, "width": 31}
    cases = {
        "crop": ([crop], lambda picture: picture[5:25, 7:38]),
        "flips": (
            [{"op": "horizontal_flip", "p": 1}, {"op": "vertical_flip", "p": 1}, crop],
            lambda picture: picture[::-1, ::-1][5:25, 7:38],
        ),
        "turn": ([{"op": "rotate", "angle": 90, "expand": True}], np.rot90),
        "half_turn": (
            [{"op": "rotate", "angle": 180, "interpolation": "bilinear"}],
            lambda picture: np.rot90(picture, 2),
        ),
        "black": ([{"op": "pad", "padding": 3}], padded("constant")),
        "reflect": ([{"op": "pad", "padding": 3, "padding_mode": "reflect"}], padded("reflect")),
        "nearest": (
            [{"op": "resize", "size": [74, 159], "interpolation": "nearest"}],
            lambda picture: picture.repeat(2, 0).repeat(3, 1),
        ),
    }
    check(tmp_path, cases, 0, output=NUMBERS)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_deep_picture_is_turned_upright(tmp_path, orientation):
    picture = deep_picture(np.uint16, 13)
    save(tmp_path / "in/a.tif", picture, extratags=[(274, "H", 1, orientation, True)])
    upright = picture.transpose(1, 0, 2) if orientation > 4 else picture
    upright = upright[
        :: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1
    ]
    cases = {"crop": [{"op": "crop", "top": 2, "left": 3, "height": 30, "width": 20}]}
    for device, _, _, actual in branches(tmp_path, tmp_path / "in", cases):
        assert_within(actual, upright[2:32, 3:23].astype(np.float32), 0, device)


def test_resizing_is_within_a_ten_thousandth_of_pytorchs(tmp_path):
    def interpolate(tensor, size, mode, antialias):
        return torch.nn.functional.interpolate(tensor[None], size, mode=mode, antialias=antialias)[0]

    cases = {
        f"{mode}_{size[0]}_{antialias}".lower(): (
            [{"op": "resize", "size": size, "interpolation": mode, "antialias": antialias}],
            in_torch(interpolate, size, mode, antialias),
        )
        for mode in ("bilinear", "bicubic")
        for size in ([5, 9], [29, 70], [111, 24])
        for antialias in (True, False)
    }
    flip = {"op": "vertical_flip", "p": 1}
    crop = {"op": "crop", "top": -2, "left": 4, "height": 30, "width": 40, "pad_if_needed": True}
    cases["fused"] = (
        [flip, crop, {"op": "resize", "size": [17, 23]}, flip, {"op": "center_crop", "size": [21, 11]}],
        in_torch(
            lambda t: F.center_crop(F.resize(F.crop(t.flip(1), -2, 4, 30, 40), [17, 23]).flip(1), [21, 11])
        ),
    )
    check(tmp_path, cases, 1e-4)


def test_warps_match_pillow_in_floats(tmp_path):
    def rotated(resample):
        def rotate(picture):
            planes = [Image.fromarray(plane) for plane in shares(picture).transpose(2, 0, 1).copy()]
            return np.dstack([plane.rotate(17, resample, fillcolor=0.2) for plane in planes])

        return rotate

    cases = {
        name: ([{"op": "rotate", "angle": 17, "interpolation": name, "fill": 51}], rotated(resample))
        for name, resample in [
            ("nearest", Image.NEAREST),
            ("bilinear", Image.BILINEAR),
            ("bicubic", Image.BICUBIC),
        ]
    }
    check(tmp_path, cases, 2e-4)


def test_blurs_match_torchvision(tmp_path):
    def box(tensor):
        return torch.nn.functional.avg_pool2d(F.pad(tensor, [2, 1], padding_mode="reflect"), (3, 5), 1)

    cases = {
        "gaussian": (
            [{"op": "gaussian_blur", "kernel_size": 7, "sigma": 1.5}],
            in_torch(F.gaussian_blur, 7, 1.5),
        ),
        "box": ([{"op": "box_blur", "kernel_size": [5, 3]}], in_torch(box)),
    }
    check(tmp_path, cases, 1e-4)


def test_colour_operators_match_torchvision_on_16_bits(tmp_path):
    def grey(tensor):
        # torchvision rounds red's weight to 0.2989.
        return (
            (tensor * torch.tensor([0.299, 0.587, 0.114])[:, None, None]).sum(0, True)
            if len(tensor) == 3
            else tensor
        )

    cases = {
        "brightness": ([{"op": "brightness", "factor": 1.3}], in_torch(F.adjust_brightness, 1.3)),
        "contrast": ([{"op": "contrast", "factor": 1.4}], in_torch(F.adjust_contrast, 1.4)),
        "saturation": ([{"op": "saturation", "factor": 0.4}], in_torch(F.adjust_saturation, 0.4)),
        "hue": ([{"op": "hue", "factor": -0.2}], in_torch(F.adjust_hue, -0.2)),
        "gamma": ([{"op": "gamma", "gamma": 0.6, "gain": 1.1}], in_torch(F.adjust_gamma, 0.6, 1.1)),
        "sharpness": ([{"op": "sharpness", "factor": 1.5}], in_torch(F.adjust_sharpness, 1.5)),
        "invert": ([{"op": "invert"}], in_torch(F.invert)),
        "solarize": ([{"op": "solarize", "threshold": 100.5}], in_torch(F.solarize, 100.5 / 255)),
        "grayscale": ([{"op": "grayscale"}], in_torch(lambda tensor: grey(tensor).expand(tensor.shape))),
        "exposure": ([{"op": "exposure", "stops": 0.5}], in_torch(F.adjust_brightness, 2**0.5)),
        "levels": (
            [{"op": "scale_levels", "multiplier": 0.5, "offset": 51}],
            lambda picture: shares(picture) / 2 + 0.2,
        ),
    }
    check(tmp_path, cases, 1e-4, ["grey-u16.png", "rgb-u16.png"])


def test_each_band_is_scaled_and_only_whole_numbers_are_clipped(tmp_path):
    def clipped(function):
        def apply(picture):
            result = function(shares(picture))
            lowest = np.iinfo(picture.dtype).min / white(picture) if picture.dtype.kind != "f" else None
            return result if lowest is None else result.clip(lowest, 1)

        return apply

    def contrast(picture):
        mean = (picture @ [0.299, 0.587, 0.114] if picture.shape[2] == 3 else picture).mean()
        return mean + 1.5 * (picture - mean)

    y, x = np.mgrid[:37, :53, :1][:2]
    gain = 1 - 0.7 * ((2 * x - 52) ** 2 + (2 * y - 36) ** 2) / (37**2 + 53**2)
    cases = {
        "brightness": ([{"op": "brightness", "factor": 3}], clipped(lambda picture: 3 * picture)),
        "contrast": ([{"op": "contrast", "factor": 1.5}], clipped(contrast)),
        "vignette": ([{"op": "vignette", "strength": 0.7}], clipped(lambda picture: picture * gain)),
    }
    check(tmp_path, cases, 1e-5)


def test_autocontrast_and_equalize_work_at_full_depth(tmp_path):
    # Twelve bits in sixteen, as from an X-ray, and metres with holes.
    pictures = {
        "xray.png": save(tmp_path / "in/xray.png", deep_picture(np.uint16, 1, (90, 80)) // 16 + 100),
        "bands.tif": save(tmp_path / "in/bands.tif", deep_picture(np.int16, 5) // 8),
    }
    metres = np.float32(np.random.default_rng(1).permutation(30 * 40).reshape(30, 40, 1) / 8 + 2)
    metres[3, 4] = np.nan
    pictures["metres.tif"] = save(tmp_path / "in/metres.tif", metres)

    def equalized(band):
        ordered = np.sort(band[~np.isnan(band)])
        lowest = np.searchsorted(ordered, ordered[0], "right")
        reached = np.searchsorted(ordered, band, "right")
        return np.where(np.isnan(band), np.nan, (reached - lowest) / (len(ordered) - lowest))

    def stretched(band):
        return (band - np.nanmin(band)) / (np.nanmax(band) - np.nanmin(band))

    references = {"autocontrast": stretched, "equalize": equalized}
    cases = {name: [{"op": name}] for name in references}
    for device, key, name, actual in branches(tmp_path, tmp_path / "in", cases, SHARES):
        expected = np.dstack(
            [references[name](band) for band in np.float64(pictures[key]).transpose(2, 0, 1)]
        )
        assert_within(actual, expected, 1e-6, f"{name} of {key} on {device}")


def test_nan_stays_within_a_filters_reach(tmp_path):
    picture = deep_picture(np.float32, 1, (40, 40))
    picture[20, 10] = np.nan
    save(tmp_path / "in/a.tif", picture)
    cases = {
        "blur": [{"op": "gaussian_blur", "kernel_size": [3, 5]}],
        "half": [{"op": "resize", "size": 20}],
        "shift": [{"op": "affine", "translate": [2, 1.5], "interpolation": "bicubic"}],
        "contrast": [{"op": "contrast", "factor": 0.5}],
    }
    # Halving reads the input from 2i - 1 to 2i + 2.
    expected = {"blur": 3 * 5, "half": 2 * 2, "shift": 4, "contrast": 1}
    for device, _, name, actual in branches(tmp_path, tmp_path / "in", cases):
        assert np.isnan(actual).sum() == expected[name], f"{name} on {device}"


def test_noise_has_its_strength_in_each_band_however_small(tmp_path):
    save(tmp_path / "in/a.tif", np.full((120, 120, 6), 30_000, np.uint16))
    cases = {
        "normal": [{"op": "gaussian_noise", "sigma": 1e-4, "mean": 1e-3}],
        "speckle": [{"op": "salt_and_pepper", "amount": 0.2, "salt": 0.25}],
    }
    for _, _, name, actual in branches(tmp_path, tmp_path / "in", cases):
        numbers = np.float64(actual.reshape(-1, 6))
        if name == "normal":
            assert np.allclose(numbers.mean(0), 30_065.535, rtol=0, atol=0.25)
            assert np.allclose(numbers.std(0), 6.5535, rtol=0.03)
            assert np.abs(np.corrcoef(numbers.T) - np.eye(6)).max() < 0.04
        else:
            assert np.allclose([(numbers == 0).mean(), (numbers == 65_535).mean()], [0.15, 0.05], atol=0.01)


def test_erasing_paints_the_rectangle_of_an_8_bit_picture(tmp_path):
    erase = {"op": "random_erasing", "value": 51, "scale": [0.1, 0.2]}
    save(tmp_path / "plain/a.png", np.zeros((37, 53, 3), np.uint8))
    [(_, plain)] = rows(run(pipeline(tmp_path, tmp_path / "plain", [erase])))
    picture = save(tmp_path / "in/a.tif", deep_picture(np.uint16, 13))
    expected = np.where(plain["image"][..., :1] == 51, 13_107, picture)
    assert (expected != picture).any()
    for device, batches in runs(pipeline(tmp_path, tmp_path / "in", [erase], {"image": NUMBERS})):
        assert_within(batches[0].tensors["image"][0], np.float32(expected), 0, device)


def test_erasing_without_clipping_gives_standard_normal_noise_after_normalising(tmp_path):
    save(tmp_path / "in/a.png", np.full((300, 300, 3), 255, np.uint8))
    erase = {
        "op": "random_erasing",
        "value": 200,
        "sigma": 51,
        "clip": False,
        "scale": [0.3, 0.4],
        "ratio": [1, 1],
    }
    output = {"scaling": "none", "mean": [200], "std": [51]}
    for _, batches in runs(pipeline(tmp_path, tmp_path / "in", [erase], {"image": output})):
        image = batches[0].tensors["image"]
        noise = image[image != image[0, 0, 0, 0]]
        assert image[0, 0, 0, 0] == np.float32(55) / np.float32(51)
        assert abs(noise.mean()) < 0.02
        assert abs(noise.std() - 1) < 0.02
        assert noise.max() > 3


def test_rows_of_different_depths_are_mixed_as_shares_of_white(tmp_path):
    pictures = [
        save(tmp_path / "in/0/a.png", deep_picture(np.uint8, 3, seed=1)),
        save(tmp_path / "in/1/b.png", deep_picture(np.uint16, 1, seed=2)),
        save(tmp_path / "in/2/c.tif", deep_picture(np.float32, 3, seed=3)),
    ]
    stack = np.stack([np.broadcast_to(shares(picture), (37, 53, 3)) for picture in pictures])
    path = pipeline(
        tmp_path, tmp_path / "in", [{"op": "mixup", "alpha": 5}], {"image": {"layout": "nhwc"}}, batch_size=3
    )
    for device, [batch] in runs(path):
        weights = batch.tensors["label.soft"]
        assert ((weights > 0).sum(1) == 2).all()
        assert_within(batch.tensors["image"], np.tensordot(weights, stack, 1), 1e-6, device)


def test_an_operator_of_8_bits_rounds_whole_numbers_and_keeps_their_scale(tmp_path):
    cases = {
        "posterize": (
            [{"op": "posterize", "bits": 5}],
            lambda picture: (np.rint(picture / 257).astype(int) & 0xF8) * 257,
        )
    }
    check(tmp_path, cases, 0, ["grey-u16.png", "rgb-u16.png"], NUMBERS)


@pytest.mark.parametrize(
    ("op", "name", "words"),
    [
        ({"op": "posterize", "bits": 3}, "grey-f32.tif", "1 band of floats"),
        ({"op": "fog"}, "thirteen-u16.tif", "13 bands of 16 bits"),
        ({"op": "hue", "factor": 0.1}, "two-i16.tif", "2 bands of 16 signed bits"),
        ({"op": "pad", "padding": 2, "fill": [1, 2, 3]}, "five-u8.tif", "5 bands of 8 bits"),
        ({"op": "color_temperature", "shift": 9}, "grey-u16.png", "1 band of 16 bits"),
    ],
)
def test_an_operator_without_a_meaning_there_is_refused_by_name(tmp_path, op, name, words):
    save_kinds(tmp_path / "in", [name])
    error = failures(run(pipeline(tmp_path, tmp_path / "in", [op], {"image": NUMBERS}, on_error="skip")))[
        name
    ]
    assert f"`{op['op']}`" in error
    assert words in error


def test_alpha_follows_the_geometry_and_no_colour_operator(tmp_path):
    picture = save(tmp_path / "in/a.png", deep_picture(np.uint16, 4))
    cases = {"all": [{"op": "invert"}, {"op": "pad", "padding": 1, "fill": 255}]}
    expected = cv2.copyMakeBorder(
        np.dstack([~picture[..., :3], picture[..., 3]]),
        1,
        1,
        1,
        1,
        cv2.BORDER_CONSTANT,
        value=(65_535,) * 3 + (0,),
    )
    for device, _, _, actual in branches(tmp_path, tmp_path / "in", cases, NUMBERS | {"channels": "rgba"}):
        assert_within(actual, np.float32(expected), 0, device)


def test_a_users_kernel_takes_floats(tmp_path):
    source = """
        kernel void reverse(global const float *image, global float *result, int bands, int white) {
            const size_t first = (get_global_id(1) * get_global_size(0) + get_global_id(0)) * bands;
            for (int band = 0; band < bands; band++)
                result[first + band] = white - image[first + bands - 1 - band];
        }"""
    scalars = {"bands": {"int": "in0.bands"}, "white": {"int": "in0.white"}}
    op = {"op": "kernel", "name": "reverse", "source": source, "pixels": "float", "scalars": scalars}
    pictures = save_kinds(tmp_path / "in") | {
        "rgb.png": save(tmp_path / "in/rgb.png", deep_picture(np.uint8, 3))
    }
    results = rows(run(pipeline(tmp_path, tmp_path / "in", [op], {"image": NUMBERS}, device="opencl:0")))
    assert len(results) == len(pictures)
    for key, row in results:
        assert_within(row["image"], white(pictures[key]) - np.float32(pictures[key])[..., ::-1], 0, key)


def test_signed_numbers_are_inverted_and_equalized_between_0_and_white(tmp_path):
    picture = save(tmp_path / "in/a.tif", np.abs(deep_picture(np.int16, 1) // 2))
    cases = {"invert": [{"op": "invert"}], "clahe": [{"op": "clahe", "tiles": 1, "clip_limit": 0}]}
    for device, _, name, actual in branches(tmp_path, tmp_path / "in", cases, NUMBERS | {"dtype": "u16"}):
        ranks = np.searchsorted(np.sort(picture, None), picture, "right") / picture.size
        assert_within(actual, 32_767 - picture if name == "invert" else 32_767 * ranks, 1, device)


@pytest.mark.parametrize("has_image", [True, False])
def test_a_kernel_that_gives_only_a_tensor_gets_every_band_of_mixed_rows(tmp_path, has_image):
    source = (
        "kernel void last(global float *image, global float *out, int bands) { *out = image[bands - 1]; }"
    )
    last = {"op": "kernel", "name": "last", "source": source, "pixels": "float"}
    last |= {"scalars": {"bands": {"int": "in0.bands"}}, "results": {"out": {"dtype": "f32", "shape": []}}}
    pictures = [save(tmp_path / f"in/{n}/a.tif", deep_picture(np.uint16, 13, seed=n)) for n in range(2)]
    outputs = {"last": {"layout": "raw"}} | ({"image": NUMBERS | {"from": "input"}} if has_image else {})
    ops = [{"op": "horizontal_flip", "p": 1}, {"op": "mixup"}, last]
    [batch] = run(pipeline(tmp_path, tmp_path / "in", ops, outputs, batch_size=2, device="opencl:0"))
    # Each row takes the same share of the other, so the two sum to what they did.
    corners = [float(picture[0, -1, -1]) for picture in pictures]
    assert batch.tensors["last"].sum() == pytest.approx(sum(corners), abs=0.02)
    assert min(corners) < batch.tensors["last"][0] < max(corners)


def test_the_kernels_cause_no_stray_access_or_race(tmp_path):
    for number, (dtype, bands) in enumerate([(np.uint16, 3), (np.uint8, 3), (np.uint16, 1)]):
        save(tmp_path / f"in/{number}.png", deep_picture(dtype, bands, (9 + number, 12)))
    ops = [
        {"op": "resize", "size": [7, 10], "interpolation": "bicubic"},
        {"op": "warp_affine", "angle": 20, "interpolation": "bicubic", "padding_mode": "reflect"},
        {"op": "rotate", "angle": 20, "interpolation": "bilinear", "fill": [1, 2, 3]},
        {"op": "color_jitter", "contrast": 0.3, "saturation": 0.3, "hue": 0.1},
        {"op": "sharpness", "factor": 2},
        {"op": "random_erasing", "value": "random"},
        {"op": "mixup"},
        {"op": "random_crop", "size": [4, 5], "id": "mixed"},
        {"op": "equalize", "from": "input", "p": 0.4},
        {"op": "posterize", "bits": 4, "id": "whole"},
    ]
    outputs = {"mixed": {"from": "mixed"}, "whole": {"from": "whole", "dtype": "f16", "pad_to": "batch"}}
    outputs = {name: output | {"memory": "device"} for name, output in outputs.items()}
    path = pipeline(tmp_path, tmp_path / "in", ops, outputs, batch_size=3)
    [batch], statistics = under_oclgrind(path, tmp_path)
    steps = ["resample", "warp", "point_ops", "convolve", "compose", "measure"]
    assert {"convert_pixels", *(f"{step}_bands" for step in steps)} <= statistics["device_times"][
        "kernels"
    ].keys()
    for name in outputs:
        assert_within(batch.tensors[name], run(path)[0].tensors[name], 1e-5, name)
