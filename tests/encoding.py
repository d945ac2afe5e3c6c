"""Runs FFmpeg's programs, and makes videos of numbered frames with them."""

import shutil
import subprocess

from driver import WATCHDOG_SECONDS
from films import numbered
from servers import require

RATE = 25
H264 = "-c:v libx264 -crf 18 -pix_fmt yuv420p"


def require_ffmpeg():
    require(shutil.which("ffmpeg"), "ffmpeg")


def call(program, *arguments, input=b"", check=True):
    require_ffmpeg()
    command = [program, "-v", "error", *map(str, arguments)]
    result = subprocess.run(command, input=input, capture_output=True, timeout=WATCHDOG_SECONDS, check=False)
    assert result.returncode == 0 or not check, f"{command}\n{result.stderr.decode()}"
    return result


def make_video(path, options=H264, count=60, size=(64, 96), first=0):
    """Encodes `count` frames that show the numbers from `first` on. `options` are FFmpeg's for the output."""
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = b"".join(numbered(first + number, *size).tobytes() for number in range(count))
    raw = f"-f rawvideo -pix_fmt rgb24 -s {size[1]}x{size[0]} -r {RATE} -i - -threads 1"
    call("ffmpeg", *raw.split(), *options.split(), "-y", path, input=frames)
    return path
