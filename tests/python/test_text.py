"""What Python shows of users' names and secrets."""

import functools
import http.server
import logging
import threading
import types

import pytest

import feedmill
from feedmill import Dataset
from plain import captioned_shards, start

SECRET = "hunter2"


@pytest.mark.parametrize("name", ["a\nERROR forged", "\x1b[2J\x1b]0;title\x07", "a\rb\x9b\u2028c"])
def test_a_key_can_neither_forge_a_log_line_nor_steer_a_terminal(caplog, name):
    with start(source=Dataset([b"no picture"], keys=[name]), on_error="skip") as pipeline:
        assert [failure.key for failure in next(pipeline).failures] == [name]
    assert any("cannot use" in line for line in caplog.messages)
    assert all(line.isprintable() for line in caplog.messages), caplog.messages


@pytest.mark.parametrize(
    "value",
    [SECRET.encode(), {SECRET}, types.SimpleNamespace(password=SECRET)],
    ids=lambda value: type(value).__name__,
)
def test_a_value_that_a_pipeline_cannot_hold_is_not_shown(value):
    with pytest.raises(feedmill.SpecError, match=type(value).__name__) as refusal:
        start(source={"kind": "nats", "token": value})
    assert SECRET not in str(refusal.value)


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *parts):
        pass


def test_no_repr_shows_a_secret(tmp_path, caplog):
    captioned_shards(tmp_path, 3)
    handler = functools.partial(QuietHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, caplog.at_level(logging.INFO):
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        source = {"kind": "tar", "path": f"http://127.0.0.1:{server.server_port}/0.tar?signature={SECRET}"}
        with start(source=source) as pipeline:
            [batch] = pipeline
            shown = [pipeline, vars(pipeline), pipeline.summary, batch, pipeline.state_dict()]
        server.shutdown()
    assert SECRET not in repr(shown) + caplog.text
