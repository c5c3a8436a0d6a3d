"""Rewrites that change a graph's speed and, up to rounding, not its answers.

Each is a pattern, a check and a replacement, in a file of its own.
"""

from collections.abc import Sequence

import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript.rewriter import RewriteRule, RewriteRuleSet

from . import (
    channel_order,
    fixed_reshapes,
    fold_normalization,
    identity_pools,
    spatial_means,
    split_phases,
)

RULES = [
    rule
    for module in (
        fixed_reshapes,
        identity_pools,
        spatial_means,
        channel_order,
        fold_normalization,
        split_phases,
    )
    for rule in module.RULES
]


def rewrite(model: ir.Model, rules: Sequence[RewriteRule] = RULES) -> None:
    """Apply each rule in turn, in place. New nodes take the names of those that they replace."""
    for rule in rules:
        if RewriteRuleSet([rule]).apply_to_model(model):
            common.LiftConstantsToInitializersPass(size_limit=0)(model)
            common.RemoveUnusedNodesPass()(model)
    common.IdentityEliminationPass()(model)
