"""Speed-ups over a baseline, from rounds in which all the contenders take turns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from pathlib import Path

import numpy as np

from .latency import time_rounds
from .target import Target
from .workload import load_workload

_ROUNDS = 25  # one round's ratio strays by a tenth, and the median of these by 2 or 3%


class Race:
    """A contender's rounds add up over all the races that it runs in."""

    def __init__(self, baseline: Path, target: Target) -> None:
        self._target, self.baseline = target, load_workload(baseline, target)
        self._ratios: dict[Hashable, list[float]] = defaultdict(list)

    def run(self, files: Mapping[Hashable, Path]) -> None:
        """Time these contenders against the baseline, and so against each other."""
        calls = [load_workload(file, self._target).call for file in files.values()]
        rounds = time_rounds(dict(enumerate([self.baseline.call, *calls])), 0, _ROUNDS)
        baseline, *others = (np.array(list(map(np.median, turns))) for turns in rounds.values())
        for key, seconds in zip(files, others, strict=True):
            self._ratios[key] += (baseline / seconds).tolist()

    def speedup(self, key: Hashable) -> float | None:
        """The median ratio of the baseline's time to this contender's, if it has run."""
        return float(np.median(self._ratios[key])) if key in self._ratios else None
