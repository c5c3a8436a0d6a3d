"""A search's candidates so far: timed against each other, on record, and the best delivered."""

from __future__ import annotations

from dataclasses import replace

from ..measure.race import Race
from ..measure.target import Target
from ..runtime.errors import CheckError
from .build import Builder
from .candidate import Candidate
from .destination import SearchFiles
from .journal import Journal
from .plain import build_plain, with_latencies

_CLOSE = 1.5  # a precision this near the fastest may overtake it once the network is cut
_RIVALS = 3  # the leaders that each newcomer is timed beside; all would take ever longer


class Standings:
    """Begins with plain export, whose fastest accurate file is the `baseline` of all speed-ups.

    Attributes:
        recipes: What to make of each cut network, with the baseline's precision first.
    """

    def __init__(
        self,
        builder: Builder,
        journal: Journal,
        files: SearchFiles,
        target: Target,
        deadline: float,
    ) -> None:
        self._builder, self._journal, self._files = builder, journal, files
        builder.tries = journal.tries
        built = [build_plain(builder, one, target, deadline) for one in target.traits.precisions]
        plain = sorted(with_latencies(builder, built, target), key=lambda one: one.latency_ms or 0)
        accurate = list(filter(builder.policy.is_allowed, plain))
        if not accurate:
            reason = builder.policy.ruling(plain[0]).reason
            raise CheckError(f"plain export fails its own check: {reason}")
        self.baseline, self.baseline_ms = accurate[0], accurate[0].latency_ms or 0
        plain = [replace(c, speedup=self.baseline_ms / (c.latency_ms or 1)) for c in plain]
        plain.sort(key=lambda candidate: candidate.name != self.baseline.name)
        self.recipes = [c.recipe for c in plain if c.speedup * _CLOSE >= 1]
        self.race = Race(self.baseline.file(builder.folder), target)
        self.candidates = [
            replace(earlier, bytes=builder.delivered_size(earlier.file(builder.folder)))
            for earlier in journal.candidates
            if earlier.kind != "plain"
        ]
        self.add(plain)

    def ranked(self) -> list[Candidate]:
        return self._builder.policy.ranked(self.candidates)

    def add(self, new: list[Candidate]) -> list[Candidate]:
        """Take `new` in, and return them with their speeds. An interruption now loses nothing."""
        builder = self._builder
        untimed = [
            c for c in new if c.kind != "plain" and not self.race.speedup(c.recipe.architecture)
        ]
        if untimed:
            rivals = [c for c in self.ranked() if c.kind != "plain"][:_RIVALS]
            self.race.run({c.recipe.architecture: c.file(builder.folder) for c in rivals + untimed})
        self.candidates = list(map(self._timed, self.candidates + new))
        self._journal.save(self.candidates, builder.tries)
        self._files.deliver_best(next(iter(self.ranked()), None), builder.folder, builder.budget)
        return self.candidates[-len(new) :]

    def _timed(self, candidate: Candidate) -> Candidate:
        speedup = self.race.speedup(candidate.recipe.architecture) or candidate.speedup
        return replace(candidate, speedup=speedup, latency_ms=self.baseline_ms / speedup)
