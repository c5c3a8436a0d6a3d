import base64
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgecnn
from edgecnn import ModelError, Predictor, ProviderError
from edgecnn.evaluate.compare import relative_error
from edgecnn.graph.write import add_card, metadata_entry, write_graph
from edgecnn.runtime import openvino, second_graph
from edgecnn.runtime.wire import INITIALIZER, field_header, graph_parts
from edgecnn.support.zoo import LENET5_FILE
from tests.helpers import cli, python, refused
from tests.quantize.networks import Network


@pytest.mark.parametrize(("precision", "allowed"), [("fp32", 1e-5), ("fp16", 2e-3), ("int8", 0.01)])
def test_each_caller_gets_onnx_runtimes_answer(exported, digits, precision, allowed):
    predictor = Predictor(exported[precision], "openvino", max_batch=4)
    pixels = digits[0][:66, ..., None]
    with ThreadPoolExecutor(4) as pool:
        found = np.concatenate(list(pool.map(predictor.run, np.split(pixels, 6))))
    assert relative_error(Predictor(exported[precision]).run(pixels), found) < allowed
    assert predictor.self_check().passed


def convolutions(predictor):
    """The element type that each of OpenVINO's convolution kernels reads."""
    graph = predictor.engine.prepared[1].request.get_compiled_model().get_runtime_model()
    facts = [node.get_rt_info() for node in graph.get_ordered_ops()]
    return [x["runtimePrecision"].astype(str) for x in facts if x["layerType"] == "Convolution"]


@pytest.mark.parametrize("provider", ["cpu", "openvino"])
def test_int8_runs_in_integers_whichever_provider_it_was_made_for(tmp_path, provider):
    network, path = Network([("excite", "hardswish"), ("excite", "silu")]), tmp_path / "net.onnx"
    write_graph(network.file(provider), path)
    add_card(path, network.card)
    predictor = Predictor(path.read_bytes(), "openvino", 1)
    assert len(kernels := convolutions(predictor)) == 11 and set(kernels) <= {"u8", "i8"}
    assert relative_error(network.outputs(), predictor.run(network.images[64:])) < 0.02
    assert (second_graph.unpack(path) is None) == (provider == "openvino")


def test_an_edited_graph_runs_as_edited(exported, digits):
    model, pixels = onnx.load(exported["int8"]), digits[0][:1, ..., None]
    model.graph.node[-1].output[0] = "before"
    model.graph.node.append(onnx.helper.make_node("Neg", ["before"], ["logits"]))
    found = Predictor(model.SerializeToString(), "openvino").run(pixels)
    assert relative_error(-Predictor(exported["int8"]).run(pixels), found) < 0.02


def pointing_elsewhere():
    tensor = onnx.TensorProto(name="w", external_data=[{"key": "location", "value": "secret"}])
    return onnx.ModelProto(graph=onnx.GraphProto(initializer=[tensor])).SerializeToString()


@pytest.mark.parametrize("content", [b"no zlib", zlib.compress(pointing_elsewhere())])
def test_a_damaged_second_graph(exported, content):
    entries = {entry.key: entry.value for entry in onnx.load(exported["int8"]).metadata_props}
    text = f"{entries[second_graph.KEY][:9]}{base64.b64encode(content).decode()}"
    damaged = exported["int8"].read_bytes() + metadata_entry(second_graph.KEY, text)
    with pytest.raises(ModelError, match="OpenVINO graph is damaged"):
        Predictor(damaged, "openvino")


@given(st.integers(0, 40_000))
def test_written_fields_read_back(length):
    tensor = onnx.TensorProto(raw_data=bytes(length)).SerializeToString()
    graph = field_header(INITIALIZER, len(tensor)) + tensor
    model = field_header(7, len(graph)) + graph
    assert graph_parts(model, INITIALIZER) == [tensor]
    assert len(onnx.load_from_string(model).graph.initializer[0].raw_data) == length


def test_the_commands_say_what_ran(tmp_path):
    report = edgecnn.export("lenet5", provider="openvino", out=tmp_path)
    assert report.passed and "OpenVINO 20" in str(report.machine)
    path = report.files[1].path
    [timing] = edgecnn.bench(path, provider="openvino", seconds=0.05).timings
    assert timing.provider == report.machine.library and timing.threads == 1
    assert cli("validate", path, "--provider=openvino").code == 0
    assert edgecnn.doctor().providers["openvino"] == "works"


def test_a_model_that_it_cannot_run_goes_to_no_other_engine():
    model = onnx.load(LENET5_FILE)
    model.graph.node[-1].output[0] = "before"
    scaler = onnx.helper.make_node("Binarizer", ["before"], ["logits"], domain="ai.onnx.ml")
    model.graph.node.append(scaler)
    model.opset_import.add(domain="ai.onnx.ml", version=1)
    assert Predictor(model.SerializeToString()).engine
    with pytest.raises(ProviderError, match=r"OpenVINO cannot run.*Binarizer"):
        Predictor(model.SerializeToString(), "openvino")


def test_without_the_extra(monkeypatch):
    monkeypatch.setattr(openvino, "_library", openvino._library.__wrapped__)
    monkeypatch.setitem(sys.modules, "openvino", None)
    for command in (["bench"], ["validate", LENET5_FILE], ["export", "lenet5"]):
        assert "pip install '.[openvino]'" in refused(*command, "--provider=openvino")


def test_its_telemetry_is_never_loaded():
    script = """import sys, edgecnn
assert edgecnn.Predictor(sys.argv[1], "openvino").self_check().passed
print([name for name in sys.modules if "telemetry" in name or ".ovc" in name or name == "torch"])"""
    assert python(script, LENET5_FILE).strip() == "[]"
