"""The search. Its one variable is the aim: the speed-up that the cost model predicts for a plan."""

from __future__ import annotations

import math
from dataclasses import replace
from time import monotonic

from ..networks.weights import save_checkpoint
from ..runtime.errors import CheckError
from ..support.progress import say
from .compressor import Compressor, Student
from .goal import Goal
from .journal import Journal
from .plan import Plan, Planner
from .trials import Candidate, Trials

_BYTES = {"int8": 1, "fp16": 2, "fp32": 4}
_FIRST_AIM, _STRIDE, _HIGHEST_AIM = 1.4, 1.7, 64
_SPEED_MARGIN = 1.02, 1.08


class Search:
    def __init__(
        self,
        compressor: Compressor,
        planner: Planner,
        trials: Trials,
        journal: Journal,
        goal: Goal,
        deadline: float,
        overhead: float,
    ) -> None:
        """`overhead` is a first guess at the seconds that a try takes apart from distilling."""
        self._compressor, self._planner, self._trials = compressor, planner, trials
        self._journal, self._goal, self._deadline, self._overhead = (
            journal,
            goal,
            deadline,
            overhead,
        )
        # The bytes that are not weights: the card, the scales, the graph. Learnt from each file.
        self._per_weight = _BYTES[trials.precisions[0]]
        self._other_bytes = 0.0
        self._learn_size(planner.original, trials.plain[0])

    def run(self) -> None:
        needed = self._trials.baseline_ms / (self._goal.max_latency_ms or math.inf)
        if self._goal.speedup:
            self._reach(max(self._goal.speedup, needed))
        else:
            self._climb(max(_FIRST_AIM, needed))

    def _spare(self, tries: int = 1) -> float:
        """The seconds that remain after the overhead of so many tries."""
        return self._deadline - monotonic() - 1.25 * tries * self._overhead

    def _climb(self, aim: float) -> None:
        """Bracket the fastest accurate aim with short tries, then push past it with long ones."""
        earlier = [c for c in self._journal.candidates if self._goal.is_accurate(c)]
        low, high = max((c.aim for c in earlier), default=1.0), math.inf
        aim, total, long_tries = max(aim, low * 1.15), self._spare(), 0
        while self._spare() > 0 and aim < _HIGHEST_AIM:
            if not long_tries and (high / low < 1.15 or self._spare(3) < 0.5 * total):
                long_tries = 2 if self._spare(2) > 2 * self._overhead else 1
                high = min(high, low * _STRIDE) * 1.3  # longer distillation reaches further
                aim = math.sqrt(low * high)
            seconds = self._spare(long_tries) / long_tries if long_tries else 0.03 * total
            start, plan = monotonic(), self._plan(aim)
            student = self._compressor.cut(plan)
            self._compressor.refit(student)
            found = self._finish(student, plan, aim, seconds)
            self._overhead = monotonic() - start - max(seconds, 0)
            if any(map(self._goal.is_accurate, found)):
                low = aim
            else:
                high = aim
            if long_tries == 1:
                return
            long_tries = max(0, long_tries - 1)
            aim = min(math.sqrt(low * high), low * _STRIDE)

    def _reach(self, speedup: float) -> None:
        """Adjust the aim until the measured speed-up is just enough, then spend the rest on it."""
        aim, least, most = speedup, *(speedup * margin for margin in _SPEED_MARGIN)
        tried: list[tuple[float, float, Plan, Student]] = []
        while len(tried) < 5 and self._spare(1 + bool(tried)) > 0:
            start, plan = monotonic(), self._plan(aim)
            student = self._compressor.cut(plan)
            name, _ = next(self._trials.write(self._compressor.as_network(student), "trial"))
            measured, size = self._trials.speedup(name), self._trials.path(name).stat().st_size
            say(f"A plan aimed at {aim:.2f}x measures {measured:.2f}x and {size / 1e6:.2f} MB")
            self._other_bytes = size - plan.weights * self._per_weight
            fits = size <= (self._goal.max_bytes or math.inf)
            tried.append((measured if fits else 0, aim, plan, student))
            self._overhead = max(self._overhead, monotonic() - start)
            if fits and least <= measured <= most:
                break
            aim = min(aim * math.sqrt(least * most) / measured, _HIGHEST_AIM)
        if not tried:
            return
        enough = [one for one in tried if one[0] >= least]
        chosen = (
            min(enough, key=lambda one: one[0]) if enough else max(tried, key=lambda one: one[0])
        )
        measured, aim, plan, student = chosen
        del tried, enough
        self._compressor.refit(student)
        start = monotonic()
        self._finish(student, plan, aim, 0, measured)
        self._overhead = monotonic() - start
        if self._spare() > 1:
            self._finish(student, plan, aim, self._spare(), measured)

    def _plan(self, aim: float) -> Plan:
        total, compressible = self._trials.baseline_ms, self._planner.original.milliseconds
        fixed = max(total - compressible, 0.03 * compressible)
        milliseconds = (compressible + fixed) / aim - fixed
        # However much of the time is out of reach, a higher aim has to ask for a smaller network.
        milliseconds = max(milliseconds, compressible / aim**3)
        room = 0.995 * (self._goal.max_bytes or math.inf) - self._other_bytes
        return self._planner.plan(milliseconds, room / self._per_weight)

    def _finish(
        self, student: Student, plan: Plan, aim: float, seconds: float, speedup: float = 0
    ) -> list[Candidate]:
        """Distil, export, judge and record. `speedup` is that of the first precision, if known."""
        seconds = min(seconds, self._spare())
        steps = self._compressor.distill(student, seconds) if seconds > 0 else 0
        network, found = self._compressor.as_network(student), []
        taken = {c.name.split(".")[0] for c in self._journal.candidates} - {"plain"}
        label = f"try{len(taken) + 1}"
        try:
            for name, precision in self._trials.write(network, label):
                ratio = speedup if speedup and not found else self._trials.speedup(name)
                candidate = self._trials.judge(
                    name, precision, ratio, self._trials.baseline_ms / ratio
                )
                found.append(replace(candidate, aim=aim, distilled_steps=steps))
                say(
                    f"{name}: {ratio:.2f}x, {candidate.bytes / 1e6:.3g} MB, drop {candidate.comparison.drop}"
                )
        except CheckError as error:
            say(f"{label} failed: {error}")
            return []
        self._learn_size(plan, found[0])
        save_checkpoint(
            self._journal.weights(label), network.module, network.card, network.trained_on
        )
        self._journal.add(found)
        return found

    def _learn_size(self, plan: Plan, candidate: Candidate) -> None:
        if candidate.precision == self._trials.precisions[0]:
            self._other_bytes = candidate.bytes - plan.weights * self._per_weight
