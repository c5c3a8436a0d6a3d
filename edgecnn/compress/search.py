"""The search. Its one variable is the aim: the speed-up that the cost model predicts for a plan."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from time import monotonic

from ..networks.weights import save_checkpoint
from ..runtime.errors import CheckError
from ..support.progress import say
from ..support.units import size
from .compressor import Compressor
from .distill import Student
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
        planners: Sequence[Planner],
        trials: Trials,
        journal: Journal,
        goal: Goal,
        deadline: float,
        overhead: float,
    ) -> None:
        """`planners` has one for each input size, from the original's down.

        `overhead` is a first guess at the seconds that a try takes apart from distilling.
        """
        self._compressor, self._planners, self._trials = compressor, planners, trials
        self._journal, self._goal = journal, goal
        self._deadline, self._overhead = deadline, overhead
        # The bytes that are not weights: the card, the scales, the graph. Learnt from each file.
        self._per_weight = _BYTES[trials.precisions[0]]
        self._other_bytes = 0.0
        self._learn_size(planners[0].original, trials.plain[0])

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
        low, high = self._best_aim(), math.inf
        aim, total, long_tries = max(aim, low * 1.15), self._spare(), 0
        last = None
        while self._spare() > 0 and aim < _HIGHEST_AIM:
            if not long_tries and (high / low < 1.15 or self._spare(3) < 0.5 * total):
                long_tries = 2 if self._spare(2) > 2 * self._overhead else 1
                high = min(high, low * _STRIDE) * 1.3  # longer distillation reaches further
                low, aim = self._best_aim(), math.sqrt(low * high)
            seconds = self._spare(long_tries) / long_tries if long_tries else 0.03 * total
            start, plan = monotonic(), self._plan(aim)
            if plan != last:  # a size limit can lead to the same plan, whose student then learns on
                last, student = plan, self._compressor.cut(plan)
            found = self._finish(student, plan, aim, seconds)
            self._overhead = monotonic() - start - max(seconds, 0)
            if any(map(self._goal.is_accurate if long_tries else self._goal.is_near, found)):
                low = aim
            else:
                high = aim
            if long_tries == 1:
                return
            long_tries = max(0, long_tries - 1)
            aim = min(math.sqrt(low * high), low * _STRIDE)

    def _best_aim(self) -> float:
        accurate = filter(self._goal.is_accurate, self._journal.candidates)
        return max((candidate.aim for candidate in accurate), default=1.0)

    def _reach(self, speedup: float) -> None:
        """Adjust the aim until the measured speed-up is just enough, then spend the rest on it."""
        aim, least, most = speedup, *(speedup * margin for margin in _SPEED_MARGIN)
        tried: list[tuple[float, float, Plan, Student]] = []
        while len(tried) < 5 and self._spare(1 + bool(tried)) > 0:
            start, plan = monotonic(), self._plan(aim)
            student = self._compressor.cut(plan)
            name, _ = next(self._trials.write(self._compressor.as_network(student), "trial"))
            measured, used = self._trials.speedup(name), self._trials.path(name).stat().st_size
            say(f"A plan aimed at {aim:.2f}x measures {measured:.2f}x and {size(used)}")
            self._other_bytes = used - plan.weights * self._per_weight
            fits = used <= (self._goal.max_bytes or math.inf)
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
        start, seconds = monotonic(), 0.03 * max(self._spare(), 0)
        self._finish(student, plan, aim, seconds, measured)  # what an interruption would leave
        self._overhead = monotonic() - start - seconds
        if self._spare() > 1:
            self._finish(student, plan, aim, self._spare(), measured)

    def _plan(self, aim: float) -> Plan:
        """The plan with the least error among those for each input size."""
        total, compressible = self._trials.baseline_ms, self._planners[0].original.milliseconds
        fixed = max(total - compressible, 0.03 * compressible)
        room = 0.995 * (self._goal.max_bytes or math.inf) - self._other_bytes

        def at_size(planner: Planner) -> Plan:
            milliseconds = (compressible + fixed) / aim - fixed * planner.scale**2
            # However much time is out of reach, a higher aim has to ask for a smaller network.
            return planner.plan(max(milliseconds, compressible / aim**3), room / self._per_weight)

        return min(map(at_size, self._planners), key=lambda plan: plan.error)

    def _finish(
        self, student: Student, plan: Plan, aim: float, seconds: float, speedup: float = 0
    ) -> list[Candidate]:
        """Distil, export, judge and record. `speedup` is that of the first precision, if known."""
        seconds = min(seconds, self._spare())
        steps = self._compressor.distill(student, seconds) if seconds > 0 else 0
        network = self._compressor.as_network(student)
        found: list[Candidate] = []
        taken = {c.name.split(".")[0] for c in self._journal.candidates} - {"plain"}
        label = f"try{len(taken) + 1}"
        try:
            for name, precision in self._trials.write(network, label):
                ratio = speedup if speedup and not found else self._trials.speedup(name)
                candidate = self._trials.judge(
                    name, precision, ratio, self._trials.baseline_ms / ratio
                )
                found.append(replace(candidate, aim=aim, distilled_steps=steps))
                drop = candidate.comparison.drop
                say(f"{name}: {ratio:.2f}x, {size(candidate.bytes)}, drop {drop}")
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
