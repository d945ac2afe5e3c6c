"""Outputs that stay on an NVIDIA GPU, as CUDA tensors."""

import os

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
