"""A live run with a sink: reloads, replicas, readiness and the metrics of ingestion."""

import json
import signal

import pytest

from driver import finish, pipeline
from jetstream import CONSUMER, STREAM, Server
from live import image
from routes import serving
from servers import Proxy, wait_until
from stored import names_in, pixels, samples_in


def describe(folder, side=8, source=None, path="out", **settings):
    (folder / "in").mkdir(exist_ok=True)
    source = {"kind": "watch", "settle": "20ms"} | (source or {})
    settings = {"batch_size": 4, "sink": {"kind": "tar", "path": path, "roll_after": "20ms"}} | settings
    return pipeline(
        folder,
        folder / "in",
        [{"op": "resize", "size": [side, side]}],
        {"image": {"encode": "png"}},
        source,
        **settings,
    )


def add(folder, numbers, contents=None):
    for number in numbers:
        (folder / "part").write_bytes(contents or image(number))
        (folder / "part").rename(folder / f"in/{number}.png")


def until_stored(folder, count):
    wait_until(lambda: len(names_in(folder / "out")) == count, f"{count} samples")


@pytest.mark.parametrize("after", ["keep", "delete"])
def test_reloads_under_load_change_the_output_and_store_each_sample_once(tmp_path, after):
    with serving(describe(tmp_path, 8, {"after": after})) as served:
        wait_until(lambda: served.get("/ready")[0] == 200, "the start")
        for reload in range(1, 6):
            add(tmp_path, range(40 * reload - 40, 40 * reload))
            describe(tmp_path, 8 + reload, {"after": after})
            served.process.send_signal(signal.SIGHUP)
            served.log("is reloaded")
        add(tmp_path, [200])
        until_stored(tmp_path, 201)
        assert served.value("reloads_total", outcome="done") == 5
        served.process.terminate()
        finish(served.process)
    samples = samples_in(tmp_path / "out")
    assert len(samples) == 201
    assert [pixels(sample["png"]).shape for sample in samples if sample["__key__"] == "200"] == [(13, 13, 3)]


def test_the_last_report_counts_what_was_done_before_a_reload(tmp_path):
    with serving(describe(tmp_path), "--json") as served:
        add(tmp_path, [0, 1])
        add(tmp_path, [2], b"no picture")
        wait_until(lambda: served.value("failed_samples_total") == 1, "the bad file")
        until_stored(tmp_path, 2)
        served.process.send_signal(signal.SIGHUP)
        served.log("is reloaded")
        add(tmp_path, [3])
        until_stored(tmp_path, 3)
        served.process.terminate()
        report = json.loads(finish(served.process).stdout)
    assert (report["samples"], report["sink"]["samples"], report["failed_by_cause"]) == (3, 3, {"format": 1})


@pytest.mark.parametrize(
    "mistake",
    [
        {"batch_sise": 2},
        {"source": {"path": "nowhere"}},
        {"path": "pipeline.json/out"},
        {"device": "opencl:99"},
        {"dead_letter": "pipeline.json/bad"},
    ],
    ids=lambda mistake: next(iter(mistake)),
)
def test_a_file_that_is_refused_changes_nothing(tmp_path, mistake):
    with serving(describe(tmp_path)) as served:
        add(tmp_path, [0])
        until_stored(tmp_path, 1)
        describe(tmp_path, 16, **mistake)
        served.process.send_signal(signal.SIGHUP)
        served.log("is not reloaded")
        add(tmp_path, [1])
        until_stored(tmp_path, 2)
        assert served.value("reloads_total", outcome="refused") == 1
    assert [pixels(sample["png"]).shape for sample in samples_in(tmp_path / "out")] == [(8, 8, 3)] * 2


def test_replicas_share_a_folder(tmp_path):
    with Server(tmp_path) as server:
        source = {"kind": "nats", "url": server.add_stream().url, "stream": STREAM, "consumer": CONSUMER}
        path = describe(tmp_path)
        path.write_text(json.dumps(json.loads(path.read_text()) | {"source": source}))
        with serving(path) as first, serving(path) as second:
            sent = 0
            while not (first.value("sink_samples_total") and second.value("sink_samples_total")):
                assert first.process.poll() is second.process.poll() is None
                server.publish((image(), {"Feedmill-Key": str(number)}) for number in range(sent, sent + 20))
                sent += 20
            until_stored(tmp_path, sent)


def test_ready_and_the_metrics_tell_of_failing_samples(tmp_path):
    with serving(describe(tmp_path)) as served:
        add(tmp_path, range(3))
        wait_until(lambda: served.value("sink_samples_total") == 3, "the samples")
        assert served.get("/ready") == (200, "ok\n")
        assert served.value("latency_seconds_count") == 3
        assert served.value("latency_seconds_sum") > 0
        add(tmp_path, [3], image()[:-40])
        add(tmp_path, range(4, 204), b"no image")
        wait_until(lambda: served.value("failures_total") == 201, "the failures")
        assert [served.value("failures_total", cause=cause) for cause in ("format", "damaged")] == [200, 1]
        assert [served.get(route)[0] for route in ("/ready", "/health")] == [503, 200]
        add(tmp_path, range(300, 340))
        wait_until(lambda: served.get("/ready")[0] == 200, "good samples to count")


def test_a_sink_that_is_down_shows_in_ready_and_the_backlog_grows(writable_s3, tmp_path):
    path = describe(tmp_path, source={"queue": 4, "after": "delete"}, path="s3://out/down", prefetch=1)
    with Proxy(writable_s3.ports["s3.port"]) as proxy:
        env = writable_s3.env_through(proxy)
        with serving(path, env=env) as served:
            add(tmp_path, [0])
            wait_until(lambda: not list(tmp_path.glob("in/*")), "the first sample")
            proxy.is_down = True
            add(tmp_path, [1])
            wait_until(lambda: served.value("sink_down") == 1, "the outage")
            add(tmp_path, range(2, 100))
            wait_until(lambda: served.value("backlog_samples") > 50, "the backlog")
            assert "s3://out/down" in served.get("/ready")[1]
            assert (served.get("/health")[0], len(list(tmp_path.glob("in/*")))) == (200, 99)
            proxy.is_down = False
            wait_until(lambda: not list(tmp_path.glob("in/*")), "the rest")
            assert served.get("/ready")[0] == 200
    assert len(names_in(writable_s3.download("out/down", tmp_path / "copy"))) == 100


def test_samples_go_on_while_a_new_sink_is_tried(writable_s3, tmp_path):
    with Proxy(writable_s3.ports["s3.port"]) as proxy:
        proxy.is_down = True
        env = writable_s3.env_through(proxy)
        with serving(describe(tmp_path), env=env) as served:
            wait_until(lambda: served.get("/ready")[0] == 200, "the start")
            describe(tmp_path, path="s3://out/tried")
            served.process.send_signal(signal.SIGHUP)
            served.log("trying again")
            add(tmp_path, range(3))
            until_stored(tmp_path, 3)


def test_a_reload_replaces_a_sink_that_is_down(writable_s3, tmp_path):
    source = {"after": "delete"}
    path = describe(tmp_path, source=source, path="s3://out/replaced")
    with (
        Proxy(writable_s3.ports["s3.port"]) as proxy,
        serving(path, "--drain", "0.1", env=writable_s3.env_through(proxy)) as served,
    ):
        wait_until(lambda: served.get("/ready")[0] == 200, "the start")
        proxy.is_down = True
        add(tmp_path, range(20))
        served.log("waiting for the sink")
        describe(tmp_path, source=source)
        served.process.send_signal(signal.SIGHUP)
        until_stored(tmp_path, 20)
