"""Tensors in NumPy, PyTorch and JAX: their values, their memory, and how long that is theirs."""

import io
import logging

import numpy as np
import pytest
import torch
from PIL import Image

import driver
import feedmill
from feedmill.torch import Loader
from pictures import upright
from plain import KEYS, numbered, start


def first(pets, **output):
    return next(start(input=pets, outputs={"image": output}))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("u8", torch.uint8), ("f16", torch.float16), ("bf16", torch.bfloat16), ("f32", torch.float32)],
)
def test_pytorch_gets_every_dtype(pets, name, dtype):
    batch = first(pets, dtype=name)
    pixels = torch.from_numpy(np.array([upright(pets / key) for key in KEYS[:4]])).movedim(-1, 1)
    torch.testing.assert_close(
        torch.from_dlpack(batch["image"]), pixels if name == "u8" else (pixels / 255).to(dtype)
    )
    torch.testing.assert_close(torch.from_dlpack(batch["label"]), torch.zeros(4, dtype=torch.int64))
    torch.testing.assert_close(torch.from_dlpack(batch["valid"]), torch.ones(4, dtype=torch.bool))


def test_numpy_and_pytorch_share_the_memory_unless_a_copy_is_asked_for(pets):
    tensor = first(pets)["image"]
    array, copy = np.from_dlpack(tensor), np.from_dlpack(tensor, copy=True)
    assert np.array_equal(array, copy)
    legacy = torch.from_dlpack(tensor.__dlpack__())
    assert (
        array.ctypes.data
        == torch.from_dlpack(tensor).data_ptr()
        == legacy.data_ptr()
        == np.asarray(tensor).ctypes.data
    )
    legacy.fill_(2)
    assert (array.min(), copy.max()) == (2, 1)
    with pytest.raises(BufferError, match="only to the host"):
        tensor.__dlpack__(dl_device=(2, 0))
    with pytest.raises(BufferError, match="NumPy has no bf16"):
        first(pets, dtype="bf16")["image"].numpy()


def test_what_is_written_to_any_tensor_shows_in_later_copies_and_previews(pets):
    batch = next(start(input=pets))
    np.from_dlpack(batch["image"]).fill(9)
    torch.from_dlpack(batch["label"]).fill_(7)
    copy = np.from_dlpack(batch["label"], copy=True)
    np.from_dlpack(batch["label"]).fill(8)
    assert (copy.tolist(), batch["label"].numpy().tolist()) == ([7] * 4, [8] * 4)
    assert np.unique(np.array(Image.open(io.BytesIO(batch.preview(1).png)))[4:-4, 4:-4]).tolist() == [9]


def test_jax_shares_the_memory(pets, script):
    # JAX's threads would make later forks of this process unsafe.
    code = """
        import os, sys
        os.environ["JAX_PLATFORMS"] = "cpu"
        import feedmill, jax.numpy as jnp, numpy as np
        batch = next(feedmill.Pipeline(input=sys.argv[1], batch_size=10, device="cpu"))
        ours, theirs = np.from_dlpack(batch["image"]), jnp.from_dlpack(batch["image"])
        print(theirs.unsafe_buffer_pointer() == ours.ctypes.data, np.array_equal(ours, theirs))
        print(jnp.from_dlpack(batch["label"]).sum())
    """
    assert script(code, pets).split() == ["True", "True", "5"]


def test_an_empty_batch_is_an_empty_array():
    batch = next(start(source=[b"no picture"], on_error="skip", ops=[feedmill.ops.resize([4, 4])]))
    assert np.from_dlpack(batch["image"]).shape == torch.from_dlpack(batch["image"]).shape == (0, 4, 4, 3)


@pytest.mark.parametrize("device", driver.DEVICES)
def test_a_buffer_is_reused_only_after_its_last_view(device):
    kept, addresses = [], set()
    with start(source=numbered(200), batch_size=1, prefetch=2, device=device) as pipeline:
        for number, batch in enumerate(pipeline):
            view = torch.from_dlpack(batch["image"])[0, 1:]
            # A capsule that no one takes must give its buffer back too.
            batch["image"].__dlpack__(max_version=(1, 0) if number % 2 else None)
            addresses.add(view.data_ptr())
            kept += [view] * (number % 50 == 0)
    assert [view.unique().tolist() for view in kept] == [[0], [50], [100], [150]]
    assert len(addresses) < 20


def test_without_a_memory_limit_every_batch_may_be_kept():
    # Each batch takes a buffer of 96 MB, but with one good sample it touches little of that.
    items = [item for good in numbered(24) for item in [good, *[b""] * 31]]
    enlarged = {"ops": [feedmill.ops.resize([500, 500])], "batch_size": 32, "on_error": "skip"}
    with Loader(source=items, prefetch=1, device="cpu", **enlarged) as loader:
        steps = list(loader)
    assert [round(255 * float(images[0, 0, 0, 0])) for images, _ in steps] == list(range(24))


def test_keeping_every_batch_under_a_limit_is_an_error_and_no_hang():
    limits = {"memory": "100MiB", "stall_timeout": "100ms"}
    pipeline = start(
        source=numbered(2), ops=[feedmill.ops.resize([1000, 1000])], epochs="forever", limits=limits
    )
    with pytest.raises(feedmill.OverloadError, match="batches that the consumer holds"):
        _ = [torch.from_dlpack(batch["image"]) for batch in pipeline]


def test_without_cuda_device_outputs_come_in_host_memory_and_the_log_says_so(pets, caplog):
    if "NVIDIA" in feedmill.devices()[0]["platform"]:
        pytest.skip("the first device can share memory with CUDA")
    with start(
        input=pets, device="opencl:0", outputs={"image": driver.PIXELS | {"memory": "device"}}
    ) as pipeline:
        tensor = next(pipeline)["image"]
        assert pipeline.summary.tensors["image"]["memory"] == "host"
    assert (tensor.device, tensor.__dlpack_device__()) == ("cpu", (1, 0))
    assert np.array_equal(np.from_dlpack(tensor)[0], upright(pets / KEYS[0]))
    assert [level for _, level, line in caplog.record_tuples if "pinned host memory" in line] == [
        logging.WARNING
    ]
