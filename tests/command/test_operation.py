"""What an operator sees: metrics, health, logs and dead letters."""

import contextlib
import json
import re
import socket
import threading

import pytest

from driver import WATCHDOG_SECONDS, feedmill, finish, pipeline
from pictures import save_all
from remote import save_shards
from routes import serving
from servers import HOST, Http, wait_until

HOSTILE = ['quote".png', "line\nbreak.png", "back\\slash.png", "\x1b[31mred.png", "\udcff.png", "{}%s.png"]


def watching(tmp_path, folder, **settings):
    return pipeline(tmp_path, folder, source={"kind": "watch", "settle": "0s"}, **settings)


def test_metrics_parse_and_match_the_statistics(pets, tmp_path):
    name = 'a"} 1\nfeedmill_samples_total{pipeline="b\\c'
    path = watching(tmp_path, save_all(pets, {"bad.png": b"none"}), name=name, on_error="skip")
    with serving(path, "--json", "--out", tmp_path / "out") as served:
        wait_until(lambda: served.value("batches_total") == 11, "the batches to be counted")
        wait_until(lambda: served.value("batches_in_flight") == 0, "an empty pipeline")
        assert {labels["pipeline"] for _, labels, _ in served.samples()} == {name}
        found = [served.value(f"{part}_total") for part in ("samples", "failed_samples", "decoded")]
        assert served.value("memory_bytes", on="host") > 0
        assert served.value("stage_stalled") == served.value("device_faults_total") == 0
        assert [served.get(path)[0] for path in ("/health", "/health?x=1", "/")] == [200, 200, 404]
        served.process.terminate()
        printed = json.loads(finish(served.process).stdout)
    assert found == [printed["samples"], printed["failed"], printed["decoded"]["cpu"]] == [10, 1, 10]


def test_a_client_that_is_silent_or_talks_nonsense_harms_neither_the_run_nor_the_routes(pets, tmp_path):
    requests = [
        b"",
        b"\xff\0\r\n\r\n",
        b"GET /" + b"a" * 20000,
        b"POST /health HTTP/1.1\r\nContent-Length: 999999999999999\r\n\r\n",
    ]
    with serving(watching(tmp_path, pets)) as served, contextlib.ExitStack() as clients:
        for request in requests:
            clients.enter_context(socket.create_connection((HOST, served.port))).sendall(request)
        wait_until(lambda: served.get("/health") == (200, "ok\n"), "health")
        served.process.terminate()
        finish(served.process)


def test_an_address_that_cannot_be_served_is_a_wrong_call(pets, tmp_path):
    with socket.create_server((HOST, 0)) as taken:
        for address in (f"{HOST}:{taken.getsockname()[1]}", HOST):
            result = feedmill("run", pipeline(tmp_path, pets), "--metrics", address, status=2)
            assert f"cannot serve metrics at `{address}`" in result.stderr


def test_a_stalled_stage_is_named_in_the_log_the_metrics_and_the_health_route(tmp_path):
    save_shards(tmp_path / "shards", 2, 3)
    released = threading.Event()

    def hold(request):
        if (request.method, request.path) == ("GET", "1.tar"):
            released.wait(WATCHDOG_SECONDS)

    with Http(tmp_path / "shards", hold) as server, contextlib.ExitStack() as stack:
        stack.callback(released.set)
        source, limits = {"kind": "tar"}, {"watchdog": "500ms"}
        path = pipeline(tmp_path, server.url + "/{0,1}.tar", source=source, limits=limits, epochs="forever")
        with serving(path) as served:
            served.log("the loader stage has stalled")
            wait_until(lambda: served.value("stage_stalled", stage="loader") == 1, "the gauge")
            assert served.get("/health") == (503, "the loader stage has stalled\n")
            released.set()
            served.log("the loader stage makes progress again")
            wait_until(lambda: served.get("/health")[0] == 200, "health")


@pytest.mark.parametrize(("policy", "status"), [("skip", 0), ("fail", 1), ("wrong", 2)])
def test_every_line_of_a_json_log_is_json(pets, tmp_path, policy, status):
    path = pipeline(tmp_path, save_all(pets, dict.fromkeys(HOSTILE, b"none")))
    arguments = "run", path, "--json-logs", "--on-error", policy
    lines = [json.loads(line) for line in feedmill(*arguments, status=status).stderr.split("\n")[:-1]]
    assert all(line.keys() >= {"timestamp", "level", "message"} for line in lines)
    if status:
        assert lines[-1]["level"] == "ERROR"
        silent = feedmill(*arguments, status=status, env={"FEEDMILL_LOG": "off"})
        assert json.loads(silent.stderr)["message"] == lines[-1]["message"]
    else:
        warnings = [line["message"] for line in lines if line["level"] == "WARN"]
        assert len(warnings) == len(HOSTILE)
        assert any('quote".png' in warning for warning in warnings)


def test_a_flood_of_failures_is_counted_and_not_logged_one_by_one(pets, tmp_path):
    save_all(pets, {f"bad/{number}.png": b"none" for number in range(100)})
    path = pipeline(tmp_path, pets, batch_size=110, epochs=50, on_error="skip")
    result = feedmill("run", path, "--json", "--json-logs")
    messages = [json.loads(line)["message"] for line in result.stderr.splitlines()]
    named = sum("bad/" in message for message in messages)
    counts = [int(found[1]) for message in messages if (found := re.match(r"(\d+) more samples", message))]
    printed = json.loads(result.stdout)
    assert named + sum(counts) == printed["failed"] == 5000
    assert 20 <= named <= 20 * (printed["seconds"] + 2)


@pytest.mark.parametrize(("policy", "status"), [("skip", 0), ("replace", 0), ("fail", 1)])
def test_each_bad_sample_is_one_dead_letter_over_all_epochs_and_runs(pets, tmp_path, policy, status):
    bad = {str(tmp_path / "absolute.png"): b"one", "../beside.png": b"two", "missing.png": None}
    save_all(pets, {key: data for key, data in bad.items() if data})
    (pets / "list.txt").write_text("".join(f"{key} 0\n" for key in ["cat/0.png", *bad]))
    settings = {"batch_size": 4, "epochs": 3, "on_error": policy, "dead_letter": "letters"}
    path = pipeline(tmp_path, pets / "list.txt", source={"kind": "list"}, **settings)
    before, letters = set(tmp_path.rglob("*")), tmp_path / "letters"
    for _ in range(2):
        feedmill("run", path, status=status)
    assert set(tmp_path.rglob("*")) - before == {letters, *letters.iterdir()}
    notes = [json.loads(note.read_text()) for note in letters.glob("*.json")]
    assert {note["key"]: note["file"] and (letters / note["file"]).read_bytes() for note in notes} == bad
    assert len(list(letters.iterdir())) == 5
    assert all(note["error"] and note["time"] for note in notes)
