"""Sinks from a Python program."""

import asyncio
import threading

import numpy as np
import pytest

import feedmill
from jetstream import Server
from pictures import noise, upright
from servers import wait_until
from stored import pixels, samples_in


def pipeline(source, out, **settings):
    sink = {"kind": "tar", "path": out} | settings.pop("sink", {})
    return feedmill.Pipeline(
        source=source, sink=sink, outputs={"image": {"encode": "png"}}, batch_size=4, device="cpu", **settings
    )


@pytest.mark.parametrize("run", [feedmill.Pipeline.run, lambda pipeline: asyncio.run(pipeline.run_async())])
def test_a_pipeline_runs_into_its_sink(pets, tmp_path, run):
    for _ in range(2):
        run(pipeline({"kind": "folder", "path": pets}, tmp_path / "out"))
    samples = samples_in(tmp_path / "out")
    assert len(samples) == 10
    assert all(
        np.array_equal(pixels(sample["png"]), upright(pets / f"{sample['__key__']}.png"))
        for sample in samples
    )


def test_a_models_results_are_stored_and_only_then_are_the_files_acknowledged(pets, tmp_path):
    source = {"kind": "watch", "path": pets, "settle": "0s", "after": "delete"}
    with pipeline(source, tmp_path / "out") as live, live.open_sink() as sink:
        count = 0
        while count < 10:
            batch = next(live)
            with pytest.raises(feedmill.UsageError, match="a value for each"):
                sink.write(batch, {"txt": "one for all"})
            sink.write(batch, {"txt": [key.upper() for key in batch.keys]})
            count += len(batch)
        assert (len(list(pets.glob("*/*"))), samples_in(tmp_path / "out")) == (10, [])
    assert not list(pets.glob("*/*"))
    assert [
        sample["txt"].decode().lower() == f"{sample['__key__']}.png"
        for sample in samples_in(tmp_path / "out")
    ] == [True] * 10


def test_sent_samples_are_stored_until_the_pipeline_is_drained(tmp_path):
    live = pipeline({"kind": "push"}, tmp_path / "out", sink={"roll_after": "10ms"})
    sender = live.sender()
    runner = threading.Thread(target=live.run)
    runner.start()
    sender.send(noise(9, 7), key="a", label=3, fields={"json": "{}"})
    wait_until(lambda: samples_in(tmp_path / "out"), "the shard")
    sender.send(noise(5, 6), key="b")
    live.drain(600)
    runner.join()
    first, second = samples_in(tmp_path / "out")
    assert (first["cls"], first["json"]) == (b"3", b"{}")
    assert np.array_equal(pixels(second["png"]), noise(5, 6))


@pytest.mark.parametrize(("length", "cause"), [(30_000, "the stream takes"), (70_000, "headers hold")])
def test_an_added_field_that_no_message_can_hold_is_an_error_and_not_an_outage(pets, tmp_path, length, cause):
    with Server(tmp_path) as server:
        url = server.add_stream(max_msg_size=20_000).url
        sink = {"kind": "nats", "url": url, "subject": "images.out", "max_bytes": 20_000}
        settings = {"outputs": {"image": {"encode": "png"}}, "dead_letter": tmp_path / "bad", "device": "cpu"}
        with feedmill.Pipeline(input=pets, sink=sink, batch_size=1, **settings) as running:
            writer = running.open_sink()
            with pytest.raises(feedmill.OverloadError, match=cause):
                writer.write(next(running), {"txt": ["x" * length]})


def test_a_sink_that_cannot_be_opened_is_an_error(pets):
    with pytest.raises(feedmill.SinkError, match=r"0\.png"):
        pipeline({"kind": "folder", "path": pets}, pets / "cat/0.png/out").run()


def test_an_acknowledgement_waits_for_a_folder_that_is_away(pets, tmp_path):
    with pipeline(
        {"kind": "watch", "path": pets, "settle": "0s", "after": "delete"}, tmp_path / "out"
    ) as live:
        batch = next(live)

        async def acknowledge():
            pets.rename(tmp_path / "away")
            asyncio.get_running_loop().call_later(0.2, (tmp_path / "away").rename, pets)
            await batch.acknowledge_async()

        asyncio.run(acknowledge())
    assert not any((pets / key).exists() for key in batch.keys)
