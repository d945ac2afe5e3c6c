"""H.264 with a packet for each field, as AVCHD cameras and broadcasts have it."""

import numpy as np

from driver import failures, feedmill, rows, run
from encoding import call
from videos import decode, video_pipeline

FRAMES, GROUP = 24, 8
RAW_MACROBLOCK = 25


def golomb(*numbers):
    return "".join(f"{number + 1:b}".zfill(2 * (number + 1).bit_length() - 1) for number in numbers)


def unit(header, bits):
    bits += "1"
    bits += "0" * (-len(bits) % 8)
    return bytes([0, 0, 0, 1, header]) + int(bits, 2).to_bytes(len(bits) // 8)


def field(frame, is_bottom):
    """Two macroblocks of one grey level, stored as they are."""
    place, is_key = frame % GROUP, frame % GROUP == 0 and not is_bottom
    bits = golomb(0, 7, 0) + f"{place:04b}1{is_bottom}" + golomb(frame // GROUP) * is_key
    bits += f"{2 * place + is_bottom:08b}" + "0" * (1 + is_key) + golomb(0)
    for _ in range(2):
        bits += golomb(RAW_MACROBLOCK)
        bits += "0" * (-len(bits) % 8) + f"{30 + 4 * frame + 90 * is_bottom:08b}" * 256 + "10000000" * 128
    sequence = unit(0x67, f"{77:08b}{0:08b}{30:08b}" + golomb(0, 0, 0, 4, 2) + "0" + golomb(1, 0) + "00100")
    picture = unit(0x68, golomb(0, 0) + "00" + golomb(0, 0, 0) + "000" + golomb(0, 0, 0) + "000")
    return unit(0x09, "111") + (sequence + picture) * is_key + unit(0x65 if is_key else 0x61, bits)


def test_clips_of_a_video_that_is_coded_in_fields_come_in_any_order(tmp_path):
    raw, video = tmp_path / "fields.h264", tmp_path / "fields.ts"
    raw.write_bytes(b"".join(field(frame, is_bottom) for frame in range(FRAMES) for is_bottom in (0, 1)))
    call("ffmpeg", "-i", raw, "-c", "copy", video)
    expected = decode(video).pictures
    assert len(expected) == FRAMES
    path = video_pipeline(tmp_path, video, {"sequence_length": 2, "shuffle": True}, on_error="skip")
    assert "cut short" not in feedmill("check", path).stderr
    batches = run(path)
    assert (len(rows(batches)), failures(batches)) == (FRAMES // 2, {})
    for _, row in rows(batches):
        assert np.abs(row["image"].astype(int) - expected[row["frame"]]).max() <= 1
