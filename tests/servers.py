"""Servers on loopback: a real one for S3, and one for HTTP that misbehaves on demand."""

import contextlib
import email.utils
import http.client
import http.server
import json
import os
import select
import socket
import socketserver
import ssl
import subprocess
import threading
import time
import urllib.parse
from dataclasses import dataclass, field

import pytest

from driver import ROOT, WATCHDOG_SECONDS

HOST = "127.0.0.1"
WEED = ROOT / ".servers/bin/weed"

# Keeps AWS's client from the developer's own profiles and from the cloud's metadata service.
NO_AWS_DEFAULTS = {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
}


def require(is_installed, name):
    """Skips the test where a server is missing, or fails it if FEEDMILL_REQUIRE_SERVERS is set."""
    if not is_installed:
        stop = pytest.fail if os.environ.get("FEEDMILL_REQUIRE_SERVERS") else pytest.skip
        stop(f"needs {name}: run scripts/setup")


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def wait_until(is_done, what):
    deadline = time.monotonic() + WATCHDOG_SECONDS
    while not is_done():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.02)


def certificates(folder):
    """Writes ca.pem, and leaf.pem and leaf.key for the loopback address. Gives their paths."""

    def certify(name, *flags):
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}"]
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        subprocess.run(["openssl", "req", "-x509", *key, *files, *flags], cwd=folder, check=True)

    certify("ca")
    extensions = ["-addext", f"subjectAltName=IP:{HOST}", "-addext", "basicConstraints=CA:FALSE"]
    certify("leaf", "-CA", "ca.pem", "-CAkey", "ca.key", *extensions)
    return folder / "ca.pem", folder / "leaf.pem", folder / "leaf.key"


class Proxy(socketserver.ThreadingTCPServer):
    """Passes connections on to `port` within a `with` block. While `is_down`, it cuts them off."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, port):
        super().__init__((HOST, 0), None)
        self.target, self.port, self.is_down = port, self.server_address[1], False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.is_down = True
        self.shutdown()
        self.server_close()

    def finish_request(self, client, _):
        with contextlib.suppress(OSError), socket.create_connection((HOST, self.target)) as server:
            self.relay(client, server)

    def relay(self, client, server):
        while not self.is_down:
            for ready in select.select([client, server], [], [], 0.01)[0]:
                if not (data := ready.recv(1 << 16)) or self.is_down:
                    return
                (server if ready is client else client).sendall(data)


class S3:
    """SeaweedFS, with its data in `folder`. It takes only the credentials in `env`, and writes to `out`."""

    KEY, SECRET = "AKIDONLYFORTESTS", "s3cret/only+for+tests"

    def __init__(self, folder):
        require(WEED.exists(), "seaweedfs")
        self.folder, self.process = folder, None
        names = [
            f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        ]
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.endpoint = f"http://{HOST}:{self.ports['s3.port']}"
        self.env = NO_AWS_DEFAULTS | {
            "AWS_ACCESS_KEY_ID": self.KEY,
            "AWS_SECRET_ACCESS_KEY": self.SECRET,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
        }
        credentials = [{"accessKey": self.KEY, "secretKey": self.SECRET}]
        reader = {"name": "reader", "credentials": credentials, "actions": ["Read", "List", "Write:out"]}
        stranger = {"name": "anonymous", "actions": ["Read:public", "List:public"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [reader, stranger]}))

    def start(self):
        flags = self.ports | {
            "dir": self.folder,
            "ip": HOST,
            "ip.bind": HOST,
            "master.telemetry": "false",
            "master.raftHashicorp": "true",
            "master.electionTimeout": "1s",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 100,
            "volume.minFreeSpace": 0,
            "filer.localSocket": "filer.sock",
            # Small files then need no volume, the first of which takes ten seconds to come.
            "filer.saveToFilerLimit": 65536,
            "s3": "true",
            "s3.config": "s3.json",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [WEED, "server", *(f"-{name}={value}" for name, value in flags.items())]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env={"TMPDIR": self.folder}, stdout=log, stderr=log
            )
        wait_until(self._answers, "the S3 server")

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with contextlib.suppress(OSError):
            return self._request("s3.port", "GET", "/status") == 200

    def _request(self, port, method, path, body=None):
        connection = http.client.HTTPConnection(HOST, self.ports[port], timeout=WATCHDOG_SECONDS)
        with contextlib.closing(connection):
            connection.request(method, urllib.parse.quote(path), body)
            return connection.getresponse().status

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def upload(self, folder, location):
        """Copies `folder` to BUCKET/PREFIX, through the filer, which asks for no signature."""
        for path in sorted(folder.rglob("*")):
            if path.is_file():
                self._put(f"/buckets/{location}/{path.relative_to(folder)}", path.read_bytes())
        return f"s3://{location}"

    def env_through(self, proxy):
        return self.env | {"AWS_ENDPOINT_URL_S3": f"http://{HOST}:{proxy.port}"}

    def add_bucket(self, name):
        self._put(f"/buckets/{name}/hello", b"hello")

    def _get(self, path):
        connection = http.client.HTTPConnection(HOST, self.ports["filer.port"], timeout=WATCHDOG_SECONDS)
        with contextlib.closing(connection):
            connection.request(
                "GET", f"{urllib.parse.quote(path)}?limit=100000", headers={"Accept": "application/json"}
            )
            response = connection.getresponse()
            return response.read() if response.status == 200 else None

    def download(self, location, folder):
        """Copies what `folder` lacks of BUCKET/PREFIX."""
        folder.mkdir(parents=True, exist_ok=True)
        for entry in json.loads(self._get(f"/buckets/{location}/") or "{}").get("Entries") or []:
            name = entry["FullPath"].rpartition("/")[2]
            if entry["Mode"] >> 31:
                self.download(f"{location}/{name}", folder / name)
            elif not (folder / name).exists() and (data := self._get(entry["FullPath"])) is not None:
                (folder / name).write_bytes(data)
        return folder

    def _put(self, target, data):
        # It fails while it waits for its first volume.
        wait_until(lambda: self._request("filer.port", "PUT", target, data) == 201, target)


@dataclass
class Request:
    method: str
    path: str
    query: str
    headers: http.client.HTTPMessage
    # The earlier requests with this method and path.
    repeats: int
    # The path and query as they were sent.
    target: str


@dataclass
class Mishap:
    """What becomes of one request: an error's `status`, or an answer that ends after `cut` bytes."""

    status: int | None = None
    cut: int | None = None
    # Whether the connection then stays open, and silent.
    stalls: bool = False
    # These are added to the answer's, and with a `status`, `body` replaces its body.
    headers: dict = field(default_factory=dict)
    body: bytes | None = None


class Http(http.server.ThreadingHTTPServer):
    """Serves `root` within a `with` block. `mishap` sees each request, and may return a `Mishap`."""

    request_queue_size = 256

    def __init__(self, root, mishap=lambda request: None, ranges=True, etags=True, webdav=True):
        super().__init__((HOST, 0), _Handler)
        self.root, self.mishap, self.ranges, self.etags, self.webdav = root, mishap, ranges, etags, webdav
        self.url = f"http://{HOST}:{self.server_port}"
        self.requests = []
        self.lock = threading.Lock()
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def gets(self, path):
        return [request for request in self.requests if (request.method, request.path) == ("GET", path)]


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            super().handle()

    def answer(self):
        server, target = self.server, self.requestline.split()[1]
        encoded, _, query = target.partition("?")
        name = urllib.parse.unquote(encoded).strip("/")
        with server.lock:
            repeats = sum((it.method, it.path) == (self.command, name) for it in server.requests)
            request = Request(self.command, name, query, self.headers, repeats, target)
            server.requests.append(request)
        mishap, path = server.mishap(request) or Mishap(), server.root / name
        if mishap.status:
            # As careless servers do, it repeats what it was sent.
            echo = f"{self.path}\n{self.headers}".encode()
            self.send(mishap.status, {}, echo if mishap.body is None else mishap.body, mishap)
        elif self.command == "PROPFIND" and not server.webdav:
            self.send(501, {}, b"", mishap)
        elif self.command == "PROPFIND" and path.exists():
            self.send(207, {}, self.listing(path), mishap)
        elif path.is_file():
            self.send(*self.file(path), mishap)
        else:
            self.send(404, {}, b"", mishap)

    do_GET = do_HEAD = do_PROPFIND = answer

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.answer()

    def file(self, path):
        body, changed = path.read_bytes(), path.stat().st_mtime_ns
        headers = {"ETag": f'"{changed}"'} if self.server.etags else {}
        if not (self.server.ranges and "Range" in self.headers):
            return 200, headers, body
        start, last = self.headers["Range"].removeprefix("bytes=").split("-")
        start, last = int(start), min(int(last or len(body)), len(body) - 1)
        if start >= len(body):
            return 416, headers, b""
        return 206, headers | {"Content-Range": f"bytes {start}-{last}/{len(body)}"}, body[start : last + 1]

    def listing(self, folder):
        assert self.headers["Depth"] == "1"
        entries = [
            f"<response><href>/{urllib.parse.quote(str(path.relative_to(self.server.root)))}</href><propstat>"
            f"<prop><getlastmodified>{email.utils.formatdate(0, usegmt=True)}</getlastmodified>"
            f"<getcontentlength>{path.stat().st_size}</getcontentlength>"
            f"<resourcetype>{'<collection/>' * path.is_dir()}</resourcetype></prop>"
            "<status>HTTP/1.1 200 OK</status></propstat></response>"
            for path in [folder, *folder.glob("*")]
        ]
        return f'<multistatus xmlns="DAV:">{"".join(entries)}</multistatus>'.encode()

    def send(self, status, headers, body, mishap):
        if mishap.cut != 0:
            self.send_response(status)
            for name, value in (headers | mishap.headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body[: mishap.cut] * (self.command != "HEAD"))
        if mishap.cut is not None:
            self.close_connection = True
            if mishap.stalls:
                self.server.closing.wait()
