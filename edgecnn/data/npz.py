"""NumPy archives, with arrays named as Keras and most other tools name them."""

from __future__ import annotations

import zipfile
import zlib
from pathlib import Path

import numpy as np

from ..runtime.errors import DataError, first_line
from .dataset import MAX_ARRAY_BYTES, ROLES, Splits, from_arrays

_KINDS = {
    **dict.fromkeys(("x", "images", "data", "arr_0"), "images"),
    **dict.fromkeys(("y", "labels", "targets", "arr_1"), "labels"),
}


def load_npz(path: Path) -> Splits:
    """``x`` and ``y`` or ``images`` and ``labels``, alone or joined to a split: ``x_train``."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            assert archive.zip
            if sum(info.file_size for info in archive.zip.infolist()) > MAX_ARRAY_BYTES:
                raise ValueError("its arrays pass the limit of 8 GiB")
            keys = archive.files
            arrays = {place: np.asarray(archive[key]) for key in keys if (place := _place(key))}
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"{path}: {first_line(error)}") from error
    splits = {
        role: from_arrays(f"{path} ({role})", images, arrays.get((role, "labels")))
        for (role, kind), images in arrays.items()
        if kind == "images"
    }
    if not splits:
        raise DataError(f"{path}: expected arrays such as x and y, or x_train; got {keys[:8]}")
    return Splits(**splits)


def _place(key: str) -> tuple[str, str] | None:
    words = key.lower().split("_")
    role = next((ROLES[word] for word in words if word in ROLES), "train")
    kind = _KINDS.get("_".join(word for word in words if word not in ROLES))
    return (role, kind) if kind else None
