"""A tar of videos gives the clips that a folder of them does."""

import io
import tarfile

import numpy as np
import pytest

from driver import failures, feedmill, pipeline, rows, run, run_everywhere
from encoding import make_video
from films import cut, listed, shown
from live import dead_letters
from remote import contents, output
from servers import Http
from videos import VP9, X264, video_pipeline

# Frame n of the i-th video shows 100 i + n. Each shard has three.
LENGTHS = {"a.mp4": 30, "b.MKV": 13, "c.mp4": 3, "d.webm": 41, "e.ts": 24, "f.mov": 17}
KEYS = [name[0] for name in LENGTHS]
SAMPLINGS = [
    {"sequence_length": 5, "stride": 2, "step": 4},
    {"sequence_length": 4, "short": "drop"},
    {"sequence_length": 4, "clips": 3, "placement": "even"},
    {"sequence_length": 4, "clips": 1, "placement": "even"},
]


def save_tar(path, members):
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, shards = tmp_path_factory.mktemp("videos"), [{}, {}]
    for at, (name, length) in enumerate(LENGTHS.items()):
        video = make_video(root / "folder" / name, VP9 if "webm" in name else X264, length, first=100 * at)
        side = {"cls": b"%d" % at, "txt": name.encode(), "jpg": b"a thumbnail"}
        shards[at // 3] |= {name: video.read_bytes()} | {
            f"{name[0]}.{extension}": data for extension, data in side.items()
        }
    save_tar(root / "shards/0.tar", shards[0])
    save_tar(root / "shards/1.tar.gz", shards[1])
    return root


def tar_pipeline(scratch, path, source, **settings):
    return pipeline(scratch, path, source={"kind": "tar"} | source, **{"batch_size": 3} | settings)


def all_clips(source):
    return [
        (key, clip) for key, n in zip(KEYS, LENGTHS.values(), strict=True) for clip in cut(range(n), **source)
    ]


def assert_rows_show_their_frames(batches):
    for key, row in rows(batches):
        assert shown(row["image"]) == (100 * KEYS.index(key) + row["frame"]).tolist(), key
        assert row["label"] == KEYS.index(key)


@pytest.mark.parametrize("source", SAMPLINGS, ids=str)
def test_each_video_gives_its_clips_with_its_label(root, tmp_path, source):
    batches = run_everywhere(tar_pipeline(tmp_path, root / "shards", source))
    assert listed(batches) == all_clips(source)
    assert_rows_show_their_frames(batches)
    of_folder = run(video_pipeline(tmp_path, root / "folder", source))
    for (_, row), (_, expected) in zip(rows(batches), rows(of_folder), strict=True):
        assert all(np.array_equal(row[name], expected[name]) for name in ("image", "timestamp"))


@pytest.mark.parametrize("source", SAMPLINGS, ids=str)
def test_ranks_share_out_the_clips(root, tmp_path, source):
    path = tar_pipeline(tmp_path, root / "shards", source | {"shuffle": True})
    ranks = [run(path, "--shard", f"{rank}/5") for rank in range(5)]
    assert sorted(clip for batches in ranks for clip in listed(batches)) == sorted(all_clips(source))
    assert_rows_show_their_frames([batch for batches in ranks for batch in batches])


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("source", [{"step": 3}, {"clips": 4}], ids=str)
def test_a_run_resumes_within_a_video(root, tmp_path, source, shuffle):
    source = source | {"sequence_length": 4, "shuffle": shuffle, "shuffle_buffer": 5}
    path = tar_pipeline(tmp_path, root / "shards", source, epochs=2)
    flags = "--out", tmp_path / "out", "--checkpoint", tmp_path / "state"
    for count in (1, 2, 3, 4):
        feedmill("run", path, *flags, "--max-batches", count)
    feedmill("run", path, *flags)
    assert contents(tmp_path / "out") == output(path)


def test_random_clips_of_one_video_have_their_own_draws(root, tmp_path):
    batches = run(tar_pipeline(tmp_path, root / "shards/0.tar", {"sequence_length": 25, "clips": 50}))
    assert {frames[0] for key, frames in listed(batches) if key == "a"} == set(range(6))


def test_a_server_and_a_memory_limit_change_nothing(root, tmp_path):
    source = {"sequence_length": 4, "spread": True, "fields": ["txt"], "shuffle": True}
    expected = output(tar_pipeline(tmp_path, root / "shards", source))
    with Http(root) as server:
        assert (
            output(tar_pipeline(tmp_path, f"{server.url}/shards", source, limits={"memory": "512MiB"}))
            == expected
        )


def test_naming_the_member_gives_single_frames(root, tmp_path):
    batches = run(tar_pipeline(tmp_path, root / "shards/0.tar", {"image": ["mp4", "mkv"]}))
    assert [shown(row["image"]) for _, row in rows(batches)] == [
        *range(30),
        *range(100, 113),
        *range(200, 203),
    ]


def test_a_bad_video_fails_alone_and_is_its_dead_letter(root, tmp_path):
    members = {
        "x.mp4": b"no video" * 20,
        "y.txt": b"text alone",
        "z.mp4": (root / "folder/c.mp4").read_bytes(),
    }
    shard = save_tar(tmp_path / "0.tar", members)
    settings = {"on_error": "skip", "dead_letter": str(tmp_path / "dead")}
    batches = run(tar_pipeline(tmp_path, shard, {"sequence_length": 3}, **settings))
    assert listed(batches) == [("z", [0, 1, 2])]
    assert failures(batches).keys() == {"x", "y"}
    assert members["x.mp4"] in [letter["bytes"] for letter in dead_letters(tmp_path / "dead")]
    assert "sequence_length" in failures(run(tar_pipeline(tmp_path, shard, {}, on_error="skip")))["z"]
