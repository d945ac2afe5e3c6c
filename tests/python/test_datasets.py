"""Samples that Python gives: from a dataset of its own, or by sending them."""

import errno
import gc
import itertools
import os
import threading
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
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
CLEAR = Image.fromarray(np.dstack([PICTURE, GREY]))
FORMS = {
    "bytes": (FILE, PICTURE),
    "a view of bytes": (memoryview(FILE), PICTURE),
    "a tensor of bytes": (torch.tensor(list(FILE), dtype=torch.uint8), PICTURE),
    "pillow": (PICTURE, PICTURE),
    "a palette": (PICTURE.quantize(), PICTURE.quantize().convert("RGB")),
    "a strided array": (np.array(PICTURE)[::-1], np.array(PICTURE)[::-1]),
    "an array with alpha": (np.dstack([PICTURE, GREY]), PICTURE),
    "pillow with alpha": (
        CLEAR,
        Image.alpha_composite(Image.new("RGBA", CLEAR.size, "white"), CLEAR).convert("RGB"),
    ),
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


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.sample(frac=1, random_state=1),
        lambda table: table[table.label % 3 > 0],
        lambda table: table.set_index(table.key),
        lambda table: pd.concat([table, table[:3]]),
    ],
    ids=["shuffled", "filtered", "indexed by text", "joined"],
)
def test_the_columns_of_a_data_frame_pair_by_position(change):
    rows = [(encode(Image.fromarray(image), "PNG"), label, f"n{label}") for image, label in numbered(10)]
    table = change(pd.DataFrame(rows, columns=["file", "label", "key"]))
    [batch] = start(source=Dataset(table.file, labels=table.label, keys=table.key), batch_size=16)
    assert batch["image"].numpy()[:, 0, 0, 0].tolist() == batch["label"].numpy().tolist() == list(table.label)
    assert batch.keys == list(table.key)


@pytest.mark.parametrize("entries", [{"labels": {0: 5, 1: 7}}, {"keys": {"a", "b"}}, {"classes": {"a", "b"}}])
def test_entries_that_have_no_positions_are_refused(entries):
    with pytest.raises(feedmill.SpecError, match="count by position"):
        Dataset(numbered(2), **entries)


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Index])
def test_the_items_own_classes_are_any_sequence(container):
    class Pets(list):
        classes = container(["cat", "dog"])

    with start(source=Dataset(Pets(numbered(2)))) as pipeline:
        assert pipeline.summary.classes == ["cat", "dog"]


def test_an_item_that_differs_at_each_read_keeps_its_own_label():
    items, reads = numbered(201), itertools.count()

    class Changing:
        def __len__(self):
            return 1

        def __getitem__(self, index):
            return items[next(reads)]

    # Every batch that is prefetched has the same index.
    for batch in start(source=Changing(), epochs=100, prefetch=16):
        assert batch["label"].numpy().tolist() == batch["image"].numpy()[:, 0, 0, 0].tolist()


def test_paths_that_are_not_utf8_have_keys_of_their_own():
    names = [Path(os.fsdecode(name)) for name in (b"caf\xe9", b"caf\xe8", rb"caf\xe9")]
    [batch] = start(source=Dataset(numbered(3), keys=names))
    assert batch.keys == [r"caf\xe9", r"caf\xe8", r"caf\x5cxe9"]


@pytest.mark.parametrize("on_error", ["skip", "replace"])
@pytest.mark.parametrize(
    ("cause", "words"),
    [
        (SystemExit(3), "SystemExit: 3"),
        (MemoryError(), "MemoryError"),
        (KeyboardInterrupt(), "KeyboardInterrupt"),
        (OSError(errno.EMFILE, "Too many open files"), "Too many open files"),
    ],
)
def test_an_exception_that_is_not_the_samples_fault_ends_the_run(cause, words, on_error):
    class Failing(list):
        def __getitem__(self, index):
            if index == 5:
                raise cause
            return super().__getitem__(index)

    pipeline = start(source=Failing(numbered(8)), on_error=on_error)
    assert len(next(pipeline)) == 4
    with pytest.raises(feedmill.SourceError, match=words):
        next(pipeline)


def test_a_dataset_takes_over_how_the_files_source_treats_alpha():
    clear = encode(Image.new("RGBA", (2, 2), (9, 9, 9, 0)), "PNG")
    for alpha, level in [("white", 255), ("black", 0), ("drop", 9)]:
        pipeline = feedmill.Pipeline(
            {"source": {"kind": "folder", "alpha": alpha}, "outputs": {"image": driver.PIXELS}},
            source=[clear],
            batch_size=1,
            device="cpu",
        )
        assert np.unique(next(pipeline)["image"]).tolist() == [level]


class Faulty:
    def __len__(self):
        return 5

    def __getitem__(self, index):
        if index == 4:
            raise feedmill.SourceError("the disk is gone")
        return [
            lambda: FILE,
            lambda: 1 / 0,
            lambda: torch.zeros(3, 7, 9, dtype=torch.int64),
            lambda: (FILE, "cat"),
        ][index]()


def test_an_exception_fails_its_sample_and_an_outage_the_stream():
    pipeline = start(source=Faulty(), on_error="skip")
    batch = next(pipeline)
    errors = [failure.error for failure in batch.failures]
    assert (batch.keys, [failure.key for failure in batch.failures]) == (["0"], ["1", "2", "3"])
    assert "ZeroDivisionError" in errors[0]
    assert "int64 [7, 9, 3]" in errors[1]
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
