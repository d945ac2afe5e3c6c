"""Times the training workload from a folder, from tar shards, and from both behind a slow HTTP server."""

import argparse
import asyncio
import contextlib
import json
import statistics
import subprocess
import tarfile
import tempfile
import threading
import tomllib
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXTENSIONS = {".jpg", ".jpeg", ".png"}
# Each source, and the one that it is compared with.
BASELINES = {"folder": "folder", "tar": "folder", "tar over HTTP": "tar", "list over HTTP": "folder"}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--input", type=Path, required=True, metavar="DIR", help="a folder of photos")
    add(
        "--feedmill",
        type=Path,
        default=ROOT / "target/release/feedmill",
        metavar="PATH",
        help="with `remote`",
    )
    add("--shards", type=int, default=8, help="default: 8")
    add("--shard-samples", type=int, default=250, help="photos are repeated to fill them (default: 250)")
    add("--delay", type=float, default=0.05, help="seconds added to each request (default: 0.05)")
    add("--batch-size", type=int, default=64, help="default: 64")
    add("--seconds", type=float, default=5, help="the timed part of each run (default: 5)")
    add("--rounds", type=int, default=5, help="default: 5")
    return parser.parse_args()


def write_inputs(photos: list[Path], folder: Path, shards: int, shard_samples: int) -> None:
    """Writes the same samples as links in images/, as shards, and as a list."""
    (folder / "images").mkdir()
    names = []
    for shard in range(shards):
        with tarfile.open(folder / f"{shard:04}.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
            for number in range(shard * shard_samples, (shard + 1) * shard_samples):
                photo = photos[number % len(photos)].resolve()
                names.append(f"{number:08}{photo.suffix.lower()}")
                archive.add(photo, names[-1])
                (folder / "images" / names[-1]).symlink_to(photo)
    (folder / "list.txt").write_text("\n".join(names))


@contextlib.contextmanager
def serving(folder: Path, delay: float) -> Iterator[str]:
    """Serves `folder`, and gives its URL. The server shares the cores with feedmill, so it has one thread and
    uses sendfile."""
    loop = asyncio.new_event_loop()

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, asyncio.IncompleteReadError), contextlib.closing(writer):
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                method, name, _ = head.split(" ", 2)
                await asyncio.sleep(delay)
                path = folder / name.lstrip("/")
                size = path.stat().st_size
                range_start = head.partition("range: bytes=")[2].partition("-")[0]
                start = int(range_start or 0)
                partial = f"206 Partial Content\r\nContent-Range: bytes {start}-{size - 1}/{size}"
                status = partial if range_start else "200 OK"
                writer.write(f"HTTP/1.1 {status}\r\nContent-Length: {size - start}\r\n\r\n".encode())
                if method == "GET" and not writer.is_closing():
                    with path.open("rb") as file:
                        await loop.sendfile(writer.transport, file, start)

    server = loop.run_until_complete(asyncio.start_server(answer, "127.0.0.1", 0, backlog=1024))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    with contextlib.ExitStack() as stack:
        stack.callback(loop.call_soon_threadsafe, server.close)
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


def speed(source: dict[str, str], folder: Path, options: argparse.Namespace) -> float:
    """The images a second that `feedmill bench` measures on `source`."""
    pipeline = tomllib.loads((ROOT / "pipelines/train.toml").read_text())
    pipeline |= {"source": source | {"shuffle": True}, "batch_size": options.batch_size, "device": "cpu"}
    path = folder / "pipeline.json"
    path.write_text(json.dumps(pipeline))
    command = [options.feedmill, "bench", path, "--seconds", str(options.seconds), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return float(json.loads(done.stdout)["samples_per_second"])


def main() -> None:
    options = parse_options()
    photos = sorted(path for path in options.input.rglob("*") if path.suffix.lower() in EXTENSIONS)
    if not photos:
        raise SystemExit(f"there are no photos in {options.input}")
    speeds: dict[str, list[float]] = {name: [] for name in BASELINES}
    with tempfile.TemporaryDirectory() as name, serving(folder := Path(name), options.delay) as url:
        write_inputs(photos, folder, options.shards, options.shard_samples)
        shards = f"{{0000..{options.shards - 1:04}}}.tar"
        sources = [
            ("folder", {"kind": "folder", "path": "images"}),
            ("tar", {"kind": "tar", "path": shards}),
            ("tar over HTTP", {"kind": "tar", "path": f"{url}/{shards}"}),
            ("list over HTTP", {"kind": "list", "path": "list.txt", "root": f"{url}/images"}),
        ]
        for _ in range(options.rounds):
            for name, source in sources:
                speeds[name].append(speed(source, folder, options))
            # So that a machine that warms up or slows down favours none.
            sources.reverse()

    print(f"{'source':16}{'images/s':>9}  ratio within a round: median (least to most)")
    for name, baseline in BASELINES.items():
        ratios = [rate / base for rate, base in zip(speeds[name], speeds[baseline], strict=True)]
        ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) of {baseline}"
        print(
            f"{name:16}{statistics.median(speeds[name]):9.0f}  {ratio if name != baseline else ''}".rstrip()
        )


if __name__ == "__main__":
    main()
