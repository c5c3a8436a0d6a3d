"""A search's candidates so far: timed against each other, on record, and the best delivered."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ..measure.latency import measure_latency
from ..measure.race import Race
from ..measure.target import Target
from ..measure.workload import load_workload
from .candidate import Candidate, Recipe
from .destination import SearchFiles, delivered_size
from .journal import Journal
from .policy import Policy

SEARCH_SHARE = 0.98  # of the time allowed, by which the last candidate has to be in
_RIVALS = 3  # the leaders that each newcomer is timed beside; all would take ever longer
_TIMING_SECONDS = 1.0  # for a baseline, on which every other latency rests


class Standings:
    """`policy` gives the current one, which hardens with each try.

    Without a call of `start_from`, the first file that `latency` times is the baseline.
    """

    race: Race
    baseline_ms = 0.0

    def __init__(
        self, journal: Journal, files: SearchFiles, target: Target, policy: Callable[[], Policy]
    ) -> None:
        self.journal, self.target, self.policy, self._files = journal, target, policy, files
        self.candidates = [
            replace(earlier, bytes=delivered_size(earlier.file(journal.folder), policy().budget))
            for earlier in journal.candidates
            if earlier.kind != "plain"
        ]

    def start_from(self, baseline: Path, milliseconds: float) -> None:
        """Every other latency follows from a ratio to this file's, which drift cannot sway."""
        self.race, self.baseline_ms = Race(baseline, self.target), milliseconds

    def ranked(self) -> list[Candidate]:
        return self.policy().ranked(self.candidates)

    def latency(self, recipe: Recipe, file: Path) -> float:
        """The milliseconds of a file that is no candidate."""
        if not self.baseline_ms:
            call = load_workload(file, self.target).call
            self.start_from(file, measure_latency({0: call}, _TIMING_SECONDS)[0].p50)
        self.race.run({recipe.architecture: file})
        return self.baseline_ms / (self.race.speedup(recipe.architecture) or 1)

    def next_name(self) -> str:
        tried = {one.name.partition(".")[0] for one in self.candidates if one.kind != "plain"}
        return f"try{len(tried) + 1}"

    def add(self, new: list[Candidate]) -> list[Candidate]:
        """Take `new` in, and return them with their speeds. An interruption now loses nothing."""
        folder, policy = self.journal.folder, self.policy()
        untimed = [
            c for c in new if c.kind != "plain" and not self.race.speedup(c.recipe.architecture)
        ]
        if untimed:
            rivals = [c for c in self.ranked() if c.kind != "plain"][:_RIVALS]
            self.race.run({c.recipe.architecture: c.file(folder) for c in rivals + untimed})
        self.candidates = list(map(self._timed, self.candidates + new))
        self.journal.save(self.candidates, policy.tries)
        self._files.deliver_best(next(iter(self.ranked()), None), folder, policy.budget)
        return self.candidates[-len(new) :]

    def _timed(self, candidate: Candidate) -> Candidate:
        speedup = self.race.speedup(candidate.recipe.architecture) or candidate.speedup
        return replace(candidate, speedup=speedup, latency_ms=self.baseline_ms / speedup)
