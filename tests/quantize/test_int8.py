import numpy as np
import onnx
import onnx_ir as ir
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import edgecnn
from edgecnn import CheckError
from edgecnn.evaluate.compare import relative_error
from edgecnn.graph.divergence import node_errors
from edgecnn.graph.edit import constant
from edgecnn.graph.int8_file import int8_file, providers_in_file
from edgecnn.graph.int8_rewrites import OPTIONAL, rewritten
from edgecnn.graph.summary import int8_share, load_graph
from edgecnn.quantize.layers import find_layers
from edgecnn.runtime import second_graph
from tests.quantize.networks import Network, blocks

SWISHES = [("excite", "hardswish"), ("excite", "silu")]


def both_graphs(file):
    return file, onnx.load_from_string(second_graph.unpack(file.SerializeToString()))


@settings(max_examples=25)
@example(SWISHES, 0)
@given(blocks, st.sampled_from([0, 0, 2, 3]))
def test_any_network_keeps_its_outputs_in_both_engines_graphs(blocks, every):
    network = Network(blocks)
    names = [layer.name for layer in find_layers(network.model.graph).values()]
    for proto in both_graphs(network.file("cpu", names[::every] if every else ())):
        onnx.checker.check_model(proto, full_check=True)
        assert relative_error(network.outputs(), network.outputs(proto)) < 0.04


def test_each_engines_graph_is_fitted_as_it_rounds():
    """Bias correction leaves no mean error on the calibration images, unless the graph changes."""
    network, fitted = Network(SWISHES[:1] * 2), slice(64)
    expected = network.outputs(images=fitted)
    for proto in (*both_graphs(network.file()), network.file("openvino")):
        errors = network.outputs(proto, fitted) - expected
        assert np.abs(errors.mean(0)).max() < 0.02 * errors.std()


def test_the_second_graph_brings_its_own_biases_but_no_weights():
    def stored(proto, kind):
        return sum(len(one.raw_data) for one in proto.graph.initializer if one.data_type == kind)

    main, second = both_graphs(Network(SWISHES, width=64).file())  # which has the first's too
    assert stored(second, onnx.TensorProto.INT32) > 1.5 * stored(main, onnx.TensorProto.INT32)
    assert stored(second, onnx.TensorProto.INT8) < 1.1 * stored(main, onnx.TensorProto.INT8)


@pytest.mark.parametrize("activation", ["relu", "hardswish"])
def test_a_draft_has_the_size_of_the_file(activation):
    network = Network([("excite", activation)] * 2, width=32)
    drafts = network.quantizer().quantize((), providers_in_file("cpu"), is_draft=True)
    assert int8_file(drafts).ByteSize() == pytest.approx(network.file().ByteSize(), rel=0.005)


@settings(max_examples=25)
@given(
    st.integers(1, 7),
    st.sampled_from([1, 2, 3, 4]),
    st.sampled_from(["pads = [1, 1, 1, 1]", "pads = [0, 3, 2, 0]", 'auto_pad = "SAME_UPPER"']),
    st.sampled_from([1, 3]),
    st.sampled_from([10, 12, 16]),
)
def test_rewrites_of_integers_change_no_bit(kernel, stride, padding, channels, width):
    network = Network([("excite", "relu")], width, (kernel, stride, padding), channels)
    quantized = network.quantizer(8).draft()
    changed, applied = rewritten(quantized, "cpu", ["float rows"])
    np.testing.assert_array_equal(network.outputs(changed), network.outputs(quantized))
    assert ("whole vectors" in applied) == (width != 16)
    assert channels == 1 or len({"pixel groups", "fourth channel"} & set(applied)) == 1
    assert stride in (2, 4) or "pixel groups" not in applied


def test_each_rewrite_fires_and_can_be_skipped():
    quantized = Network(SWISHES).quantizer().draft()
    assert rewritten(quantized, "cpu")[1] == (*list(OPTIONAL)[:3], "float rows")
    assert rewritten(quantized, "cpu", list(OPTIONAL)[:3])[1] == ("fourth channel", "float rows")
    assert rewritten(quantized, "openvino")[1] == (
        "fused activations",
        "plain input",
        "whole vectors",
    )


@pytest.mark.parametrize("activation", ["relu", "hardswish", "silu"])
def test_channels_of_very_different_sizes(activation):
    network = Network([("depthwise", activation)], spread=1)
    expand, depthwise = list(find_layers(network.model.graph).values())[1:3]
    sizes = np.geomspace(1, 300, len(expand.weights), dtype=np.float32)[:, None, None, None]
    for layer, weights in (
        (expand, expand.weights * sizes),
        (depthwise, depthwise.weights / sizes),
    ):
        layer.node.inputs[1].const_value = ir.tensor(weights)
    found = network.outputs(network.file())
    assert relative_error(network.outputs(), found) < 0.02


def test_fitting_beats_the_nearest_level():
    network = Network([("plain", "relu")] * 3)
    fitted, nearest = (
        relative_error(network.outputs(), network.outputs(model))
        for model in (network.file(), network.quantizer().draft())
    )
    assert fitted < 0.6 * nearest


def test_no_two_neighbouring_weights_overflow_16_bits():
    network = Network([("plain", "relu"), ("grouped", "relu"), ("mlp", "relu")])
    quantized = network.quantizer().quantize()["cpu"]
    largest = []
    for node in quantized.graph:
        if node.op_type in ("Conv", "Gemm", "MatMul"):
            weights = constant(node.inputs[1].producer().inputs[0]).astype(int)
            weights = weights.T if node.op_type == "MatMul" else weights
            largest.append(np.abs(weights).max())
            if weights.shape[1] % 2 == 0:
                assert np.abs(weights[:, ::2] + weights[:, 1::2]).max() <= 128
    assert largest[0] <= 64 and min(largest[1:]) > 100


def test_dead_channels_and_huge_biases():
    network = Network([("excite", "hardswish"), ("plain", "relu6")])
    for layer in list(find_layers(network.model.graph).values())[:-1]:
        weights = layer.weights.copy()
        weights[0], weights[1] = 0, weights[1] * 1e-12
        layer.node.inputs[1].const_value = ir.tensor(weights)
    found = network.outputs(network.file())
    assert relative_error(network.outputs(), found) < 0.03


@pytest.mark.parametrize(("count", "allowed"), [(1, 0.35), (4, 0.1)])
def test_very_few_images(count, allowed):
    network = Network([("residual", "relu")])
    found = network.outputs(network.file(count=count))
    assert relative_error(network.outputs(), found) < allowed


def test_a_layer_that_gives_nan_is_named():
    network = Network([])
    layer = next(iter(find_layers(network.model.graph).values()))
    layer.node.inputs[1].const_value = ir.tensor(layer.weights * np.nan)
    with pytest.raises(CheckError, match="Conv gives NaN"):
        network.quantizer()


def test_what_may_be_faster_in_float_leaves_an_int8_file():
    quantizer = Network([("plain", "relu"), *SWISHES], width=32).quantizer(8)
    small, *narrow = quantizer.perhaps_faster_in_float()
    assert len(small) == 3  # the depthwise layer and the gate of the block with SiLU
    assert 0.9 <= int8_share(rewritten(quantizer.draft(sum(narrow, small)), "cpu")[0]) < 1


def test_a_start_of_the_network_ends_before_a_narrow_map():
    network = Network([("excite", "hardswish"), ("depthwise", "relu"), ("plain", "relu")])
    names = tuple(layer.name for layer in find_layers(network.model.graph).values())
    assert network.quantizer(8).starts() == [names[:-2]]  # not in a wide block, or at a gate


def test_the_integer_gate_is_a_half_at_zero_however_coarse_the_steps():
    quantized = Network([("depthwise", "hardswish")], spread=0.1).quantizer().draft()
    gates = [node for node in rewritten(quantized, "cpu")[0].graph if node.name.endswith("/gate")]
    for gate in gates:
        levels, scales = map(constant, gate.inputs[2].producer().inputs)
        np.testing.assert_allclose(levels * scales, 0.5, atol=1 / 255)
    assert len(gates) == 2


def test_each_nodes_error_is_found_through_every_rewrite(modern):
    network = Network([("excite", "hardswish"), ("excite", "silu"), ("grouped", "relu6")])
    errors = node_errors(network.model, load_graph(modern[0]), network.card, modern[1][:8])
    assert len(errors) > 20 and 0 < max(errors.values()) < 0.1


def test_an_int8_file_of_ours_can_be_a_source(modern, tmp_path):
    for file in edgecnn.export(modern[0], out=tmp_path).files:
        found, expected = (edgecnn.Predictor(x).run(modern[1]) for x in (file.path, modern[0]))
        assert relative_error(expected, found) < 0.02
