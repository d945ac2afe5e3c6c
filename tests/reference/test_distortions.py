"""The random distortions, turns by right angles and the crop around a mask: their maps, and the labels."""

import albumentations as A
import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from torchvision.transforms import v2

import deep
from annotated import branches, op, random_coco, write_coco
from draws import assert_alike
from driver import PIXELS, failures, pipeline, rows, run
from pictures import noise, save_all

SIZE = (96, 128)
# Each pixel holds its own x and y, so a bilinear warp of it gives the warp's map.
PLACES = np.dstack(np.meshgrid(np.arange(SIZE[1]), np.arange(SIZE[0]))).astype(np.float32)
DISTORTIONS = {"elastic": op("elastic", alpha=120), "grid": op("grid_distortion", steps=6, limit=[-0.5, 0.5])}


def moves(scratch, step, count):
    """Draws of each pixel's move in x and y."""
    deep.save(scratch / "places/0.tif", PLACES)
    ops = [step | {"padding_mode": "edge"}]
    path = pipeline(scratch, scratch / "places", ops, {"image": deep.NUMBERS}, epochs=count)
    return np.array([row["image"] for _, row in rows(run(path))]) - PLACES


def torchvisions_moves(count):
    torch.manual_seed(0)
    transform = v2.ElasticTransform((50.0, 20.0), 3.0)
    draws = [transform.make_params([torch.zeros(1, *SIZE)])["displacement"][0] for _ in range(count)]
    return np.array(draws) * np.divide(SIZE[::-1], 2)


def albumentations_moves(transform, count):
    transform.set_random_seed(0)
    maps = (transform.get_params_dependent_on_data({"shape": SIZE}, {}) for _ in range(count))
    return np.array([np.dstack([drawn["map_x"], drawn["map_y"]]) for drawn in maps]) - PLACES


@pytest.mark.parametrize(
    ("step", "theirs"),
    [
        (op("elastic", alpha=[50, 20], sigma=3), torchvisions_moves),
        (
            op("elastic", alpha=60, sigma=3, normal=True),
            lambda count: albumentations_moves(A.ElasticTransform(30, 3), count),
        ),
        (
            op("elastic", alpha=60, sigma=3, diagonal=True),
            lambda count: albumentations_moves(
                A.ElasticTransform(30, 3, same_dxdy=True, noise_distribution="uniform"), count
            ),
        ),
    ],
)
def test_elastic_moves_have_the_libraries_spread_and_smoothness(tmp_path, step, theirs):
    # The libraries' blurs pad the noise, which widens its spread near the edges.
    own, other = (draws[:, 12:-12, 12:-12] for draws in (moves(tmp_path, step, 80), theirs(80)))
    spread = other.std((0, 1, 2))
    np.testing.assert_allclose(own.std((0, 1, 2)), spread, rtol=0.04)
    assert_alike(own[:, ::12, ::12].reshape(-1, 2), other[:, ::12, ::12].reshape(-1, 2))

    def correlations(draws):
        draws = draws / draws.std((0, 1, 2))
        across = [(draws[:, :, lag:] * draws[:, :, :-lag]).mean() for lag in (1, 3, 6, 12)]
        down = [(draws[:, lag:] * draws[:, :-lag]).mean() for lag in (1, 3, 6, 12)]
        return [*across, *down, draws.prod(-1).mean()]

    np.testing.assert_allclose(correlations(own), correlations(other), atol=0.04)


@pytest.mark.parametrize("normalized", [True, False])
def test_a_grid_has_albumentations_distribution(tmp_path, normalized):
    own = moves(tmp_path, op("grid_distortion", normalized=normalized), 250)
    other = albumentations_moves(A.GridDistortion(normalized=normalized), 250)
    # The padding repeats the last pixel.
    other = np.minimum(other + PLACES, PLACES[-1, -1]) - PLACES
    assert_alike(*(draws[:, 5::9, 7::12].round(3) for draws in (own, other)))


@pytest.mark.parametrize("name", DISTORTIONS)
def test_a_distortion_samples_as_opencv_does_on_every_device(tmp_path, name):
    step = DISTORTIONS[name] | {"id": "first"}
    places = moves(tmp_path, step, 1)[0] + PLACES
    # Beyond the edge the map above stops, so only pixels within it are compared.
    is_inside = ((places > 0.01) & (places < PLACES[-1, -1] - 0.01)).all(-1)
    filters = {"bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}
    pictures = {"0.png": np.array(noise(*SIZE)), "0.tif": deep.deep_picture(np.float32, 4, SIZE)}
    for (key, picture), (interpolation, number) in zip(pictures.items(), filters.items(), strict=True):
        deep.save(tmp_path / interpolation / key, picture)
        ops = [step | {"interpolation": interpolation, "padding_mode": "reflect"}]
        expected = cv2.remap(deep.shares(picture), places, None, number, borderMode=cv2.BORDER_REFLECT_101)
        bound = 1 / 255 if picture.dtype == np.uint8 else 1e-4
        for device, batches in deep.runs(
            pipeline(tmp_path, tmp_path / interpolation, ops, {"image": deep.SHARES})
        ):
            [(_, row)] = rows(batches)
            deep.assert_within(row["image"][is_inside], expected[is_inside], bound, f"{key} on {device}")


@pytest.mark.parametrize("name", DISTORTIONS)
def test_keypoints_land_where_a_distortion_shows_them(tmp_path, name):
    step = DISTORTIONS[name] | {"id": "first"}
    places = moves(tmp_path, step, 1)[0] + PLACES + 0.5
    coco = random_coco(tmp_path, [SIZE], [8])
    [(key, row)] = rows(run(coco.pipeline(tmp_path, [step], {"image": {"keypoints": True}})))
    given = np.array([np.reshape(entry["keypoints"], (-1, 3)) for entry in coco.objects()[key][1]])
    assert np.array_equal(row["image.keypoints"][..., 2], given[..., 2])
    marked = given[..., 2] > 0
    y_and_x = row["image.keypoints"][marked][:, 1::-1].T - 0.5
    shown = [ndimage.map_coordinates(places[..., axis], y_and_x, order=1) for axis in (0, 1)]
    np.testing.assert_allclose(np.transpose(shown), given[marked][:, :2], atol=0.02)


def test_turns_move_keypoints_as_albumentations_does_and_only_a_mirror_swaps_them(tmp_path):
    points = np.array([[3, 4, 2], [10, 2, 2], [20, 5, 1], [0, 0, 2], [29, 19, 2]])
    coco = write_coco(tmp_path, [((20, 30), [(1, [2, 3, 10, 6], points)])])
    members = {"e": (0, 0), "r90": (1, 0), "r180": (2, 0), "r270": (3, 0)}
    members |= {"t": (0, 1), "v": (1, 1), "hvt": (2, 1), "h": (3, 1)}
    chains = {
        name: [op("rotate90", turns=turns, transpose=swaps)] for name, (turns, swaps) in members.items()
    }
    [(_, row)] = rows(run(coco.pipeline(tmp_path, *branches(chains, keypoints=True))))
    for name, (_, swaps) in members.items():
        moved = A.D4().apply_to_keypoints(np.pad(points[:, :2], [(0, 0), (0, 3)]) * 1.0, name, shape=(20, 30))
        expected = np.column_stack([moved[:, :2], points[:, 2]])[[0, 2, 1, 4, 3] if swaps else slice(None)]
        np.testing.assert_allclose(row[f"{name}.keypoints"][0], expected, atol=1e-4, err_msg=name)


def test_dropout_hides_masks_and_keypoints_and_shrinks_boxes(tmp_path):
    points = [[8 + 3 * at, 6 + 2 * at, 2] for at in range(5)]
    coco = write_coco(tmp_path, [((20, 30), [(1, [7, 5, 14, 10], points)])])
    step = op("coarse_dropout", holes=[4, 4], height=[0.3, 0.8], hide_masks=True, hide_objects=True)
    output = PIXELS | {"mask": "classes", "mask_fill": 255, "keypoints": True}
    boxes = set()
    for _, row in rows(run(coco.pipeline(tmp_path, [step], {"image": output}, epochs=30))):
        classes, _, shown = row["image"].transpose(2, 0, 1)
        assert np.array_equal(row["image.mask"], np.where(shown == 255, classes, 255))
        y, x = np.nonzero(classes)
        assert row["image.boxes"].tolist() == [[x.min(), y.min(), x.max() + 1, y.max() + 1]]
        assert row["image.keypoints"][0].tolist() == [at if shown[at[1], at[0]] else [0] * 3 for at in points]
        boxes.add(tuple(row["image.boxes"][0]))
    assert len(boxes) > 3


def test_a_mask_crop_is_centred_on_an_even_draw_of_what_still_shows(tmp_path):
    # The picture is traced in several strips. The earlier crop cuts the last object off.
    mask = np.zeros((400, 400), np.uint8)
    mask[30, 50:53], mask[350, 200], mask[100:150, 100:150], mask[200, 390] = 1, 2, 7, 1
    save_all(tmp_path, {"images/0.png": noise(400, 400), "masks/0.png": Image.fromarray(mask)})
    before = [op("crop", top=0, left=0, height=400, width=380), op("rotate90", turns=1)]
    source, outputs = {"masks": str(tmp_path / "masks")}, {"image": PIXELS | {"transform": True}}

    def centres(**parameters):
        ops = [*before, op("mask_crop", **parameters)]
        batches = run(
            pipeline(tmp_path, tmp_path / "images", ops, outputs, source, epochs=120, on_error="skip")
        )
        places = [np.linalg.solve(row["image.transform"], [4.5, 2.5, 1])[:2] for _, row in rows(batches)]
        return np.unique(np.floor(places), axis=0, return_counts=True)

    places, counts = centres(size=[5, 9], ignore=[7])
    assert places.tolist() == [[50, 30], [51, 30], [52, 30], [200, 350]]
    assert counts.min() > 15
    places, _ = centres(size=[5, 9], ignore=[1, 2, 7])
    assert len(places) > 110


def test_a_mask_crop_that_does_not_fit_fails_its_sample(tmp_path):
    coco = random_coco(tmp_path, [(20, 30), (40, 40)], [1, 1])
    [message] = failures(run(coco.pipeline(tmp_path, [op("mask_crop", size=25)], on_error="skip"))).values()
    assert "smaller than the crop" in message
