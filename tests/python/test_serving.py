"""A function that is served on the batch."""

import asyncio
import concurrent.futures
import gc
import threading

import numpy as np
import pytest
import torch
from PIL import Image

import feedmill
from driver import PIXELS, WATCHDOG_SECONDS
from feedmill import ops
from pictures import encode, noise
from servers import wait_until


def pipeline(*operators, **settings):
    settings = {"batch_size": 8, "device": "cpu", "outputs": {"image": PIXELS}} | settings
    return feedmill.Pipeline(source={"kind": "push"}, ops=operators or [ops.center_crop(16)], **settings)


def echo(batch):
    return torch.from_dlpack(batch["image"]).clone()


async def echo_later(batch):
    await asyncio.sleep(0.001)
    return echo(batch)


@pytest.mark.parametrize("model", [echo, echo_later])
def test_each_thread_gets_its_own_result_or_its_own_error(model):
    with (
        pipeline(batch_sizes=[2, 8]).serve(model) as service,
        concurrent.futures.ThreadPoolExecutor(24) as threads,
    ):
        calls = [
            threads.submit(service.call, noise(16, 16, seed) if seed % 9 else b"none", key=f"n{seed}")
            for seed in range(300)
        ]
        for seed, call in enumerate(calls):
            if seed % 9:
                assert np.array_equal(call.result().value, noise(16, 16, seed))
            else:
                with pytest.raises(feedmill.SampleError, match=f"n{seed}"):
                    call.result()
    with pytest.raises(feedmill.ClosedError):
        service.call(noise(16, 16))


def test_an_async_function_runs_on_the_callers_loop():
    async def main():
        loop = asyncio.get_running_loop()

        async def model(batch):
            assert asyncio.get_running_loop() is loop
            return await echo_later(batch)

        async with pipeline().serve(model) as service:
            replies = await asyncio.gather(*(service.call_async(noise(16, 16, seed)) for seed in range(100)))
            assert service.pipeline.statistics()["batches"] < 100
            with pytest.raises(feedmill.UsageError, match="call_async"):
                service.call(noise(16, 16))
        assert all(np.array_equal(reply.value, noise(16, 16, seed)) for seed, reply in enumerate(replies))

    asyncio.run(main())


@pytest.mark.parametrize(
    ("mistake", "message", "cause"),
    [
        (lambda: 1 / 0, "division by zero", ZeroDivisionError),
        (lambda: exit(3), "SystemExit", SystemExit),
        (lambda: {"logits": 1}, "not a dict", TypeError),
        (lambda: None, "one result for each row", TypeError),
        (lambda: [1, 2], "each of 1 rows", type(None)),
    ],
)
def test_a_failing_function_fails_only_its_batch(mistake, message, cause):
    with pipeline().serve(lambda batch: mistake() if batch.values[0] else ["fine"]) as service:
        with pytest.raises(feedmill.ModelError, match=message) as error:
            service.call(noise(16, 16), value=True)
        assert isinstance(error.value.__cause__, cause)
        assert service.call(noise(16, 16)).value == "fine"


def test_expired_and_cancelled_calls_never_reach_the_function():
    seen, at_work, may_go_on = [], threading.Event(), threading.Event()

    def model(batch):
        seen.extend(batch.keys)
        at_work.set()
        may_go_on.wait(WATCHDOG_SECONDS)
        return batch.keys

    async def main(service):
        first = asyncio.create_task(service.call_async(noise(16, 16), key="first"))
        await asyncio.to_thread(at_work.wait)
        with pytest.raises(feedmill.ExpiredError):
            await service.call_async(noise(16, 16), key="expired", timeout=0.01)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(service.call_async(noise(16, 16), key="cancelled"), 0.01)
        may_go_on.set()
        await first
        await service.call_async(noise(16, 16), key="last", timeout=float("inf"))

    with pipeline().serve(model) as service:
        asyncio.run(main(service))
    assert seen == ["first", "last"]


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_detectors_boxes_lead_back_to_the_upload_and_its_regions_to_a_classifier(orientation):
    upright = Image.new("RGB", (400, 200))
    upright.paste(noise(80, 120).point(lambda level: level | 128), (200, 40))
    exif = Image.Exif()
    exif[0x112] = orientation
    upload = encode(
        upright if orientation == 1 else upright.transpose(Image.Transpose.ROTATE_90), "PNG", exif=exif
    )

    def detect(batch):
        return [
            Image.fromarray(image).point(lambda level: level > 90).getbbox()
            for image in batch["image"].numpy()
        ]

    with (
        pipeline(ops.letterbox(100, fill=0)).serve(detect) as detector,
        pipeline(ops.resize([20, 30])).serve(echo) as classifier,
    ):
        reply = detector.call(upload)
        box = reply.geometry.to_source(reply.value)
        assert (box.tolist(), reply.geometry.source_size) == ([200, 40, 320, 120], (200, 400))
        assert reply.geometry.points_to_source(torch.tensor([[50, 35]])).tolist() == [[200, 40]]
        assert reply.geometry.to_source([]).shape == (0, 4)
        boxes = [box.tolist(), [210, 50, 250, 100]]
        for crop, area in zip(classifier.call_regions(upload, boxes), boxes, strict=True):
            expected = upright.crop(area).resize((30, 20), Image.Resampling.BILINEAR)
            assert np.abs(crop.value.numpy().astype(int) - expected).max() <= 1
        assert classifier.call_regions(upload, np.empty((0, 4))) == []


def test_a_sample_brings_its_own_crop_and_parameters():
    with pipeline(ops.resize([8, 8]), ops.horizontal_flip(0.0)).serve(echo) as service:
        reply = service.call(noise(16, 16), crop=(4, 2, 12, 10), parameters={"ops.1.p": 1})
        assert np.array_equal(reply.value, np.asarray(noise(16, 16))[2:10, 4:12][:, ::-1])
        with pytest.raises(TypeError, match="no `deadline`"):
            service.call(noise(16, 16), deadline=1)


def test_a_dropped_service_ends_its_thread():
    before = set(threading.enumerate())
    service = pipeline().serve(echo)
    service.call(noise(16, 16))
    del service
    gc.collect()
    wait_until(lambda: set(threading.enumerate()) <= before, "the thread to end")


def test_python_exits_while_the_model_works(script):
    script("""
        import threading, time, feedmill, numpy
        at_work = threading.Event()
        def model(batch):
            at_work.set()
            time.sleep(0.2)
            return batch.keys
        service = feedmill.Pipeline(source={"kind": "push"}, batch_size=1, device="cpu").serve(model)
        threading.Thread(target=service.call, args=[numpy.zeros((8, 8), "u1")], daemon=True).start()
        at_work.wait()
    """)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
def test_a_model_on_the_gpu_gets_the_batch_there():
    weights = torch.nn.Conv2d(3, 4, 3).double()
    on_gpu = torch.nn.Conv2d(3, 4, 3).double().cuda()
    on_gpu.load_state_dict(weights.state_dict())

    @torch.inference_mode()
    def model(batch):
        assert batch["image"].device == "cuda:0"
        return on_gpu(torch.from_dlpack(batch["image"]).double()).mean((2, 3))

    outputs = {"image": {"dtype": "u8", "memory": "device"}}
    with (
        pipeline(device="cuda:0", outputs=outputs, batch_sizes=[1, 8]).serve(model) as service,
        concurrent.futures.ThreadPoolExecutor(24) as threads,
    ):
        replies = list(threads.map(service.call, (encode(noise(16, 16, seed), "PNG") for seed in range(500))))
    for seed, reply in enumerate(replies):
        expected = weights(torch.tensor(np.asarray(noise(16, 16, seed))).permute(2, 0, 1).double()).mean(
            (1, 2)
        )
        torch.testing.assert_close(reply.value.cpu(), expected)


def test_a_function_whose_loop_has_stopped_does_not_hang_the_service():
    at_work = asyncio.Event()

    async def model(batch):
        if batch.values[0]:
            at_work.set()
            await asyncio.sleep(WATCHDOG_SECONDS)
        return batch.keys

    async def main():
        service = pipeline().serve(model)
        call = asyncio.create_task(service.call_async(noise(16, 16), value=True))
        await at_work.wait()
        call.cancel()
        return service

    with asyncio.Runner() as runner, runner.run(main()) as service:
        assert service.call(noise(16, 16), key="later").value == "later"
