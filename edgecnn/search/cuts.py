"""The long list of recipes: the source pruned and factorized, at one aim after another."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic

import torch

from ..compress.compressor import Compressor
from ..compress.plan import Plan
from ..data.pixels import Pixels
from ..networks.network import Network
from ..networks.source import Source
from ..support.progress import say
from ..support.units import size
from ..training.processes import join_processes
from .aims import STUDYING, Aims, make_planners
from .build import Builder
from .candidate import Candidate, Recipe
from .standings import Standings

_CLOSE = 1.5  # a precision this near the fastest may overtake it once the network is cut
_FIRST_AIM = 1.4  # most networks give this much for next to nothing
_STRIDE = 1.7  # the most that one aim exceeds the last success by
_HIGHEST_AIM = 64  # by then nothing is left to cut
_RESOLUTION = 1.15  # aims closer than this are not worth a short try of their own
_LONG_REACH = 1.3  # long distillation succeeds about this far past where short distillation fails
_SHORT_TRY = 0.03  # of the time, which already ranks plans as a long try would
_LONG_TRIES, _LONG_SHARE = 2, 0.5  # the last tries share at least this much of the time
_OVERHEAD_MARGIN = 1.25  # exporting and checking take longer on some tries than on the last
# A speed-up should measure this much above the one asked for: enough to outlast the noise of a
# timing, and not so much that accuracy is given away.
_LEAST_MARGIN, _MOST_MARGIN = 1.03, 1.09
_MOST_RESIZES = 2  # one correction by the real size nearly always does
_MOST_DRAFTS = 5  # each corrects the aim by its measurement, which settles in two or three
_DRAFTS_SHARE = 0.2  # of the time; past this, learning gains more than a slightly milder plan


def why_no_cuts(source: Source) -> str | None:
    if not isinstance(source, Network):
        return "An ONNX source has no PyTorch layers to cut."
    if source.card.is_multi_label:
        return "Cuts keep a model's one best class, so a multi-label model gets none."
    return None


def search_cuts(
    builder: Builder,
    standings: Standings,
    plain: list[Candidate],
    seconds: float,
    deadline: float,
    overhead: float,
) -> list[str]:
    """Add cut candidates to `standings` until `deadline`. Returns notes on why there are none.

    `plain` has plain export's files, with the baseline first. `seconds` is the whole search's time.
    `overhead` guesses a try's seconds, without distilling.
    """
    source, target, baseline = builder.source, standings.target, plain[0]
    if reason := why_no_cuts(source):
        return [reason]
    assert isinstance(source, Network)
    if deadline - monotonic() < STUDYING * seconds + 2 * overhead:
        return ["There was no time to try cuts; raise --time."]
    with join_processes("auto") as processes:
        torch.manual_seed(0)
        images = Pixels(builder.roles.training, source.card.preprocessing)
        images.preload()  # or the first tries would spend their few seconds on that
        builder.compressor = Compressor(source, source.card.output, images, processes.device)
        if not builder.compressor.layers:
            return ["The model has no layers of a kind that can be cut."]
        as_it_runs = replace(target, threads=standings.race.baseline.threads)
        planners = make_planners(builder.compressor, baseline.precision, as_it_runs, seconds)
        aims = Aims(planners, baseline, builder.budget.max_bytes)
        recipes = [one.recipe for one in plain if one.speedup * _CLOSE >= 1]
        CutSearch(builder, standings, aims, recipes, deadline, overhead).run()
    return []


@dataclass(frozen=True)
class _Draft:
    """A plan's file before any distillation, which already has its speed and size."""

    aim: float
    plan: Plan
    recipe: Recipe
    file: Path
    fits: bool


class CutSearch:
    """`recipes` say what to make of each cut network, with the baseline's precision first."""

    def __init__(
        self,
        builder: Builder,
        standings: Standings,
        aims: Aims,
        recipes: list[Recipe],
        deadline: float,
        overhead: float,
    ) -> None:
        self._builder, self._standings, self._aims = builder, standings, aims
        self._recipes, self._deadline, self._overhead = recipes, deadline, overhead
        self._last = recipes[0]

    def run(self) -> None:
        budget = self._builder.budget
        needed = self._standings.baseline_ms / (budget.max_latency_ms or math.inf)
        if budget.speedup:
            self._reach(max(budget.speedup, needed))
        else:
            self._climb(max(_FIRST_AIM, needed))

    def _spare(self, tries: int = 1) -> float:
        """The seconds that remain after the overhead of so many tries."""
        return self._deadline - monotonic() - _OVERHEAD_MARGIN * tries * self._overhead

    def _climb(self, aim: float) -> None:
        """Bracket the fastest accurate aim with short tries, then push past it with long ones."""
        low, high, total = self._best_aim(), math.inf, self._spare()
        aim = max(aim, low * _RESOLUTION)
        while high / low >= _RESOLUTION and self._spare(_LONG_TRIES + 1) >= _LONG_SHARE * total > 0:
            if aim >= _HIGHEST_AIM:
                return
            found = self._try(self._aims.plan(aim), aim, _SHORT_TRY * total)
            low, high = (
                (aim, high) if any(map(self._builder.policy.is_promising, found)) else (low, aim)
            )
            aim = min(math.sqrt(low * high), low * _STRIDE)
        high = min(high, low * _STRIDE) * _LONG_REACH
        low, aim = self._best_aim(), math.sqrt(low * high)
        is_worth_two = self._spare(_LONG_TRIES) > _LONG_TRIES * self._overhead
        for left in range(_LONG_TRIES if is_worth_two else 1, 0, -1):
            if self._spare() <= 0:
                return
            found = self._try(self._plan_that_fits(aim), aim, self._spare(left) / left)
            low, high = (
                (aim, high) if any(map(self._builder.policy.is_trusted, found)) else (low, aim)
            )
            aim = min(math.sqrt(low * high), low * _STRIDE)

    def _plan_that_fits(self, aim: float) -> Plan:
        """A plan's size is only a forecast, so it is measured before a long try is spent on it."""
        plan, budget = self._aims.plan(aim), self._builder.budget
        for _ in range(_MOST_RESIZES):
            if not budget.max_bytes or plan == self._last.plan or self._spare(2) <= 0:
                break
            _, file, used = self._write(plan, "draft")
            file.unlink()
            if budget.is_small_enough(used):
                break
            plan = self._aims.plan(aim)
        return plan

    def _write(self, plan: Plan, name: str) -> tuple[Recipe, Path, int]:
        """The plan's file without any distillation, and its size, which corrects later plans."""
        recipe = replace(self._recipes[0], plan=plan)
        file = self._builder.write(recipe, name, is_draft=True)
        self._aims.learn_size(plan, used := self._builder.delivered_size(file))
        return recipe, file, used

    def _best_aim(self) -> float:
        accurate = filter(self._builder.policy.is_trusted, self._standings.candidates)
        return max((candidate.aim for candidate in accurate), default=1.0)

    def _reach(self, speedup: float) -> None:
        """Find the mildest plan that is fast enough, then spend the rest of the time on it."""
        drafts: list[_Draft] = []
        aim, least, most = speedup, speedup * _LEAST_MARGIN, speedup * _MOST_MARGIN
        time_to_settle = monotonic() + _DRAFTS_SHARE * self._spare()
        # After the first draft, time must remain for one more and for the try itself.
        while len(drafts) < _MOST_DRAFTS and self._spare(2 if drafts else 1) > 0:
            draft = self._draft(aim, drafts)
            drafts.append(draft)
            speeds = [self._speed(one) for one in drafts if one.fits]
            highest = most if monotonic() < time_to_settle else math.inf
            if any(least <= speed <= highest for speed in speeds):
                break
            aim = min(aim * math.sqrt(least * most) / self._speed(draft), _HIGHEST_AIM)
        for draft in drafts:
            draft.file.unlink()
        if not drafts:
            return
        fitting = [draft for draft in drafts if draft.fits] or drafts
        enough = [draft for draft in fitting if self._speed(draft) >= least]
        chosen = (
            min(enough, key=lambda one: one.plan.error) if enough else max(fitting, key=self._speed)
        )
        self._try(chosen.plan, chosen.aim, _SHORT_TRY * self._spare())  # for an interruption
        if self._spare() > 0:
            self._try(chosen.plan, chosen.aim, self._spare())

    def _draft(self, aim: float, rivals: list[_Draft]) -> _Draft:
        start, plan = monotonic(), self._aims.plan(aim)
        recipe, file, used = self._write(plan, f"draft{len(rivals) + 1}")
        draft = _Draft(aim, plan, recipe, file, self._builder.budget.is_small_enough(used))
        self._standings.race.run({one.recipe: one.file for one in (*rivals, draft)})
        say(f"A plan aimed at {aim:.2f}x measures {self._speed(draft):.2f}x and {size(used)}")
        self._overhead = max(self._overhead, monotonic() - start)
        return draft

    def _speed(self, draft: _Draft) -> float:
        return self._standings.race.speedup(draft.recipe) or 0

    def _try(self, plan: Plan, aim: float, seconds: float) -> list[Candidate]:
        """Distil, build at each precision, and record. The last try's plan goes on learning."""
        start, seconds = monotonic(), max(min(seconds, self._spare()), 0)
        learnt = seconds + (self._last.distill_seconds if plan == self._last.plan else 0)
        built, target, stem = [], self._standings.target, self._standings.next_name()
        for recipe in self._recipes:
            self._last = replace(recipe, plan=plan, distill_seconds=learnt)
            name = f"{stem}.{recipe.precision}"
            built.append(replace(self._builder.build(self._last, target, name), aim=aim))
        self._aims.learn_size(plan, built[0].bytes)
        found = self._standings.add(built)
        for one in found:
            say(f"{one.name}: {one.speedup:.2f}x, {size(one.bytes)}, drop {one.comparison.drop}")
        self._overhead = monotonic() - start - seconds
        return found
