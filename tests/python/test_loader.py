"""`feedmill.torch.Loader`: its epochs, ranks, labels and states."""

import functools
import http.server
import io
import itertools
import logging
import operator
import os
import tarfile
import threading
import types

import numpy as np
import pytest
import torch
import torchvision

import feedmill
from feedmill import ops
from feedmill.torch import Loader
from plain import KEYS, captioned_shards, numbered


def load(count=10, **settings):
    return Loader(**{"source": numbered(count), "batch_size": 4, "shuffle": True, "device": "cpu"} | settings)


def labels(steps):
    return [labels.tolist() for _, labels in steps]


@pytest.fixture(scope="module")
def epochs():
    """What a plain pipeline gives."""
    pipeline = feedmill.Pipeline(source=numbered(10), batch_size=4, shuffle=True, device="cpu", epochs=5)
    by_epoch = itertools.groupby(pipeline, lambda batch: batch.epoch)
    return [[batch["label"].numpy().tolist() for batch in batches] for _, batches in by_epoch]


def test_each_iter_that_takes_a_batch_is_the_next_epoch_even_after_a_break(epochs):
    with load() as loader:
        assert (len(loader), labels(loader), loader.epoch) == (3, epochs[0], 1)
        assert labels(itertools.islice(loader, 1)) == epochs[1][:1]
        unused = iter(loader)
        assert loader.epoch == 2
        assert labels(loader) == epochs[2] != epochs[3]
        with pytest.raises(feedmill.UsageError, match="one iterator at a time"):
            next(unused)


def test_an_iterator_that_has_taken_nothing_follows_a_later_choice_of_epoch(epochs):
    with load() as loader:
        for choose in (loader.set_epoch, loader.sampler.set_epoch):
            steps = iter(loader)
            choose(3)
            assert labels(steps) == epochs[3]
        steps = iter(loader)
        next(steps)
        loader.set_epoch(1)
        with pytest.raises(feedmill.UsageError, match="one iterator at a time"):
            next(steps)


def test_set_epoch_chooses_the_next(epochs):
    with load() as loader:
        for epoch in (0, 3, 3, 1):
            loader.set_epoch(epoch)
            assert labels(loader) == epochs[epoch]
        assert labels(loader) == epochs[2]


@pytest.mark.parametrize("sets_epoch", [None, "set_epoch", "sampler.set_epoch"])
@pytest.mark.parametrize("steps", [0, 1, 3, None], ids=["none", "one", "all", "after the loop"])
def test_a_state_goes_on_within_its_epoch(epochs, steps, sets_epoch):
    with load() as loader:
        labels(loader)
        labels(itertools.islice(loader, steps))
        torch.save(loader.state_dict(), file := io.BytesIO())
    with load() as loader:
        loader.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
        seen = []
        for epoch in range(loader.epoch, 4):
            if sets_epoch:
                operator.attrgetter(sets_epoch)(loader)(epoch)
            seen.append(labels(loader))
    assert seen == ([] if steps is None else [epochs[1][steps:]]) + epochs[2:4]


def test_ranks_take_their_place_from_the_environment_and_pad_with_ignored_labels(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "3")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(len(os.sched_getaffinity(0))))
    seen = []
    for rank in range(3):
        monkeypatch.setenv("RANK", str(rank))
        with load(13) as loader:
            steps = labels(loader)
            assert (len(loader), np.shape(steps), loader.pipeline.summary.threads) == (2, (2, 4), 1)
            seen += itertools.chain(*steps)
    assert sorted(seen) == [-100] * 11 + list(range(13))
    assert [len(load(13, shard=(0, 1))), len(load(13, last_batch="drop"))] == [4, 1]
    assert [len(step) for step in labels(load(13, last_batch="keep"))] == [4]


@pytest.mark.parametrize("steps", [0, 2], ids=["afresh", "resumed"])
def test_the_shard_is_that_of_the_first_batch_and_is_logged(monkeypatch, caplog, steps):
    with load(24, shard=(0, 3), batch_size=2) as first:
        labels(itertools.islice(first, steps))
        state = first.state_dict() if steps else None
    with load(24, shard=(2, 3), state=state) as known:
        expected = [labels(known), labels(known)]
    with caplog.at_level(logging.INFO), load(24, state=state) as loader:
        early = iter(loader)
        monkeypatch.setenv("WORLD_SIZE", "3")
        monkeypatch.setenv("RANK", "2")
        assert labels(early) == expected[0]
        monkeypatch.setenv("RANK", "1")
        assert labels(loader) == expected[1]
    assert "the loader yields shard 2/3 on cpu" in caplog.messages


def test_the_card_is_the_one_that_is_current_before_the_first_batch(monkeypatch):
    current, asked = 0, []
    cuda = {
        "is_available": lambda: True,
        "is_initialized": lambda: True,
        "device_count": lambda: 4,
        "current_device": lambda: current,
        "get_device_properties": lambda card: (
            asked.append(card.index) or types.SimpleNamespace(uuid="", name="")
        ),
    }
    for name, function in cuda.items():
        monkeypatch.setattr(torch.cuda, name, function)
    with load(device="auto") as loader:
        current = 3
        iter(loader)
        assert (loader.device, asked) == (torch.device("cuda:3"), [0, 3])


def test_a_process_group_that_comes_after_a_look_at_the_data_is_followed(monkeypatch):
    with load(24, ops=[ops.resize([4, 4])]) as loader:
        loader.pipeline.set({"ops.0.size": [5, 5]}, epoch=1)
        next(iter(loader))
        for name, value in {"is_initialized": True, "get_rank": 1, "get_world_size": 2}.items():
            monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
        steps = [(images.shape[-1], labels.tolist()) for images, labels in loader]
    with load(24, shard=(1, 2)) as known:
        known.set_epoch(1)
        assert steps == [(5, step) for step in labels(known)]


def test_a_replaced_row_is_ignored_by_the_loss_and_the_batch_tells_why():
    items = [*numbered(3), (b"no picture", 3)]
    with load(source=items, on_error="replace", shuffle=False) as loader:
        for images, targets in loader:
            assert (targets.tolist(), images.shape) == ([0, 1, 2, -100], (4, 3, 6, 8))
            assert [failure.key for failure in loader.batch.failures] == ["3"]
            assert loader.tensor("valid").tolist() == [True, True, True, False]
    logits = torch.randn(4, 3)
    loss = torch.nn.functional.cross_entropy
    torch.testing.assert_close(loss(logits, targets), loss(logits[:3], targets[:3]))


def test_mixed_rows_have_soft_labels_and_padding_has_none():
    [(_, soft)] = load(3, ops=[ops.mixup(num_classes=5)], last_batch="pad")
    torch.testing.assert_close(soft.sum(1), torch.tensor([1.0, 1, 1, 0]))


def test_channels_last_has_the_same_values(pets):
    [(plain, _)], [(last, _)] = (
        Loader(input=pets, batch_size=10, device="cpu", channels_last=flag) for flag in (False, True)
    )
    assert torch.equal(plain, last)
    assert last.is_contiguous(memory_format=torch.channels_last)


def test_a_dataset_may_come_first_as_for_a_dataloader(pets):
    [(images, soft)] = Loader(
        torchvision.datasets.ImageFolder(pets), batch_size=10, ops=[ops.mixup()], device="cpu"
    )
    assert (images.shape, soft.shape) == ((10, 3, 24, 32), (10, 2))
    with pytest.raises(feedmill.SpecError, match="give it as `input`"):
        Loader(pets, batch_size=10)


def test_the_tensors_can_be_chosen():
    valid, image, label = next(iter(load(tensors=["valid", "image", "label"])))
    assert (valid.dtype, image.shape, label.dtype) == (torch.bool, (4, 3, 6, 8), torch.int64)
    with pytest.raises(feedmill.SpecError, match="no tensor `boxes`"):
        load(tensors=["image", "boxes"])


def test_a_mapping_gives_dicts_and_all_gives_everything():
    [batch] = load(3, shuffle=False, tensors={"pixel_values": "image", "labels": "label", "name": "key"})
    assert (type(batch), list(batch)) == (dict, ["pixel_values", "labels", "name"])
    assert batch["pixel_values"].shape == (3, 3, 6, 8)
    assert (batch["labels"].tolist(), batch["name"]) == ([0, 1, 2], ["0", "1", "2"])
    with load(3, tensors="all") as loader:
        [everything] = loader
        assert list(everything) == [*loader.pipeline.summary.tensors, "key"]
    with pytest.raises(feedmill.SpecError, match="your own names are the keys"):
        load(tensors={"image": "pixel_values"})


def test_collate_makes_what_is_yielded():
    steps = load(6, shuffle=False, tensors={"y": "label"}, collate=lambda batch: batch["y"].sum().item())
    assert list(steps) == [6, 9]
    with pytest.raises(feedmill.SpecError, match="give `collate`"):
        load(collate_fn=list)


def test_it_has_the_sizes_that_scripts_read_from_a_dataloader():
    with load(10, shard=(1, 2), last_batch="drop") as loader:
        assert (len(loader.dataset), loader.batch_size, loader.total_batch_size) == (10, 4, 8)
        assert loader.drop_last


def test_a_dataloader_around_it_is_refused():
    with load() as loader:
        for wrapped in (loader, loader.dataset):
            with pytest.raises(feedmill.UsageError, match="in place of the `DataLoader`"):
                next(iter(torch.utils.data.DataLoader(wrapped, batch_size=2)))


def test_gather_leaves_out_the_rows_that_are_not_valid():
    with load(3, shuffle=False, last_batch="pad", tensors=["label", "key"]) as loader:
        for targets, keys in loader:
            gathered = loader.gather({"both": (targets, keys)})["both"]
            with pytest.raises(feedmill.UsageError, match="a list of 2 cannot be gathered"):
                loader.gather(keys[:2])
    assert (gathered[0].tolist(), gathered[1]) == ([0, 1, 2], ["0", "1", "2"])


def test_printing_shows_the_source_each_operator_and_the_outputs():
    recipe = [
        ops.resize([4, 4]),
        ops.one_of([ops.horizontal_flip(p=0.5), ops.brightness(ops.uniform(0.6, 1.4))]),
    ]
    with load(ops=recipe, outputs={"image": {"dtype": "f16"}}, tensors={"x": "image"}) as loader:
        assert repr(loader).splitlines() == [
            "Loader(",
            f"  source: {loader.pipeline.summary.source}, 10 samples",
            '  batches: batch_size=4, shuffle=True, shard="0/1"',
            "  ops:",
            "    resize(size=[4, 4])",
            "    one_of()",
            "      horizontal_flip(p=0.5)",
            "      brightness(factor={uniform=[0.6, 1.4]})",
            "  outputs:",
            "    image: f16 [4, 3, 4, 4]",
            "  yields: {'x': 'image'}",
            ")",
        ]


def test_printing_shows_no_password(tmp_path):
    captioned_shards(tmp_path, 3)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://user:hunter2@127.0.0.1:{server.server_port}/0.tar"
        try:
            with load(source={"kind": "tar", "path": url}) as loader:
                printed = repr(loader)
        finally:
            server.shutdown()
    assert "0.tar" in printed
    assert "hunter2" not in printed


def test_importing_the_loader_imports_no_trainer(script):
    code = "import sys, feedmill.torch; print({'accelerate', 'lightning', 'transformers'} & set(sys.modules))"
    assert script(code) == "set()\n"


@pytest.mark.parametrize(
    ("batch_size", "last_batch", "count"), [(4, "keep", 10), (5, "keep", 10), (4, "drop", 8)]
)
def test_an_epoch_of_unknown_length_ends_with_its_shards(pets, tmp_path, batch_size, last_batch, count):
    with tarfile.open(tmp_path / "pets.tar", "w") as tar:
        for key in KEYS:
            tar.add(pets / key, key)
    source = {"kind": "tar", "path": tmp_path / "pets.tar"}
    with Loader(source=source, batch_size=batch_size, last_batch=last_batch, device="cpu") as loader:
        assert [sum(len(images) for images, _ in loader) for _ in range(3)] == [count] * 3


def test_a_state_after_a_stop_has_the_rest_of_the_epoch(epochs):
    loader = load()
    for _ in loader:
        loader.close()
    with load(state=loader.state_dict()) as resumed:
        assert [labels(resumed), labels(resumed)] == [epochs[0][1:], epochs[1]]
    with pytest.raises(feedmill.UsageError, match="stopped"):
        iter(resumed)


def test_an_epoch_that_failed_at_once_can_be_tried_again():
    items = [(b"no picture", 0)]
    with load(source=items) as loader:
        with pytest.raises(feedmill.SampleError):
            labels(loader)
        items[:] = numbered(1)
        loader.set_epoch(np.int64(0))
        assert labels(loader) == [[0]]


def test_a_live_source_goes_on_over_iterators():
    with Loader(source={"kind": "push"}, batch_size=1, device="cpu") as loader:
        with loader.pipeline.sender() as sender:
            for image, label in numbered(2):
                sender.send(image, label=label)
        assert [labels(itertools.islice(loader, 1)), labels(loader)] == [[[0]], [[1]]]
