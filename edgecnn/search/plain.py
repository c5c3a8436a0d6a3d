"""The short list of recipes: the source as it is, at each precision."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..measure.latency import measure_latency
from ..measure.target import Target
from ..measure.workload import load_workload
from ..runtime.errors import some
from ..support.progress import say
from .build import Builder, Traced
from .candidate import Candidate, Recipe
from .tuning import fastest_recipe, free_float_starts

# Each try leaves this share of the error that rounding activations causes. The last leaves none.
_ERROR_SHARES = (0.4, 0.15, 0.04)
_MOST_STARTS = 2  # to try, of the longest: they are all about as fast, and each try takes time
_TIMING_SECONDS = 0.4  # for each file: precisions differ by far more than the noise in that


def build_plain(builder: Builder, precision: str, target: Target) -> Candidate:
    """The best file of this precision, which may still be over the budget."""
    say(f"Writing and checking {precision}")
    recipe = Recipe(precision, source_precision=builder.source.card.precision)
    if precision == "int8" and recipe.source_precision != "int8":
        return _Int8Search(builder, target).run()
    return builder.build(recipe, target, f"plain.{precision}")


def with_latencies(
    builder: Builder, candidates: Sequence[Candidate], target: Target
) -> list[Candidate]:
    """Time the candidates against each other."""
    calls = [load_workload(candidate.file(builder.folder), target).call for candidate in candidates]
    found = measure_latency(dict(enumerate(calls)), _TIMING_SECONDS)
    return [replace(one, latency_ms=found[i].p50) for i, one in enumerate(candidates)]


class _Int8Search:
    """The fastest int8 graph, then more and more of its layers in float."""

    def __init__(self, builder: Builder, target: Target) -> None:
        self._builder, self._target = builder, target
        self._tries = 0

    def run(self) -> Candidate:
        builder = self._builder
        traced = builder.trace(Recipe("int8"))
        fastest = fastest_recipe(traced, self._target)
        best = self._try(fastest)
        recipes = self._more_in_float(traced, fastest)
        while not builder.policy.is_allowed(best) and (recipe := next(recipes, None)):
            best = self._better(self._try(recipe), best)
        if (count := traced.calibration.count) < len(traced.images):
            builder.notes.append(f"{count} of the images calibrated int8, to bound its memory.")
        self._explain(fastest.float_layers, best.recipe.float_layers[len(fastest.float_layers) :])
        return builder.settle(best, self._target)  # more tries call for more proof

    def _more_in_float(self, traced: Traced, fastest: Recipe) -> Iterator[Recipe]:
        """First the layers that cost no time in float, then those that cause the most error."""
        starts = free_float_starts(traced, self._target, fastest)
        yield from starts[-_MOST_STARTS:]
        recipe = starts[-1] if starts else fastest
        errors = traced.quantizer.errors(recipe.float_layers)
        left = np.cumsum([*errors.values(), 0][::-1])[::-1]  # with so many of them in float
        counts = {max(1, int(np.argmax(left <= share * left[0]))) for share in _ERROR_SHARES}
        for count in sorted(counts | {len(errors)}):
            yield recipe.with_float_layers(tuple(errors)[:count])

    def _explain(self, for_speed: Sequence[str], for_accuracy: Sequence[str]) -> None:
        if for_speed:
            self._builder.notes.append(
                f"{len(for_speed)} small layers compute in float, which timed faster here: "
                f"{some(for_speed, 2)}."
            )
        if for_accuracy:
            self._builder.notes.append(
                f"The best of {self._tries} tries at int8 has {len(for_accuracy)} layers left in "
                f"float: {some(for_accuracy)}. The validation images made that choice."
            )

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
        self._tries += 1
        candidate = self._builder.build(
            recipe, self._target, f"plain{self._tries}.int8" if self._tries > 1 else "plain.int8"
        )
        say(f"int8, {len(recipe.float_layers)} layers in float: drop {candidate.comparison.drop}")
        return candidate
