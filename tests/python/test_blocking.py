"""A blocking send or request that only its own thread could unblock, and one that has a slow consumer."""

import threading

import pytest

import feedmill
from driver import WATCHDOG_SECONDS
from feedmill import _consumers
from plain import numbered, start

[(IMAGE, _)] = numbered(1, (64, 64))
PUSH = {"source": {"kind": "push"}, "batch_size": 2, "prefetch": 2, "max_wait": "1ms"}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(_consumers, "LOOKS_IF_ALONE", 2)
    monkeypatch.setattr(_consumers, "LOOKS_AMONG_THREADS", 2)


def test_sending_before_reading_is_an_error_that_loses_nothing(script):
    code = """
        import feedmill, numpy as np
        from tqdm import tqdm
        image = np.zeros((64, 64, 3), np.uint8)

        def refuses(call):
            try:
                call(image)
            except feedmill.UsageError as error:
                return "`try_send`" in str(error)

        for source in [{"kind": "push"}, {"kind": "push", "queue": 999, "queue_bytes": "64KiB"}]:
            with feedmill.Pipeline(source=source, batch_size=2, prefetch=9, device="cpu") as pipeline:
                with pipeline.sender() as sender:
                    sent = next(count for count in tqdm(range(999)) if refuses(sender.send))
                    if "queue" not in source:
                        print(refuses(sender.request))
                print(sum(map(len, pipeline)) == sent > 0)
    """
    assert script(code).split() == ["True"] * 3


@pytest.mark.usefixtures("impatient")
def test_a_thread_that_was_there_before_and_never_reads_is_no_consumer():
    done = threading.Event()
    threading.Thread(target=done.wait, args=[WATCHDOG_SECONDS]).start()
    with start(**PUSH) as pipeline, pytest.raises(feedmill.UsageError, match="wait for ever"):
        list(map(pipeline.sender().send, [IMAGE] * 99))
    done.set()


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("consumer", ["begins later", "made the pipeline", "has read before"])
def test_a_slow_consumer_on_another_thread_is_waited_for(monkeypatch, consumer):
    looks, check = threading.Semaphore(0), _consumers.DeadlockCheck.__call__
    monkeypatch.setattr(_consumers.DeadlockCheck, "__call__", lambda self: [check(self), looks.release()])
    started, has_read, keys = threading.Event(), threading.Event(), []

    def send():
        with pipeline.sender() as sender:
            for number in range(30):
                sender.send(IMAGE, key=str(number))
                if consumer == "has read before":
                    assert has_read.wait(WATCHDOG_SECONDS)

    def consume():
        assert started.wait(WATCHDOG_SECONDS)
        if consumer == "has read before":
            keys.extend(next(pipeline).keys)
            has_read.set()
        # Far longer than a sender with no consumer would wait.
        assert all(looks.acquire(timeout=WATCHDOG_SECONDS) for _ in range(10))
        keys.extend(key for batch in pipeline for key in batch.keys)

    here, there = (consume, send) if consumer == "made the pipeline" else (send, consume)
    other = threading.Thread(target=there, daemon=True)
    if consumer == "has read before":
        other.start()
    with start(**PUSH) as pipeline:
        if consumer != "has read before":
            other.start()
        started.set()
        here()
        other.join(WATCHDOG_SECONDS)
    assert keys == [str(number) for number in range(30)]


@pytest.mark.usefixtures("impatient")
def test_a_request_that_waits_for_its_batch_to_fill_is_no_deadlock():
    with start(**PUSH | {"max_wait": "500ms"}) as pipeline, pipeline.sender() as sender:
        sender.send(IMAGE)
        sender.send(IMAGE)
        assert sender.request(IMAGE, key="mine").keys == ["mine"]
