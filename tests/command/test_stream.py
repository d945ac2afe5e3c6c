"""The `stream` source, on cameras that die, fall silent, flood and ask for passwords."""

import base64
import contextlib
import itertools
import json
import re
import socket
import time
from pathlib import Path

import numpy as np
import pytest

from cameras import HttpCamera, MuteCamera, RtspCamera, broadcast, jpeg, playing
from driver import PIXELS, ROOT, ROUTES, feedmill, finish, pipeline, rows, run, started
from encoding import H264, call, make_video, require_ffmpeg
from films import cut, refusal, shown
from live import Output
from remote import assert_no_secret
from servers import HOST, Http, free_ports, wait_until
from traps import Tripwire, playlist, script

LIVE = f"{H264} -g 10 -tune zerolatency"
LOGIN, TOKEN = "viewer:hunter2", "t0ken-for-tests"
SECRETS = ["hunter2", TOKEN, base64.b64encode(LOGIN.encode()).decode()]


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Each shows the numbers 0 to 49, but `later.ts` 100 to 149."""
    folder = tmp_path_factory.mktemp("videos")
    for name, first in [("first.ts", 0), ("later.ts", 100), ("raw.h264", 0)]:
        make_video(folder / name, LIVE, 50, first=first)
    return folder


@pytest.fixture
def output(tmp_path):
    return Output(tmp_path / "out")


@pytest.fixture(autouse=True)
def _needs_ffmpeg():
    require_ffmpeg()


@pytest.fixture
def dead():
    """The host and port of a camera that refuses every connection."""
    with socket.socket() as held:
        held.bind((HOST, 0))
        yield f"{HOST}:{held.getsockname()[1]}"


def describe(scratch, url, source=None, ops=(), **settings):
    source = {"kind": "stream", "url": url} | (source or {})
    description = {"version": 1, "batch_size": 4, "device": "cpu", "source": source, "ops": list(ops)}
    path = scratch / "pipeline.json"
    path.write_text(json.dumps(description | {"outputs": {"image": PIXELS}} | settings))
    return path


def column(batches, name, key=None):
    """One tensor of a camera's rows. For `image`, the numbers shown."""
    values = [row[name] for own, row in rows(batches) if key in (None, own)]
    return [shown(value) if name == "image" else value.tolist() for value in values]


def test_the_run_goes_on_when_ffmpeg_is_killed_and_started_again(videos, tmp_path, output):
    [port], began = free_ports(1), time.time()
    with output.running(describe(tmp_path, f"http://{HOST}:{port}"), "--on-error", "skip"):
        with broadcast(videos / "first.ts", port):
            output.wait(lambda: len(output.keys) >= 10)
        with broadcast(videos / "later.ts", port):
            output.wait(lambda: sum(number >= 100 for number in column(output.batches, "image")) >= 10)
            output.stop()
    numbers, frames, times = (column(output.batches, name) for name in ("image", "frame", "timestamp"))
    before = numbers.index(100)
    assert numbers[:before] == [at % 50 for at in range(before)]
    assert numbers[before:] == [100 + at % 50 for at in range(len(numbers) - before)]
    assert frames == list(range(len(frames)))
    assert set(output.keys) == {f"{HOST}:{port}"}
    assert times == sorted(times)
    assert began <= times[0] < times[-1] <= time.time()


@pytest.mark.parametrize("route", list(ROUTES)[::3])
def test_clips_from_a_camera_have_the_pixels_of_the_same_video_as_a_file(videos, tmp_path, route):
    keys = {"sequence_length": 3, "stride": 2, "step": 4}
    with RtspCamera(videos / "raw.h264") as camera:
        live = run(describe(tmp_path, camera.url, keys, batch_size=1), "--max-batches", 8, *ROUTES[route][0])
    assert column(live, "image") == column(live, "frame") == cut(range(50), **keys)[:8]
    path = pipeline(tmp_path, videos / "raw.h264", source={"kind": "video"} | keys, batch_size=8)
    assert np.array_equal([row["image"] for _, row in rows(live)], run(path)[0].tensors["image"][:8])


def test_a_playlist_may_have_sound_and_subtitles_of_their_own(tmp_path):
    make_video(tmp_path / "video.m3u8", f"{LIVE} -hls_time 0.4 -hls_list_size 0", 30)
    call("ffmpeg", "-f", "lavfi", "-i", "sine=d=1.2", tmp_path / "sound.aac")
    (tmp_path / "words.vtt").write_text("WEBVTT\n\n00:00.000 --> 00:01.000\nHello\n")
    lines = ["#EXTM3U"]
    for kind, file in [("AUDIO", "sound.aac"), ("SUBTITLES", "words.vtt")]:
        segments = f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.2,\n{file}\n#EXT-X-ENDLIST\n"
        (tmp_path / f"{file}.m3u8").write_text(segments)
        lines.append(f'#EXT-X-MEDIA:TYPE={kind},GROUP-ID="a",NAME="a",URI="{file}.m3u8"')
    lines += ['#EXT-X-STREAM-INF:BANDWIDTH=9000,AUDIO="a",SUBTITLES="a"', "video.m3u8\n"]
    (tmp_path / "live.m3u8").write_text("\n".join(lines))
    with Http(tmp_path) as site:
        batches = run(describe(tmp_path, f"{site.url}/live.m3u8", batch_size=1), "--max-batches", 20)
    assert column(batches, "image") == list(range(20))


def test_a_target_rate_thins_out_the_frames(videos, tmp_path):
    with RtspCamera(videos / "raw.h264", rate=25) as camera:
        batches = run(describe(tmp_path, camera.url, {"fps": 5}, batch_size=1), "--max-batches", 9)
    frames = column(batches, "frame")
    assert column(batches, "image") == [frame % 50 for frame in frames]
    assert np.median(np.diff(frames)) == 5


class PacedCamera(HttpCamera):
    """Sends 5 frames a second, and notes when. With `is_bare` nothing stands between them."""

    def __init__(self, is_bare):
        super().__init__(size=(240, 320), rate=5)
        self.is_bare, self.times = is_bare, []

    def answer(self, client, method, headers):
        if not self.is_bare:
            return super().answer(client, method, headers)
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        return True

    def frame(self, number):
        self.times.append(time.time())
        return jpeg(number, self.size) if self.is_bare else super().frame(number)


@pytest.mark.parametrize("is_bare", [False, True], ids=["multipart", "bare"])
def test_frames_without_times_get_those_of_their_arrival(tmp_path, is_bare):
    with PacedCamera(is_bare) as camera:
        path = describe(tmp_path, camera.url, {"fps": 2, "timeout": "600s"}, batch_size=1)
        batches = run(path, "--max-batches", 5)
    numbers, times = column(batches, "image"), column(batches, "timestamp")
    assert all(camera.times[number] <= stamp for number, stamp in zip(numbers, times, strict=True))
    # No row comes before its moment. A busy machine only makes frames arrive later.
    moments = [times[0] + row / 2 for row in range(5)]
    assert all(stamp >= moment - 0.01 for stamp, moment in zip(times, moments, strict=True))


def test_no_clip_spans_a_reconnection(tmp_path, output):
    with HttpCamera() as camera, output.running(describe(tmp_path, camera.url, {"sequence_length": 4})):
        for starts in (1, 2, 3):
            output.wait(lambda n=starts: column(output.batches, "image").count([0, 1, 2, 3]) == n)
            camera.hang_up()
        output.stop()
    assert (np.diff(column(output.batches, "image")) == 1).all()
    assert (np.diff(np.ravel(column(output.batches, "frame"))) > 0).all()


def test_dead_and_silent_cameras_stall_no_other(videos, tmp_path, output, dead):
    with HttpCamera() as door, RtspCamera(videos / "raw.h264") as yard, MuteCamera("rtsp") as mute:
        urls = {"attic": f"http://{dead}/", "door": door.url, "mute": mute.url, "yard": yard.url}
        path = describe(tmp_path, urls, {"timeout": "600s"}, max_wait="200ms")
        with output.running(path):
            output.wait(lambda: min(output.keys.count(key) for key in ("door", "yard")) >= 60)
            output.stop()
    assert output.labels == {"door": 1, "yard": 3}
    assert any(len(set(batch.keys)) == 2 for batch in output.batches)
    for key, period in [("door", 4096), ("yard", 50)]:
        frames = column(output.batches, "frame", key)
        assert frames == list(range(len(frames)))
        assert column(output.batches, "image", key) == [frame % period for frame in frames]


def test_cameras_in_a_list_are_named_by_host_and_port(tmp_path, output):
    with HttpCamera() as one, HttpCamera() as other:
        path = describe(tmp_path, [f"{one.url}/a", other.url, f"{one.url}/b"])
        with output.running(path):
            output.wait(lambda: len(output.labels) == 3)
        assert output.labels == {f"{one.name}#0": 0, other.name: 1, f"{one.name}#2": 2}
        assert set(run(path, "--input", one.url, "--max-batches", 1)[0].keys) == {one.name}


def test_a_camera_that_falls_silent_is_called_again(tmp_path, output):
    with (
        HttpCamera(count=60, rate=None) as camera,
        output.running(describe(tmp_path, camera.url, {"timeout": "300ms"}, batch_size=16)),
    ):
        output.wait(lambda: len(output.keys) >= 120)
    # Each connection counts from 0. One also ends if this process pauses for the time-out.
    numbers = column(output.batches, "image")[:120]
    assert numbers[0] == 0
    assert all(later in (0, earlier + 1) for earlier, later in itertools.pairwise(numbers))
    assert numbers.count(0) >= 2
    assert column(output.batches, "frame")[:120] == [*range(120)]


def test_a_short_batch_leaves_while_the_camera_is_silent(tmp_path, output):
    with (
        HttpCamera(count=60, rate=None) as camera,
        output.running(describe(tmp_path, camera.url, {"timeout": "600s"}, batch_size=100)),
    ):
        output.wait(lambda: len(output.keys) >= 59)


def test_calls_to_a_failing_camera_slow_down_until_the_run_gives_up(tmp_path):
    calls = []
    with Http(tmp_path, lambda _: calls.append(time.monotonic())) as server:
        error = feedmill("run", describe(tmp_path, server.url + "/none", {"retry_for": "2500ms"}), status=1)
    assert server.url.removeprefix("http://") in error.stderr
    assert 2 <= len(calls) <= 6
    assert min(np.diff(calls)) >= 0.12


def test_the_run_gives_up_on_a_camera_that_was_alive(tmp_path, output):
    with contextlib.ExitStack() as stack:
        with HttpCamera() as camera:
            stack.enter_context(output.running(describe(tmp_path, camera.url, {"retry_for": "3s"})))
            output.wait(lambda: output.keys)
        assert camera.name in finish(output.process, status=1).stderr


@pytest.mark.parametrize("state", ["http mute", "rtsp mute", "http stalled", "rtsp stalled", "refusing"])
def test_stopping_takes_under_a_second_while_a_camera_is_silent(videos, tmp_path, output, dead, state):
    scheme = state.split()[0]
    if "stalled" not in state:
        camera = MuteCamera(scheme)
    else:
        camera = (
            HttpCamera(count=60, rate=None) if scheme == "http" else RtspCamera(videos / "raw.h264", count=60)
        )
    url = f"http://{dead}/" if state == "refusing" else camera.url
    with camera, output.running(describe(tmp_path, url, {"timeout": "600s"}), "--drain", 600):
        if state == "refusing":
            output.wait_for_log(dead)
        else:
            output.wait(lambda: len(output.keys) >= 55 if "stalled" in state else camera.targets)
        # A drain that waited for the camera would outlast the watchdog.
        assert "cannot be interrupted" not in output.stop().stderr


def test_a_frame_that_a_stop_cuts_short_is_not_called_damaged(tmp_path, output):
    stream = make_video(tmp_path / "grain.ts", f"{LIVE} -vf noise=alls=40:allf=t", 60).read_bytes()

    class Stalling(HttpCamera):
        def answer(self, client, *_):
            # Without two of the last frame's transport packets.
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + stream[: -2 * 188])
            return True

    camera = Stalling(count=0)
    with camera, output.running(describe(tmp_path, camera.url, {"timeout": "600s", "fps": 5})):
        output.wait(lambda: len(output.keys) == 12)
        assert "damaged" not in output.stop().stderr


def resident_bytes(process):
    return 1024 * int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


def settled(camera, frames, may_be_held):
    """Waits until the camera has sent `frames` more, or, if it may be, has been held up for a second."""
    goal, before = camera.sent + frames, None
    if not may_be_held:
        wait_until(lambda: camera.sent >= goal, "frames")
    while before != camera.sent < goal:
        before = camera.sent
        deadline = time.monotonic() + 1
        while camera.sent < goal and time.monotonic() < deadline:
            time.sleep(0.01)


@pytest.mark.parametrize("when_full", ["wait", "drop"])
def test_memory_stays_level_while_the_consumer_is_stalled(tmp_path, when_full):
    """At one row a second the consumer takes next to nothing. 1000 of these frames hold 460 MB."""
    with HttpCamera((480, 640), period=4, rate=None) as camera:
        path = describe(tmp_path, camera.url, {"when_full": when_full, "queue": 8}, batch_size=1, prefetch=2)
        with started("bench", path, "--rate", 1, "--seconds", 600) as process:
            wait_until(lambda: camera.sent > 50 or process.poll() is not None, "frames")
            settled(camera, 1000, when_full == "wait")
            level, sent = resident_bytes(process), camera.sent
            settled(camera, 1000, when_full == "wait")
            assert resident_bytes(process) - level < 20e6
            assert (camera.sent - sent >= 1000) == (when_full == "drop")
            assert level < 300e6
            assert camera.connections == 1


SLOW = [{"op": "resize", "size": [300, 300]}, {"op": "gaussian_blur", "kernel_size": 23}]
SLOW += [{"op": "resize", "size": [64, 96]}]


def dropped_by_metrics(port):
    with socket.create_connection((HOST, port)) as client:
        client.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        return float(re.search(r"^feedmill_dropped\w*\{.*\} (\S+)", client.makefile().read(), re.M)[1])


@pytest.mark.parametrize(("when_full", "count"), [("wait", 30), ("drop", 600)])
def test_every_frame_is_delivered_or_counted_as_dropped(tmp_path, output, when_full, count):
    with HttpCamera(count=count, rate=None) as camera:
        source = {"when_full": when_full, "queue": 4, "timeout": "600s"}
        path, [port] = describe(tmp_path, camera.url, source, SLOW, batch_size=2, threads=1), free_ports(1)
        with output.running(path, "--json", "--metrics", f"{HOST}:{port}"):
            output.wait(lambda: count - 1 in column(output.batches, "frame"))
            # Metrics are brought up to date now and then.
            output.wait(lambda: dropped_by_metrics(port) == count - len(column(output.batches, "frame")))
            printed = json.loads(output.stop().stdout)
    frames = column(output.batches, "frame")
    assert column(output.batches, "image") == frames == sorted(set(frames))
    assert frames[-4:] == list(range(count - 4, count))
    assert printed["dropped"] == count - len(frames)
    assert (printed["dropped"] > 0) == (when_full == "drop")


def test_a_camera_that_is_refreshed_gradually_gives_frames_again_after_damage(tmp_path):
    options = f"{LIVE} -x264-params intra-refresh=1 -vf noise=alls=8:allf=t"
    stream = make_video(tmp_path / "gradual.ts", options, 100).read_bytes()
    cut_at = len(stream) // 188 // 4 * 188
    with playing(stream[:cut_at] + stream[cut_at + 6 * 188 :]) as url:
        numbers = column(run(describe(tmp_path, url), "--max-batches", 30), "image")
    first_connection = numbers[: numbers.index(0, 1)]
    assert len(first_connection) < 95
    assert first_connection[-30:] == list(range(70, 100))


def test_the_default_queue_has_room_for_cameras_that_send_at_once(tmp_path, output):
    with HttpCamera(count=2, rate=None) as camera:
        source = {"when_full": "drop", "timeout": "600s"}
        path = describe(tmp_path, [camera.url] * 30, source, SLOW, batch_size=1, prefetch=1, threads=1)
        with output.running(path, "--json"):
            output.wait(lambda: len(output.keys) == 60)
            assert json.loads(output.stop().stdout)["dropped"] == 0


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_a_password_reaches_the_camera_and_nothing_else(videos, tmp_path, output, dead, scheme):
    with (
        HttpCamera(login=LOGIN)
        if scheme == "http"
        else RtspCamera(videos / "raw.h264", login=LOGIN) as camera
    ):
        urls = [f"{scheme}://{LOGIN}@{name}/live?token={TOKEN}" for name in (camera.name, dead)]
        path, env = describe(tmp_path, urls), {"FEEDMILL_LOG": "trace"}
        with (tmp_path / "log").open("w") as log:
            flags = "--json", "--checkpoint", tmp_path / "state"
            with output.running(path, *flags, env=env, stdout=log, stderr=log):
                output.wait(lambda: output.keys)
                camera.hang_up()
                output.wait(lambda: column(output.batches, "image").count(0) >= 2)
                output.stop()
        checked = feedmill("check", path, env=env)
    assert set(output.keys) == {camera.name}
    assert TOKEN in camera.targets[0]
    written = [file.read_text("latin-1") for file in tmp_path.rglob("*") if file.is_file() and file != path]
    for text in [*written, checked.stdout, checked.stderr]:
        assert not [line for line in text.splitlines() if any(secret in line for secret in SECRETS)]


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_a_wrong_password_stays_out_of_the_error(videos, tmp_path, scheme):
    login = "viewer:other"
    with (
        HttpCamera(login=login)
        if scheme == "http"
        else RtspCamera(videos / "raw.h264", login=login) as camera
    ):
        path = describe(tmp_path, f"{scheme}://{LOGIN}@{camera.name}/?token={TOKEN}", {"retry_for": "700ms"})
        assert "401" in assert_no_secret(path, SECRETS, status=1)


@pytest.mark.parametrize(
    ("url", "source"),
    [
        ("rtsp://{login}@{dead}/?token={token}", {"when_full": "discard"}),
        ("rtsp://{login}@{dead}/?token={token}", {"sequence_lenght": 2}),
        ("gopherx://{login}@{dead}/?token={token}", {}),
        ("{login}@{dead}/?token={token}", {}),
    ],
    ids=str,
)
def test_a_password_stays_out_of_errors_in_the_file(tmp_path, dead, url, source):
    path = describe(tmp_path, url.format(login=LOGIN, dead=dead, token=TOKEN), source)
    assert_no_secret(path, SECRETS, status=2)


@pytest.mark.parametrize("url", ["{}", "file:{}", "file://{}", "concat:{}", "cache:file:{}", "pipe:0"])
def test_only_network_urls_are_taken(videos, tmp_path, url):
    assert "url" in refusal(describe(tmp_path, url.format(videos / "first.ts"))).lower()


def test_a_camera_cannot_point_at_a_local_file(tmp_path):
    with Http(tmp_path) as server, Tripwire(tmp_path / "private.ts") as wire:
        (tmp_path / "list.m3u8").write_text(playlist(f"file://{wire.path}"))
        (tmp_path / "script.ffconcat").write_text(script(f"file://{wire.path}"))
        urls = [f"{server.url}/{name}" for name in ("list.m3u8", "script.ffconcat")]
        feedmill("run", describe(tmp_path, urls, {"retry_for": "1s"}), status=1)
        assert server.gets("list.m3u8")
        assert not wire.was_opened


def test_the_camera_recipe_runs(videos):
    with RtspCamera(videos / "raw.h264") as camera:
        flags = "--input", camera.url, "--device", "cpu", "--max-batches", 1
        [batch] = run(ROOT / "pipelines/camera.toml", *flags)
    assert set(batch.keys) == {camera.name}
