"""Outputs that stay on an NVIDIA GPU, as CUDA tensors."""

import os
import threading

import numpy as np
import pytest
import torch

import driver
import feedmill
from feedmill import ops
from feedmill.torch import Loader
from plain import numbered, start

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")

ON_CUDA = {"device": "cuda:0", "outputs": {"image": driver.PIXELS | {"memory": "device"}}}
# About 20 ms, in which the pipeline could fill every buffer many times.
CYCLES = 40_000_000


def test_they_have_the_cpus_values_and_are_not_copied():
    recipe = {
        "source": numbered(10, (40, 50)),
        "ops": [ops.gaussian_noise(sigma=0.2), ops.random_resized_crop(31)],
    }
    with start(**recipe, **ON_CUDA) as pipeline:
        assert pipeline.summary.device == torch.cuda.get_device_name(0)
        batches = list(pipeline)
    for batch, expected in zip(batches, start(**recipe), strict=True):
        tensor = torch.from_dlpack(batch["image"])
        assert (batch["image"].device, tensor.device) == ("cuda:0", torch.device("cuda:0"))
        assert tensor.data_ptr() == torch.from_dlpack(batch["image"]).data_ptr()
        assert np.array_equal(tensor.cpu(), expected["image"])
        assert np.array_equal(batch["image"].numpy(), expected["image"])
        assert np.array_equal(np.from_dlpack(batch["image"], device="cpu"), expected["image"])


@pytest.mark.parametrize("taken_on_it", [True, False], ids=["taken on its stream", "taken on another"])
def test_a_slow_consumer_on_its_own_stream_sees_no_batch_overwritten(taken_on_it):
    stream, seen, addresses, ahead = torch.cuda.Stream(), [], set(), 0
    with start(source=numbered(80, (512, 512)), batch_size=1, prefetch=2, **ON_CUDA) as pipeline:
        for batch in pipeline:
            with torch.cuda.stream(stream if taken_on_it else None):
                image = torch.from_dlpack(batch["image"])
            with torch.cuda.stream(stream):
                torch.cuda._sleep(CYCLES)
                seen.append(torch.stack(image.aminmax()))
            addresses.add(image.data_ptr())
            del batch, image
            ahead += not stream.query()
    stream.synchronize()
    assert [ends.tolist() for ends in seen] == [[number] * 2 for number in range(80)]
    # Otherwise the test would prove nothing.
    assert (ahead > 40, len(addresses) < 80) == (True, True)


def test_a_consumer_that_lags_under_a_tight_limit_is_waited_for():
    limits, sums = {"memory": "128MiB", "stall_timeout": "100ms"}, []
    enlarged = {"source": numbered(12), "ops": [ops.resize([2048, 2048])], "batch_size": 1}
    for batch in start(**enlarged, limits=limits, **ON_CUDA):
        torch.cuda._sleep(CYCLES * 12)
        sums.append(torch.from_dlpack(batch["image"]).max())
        del batch
    assert torch.stack(sums).tolist() == list(range(12))


def test_pipelines_leave_no_descriptor_behind():
    def use():
        with start(source=numbered(40), **ON_CUDA) as pipeline:
            assert sum(torch.from_dlpack(batch["image"])[:, 0, 0, 0].sum() for batch in pipeline) == 780
        return len(os.listdir("/proc/self/fd"))

    # This keeps the device open.
    with start(source=numbered(1), **ON_CUDA):
        first = use()
        assert [use() for _ in range(3)] == [first] * 3


def test_the_loader_finds_the_card_and_leaves_a_capture_unharmed():
    with Loader(source=numbered(64), batch_size=4, outputs={"image": {"dtype": "u8"}}) as loader:
        assert loader.pipeline.summary.tensors["image"]["memory"] == "device"
        for images, labels in loader:
            assert images.is_cuda
            assert loader.batch["image"].device == "cuda:0"
            torch.cuda._sleep(CYCLES)
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                corners = images[:, 0, 0, 0].long()
            graph.replay()
            assert torch.equal(corners, labels)


@pytest.mark.parametrize(("device", "backend"), [("auto", "cuda"), ("cuda:0", "cuda"), ("opencl", "opencl")])
def test_they_are_made_in_cudas_context_unless_opencl_is_named(device, backend):
    if device == "opencl":
        device = next(listed["id"] for listed in feedmill.devices() if listed["gpu"])
    with start(source=numbered(8), batch_size=8, **ON_CUDA | {"device": device}) as pipeline:
        image = torch.from_dlpack(next(pipeline)["image"])
        assert (pipeline.statistics()["backend"], image.is_cuda) == (backend, True)
        assert image[:, 0, 0, 0].tolist() == list(range(8))


def test_batches_may_be_let_go_and_taken_during_a_capture():
    counter, other, seen = torch.zeros(1, device="cuda"), torch.cuda.Stream(), []
    with start(source=numbered(90, (512, 512)), batch_size=1, prefetch=2, **ON_CUDA) as pipeline:
        for _ in range(30):
            held = [torch.from_dlpack(next(pipeline)["image"]) for _ in range(2)]
            graph = torch.cuda.CUDAGraph()
            # This work is still queued when its batches are let go.
            with torch.cuda.stream(other):
                torch.cuda._sleep(CYCLES)
                seen += [image.max() for image in held]
            with torch.cuda.stream(torch.cuda.Stream(priority=-1)):
                graph.capture_begin()
                counter += 1
                held.pop()
                elsewhere = threading.Thread(target=held.pop)
                elsewhere.start()
                elsewhere.join()
                torch.from_dlpack(next(pipeline)["image"])
                graph.capture_end()
            graph.replay()
    torch.cuda.synchronize()
    assert (counter.item(), torch.stack(seen).tolist()) == (30, [n for n in range(90) if n % 3 < 2])


@pytest.mark.parametrize("how", [{"backend": "cudagraphs"}, {}, {"mode": "reduce-overhead"}], ids=str)
def test_a_compiled_model_trains(how):
    torch.compiler.reset()
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 8 * 8, 64)).cuda()
    compiled, seen = torch.compile(model, **how), []
    with Loader(source=numbered(64, (8, 8)), batch_size=4, outputs={"image": {"dtype": "f32"}}) as loader:
        for images, labels in loader:
            model.zero_grad()
            scores = compiled(images)
            assert torch.allclose(scores, model(images), atol=1e-4)
            torch.nn.functional.cross_entropy(scores, labels).backward()
            seen += labels.tolist()
        assert loader.pipeline.statistics()["backend"] == "cuda"
    assert sorted(seen) == list(range(64))


INVERT = """
    QUALIFIER size_t place(uint width) { return get_global_id(1) * width + get_global_id(0); }
    kernel void invert(SPACE uchar4 *in0, global uchar4 *out0) {
        LOCAL
        const size_t at = place(get_global_size(0));
        out0[at] = ~in0[at] & (uchar4)(255, 255, 255, 0);
    }
"""


@pytest.mark.parametrize(
    ("changes", "backend"),
    [
        ({}, "cuda"),
        ({"SPACE": "constant"}, "cuda"),
        ({"LOCAL": "volatile local uint unused; unused = 0;"}, "cuda"),
        ({"QUALIFIER": "__attribute__((noinline))"}, "opencl"),
    ],
    ids=["plain", "a constant argument", "local memory", "a function that CUDA cannot run"],
)
def test_a_users_kernel_runs_in_cudas_context_or_falls_back_with_the_reason(changes, backend, caplog):
    source = INVERT
    for word, text in ({"QUALIFIER": "static", "SPACE": "global", "LOCAL": ""} | changes).items():
        source = source.replace(word, text)
    kernel = {"op": "kernel", "name": "invert", "source": source}
    with start(source=numbered(8, (37, 53)), batch_size=8, ops=[kernel], **ON_CUDA) as pipeline:
        images = torch.from_dlpack(next(pipeline)["image"]).flatten(1)
        assert [ends.tolist() for ends in images.aminmax(dim=1)] == [[255 - n for n in range(8)]] * 2
        assert pipeline.statistics()["backend"] == backend
    assert ("not inlined" in caplog.text) == (backend == "opencl")


def test_a_fault_that_poisons_the_context_ends_the_pipeline_and_says_so(script):
    code = """
        import feedmill, numpy as np
        source = "kernel void wild(global uchar4 *in0, global uchar4 *out0) { out0[1L << 44] = in0[0]; }"
        pipeline = feedmill.Pipeline(
            source=[np.zeros((9, 9), np.uint8)],
            ops=[{"op": "kernel", "name": "wild", "source": source}],
            outputs={"image": {"dtype": "u8", "memory": "device"}},
            batch_size=1,
        )
        try:
            next(pipeline)
        except feedmill.DeviceError as error:
            print(error)
    """
    assert "poisoned CUDA's primary context" in script(code)


def test_jax_takes_them_and_the_interpreter_exits_beside_them(script):
    code = """
        import os
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        import feedmill, jax.numpy as jnp, numpy as np, torch
        outputs = {"image": {"dtype": "u8", "memory": "device"}}
        sevens = [np.full((9, 9), 7, np.uint8)]
        pipeline = feedmill.Pipeline(source=sevens, batch_size=1, epochs="forever", outputs=outputs)
        tensor = next(pipeline)["image"]
        array = jnp.from_dlpack(tensor)
        print(array.unsafe_buffer_pointer() == torch.from_dlpack(tensor).data_ptr())
        print(array.device.platform, array.max())
    """
    assert script(code).split() == ["True", "gpu", "7"]


def test_cuda_and_opencl_name_the_card_alike():
    assert str(torch.cuda.get_device_properties(0).uuid) in [device["uuid"] for device in feedmill.devices()]
