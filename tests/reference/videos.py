"""Videos of many kinds, and FFmpeg's sequential decode, which is the reference for all of them."""

import functools
import json
import struct
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from driver import pipeline
from encoding import H264, RATE, call, make_video
from films import at_rate, cut

SMOOTH_CHROMA = "accurate_rnd+full_chroma_int"
NEAREST_CHROMA = f"neighbor+{SMOOTH_CHROMA}"

# Fixed patterns, since an encoder that chooses finds no use for B-frames in such simple pictures.
X264 = f"{H264} -x264-params keyint=12:scenecut=0:bframes=3:b-adapt=0:b-pyramid=normal"
X265 = "-c:v libx265 -crf 18 -pix_fmt yuv420p -x265-params log-level=none:keyint=12:scenecut=0:b-adapt=0"
VP9 = "-c:v libvpx-vp9 -crf 20 -b:v 0 -g 20 -cpu-used 4 -pix_fmt yuv420p"
AV1 = "-c:v libaom-av1 -crf 20 -g 20 -cpu-used 8 -pix_fmt yuv420p"
MJPEG = "-c:v mjpeg -q:v 3 -pix_fmt yuvj420p"
MPEG4 = "-c:v mpeg4 -q:v 3 -g 12 -bf 2"
FFV1 = "-c:v ffv1 -pix_fmt"
GAPS = "-vf setpts=(N+3*floor(N/7)+10*floor(N/31))/25/TB -vsync passthrough"

# Each has 60 frames of one size.
CODINGS = {
    **{f"h264.{suffix}": X264 for suffix in ("mp4", "mkv", "mov", "avi", "ts", "flv", "h264")},
    **{f"h264-open-gop.{suffix}": f"{X264}:open-gop=1" for suffix in ("mp4", "mkv", "ts")},
    "h264-one-keyframe.mp4": f"{X264}:keyint=infinite",
    "h264-intra-refresh.mp4": f"{H264} -x264-params keyint=12:intra-refresh=1:bframes=0:ref=1",
    "h264-intra-refresh.ts": f"{H264} -x264-params keyint=12:intra-refresh=1:bframes=0",
    "h264-intra-refresh-reordered.mp4": f"{H264} -x264-params keyint=12:intra-refresh=1",
    "h264-open-gop-flat.mp4": f"{H264} -x264-params open-gop=1:keyint=12:bframes=5:b-adapt=0:b-pyramid=none",
    "h264-long-runs.mp4": f"{H264} -x264-params keyint=25:bframes=5:b-adapt=0",
    "h264-fragments.mp4": f"{X264} -movflags frag_keyframe+empty_moov",
    "h264-negative-offsets.mp4": f"{X264} -movflags negative_cts_offsets",
    "h264-no-index.mkv": f"{X264} -live 1",
    "h264-with-sound.mp4": f"-f lavfi -i sine=d=3 -map 1 -map 0 {X264}",
    **{f"variable-rate.{suffix}": f"{X264} {GAPS}" for suffix in ("mp4", "mkv")},
    **{f"late-start.{suffix}": f"{X264} -output_ts_offset 7.4" for suffix in ("mp4", "mkv", "ts")},
    "hevc.mp4": f"{X265}:open-gop=0",
    **{f"hevc-open-gop.{suffix}": f"{X265}:open-gop=1" for suffix in ("mp4", "mkv", "ts")},
    "vp9.webm": VP9,
    "vp9.mp4": VP9,
    "av1.mp4": AV1,
    "av1.webm": AV1,
    "mjpeg.avi": MJPEG,
    "mjpeg.mov": MJPEG,
    "mpeg4.avi": MPEG4,
    "mpeg4.mp4": MPEG4,
}
# Cut without encoding, so that an edit list hides the frames from the keyframe up to this one.
EDITED, FIRST_KEPT = "edit-list.mp4", 17
# These store no presentation times.
UNTIMED = {"h264.avi", "h264.h264", "mpeg4.avi"}


def tagged(matrix, tag, range):
    return f"-vf scale=out_color_matrix={matrix}:out_range={range} -colorspace {tag} -color_range {range}"


MATRICES = {"bt601": "smpte170m", "bt709": "bt709", "bt2020": "bt2020nc"}
# FFmpeg stretches the chroma of an odd size by up to a pixel. In a tiny picture that alone makes two levels.
EVEN, ODD = (64, 96), (135, 225)
# Options and size.
FORMATS = {
    **{
        f"{matrix}-{range}-{format}.mp4": (f"{H264} {tagged(matrix, tag, range)} -pix_fmt {format}", EVEN)
        for matrix, tag in MATRICES.items()
        for range in ("tv", "pc")
        for format in ("yuv420p", "yuv420p10le")
    },
    **{
        f"h264-{format}.mkv": (f"{H264} -pix_fmt {format}", EVEN)
        for format in ("yuv422p", "yuv444p", "yuv422p10le", "yuv444p10le", "gray")
    },
    **{
        f"odd-{format}.mkv": (f"{FFV1} {format}", ODD)
        for format in ("yuv420p", "yuv422p", "yuv420p10le", "yuv440p", "yuva420p", "gray", "gray10le", "bgr0")
    },
    **{f"mjpeg-{layout}.avi": (f"{MJPEG} -pix_fmt yuvj{layout}p", ODD) for layout in (420, 422, 444)},
    "h264-rgb.mp4": ("-c:v libx264rgb -crf 18", EVEN),
    "h264-cropped.mp4": (H264, (50, 70)),
    "h264-large-untagged.mp4": (f"{H264} -preset ultrafast -frames:v 2", (720, 1280)),
    "hevc-10-bit.mp4": (f"{X265} -pix_fmt yuv420p10le", EVEN),
    "hevc-12-bit.mp4": (f"{X265} -pix_fmt yuv420p12le", EVEN),
    "vp9-odd.webm": (VP9, ODD),
    "vp9-full-range.webm": (f"{VP9} {tagged('bt709', 'bt709', 'pc')}", ODD),
    "av1-odd.mp4": (AV1, ODD),
    "png-rgb.mov": ("-c:v png", ODD),
}


def make_codings(folder):
    for name, options in CODINGS.items():
        make_video(folder / name, options)
    call("ffmpeg", "-ss", FIRST_KEPT / RATE, "-i", folder / "h264.mp4", "-c", "copy", folder / EDITED)
    return folder


def turn(path, degrees):
    """Writes a display matrix into an MP4's track header, which turns the picture clockwise."""
    cos, sin = (round(part(np.radians(degrees))) << 16 for part in (np.cos, np.sin))
    file = bytearray(path.read_bytes())
    struct.pack_into(">9i", file, file.rindex(b"tkhd") + 44, cos, sin, 0, -sin, cos, 0, 0, 0, 1 << 30)
    path.write_bytes(file)
    return path


@dataclass
class Decoded:
    pictures: np.ndarray
    # In seconds. NaN where the container has none.
    times: np.ndarray
    # From the start of the first frame to the end of the last.
    duration: float

    def clips(self, fps=None, **keys):
        """The frame numbers of the clips that a source with these keys gives."""
        count = len(self.pictures)
        if not fps:
            return cut(range(count), **keys)
        if np.isnan(self.times).any():
            return cut(at_rate(np.arange(count) / RATE, count / RATE, fps), last=count - 1, **keys)
        return cut(at_rate(self.times, self.duration, fps), last=count - 1, **keys)


@functools.cache
def decode(path, flags=SMOOTH_CHROMA):
    """Every frame of the largest video track, upright and in RGB."""
    entries = "stream=index,width,time_base:frame=stream_index,pts,duration,pkt_duration"
    probed = json.loads(
        call("ffprobe", "-select_streams", "v", "-show_entries", entries, "-of", "json", path).stdout
    )
    track = max(probed["streams"], key=lambda stream: stream["width"])
    frames = [frame for frame in probed["frames"] if frame["stream_index"] == track["index"]]
    tick = float(Fraction(track["time_base"]))
    times = np.array([frame.get("pts", np.nan) for frame in frames]) * tick
    last = frames[-1].get("duration", frames[-1].get("pkt_duration", np.nan)) * tick

    output = f"-map 0:{track['index']} -vsync passthrough -sws_flags {flags} -pix_fmt rgb24 -c:v ppm"
    files = call("ffmpeg", "-i", path, *output.split(), "-f", "image2pipe", "-").stdout
    width, height = map(int, files[:32].split()[1:3])
    pixels = np.frombuffer(files, np.uint8).reshape(len(frames), -1)[:, -height * width * 3 :]
    return Decoded(pixels.reshape(-1, height, width, 3), times, times[-1] + last - times[0])


def colour_error(pictures, references):
    """For each picture, the mean difference in levels after averaging over blocks of 8 x 8."""
    assert pictures.shape == references.shape
    count, height, width, _ = pictures.shape
    difference = (pictures.astype(np.int16) - references)[:, : height // 8 * 8, : width // 8 * 8]
    rows = difference.reshape(count, height // 8, 8, -1).sum(axis=2, dtype=np.int16)
    return np.abs(rows.reshape(count, -1, 8, 3).sum(axis=2)).mean(axis=(1, 2)) / 64


def video_pipeline(scratch, path, source=None, ops=(), outputs=None, **settings):
    return pipeline(scratch, path, ops, outputs, {"kind": "video"} | (source or {}), **settings)
