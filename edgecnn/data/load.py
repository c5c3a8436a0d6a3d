"""The one loader behind every `--data` and `--val`."""

from dataclasses import replace
from pathlib import Path

from ..runtime.errors import DataError, first_line
from ..support.outputs import PathLike
from .archives import unpacked
from .dataset import Splits
from .folders import load_folder
from .idx import find_idx, load_idx
from .named import NAMED, load_named
from .npz import load_npz
from .tables import load_table


def load_data(source: PathLike) -> Splits:
    """Read a folder, a table, an archive or a known name. A path that exists wins over a name."""
    path = Path(source)
    try:
        if path.is_dir():
            files = find_idx(path)
            return load_idx(files) if files else load_folder(path)
        if not path.exists():
            if str(source).lower() in NAMED:
                return load_named(str(source).lower())
            raise DataError(f"{path}: no such file or folder, and not one of {', '.join(NAMED)}")
        if path.suffix.lower() == ".zip":
            return _load_zip(path)
        if path.suffix.lower() == ".npz":
            return load_npz(path)
        if path.suffix.lower() in (".csv", ".tsv", ".txt"):
            return load_table(path)
    except OSError as error:
        raise DataError(f"{error.filename or path}: {first_line(error)}") from error
    raise DataError(f"{path}: data must be a folder, or a .zip, .csv or .npz file")


def _load_zip(path: Path) -> Splits:
    """The folder in it, under the archive's own name."""
    folder = unpacked(path)

    def renamed(text: str) -> str:
        return text.replace(str(folder), str(path))

    try:
        splits = load_data(folder).by_role()
    except DataError as error:
        raise DataError(renamed(str(error))) from error
    return Splits(**{role: replace(one, name=renamed(one.name)) for role, one in splits.items()})
