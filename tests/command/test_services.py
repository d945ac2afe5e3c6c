"""The two services in examples/, over HTTP on loopback."""

import concurrent.futures
import contextlib
import http.client
import io
import signal
import subprocess

import numpy as np
import pytest
from PIL import Image
from torchvision.transforms.v2 import functional

from driver import BINARY, WATCHDOG_SECONDS


@contextlib.contextmanager
def service(name):
    """The address of a running example, which must end cleanly on Ctrl-C."""
    program = BINARY.parent / "examples" / name
    if not program.exists():
        pytest.skip(f"needs {program}: run `cargo build --examples`")
    with subprocess.Popen([program, "127.0.0.1:0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
            process.send_signal(signal.SIGINT)
            assert process.wait(WATCHDOG_SECONDS) == 0
        finally:
            process.kill()


def post(address, route, body):
    with contextlib.closing(http.client.HTTPConnection(address, timeout=WATCHDOG_SECONDS)) as connection:
        connection.request("POST", route, body)
        response = connection.getresponse()
        return response.status, response.read()


def picture(seed, size=(90, 70)):
    levels = np.random.default_rng(seed).integers(0, 256, (7, 9, 3), dtype=np.uint8)
    image, file = Image.fromarray(levels).resize(size, Image.Resampling.BICUBIC), io.BytesIO()
    image.save(file, "PNG", compress_level=1)
    return image, file.getvalue()


def test_each_caller_of_the_axum_service_gets_its_own_row_or_its_own_error():
    pictures = [picture(seed) for seed in range(12)]
    bodies = [file for _, file in pictures] + [b"no image"]
    with service("axum_service") as address, concurrent.futures.ThreadPoolExecutor(len(bodies)) as callers:
        *answers, bad = callers.map(lambda body: post(address, "/tensor", body), bodies)
    assert bad[0] == 422
    assert b"the upload" in bad[1]
    mean, std = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    for (image, _), (status, body) in zip(pictures, answers, strict=True):
        assert status == 200
        levels = (np.frombuffer(body, np.float16).reshape(3, 224, 224).transpose(1, 2, 0) * std + mean) * 255
        expected = np.asarray(functional.center_crop(functional.resize(image, 256), 224))
        assert np.abs(levels.round() - expected).max() <= 1


def test_the_axum_service_answers_overload_with_429():
    # Small to send and slow to decode, so that the callers are far ahead of the pipeline.
    file = io.BytesIO()
    Image.new("RGB", (1600, 1200), "teal").save(file, "JPEG", progressive=True)
    with service("axum_service") as address, concurrent.futures.ThreadPoolExecutor(700) as callers:
        statuses = set()
        for _ in range(10):
            statuses |= set(callers.map(lambda _: post(address, "/tensor", file.getvalue())[0], range(700)))
            if len(statuses) > 1:
                break
    assert statuses == {200, 429}


def test_the_actix_service_answers_with_the_levels():
    image, file = picture(0)
    with service("actix_service") as address:
        (status, body), (bad, _) = post(address, "/levels", file), post(address, "/levels", b"")
    assert (status, bad) == (200, 422)
    expected = np.asarray(functional.resize(image, [64, 64]).convert("L"))
    assert np.abs(np.frombuffer(body, np.uint8).reshape(64, 64).astype(int) - expected).max() <= 1
