"""The services in examples/, over HTTP on loopback."""

import concurrent.futures
import contextlib
import http.client
import io
import json
import os
import runpy
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from PIL import Image
from torchvision.transforms.v2 import functional

from driver import BINARY, ROOT, WATCHDOG_SECONDS


@contextlib.contextmanager
def service(name, *arguments, env=None):
    """The address of a running example, which must end cleanly on Ctrl-C."""
    program = BINARY.parent / ("" if name.startswith("classify-") else "examples") / name
    if not program.exists():
        pytest.skip(f"needs {program}: run scripts/test")
    with subprocess.Popen(
        [program, *arguments, "127.0.0.1:0"], env=os.environ | (env or {}), stdout=subprocess.PIPE, text=True
    ) as process:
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


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    """A folder with the model's files, and photos with the class and the logit that timm gives each.

    The model has random weights, unless FEEDMILL_TEST_PRETRAINED names a folder of photos for the real ones.
    """
    example = runpy.run_path(str(ROOT / "examples/export_resnet.py"))
    photos = os.environ.get("FEEDMILL_TEST_PRETRAINED")
    torch.manual_seed(0)
    model = timm.create_model(example["NAME"], pretrained=bool(photos), zero_init_last=False).eval()
    folder = tmp_path_factory.mktemp("model")
    example["export"](model, folder)
    files = (
        [path.read_bytes() for path in Path(photos).glob("*/*")]
        if photos
        else [picture(seed, (300, 260))[1] for seed in range(8)]
    )
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.inference_mode():
        return folder, [
            (file, model(transform(Image.open(io.BytesIO(file)).convert("RGB"))[None])[0]) for file in files
        ]


@pytest.mark.parametrize(("engine", "model"), [("ort", "resnet18.onnx"), ("candle", "resnet18.safetensors")])
def test_the_classifiers_agree_with_timm_under_concurrent_load(classifier, engine, model):
    folder, photos = classifier
    [library] = Path(onnxruntime.__path__[0]).glob("capi/libonnxruntime.so*")
    running = service(f"classify-{engine}", folder / model, env={"ORT_DYLIB_PATH": str(library)})
    with running as address, concurrent.futures.ThreadPoolExecutor(9) as callers:
        bad, *answers = callers.map(
            lambda file: post(address, "/classify", file), [b"none"] + [file for file, _ in photos]
        )
    assert [bad[0], {status for status, _ in answers}] == [422, {200}]
    found = [json.loads(body) for _, body in answers]
    expected = np.stack([logits for _, logits in photos])
    agreement = np.mean([answer["class"] for answer in found] == expected.argmax(1))
    print(f"{engine}: top-1 agrees on {agreement:.2%} of {len(found)}")
    assert agreement >= 0.99
    # No caller got another's result: of all photos, its own has the nearest logit.
    nearest = [np.abs(expected[:, answer["class"]] - answer["logit"]).argmin() for answer in found]
    assert nearest == list(range(len(found)))
