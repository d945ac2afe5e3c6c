"""Cameras on loopback, whose frames show their own number: FFmpeg, and small servers for HTTP and RTSP."""

import base64
import contextlib
import functools
import http.client
import itertools
import json
import re
import socket
import socketserver
import struct
import subprocess
import threading

from PIL import Image

from driver import ROOT
from encoding import RATE
from films import numbered
from pictures import encode
from servers import HOST, free_ports, require, wait_until

MEDIAMTX = ROOT / ".servers/rtsp/bin/mediamtx"


@contextlib.contextmanager
def broadcast(video, port, repeats=-1):
    """FFmpeg, which plays `video` in real time to the first client of its URL. Leaving the block kills it."""
    command = ["ffmpeg", "-v", "quiet", "-re", "-stream_loop", str(repeats), "-i", video, "-c", "copy"]
    command += ["-f", "mpegts", "-flush_packets", "1", "-listen", "1", f"http://{HOST}:{port}"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def playing(stream):
    """The URL of a camera that sends each client these bytes, and hangs up."""
    with socket.create_server((HOST, 0)) as server:

        def serve():
            while True:
                try:
                    client, _ = server.accept()
                except OSError:
                    return
                with client, contextlib.suppress(OSError):
                    client.sendall(stream)

        threading.Thread(target=serve, daemon=True).start()
        yield f"tcp://{HOST}:{server.getsockname()[1]}"
        server.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def rtsp_server(folder, videos):
    """MediaMTX, to which FFmpeg plays each of `videos` over and over. Gives their URLs by the same names."""
    require(MEDIAMTX.exists(), "mediamtx")
    [port], log = free_ports(1), folder / "mediamtx.log"
    settings = {"rtspAddress": f"{HOST}:{port}", "rtspTransports": ["tcp"], "paths": {"all_others": {}}}
    settings |= dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False)
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    urls = {name: f"rtsp://{HOST}:{port}/{name}" for name in videos}
    with contextlib.ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL, **options))
            stack.callback(process.kill)

        start(MEDIAMTX, cwd=folder, stdout=stack.enter_context(log.open("w")))
        wait_until(lambda: "[RTSP] listener opened" in log.read_text(), "the RTSP server")
        for name, video in videos.items():
            output = ["-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", urls[name]]
            start("ffmpeg", "-v", "quiet", "-re", "-stream_loop", "-1", "-i", video, *output)
        wait_until(lambda: log.read_text().count("is publishing") == len(videos), "the cameras")
        yield urls


class Camera(socketserver.ThreadingTCPServer):
    """Serves within a `with` block. Each client gets `count` frames, or all, and then silence.

    `rate` is in frames a second, and without one they go as fast as they are taken. `login` is the
    `user:password` that it asks for.
    """

    SCHEME = None

    def __init__(self, count=None, rate=100, login=None):
        super().__init__((HOST, 0), self._serve)
        self.count, self.rate, self.login = count, rate, login
        self.name = f"{HOST}:{self.server_address[1]}"
        self.url = f"{self.SCHEME}://{self.name}/live"
        self.connections, self.sent, self.targets = 0, 0, []
        self._closing, self._clients = threading.Event(), []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self.shutdown()
        self.hang_up()
        self.server_close()

    def hang_up(self):
        for client in self._clients:
            with contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def _serve(self, client, *_):
        self.connections += 1
        self._clients.append(client)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError), client.makefile("rb") as requests:
            while line := requests.readline():
                method, target, _ = line.decode().split()
                headers = http.client.parse_headers(requests)
                self.targets.append(target)
                if self.answer(client, method, headers):
                    self._play(client)
                    self._closing.wait()
                    return

    def _play(self, client):
        for number in itertools.islice(itertools.count(), self.count):
            if self._closing.wait(1 / self.rate if self.rate else 0):
                return
            client.sendall(self.frame(number))
            self.sent += 1

    def admits(self, headers):
        return (
            not self.login
            or headers["Authorization"] == f"Basic {base64.b64encode(self.login.encode()).decode()}"
        )


CHALLENGE = 'WWW-Authenticate: Basic realm="camera"\r\n'


@functools.cache
def jpeg(number, size):
    return encode(Image.fromarray(numbered(number, *size)), "JPEG", quality=90)


class HttpCamera(Camera):
    """Motion JPEG in a multipart answer. The numbers that its frames show wrap round at `period`."""

    SCHEME = "http"

    def __init__(self, size=(64, 96), period=4096, **settings):
        super().__init__(**settings)
        self.size, self.period = size, period

    def answer(self, client, method, headers):
        if not self.admits(headers):
            client.sendall(f"HTTP/1.1 401 Unauthorized\r\n{CHALLENGE}Content-Length: 0\r\n\r\n".encode())
            return False
        client.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=frame\r\n\r\n")
        return True

    def frame(self, number):
        file = jpeg(number % self.period, self.size)
        return b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(file), file)


class MuteCamera(Camera):
    """Takes requests, and never answers."""

    def __init__(self, scheme):
        self.SCHEME = scheme
        super().__init__()

    def answer(self, client, method, headers):
        return False


class RtspCamera(Camera):
    """Plays raw H.264, with one slice to a frame and no B-frames, over and over, as RTP within TCP."""

    SCHEME = "rtsp"
    SESSION = (
        f"v=0\r\no=- 0 0 IN IP4 {HOST}\r\ns=camera\r\nc=IN IP4 {HOST}\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\n"
        "a=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1\r\na=control:track\r\n"
    )

    def __init__(self, video, **settings):
        super().__init__(**settings)
        self.frames, self._sequence = [[]], itertools.count()
        for unit in re.split(b"\0?\0\0\1", video.read_bytes())[1:]:
            self.frames[-1].append(unit)
            if unit[0] & 31 in (1, 5):
                self.frames.append([])
        self.frames.pop()

    def answer(self, client, method, headers):
        status, fields, body = "200 OK", "Session: 1\r\n", ""
        if not self.admits(headers):
            status, fields = "401 Unauthorized", CHALLENGE
        elif method == "DESCRIBE":
            fields, body = f"Content-Type: application/sdp\r\nContent-Base: {self.url}/\r\n", self.SESSION
        elif method == "SETUP" and "TCP" in headers["Transport"]:
            fields += "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
        elif method == "SETUP":
            status = "461 Unsupported Transport"
        fields += f"CSeq: {headers['CSeq']}\r\nContent-Length: {len(body)}\r\n"
        client.sendall(f"RTSP/1.0 {status}\r\n{fields}\r\n{body}".encode())
        return method == "PLAY" and status == "200 OK"

    def frame(self, number):
        units, packets = self.frames[number % len(self.frames)], b""
        for unit in units:
            marker, sequence = 128 * (unit is units[-1]), next(self._sequence) % 2**16
            header = struct.pack(">BBHII", 128, marker | 96, sequence, number * 90000 // RATE, 1)
            packets += struct.pack(">cBH", b"$", 0, len(header + unit)) + header + unit
        return packets
