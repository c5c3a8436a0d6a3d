"""What the user asked for, and which candidates give it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from .trials import Candidate


@dataclass(frozen=True)
class Goal:
    """With `speedup`, the most accurate candidate within the limits wins; without, the fastest."""

    max_drop: float | None
    speedup: float | None
    max_bytes: int | None
    max_latency_ms: float | None

    def is_accurate(self, candidate: Candidate) -> bool:
        """A compressed candidate is one pick of many, so it needs a standard error to spare."""
        drop = candidate.comparison.drop
        if self.max_drop is None or candidate.name.startswith("plain"):
            return drop.points <= (math.inf if self.max_drop is None else self.max_drop)
        # On few labelled images a lucky zero is likely, and the estimate is the steadier guide.
        guide = candidate.estimate if self.is_unclear(candidate) else drop
        return max(drop.points, guide.cautious) <= self.max_drop

    def is_near(self, candidate: Candidate) -> bool:
        """Whether more distillation may well make it accurate."""
        return self.is_accurate(candidate) or candidate.estimate.points <= (self.max_drop or 0)

    def is_unclear(self, candidate: Candidate) -> bool:
        """Whether there were too few images to tell a drop of the budget's size from none."""
        drop = candidate.comparison.drop
        return (drop.high - drop.low) / 2 > (self.max_drop or 1)

    def miss(self, candidate: Candidate) -> str | None:
        """The first limit that `candidate` misses."""
        limits = {
            "accuracy": self.is_accurate(candidate),
            "speed": candidate.speedup >= (self.speedup or 0)
            and candidate.latency_ms <= (self.max_latency_ms or math.inf),
            "size": candidate.bytes <= (self.max_bytes or math.inf),
        }
        return next((name for name, met in limits.items() if not met), None)

    def ranked(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Those within the limits, best first."""
        valid = [candidate for candidate in candidates if not self.miss(candidate)]
        if self.speedup:  # the estimate has less noise than a drop from labels
            return sorted(valid, key=lambda c: (c.estimate.points, c.comparison.relative_error))
        # Under 3% is within the noise of a timing, and no reason to give up any accuracy.
        return sorted(valid, key=lambda c: -c.speedup * (1.03 if c.name.startswith("plain") else 1))
