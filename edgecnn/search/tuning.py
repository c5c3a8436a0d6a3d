"""The fastest of the ways to write an int8 graph, found by timing drafts on the target."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ..graph.int8_file import compact
from ..graph.int8_rewrites import OPTIONAL, rewritten
from ..graph.taps import feed
from ..measure.latency import time_rounds
from ..measure.target import Target
from ..runtime.probe import probe_pixels
from ..support.progress import say
from .build import Traced
from .candidate import Recipe

_ROUNDS, _TURN_SECONDS = 16, 0.004
# Another way has to win three rounds in four by this ratio, or noise would change the file.
_CLEAR_WIN = 1.02


class _Timed(NamedTuple):
    """A recipe, its graph before any rewrite, a call that runs it, and the rewrites applied."""

    recipe: Recipe
    draft: ir.Model
    call: Callable[[], object]
    applied: tuple[str, ...]


def fastest_recipe(traced: Traced, target: Target) -> Recipe:
    """It starts from what is fastest on x86, and tries one change at a time."""
    say("Timing the ways to write int8")
    best = _open(traced, target, Recipe("int8", target.provider))
    for small in traced.quantizer.perhaps_faster_in_float():
        rival = _open(traced, target, best.recipe.with_float_layers(small))
        best = rival if _wins(rival, best) else best
    for name in OPTIONAL:
        if name in best.applied:
            recipe = replace(best.recipe, skipped_rewrites=(*best.recipe.skipped_rewrites, name))
            rival = _open(traced, target, recipe, best.draft)
            best = rival if _wins(rival, best) else best
    return best.recipe


def free_float_starts(traced: Traced, target: Target, recipe: Recipe) -> list[Recipe]:
    """`recipe` with ever longer starts of the network in float, until that makes it slower.

    Narrow layers gain little from int8, so in a very small network these can be most of it.
    """
    say("Timing the first layers in float")
    holder, found = _open(traced, target, recipe), []
    for start in traced.quantizer.starts():
        if (longer := recipe.with_float_layers(start)) == recipe:
            continue
        if _wins(holder, _open(traced, target, longer)):
            break
        found.append(longer)
    return found


def _open(traced: Traced, target: Target, recipe: Recipe, draft: ir.Model | None = None) -> _Timed:
    draft = draft or traced.quantizer.draft(recipe.float_layers)
    model, applied = rewritten(draft, recipe.provider, recipe.skipped_rewrites)
    # One thread gives steadier ratios, and ranks the kernels as more would.
    engine = target.traits.engine(compact(model).SerializeToString(), target.threads or 1)
    inputs = feed(probe_pixels(traced.card.preprocessing), traced.card)
    return _Timed(recipe, draft, engine.calls(inputs).run, applied)


def _wins(rival: _Timed, holder: _Timed) -> bool:
    rounds = time_rounds({"rival": rival.call, "holder": holder.call}, 0, _ROUNDS, _TURN_SECONDS)
    new, old = (np.array([turn.min() for turn in turns]) for turns in rounds.values())
    return bool(np.percentile(old / new, 25) > _CLEAR_WIN)
