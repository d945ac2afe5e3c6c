"""Writes ICC profiles."""

import itertools
import struct

import numpy as np

D50 = (0.9642, 1.0, 0.8249)
# The XYZ of red, green and blue, adapted to D50.
SRGB = [(0.43607, 0.22249, 0.01392), (0.38515, 0.71687, 0.09708), (0.14307, 0.06061, 0.71410)]
DISPLAY_P3 = [(0.51512, 0.24120, -0.00105), (0.29198, 0.69225, 0.04189), (0.15710, 0.06657, 0.78407)]
ADOBE_RGB = [(0.60974, 0.31111, 0.01947), (0.20528, 0.62567, 0.06087), (0.14919, 0.06322, 0.74457)]
BT2020 = [(0.67348, 0.27904, -0.00193), (0.16566, 0.67534, 0.02998), (0.12505, 0.04561, 0.79684)]


def fixed(*numbers):
    return b"".join(struct.pack(">i", round(number * 65536)) for number in numbers)


def xyz(colour):
    return b"XYZ \0\0\0\0" + fixed(*colour)


def gamma(power):
    return b"curv\0\0\0\0" + struct.pack(">IHH", 1, round(power * 256), 0)


def words(numbers):
    """Numbers from 0 to 1 in 16 bits."""
    return np.round(np.clip(numbers, 0, 1) * 65535).astype(">u2").tobytes()


def srgb_light(levels):
    return np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)


SRGB_CURVE = b"curv\0\0\0\0" + struct.pack(">I", 1024) + words(srgb_light(np.linspace(0, 1, 1024)))


def profile(space, tags, kind=b"mntr", connection=b"XYZ ", version=2):
    tags = {b"wtpt": xyz(D50)} | tags
    table, offset = b"", 132 + 12 * len(tags)
    for name, contents in tags.items():
        table += name + struct.pack(">II", offset, len(contents))
        offset += len(contents)
    header = struct.pack(">I4xB3x", offset, version) + kind + space + connection
    header += struct.pack(">6H", 2020, 1, 1, 0, 0, 0) + b"acsp" + bytes(28) + fixed(*D50) + bytes(48)
    return header + struct.pack(">I", len(tags)) + table + b"".join(tags.values())


def rgb(primaries, curve=SRGB_CURVE):
    tags = {}
    for letter, primary in zip((b"r", b"g", b"b"), primaries, strict=True):
        tags |= {letter + b"XYZ": xyz(primary), letter + b"TRC": curve}
    return profile(b"RGB ", tags)


def grey(curve):
    return profile(b"GRAY", {b"kTRC": curve})


def cmyk(points=9, version=2):
    """A press whose inks are impure, and whose black is not quite black."""
    inks = np.array(list(itertools.product(np.linspace(0, 1, points), repeat=4)))
    absorbed = np.array([[0.8, 0.3, 0.1], [0.15, 0.8, 0.35], [0.02, 0.1, 0.8], [0.85, 0.85, 0.85]])
    light = 0.02 + 0.98 * np.prod(1 - inks[:, :, None] * absorbed, axis=1)
    x, y, z = np.cbrt(light @ np.array(SRGB) / D50).T
    lab = np.stack([(116 * y - 16) * 2.55, 500 * (x - y) + 128, 200 * (y - z) + 128], axis=1) * 256 / 65535
    table = b"mft2\0\0\0\0" + bytes([4, 3, points, 0]) + fixed(*np.eye(3).flat) + struct.pack(">HH", 2, 2)
    table += words([0, 1] * 4) + words(lab) + words([0, 1] * 3)
    table += bytes(-len(table) % 4)
    return profile(b"CMYK", {b"A2B0": table}, b"prtr", b"Lab ", version)
