"""How the parts of a zip are paired."""

import pytest

from driver import feedmill, rows, run
from listings import level, refusal, save_greys, zipped

NUMBERS = [1, 2, 10, 11, 100]
FOLDERS = {"a": {}, "b": {}}


def numbered(pattern):
    return [pattern.format(number) for number in NUMBERS]


def levels(path):
    """For each row, the level of each part's picture."""
    return [tuple(level(row[name]) for name in "abc" if name in row) for _, row in rows(run(path))]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (numbered("{}.png"), numbered("{}_gt.png")),
        (numbered("img{}.jpg"), numbered("gt{}x2.png")),
        (numbered("left-{}-raw.png"), numbered("2024/right_{}.jpg.png")),
        (numbered("{}.png"), numbered("{}/depth.png")),
        (["x/in_1.png", "x/in_10.png", "y/in_1.png"], ["x/gt_1_m.png", "x/gt_10_m.png", "y/gt_1_m.png"]),
        (["cat.png", "cats.png", "cat_2.png"], ["cat_mask.png", "cats_mask.png", "cat_2_mask.png"]),
        (["é1.png", "è1.png", "è10.png"], ["é1_ü.png", "è1_ü.png", "è10_ü.png"]),
    ],
)
def test_folders_are_paired_by_name(tmp_path, first, second):
    save_greys(tmp_path / "a", first)
    save_greys(tmp_path / "b", second)
    assert sorted(levels(zipped(tmp_path, FOLDERS))) == [(at, at) for at in range(len(first))]


@pytest.mark.parametrize(
    ("first", "second", "blamed"),
    [
        (["1.png", "2.png", "3.png"], ["1_gt.png", "3_gt.png", "4_gt.png"], "`2.png` of the part `a`"),
        (["x/1.png", "x/2.png"], ["x/1.png", "x/2.png", "y/1.png"], "`y/1.png` of the part `b`"),
        (["11.png", "12.png"], ["21.png", "22.png"], "`11.png` of the part `a`"),
        (["cata.png", "catb.png"], ["doga.png", "dogb.png"], "`cata.png` of the part `a`"),
        (["1.jpg", "1.png", "2.png"], ["1_a.png", "2_a.png", "3_a.png"], "`1.jpg` and `1.png`"),
    ],
)
def test_a_file_without_a_partner_is_an_error(tmp_path, first, second, blamed):
    save_greys(tmp_path / "a", first)
    save_greys(tmp_path / "b", second)
    message = refusal(zipped(tmp_path, FOLDERS))
    assert blamed in message
    assert 'pair = "position"' in message


@pytest.fixture
def pairs(tmp_path):
    save_greys(tmp_path / "a", ["1.png", "10.png", "2.png"])
    save_greys(tmp_path / "b", ["1_gt.png", "10_gt.png", "2_gt.png"])
    return tmp_path


@pytest.mark.parametrize("keys", [{"pair": "position"}, {"shortest": True}])
def test_position_is_the_other_way(pairs, keys):
    path = zipped(pairs, FOLDERS, **keys)
    assert levels(path) == [(0, 1), (1, 0), (2, 2)]
    assert "paired by position: `1.png` goes with `10_gt.png`" in feedmill("check", path).stdout


def test_lists_keep_their_order_unless_names_are_asked_for(pairs):
    (pairs / "a.txt").write_text("a/2.png\na/1.png\na/10.png\n")
    (pairs / "b.txt").write_text("b/10_gt.png\nb/1_gt.png\nb/2_gt.png\n")
    lists = {name: {"kind": "list", "path": f"{name}.txt"} for name in "ab"}
    assert levels(zipped(pairs, lists)) == [(2, 1), (0, 0), (1, 2)]
    assert levels(zipped(pairs, lists, pair="name")) == [(2, 2), (0, 0), (1, 1)]
    assert "shortest" in refusal(zipped(pairs, lists, pair="name", shortest=True))
    with_folders = {"a": lists["a"], "b": {}, "c": {"path": "a"}}
    assert levels(zipped(pairs, with_folders)) == [(2, 2, 2), (0, 0, 0), (1, 1, 1)]


def test_a_list_beside_a_folder_is_never_paired_by_a_guess(pairs):
    (pairs / "a/2.png").rename(pairs / "a/3.png")
    (pairs / "a.txt").write_text("a/3.png\na/1.png\na/10.png\n")
    parts = {"a": {"kind": "list", "path": "a.txt"}, "b": {}}
    assert 'pair = "position"' in refusal(zipped(pairs, parts))
    assert levels(zipped(pairs, parts, pair="position")) == [(2, 1), (0, 0), (1, 2)]


def test_folders_of_frames_are_paired_clip_by_clip(tmp_path):
    save_greys(tmp_path / "a", ["1/0.png", "1/1.png", "10/0.png"])
    save_greys(tmp_path / "b", ["1_gt/0.png", "1_gt/1.png", "10_gt/0.png"])
    path = zipped(tmp_path, {name: {"kind": "frames"} for name in "ab"})
    assert levels(path) == [(0, 0), (1, 1), (2, 2)]
    (tmp_path / "b/1_gt/1.png").rename(tmp_path / "b/10_gt/1.png")
    assert "no partner" in refusal(path)
