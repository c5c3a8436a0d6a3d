"""The fastest of the ways to write an int8 graph, found by timing drafts on the target."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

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


def fastest_recipe(traced: Traced, target: Target) -> Recipe:
    """It starts from what is fastest on x86, and tries one change at a time."""
    quantizer, best = traced.quantizer, Recipe("int8", target.provider)
    inputs = feed(probe_pixels(traced.card.preprocessing), traced.card)
    say("Timing the ways to write int8")

    def opened(draft: ir.Model, recipe: Recipe) -> tuple[Callable[[], object], tuple[str, ...]]:
        model, applied = rewritten(draft, recipe.provider, recipe.skipped_rewrites)
        # One thread gives steadier ratios, and ranks the kernels as more would.
        engine = target.traits.engine(compact(model).SerializeToString(), target.threads or 1)
        return engine.calls(inputs).run, applied

    draft = quantizer.quantize(fitted=False)
    call, applied = opened(draft, best)
    for small in quantizer.perhaps_faster_in_float():
        recipe = replace(best, float_layers=tuple(dict.fromkeys(best.float_layers + small)))
        other = quantizer.quantize(recipe.float_layers, fitted=False)
        rival, changes = opened(other, recipe)
        if _wins(rival, call):
            best, draft, call, applied = recipe, other, rival, changes
    for name in OPTIONAL:
        if name in applied:
            recipe = replace(best, skipped_rewrites=(*best.skipped_rewrites, name))
            rival, changes = opened(draft, recipe)
            if _wins(rival, call):
                best, call, applied = recipe, rival, changes
    return best


def _wins(rival: Callable[[], object], holder: Callable[[], object]) -> bool:
    rounds = time_rounds({"rival": rival, "holder": holder}, 0, _ROUNDS, _TURN_SECONDS)
    new, old = (np.array([turn.min() for turn in turns]) for turns in rounds.values())
    return bool(np.percentile(old / new, 25) > _CLEAR_WIN)
