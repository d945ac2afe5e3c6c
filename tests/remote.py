"""What the tests of HTTP and S3 share."""

import io
import tarfile
import tempfile
from pathlib import Path

from driver import feedmill, pipeline
from pictures import encode, noise


def save_shards(folder, shards, samples, padding=0):
    """Writes 0.tar and so on. `padding` makes an image's file larger, but no slower to decode."""
    folder.mkdir()
    for shard in range(shards):
        with tarfile.open(folder / f"{shard}.tar", "w") as archive:
            for number in range(shard * samples, (shard + 1) * samples):
                image = encode(noise(24, 24, number), "png") + bytes(padding)
                for extension, data in {"png": image, "cls": b"%d" % (number % 3)}.items():
                    member = tarfile.TarInfo(f"{number}.{extension}")
                    member.size = len(data)
                    archive.addfile(member, io.BytesIO(data))


def described(folder, kind, path, settings=None, **keys):
    """A pipeline file that reads `path` in order, one image to a batch."""
    return pipeline(folder, path, source={"kind": kind} | keys, **(settings or {}))


def contents(folder):
    files = {path.name: path.read_bytes() for path in folder.glob("batch-*")}
    assert files
    return files


def output(path, *flags, **options):
    """The bytes of each file that a run writes."""
    with tempfile.TemporaryDirectory() as out:
        feedmill("run", path, "--out", out, *flags, **options)
        return contents(Path(out))


def assert_no_secret(path, secrets, env=None, status=0):
    """Looks at all that `run` and `check` print and write at their most talkative. Gives the run's log."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        env = (env or {}) | {"FEEDMILL_LOG": "trace", "FEEDMILL_CACHE_DIR": folder / "cache"}
        flags = ["--out", folder / "out", "--checkpoint", folder / "checkpoint", "--json"]
        results = [feedmill("run", path, *flags, env=env, status=status)]
        if status == 0:
            results.append(feedmill("check", path, env=env))
        texts = [text for result in results for text in (result.stdout, result.stderr)]
        texts += [file.read_text("latin-1") for file in folder.rglob("*") if file.is_file()]
    leaks = [line for text in texts for line in text.splitlines() if any(it in line for it in secrets)]
    assert not leaks
    return results[0].stderr
