"""Shows whether a program opens a file that it has no business with."""

import os
import threading


class Tripwire:
    """A named pipe, within a `with` block. Whoever reads it is noticed, and finds it empty."""

    def __init__(self, path):
        self.path, self.was_opened, self._closing = path, False, threading.Event()
        self._watcher = threading.Thread(target=self._watch)

    def __enter__(self):
        os.mkfifo(self.path)
        self._watcher.start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._watcher.join()

    def _watch(self):
        while not self._closing.wait(0.005):
            try:
                # This fails unless a reader is waiting.
                writer = os.open(self.path, os.O_WRONLY | os.O_NONBLOCK)
            except OSError:
                continue
            self.was_opened = True
            os.close(writer)


def playlist(target):
    """An HLS playlist of one segment."""
    return f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:2.4,\n{target}\n#EXT-X-ENDLIST\n"


def script(target):
    """A script for FFmpeg's concat format."""
    return f"ffconcat version 1.0\nfile '{target}'\n"
