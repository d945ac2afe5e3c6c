"""A camera gets nothing over TLS before its certificate and name have passed."""

import contextlib
import json
import shutil
import ssl
import subprocess

import pytest

from cameras import HttpCamera, MuteCamera, RtspCamera
from driver import PIXELS, feedmill, finish, run, started
from encoding import H264, make_video
from servers import HOST, Http, require, wait_until

LOGIN = "viewer:hunter2"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """An authority, its certificates for this host and for another, and one that signs itself."""
    require(shutil.which("openssl"), "openssl")
    folder = tmp_path_factory.mktemp("keys")
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for name, flags in {
        "ca": "",
        "right": f"{signed} -addext subjectAltName=IP:{HOST}",
        "other-name": f"{signed} -addext subjectAltName=DNS:other.example",
        "self-signed": f"-addext subjectAltName=IP:{HOST}",
    }.items():
        make = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        make += f" -keyout {name}.key -out {name}.pem -subj /CN={name} {flags}"
        subprocess.run(make.split(), cwd=folder, check=True, capture_output=True)
    return folder


def secured(server, keys, name):
    """Gives the server a certificate. Its `heard` has an entry for each connection: whether any data came."""
    context, serve = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), server.finish_request
    context.load_cert_chain(keys / f"{name}.pem", keys / f"{name}.key")
    server.heard = []

    def finish_request(client, address):
        first = b""
        with contextlib.suppress(OSError), context.wrap_socket(client, server_side=True) as secure:
            if name == "right" or server.is_trusted:
                return serve(secure, address)
            first = secure.recv(1)
        server.heard.append(bool(first))

    server.finish_request, server.is_trusted = finish_request, False
    return server


def describe(scratch, url, **source):
    description = {"version": 1, "batch_size": 1, "device": "cpu", "outputs": {"image": PIXELS}}
    path = scratch / "pipeline.json"
    path.write_text(json.dumps(description | {"source": {"kind": "stream", "url": url} | source}))
    return path


def assert_hears_nothing(server, path):
    """The command either hangs up after the handshake, or refuses to call."""
    with started("run", path) as process:
        wait_until(lambda: server.heard or process.poll() is not None, "a call")
        if not server.heard:
            assert "tls_verify" in finish(process, status=2).stderr
    assert not any(server.heard)


@pytest.mark.parametrize(
    "url", ["https://{login}@{}/", "rtsps://{login}@{}/", "rtmps://{login}@{}/a/b", "rtmps://{}/a/key"]
)
@pytest.mark.parametrize("certificate", ["self-signed", "other-name"])
def test_a_camera_with_a_wrong_certificate_hears_nothing(keys, tmp_path, url, certificate):
    trust = {"tls_ca": str(keys / "ca.pem")} if certificate == "other-name" else {}
    with secured(MuteCamera("tls"), keys, certificate) as camera:
        assert_hears_nothing(camera, describe(tmp_path, url.format(camera.name, login=LOGIN), **trust))


def test_a_playlists_segments_are_checked_too(keys, tmp_path):
    with secured(MuteCamera("tls"), keys, "self-signed") as stranger, Http(tmp_path) as site:
        segment = f"https://{stranger.name}/0.ts?token=secret"
        (tmp_path / "live.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{segment}\n")
        assert_hears_nothing(stranger, describe(tmp_path, f"{site.url}/live.m3u8"))


def test_a_trusted_authority_lets_cameras_and_playlists_through(keys, tmp_path):
    make_video(tmp_path / "live.m3u8", f"{H264} -g 10 -hls_time 0.4 -hls_list_size 0", 30)
    with (
        secured(HttpCamera(login=LOGIN), keys, "right") as camera,
        secured(Http(tmp_path), keys, "right") as site,
    ):
        for url in (f"https://{LOGIN}@{camera.name}/", f"{site.url.replace('http', 'https')}/live.m3u8"):
            assert len(run(describe(tmp_path, url, tls_ca=str(keys / "ca.pem")), "--max-batches", 25)) == 25
        error = feedmill(
            "run", describe(tmp_path, f"https://{camera.name}/", retry_for="1s"), status=1
        ).stderr
    assert camera.name in error


@pytest.mark.parametrize("scheme", ["https", "rtsps"])
def test_checking_can_be_turned_off(keys, tmp_path, scheme):
    video = make_video(tmp_path / "raw.h264", f"{H264} -g 10 -tune zerolatency", 20)
    camera = HttpCamera(login=LOGIN) if scheme == "https" else RtspCamera(video, login=LOGIN)
    with secured(camera, keys, "self-signed"):
        camera.is_trusted = True
        path = describe(tmp_path, f"{scheme}://{LOGIN}@{camera.name}/", tls_verify=False)
        assert len(run(path, "--max-batches", 2)) == 2


def test_an_authority_that_cannot_be_read_is_named_at_the_start(tmp_path):
    (tmp_path / "empty.pem").write_text("")
    for name in ("missing.pem", "empty.pem"):
        error = feedmill("check", describe(tmp_path, f"https://{HOST}:1/", tls_ca=name), status=2).stderr
        assert "tls_ca" in error
        assert name in error
