"""Videos on a server give the clips that they give from the disk, and only what those need is fetched."""

import pytest

from driver import failures, feedmill, run
from encoding import make_video
from remote import assert_no_secret, output
from servers import S3, Http, Mishap
from videos import VP9, X264, X265, video_pipeline

NOISY = f"{X264} -vf noise=alls=60:allf=t"
VIDEOS = {
    "jump/a b.mp4": NOISY,
    "jump/start.mp4": f"{X265} -movflags faststart",
    "jump/fragments.mp4": f"{NOISY} -movflags frag_keyframe+empty_moov",
    "walk/refreshed.mp4": f"{NOISY} -x264-params keyint=12:intra-refresh=1:bframes=0",
    "walk/a.mkv": NOISY,
    "walk/a.ts": NOISY,
    "walk/a.webm": VP9,
}
RANDOM = {"sequence_length": 4, "stride": 3, "clips": 3, "shuffle": True}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    for key, options in VIDEOS.items():
        make_video(root / "videos" / key, options)
    (root / "videos/list.csv").write_text("".join(f"{key},0,0.5,2\n" for key in VIDEOS))
    make_video(root / "long.mp4", f"{NOISY} -preset ultrafast", 1200, (128, 192))
    return root


@pytest.fixture
def s3(tmp_path):
    (tmp_path / "s3").mkdir()
    server = S3(tmp_path / "s3")
    try:
        server.start()
        yield server
    finally:
        server.kill()


def requested_bytes(server, path):
    ranges = (request.headers["Range"].removeprefix("bytes=").split("-") for request in server.gets(path))
    return sum(int(last) + 1 - int(first) for first, last in ranges)


@pytest.mark.parametrize("source", [RANDOM, {"sequence_length": 5, "step": 4}], ids=["random", "in order"])
@pytest.mark.parametrize("path", ["videos", "videos/list.csv", "videos/jump/a b.mp4"])
def test_http_gives_the_batches_of_the_disk(root, tmp_path, path, source):
    expected = output(video_pipeline(tmp_path, root / path, source, batch_size=4))
    with Http(root) as server:
        url = f"{server.url}/{path.replace(' ', '%20')}"
        assert output(video_pipeline(tmp_path, url, source, batch_size=4)) == expected


def test_s3_gives_the_batches_of_the_disk(root, tmp_path, s3):
    expected = output(video_pipeline(tmp_path, root / "videos", RANDOM, batch_size=4))
    url = s3.upload(root / "videos", "clips/train")
    assert output(video_pipeline(tmp_path, url, RANDOM, batch_size=4), env=s3.env) == expected


def test_a_server_without_ranges_or_with_broken_answers_gives_them_too(root, tmp_path):
    def break_some(request):
        return Mishap(cut=1000) if request.method == "GET" and request.repeats % 3 == 1 else None

    expected = output(video_pipeline(tmp_path, root / "videos", RANDOM, batch_size=4))
    for options in [{"ranges": False}, {"mishap": break_some}]:
        with Http(root, **options) as server:
            assert output(video_pipeline(tmp_path, f"{server.url}/videos", RANDOM, batch_size=4)) == expected


def test_a_clip_of_a_long_mp4_fetches_little_of_it(root, tmp_path):
    source = {"sequence_length": 8, "clips": 1, "placement": "even"}
    with Http(root) as server:
        found = output(video_pipeline(tmp_path, f"{server.url}/long.mp4", source))
    assert found == output(video_pipeline(tmp_path, root / "long.mp4", source))
    assert requested_bytes(server, "long.mp4") < (root / "long.mp4").stat().st_size / 20
    assert len(server.gets("long.mp4")) <= 6


def test_clips_that_lie_far_apart_fetch_nothing_between_them(root, tmp_path):
    with Http(root) as server:
        run(
            video_pipeline(
                tmp_path, f"{server.url}/long.mp4", {"sequence_length": 4, "clips": 3, "placement": "even"}
            )
        )
    assert requested_bytes(server, "long.mp4") < (root / "long.mp4").stat().st_size / 10


def test_with_a_fixed_number_of_clips_few_videos_are_touched_at_the_start(root, tmp_path):
    (tmp_path / "many").mkdir()
    for number in range(300):
        (tmp_path / f"many/{number}.mp4").symlink_to(root / "videos/jump/start.mp4")
    with Http(tmp_path) as server:
        run(
            video_pipeline(tmp_path, f"{server.url}/many", RANDOM, batch_size=2, prefetch=1),
            "--max-batches",
            1,
        )
    assert len({request.path for request in server.requests if request.path.endswith(".mp4")}) < 30


def test_counts_of_remote_videos_are_kept(root, tmp_path):
    env = {"FEEDMILL_CACHE_DIR": tmp_path / "cache"}
    with Http(root) as server:
        path = video_pipeline(tmp_path, f"{server.url}/videos", {"sequence_length": 4})
        logs = [feedmill("run", path, "--max-batches", 1, env=env).stderr for _ in range(2)]
    assert ["counting the frames" in log for log in logs] == [True, False]


def test_a_missing_or_empty_video_is_a_bad_sample(tmp_path):
    (tmp_path / "blank.mp4").touch()
    (tmp_path / "list.txt").write_text("gone.mp4 0\nblank.mp4 1\n")
    with Http(tmp_path) as server:
        failed = failures(run(video_pipeline(tmp_path, f"{server.url}/list.txt", RANDOM, on_error="skip")))
    assert "404" in failed["gone.mp4"]
    assert "empty" in failed["blank.mp4"]


@pytest.mark.parametrize("name", ["jump/a b.mp4", "walk/a.mkv"])
@pytest.mark.parametrize("answers", [0, 1, 2])
def test_an_outage_ends_the_run_and_does_not_pass_for_a_short_video(root, tmp_path, name, answers):
    def fail_later(request):
        return Mishap(status=503) if request.method == "GET" and request.repeats >= answers else None

    source = {"sequence_length": 4, "remote": {"retry_for": "200ms"}}
    with Http(root, fail_later) as server:
        path = video_pipeline(
            tmp_path, f"{server.url}/videos/{name.replace(' ', '%20')}", source, on_error="skip"
        )
        assert "503" in feedmill("run", path, status=1).stderr


def test_a_signed_url_stays_secret(root, tmp_path):
    with Http(root) as server:
        path = video_pipeline(tmp_path, f"{server.url}/videos/walk/a.webm?signature=hunter2/x", RANDOM)
        assert_no_secret(path, ["hunter2"])
    assert {request.query for request in server.requests} == {"signature=hunter2/x"}
