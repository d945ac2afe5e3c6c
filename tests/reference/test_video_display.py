"""Video comes as a player shows it: with square pixels, at one size, and HDR at a standard range."""

import numpy as np
import pytest

from compare import assert_close
from driver import rows, run_everywhere
from encoding import H264, call, make_video
from films import numbered, shown
from videos import SMOOTH_CHROMA, VP9, X264, X265, colour_error, decode, tagged, turn, video_pipeline

TRANSFERS = ["smpte2084", "arib-std-b67"]


def frames(scratch, path, **source):
    batches = run_everywhere(video_pipeline(scratch, path, source | {"sequence_length": 3}))
    clips = sorted((row["frame"].tolist(), row["image"]) for _, row in rows(batches))
    return np.concatenate([pictures for _, pictures in clips])


def filtered(path, filters, size):
    """FFmpeg's frames in RGB after these filters."""
    output = f"-vf {filters} -sws_flags bicubic+{SMOOTH_CHROMA} -pix_fmt rgb24 -f rawvideo -"
    return np.frombuffer(call("ffmpeg", "-i", path, *output.split()).stdout, np.uint8).reshape(-1, *size, 3)


@pytest.mark.parametrize(
    ("name", "options", "width"),
    [
        ("wide.mp4", f"{X264} -vf setsar=4/3", 128),
        ("wide.ts", f"{X264} -vf setsar=2", 192),
        ("narrow.mkv", f"{X264} -vf setsar=10/11", 87),
        ("deep.mp4", f"{X265} -pix_fmt yuv420p10le -vf setsar=3/2", 144),
        ("container.webm", f"{VP9} -aspect 2:1", 128),
        ("rgb.mov", "-c:v png -vf setsar=3/2", 144),
    ],
)
def test_pixels_that_are_not_square_are_scaled_to_the_width_that_is_shown(tmp_path, name, options, width):
    path = make_video(tmp_path / name, options, 3)
    assert colour_error(frames(tmp_path, path), filtered(path, f"scale={width}:64", (64, width))).max() < 2
    assert colour_error(frames(tmp_path, path, pixel_aspect="keep"), decode(path).pictures).max() < 2


def test_pixels_are_made_square_before_the_turn(tmp_path):
    path = make_video(tmp_path / "a.mp4", f"{H264} -vf setsar=2", 3)
    expected = np.rot90(filtered(path, "scale=192:64", (64, 192)), -1, axes=(1, 2))
    assert colour_error(frames(tmp_path, turn(path, 90)), expected).max() < 2


@pytest.mark.parametrize("options", ["", "-vf setsar=1"])
def test_the_padding_of_h264_does_not_stretch_an_mxf_file(tmp_path, options):
    path = make_video(tmp_path / "a.mxf", f"{H264} {options}", 3, size=(360, 640))
    assert colour_error(frames(tmp_path, path), decode(path).pictures).max() < 2


def test_pixels_that_are_all_but_square_are_left_alone(tmp_path):
    path = make_video(tmp_path / "a.mp4", f"{H264} -vf setsar=sar=129/128:max=200", 3)
    assert frames(tmp_path, path).shape == (3, 64, 96, 3)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("size", "options"),
    [
        ((32, 48), ""),
        ((96, 128), ""),
        ((64, 96), "-pix_fmt yuv444p10le"),
        ((64, 96), tagged("bt709", "bt709", "pc")),
        ((128, 192), tagged("bt709", "bt709", "tv")),
    ],
    ids=["smaller", "larger", "deeper", "other colours", "larger in other colours"],
)
def test_a_video_that_changes_keeps_its_first_size(tmp_path, size, options, shuffle):
    parts = [
        make_video(tmp_path / "first.h264", X264, 14),
        make_video(tmp_path / "second.h264", f"{X264} {options}", 13, size, first=14),
    ]
    (tmp_path / "both.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    found = frames(tmp_path, tmp_path / "both.h264", shuffle=shuffle)
    assert shown(found) == list(range(27))
    expected = np.concatenate([filtered(part, "scale=96:64", (64, 96)) for part in parts])
    assert colour_error(found, expected).max() < 2


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize(
    "parts",
    [
        [f"{X264}:open-gop=1", f"{X264}:open-gop=1:chroma-qp-offset=6"],
        [f"{X264}:open-gop=1", f"{X264}:open-gop=1 -crf 30 -s 48x32"],
        [X264, f"{X264} {tagged('bt709', 'bt709', 'pc')}", X264],
    ],
    ids=["other settings", "another size", "colours for a while"],
)
def test_joined_files_give_each_ones_pixels_in_any_order(tmp_path, parts, suffix):
    files = [
        make_video(tmp_path / f"{at}.mp4", options, 30, first=30 * at) for at, options in enumerate(parts)
    ]
    (tmp_path / "parts.txt").write_text("".join(f"file {file.name}\n" for file in files))
    call("ffmpeg", "-f", "concat", "-i", tmp_path / "parts.txt", "-c", "copy", tmp_path / f"joined.{suffix}")
    in_order = frames(tmp_path, tmp_path / f"joined.{suffix}")
    expected = np.concatenate([filtered(file, "scale=96:64", (64, 96)) for file in files])
    assert colour_error(in_order, expected).max() < 2
    assert np.array_equal(frames(tmp_path, tmp_path / f"joined.{suffix}", shuffle=True), in_order)


def test_hdr_that_only_the_container_states_is_mapped(tmp_path):
    white = save_hdr(tmp_path / "a.mkv", np.ones((16, 16, 3)), "smpte2084", format="yuv422p10le")
    untagged = "setparams=color_trc=unknown:color_primaries=unknown:colorspace=unknown"
    tags = "-color_trc smpte2084 -color_primaries bt2020 -colorspace bt2020nc"
    call("ffmpeg", "-i", white, *f"-vf {untagged} -c:v prores {tags}".split(), tmp_path / "a.mov")
    assert abs(frames(tmp_path, tmp_path / "a.mov").astype(int) - 244).max() <= 1


def save_hdr(path, light, transfer, primaries="bt2020", format="yuv444p12le"):
    """Has zimg code three frames of linear light in BT.709's primaries, in which 1 is 203 nits."""
    height, width, _ = light.shape
    raw = f"-f rawvideo -pix_fmt gbrpf32le -s {width}x{height} -i -"
    planes = np.moveaxis(light[..., [1, 2, 0]], 2, 0).astype(np.float32)
    source = "tin=linear:pin=bt709"
    # zimg's HLG has a gamma for each colour, where BT.2100 has one for the luminance: make it here.
    if transfer == "arib-std-b67":
        display = planes * 203 / 1000
        scene = display * np.tensordot([0.7152, 0.0722, 0.2126], display, 1).clip(1e-9) ** (-0.2 / 1.2)
        gamut = f"{raw} -vf zscale={source}:t=linear:p={primaries} -f rawvideo -"
        scene = call("ffmpeg", *gamut.split(), input=scene.astype(np.float32).tobytes()).stdout
        scene = np.frombuffer(scene, np.float32).clip(0)
        high = 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-9)) + 0.55991073
        planes = np.where(scene <= 1 / 12, np.sqrt(3 * scene), high).astype(np.float32)
        source = f"tin={transfer}:pin={primaries}"
    zscale = f"zscale={source}:t={transfer}:p={primaries}:m=bt2020nc:r=tv:npl=203:agamma=0"
    call("ffmpeg", *f"{raw} -vf {zscale},format={format} -c:v ffv1".split(), path, input=planes.tobytes() * 3)
    return path


@pytest.mark.parametrize("primaries", ["bt2020", "smpte432", "bt709"])
@pytest.mark.parametrize("transfer", TRANSFERS)
def test_hdr_gives_back_the_picture_that_it_was_made_from(tmp_path, transfer, primaries):
    picture = numbered(5)[16:].clip(40, 230)
    path = save_hdr(tmp_path / "a.mkv", (picture / 255) ** 2.4, transfer, primaries)
    assert_close([(transfer, frames(tmp_path, path)[0], picture)], 2)
    assert colour_error(frames(tmp_path, path, hdr="keep"), decode(path).pictures).max() < 2


@pytest.mark.parametrize("transfer", TRANSFERS)
def test_highlights_are_compressed_and_keep_their_hue(tmp_path, transfer):
    nits = np.array([0, 1, 100, 160, 203, 300, 400, 900])
    light = np.array([[1, 1, 1], [1, 0.3, 0.1]])[:, None] * nits[:, None] / 203
    path = save_hdr(tmp_path / "a.mkv", light.repeat(8, 0).repeat(8, 1), transfer, format="yuv420p10le")
    grey, orange = frames(tmp_path, path)[0, 4::8, 4::8].astype(float)
    np.testing.assert_allclose(grey[:4].T, [255 * (nits[:4] / 203) ** (1 / 2.4)] * 3, atol=1)
    assert grey[4].min() >= 240
    assert (np.diff(grey[:, 0]) > 0).all()
    np.testing.assert_allclose((orange[2:] / orange[2:, :1]) ** 2.4, [[1, 0.3, 0.1]] * 6, atol=0.01)
