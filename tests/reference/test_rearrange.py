"""`rearrange`, `reverse_frames` and `shuffle_frames`, against numpy's indexing."""

import numpy as np
import pytest

from branches import HORIZONTAL_FLIP, as_branches, center_crop, op
from driver import PIXELS, failures, pipeline, rows, run, run_everywhere
from films import frames_pipeline, refusal
from pictures import noise, save_all, scene, upright

LENGTH = 6
CLIPS = {"sequence_length": LENGTH}
# Changes no pixel, but fixes the size, as stacked views and batches with no good row need.
WHOLE = center_crop([13, 19])
# From [N, T, H, W, C].
AXES = {
    "nchw": (0, 1, 4, 2, 3),
    "ntchw": (0, 1, 4, 2, 3),
    "nhwc": (0, 1, 2, 3, 4),
    "nthwc": (0, 1, 2, 3, 4),
    "ncthw": (0, 4, 1, 2, 3),
}


def save_clips(folder, count, mode="RGB", suffix="png"):
    """Folders 0, 1 and so on, of one clip each. Gives their pixels, as [N, T, H, W, C]."""
    make = noise if suffix == "png" else scene
    files = {
        f"{at // LENGTH}/{at % LENGTH}.{suffix}": make(13, 19, at).convert(mode)
        for at in range(count * LENGTH)
    }
    save_all(folder, files)
    return np.array([upright(folder / key) for key in files]).reshape(count, LENGTH, 13, 19, 3)


def random_order(seed, length=LENGTH):
    random = np.random.default_rng(seed)
    return random.integers(0, length, random.integers(1, 2 * LENGTH + 2)).tolist()


@pytest.fixture
def clips(tmp_path):
    return save_clips(tmp_path / "frames", 5)


def describe(scratch, ops, outputs=None, **settings):
    return frames_pipeline(scratch, scratch / "frames", ops, outputs, CLIPS, **{"batch_size": 5} | settings)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize(("mode", "channels"), [("RGB", "rgb"), ("L", "gray")])
def test_random_orders_match_indexing_in_every_layout(tmp_path, mode, channels, suffix):
    clips = save_clips(tmp_path / "frames", 5, mode, suffix)[..., : 1 if mode == "L" else 3]
    orders = {f"order{seed}": random_order(seed) for seed in range(20)}
    assert min(map(len, orders.values())) < LENGTH < max(map(len, orders.values()))
    ops, outputs = as_branches({name: [op("rearrange", order=order)] for name, order in orders.items()})
    for at, output in enumerate(outputs.values()):
        output |= {"layout": list(AXES)[at % 5], "channels": channels}
        output |= {"dtype": "f32", "multiplier": 1} if at % 2 else {}
    [batch] = run_everywhere(describe(tmp_path, ops, outputs))
    for name, order in orders.items():
        assert np.array_equal(batch.tensors[name], clips[:, order].transpose(AXES[outputs[name]["layout"]]))
        assert batch.tensors[f"{name}.frame"].tolist() == [order] * 5
        np.testing.assert_allclose(batch.tensors[f"{name}.timestamp"], np.divide([order] * 5, 25))
    assert batch.tensors["frame"].tolist() == [orders["order0"]] * 5


@pytest.mark.parametrize("seed", range(3))
def test_orders_compose_round_other_operators(clips, tmp_path, seed):
    first = random_order(seed)
    second = random_order(seed + 10, len(first))
    ops = [op("rearrange", order=first), HORIZONTAL_FLIP, op("reverse_frames", p=1), op("invert")]
    [batch] = run_everywhere(describe(tmp_path, [*ops, op("rearrange", order=second)]))
    order = np.array(first)[::-1][second]
    assert np.array_equal(batch.tensors["image"], 255 - clips[:, order, :, ::-1])
    assert np.array_equal(batch.tensors["frame"], [order] * 5)
    np.testing.assert_allclose(batch.tensors["timestamp"], [order / 25] * 5)
    assert "image.frame" not in batch.tensors


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "ncthw"])
@pytest.mark.parametrize(
    ("on_error", "expected"),
    [("skip", [[1, 3], [], [8]]), ("replace", [[3, 1, 1, 3], [None] * 4, [8] * 4])],
    ids=["skip", "replace"],
)
def test_skipped_replaced_and_padded_rows_keep_whole_clips(tmp_path, on_error, expected, layout):
    clips, order = save_clips(tmp_path / "frames", 9, suffix="jpg"), [5, 2, 2, 0, 4, 1, 5, 3]
    bad = [0, 2, 4, 5, 6, 7]
    # The first is found only in decoding.
    file = (tmp_path / "frames/0/2.jpg").read_bytes()
    at = file.rindex(b"\xff\xda") + 20
    save_all(tmp_path / "frames", {f"{clip}/2.jpg": b"none" for clip in bad})
    save_all(tmp_path / "frames", {"0/2.jpg": file[:at] + b"\xff\x00" * 8 + file[at + 16 :]})
    settings = {
        "batch_size": 4,
        "on_error": on_error,
        "last_batch": "pad" if on_error == "replace" else "keep",
    }
    outputs = {"image": PIXELS | {"layout": layout}}
    batches = run_everywhere(describe(tmp_path, [WHOLE, op("rearrange", order=order)], outputs, **settings))
    assert sorted(failures(batches)) == [str(clip) for clip in bad]
    for batch, own in zip(batches, expected, strict=True):
        pictures = [0 * clips[0, order] if clip is None else clips[clip, order] for clip in own]
        assert np.array_equal(
            batch.tensors["image"], np.reshape(pictures, (-1, 8, 13, 19, 3)).transpose(AXES[layout])
        )
        assert batch.tensors["frame"].tolist() == [[-1] * 8 if clip is None else order for clip in own]


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "ncthw"])
def test_stacked_views_come_before_the_frames(clips, tmp_path, layout):
    orders = {"first": [4, 0, 1], "second": [2, 2, 5]}
    ops, _ = as_branches({name: [op("rearrange", order=order), WHOLE] for name, order in orders.items()})
    outputs = {"views": PIXELS | {"from": list(orders), "layout": layout, "transform": True}}
    [batch] = run_everywhere(describe(tmp_path, ops, outputs))
    views = [clips[:, order].transpose(AXES[layout]) for order in orders.values()]
    assert np.array_equal(batch.tensors["views"], np.stack(views, axis=1))
    assert batch.tensors["views.frame"].tolist() == [list(orders.values())] * 5
    assert batch.tensors["views.transform"].shape == (5, 2, 3, 3, 3)
    assert batch.tensors["frame"].tolist() == [orders["first"]] * 5


def test_a_frame_that_no_output_uses_is_never_read(clips, tmp_path):
    save_all(tmp_path / "frames", {f"{clip}/{frame}.png": b"none" for clip in range(5) for frame in (0, 3)})
    ops = [op("invert"), op("reverse_frames", p=1), op("rearrange", order=[0, 4, 1, 3])]
    [batch] = run_everywhere(describe(tmp_path, ops))
    assert np.array_equal(batch.tensors["image"], 255 - clips[:, [5, 1, 4, 2]])


def test_two_orders_of_one_clip_blend_frame_by_frame(clips, tmp_path):
    ops, _ = as_branches(
        {"now": [op("rearrange", order=[0, 1, 2])], "next": [op("rearrange", order=[1, 2, 5])]}
    )
    ops.append(op("blend", weight=0.25) | {"from": ["now", "next"]})
    [batch] = run_everywhere(describe(tmp_path, ops))
    expected = 0.75 * clips[:, [0, 1, 2]] + 0.25 * clips[:, [1, 2, 5]]
    np.testing.assert_allclose(batch.tensors["image"], expected, atol=0.51, rtol=0)


def test_each_clip_draws_whether_it_is_reversed_or_shuffled(clips, tmp_path):
    chains = {"reversed": [op("reverse_frames", p=0.25)], "shuffled": [op("shuffle_frames", p=1)]}
    chains["twin"] = [op("shuffle_frames", p=1, draws="shuffled")]
    chains["batched"] = [op("shuffle_frames", p=1, per="batch")]
    batches = run(describe(tmp_path, *as_branches(chains), epochs=120))
    for key, row in rows(batches):
        assert all(np.array_equal(row[name], clips[int(key), row[f"{name}.frame"]]) for name in chains)
    reversed, shuffled, twin, batched = (
        np.array([batch.tensors[f"{name}.frame"] for batch in batches]) for name in chains
    )
    # Each bound is over four standard deviations.
    assert np.mean(reversed[..., 0] > 0) == pytest.approx(0.25, abs=0.075)
    assert (np.sort(shuffled) == np.arange(LENGTH)).all()
    shares = (shuffled[..., None] == np.arange(LENGTH)).mean(axis=(0, 1))
    np.testing.assert_allclose(shares, 1 / LENGTH, atol=0.065)
    assert np.array_equal(twin, shuffled)
    assert (batched == batched[:, :1]).all()
    assert len(np.unique(batched[:, 0], axis=0)) > 90


BLENDED = [op("rearrange", order=[0, 1], id="short"), op("blend") | {"from": ["input", "short"]}]


@pytest.mark.parametrize(
    ("ops", "named"),
    [
        ([op("rearrange", order=[0, LENGTH])], "order"),
        ([op("rearrange", order=[2**40])], "order"),
        ([op("rearrange", order=[-1])], "order"),
        ([op("rearrange", order=[0.5])], "order"),
        ([op("rearrange", order=[])], "order"),
        ([op("rearrange", order=[0, 1]), op("rearrange", order=[2])], "order"),
        ([op("rearrange", order=[0, 1], p=0.5)], "`p`"),
        ([op("reverse_frames")], "`p`"),
        ([op("one_of", ops=[op("invert"), op("shuffle_frames")])], "shuffle_frames"),
        ([op("sequence", ops=[op("reverse_frames", p=1)])], "reverse_frames"),
        (BLENDED, "frames"),
    ],
    ids=str,
)
def test_a_wrong_order_is_refused_before_the_run(clips, tmp_path, ops, named):
    assert named in refusal(describe(tmp_path, ops))


def test_views_of_unequal_length_cannot_be_stacked(clips, tmp_path):
    path = describe(tmp_path, [WHOLE | {"id": "long"}, BLENDED[0]], {"views": {"from": ["long", "short"]}})
    assert "same length" in refusal(path)


def test_stills_have_no_frames_to_arrange(pets, tmp_path):
    for step in (op("rearrange", order=[0]), op("reverse_frames", p=1), op("shuffle_frames")):
        assert "clip" in refusal(pipeline(tmp_path, pets, [step]))
    path = pipeline(tmp_path, pets, outputs={"image": {"layout": "ncthw"}})
    assert "ncthw" in refusal(path)
