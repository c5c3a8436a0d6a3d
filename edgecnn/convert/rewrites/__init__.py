"""Rewrites that change a graph's speed and, up to rounding, not its answers."""

import onnx_ir as ir
from onnx_ir.passes import common

from .fixed_reshapes import fix_reshapes
from .fold_normalization import fold_normalization
from .identity_pools import drop_identity_pools
from .spatial_means import pool_spatial_means
from .split_phases import split_phases

REWRITES = [fix_reshapes, drop_identity_pools, pool_spatial_means, fold_normalization, split_phases]


def rewrite(model: ir.Model) -> None:
    """Apply every rewrite in place."""
    for step in REWRITES:
        step(model.graph)
        common.RemoveUnusedNodesPass()(model)
