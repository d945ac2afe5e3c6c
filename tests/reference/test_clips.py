"""Clips through the graph: each frame is treated as a still would be, with one draw for the clip."""

import numpy as np
import pytest

from branches import HORIZONTAL_FLIP, as_branches, op
from cases import ALONE, MIXING, NEED_LABELS, ON_DEVICES
from compare import assert_close
from driver import ON_DEVICE, PIXELS, ROUTES, pipeline, rows, run, run_everywhere
from films import frames_pipeline
from pictures import noise, save_all, scene, upright
from references import Sample

DRAWING = {
    *(case.op["op"] for case in ALONE if case.op["op"].startswith("random_") or case.probe),
    *(
        "color_jitter",
        "pixel_jitter",
        "one_of",
        "sequence",
        "rand_augment",
        "trivial_augment",
        "auto_augment",
        "timm_rand_augment",
        "some_of",
        "pad_if_needed",
        "shot_noise",
        "channel_shuffle",
        "elastic",
        "aug_mix",
    ),
}
# Clips have no labels.
CASES = [case for case in ALONE if case.op["op"] not in NEED_LABELS]
NAMES = sorted({case.op["op"] for case in CASES})


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Every case of the table on a clip whose last frame repeats its first, and on those frames as stills."""
    scratch = tmp_path_factory.mktemp("table")
    # Their levels differ, so that what is measured on one frame does not suit the other.
    harsh, dull = noise(33, 47), scene(33, 47).point(lambda level: 40 + level * 0.6)
    folder = save_all(scratch / "frames", {"0.png": harsh, "1.jpg": dull, "2.png": harsh})
    chains = {"mirrored": [HORIZONTAL_FLIP]}
    for number, case in enumerate(CASES):
        chains |= case.chains(f"case{number}")
    graph = as_branches(chains, transform=True)
    [(_, clip)] = rows(run_everywhere(frames_pipeline(scratch, folder, *graph, {"sequence_length": 3})))
    return clip, [(upright(folder / key), row) for key, row in rows(run(pipeline(scratch, folder, *graph)))]


@pytest.mark.parametrize("name", NAMES)
def test_an_operator_treats_each_frame_as_a_still_with_the_clips_draws(table, name):
    clip, stills = table
    for output, case in ((f"case{at}", case) for at, case in enumerate(CASES) if case.op["op"] == name):
        pictures, transforms = clip[output], clip[f"{output}.transform"]
        assert np.array_equal(pictures[0], pictures[2]), case.op
        assert np.array_equal(transforms, [transforms[0]] * 3, equal_nan=True), case.op
        if name not in DRAWING:
            assert np.array_equal(pictures, [row[output] for _, row in stills]), case.op
            assert np.array_equal(transforms[0], stills[0][1][f"{output}.transform"], equal_nan=True), case.op
            continue
        probes = clip.get(f"{output}_probe", [None] * 3)
        sample = Sample(case.op, stills[1][0], pictures[1], transforms[1], probes[1], [], 0, None)
        assert_close([(case.op, sample.picture, case.expected(sample))], case.levels)


def test_a_kernel_of_ones_own_runs_on_each_frame(tmp_path):
    files = {f"{at}.png": noise(9, 14, at) for at in range(6)}
    [case], folder = ON_DEVICES, save_all(tmp_path / "frames", files)
    path = frames_pipeline(tmp_path, folder, [case.op], source={"sequence_length": 3}, batch_size=2)
    [batch] = run(path, *ROUTES[ON_DEVICE][0])
    assert np.array_equal(batch.tensors["image"], np.reshape([*files.values()], (2, 3, 9, 14, 3))[..., ::-1])


def test_normalisation_finds_the_channels_in_every_layout(tmp_path):
    files = {f"{at}.png": noise(9, 14, at) for at in range(8)}
    mean, std = [0.1, 0.5, 0.7], [0.2, 0.3, 0.9]
    axes = {"nchw": (0, 1, 4, 2, 3), "nhwc": (0, 1, 2, 3, 4), "ncthw": (0, 4, 1, 2, 3)}
    outputs = {name: {"layout": name, "channels": "bgr", "mean": mean, "std": std} for name in axes}
    folder = save_all(tmp_path / "frames", files)
    [batch] = run_everywhere(
        frames_pipeline(tmp_path, folder, [], outputs, {"sequence_length": 4}, batch_size=2)
    )
    expected = (np.reshape([*files.values()], (2, 4, 9, 14, 3))[..., ::-1] / 255 - mean) / std
    for name, order in axes.items():
        np.testing.assert_allclose(batch.tensors[name], expected.transpose(order), atol=1e-5)


def on_a_still_scene(scratch, chains):
    """One batch of twelve clips, whose eight frames are all the same picture."""
    folder = save_all(scratch / "frames", {f"{at}.png": noise(20, 28) for at in range(8)})
    graph, source = as_branches(chains, transform=True), {"sequence_length": 8, "clips": 12}
    [batch] = run_everywhere(frames_pipeline(scratch, folder, *graph, source, batch_size=12))
    return batch.tensors


def kinds(tensors):
    return len({tensor.tobytes() for tensor in tensors})


def test_draws_are_made_for_each_clip_unless_they_are_asked_for_each_frame_or_batch(tmp_path):
    steps = [
        op("random_crop", size=9),
        op("random_resized_crop", size=9),
        op("horizontal_flip", p=0.5),
        op("brightness", factor={"uniform": [0.2, 1]}),
        op("color_jitter", hue=0.4),
        op("gaussian_noise"),
        op("random_erasing", p=1),
        op("rand_augment"),
        op("one_of", ops=[op("invert"), op("grayscale"), op("equalize")]),
        op("sequence", ops=[op("rotate", angle={"normal": [0, 30]})]),
    ]
    scopes = {"clip": {}, "frame": {"per": "frame"}, "batch": {"per": "batch"}}
    chains = {f"{step['op']}_{name}": [step | per] for step in steps for name, per in scopes.items()}
    tensors = on_a_still_scene(tmp_path, chains)
    for step in steps:
        by_clip, by_frame, by_batch = (tensors[f"{step['op']}_{name}"] for name in scopes)
        assert [kinds(clip) for clip in by_clip] == [1] * 12, step
        assert kinds(by_clip) > 1, step
        assert sum(kinds(clip) > 1 for clip in by_frame) >= 10, step
        assert kinds(by_frame) > 6, step
        assert kinds(np.concatenate(by_batch)) == 1, step


def test_one_draw_can_be_made_for_each_frame_while_the_others_hold(tmp_path):
    top, left = {"uniform": [0, 12]}, {"uniform": [0, 20], "per": "frame"}
    shaken = op("crop", top=top, left=left, height=8, width=8)
    tensors = on_a_still_scene(tmp_path, {"image": [shaken], "twin": [shaken | {"draws": "image"}]})
    assert tensors["image.transform"].shape == (12, 8, 3, 3)
    lefts, tops = (-tensors["image.transform"][:, :, axis, 2].astype(int) for axis in (0, 1))
    assert (tops == tops[:, :1]).all()
    assert kinds(tops) > 3
    assert all(kinds(clip) > 1 for clip in lefts)
    source = np.asarray(noise(20, 28))
    for at in np.ndindex(12, 8):
        assert np.array_equal(tensors["image"][at], source[tops[at] :, lefts[at] :][:8, :8])
    assert np.array_equal(tensors["twin"], tensors["image"])


def test_a_repeated_frame_repeats_the_draws_before_it_and_not_those_after(tmp_path):
    grain, repeat = op("gaussian_noise", per="frame"), op("rearrange", order=[3, 3, 1])
    tensors = on_a_still_scene(tmp_path, {"before": [grain, repeat], "after": [repeat, grain]})
    assert [kinds(clip) for clip in tensors["before"]] == [2] * 12
    assert [kinds(clip) for clip in tensors["after"]] == [3] * 12


@pytest.mark.parametrize("case", MIXING, ids=lambda case: case.op["op"])
def test_mixing_pairs_each_frame_with_the_partners_frame_of_that_moment(tmp_path, case):
    # Four classes. Each clip's last frame repeats its first.
    clips = [[noise(12, 17, 10 * clip + frame % 2) for frame in range(3)] for clip in range(4)]
    files = {f"{clip}/film/{frame}.png": clips[clip][frame] for clip, frame in np.ndindex(4, 3)}
    outputs, folder = {"image": PIXELS | {"transform": True}}, save_all(tmp_path / "frames", files)
    path = frames_pipeline(
        tmp_path, folder, [case.op], outputs, {"sequence_length": 3}, batch_size=4, epochs=3
    )
    pairs = []
    for key, row in rows(run_everywhere(path)):
        assert np.array_equal(row["image"][0], row["image"][2])
        for frame, (picture, transform) in enumerate(zip(row["image"], row["image.transform"], strict=True)):
            moment, own = [clip[frame] for clip in clips], row["label"]
            sample = Sample(case.op, moment[own], picture, transform, None, moment, own, row["label.soft"])
            pairs.append((f"{key} {frame}", picture, case.expected(sample)))
    assert_close(pairs, case.levels)
