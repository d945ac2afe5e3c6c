"""CLAHE, ranks, a user's weights, shot noise and the like on deep pictures, and the draws of shot noise."""

import io
from functools import partial

import cv2
import numpy as np
import pytest
from albumentations.augmentations.pixel import functional as pixel
from PIL import Image
from scipy import ndimage, stats

from branches import as_branches, crop, op
from deep import SHARES, assert_within, branches, deep_picture, save, shares, under_oclgrind, white
from driver import PIXELS, feedmill, pipeline, run
from pictures import encode, noise, save_all

KINDS = {"rgb-u16.png": (np.uint16, 3), "two-i16.tif": (np.int16, 2), "five-f32.tif": (np.float32, 5)}
WEIGHTS = np.float32([[0.5, 0, -1, 0.2], [0.1, 1, 0, 0], [0, 0.3, 0, 0]])


def each_band(function, picture):
    return np.dstack([function(np.ascontiguousarray(band)) for band in picture.transpose(2, 0, 1)])


def test_ranks_weights_and_turns_take_each_band(tmp_path):
    pictures = {name: save(tmp_path / "in" / name, deep_picture(*kind)) for name, kind in KINDS.items()}
    oval = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (6, 5))

    def weighted(band):
        limits = np.iinfo(band.dtype) if band.dtype.kind != "f" else np.finfo(band.dtype)
        return cv2.filter2D(band.astype(float), -1, WEIGHTS, delta=white(band) / 5).clip(
            limits.min, limits.max
        )

    cases = {
        "median": (op("median_blur", kernel_size=5), lambda band: cv2.medianBlur(band, 5), 0),
        "wide": (op("median_blur", kernel_size=7), partial(ndimage.median_filter, size=7, mode="nearest"), 0),
        "eroded": (op("erode", kernel_size=3), lambda band: cv2.erode(band, np.ones((3, 3))), 0),
        "dilated": (op("dilate", kernel_size=[6, 5], element="ellipse"), partial(cv2.dilate, kernel=oval), 0),
        "weighted": (op("filter", weights=WEIGHTS.tolist(), columns=4, offset=51), weighted, 1e-6),
        "turned": (op("rotate90", turns=1), np.rot90, 0),
    }
    chains = {name: [step] for name, (step, _, _) in cases.items()}
    for device, key, name, actual in branches(tmp_path, tmp_path / "in", chains):
        _, function, share = cases[name]
        expected = each_band(function, pictures[key])
        assert_within(actual, expected, share * white(pictures[key]), f"{name} of {key} on {device}")


def test_bands_are_shuffled_and_dropped_out_but_alpha_is_not(tmp_path):
    pictures = {"many.tif": deep_picture(np.uint16, 13), "rgba.png": deep_picture(np.uint16, 4)}
    for name, picture in pictures.items():
        save(tmp_path / "in" / name, picture)
    hole = op("coarse_dropout", holes=[1, 1], height=[5, 5], width=[7, 7], in_pixels=True, value=51)
    chains = {"shuffled": [op("channel_shuffle")], "holed": [hole]}
    for _, key, name, actual in branches(tmp_path, tmp_path / "in", chains):
        picture = pictures[key]
        colours = 3 if key == "rgba.png" else 13
        assert np.array_equal(actual[..., colours:], picture[..., colours:])
        if name == "holed":
            y, x = np.nonzero((actual != picture).any(-1))
            assert (len(y), np.ptp(y), np.ptp(x)) == (35, 4, 6)
            assert (actual[y, x, :colours] == 65535 / 5).all()
            continue
        order = [picture[0, 0].tolist().index(number) for number in actual[0, 0]]
        assert np.array_equal(actual, picture[..., order])
        assert sorted(order) == list(range(len(order)))
        assert colours == 3 or order != sorted(order)


def test_clahe_is_opencvs_at_full_depth(tmp_path):
    # Twelve bits in a file of sixteen, so that many pixels share a bin.
    dim = deep_picture(np.uint16, 2, (130, 171)) >> 4
    dim[0, :2] = [[0], [65535]]
    pictures = {"dim.tif": dim, "signed.tif": (dim.astype(int) - 32768).astype(np.int16)}
    pictures["metres.tif"] = dim.astype(np.float32) / 256 + 3
    for name, picture in pictures.items():
        save(tmp_path / "in" / name, picture)
    limits = {"limited": 40, "free": 0}
    chains = {name: [op("clahe", clip_limit=limit, tiles=[2, 3])] for name, limit in limits.items()}
    for device, key, name, actual in branches(tmp_path, tmp_path / "in", chains):
        expected = each_band(cv2.createCLAHE(limits[name], (3, 2)).apply, dim)
        levels = np.float64(actual) * 65535 / white(pictures[key])
        assert_within(levels, expected, 0.51, f"{name} of {key} on {device}")


def test_clahe_equalizes_the_lightness_of_deep_rgb(tmp_path):
    picture = save(tmp_path / "in/rgb.png", deep_picture(np.uint16, 3) // 8 + 20000)
    # OpenCV's conversion of sRGB interpolates in a coarse table, and that of linear light does not.
    lab = cv2.cvtColor(((shares(picture) + 0.055) / 1.055) ** 2.4, cv2.COLOR_LRGB2Lab)
    lab[..., 0] = cv2.createCLAHE(0, (2, 2)).apply(np.uint16((lab[..., 0] * 655.35).round())) / 655.35
    light = cv2.cvtColor(lab, cv2.COLOR_Lab2LRGB).clip(0, 1)
    expected = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    chains = {"equalized": [op("clahe", clip_limit=0, tiles=2)]}
    for device, _, _, actual in branches(tmp_path, tmp_path / "in", chains, SHARES):
        # A neighbouring bin may pass a few of a tile's 513 pixels.
        assert_within(actual, expected, 0.01, device)
        assert np.median(np.abs(actual - expected)) < 1e-4, device


def test_clahe_is_albumentations_for_colours_of_all_kinds(tmp_path):
    picture = noise(400, 400)
    images = save_all(tmp_path / "in", {"noise.png": picture})
    for device, _, _, actual in branches(tmp_path, images, {"equalized": [op("clahe")]}, PIXELS):
        assert_within(actual, pixel.clahe(np.array(picture), 4, (8, 8)), 0, device)


def test_nan_stays_within_reach(tmp_path):
    picture = deep_picture(np.float32, 2)
    picture[10, 20, 1] = np.nan
    save(tmp_path / "in/holed.tif", picture)
    square, cross = np.ones((3, 3)), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    cases = {
        "median": (op("median_blur", kernel_size=3), square),
        "eroded": (op("erode", kernel_size=3), square),
        "dilated": (op("dilate", kernel_size=3, element="cross"), cross),
        "weighted": (op("filter", weights=cross.tolist()), cross),
        "equalized": (op("clahe", tiles=2), np.pad([[1]], 1)),
        "noisy": (op("shot_noise", scale=0.1), np.pad([[1]], 1)),
        "still": (op("elastic", alpha=0), np.pad([[1]], 1)),
    }
    chains = {name: [step] for name, (step, _) in cases.items()}
    for device, _, name, actual in branches(tmp_path, tmp_path / "in", chains):
        expected = np.zeros(picture.shape, bool)
        expected[9:12, 19:22, 1] = cases[name][1]
        assert np.array_equal(np.isnan(actual), expected), (name, device)


def test_compression_rounds_deep_grey_to_8_bits_and_keeps_its_scale(tmp_path):
    picture = save(tmp_path / "in/grey.png", deep_picture(np.uint16, 1))
    rounded = Image.fromarray((picture[..., 0] / 257).round().astype(np.uint8))
    expected = np.array(Image.open(io.BytesIO(encode(rounded, "JPEG", quality=30))))[..., None] * 257.0
    chains = {"compressed": [op("jpeg_compression", quality=30)]}
    for device, _, _, actual in branches(tmp_path, tmp_path / "in", chains):
        assert_within(actual, expected, 0.01, device)


def test_aug_mix_changes_deep_rgb_as_it_does_8_bits(tmp_path):
    # With this many pixels, Pillow's equalizing is near that of deep pictures.
    picture = np.array(noise(100, 150))
    chains = {"mixed": [op("aug_mix", severity=10, chain_depth=1)]}
    results = []
    for name, stored in [("shallow", picture), ("deep", picture * np.uint16(257))]:
        save(tmp_path / name / "0.png", stored)
        results.append(
            [actual for *_, actual in branches(tmp_path, tmp_path / name, chains, SHARES, epochs=8)]
        )
    assert np.abs(results[0] - shares(picture)).max() > 0.05
    for shallow, deep in zip(*results, strict=True):
        assert_within(deep, shallow, 3 / 255)


def test_shot_noise_counts_photons_by_poissons_distribution(tmp_path):
    levels = np.array([40, 110, 170], np.uint8)
    flat = np.broadcast_to(levels, (150, 150, 3))
    save(tmp_path / "in/levels.png", flat.copy())
    save(tmp_path / "in/floats.tif", shares(flat))
    scales = {"few": 0.2, "some": 0.035, "many": 0.012}
    chains = {name: [op("shot_noise", scale=scale)] for name, scale in scales.items()}
    for device, key, name, actual in branches(tmp_path, tmp_path / "in", chains, SHARES):
        counts = (actual.reshape(-1, 3) ** 2.2 / scales[name]).round()
        assert np.abs(np.corrcoef(counts.T) - np.eye(3)).max() < 0.03
        # Whole numbers are clipped at white.
        below_white = np.arange(int(1 / scales[name]) - 1)
        for level, drawn in zip(levels, counts.T, strict=True):
            expected = stats.poisson.cdf(below_white, (level / 255) ** 2.2 / scales[name])
            assert_within(
                (drawn[:, None] <= below_white).mean(0), expected, 0.015, f"{name} of {key} on {device}"
            )


def test_the_kernels_make_no_stray_access_on_deep_pictures(tmp_path):
    save(tmp_path / "in/rgba.png", deep_picture(np.uint8, 4, (9, 11)))
    steps = [
        op("clahe", tiles=2),
        op("median_blur", kernel_size=3),
        op("dilate", kernel_size=4, element="ellipse"),
        op("filter", weights=WEIGHTS.tolist(), columns=4),
        op("shot_noise", scale=0.05),
        op("channel_shuffle"),
        op("elastic", alpha=200, padding_mode="reflect"),
        op("grid_distortion", interpolation="bicubic"),
    ]
    graph = as_branches(
        {step["op"]: [step, crop(0, 6, 4, 5)] for step in steps}, **SHARES | {"channels": "rgba"}
    )
    path = pipeline(tmp_path, tmp_path / "in", *graph)
    for batch, on_cpu in zip(under_oclgrind(path, tmp_path)[0], run(path), strict=True):
        for step in steps:
            assert_within(batch.tensors[step["op"]], on_cpu.tensors[step["op"]], 1e-4, step["op"])


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (op("filter", weights=[1, 2, 3]), "do not form a square"),
        (op("filter", weights=[1, 2, 3], columns=2), "rows of 2"),
        (op("filter", weights=[1], varied_weights=[1, 2]), "`varied_weights`"),
        (op("coarse_dropout", height=[2, 8]), "`in_pixels = true`"),
        (op("mask_crop", size=2), "needs masks"),
    ],
)
def test_parameters_that_do_not_fit_are_refused(tmp_path, step, words):
    images = save_all(tmp_path / "in", {"0.png": noise(4, 4)})
    assert words in feedmill("run", pipeline(tmp_path, images, [step]), status=2).stderr
