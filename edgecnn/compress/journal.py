"""The candidates so far. They live in a folder beside the output until the search ends."""

from __future__ import annotations

import json
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..measure.compare import Comparison, Drop
from ..runtime.errors import InputError
from ..support.files import write_atomically
from .goal import Goal
from .trials import Candidate


class Journal:
    """Keeps the best valid candidate at `out`, so that an interruption loses only the last try."""

    def __init__(self, out: Path, resume: bool, force: bool) -> None:
        self.out, self.folder = out, out.with_name(out.name + ".search")
        self.checkpoint = out.with_suffix(".compressed.safetensors")
        self._file = self.folder / "journal.json"
        resumes = resume and self._file.exists()
        self._published: str | None = None
        self.candidates: list[Candidate] = []
        taken = [path for path in (out, self.checkpoint, self._file) if path.exists()]
        if taken and not (force or resumes):
            advice = "--resume to go on with it, or " * self._file.exists()
            raise InputError(
                f"{taken[0]} is from an earlier search. Pass {advice}--force to replace it."
            )
        self._earlier = self._read() if resumes else None

    def _read(self) -> dict[str, Any]:
        try:
            stored = json.loads(self._file.read_bytes())
            self.candidates = list(map(_candidate, stored["candidates"]))
            return dict(stored["settings"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self._file} is damaged; start again with --force") from error

    def images_judged(self) -> int | None:
        """How many images judged the earlier candidates, if there are any."""
        return self.candidates[0].comparison.images if self.candidates else None

    def open(self, goal: Goal, settings: dict[str, Any]) -> None:
        """Begin. Earlier candidates must have been measured under the same settings."""
        self._goal, self._settings = goal, settings
        for key, value in settings.items():
            if self._earlier is not None and self._earlier.get(key) != value:
                raise InputError(f"the earlier search had another {key}, so it cannot be resumed")
        self.folder.mkdir(exist_ok=True)

    def add(self, candidates: list[Candidate]) -> None:
        names = {candidate.name for candidate in candidates}
        self.candidates = [c for c in self.candidates if c.name not in names] + candidates
        stored = {"settings": self._settings, "candidates": list(map(asdict, self.candidates))}
        write_atomically(self._file, json.dumps(stored).encode())
        ranked = self._goal.ranked(self.candidates)
        if ranked and ranked[0].name != self._published:
            self.copy(ranked[0], self.out)
            if self.weights(ranked[0].name).exists():
                write_atomically(self.checkpoint, self.weights(ranked[0].name).read_bytes())
            else:
                self.checkpoint.unlink(missing_ok=True)
            self._published = ranked[0].name

    def weights(self, name: str) -> Path:
        return self.folder / f"{name.split('.')[0]}.safetensors"

    def copy(self, candidate: Candidate, target: Path) -> Path:
        write_atomically(target, (self.folder / f"{candidate.name}.onnx").read_bytes())
        return target

    def close(self) -> None:
        shutil.rmtree(self.folder)


def _candidate(fields: dict[str, Any]) -> Candidate:
    comparison = Comparison(
        **{**fields["comparison"], "drop": Drop(**fields["comparison"]["drop"])}
    )
    return Candidate(**{**fields, "comparison": comparison, "estimate": Drop(**fields["estimate"])})
