"""Folders of photos: flat, one folder a class, and either of those under train/, val/, test/."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..runtime.errors import DataError
from .dataset import ROLES, Dataset, Splits, from_names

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


def load_folder(folder: Path) -> Splits:
    """The splits under `folder`; without any, all its images as the training split."""
    children = [entry for entry in _entries(folder) if entry.is_dir() and _has_images(entry.path)]
    roles = [ROLES.get(entry.name.lower()) for entry in children]
    if not any(roles):
        return Splits(_load_split(folder))
    if not all(roles) or len(set(roles)) < len(roles):
        names = ", ".join(entry.name for entry in children[:8])
        raise DataError(f"{folder}: its folders ({names}) are neither all splits nor all classes")
    return Splits(
        **{str(role): _load_split(Path(e.path)) for role, e in zip(roles, children, strict=True)}
    )


def _has_images(folder: str) -> bool:
    return any(find_images(folder))


def _load_split(folder: Path) -> Dataset:
    paths = np.array(list(find_images(folder)), object)
    if not len(paths):
        raise DataError(f"{folder}: found no images or IDX files there")
    parts = [Path(path).relative_to(folder).parts for path in paths]
    loose = [part[0] for part in parts if len(part) == 1]
    if len(loose) == len(paths):
        return Dataset(str(folder), paths)
    if loose:
        raise DataError(
            f"{folder}: {loose[0]} lies beside the class folders, so it has no label. "
            "Move it into one, or out of the way."
        )
    return from_names(str(folder), paths, [part[0] for part in parts])
