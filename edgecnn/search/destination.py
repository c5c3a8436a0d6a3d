"""Where checked files go: what they may replace there, and what goes stale beside them."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from ..evaluate.budget import MAX_DROP_KEY, Budget
from ..graph.format import LEAST_INT8_SHARE
from ..graph.write import metadata_entry
from ..runtime.card import PRECISIONS, Card
from ..runtime.errors import InputError, ModelError
from ..runtime.session import read_card
from ..support.outputs import FORCE, RESUME_OR_FORCE, Outputs, claim
from ..support.progress import say
from .candidate import Candidate

if TYPE_CHECKING:
    from .journal import Journal

# What a file's name may end in, and the precision in its card.
_KINDS = {precision: precision for precision in PRECISIONS} | {
    "mixed": "int8",
    "int8-weights": "int8",
}
_LONGEST_NAME = 200  # bytes, which leaves room for the endings within the usual limit of 255


class ExportFiles:
    """``folder/name.KIND.onnx``. Files from the same weights are replaced without `force`."""

    def __init__(self, folder: Path, name: str, card: Card, force: bool) -> None:
        if (
            not name
            or name.startswith(".")
            or len(name.encode()) > _LONGEST_NAME
            or set(name) & set("/\\\0")
        ):
            raise InputError(f"{name!r} cannot be part of a file name; pass another with --name")
        self._paths = {kind: folder / f"{name}.{kind}.onnx" for kind in _KINDS}
        self._card, self._force = card, force

    @contextmanager
    def claimed(self, inputs: Iterable[object]) -> Iterator[Path]:
        """Hold the files, and give the folder to build them in."""
        with claim(
            list(self._paths.values()),
            force=self._force,
            replaceable=self._has_these_weights,
            inputs=inputs,
            refusal="was made from other weights. Pass --force to replace it, or --name or --out "
            "to keep both.",
        ) as self._outputs:
            yield self._outputs.scratch

    def path(self, candidate: Candidate) -> Path:
        """An int8 file's name says how much of its arithmetic is int8."""
        kind, share = candidate.precision, candidate.int8_share
        if kind == "int8" and share < LEAST_INT8_SHARE:
            kind = "mixed" if share >= 1 - LEAST_INT8_SHARE else "int8-weights"
        return self._paths[kind]

    def deliver(
        self, good: Sequence[Candidate], failed: Sequence[str], budget: Budget
    ) -> list[str]:
        """Move the `good` files in. Returns notes on the earlier files of other precisions."""
        for candidate in good:
            staged = candidate.file(self._outputs.scratch)
            _deliver(staged, self.path(candidate), budget, self._outputs)
        notes, made = [], {candidate.precision: self.path(candidate) for candidate in good}
        for kind, path in self._paths.items():
            if path in made.values() or not path.exists():
                continue
            precision = _KINDS[kind]
            is_replaced = self._force or precision in made
            if good and (is_replaced or _meaning(_card_of(path)) != _meaning(self._card)):
                path.unlink()
                notes.append(f"Removed {path}, which was from an earlier export.")
            elif precision in failed or not good:
                notes.append(f"{path} is from an earlier export, and was left as it was.")
        return notes

    def _has_these_weights(self, path: Path) -> bool:
        card = _card_of(path)
        return card is not None and card.source.sha256 == self._card.source.sha256


class SearchFiles:
    """`out`, its checkpoint, and the runners-up as ``NAME.2.onnx`` and so on."""

    def __init__(self, out: Path, checkpoint: Path | None = None, keep: int = 1) -> None:
        self.out, self.checkpoint = out, checkpoint or _checkpoint_of(out)
        self.runners_up = [_numbered(out, place) for place in range(2, keep + 1)]
        self._delivered: str | None = None

    @contextmanager
    def claimed(
        self, journal: Journal, resume: bool, force: bool, inputs: Iterable[object]
    ) -> Iterator[Outputs]:
        """Hold the files and the journal. A resumed search may replace its own best so far."""
        self._stale = self._earlier_runners_up()
        own = (self.out, self.checkpoint, *self._stale) if resume and journal.exists() else ()
        with claim(
            list(dict.fromkeys([self.out, self.checkpoint, *self.runners_up, *self._stale])),
            force=force,
            replaceable=own.__contains__,
            inputs=inputs,
            refusal=RESUME_OR_FORCE if journal.exists() and not resume else FORCE,
        ) as self._outputs:
            journal.check(resume, force)
            yield self._outputs

    def deliver_best(self, best: Candidate | None, folder: Path, budget: Budget) -> None:
        """Keep `out` up to date. An earlier result stays whole until there is a new one."""
        if best is None and self._delivered:  # it has since been found to miss a limit
            self._stale += [self.out, self.checkpoint]
        elif best is None or best.name == self._delivered:
            return
        elif best.kind == "plain":
            self._stale.append(self.checkpoint)
        else:
            self._outputs.write(self.checkpoint, best.checkpoint(folder).read_bytes())
        if best:
            self._copy(best.file(folder), self.out, budget)
        while self._stale:
            self._stale.pop().unlink(missing_ok=True)
        self._delivered = best.name if best else None

    def deliver_runners_up(
        self, others: Sequence[Candidate], folder: Path, budget: Budget
    ) -> list[Path]:
        for candidate, path in zip(others, self.runners_up, strict=False):
            self._copy(candidate.file(folder), path, budget)
        return self.runners_up[: len(others)]

    def _copy(self, file: Path, target: Path, budget: Budget) -> None:
        staged = shutil.copyfile(file, self._outputs.scratch / target.name)
        _deliver(staged, target, budget, self._outputs)

    def _earlier_runners_up(self) -> list[Path]:
        """The numbered files after `out` that have its source, and no checkpoint of their own."""
        origin = _origin(self.out)

        def belongs(path: Path) -> bool:
            return (
                origin is not None and _origin(path) == origin and not _checkpoint_of(path).exists()
            )

        return list(takewhile(belongs, (_numbered(self.out, place) for place in count(2))))


def delivered_size(path: Path, budget: Budget) -> int:
    """The file's bytes once it also says which budget it was made for."""
    return path.stat().st_size + len(_budget_entry(budget))


def _budget_entry(budget: Budget) -> bytes:
    """What a delivered file ends in, from which `validate` takes its default."""
    return metadata_entry(MAX_DROP_KEY, repr(float(budget.max_drop)))


def _deliver(staged: Path, target: Path, budget: Budget, outputs: Outputs) -> None:
    with staged.open("ab") as file:
        file.write(_budget_entry(budget))
    outputs.publish(staged, target)


def _numbered(out: Path, place: int) -> Path:
    return out.with_suffix(f".{place}.onnx")


def _checkpoint_of(out: Path) -> Path:
    return out.with_suffix(".compressed.safetensors")


def _card_of(path: Path) -> Card | None:
    """None for whatever is not a model file of ours."""
    try:
        return read_card(path) if path.is_file() else None
    except ModelError as error:
        say(f"An existing file cannot be read: {error}")
        return None


def _origin(path: Path) -> str | None:
    card = _card_of(path)
    return (card.source.original or card.source.sha256) if card else None


def _meaning(card: Card | None) -> object:
    return card and (
        card.source.sha256,
        card.source.options,
        card.labels,
        card.preprocessing,
        card.input,
        card.output,
    )
