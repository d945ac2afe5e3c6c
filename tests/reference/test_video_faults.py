"""A bad video gives right frames or a named failure, and no video makes FFmpeg open anything else."""

import json
import socket

import numpy as np
import pytest

from driver import failures, feedmill, rows, run, run_everywhere
from encoding import call, make_video
from films import listed, shown
from pictures import save_all
from servers import HOST, Http
from traps import Tripwire, playlist, script
from videos import MJPEG, NEAREST_CHROMA, VP9, X264, X265, decode, video_pipeline

CLIPS = {"sequence_length": 3}
WHOLE = {
    "h264.mp4": f"{X264} -movflags faststart",
    "h264.mkv": X264,
    "h264.ts": X264,
    "h264.flv": X264,
    "hevc.mp4": f"{X265} -movflags faststart",
    "vp9.webm": VP9,
    "mjpeg.avi": MJPEG,
}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    for name, options in WHOLE.items():
        make_video(folder / name, options)
    return folder


def packets(path):
    """The offset and size of each packet, in the file's order."""
    listing = call("ffprobe", "-show_entries", "packet=pos,size", "-of", "json", path).stdout
    return [(int(packet["pos"]), int(packet["size"])) for packet in json.loads(listing)["packets"]]


def right_frames(scratch, original, damaged):
    """The numbers that come from `damaged`, and whether a clip failed. Each picture must be `original`'s."""
    file = scratch / original.name
    file.write_bytes(damaged)
    reference, verdicts = decode(original, NEAREST_CHROMA), []
    for shuffle, threads in [(False, 1), (True, 3)]:
        path = video_pipeline(scratch, file, CLIPS | {"shuffle": shuffle}, batch_size=4, on_error="skip")
        batches, numbers = run(path, "--threads", threads), []
        for _, row in rows(batches):
            # By time, since frames that are gone without a trace have no number.
            frames = np.abs(row["timestamp"][:, None] - reference.times).argmin(axis=1)
            assert shown(row["image"]) == frames.tolist()
            assert np.abs(row["image"].astype(int) - reference.pictures[frames]).max() <= 2, frames
            numbers += frames.tolist()
        assert failures(batches).keys() <= {file.name}
        verdicts.append((sorted(numbers), bool(failures(batches))))
    assert verdicts[0] == verdicts[1], "which clips fail depends on the order"
    return verdicts[0]


@pytest.mark.parametrize("name", WHOLE)
def test_a_video_that_is_cut_short_gives_its_start(whole, tmp_path, name):
    offset, size = packets(whole / name)[38]
    numbers, _ = right_frames(tmp_path, whole / name, (whole / name).read_bytes()[: offset + size // 2])
    assert numbers[:18] == list(range(18))
    assert len(numbers) <= 39


@pytest.mark.parametrize("packet", [24, 25], ids=["keyframe", "reference frame"])
@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv"])
def test_clips_that_depend_on_a_damaged_frame_fail_and_the_others_come(whole, tmp_path, name, packet):
    file, (offset, size) = bytearray((whole / name).read_bytes()), packets(whole / name)[packet]
    file[offset + size // 3 : offset + size] = bytes(size - size // 3)
    numbers, has_failed = right_frames(tmp_path, whole / name, file)
    assert call("ffmpeg", "-i", tmp_path / name, "-f", "null", "-").stderr, "FFmpeg cannot see this damage"
    assert has_failed
    assert {*range(21), *range(36, 60)} <= {*numbers}


@pytest.mark.parametrize("name", ["h264.mp4", "hevc.mp4", "mjpeg.avi"])
def test_a_frame_that_is_wiped_out_fails_its_clips(whole, tmp_path, name):
    file, (offset, size) = bytearray((whole / name).read_bytes()), packets(whole / name)[25]
    file[offset : offset + size] = bytes(size)
    numbers, has_failed = right_frames(tmp_path, whole / name, file)
    assert has_failed
    assert {*range(18), *range(39, 60)} <= {*numbers}


def test_lost_transport_packets_give_no_wrong_frame(whole, tmp_path):
    file, (offset, _) = (whole / "h264.ts").read_bytes(), packets(whole / "h264.ts")[24]
    numbers, _ = right_frames(tmp_path, whole / "h264.ts", file[: offset + 188] + file[offset + 2 * 188 :])
    assert {*range(21), *range(39, 57)} <= {*numbers}


def test_random_damage_neither_hangs_nor_crashes(whole, tmp_path):
    random, folder = np.random.default_rng(0), tmp_path / "videos"
    folder.mkdir()
    for name in WHOLE:
        for number in range(8):
            file = np.fromfile(whole / name, np.uint8)
            # Half of them in the headers.
            places = random.integers(0, 1500 if number % 2 else len(file), 12)
            file[places] = random.integers(0, 256, 12)
            file.tofile(folder / f"{number}-{name}")
    source, ops = CLIPS | {"clips": 3}, [{"op": "resize", "size": [8, 8]}]
    batches = run(video_pipeline(tmp_path, folder, source, ops, batch_size=16, on_error="skip"))
    assert {*dict(rows(batches)), *failures(batches)} == {path.name for path in folder.iterdir()}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Two good videos of six frames round four files that give none."""
    folder = tmp_path_factory.mktemp("mixed")
    for name in ("a.mp4", "z.mp4"):
        make_video(folder / name, X264, 6)
    (folder / "empty.mp4").touch()
    (folder / "noise.mkv").write_bytes(np.random.default_rng(0).bytes(5000))
    (folder / "no-index.mp4").write_bytes((folder / "a.mp4").read_bytes().partition(b"moov")[0])
    call("ffmpeg", "-f", "lavfi", "-i", "sine=d=0.2", folder / "sound.mp4")
    return folder


def test_a_file_that_gives_no_video_is_one_failing_sample(mixed, tmp_path):
    [skipped] = run_everywhere(video_pipeline(tmp_path, mixed, CLIPS, batch_size=8, on_error="skip"))
    assert listed([skipped]) == [(key, clip) for key in ("a.mp4", "z.mp4") for clip in ([0, 1, 2], [3, 4, 5])]
    assert sorted(skipped.failures) == ["empty.mp4", "no-index.mp4", "noise.mkv", "sound.mp4"]
    assert "video" in skipped.failures["sound.mp4"]

    [replaced] = run_everywhere(video_pipeline(tmp_path, mixed, CLIPS, batch_size=8, on_error="replace"))
    assert replaced.tensors["valid"].tolist() == [True] * 2 + [False] * 4 + [True] * 2
    for name in ("image", "frame", "timestamp"):
        assert np.array_equal(replaced.tensors[name], skipped.tensors[name][[0, 1, 1, 1, 1, 1, 2, 3]])

    path, out = video_pipeline(tmp_path, mixed, CLIPS), tmp_path / "out"
    assert "empty.mp4" in feedmill("run", path, "--out", out, status=1).stderr
    assert len(list(out.glob("batch-*"))) == 2


def test_a_video_past_the_limit_on_pixels_is_a_failure(whole, tmp_path):
    path = video_pipeline(tmp_path, whole / "h264.mp4", CLIPS, limits={"max_pixels": 6000})
    error = feedmill("run", path, status=1).stderr
    assert "h264.mp4" in error
    assert "max_pixels" in error


@pytest.mark.parametrize(("format", "text"), [("hls", playlist), ("concat", script)])
def test_ffmpeg_itself_springs_the_traps(whole, tmp_path, format, text):
    """Without this, the next test could pass with files that point nowhere."""
    bait = tmp_path / "bait.mp4"
    lax = ["-protocol_whitelist", "file,http,tcp", "-f", format, *["-safe", 0] * (format == "concat")]
    with Http(whole) as server, Tripwire(tmp_path / "private.ts") as wire:
        for target in (wire.path.name, f"{server.url}/h264.ts"):
            bait.write_text(text(target))
            call("ffprobe", *lax, bait, check=False)
        assert wire.was_opened
        assert server.requests


def test_a_file_that_points_at_others_is_refused_and_opens_none(whole, tmp_path):
    with (
        Http(whole) as server,
        Tripwire(tmp_path / "private.ts") as wire,
        socket.socket(type=socket.SOCK_DGRAM) as receiver,
    ):
        receiver.bind((HOST, 0))
        session = f"v=0\no=- 0 0 IN IP4 {HOST}\ns=x\nc=IN IP4 {HOST}\nt=0 0\n"
        session += f"m=video {receiver.getsockname()[1]} RTP/AVP 96\na=rtpmap:96 H264/90000\n"
        targets = [wire.path.name, wire.path, f"file:{wire.path}", f"{server.url}/h264.ts"]
        texts = [
            (suffix, text(target))
            for suffix, text in [("m3u8", playlist), ("ffconcat", script)]
            for target in targets
        ]
        files = {
            f"{at}.{suffix}": text
            for at, (own, text) in enumerate([*texts, ("sdp", session)])
            for suffix in ("mp4", own)
        }
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        (tmp_path / "list.txt").write_text("path,label\n" + "".join(f"{name},0\n" for name in files))
        batches = run(video_pipeline(tmp_path, tmp_path / "list.txt", CLIPS, batch_size=4, on_error="skip"))
        assert failures(batches).keys() == files.keys()
        assert rows(batches) == []
        assert not wire.was_opened
        assert server.requests == []
        # A session makes FFmpeg listen on its port, which is taken.
        assert not any("in use" in error for error in failures(batches).values())
        with pytest.raises(BlockingIOError):
            receiver.recv(1, socket.MSG_DONTWAIT)


@pytest.mark.parametrize("name", ["concat:other.mp4", "pipe:0.mp4", "%d.mp4", "a?b#c.mp4"])
def test_a_files_name_is_never_taken_for_a_url(tmp_path, name):
    make_video(tmp_path / "other.mp4", X264, 3, first=100)
    make_video(tmp_path / "own.mp4", X264, 3).rename(tmp_path / name)
    [(key, row)] = rows(run(video_pipeline(tmp_path, tmp_path, CLIPS), "--input", name, cwd=tmp_path))
    assert (key, shown(row["image"])) == (name, [0, 1, 2])


@pytest.mark.parametrize("name", ["mjpeg.avi", "h264.ts", "h264.flv", "h264.mp4"])
def test_a_warning_names_a_video_that_is_cut_short_and_no_whole_one(whole, tmp_path, name):
    file, (offset, size) = (whole / name).read_bytes(), packets(whole / name)[24]
    # A transport stream has packets of 188 bytes.
    lengths = {"whole": len(file), "half": len(file) // 2 | 1, "aligned": (offset + size // 2) // 188 * 188}
    save_all(tmp_path / "in", {f"{kind}-{name}": file[:length] for kind, length in lengths.items()})
    path = video_pipeline(tmp_path, tmp_path / "in", CLIPS)
    for has_cache in (False, True):
        log = feedmill("check", path).stderr
        assert ("counting the frames" in log) != has_cache
        warnings = [line for line in log.splitlines() if "cut short" in line]
        assert {kind for kind in lengths for line in warnings if f"{kind}-{name}" in line} == {
            "half",
            "aligned",
        }
