"""Writes tar and TFRecord shards, with writers that share no code with feedmill."""

import gzip
import io
import tarfile
import zlib

import zstandard
from tfrecord.writer import TFRecordWriter

from pictures import noise

PACKERS = {
    "plain": bytes,
    "gzip": lambda data: gzip.compress(data, mtime=0),
    "zstd": zstandard.ZstdCompressor(write_checksum=True).compress,
    "zlib": zlib.compress,
}


def png(seed, side=8):
    file = io.BytesIO()
    noise(side, side, seed).save(file, "PNG")
    return file.getvalue()


def tar(members, form=tarfile.PAX_FORMAT):
    """`members` are pairs of a name and bytes, or `TarInfo`s."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=form) as archive:
        for member in members:
            if isinstance(member, tarfile.TarInfo):
                archive.addfile(member)
            else:
                info = tarfile.TarInfo(member[0])
                info.size = len(member[1])
                archive.addfile(info, io.BytesIO(member[1]))
    return file.getvalue()


def record(data):
    length = len(data).to_bytes(8, "little")
    return length + TFRecordWriter.masked_crc(length) + data + TFRecordWriter.masked_crc(data)


def example(features):
    """One record. A feature is bytes, or a list of ints or of floats."""
    kinds = {int: "int", float: "float"}
    typed = {
        name: (value, "byte" if isinstance(value, bytes) else kinds[type(value[0])])
        for name, value in features.items()
    }
    return record(TFRecordWriter.serialize_tf_example(typed))


def key(number):
    return f"s{number:03}"


def shard(kind, numbers):
    """Each sample has its number as its label."""
    if kind == "tar":
        return tar(m for n in numbers for m in [(f"{key(n)}.png", png(n)), (f"{key(n)}.cls", b"%d" % n)])
    return b"".join(example({"image": png(n), "label": [n], "key": key(n).encode()}) for n in numbers)


def write(folder, kind, counts, packing="plain"):
    """A folder of shards with `counts` samples, numbered on from file to file."""
    folder.mkdir(exist_ok=True)
    for at, count in enumerate(counts):
        numbers = range(sum(counts[:at]), sum(counts[:at]) + count)
        (folder / f"part-{at:02}.{kind}").write_bytes(PACKERS[packing](shard(kind, numbers)))
    return folder
