"""Finding the image files in a folder."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp"),
    *(".tif", ".tiff", ".avif", ".heic", ".heif", ".ppm", ".pgm", ".pbm"),
)
_STRAY_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN")


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        kept = (e for e in entries if not e.name.startswith(".") and e.name not in _STRAY_FOLDERS)
        return sorted(kept, key=lambda entry: entry.name)


def find_images(folder: str | Path, _above: tuple[str, ...] = ()) -> Iterator[str]:
    """Every image under `folder`, in name order, without hidden and stray files."""
    real = os.path.realpath(folder)
    if real in _above:  # a link to its own parent
        return
    for entry in _entries(folder):
        if entry.is_dir():
            yield from find_images(entry.path, (*_above, real))
        elif is_image_name(entry.name):
            yield entry.path
