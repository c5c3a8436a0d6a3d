import numpy as np
import onnx
import onnx_ir as ir
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import edgecnn
from edgecnn.graph.rewrites import ceil_pools, rewrite
from edgecnn.runtime.session import cpu_session
from tests.helpers import RGB


@given(
    st.sampled_from(["max", "average", "average with pads"]),
    st.integers(2, 4),
    st.integers(1, 3),
    st.integers(0, 2),
    st.integers(4, 9),
)
def test_the_rewrite_gives_pytorchs_numbers_without_ceil_mode(kind, kernel, stride, pad, side):
    pad, counts = min(pad, kernel // 2), kind.endswith("pads")
    settings = f"kernel_shape = {[kernel] * 2}, strides = {[stride] * 2}, pads = {[pad] * 4}"
    settings += ", ceil_mode = 1"
    node = (
        f"MaxPool <{settings}>"
        if kind == "max"
        else f"AveragePool <{settings}, count_include_pad = {counts:d}>"
    )
    header = f'<ir_version: 8, opset_import: ["" : 18]> g (float[N,2,{side},7] x) => (y)'
    rewrite(
        model := ir.from_proto(onnx.parser.parse_model(f"{header} {{ y = {node} (x) }}")),
        ceil_pools.RULES,
    )
    x = torch.randn(1, 2, side, 7, generator=torch.Generator().manual_seed(0))
    pool = (
        nn.MaxPool2d(kernel, stride, pad, ceil_mode=True)
        if kind == "max"
        else nn.AvgPool2d(kernel, stride, pad, True, counts)
    )
    [found] = cpu_session(ir.to_proto(model).SerializeToString(), 1).run(None, {"x": x.numpy()})
    assert found.shape == pool(x).shape and not any(map(ceil_pools.rounds_up, model.graph))
    np.testing.assert_allclose(found, pool(x), atol=1e-6)


def test_int8_after_a_window_that_is_skipped(colours, tmp_path):
    torch.manual_seed(0)
    pools = nn.MaxPool2d(2, 2, 1, ceil_mode=True), nn.AvgPool2d(3, 2, 1, ceil_mode=True)
    module = nn.Sequential(
        nn.Conv2d(3, 8, 3, 2), nn.ReLU(), *pools, nn.Flatten(), nn.Linear(200, 3)
    )
    files = edgecnn.export(
        module, data=colours / "red", labels="a,b,c", out=tmp_path, max_drop=50, **RGB
    ).files
    assert files[0].comparison.relative_error < 1e-5 and files[1].comparison.relative_error < 0.1
    assert not any(map(ceil_pools.rounds_up, ir.load(files[0].path).graph))
