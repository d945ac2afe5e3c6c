"""What is sent to an HTTP server, and what is made of its answers: waits, versions, escapes and redirects."""

import email.utils
import math
import time

import numpy as np
import pytest

from driver import failures, feedmill, rows, run
from pictures import encode, noise, save_all
from remote import assert_no_secret, described, output, save_shards
from servers import Http, Mishap

SECRET = "hunter2secret"
OLD_DATES = ["Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 06-Nov-94 08:49:37 GMT", "Sun Nov  6 08:49:37 1994"]
# Every version of a picture has the same size in this format.
FIRST, SECOND = (encode(noise(24, 24, seed), "bmp") for seed in (1, 2))


@pytest.fixture
def site(tmp_path):
    """What the server holds: a.bmp and b.bmp in pictures/ and its list.txt, and shards/."""
    files = {"a.bmp": FIRST, "b.bmp": FIRST, "list.txt": b"a.bmp 0\nb.bmp 1\n"}
    save_all(tmp_path / "pictures", files)
    save_shards(tmp_path / "shards", shards=2, samples=2)
    return tmp_path


REFUSALS = {
    "seconds": lambda left: (429, {"Retry-After": math.ceil(left)}),
    "date": lambda left: (503, {"Retry-After": email.utils.formatdate(time.time() + left + 1, usegmt=True)}),
    "hugging face": lambda left: (429, {"RateLimit": f'"api";r=9;t=9999, "resolvers";r=0;t={int(left)}'}),
}


@pytest.mark.parametrize(
    ("refusal", "kind", "path", "method"),
    [
        ("seconds", "folder", "pictures", "PROPFIND"),
        ("date", "list", "pictures/list.txt", "GET"),
        ("hugging face", "tar", "shards/0.tar", None),
    ],
)
def test_a_server_is_left_alone_for_as_long_as_it_asks(site, refusal, kind, path, method):
    refused = []

    def limit(request):
        now = time.monotonic()
        left = (refused or [now])[0] + 1 - now
        if left > 0 and method in (None, request.method):
            refused.append(now)
            status, headers = REFUSALS[refusal](left)
            return Mishap(status=status, headers=headers)

    with Http(site, limit) as server:
        remote = output(described(site, kind, f"{server.url}/{path}", remote={"retry_for": "1ms"}))
    assert remote == output(described(site, kind, path))
    assert len(refused) == 1


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"Retry-After": 86400}, "asks to wait for 1day"),
        ({"Retry-After": 10**19}, "asks to wait for"),
        ({"Retry-After": 0}, "gave up"),
        ({"Retry-After": OLD_DATES[0]}, "gave up"),
        ({"Retry-After": "soon", "RateLimit": "r=;t=-1"}, "gave up"),
    ],
)
def test_a_wait_that_is_too_long_or_empty_ends_in_an_error(site, headers, expected):
    with Http(site, lambda request: Mishap(status=429, headers=headers)) as server:
        path = described(site, "tar", f"{server.url}/shards/0.tar", remote={"retry_for": "1ms"})
        stderr = feedmill("run", path, status=1).stderr
    assert expected in stderr
    assert "retry_for" in stderr


@pytest.mark.parametrize("folder", ["a%2Fb", "a%2Bb%3D", "a+b=", "a//b", "/a", "%41%c3%a9%25"])
def test_a_path_is_sent_as_given(site, folder):
    files = {f"/{folder}/x%3D{n}%2F.tar": (site / f"shards/{n}.tar").read_bytes() for n in range(2)}
    files |= {f"/{folder}/list%2B.txt": b"path,label\n%2F 1.bmp,0\n", f"/{folder}/%252F%201.bmp": FIRST}

    def serve(request):
        path, _, query = request.target.partition("?")
        is_known = path in files and query == "sig=a%2Fb%2B%3D"
        return Mishap(status=200, body=files[path]) if is_known else Mishap(status=403)

    with Http(site, serve) as server:
        url = f"{server.url}/{folder}"
        shards = output(described(site, "tar", f"{url}/x%3D{{0..1}}%2F.tar?sig=a%2Fb%2B%3D"))
        listed = run(described(site, "list", f"{url}/list%2B.txt?sig=a%2Fb%2B%3D"))
    assert len(shards) == 4
    assert [key for key, _ in rows(listed)] == ["%2F 1.bmp"]


def test_listed_shards_may_have_any_name(site):
    names = {"a b%2F#/é +0.tar": 0, "a b%2F#/é +?1.tar": 1}
    save_all(site, {name: (site / f"shards/{number}.tar").read_bytes() for name, number in names.items()})
    with Http(site) as server:
        remote = output(described(site, "tar", f"{server.url}/a%20b%252F%23/%C3%A9%20*.tar"))
    assert remote == output(described(site, "tar", "a b%2F#"))


@pytest.mark.parametrize("date", [*OLD_DATES, "yesterday"])
def test_a_date_of_any_form_lets_a_download_go_on_from_where_it_broke(site, date):
    def dated(request):
        return Mishap(cut=2001, headers={"Last-Modified": date})

    with Http(site, dated, etags=False) as server:
        remote = output(described(site, "tar", f"{server.url}/shards/0.tar"))
    assert remote == output(described(site, "tar", "shards/0.tar"))


def test_a_date_that_is_always_the_present_marks_no_change(site):
    def dated(request):
        return Mishap(headers={"Last-Modified": email.utils.formatdate(2**32 + request.repeats, usegmt=True)})

    with Http(site, dated, etags=False) as server:
        assert len(run(described(site, "tar", f"{server.url}/shards/0.tar", {"epochs": 2}))) == 4


MARKS = {
    "ETag": lambda is_new: {"ETag": f'W/"{is_new}"'},
    "date": lambda is_new: {"Last-Modified": email.utils.formatdate(is_new, usegmt=True)},
    "neither": lambda is_new: {},
}


@pytest.mark.parametrize("mark", MARKS)
@pytest.mark.parametrize(
    ("kind", "path", "changed"),
    [
        ("folder", "pictures", "pictures/b.bmp"),
        ("list", "pictures/list.txt", "pictures/b.bmp"),
        ("tar", "shards/{0..1}.tar", "shards/1.tar"),
    ],
)
def test_a_file_that_is_rewritten_between_epochs_is_named(site, kind, path, changed, mark):
    old = (site / changed).read_bytes()
    new = SECOND if kind != "tar" else old.replace(b"\0" * 8 + b"2\0", b"\0" * 8 + b"1\0", 1)
    assert len(new) == len(old)
    assert new != old

    def rewrite(request):
        if request.path == changed:
            is_new = request.method == "GET" and request.repeats > 0
            return Mishap(status=200, body=new if is_new else old, headers=MARKS[mark](is_new))

    with Http(site, rewrite) as server:
        path = described(site, kind, f"{server.url}/{path}", {"epochs": 3})
        assert f"{changed}: it has changed" in feedmill("run", path, status=1).stderr


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("cut", [40, 1000])
def test_a_broken_download_with_no_etag_or_date_never_joins_two_versions(site, ranges, cut):
    def replace(request):
        if request.path == "pictures/b.bmp":
            (site / request.path).write_bytes(SECOND if request.repeats else FIRST)
            return Mishap(cut=None if request.repeats else cut)

    with Http(site, replace, ranges=ranges, etags=False) as server:
        batches = run(described(site, "list", f"{server.url}/pictures/list.txt", {"on_error": "skip"}))
    if FIRST[:cut] == SECOND[:cut]:
        assert np.array_equal(dict(rows(batches))["b.bmp"]["image"], noise(24, 24, 2))
    else:
        assert "pictures/b.bmp: it has changed" in failures(batches)["b.bmp"]


def test_a_broken_shard_with_no_etag_or_date_never_joins_two_versions(site):
    def replace(request):
        if request.method == "GET" and request.repeats:
            (site / request.path).write_bytes((site / "shards/1.tar").read_bytes())
        return Mishap(cut=None if request.repeats else 2000)

    with Http(site, replace, etags=False) as server:
        path = described(site, "tar", f"{server.url}/shards/0.tar", {"on_error": "skip"})
        assert "shards/0.tar: it has changed" in feedmill("run", path, status=1).stderr


@pytest.mark.parametrize("status", [301, 302, 307])
def test_a_redirect_takes_no_secret_to_another_server(site, status):
    def onwards(request):
        return not request.query and Mishap(status=status, headers={"Location": "?hop=2"}, body=b"")

    def away(request):
        return Mishap(status=status, headers={"Location": f"{mirror.url}/{request.path}"})

    with Http(site, onwards) as mirror, Http(site, away) as server:
        url = f"{server.url.replace('//', f'//me:{SECRET}@')}/shards/{{0..1}}.tar?sig={SECRET}"
        assert_no_secret(described(site, "tar", url), [SECRET])
    assert {request.query for request in mirror.requests} == {"", "hop=2"}
    for request in mirror.requests:
        assert not {"referer", "authorization"} & {name.lower() for name in request.headers}


def test_redirects_without_end_are_an_error(site):
    with Http(site, lambda request: Mishap(status=302, headers={"Location": "/again"})) as server:
        path = described(site, "tar", f"{server.url}/shards/0.tar")
        assert "redirects more than" in feedmill("run", path, status=1).stderr


@pytest.mark.parametrize(
    ("kind", "url"),
    [
        ("folder", f"ftp://me:{SECRET}@127.0.0.1/photos"),
        ("tar", f"sftp://me:12/{SECRET}@127.0.0.1/0.tar"),
        ("list", f"rtsp://127.0.0.1/live/{SECRET}"),
        ("folder", f"nats://{SECRET}@127.0.0.1:4222"),
        ("tfrecord", f"gs://bucket/0.tfrecord?sig={SECRET}"),
        ("folder", f"https:/me:{SECRET}@127.0.0.1/photos"),
    ],
)
def test_a_url_that_cannot_be_read_is_refused_without_its_secrets(tmp_path, kind, url):
    stderr = assert_no_secret(described(tmp_path, kind, url), [SECRET], status=2)
    assert "only s3://, hf://, http:// and https:// URLs can be read" in stderr
