"""A pipeline that is closed leaves its server alone."""

import contextlib
from pathlib import Path

import pytest

from pictures import noise, save_all
from plain import start
from remote import save_shards
from servers import Http, Mishap, wait_until


def reading_threads():
    """The ids of the threads that wait for a server's answer."""
    found = set()
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):
            if (task / "comm").read_text().startswith(("feedmill-io", "feedmill-shard")):
                found.add(task.name)
    return found


@pytest.mark.parametrize("headers", [{}, {"Retry-After": 3000}], ids=["an outage", "a long wait"])
@pytest.mark.parametrize("kind", ["tar", "folder"])
def test_closing_ends_the_requests_that_wait_for_another_try(tmp_path, kind, headers):
    save_shards(tmp_path / "tar", shards=2, samples=2)
    save_all(tmp_path / "folder", {"a.png": noise(8, 8), "b.png": noise(8, 8)})

    def refuse(request):
        return Mishap(status=503, headers=headers) if request.method == "GET" else None

    with Http(tmp_path, refuse) as server:
        source = {"kind": kind, "path": f"{server.url}/{kind}", "remote": {"retry_for": "1h"}}
        others = reading_threads()
        with start(source=source):
            wait_until(lambda: any(request.method == "GET" for request in server.requests), "a request")
            own = reading_threads() - others
        assert own
        wait_until(lambda: not own & reading_threads(), "the end of the requests")
