"""Writes TIFF, GIF, WebP and PNG files that Pillow reads and cannot write, or that lie about themselves."""

import struct
import zlib

import numpy as np
from PIL import Image

from pictures import encode

WIDTH, HEIGHT, BITS, COMPRESSION, PHOTOMETRIC, FILL_ORDER = 256, 257, 258, 259, 262, 266
SAMPLES, ROWS_PER_STRIP, PLANAR, PREDICTOR, EXTRA_SAMPLES, SAMPLE_FORMAT = 277, 278, 284, 317, 338, 339
STRIP_FIELDS, TILE_FIELDS, TILE_WIDTH, TILE_HEIGHT = (273, 279), (324, 325), 322, 323
UNSPECIFIED, PREMULTIPLIED, STRAIGHT = 0, 1, 2


def raw_tiff(fields, blocks, order="<"):
    """A TIFF of these strips or tiles. Each field is a number or a list."""
    ends = np.cumsum([8, *map(len, blocks)]).tolist()
    offsets, lengths = TILE_FIELDS if TILE_WIDTH in fields else STRIP_FIELDS
    fields = {offsets: ends[:-1], lengths: [len(block) for block in blocks]} | fields
    body, entries = b"".join(blocks), b""
    for tag, value in sorted(fields.items()):
        numbers = np.atleast_1d(value).astype(f"{order}u4").tobytes()
        place = numbers if len(numbers) == 4 else struct.pack(f"{order}I", 8 + len(body))
        body += numbers
        entries += struct.pack(f"{order}HHI", tag, 4, len(numbers) // 4) + place
    header = {"<": b"II", ">": b"MM"}[order] + struct.pack(f"{order}HI", 42, 8 + len(body))
    return header + body + struct.pack(f"{order}H", len(fields)) + entries + bytes(4)


def tiff(array, fields=None, order="<", tile=None, planar=False, deflate=False):
    """A TIFF of an array of height, width and bands, in strips of 5 rows or in square tiles."""
    height, width, bands = array.shape
    own = {WIDTH: width, HEIGHT: height, SAMPLES: bands, BITS: [8 * array.itemsize] * bands}
    own |= {PHOTOMETRIC: 2 if bands >= 3 else 1, PLANAR: 1 + planar}
    own |= {SAMPLE_FORMAT: [1 + "uif".index(array.dtype.kind)] * bands}
    own |= {TILE_WIDTH: tile, TILE_HEIGHT: tile} if tile else {ROWS_PER_STRIP: 5}
    own |= {COMPRESSION: 8, PREDICTOR: 2} if deflate else {COMPRESSION: 1}
    if tile:
        array = np.pad(array, [(0, -height % tile), (0, -width % tile), (0, 0)])

    def stored(block):
        if deflate:
            block = np.diff(block, axis=1, prepend=np.zeros_like(block[:, :1]))
        block = block.astype(array.dtype.newbyteorder(order)).tobytes()
        return zlib.compress(block) if deflate else block

    down, across = tile or 5, tile or width
    blocks = [
        stored(plane[y : y + down, x : x + across])
        for plane in (np.split(array, bands, axis=2) if planar else [array])
        for y in range(0, height, down)
        for x in range(0, width, across)
    ]
    return raw_tiff(own | (fields or {}), blocks, order)


def placed_gif(picture, canvas, corner, size=None, **options):
    """A GIF whose frame lies at `corner` of a `canvas`, and claims `size`. All are across and then down."""
    file = bytearray(encode(picture, "GIF", **options))
    frame = file.index(b",\0\0\0\0" + struct.pack("<HH", *picture.size))
    struct.pack_into("<HH", file, 6, *canvas)
    struct.pack_into("<4H", file, frame + 1, *corner, *(size or picture.size))
    return bytes(file)


def riff_chunk(name, data, claimed=None):
    return name + struct.pack("<I", claimed or len(data)) + data + bytes(len(data) % 2)


def webp(*chunks):
    return riff_chunk(b"RIFF", b"WEBP" + b"".join(chunks))


def webp_canvas(side, flags=0):
    return riff_chunk(b"VP8X", bytes([flags, 0, 0, 0]) + (side - 1).to_bytes(3, "little") * 2)


def lossy_chunk(side):
    """A lossy picture of 8 x 8 that claims `side` each way."""
    chunk = bytearray(encode(Image.new("RGB", (8, 8)), "WEBP")[12:])
    struct.pack_into("<HH", chunk, 14, side, side)
    return bytes(chunk)


def webp_of_many_codes(groups):
    """A valid lossless picture of one pixel, with that many groups of large prefix codes."""

    def number(value, bits):
        return format(value, f"0{bits}b")[::-1]

    def one_symbol(symbol):
        return "101" + number(symbol, 8)

    def flat_code(length):
        """Its 2 ** `length` symbols have equal lengths, which take no bits."""
        order = [17, 18, 0, 1, 2, 3, 4, 5, 16, 6, 7, 8, 9, 10, 11]
        lengths = "".join(number(int(own == length), 3) for own in order)
        return "0" + number(len(order) - 4, 4) + lengths + "1" + number(5, 3) + number(2**length - 2, 12)

    last = groups - 1
    bits = number(0x2F, 8) + number(0, 32) + "0" + "1" + number(11, 4) + "1" + number(0, 3)
    bits += "0" + "".join(map(one_symbol, [last & 255, last >> 8, 0, 0, 0]))
    bits += (flat_code(11) + flat_code(8) * 3 + one_symbol(0)) * groups + "0" * 64
    return webp(riff_chunk(b"VP8L", int(bits[::-1], 2).to_bytes(len(bits) // 8 + 1, "little")))


def with_png_chunk(file, name, data, before=b"IDAT"):
    at = file.index(before) - 4
    return file[:at] + len(data).to_bytes(4) + name + data + zlib.crc32(name + data).to_bytes(4) + file[at:]
