"""MixUp, CutMix and mosaic: pixels, soft labels and objects must tell the same story."""

import numpy as np
import pytest
from PIL import Image

from annotated import op, random_coco
from driver import PIXELS, ROUTES, failures, feedmill, pipeline, rows, run, run_everywhere
from pictures import encode, noise, save_all, scene, upright

SIZE = (24, 32)
MIXERS = ["mixup", "cutmix", "mosaic"]
COLOURS = np.random.default_rng(1).integers(1, 256, (8, 3)).tolist()


@pytest.fixture(scope="module")
def flats(tmp_path_factory):
    """Eight flat pictures. Each is a class, whose colour is that row of `COLOURS`."""
    files = {f"{at}/flat.png": Image.new("RGB", SIZE[::-1], tuple(rgb)) for at, rgb in enumerate(COLOURS)}
    return save_all(tmp_path_factory.mktemp("flats"), files)


def own_shares(batch):
    return batch.tensors["label.soft"][np.arange(len(batch.keys)), batch.tensors["label"]]


def assert_mean_is_the_soft_label(batches, levels):
    for _, row in rows(batches):
        shown = row["image"][row["image"].any(axis=2)]
        assert row["label.soft"].sum() == pytest.approx(1, abs=1e-6)
        np.testing.assert_allclose(shown.mean(axis=0), row["label.soft"] @ COLOURS, atol=levels + 1e-3)


@pytest.mark.parametrize("per", ["batch", "sample"])
@pytest.mark.parametrize("name", MIXERS)
def test_pixels_agree_with_the_soft_label(flats, tmp_path, name, per):
    path = pipeline(tmp_path, flats, [op(name, per=per)], source={"shuffle": True}, batch_size=8, epochs=20)
    batches = run(path)
    assert_mean_is_the_soft_label(batches, 0.5 if name == "mixup" else 0)
    assert all(np.ptp(own_shares(batch)) < 1e-6 for batch in batches) == (per == "batch")
    assert max(np.count_nonzero(row["label.soft"]) for _, row in rows(batches)) == 2 + 2 * (name == "mosaic")
    for batch in batches if per == "batch" else []:
        np.testing.assert_allclose(batch.tensors["label.soft"].sum(axis=0), 1, atol=1e-6)


def test_each_pixel_comes_from_its_place_in_a_partner(tmp_path):
    sources = np.array([noise(*SIZE, seed) for seed in range(6)])
    files = {f"{at}/noise.png": Image.fromarray(pixels) for at, pixels in enumerate(sources)}
    images, (height, width) = save_all(tmp_path / "images", files), SIZE

    def mixed(name):
        outputs = {"image": PIXELS | {"transform": True}}
        path = pipeline(tmp_path, images, [op(name, per="sample")], outputs, batch_size=6, epochs=4)
        return [row for _, row in rows(run(path))]

    for row in mixed("mixup"):
        np.testing.assert_allclose(row["image"], np.tensordot(row["label.soft"], sources, 1), atol=0.501)
    for row in mixed("cutmix"):
        theirs = (row["image"] != sources[row["label"]]).any(axis=2)
        assert np.array_equal(theirs, np.outer(theirs.any(axis=1), theirs.any(axis=0)))
        shares = (row["image"] == sources).all(axis=3).mean(axis=(1, 2))
        np.testing.assert_allclose(row["label.soft"], shares, atol=1e-6)
    for row in mixed("mosaic"):
        left, top = row["image.transform"][:2, 2].astype(int)
        canvas = np.zeros((4 * height, 4 * width, 3), np.uint8)
        tiles = []
        for y, x in np.ndindex(2, 2):
            place = np.s_[top + (y + 1) * height :, left + (x + 1) * width :]
            for label in np.flatnonzero(row["label.soft"]):
                canvas[place][:height, :width] = sources[label]
                corner = (top + height - 1 + y, left + width - 1 + x)
                if (canvas[height:, width:][corner] == row["image"][corner]).all():
                    tiles.append(label)
                    break
        assert np.array_equal(row["image"], canvas[height:-height, width:-width])
        assert tiles[0] == row["label"]
        assert len(set(tiles)) == 4


@pytest.mark.parametrize("alpha", [0.2, 1, 8])
def test_lambda_follows_the_beta_distribution(tmp_path, alpha):
    images = save_all(tmp_path / "images", {f"{at}/dot.png": noise(1, 1) for at in range(200)})
    path = pipeline(tmp_path, images, [op("mixup", alpha=alpha, per="sample")], batch_size=200, epochs=15)
    shares = np.concatenate([own_shares(batch) for batch in run(path)])
    reference, points = np.random.default_rng(0).beta(alpha, alpha, 200_000), np.linspace(0.01, 0.99, 99)
    distance = np.abs((shares[:, None] < points).mean(axis=0) - (reference[:, None] < points).mean(axis=0))
    # Kolmogorov's bound for one false alarm in a thousand.
    assert distance.max() < 1.95 / np.sqrt(len(shares))


@pytest.mark.parametrize(("on_error", "name"), [("skip", "mosaic"), ("replace", "mixup")])
def test_partners_are_only_good_rows(tmp_path, on_error, name):
    files = {f"{at}/photo.jpg": encode(scene(160, 120, at), "JPEG") for at in range(8)}
    file = files["2/photo.jpg"]
    at = file.rindex(b"\xff\xda") + 40
    # The first has a code that no table holds, which only decoding finds.
    bad = {"2/photo.jpg": file[:at] + b"\xff\x00" * 8 + file[at + 16 :], "0/photo.jpg": b"no image"}
    bad["5/photo.jpg"] = file[:-500]
    images = save_all(tmp_path / "images", files | bad)
    path = pipeline(tmp_path, images, [op(name, per="sample")], batch_size=8, epochs=4, on_error=on_error)
    batches = run_everywhere(path)
    assert failures(batches).keys() == bad.keys()
    sources = np.array([upright(images / key) if key not in bad else noise(160, 120) for key in files])
    for batch in batches:
        assert batch.tensors["valid"].sum() == 5
        assert len(batch.keys) == (5 if on_error == "skip" else 8)
    for _, row in rows(batches):
        assert not row["label.soft"][[0, 2, 5]].any()
        assert row["label.soft"].sum() == pytest.approx(1)
        if name == "mixup":
            np.testing.assert_allclose(row["image"], np.tensordot(row["label.soft"], sources, 1), atol=0.503)


def test_a_batch_with_no_good_row_and_a_padded_one_are_mixed_without_harm(tmp_path):
    files = {"a/0.png": b"", "a/1.png": b"", "b/2.png": noise(4, 4)}
    settings = {"batch_size": 2, "on_error": "replace", "last_batch": "pad"}
    ops = [op("resize", size=[4, 4]), op("mixup")]
    lost, padded = run_everywhere(pipeline(tmp_path, save_all(tmp_path / "images", files), ops, **settings))
    assert not lost.tensors["label.soft"].any()
    assert not lost.tensors["image"].any()
    assert padded.tensors["label.soft"].tolist() == [[0, 1]] * 2
    assert np.array_equal(padded.tensors["image"], [noise(4, 4)] * 2)


@pytest.fixture(scope="module")
def coco(tmp_path_factory):
    return random_coco(tmp_path_factory.mktemp("coco"), [(40, 52)] * 6, [3, 2, 0, 4, 1, 3])


LABELLED = {
    "image": PIXELS | {"mask": "instances", "keypoints": True},
    "classes": PIXELS | {"mask": "classes", "mask_fill": 255},
}


@pytest.mark.parametrize("name", ["mixup", "cutmix"])
def test_a_row_that_is_alone_stays_as_it_is(coco, tmp_path, name):
    plain = run(coco.pipeline(tmp_path, [], LABELLED))
    for before, after in zip(plain, run(coco.pipeline(tmp_path, [op(name)], LABELLED)), strict=True):
        assert all(np.array_equal(tensor, after.tensors[key]) for key, tensor in before.tensors.items())


def test_a_mosaic_of_one_row_repeats_it(flats, tmp_path):
    batches = run(pipeline(tmp_path, flats, [op("mosaic", num_classes=10)]))
    np.testing.assert_allclose([row["label.soft"] for _, row in rows(batches)], np.eye(8, 10), atol=1e-6)


@pytest.mark.parametrize("per", [{}, {"per": "sample"}])
def test_a_choice_between_mixup_and_cutmix_is_the_batchs_by_default(flats, tmp_path, per):
    ops = [op("one_of", ops=[op("mixup", alpha=20), op("cutmix", alpha=20)], **per)]
    batches = run(pipeline(tmp_path, flats, ops, batch_size=8, epochs=40))
    assert_mean_is_the_soft_label(batches, 0.5)
    is_cut = np.array([np.ptp(batch.tensors["image"], axis=(1, 2)).any(axis=1) for batch in batches])
    assert 0.25 < is_cut.mean() < 0.75
    assert (is_cut == is_cut[:, :1]).all() == (not per)
    distinct = max(len(set(own_shares(batch))) for batch in batches)
    assert distinct == (8 if per else 1)


def test_a_batch_that_draws_no_mixing_has_hard_soft_labels(flats, tmp_path):
    batches = run(pipeline(tmp_path, flats, [op("mixup", alpha=20, p=0.5)], batch_size=8, epochs=40))
    assert_mean_is_the_soft_label(batches, 0.5)
    assert 10 < sum(np.array_equal(batch.tensors["label.soft"], np.eye(8)) for batch in batches) < 30


def test_soft_labels_multiply_through_chained_mixing(flats, tmp_path):
    ops = [op("mosaic", size=SIZE), op("horizontal_flip", p=0.5), op("mixup"), op("mixup", per="sample")]
    assert_mean_is_the_soft_label(run(pipeline(tmp_path, flats, ops, batch_size=8, epochs=5)), 1)


def test_two_branches_mix_alike_with_shared_draws(flats, tmp_path):
    choice = [op("mixup"), op("cutmix")]
    ops = [op("one_of", ops=choice, per="sample", id="first")]
    ops += [op("one_of", ops=choice, draws="first", **{"from": "input"})]
    outputs = {"image": PIXELS | {"from": "first"}, "second": PIXELS}
    for batch in run(pipeline(tmp_path, flats, ops, outputs, batch_size=8, epochs=4)):
        assert np.array_equal(batch.tensors["image"], batch.tensors["second"])


@pytest.mark.parametrize(
    "ops",
    [[op("cutmix", per="sample")], [op("mosaic", size=[60, 70])], [op("mosaic"), op("cutmix")]],
    ids=["cutmix", "mosaic", "both"],
)
def test_objects_come_along_with_their_pixels(coco, tmp_path, ops):
    objects = {
        entry["category_id"]: (bit, entry)
        for _, entries in coco.objects().values()
        for bit, entry in enumerate(entries)
    }
    for _, row in rows(run(coco.pipeline(tmp_path, ops, LABELLED, batch_size=6, epochs=6))):
        classes, bits, shown = row["image"].transpose(2, 0, 1)
        assert np.array_equal(row["classes.mask"], np.where(shown == 255, classes, 255))
        found = np.zeros_like(bits)
        for at in range(row["image.box_count"]):
            box, mask, (bit, entry) = (
                row["image.boxes"][at],
                row["image.mask"][at],
                objects[row["image.box_labels"][at]],
            )
            found |= mask << bit
            centres = np.argwhere(mask)[:, ::-1] + 0.5
            points = row["image.keypoints"][at]
            for inside in (centres, points[points[:, 2] > 0, :2]):
                assert ((box[:2] - 1e-3 <= inside) & (inside <= box[2:] + 1e-3)).all()
            assert (box[2:] - box[:2] <= np.add(entry["bbox"][2:], 1e-3)).all()
        assert np.array_equal(found, bits)


def test_cutmix_counts_what_it_hides_against_visibility(coco, tmp_path):
    outputs = {"image": PIXELS | {"mask": "instances", "min_visibility": 1}, "all": PIXELS}
    plain = rows(run(coco.pipeline(tmp_path, [], outputs)))
    whole = {
        at: mask
        for _, row in plain
        for at, mask in zip(row["image.box_labels"], row["image.mask"], strict=True)
    }
    mixed = rows(run(coco.pipeline(tmp_path, [op("cutmix")], outputs, batch_size=6, epochs=6)))
    for _, row in mixed:
        for at in range(row["image.box_count"]):
            assert np.array_equal(row["image.mask"][at], whole[row["image.box_labels"][at]])
    assert 0 < sum(row["image.box_count"] for _, row in mixed) < sum(row["all.box_count"] for _, row in mixed)


def test_mixup_keeps_the_objects_of_both_and_the_classes_of_the_stronger(coco, tmp_path):
    plain = [row for _, row in rows(run(coco.pipeline(tmp_path, [], LABELLED)))]
    path = coco.pipeline(tmp_path, [op("mixup", alpha=4, per="sample")], LABELLED, batch_size=6, epochs=4)
    for number, (_, row) in enumerate(rows(run(path))):
        own, count = plain[number % 6], row["image.box_count"]
        theirs = row["image.box_labels"][own["image.box_count"] : count]
        [partner] = [other for other in plain if np.array_equal(other["image.box_labels"], theirs)]
        for name in ("image.boxes", "image.mask", "image.keypoints"):
            assert np.array_equal(row[name][:count], np.concatenate([own[name], partner[name]]))
        stronger = min(own, partner, key=lambda one: np.abs(one["image"] - row["image"].astype(int)).sum())
        assert np.array_equal(row["classes.mask"], stronger["classes.mask"])


def test_yolos_chain_gives_the_same_bytes_on_every_route_and_any_threads(coco, tmp_path):
    warp = op("random_affine", degrees=10, scale=[0.6, 1.2], interpolation="bilinear", fill=114)
    ops = [op("mosaic", fill=114), warp, op("center_crop", size=48), op("mixup", alpha=32, p=0.7)]
    path = coco.pipeline(tmp_path, ops, LABELLED, {"shuffle": True}, batch_size=4, epochs=4)
    expected = run_everywhere(path, "--threads", 1)
    assert max(row["image.box_count"] for _, row in rows(expected)) > 8
    for one, other in zip(expected, run(path, "--threads", 5), strict=True):
        assert all(np.array_equal(tensor, other.tensors[name]) for name, tensor in one.tensors.items())


@pytest.mark.parametrize("route", list(ROUTES)[::2])
def test_rows_of_unequal_size_cannot_be_mixed(tmp_path, route):
    images = save_all(tmp_path / "images", {"a/wide.png": noise(8, 12), "b/tall.png": noise(12, 8)})
    path = pipeline(tmp_path, images, [op("mixup"), op("resize", size=[8, 8])], batch_size=2)
    error = feedmill("run", path, *ROUTES[route][0], status=1).stderr
    for part in ("cannot mix rows", "a/wide.png", "b/tall.png", "resize"):
        assert part in error


def test_too_few_classes_are_refused(flats, tmp_path):
    path = pipeline(tmp_path, flats, [op("mixup", num_classes=7)])
    assert "has the label 7" in feedmill("check", path, status=2).stderr
