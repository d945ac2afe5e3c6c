"""Messages' headers as fields, addresses in place of pictures, and the `nats` sink."""

import base64
import json

import numpy as np
import pytest

from driver import feedmill, finish, pipeline, rows, run, started
from jetstream import CONSUMER, STREAM, Server
from live import dead_letters, image
from pictures import flat, noise, save_all, upright
from servers import Http, Mishap, wait_until
from stored import pixels, samples_in

PNG = {"image": {"encode": "png"}}


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as server:
        yield server.add_stream()


def describe(server, sink, settings=None, **source):
    source = {"kind": "nats", "url": server.url, "stream": STREAM, "consumer": CONSUMER} | source
    description = {
        "version": 1,
        "source": source,
        "batch_size": 4,
        "device": "cpu",
        "outputs": PNG,
        "sink": sink,
    }
    (server.folder / "pipeline.json").write_text(json.dumps(description | (settings or {})))
    return server.folder / "pipeline.json"


def ingest(server, messages, env=None, kind="tar", **source):
    """Runs until all messages are acknowledged, and gives the sink's folder."""
    server.add_consumer()
    server.publish(messages)
    sink = {"kind": kind, "path": "out"} | ({"roll_after": "10ms"} if kind == "tar" else {})
    with started("run", describe(server, sink, **source), env=env) as process:
        wait_until(lambda: process.poll() is not None or server.is_done(), "the acknowledgements")
        process.terminate()
        finish(process)
    return server.folder / "out"


def test_headers_travel_as_fields(server):
    messages = [
        (image(0), {"Feedmill-Key": "a", "TXT": "a café", "other": "1"}),
        (image(1), {"Feedmill-Key": "b", "png": "x"}),
    ]
    first, second = samples_in(ingest(server, messages, fields=["txt", "png"]))
    assert first | {"png": 0} == {"__key__": "a", "png": 0, "txt": "a café".encode()}
    assert second["field.png"] == b"x"
    assert np.array_equal(pixels(second["png"]), noise(16, 16, 1))


def test_no_key_leads_out_of_the_folder_of_images(server):
    keys = ["../escaped.png", f"{server.folder}/absolute.png", "a/../../b", "same", "same"]
    out = ingest(
        server, [(image(seed), {"Feedmill-Key": key}) for seed, key in enumerate(keys)], kind="images"
    )
    assert sorted(server.folder.rglob("*.png")) == sorted(out.rglob("*.png"))
    assert sorted(upright(path).tobytes() for path in out.rglob("*.png")) == sorted(
        noise(16, 16, seed).tobytes() for seed in range(5)
    )


def test_only_allowed_addresses_are_fetched_also_after_a_redirect(server, tmp_path):
    root = save_all(tmp_path / "site", {"open/a.png": noise(16, 16), "closed/a.png": noise(16, 16, 1)})
    redirects = {"open/inward": "/open/a.png", "open/outward": "/closed/a.png"}

    def mishap(request):
        if request.path in redirects:
            return Mishap(302, headers={"Location": redirects[request.path]})
        return Mishap(503) if request.repeats == 0 else None

    paths = [
        "open/a.png",
        "open/inward",
        "open/outward",
        "closed/a.png",
        "open/../closed/a.png",
        "open/none.png",
    ]
    with Http(root, mishap) as site:
        messages = [
            (f"{site.url}/{path}\n".encode(), {"Feedmill-Key": str(number)})
            for number, path in enumerate(paths)
        ]
        out = ingest(server, messages, allow_urls=[f"{site.url}/open/"])
    assert not site.gets("closed/a.png")
    assert {
        sample["__key__"]: pixels(sample["png"]).tobytes() for sample in samples_in(out)
    } == dict.fromkeys("01", noise(16, 16).tobytes())
    letters = {int(letter["key"]): letter for letter in dead_letters(out / "rejected")}
    assert {number: letter["bytes"] for number, letter in letters.items()} == {
        number: messages[number][0] for number in range(2, 6)
    }
    assert ["allow_urls" in letters[number]["error"] for number in range(2, 6)] == [True, True, True, False]


def test_objects_are_fetched_from_s3(server, writable_s3, pets):
    writable_s3.upload(pets, "uploads/pets")
    urls = [b"s3://uploads/pets/cat/1.png", b"s3://uploads/pets/dog/1.png", b"s3://uploads/pets/cat/none.png"]
    out = ingest(server, [(url, {}) for url in urls], writable_s3.env, allow_urls=["s3://uploads/pets/cat"])
    [sample] = samples_in(out)
    assert np.array_equal(pixels(sample["png"]), upright(pets / "cat/1.png"))
    assert sorted(letter["bytes"] for letter in dead_letters(out / "rejected")) == sorted(urls[1:])


def test_a_nats_sink_publishes_each_row_once_through_an_outage(server, pets, tmp_path):
    source = {"kind": "watch", "settle": "0s", "after": "delete", "classes": ["cat", "dog"]}
    sink = {"kind": "nats", "url": server.url, "subject": "images.small"}
    assert (
        "dead_letter"
        in feedmill("run", pipeline(tmp_path, pets, outputs=PNG, source=source, sink=sink), status=2).stderr
    )
    expected = {str(path.relative_to(pets)): upright(path) for path in pets.glob("*/*")} | {
        "dog/late.png": noise(24, 32)
    }
    with started(
        "run", pipeline(tmp_path, pets, outputs=PNG, source=source, sink=sink, dead_letter="bad")
    ) as process:
        wait_until(lambda: not list(pets.glob("*/*")), "the files to be acknowledged")
        server.kill()
        save_all(pets, {"dog/late.png": expected["dog/late.png"]})
        next(line for line in process.stderr if "cannot publish" in line)
        assert (pets / "dog/late.png").exists()
        server.start()
        wait_until(lambda: not list(pets.glob("*/*")), "the late file to be acknowledged")
    for number in range(server.stored()):
        message = server.api(f"STREAM.MSG.GET.{STREAM}", {"seq": number + 1})["message"]
        headers = dict(
            line.split(": ")
            for line in base64.b64decode(message["hdrs"]).decode().splitlines()
            if ": " in line
        )
        key = headers["Feedmill-Key"]
        assert np.array_equal(pixels(base64.b64decode(message["data"])), expected.pop(key))
        assert int(headers["Feedmill-Label"]) == key.startswith("dog")
    assert not expected


@pytest.mark.parametrize(
    ("subject", "status", "message"),
    [("images.out", 2, "would read the sink's messages"), ("elsewhere", 1, "no stream")],
)
def test_a_subject_that_loops_or_that_no_stream_stores_is_refused(server, subject, status, message):
    path = describe(server, {"kind": "nats", "url": server.url, "subject": subject}, {"dead_letter": "bad"})
    assert message in feedmill("run", path, status=status).stderr


def test_the_tar_source_reads_back_what_the_sink_has_stored(server, tmp_path):
    keys = [".uploads/a", "__MACOSX/a", ".a", "a.b.c", "/a", "a", "a"]
    out = ingest(server, [(image(seed), {"Feedmill-Key": key}) for seed, key in enumerate(keys)])
    found = rows(run(pipeline(tmp_path, out, source={"kind": "tar"})))
    assert sorted(row["image"].tobytes() for _, row in found) == sorted(
        noise(16, 16, seed).tobytes() for seed in range(7)
    )


@pytest.mark.parametrize("ops", [[], [{"op": "center_crop", "size": 200}]], ids=["any size", "one size"])
def test_a_picture_that_no_message_can_hold_is_a_bad_sample(server, tmp_path, ops):
    folder = save_all(
        tmp_path / "in", {"a.png": flat(200, 200), "b.png": noise(200, 200), "c.png": flat(200, 200)}
    )
    server.api(f"STREAM.UPDATE.{STREAM}", {"name": STREAM, "subjects": ["images.>"], "max_msg_size": 100_000})
    sink = {"kind": "nats", "url": server.url, "subject": "images.small"}
    path = pipeline(tmp_path, folder, ops, PNG, sink=sink, on_error="skip", dead_letter="bad", batch_size=3)
    assert "sink.max_bytes = 100000" in feedmill("run", path, status=2).stderr
    feedmill("run", path, "--set", "sink.max_bytes=100000")
    assert (server.stored(), [letter["key"] for letter in dead_letters(tmp_path / "bad")]) == (2, ["b.png"])
