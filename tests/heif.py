"""Writes AVIF and HEIC files that no library's options give: grids, crops, and headers that lie."""

import io
import struct
from dataclasses import dataclass, field, replace

import pillow_heif

from pictures import encode

ALPHA = {
    b"av01": b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha\0",
    b"hvc1": b"urn:mpeg:hevc:2015:auxid:1\0",
}


def box(name, *parts):
    contents = b"".join(parts)
    return struct.pack(">I", 8 + len(contents)) + name + contents


def full_box(name, *parts, version=0):
    return box(name, bytes([version, 0, 0, 0]), *parts)


def first_box(file, name):
    """The first box of this name, with its length and name."""
    start = file.index(name) - 4
    return file[start : start + int.from_bytes(file[start : start + 4])]


def ispe(height, width):
    return full_box(b"ispe", struct.pack(">II", width, height))


def nclx(primaries=1, transfer=13, matrix=6, is_full_range=True):
    return box(b"colr", b"nclx", struct.pack(">HHHB", primaries, transfer, matrix, 128 * is_full_range))


def clap(size, top, left, height, width):
    """Keeps a rectangle of a picture of `size`, which is its height and width."""
    across, down = 2 * left + width - size[1], 2 * top + height - size[0]
    return box(b"clap", struct.pack(">IIIIiIiI", width, 1, height, 1, across, 2, down, 2))


def heic(picture, **options):
    file = io.BytesIO()
    pillow_heif.from_pillow(picture).save(file, **{"enc_params": {"preset": "ultrafast"}} | options)
    return file.getvalue()


@dataclass
class Item:
    kind: bytes
    data: bytes
    properties: list[bytes]
    tiles: list["Item"] = field(default_factory=list)

    @classmethod
    def of_file(cls, file):
        """The only item of a file, with its configuration and its size."""
        kind, configuration = (b"av01", b"av1C") if b"av1C" in file[:1000] else (b"hvc1", b"hvcC")
        properties = [first_box(file, name) for name in (configuration, b"ispe", b"pixi")]
        return cls(kind, first_box(file, b"mdat")[8:], properties)

    @classmethod
    def of_picture(cls, picture, format, **options):
        coded = heic(picture, **options) if format == "HEIC" else encode(picture, format, speed=10, **options)
        return cls.of_file(coded)

    def having(self, *properties):
        """The item with further properties. One of a name that it has already takes that one's place."""
        names = [added[4:8] for added in properties]
        kept = [old for old in self.properties if old[4:8] not in names]
        return replace(self, properties=[*kept, *properties])


def grid(tiles, columns, height, width):
    description = struct.pack(">BBBBII", 0, 1, len(tiles) // columns - 1, columns - 1, width, height)
    return Item(b"grid", description, [ispe(height, width)], tiles)


def write(primary, alpha=None, is_premultiplied=False):
    items, references = [], []

    def add(item):
        items.append(item)
        number = len(items)
        if item.tiles:
            references.append((b"dimg", number, [add(tile) for tile in item.tiles]))
        return number

    add(primary)
    kind = items[-1].kind
    if alpha:
        number = add(alpha.having(full_box(b"auxC", ALPHA[kind])))
        references.append((b"auxl", number, [1]))
        references += [(b"prem", 1, [number])] * is_premultiplied

    properties = list(dict.fromkeys(contents for item in items for contents in item.properties))
    entries, associations = [], []
    for number, item in enumerate(items, 1):
        entries.append(full_box(b"infe", struct.pack(">HH", number, 0), item.kind, b"\0", version=2))
        places = [
            1 + properties.index(contents) + 128 * (contents[4:8] not in (b"ispe", b"pixi", b"colr"))
            for contents in item.properties
        ]
        associations.append(struct.pack(">HB", number, len(places)) + bytes(places))
    links = [
        box(name, struct.pack(f">{2 + len(to)}H", source, len(to), *to)) for name, source, to in references
    ]
    brand = b"avif" if kind == b"av01" else b"heic"

    def head(offset):
        locations = []
        for number, item in enumerate(items, 1):
            locations.append(struct.pack(">HHHII", number, 0, 1, offset, len(item.data)))
            offset += len(item.data)
        return box(b"ftyp", brand, bytes(4), brand, b"mif1miaf") + full_box(
            b"meta",
            full_box(b"hdlr", bytes(4), b"pict", bytes(13)),
            full_box(b"pitm", b"\0\1"),
            full_box(b"iloc", b"\x44\0", len(items).to_bytes(2), *locations),
            full_box(b"iinf", len(items).to_bytes(2), *entries),
            full_box(b"iref", *links),
            box(b"iprp", box(b"ipco", *properties), full_box(b"ipma", len(items).to_bytes(4), *associations)),
        )

    return head(len(head(0)) + 8) + box(b"mdat", *(item.data for item in items))


def tiled(picture, format, side=64, **options):
    """A grid of tiles, of which the last ones reach beyond the picture."""
    lefts, tops = range(0, picture.width, side), range(0, picture.height, side)
    crops = [picture.crop((left, top, left + side, top + side)) for top in tops for left in lefts]
    tiles = [Item.of_picture(crop, format, **options) for crop in crops]
    return grid(tiles, len(lefts), picture.height, picture.width)
