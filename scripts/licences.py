"""Prints the licences of what a wheel carries: the crates in its module, or the libraries beside that."""

import argparse
import json
import re
import subprocess
from pathlib import Path

LICENCE_FILE = re.compile(r"(licen[cs]e|copying|notice|copyright)([-._].*)?", re.IGNORECASE)
# Every Linux has these, so a wheel does not carry them.
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|pthread|gcc_s|stdc\+\+|z)\.so")
# Debian's notices refer to these texts. Version 3 of the LGPL is an addition to the GPL's text.
COMMON_LICENCES = ["LGPL-2.1", "LGPL-3", "GPL-3", "MPL-2.0", "Apache-2.0"]


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def section(title: str, text: str) -> None:
    print(f"{'=' * 100}\n{title}\n\n{text.strip()}\n")


def print_crates() -> None:
    """Fails at a crate that is only under the GPL or AGPL. A text that several share is printed once."""
    arguments = ["--locked", "--manifest-path", "python/Cargo.toml", "--features", "video"]
    tree = output("cargo", "tree", *arguments, "--edges", "normal,no-proc-macro", "--prefix", "none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    host = output("rustc", "--print", "host-tuple").strip()
    metadata = output("cargo", "metadata", *arguments, "--format-version", "1", "--filter-platform", host)
    crates = []
    texts: dict[str, list[str]] = {}
    for crate in json.loads(metadata)["packages"]:
        # This one only builds OpenSSL, whose code is then linked.
        is_linked = (crate["name"], f"v{crate['version']}") in linked or crate["name"] == "openssl-src"
        if not is_linked or crate["source"] is None:
            continue
        name, licence = f"{crate['name']} {crate['version']}", crate["license"] or "see its text"
        if all(re.search(r"\bA?GPL", choice) for choice in re.split(" OR |/", licence)):
            raise SystemExit(f"error: {name} is under {licence}, so a wheel cannot carry it")
        crates.append(f"{name}: {licence}, https://crates.io/crates/{crate['name']}")
        for file in sorted(Path(crate["manifest_path"]).parent.rglob("*")):
            if LICENCE_FILE.fullmatch(file.name) and file.is_file():
                texts.setdefault(file.read_text(errors="replace"), []).append(name)
    section("The crates in the extension module", "\n".join(crates))
    for text, names in texts.items():
        section(", ".join(dict.fromkeys(names)), text)


def print_libraries(ffmpeg: Path) -> None:
    """`ffmpeg` is the folder that scripts/ffmpeg has filled. What it links comes from Debian."""
    print("The shared libraries in this wheel are unchanged. You may replace them with your own builds.")
    print("Where one offers a choice of licences, it is used under the LGPL, and never under the GPL.\n")
    section("FFmpeg, under the LGPL 2.1 or later", (ffmpeg / "LICENSE.md").read_text())
    section("FFmpeg's source, and how it was built", (ffmpeg / "build-ffmpeg.sh").read_text())
    needed = re.findall(r"=> (/\S+)", output("ldd", ffmpeg / "lib/libavformat.so"))
    carried = [
        Path(path).resolve()
        for path in needed
        if not SYSTEM_LIBRARY.match(Path(path).name) and not Path(path).is_relative_to(ffmpeg)
    ]
    for library in sorted(carried):
        package = output("dpkg-query", "--search", f"*/{library.name}").split(":")[0]
        source = output("dpkg-query", "--show", "--showformat=${source:Package}/${source:Version}", package)
        notice = Path("/usr/share/doc", package, "copyright").read_text()
        section(f"{library.name}, whose source is at https://snapshot.debian.org/package/{source}/", notice)
    for name in COMMON_LICENCES:
        section(name, Path("/usr/share/common-licenses", name).read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ffmpeg", type=Path, metavar="DIR", help="print the libraries of this build")
    ffmpeg = parser.parse_args().ffmpeg
    if ffmpeg:
        print_libraries(ffmpeg.resolve())
    else:
        print_crates()


if __name__ == "__main__":
    main()
