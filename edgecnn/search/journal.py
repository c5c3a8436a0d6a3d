"""The candidates of a search, in a folder beside its output, until one of them is delivered."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..compress.plan import Cut, Plan
from ..compress.students import Design
from ..evaluate.compare import Comparison
from ..evaluate.drop import Drop
from ..runtime.errors import InputError
from ..support.outputs import RESUME_OR_FORCE, Outputs
from .candidate import Candidate, Recipe


class Journal:
    """`candidates`, `tries` and `settings` are an earlier search's if that is being resumed."""

    def __init__(self, out: Path) -> None:
        self.folder = out.with_name(out.name + ".search")
        self._file = self.folder / "journal.json"
        self.candidates: list[Candidate] = []
        self.settings: dict[str, Any] = {}
        self.tries = 0

    def exists(self) -> bool:
        return self._file.exists()

    def check(self, resume: bool, force: bool) -> None:
        """Read an earlier search to resume it, or refuse to lose it without `force`."""
        if self.exists() and resume:
            self._read()
        elif self.exists() and not force:
            raise InputError(f"{self.folder} {RESUME_OR_FORCE}")
        elif (
            not self.exists()
            and self.folder.exists()
            and (self.folder.is_file() or any(self.folder.iterdir()))
        ):
            raise InputError(f"{self.folder} is in the way; move it, or pass another --out")

    def _read(self) -> None:
        try:
            stored = json.loads(self._file.read_bytes())
            self.candidates = list(map(_candidate, stored["candidates"]))
            self.settings, self.tries = dict(stored["settings"]), int(stored["tries"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self._file} cannot be resumed; start again with --force") from error

    @contextmanager
    def opened(self, settings: dict[str, Any], outputs: Outputs) -> Iterator[None]:
        """Hold the folder for a search. It stays if that fails with candidates to resume from."""
        for key, value in settings.items():
            if self.candidates and self.settings.get(key) != value:
                raise InputError(f"the earlier search had another {key}, so it cannot be resumed")
        self.settings, self.outputs = settings, outputs
        if not self.candidates:
            self._remove()
            self.folder.mkdir(exist_ok=True)
            self.save([], 0)
        try:
            yield
        except BaseException:
            if not self.candidates:
                self._remove()
            raise
        self._remove()

    def save(self, candidates: list[Candidate], tries: int) -> None:
        self.candidates, self.tries = candidates, tries
        stored = {
            "settings": self.settings,
            "tries": tries,
            "candidates": list(map(asdict, candidates)),
        }
        self.outputs.write(self._file, json.dumps(stored).encode())

    def _remove(self) -> None:
        if self.exists():
            shutil.rmtree(self.folder)


def _candidate(fields: dict[str, Any]) -> Candidate:
    recipe, found = fields["recipe"], fields["comparison"]
    if plan := recipe["plan"]:
        plan = Plan(**{**plan, "cuts": tuple(Cut(**cut) for cut in plan["cuts"])})
    if student := recipe["student"]:
        student = Design(student["side"], tuple(student["removed"]))
    lists = {key: tuple(value) for key, value in recipe.items() if isinstance(value, list)}
    recipe = Recipe(**{**recipe, **lists, "plan": plan, "student": student})
    drops = {
        key: Drop(**{**found[key], "moments": tuple(found[key]["moments"])})
        for key in ("drop", "estimate")
    }
    found = Comparison(**{**found, **drops})
    return Candidate(
        **{**fields, "recipe": recipe, "comparison": found, "estimate": found.estimate}
    )
