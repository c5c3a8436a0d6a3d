import numpy as np
import onnx
import onnx_ir as ir
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgecnn.graph.rewrites import rewrite
from edgecnn.runtime.session import cpu_session


def rewritten(body, shape, **arrays):
    """The operators after rewriting. The answers must be as before."""
    header = f'<ir_version: 8, opset_import: ["" : 18]> g (float[N,{str(shape)[1:-1]}] x) => (y)'
    model = onnx.parser.parse_model(f"{header} {{ {body} }}")
    random = np.random.default_rng(0)
    for name, spec in arrays.items():
        array = (
            random.normal(size=spec).astype(np.float32) if type(spec) is tuple else np.array(spec)
        )
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    changed = ir.from_proto(onnx.load_from_string(model.SerializeToString()))
    rewrite(changed)
    feeds = {"x": random.normal(size=(2, *shape)).astype(np.float32)}
    before, after = (
        cpu_session(proto.SerializeToString(), 1).run(None, feeds)[0]
        for proto in (model, ir.to_proto(changed))
    )
    np.testing.assert_allclose(after, before, atol=2e-5 * max(1, np.abs(before).max()))
    return [node.op_type for node in changed.graph]


@given(st.integers(1, 3), st.integers(0, 1), st.integers(1, 2), st.booleans())
def test_normalization_folds_except_for_the_mean_before_padding(channels, pad, stride, bias):
    body = f"""a = Sub(x, m)  b = Mul(a, s)
        y = Conv <pads = {[pad] * 4}, strides = {[stride] * 2}> (b, w{", c" * bias})"""
    each = (1, channels, 1, 1)
    found = rewritten(body, (channels, 7, 6), m=each, s=each, w=(4, channels, 3, 3), c=(4,))
    assert found == ["Sub"] * pad + ["Conv"]


@given(st.lists(st.integers(0, 2), min_size=3, max_size=3))
def test_only_a_new_order_of_all_the_channels_folds(order):
    found = rewritten(
        "a = Gather <axis = 1> (x, i)  y = Conv(a, w)", (3, 5, 5), i=order, w=(4, 3, 3, 3)
    )
    assert found == ["Gather"] * (len(set(order)) < 3) + ["Conv"]


def test_two_convolutions_with_one_set_of_weights_fold_apart():
    body = "a = Mul(x, s)  b = Conv(a, w)  c = Mul(b, t)  y = Conv(c, w)"
    each = (1, 2, 1, 1)
    assert rewritten(body, (2, 4, 4), s=each, t=each, w=(2, 2, 1, 1)) == ["Conv", "Conv"]


def test_a_depthwise_convolution_keeps_its_scale():
    body = "a = Mul(x, s)  y = Conv <group = 2> (a, w)"
    assert rewritten(body, (2, 4, 4), s=(1, 2, 1, 1), w=(2, 1, 3, 3)) == ["Mul", "Conv"]


def test_a_scale_with_another_reader_stays():
    body = "b = Mul(x, s)  c = Conv(b, w)  y = Add(b, c)"
    assert "Mul" in rewritten(body, (2, 4, 4), s=(1, 2, 1, 1), w=(2, 2, 1, 1))


@given(
    st.tuples(st.integers(1, 3), st.integers(9, 14), st.integers(9, 14)),
    st.integers(1, 10),
    st.tuples(st.integers(4, 7), st.integers(5, 6)),
    st.sampled_from(["Relu", "Tanh", "LeakyRelu <alpha = 0.3>"]),
    st.sampled_from(["", "", "", "conv pads", "conv strides", "ceil"]),
)
def test_phases(shape, filters, kernel, activation, obstacle):
    conv = {"conv pads": "<pads = [1, 1, 1, 1]>", "conv strides": "<strides = [2, 2]>"}
    body = f"""a = Conv {conv.get(obstacle, "")} (x, w, b)  r = {activation} (a)
        y = AveragePool <kernel_shape = [2, 2], strides = [2, 2],
                         ceil_mode = {int(obstacle == "ceil")}> (r)"""
    found = rewritten(body, shape, w=(filters, shape[0], *kernel), b=(filters,))
    fires = filters <= 8 and min(kernel) >= 5 and not obstacle
    assert found[-1] == ("Conv" if fires else "AveragePool")


@pytest.mark.parametrize(("stride", "expected"), [(1, ["Relu"]), (2, ["Relu", "AveragePool"])])
def test_identity_pools(stride, expected):
    body = f"r = Relu(x)  y = AveragePool <kernel_shape = [1, 1], strides = {[stride] * 2}> (r)"
    assert rewritten(body, (2, 4, 4)) == expected


@given(st.sampled_from([[2, 3], [-1, -2], [1, 2], [3]]), st.integers(0, 1))
def test_spatial_means(axes, keep):
    found = rewritten(f"y = ReduceMean <keepdims = {keep}> (x, axes)", (3, 4, 5), axes=axes)
    assert (found[0] == "GlobalAveragePool") == (axes in ([2, 3], [-1, -2]))


def test_shape_arithmetic_goes():
    body = "n = Shape <end = 1> (x)  s = Concat <axis = 0> (n, rest)  y = Reshape(x, s)"
    assert rewritten(body, (2, 3, 4), rest=[24]) == ["Reshape"]
