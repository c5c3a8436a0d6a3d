"""The files of one name in an export folder: what may be replaced, and what has gone stale."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ..measure.workload import read_card
from ..runtime.card import PRECISIONS, Card
from ..runtime.errors import InputError, ModelError
from ..support.files import publish


class Destination:
    """``folder/name.PRECISION.onnx``. Refuses at once what it would not be allowed to replace."""

    def __init__(self, folder: Path, name: str, card: Card, force: bool) -> None:
        if not name or name.startswith(".") or len(name.encode()) > 200 or set(name) & set("/\\\0"):
            raise InputError(f"{name!r} cannot be part of a file name; pass another with --name")
        self.paths = {precision: folder / f"{name}.{precision}.onnx" for precision in PRECISIONS}
        self._stale = []
        for path in filter(Path.exists, self.paths.values()):
            old = _card_of(path)
            if path.is_dir() or not (force or (old and old.source.sha256 == card.source.sha256)):
                raise InputError(
                    f"{path} was made from other weights. Pass --force to replace it, or --name "
                    "or --out to keep both."
                )
            if not old or _meaning(old) != _meaning(card):
                self._stale.append(path)

    def publish(self, staged: Mapping[str, Path]) -> list[Path]:
        """Move the new files in. Returns the stale ones that were removed from beside them."""
        for precision, path in staged.items():
            publish(path, self.paths[precision])
        new = [self.paths[precision] for precision in staged]
        removed = [path for path in self._stale if new and path not in new]
        for path in removed:
            path.unlink()
        return removed


def _card_of(path: Path) -> Card | None:
    try:
        return read_card(path)
    except ModelError:
        return None


def _meaning(card: Card) -> object:
    return card.source.sha256, card.source.options, card.labels, card.preprocessing, card.input
