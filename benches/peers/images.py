"""Finds the images that feedmill's `folder` source would read."""

import os
from pathlib import Path

EXTENSIONS = {".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".mpo", ".png", ".tif", ".tiff", ".webp"}


def list_images(folder: Path) -> list[Path]:
    """The visible images under `folder`, at any depth, in order."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    images = sorted(path for path in found if path.suffix.lower() in EXTENSIONS)
    if not images:
        raise SystemExit(f"error: there are no images in {folder}")
    return images
