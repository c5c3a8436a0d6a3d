"""The short list of recipes: the source as it is, at each precision."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from time import monotonic

from ..evaluate.budget import Verdict
from ..measure.latency import measure_latency
from ..measure.target import Target
from ..measure.workload import load_workload
from ..quantize.sensitivity import best_method, most_sensitive_first
from ..runtime.errors import some
from ..support.progress import say
from .build import Builder
from .candidate import Candidate, Recipe

_TIMING_SECONDS = 0.4  # for each file: precisions differ by far more than the noise in that


def build_plain(
    builder: Builder, precision: str, target: Target, deadline: float = math.inf
) -> Candidate:
    """The best file of this precision, which may still be over the budget."""
    say(f"Writing and checking {precision}")
    recipe = Recipe(precision, source_precision=builder.source.card.precision)
    if precision == "int8" and recipe.source_precision != "int8":
        return _Int8Search(builder, target, deadline).run()
    return builder.build(recipe, target, f"plain.{precision}")


def with_latencies(
    builder: Builder, candidates: Sequence[Candidate], target: Target
) -> list[Candidate]:
    """Time the candidates against each other."""
    calls = [load_workload(candidate.file(builder.folder), target).call for candidate in candidates]
    found = measure_latency(dict(enumerate(calls)), _TIMING_SECONDS)
    return [replace(one, latency_ms=found[i].p50) for i, one in enumerate(candidates)]


class _Int8Search:
    """All in int8 first, then the best calibration, then the most sensitive layers in float."""

    def __init__(self, builder: Builder, target: Target, deadline: float) -> None:
        self._builder, self._target, self._deadline = builder, target, deadline
        self._tried: list[Candidate] = []

    def run(self) -> Candidate:
        builder, best = self._builder, self._try(Recipe("int8"))
        if builder.policy.ruling(best).verdict == Verdict.WITHIN or monotonic() > self._deadline:
            return best
        traced = builder.trace(best.recipe)
        calibrated = traced.model, traced.card, traced.observed, traced.calibration
        recipe = Recipe("int8", best_method(*calibrated))
        if recipe != best.recipe:
            best = self._better(self._try(recipe), best)
        if not builder.policy.is_allowed(best) and monotonic() < self._deadline:
            best = self._bisect(best, recipe, most_sensitive_first(*calibrated, recipe.calibration))
        if len(self._tried) > 1:
            kept = best.recipe.float_layers
            floats = f", and {len(kept)} layers left in float: {some(kept)}" if kept else ""
            builder.notes.append(
                f"The best of {len(self._tried)} tries at int8 has {best.recipe.calibration} "
                f"calibration{floats}. The validation images made that choice."
            )
        return builder.settle(best, self._target)  # more tries call for more proof

    def _bisect(self, best: Candidate, recipe: Recipe, layers: list[str]) -> Candidate:
        """Find how few of the first `layers` have to stay in float."""
        too_few, enough = 0, len(layers)  # with every layer in float it would be no int8 file
        while enough - too_few > 1 and monotonic() < self._deadline:
            count = (too_few + enough) // 2
            candidate = self._try(replace(recipe, float_layers=tuple(layers[:count])))
            if self._builder.policy.is_allowed(candidate):
                enough = count
            else:
                too_few = count
            best = self._better(candidate, best)
        return best

    def _better(self, new: Candidate, old: Candidate) -> Candidate:
        """`new` if it is accurate, or is the nearer of two misses. The other's file is removed."""
        is_allowed = self._builder.policy.is_allowed
        is_nearer = new.comparison.drop.points < old.comparison.drop.points
        winner, loser = (
            (new, old) if is_allowed(new) or (is_nearer and not is_allowed(old)) else (old, new)
        )
        loser.file(self._builder.folder).unlink()
        return winner

    def _try(self, recipe: Recipe) -> Candidate:
        name = f"plain{len(self._tried) + 1}.int8" if self._tried else "plain.int8"
        self._tried.append(candidate := self._builder.build(recipe, self._target, name))
        floats, drop = len(recipe.float_layers), candidate.comparison.drop
        say(f"int8, {recipe.calibration}, {floats} layers in float: drop {drop}")
        return candidate
