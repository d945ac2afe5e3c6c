"""Parameters at the ends of their ranges neither panic nor hang, and all routes still agree."""

import itertools

from branches import crop, op, run_chains
from cases import MODES
from pictures import noise, save_all

FAR, FILTERS = 65535, ["nearest", "bilinear", "bicubic"]


def grid(name, **choices):
    return [
        op(name, **dict(zip(choices, values, strict=True))) for values in itertools.product(*choices.values())
    ]


EXTREMES = [
    *grid("rotate", angle=[-3600, 1e-300, 3599.9], center=[[-FAR, FAR]], expand=[False, True]),
    *grid("affine", scale=[0.001, 1000], shear=[[89, -89], [89, 89]], translate=[[0, 0], [FAR, -FAR]]),
    *grid("affine", translate=[[FAR, -FAR]], fill=[0, 9]),
    *grid("affine", interpolation=FILTERS, matrix=[
        [1e-150, 0, 0, 0, 1e-150, 0],
        [FAR, -FAR, FAR, FAR, FAR, -FAR],
    ]),
    *grid("warp_affine", scale=[0.001, 1000], shear=[[89, -89]], translate=[[0, 0], [FAR, -FAR]],
          padding_mode=MODES, interpolation=["nearest", "bicubic"]),
    *grid("resize", size=[[1, 1], [2, 3000]], interpolation=[*FILTERS, "lanczos"], antialias=[False]),
    *grid("shift_hsv", hue=[-360, 360], saturation=[-255, 255], value=[255]),
    *grid("timm_rand_augment", num_ops=[32], magnitude=[100], magnitude_max=[100], increasing=[False, True]),
    *grid("random_erasing", sigma=[255], count=[64], per_pixel=[False, True]),
    *grid("random_affine", degrees=[3600], translate=[[1, 1]], scale=[[0.001, 1000]], shear=[89]),
    *grid("perspective", interpolation=FILTERS, coefficients=[
        [1, 0, 0, 0, 1, 0, -2, 0],
        [FAR, -FAR, FAR, FAR, FAR, -FAR, -FAR, FAR],
        [1e-100, 0, 0, 0, 1e-100, 0, FAR, FAR],
    ]),
    *grid("random_perspective", distortion_scale=[0, 1]),
    *grid("lens_correction", k1=[-4, 4], k2=[-4, 4], zoom=[0.1, 10], interpolation=["bicubic"]),
    *grid("pad", padding=[FAR, [0, 0, FAR, FAR]], fill=[7], padding_mode=MODES),
    *grid("random_crop", size=[1, FAR], padding=[FAR], padding_mode=["constant", "edge"]),
    *grid("letterbox", size=[1, [1, FAR], [FAR, 1]], fill=[7]),
    op("random_zoom_out", side_range=[16, 16], fill=7),
    op("pixel_jitter", radius=255),
    op("pixelate", block=FAR),
    op("color_jitter", brightness=100, contrast=100, saturation=100, hue=0.5),
    *grid("color_twist", hue=range(0, 360, 45), saturation=[2.5], contrast=[2.5], brightness=[2.5]),
    *grid("color_matrix", matrix=[[32] * 9, [-32] * 9], offset=[-4096, 4096]),
    *grid("gamma", gamma=[0, 100], gain=[0, 100]),
    *grid("vignette", strength=[-2, 2]),
    *grid("gaussian_blur", kernel_size=[255], sigma=[0.001, 0.2, 1000]),
    op("box_blur", kernel_size=255),
    *grid("motion_blur", kernel_size=[1, 255], angle=[45, -3600]),
    *grid("gaussian_noise", mean=[-1, 1], sigma=[1]),
    *grid("fog", density=[0, 1], scale=[0.01, 10]),
    *grid("rain", amount=[1], length=[1, 1000], angle=[-60, 60], opacity=[1]),
    *grid("snow", amount=[1], radius=[1, 64], opacity=[1]),
    *grid("random_erasing", scale=[[0, 0], [1, 1]], ratio=[[0.001, 1000]]),
    *grid("rand_augment", num_ops=[0, 32], magnitude=[999], num_magnitude_bins=[1000]),
    *grid("clahe", clip_limit=[0, 1e-9, 65536], tiles=[1, [64, 3]]),
    *grid("elastic", alpha=[100_000], sigma=[1, 1000], normal=[True], padding_mode=["constant", "reflect"]),
    *grid("grid_distortion", steps=[1, 256], limit=[[-1, -1], [-1, 1]], normalized=[False, True]),
    *grid("shot_noise", scale=[1e-6, 1000]),
    *grid("filter", weights=[[0], [1e6, -1e6, 1e-40, 1]], amount=[1e6]),
    *grid("erode", kernel_size=[[255, 2], [2, 255]], element=["ellipse"]),
    op("median_blur", kernel_size=21),
    op("coarse_dropout", holes=[1024, 1024], height=[0, FAR], width=[0, FAR], in_pixels=True),
    *grid("aug_mix", mixture_width=[16], severity=[10], alpha=[0.001, 1000]),
    *grid("trivial_augment", num_magnitude_bins=[2, 1000]),
]  # fmt: skip


def test_extreme_parameters_run(tmp_path):
    files = {f"{size}.png": noise(*size) for size in [(1, 1), (2, 3), (37, 41), (1, 3000), (3000, 1)]}
    white = {"white.png": noise(9, 9).point(lambda _: 255)}
    # Some results would not fit in memory whole.
    chains = [[extreme, crop(0, 0, 40, 70)] for extreme in EXTREMES]
    run_chains(tmp_path, save_all(tmp_path / "images", files | white), chains)
