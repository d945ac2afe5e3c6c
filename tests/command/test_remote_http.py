"""Folders, lists and shards over HTTP give what the local files give, however the server behaves."""

import base64
import shutil
import signal
import ssl
import subprocess

import pytest

from driver import failures, feedmill, finish, pipeline, run, started
from pictures import noise, save_all
from remote import assert_no_secret, output, save_shards
from servers import HOST, Http, Mishap, require, wait_until

SECRET = "hunter2secret"
IMPATIENT = {"retry_for": "300ms"}
SHARDS = "shards/{0..2}.tar"


@pytest.fixture
def site(tmp_path, pets):
    """What the server holds: pets/, pets/list.csv and shards/."""
    keys = sorted(str(path.relative_to(pets)) for path in pets.rglob("*.png"))
    (pets / "list.csv").write_text("path,label\n" + "".join(f"{key},{key[:3]}\n" for key in keys))
    save_shards(tmp_path / "shards", shards=3, samples=4)
    return tmp_path


def described(folder, kind, path, on_error="fail", limits=None, **keys):
    source = {"kind": kind, "shuffle": True} | keys
    ops = [{"op": "resize", "size": [24, 32]}]
    return pipeline(folder, path, ops, source=source, batch_size=4, on_error=on_error, limits=limits or {})


def test_a_webdav_folder_has_the_local_keys_labels_and_order(site, pets):
    odd = ["top.png", "cat-like/a b%20#?+é.png", "cat/deep/er/0.PNG", "cat/.hidden.png", ".git/0.png"]
    save_all(pets, {key: noise(24, 32, seed) for seed, key in enumerate(odd)} | {"bee/notes.txt": b""})
    (pets / "ant").mkdir()
    with Http(site) as server:
        remote = output(described(site, "folder", f"{server.url}/pets/"))
    assert remote == output(described(site, "folder", pets))


def test_a_list_or_its_root_may_be_on_a_server(site, pets):
    local = output(described(site, "list", pets / "list.csv"))
    with Http(site, webdav=False) as server:
        assert output(described(site, "list", f"{server.url}/pets/list.csv")) == local
        assert output(described(site, "list", pets / "list.csv", root=f"{server.url}/pets")) == local
        assert output(described(site, "list", f"{server.url}/pets/list.csv", root="pets")) == local
        assert output(described(site, "list", "nowhere"), "--input", f"{server.url}/pets/list.csv") == local


def test_listed_images_need_no_extension(site):
    save_all(site, {f"blobs/{number}": (site / f"pets/cat/{number}.png").read_bytes() for number in range(3)})
    (site / "list.csv").write_text("file,label\nblobs/0,4\nblobs/1,5\nblobs/2,6\n")
    with Http(site) as server:
        remote = output(described(site, "list", f"{server.url}/list.csv"))
    assert remote == output(described(site, "list", "list.csv"))


def test_the_parts_of_a_mix_start_from_its_url(site, pets):
    parts = {name: {"kind": "folder", "path": name} for name in ("cat", "dog")}
    with Http(site) as server:
        remote = output(described(site, "mix", f"{server.url}/pets?sig=1", parts=parts))
    assert remote == output(described(site, "mix", pets, parts=parts))
    assert {request.query for request in server.requests} == {"sig=1"}


def test_https_needs_a_certificate_that_is_trusted(site, pets):
    require(shutil.which("openssl"), "openssl")
    make = (
        "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout key.pem -out cert.pem "
        f"-subj /CN=test -addext subjectAltName=IP:{HOST} -addext basicConstraints=critical,CA:FALSE"
    )
    subprocess.run(make.split(), cwd=site, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(site / "cert.pem", site / "key.pem")
    server = Http(site)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with server:
        path = described(site, "folder", f"{server.url.replace('http', 'https')}/pets")
        assert "SSL_CERT_FILE" in feedmill("run", path, status=1).stderr
        remote = output(path, env={"SSL_CERT_FILE": site / "cert.pem"})
    assert remote == output(described(site, "folder", pets))


def test_images_are_read_concurrently(site):
    def wait_for_company(request):
        if request.path.endswith(".png"):
            wait_until(lambda: sum(seen.path.endswith(".png") for seen in server.requests) >= 4, "4 requests")

    with Http(site, wait_for_company) as server:
        run(described(site, "list", f"{server.url}/pets/list.csv"))


def breaking(request):
    return Mishap(cut=[100, 0, 700][request.repeats]) if request.repeats < 3 else None


MISHAPS = {
    "none": (lambda request: None, {}),
    "broken connections": (breaking, {}),
    "broken connections without ETags": (breaking, {"etags": False}),
    "broken connections without ranges": (breaking, {"ranges": False, "etags": False}),
    "stalls": (lambda it: Mishap(cut=it.repeats * 500, stalls=True) if it.repeats < 2 else None, {}),
    "errors": (lambda it: Mishap(status=[503, 429, 500][it.repeats]) if it.repeats < 3 else None, {}),
}


@pytest.mark.parametrize("name", MISHAPS)
@pytest.mark.parametrize(("kind", "path"), [("folder", "pets"), ("tar", SHARDS)])
def test_mishaps_leave_the_output_unchanged(site, kind, path, name):
    mishap, options = MISHAPS[name]
    settings = {"timeout": "300ms"} if name == "stalls" else {}
    with Http(site, mishap, **options) as server:
        remote = output(described(site, kind, f"{server.url}/{path}", remote=settings))
    assert remote == output(described(site, kind, path))


def test_a_shard_goes_on_from_where_it_broke_for_as_long_as_it_makes_progress(site):
    with Http(site, lambda request: Mishap(cut=2001)) as server:
        remote = output(described(site, "tar", f"{server.url}/shards/0.tar", remote={"retry_for": "50ms"}))
    assert remote == output(described(site, "tar", "shards/0.tar"))
    ranges = [request.headers["Range"] for request in server.gets("shards/0.tar")]
    assert {"bytes=2000-", "bytes=4000-"} <= set(ranges)


@pytest.mark.parametrize("etags", [True, False], ids=["by its ETag", "by its size"])
def test_a_shard_that_changes_midway_is_an_error(site, etags):
    def change(request):
        if "Range" in request.headers:
            shard = site / request.path
            shard.write_bytes(shard.read_bytes() + bytes(0 if etags else 512))
        return Mishap(cut=2000)

    with Http(site, change, etags=etags) as server:
        path = described(site, "tar", f"{server.url}/shards/0.tar", on_error="skip")
        assert "shards/0.tar: it has changed" in feedmill("run", path, status=1).stderr


@pytest.mark.parametrize("samples", [1, 40])
def test_a_shard_that_is_replaced_after_the_listing_is_an_error(site, samples):
    save_shards(site / "other", shards=1, samples=samples)

    def replace(request):
        if request.method == "GET":
            shutil.copy(site / "other/0.tar", site / request.path)

    with Http(site, replace) as server:
        path = described(site, "tar", f"{server.url}/shards/0.tar", on_error="skip")
        assert "shards/0.tar: its size has changed" in feedmill("run", path, status=1).stderr


def test_an_image_that_is_missing_or_has_changed_is_a_bad_sample(site, pets):
    def meddle(request):
        if request.path == "pets/dog/1.png":
            noise(9, 9).save(pets / "dog/1.png")
        return Mishap(status=404) if request.path == "pets/cat/3.png" else None

    with Http(site, meddle) as server:
        failed = failures(run(described(site, "folder", f"{server.url}/pets", on_error="skip")))
    assert failed.keys() == {"cat/3.png", "dog/1.png"}
    assert f"{server.url}/pets/cat/3.png: there is no such object" in failed["cat/3.png"]
    assert "changed since the folder was listed" in failed["dog/1.png"]


@pytest.mark.parametrize(("kind", "path"), [("tar", "shards/{0..3}.tar"), ("list", "shards/3.tar")])
def test_a_missing_shard_or_list_is_an_error(site, kind, path):
    with Http(site) as server:
        result = feedmill("run", described(site, kind, f"{server.url}/{path}", on_error="skip"), status=1)
    assert f"{server.url}/shards/3.tar: there is no such object" in result.stderr


@pytest.mark.parametrize(("kind", "path"), [("folder", "pets"), ("list", "pets/list.csv")])
def test_an_image_past_the_limit_is_not_downloaded(site, pets, kind, path):
    (pets / "cat/0.png").write_bytes(bytes(20_000))
    with Http(site, lambda it: it.path == "pets/cat/0.png" and Mishap(cut=1, stalls=True)) as server:
        path = described(site, kind, f"{server.url}/{path}", on_error="skip", limits={"max_bytes": 10_000})
        assert "limits.max_bytes" in failures(run(path))["cat/0.png"]
    assert len(server.gets("pets/cat/0.png")) == (kind == "list")


def test_a_server_that_cannot_list_gets_advice(site):
    with Http(site, webdav=False) as server:
        result = feedmill("run", described(site, "folder", f"{server.url}/pets"), status=1)
    assert "cannot list" in result.stderr
    assert "`list` source" in result.stderr


@pytest.mark.parametrize(
    ("mishap", "expected"),
    [
        (Mishap(status=503), "503 Service Unavailable"),
        (Mishap(cut=0), "the connection failed"),
        (Mishap(status=403), "refused the credentials"),
    ],
)
def test_an_outage_ends_the_run_and_fails_no_sample(site, mishap, expected):
    with Http(site, lambda request: request.path.endswith(".png") and mishap) as server:
        path = described(site, "folder", f"{server.url}/pets", on_error="skip", remote=IMPATIENT)
        stderr = feedmill("run", path, "--out", site / "out", status=1).stderr
    assert expected in stderr
    assert "help: " in stderr
    assert not list(site.glob("out/batch-*"))


@pytest.mark.parametrize(("kind", "path"), [("folder", "pets"), ("tar", SHARDS)])
@pytest.mark.parametrize(
    "mishap", [Mishap(status=503), Mishap(cut=0, stalls=True)], ids=["errors", "silence"]
)
def test_a_signal_stops_a_run_during_an_outage(site, kind, path, mishap):
    """The retries would outlast the watchdog."""
    with Http(site, lambda request: request.method == "GET" and mishap) as server:
        path = described(site, kind, f"{server.url}/{path}", remote={"retry_for": "1h", "timeout": "1h"})
        with started("run", path) as process:
            wait_until(lambda: any(request.method == "GET" for request in server.requests), "a request")
            process.send_signal(signal.SIGTERM)
            finish(process, 128 + signal.SIGTERM)


@pytest.mark.parametrize(("kind", "path"), [("folder", "pets"), ("list", "pets/list.csv"), ("tar", SHARDS)])
@pytest.mark.parametrize("status", [None, 401, 404, 400, 503])
def test_credentials_in_a_url_reach_the_server_and_nothing_else(site, kind, path, status):
    def fail(request):
        is_data = request.path.endswith((".png", ".tar"))
        return Mishap(status=status) if status else is_data and request.repeats == 0 and Mishap(cut=50)

    with Http(site, fail) as server:
        url = f"{server.url.replace('//', f'//me:{SECRET}%2F@')}/{path}?sig={SECRET}"
        path = described(site, kind, url, remote=IMPATIENT if status else {})
        basic = base64.b64encode(f"me:{SECRET}/".encode()).decode()
        assert_no_secret(path, [SECRET, basic], status=1 if status else 0)
    sent = {(request.query, request.headers["Authorization"]) for request in server.requests}
    assert sent == {(f"sig={SECRET}", f"Basic {basic}")}


def test_a_token_comes_from_the_environment(site):
    with Http(site) as server:
        path = described(site, "folder", f"{server.url}/pets", remote={"token_env": "PETS_TOKEN"})
        assert "holds no token" in feedmill("run", path, status=2).stderr
        assert_no_secret(path, [SECRET], env={"PETS_TOKEN": SECRET})
    assert {request.headers["Authorization"] for request in server.requests} == {f"Bearer {SECRET}"}


URL = f"http://me:{SECRET}@127.0.0.1/a?sig={SECRET}"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (f'kind = "folder"\npth = "{URL}"', "did you mean `path`"),
        (f'kind = "folder"\npath = "{URL}', "not valid TOML"),
        (f'kind = "folder"\npath = ["{URL}"]', "must be text"),
        (f'kind = "folder"\npath = "http://me:{SECRET}/x@127.0.0.1/a"', "%2F"),
        (f'kind = "folder"\npath = "a"\nmasks = "{URL}"', "cannot be a URL"),
        (f'kind = "coco"\npath = "{URL}"\nannotations = "a.json"', "cannot be a URL"),
        (f'kind = "folder"\nremote.secret_access_key = "{SECRET}"', "holds no credentials"),
        (f'kind = "folder"\nsecret_access_key = "{SECRET}"', "holds no credentials"),
        ('kind = "folder"\nremote.timeot = "1s"', "did you mean `timeout`"),
    ],
)
def test_a_wrong_pipeline_file_is_quoted_without_its_credentials(tmp_path, source, expected):
    path = tmp_path / "pipeline.toml"
    path.write_text(f"version = 1\nbatch_size = 1\n[outputs.image]\n[source]\n{source}\n")
    stderr = feedmill("run", path, "--device", "cpu", status=2).stderr
    assert expected in stderr
    assert SECRET not in stderr


def test_a_list_of_urls_is_refused_since_they_would_become_keys(tmp_path):
    (tmp_path / "list.csv").write_text(f"path,label\n{URL}.jpg,0\n")
    stderr = feedmill("run", described(tmp_path, "list", "list.csv"), status=1).stderr
    assert "`source.root`" in stderr
    assert SECRET not in stderr
