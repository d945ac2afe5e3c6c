"""The GIL, Ctrl-C, asyncio, forks and the interpreter's exit."""

import asyncio
import threading

import numpy as np
import pytest

import driver
import feedmill
from plain import KEYS, contents, numbered, start

PUSH = {"source": {"kind": "push"}, "max_wait": "1ms"}


def test_other_threads_run_during_a_wait_and_can_end_it():
    pipeline, batches = start(**PUSH), []
    sender = pipeline.sender()
    consumer = threading.Thread(target=lambda: batches.extend(pipeline))
    consumer.start()
    sender.send(numbered(1)[0][0], key="one")
    while not batches:
        consumer.join(0.001)
    pipeline.close()
    consumer.join(driver.WATCHDOG_SECONDS)
    assert (consumer.is_alive(), [batch.keys for batch in batches]) == (False, [["one"]])


def test_ctrl_c_ends_a_wait_and_leaves_the_pipeline_running(script):
    code = """
        import os, signal, threading
        import feedmill, numpy as np
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with feedmill.Pipeline(source={"kind": "push"}, batch_size=1, device="opencl:0") as pipeline:
            sender = pipeline.sender()
            try:
                threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
                next(pipeline)
            except KeyboardInterrupt:
                sender.send(np.zeros((2, 2), np.uint8), key="after")
                print(*next(pipeline).keys)
    """
    assert script(code) == "after\n"


def test_a_signal_that_arrives_with_a_batch_does_not_lose_it(script):
    code = """
        import os, signal, threading
        import feedmill, numpy as np
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def interrupt_and_send():
            os.kill(os.getpid(), signal.SIGINT)
            sender.send(np.zeros((2, 2), np.uint8))

        with feedmill.Pipeline(source={"kind": "push"}, batch_size=1, device="cpu") as pipeline:
            sender = pipeline.sender()
            for _ in range(10):
                try:
                    threading.Timer(0.01, interrupt_and_send).start()
                    next(pipeline)
                except KeyboardInterrupt:
                    print(pipeline.position.batch, end=" ")
                    next(pipeline)
    """
    assert script(code).split() == list("0123456789")


def test_async_for_gives_the_same_batches(pets):
    async def take():
        async with start(input=pets, epochs=3) as pipeline:
            return contents([batch async for batch in pipeline])

    assert asyncio.run(take()) == contents(start(input=pets, epochs=3))


def test_tasks_share_a_stream_and_a_cancelled_wait_loses_nothing(pets):
    async def take(pipeline):
        return [key async for batch in pipeline for key in batch.keys]

    async def main():
        async with start(**PUSH) as pipeline:
            with pipeline.sender() as sender:
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(anext(pipeline), 0.01)
                takers = asyncio.gather(take(pipeline), take(pipeline))
                for key in KEYS:
                    await sender.send_async(pets / key, key=key)
                    await asyncio.sleep(0.002)
            return await asyncio.wait_for(takers, driver.WATCHDOG_SECONDS)

    first, second = asyncio.run(main())
    assert sorted(first + second) == KEYS


def test_each_of_many_requests_gets_its_own_row_or_error():
    async def main():
        async with start(**PUSH, batch_size=8) as pipeline:
            sender, images = pipeline.sender(), [b"no picture"] + [image for image, _ in numbered(250)]
            replies = asyncio.gather(*map(sender.request_async, images), return_exceptions=True)
            return await asyncio.wait_for(replies, driver.WATCHDOG_SECONDS)

    error, *rows = asyncio.run(main())
    assert isinstance(error, feedmill.SampleError)
    assert [np.unique(row["image"]).tolist() for row in rows] == [[number] for number in range(250)]


def test_use_after_a_fork_is_an_error_and_harms_no_one(pets, script):
    code = """
        import os, sys
        import feedmill
        settings = {"input": sys.argv[1], "batch_size": 2, "device": "opencl:0"}

        def in_child(*calls):
            if os.fork() == 0:
                for call in calls:
                    try:
                        print(len(call()), flush=True)
                    except feedmill.UsageError as error:
                        print("refused" if "`spawn`" in str(error) else error, flush=True)
                sys.exit()
            assert os.wait()[1] == 0

        in_child(lambda: feedmill.Pipeline(**settings))
        pipeline = feedmill.Pipeline(**settings)
        batch = next(pipeline)
        array = batch["image"].numpy()
        in_child(lambda: next(pipeline), pipeline.close, lambda: batch["image"])
        in_child(lambda: feedmill.Pipeline(**settings))
        print(len(list(pipeline)))
    """
    assert script(code, pets).split() == ["5", *["refused"] * 4, "4"]


def test_the_interpreter_exits_beside_running_pipelines_and_a_stuck_read(pets, script):
    code = """
        import sys, threading
        import feedmill

        class Stuck:
            def __len__(self):
                return 9
            def __getitem__(self, index):
                # The first item is also read by the thread that starts the pipeline.
                if threading.current_thread() is threading.main_thread():
                    return b""
                reading.set()
                threading.Event().wait()

        reading = threading.Event()
        stuck = feedmill.Pipeline(source=Stuck(), batch_size=2, device="cpu")
        endless = {"batch_size": 2, "epochs": "forever", "prefetch": 500, "device": "opencl:0"}
        busy = feedmill.Pipeline(source=[sys.argv[1] + "/cat/0.png"] * 4, **endless)
        array = next(feedmill.Pipeline(input=sys.argv[1], **endless))["image"].numpy()
        print(reading.wait())
    """
    assert script(code, pets) == "True\n"


@pytest.mark.parametrize(
    "work", ["time.sleep(0.01)", "while True: time.sleep(0.001)"], ids=["brief", "endless"]
)
def test_the_interpreter_exits_while_items_are_being_read(script, work):
    code = f"""
        import time
        import feedmill, numpy as np

        class Slow:
            def __len__(self):
                return 999
            def __getitem__(self, index):
                if index > 1:
                    {work}
                return np.zeros((2, 2), np.uint8)

        with feedmill.Pipeline(Slow(), batch_size=2, device="cpu") as pipeline:
            print(*next(pipeline).keys)
    """
    assert script(code) == "0 1\n"
