"""Samples that Python gives: from a dataset of its own, or by sending them."""

import gc
import threading
import weakref

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image

import driver
import feedmill
from feedmill import Dataset, ops
from pictures import encode, noise, upright
from plain import KEYS, contents, numbered, start

PICTURE = noise(7, 9)
FILE, GREY = encode(PICTURE, "PNG"), PICTURE.convert("L")
FORMS = {
    "bytes": (FILE, PICTURE),
    "a view of bytes": (memoryview(FILE), PICTURE),
    "a tensor of bytes": (torch.tensor(list(FILE), dtype=torch.uint8), PICTURE),
    "pillow": (PICTURE, PICTURE),
    "a palette": (PICTURE.quantize(), PICTURE.quantize().convert("RGB")),
    "a strided array": (np.array(PICTURE)[::-1], np.array(PICTURE)[::-1]),
    "rgba": (np.array(PICTURE.convert("RGBA")), PICTURE),
    "16 bits": (Image.fromarray(np.array(GREY, np.uint16) * 257), GREY.convert("RGB")),
    "grey": (np.array(GREY), GREY.convert("RGB")),
}
PUSH = {"source": {"kind": "push"}}


@pytest.mark.parametrize("form", FORMS)
def test_an_image_may_have_any_usual_form(form):
    given, expected = FORMS[form]
    assert np.array_equal(next(start(source=[given]))["image"], [expected])
    with start(**PUSH, max_wait="1ms") as pipeline:
        assert np.array_equal(pipeline.sender().request(given)["image"], [expected])


def test_a_torchvision_dataset_takes_the_place_of_the_files_source(pets):
    folder, settings = torchvision.datasets.ImageFolder(pets), {"batch_size": 4, "device": "cpu"}
    path = driver.ROOT / "pipelines/train.toml"
    expected = list(feedmill.Pipeline(path, input=pets, **settings))
    for items in (folder, folder.samples):
        batches = list(feedmill.Pipeline(path, source=Dataset(items, keys=KEYS), **settings))
        assert contents(batches) == contents(expected)
        assert all(
            np.array_equal(one["label"], other["label"]) for one, other in zip(batches, expected, strict=True)
        )


def test_labels_that_come_with_the_items_do_not_spoil_a_state():
    pipeline = start(source=numbered(20), shuffle=True)
    next(pipeline)
    state, rest = pipeline.state_dict(), contents(pipeline)
    resumed = list(start(source=numbered(20), shuffle=True, state=state))
    assert contents(resumed) == rest
    assert all(batch["label"].numpy().tolist() == list(map(int, batch.keys)) for batch in resumed)


def test_labels_given_ahead_allow_drawing_by_class_and_mixing():
    dataset = Dataset(numbered(10), labels=np.array([0] * 9 + [1]))
    batch = next(start(source=dataset, batch_size=10, ops=[ops.mixup()], overrides={"source.balanced": True}))
    assert (batch["label"].numpy().sum(), batch["label.soft"].shape) == (5, (10, 2))
    with pytest.raises(feedmill.SpecError, match="give `num_classes`"):
        start(source=numbered(10), ops=[ops.mixup()])
    with pytest.raises(feedmill.SpecError, match="10 items, but 1 `labels`"):
        Dataset(numbered(10), labels=[0])


class Faulty:
    def __len__(self):
        return 5

    def __getitem__(self, index):
        if index == 4:
            raise feedmill.SourceError("the disk is gone")
        return [lambda: FILE, lambda: 1 / 0, lambda: torch.zeros(3, 7, 9), lambda: (FILE, "cat")][index]()


def test_an_exception_fails_its_sample_and_an_outage_the_stream():
    pipeline = start(source=Faulty(), on_error="skip")
    batch = next(pipeline)
    errors = [failure.error for failure in batch.failures]
    assert (batch.keys, [failure.key for failure in batch.failures]) == (["0"], ["1", "2", "3"])
    assert "ZeroDivisionError" in errors[0]
    assert "float32 [3, 7, 9]" in errors[1]
    assert "the label is a str" in errors[2]
    with pytest.raises(feedmill.SourceError, match="the disk is gone"):
        next(pipeline)


def test_a_dataset_that_holds_its_own_pipeline_is_collected():
    class Items(list):
        pass

    items = Items(numbered(1))
    items.pipeline, alive = start(source=items), weakref.ref(items)
    gc.collect()
    assert len(list(items.pipeline)) == 1
    del items
    gc.collect()
    assert alive() is None


def test_sent_samples_come_back_with_their_keys_labels_and_values(pets):
    values = [object() for _ in KEYS]

    def send(sender):
        with sender:
            for label, (key, value) in enumerate(zip(KEYS, values, strict=True)):
                sender.send(pets / key, key=key, label=label, value=value)
            sender.send(b"no picture", key="bad", value="its own")

    with start(**PUSH, on_error="skip") as pipeline:
        threading.Thread(target=send, args=[pipeline.sender()]).start()
        batches = list(pipeline)
    assert [value for batch in batches for value in batch.values] == values
    assert [(failure.key, failure.value) for batch in batches for failure in batch.failures] == [
        ("bad", "its own")
    ]
    rows = [
        row
        for batch in batches
        for row in zip(batch.keys, batch["label"].numpy(), batch["image"].numpy(), strict=True)
    ]
    assert [(key, label) for key, label, _ in rows] == [(key, label) for label, key in enumerate(KEYS)]
    assert all(np.array_equal(image, upright(pets / key)) for key, _, image in rows)


def test_a_full_pipeline_refuses_and_a_drain_delivers_what_it_took():
    with start(**PUSH, prefetch=1) as pipeline:
        sender = pipeline.sender()
        taken = next(count for count in range(100_000) if not sender.try_send(FILE))
        pipeline.drain(driver.WATCHDOG_SECONDS)
        assert sum(map(len, pipeline)) == taken > 0
        with pytest.raises(feedmill.ClosedError):
            sender.send(FILE)
