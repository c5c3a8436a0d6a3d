import copy
import getpass
import shutil

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import edgecnn
from edgecnn import CheckError, InputError, ModelError, Predictor
from edgecnn.networks.load import load_network
from edgecnn.runtime.preprocess import normalize
from edgecnn.runtime.session import ort
from edgecnn.support import zoo
from tests.helpers import RGB, ROOT, photo, small_cnn

LABELS = ["red", "green", "blue"]


def fused_operators(path, scratch):
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(scratch / "fused.onnx"), 3
    ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return [node.op_type for node in onnx.load(scratch / "fused.onnx").graph.node]


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_the_file_format(exported, precision):
    model = onnx.load(exported[precision])
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, [(o.domain, o.version) for o in model.opset_import]) == (
        8,
        [("", 18)],
    )
    interface = [
        onnx.helper.printable_value_info(v) for v in (*model.graph.input, *model.graph.output)
    ]
    assert interface == ["%image[UINT8, batchx28x28x1]", "%logits[FLOAT, batchx10]"]
    content = exported[precision].read_bytes()
    assert not any(
        text.encode() in content for text in (str(ROOT), ".py", f"/{getpass.getuser()}/")
    )
    assert Predictor(exported[precision]).card.precision == precision


def test_the_bundled_file_matches_the_bundled_weights():
    assert edgecnn.validate(zoo.LENET5_FILE).failures == ()


def test_int8_runs_in_integers_with_seven_bit_weights(colours, tmp_path):
    report = edgecnn.export(small_cnn(), data=colours, labels=LABELS, out=tmp_path, **RGB)
    path = report.files[1].path
    found = fused_operators(path, tmp_path)
    assert (found.count("QLinearConv"), found.count("QGemm"), found.count("QuantizeLinear")) == (
        2,
        1,
        1,
    )
    arrays = map(onnx.numpy_helper.to_array, onnx.load(path).graph.initializer)
    weights = [array for array in arrays if array.dtype == np.int8 and array.ndim > 1]
    assert weights[0].shape[1] == 4 and max(np.abs(array).max() for array in weights) <= 64
    assert report.files[1].comparison.relative_error < 0.03


def test_the_callers_module_is_left_as_it_was(tmp_path):
    module = small_cnn()
    module[8].eval()
    before = copy.deepcopy(module.state_dict())
    report = edgecnn.export(module, labels=LABELS, out=tmp_path, input="float-nchw", **RGB)
    assert module.training and not module[8].training
    assert all(torch.equal(before[key], value) for key, value in module.state_dict().items())
    assert [path.name for path in tmp_path.iterdir()] == ["sequential.fp32.onnx"]
    assert any("For int8, pass --data" in note for note in report.notes)
    assert edgecnn.validate(report.fastest, against=module).passed


@pytest.mark.parametrize(("outputs", "last"), [(3, [nn.Softmax(1)]), (1, [nn.Sigmoid()]), (1, [])])
def test_probabilities_whatever_the_last_layer(colours, tmp_path, outputs, last):
    module = small_cnn(outputs, *last).eval()
    described = {"labels": LABELS[: max(outputs, 2)], **RGB}
    for file in edgecnn.export(module, data=colours / "red", out=tmp_path, **described).files:
        predictor = Predictor(file.path)
        batch = normalize(predictor.preprocess(photo())[None], predictor.card.preprocessing)
        expected = module(torch.from_numpy(batch))[0].detach()
        found = predictor.predict(photo()).probabilities
        np.testing.assert_allclose(
            found[-outputs:], expected if last else expected.sigmoid(), atol=0.02
        )
        assert found.sum() == pytest.approx(1, abs=1e-5)


def test_a_multi_label_model_is_refused(tmp_path):
    with pytest.raises(ModelError, match="does not choose one class"):
        edgecnn.export(small_cnn(3, nn.Sigmoid()), labels=LABELS, out=tmp_path, **RGB)


def test_fp16_keeps_what_would_overflow_in_fp32(tmp_path):
    module = small_cnn()
    module[4].weight.data *= 1e6
    module[9].weight.data /= 1e3
    report = edgecnn.export(module, labels=LABELS, precision="fp16", out=tmp_path, **RGB)
    graph = onnx.load(report.files[0].path).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    assert (types["2/Relu"], types["4/Conv"]) == (onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT)
    readers = [node.op_type for node in graph.node if {"4/Conv", "5/Relu"} & set(node.input)]
    assert "Cast" not in readers and report.files[0].latency_ms is None


def test_other_weights_need_force_and_leave_nothing_stale(exported, tmp_path):
    for path in exported.values():
        shutil.copy(path, tmp_path)
    options = {"labels": LABELS, "out": tmp_path, "name": "lenet5", **RGB}
    with pytest.raises(InputError, match="--force"):
        edgecnn.export(small_cnn(), **options)
    assert len(list(tmp_path.iterdir())) == 3
    edgecnn.export(small_cnn(), force=True, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["lenet5.fp32.onnx"]


def lopsided():
    """LeNet-5 with the same answers, but one channel so large that int8 loses the others."""
    network = load_network("lenet5", None, {})
    module = copy.deepcopy(network.module)
    module.conv2.weight.data[0] *= 1000
    module.conv2.bias.data[0] *= 1000
    module.dense1.weight.data[:, :16] /= 1000
    return module, {"labels": network.card.labels, "size": 28, "mean": [0.1307], "std": [0.3081]}


def test_the_bundled_digits_serve_the_bundled_weights_only(tmp_path):
    module, described = lopsided()
    with pytest.raises(InputError, match="needs real images"):
        edgecnn.export(module, precision="int8", out=tmp_path, **described)


def test_sensitive_layers_stay_in_float(tmp_path):
    module, described = lopsided()
    report = edgecnn.export(module, data=zoo.DIGITS, precision="int8", out=tmp_path, **described)
    assert report.files[0].comparison.drop.points <= 1
    [note] = [note for note in report.notes if "left in float" in note]
    assert "conv2" in note and "dense1" in note and "dense2" not in note


def test_a_failing_file_is_not_left_behind(tmp_path, monkeypatch):
    module, described = lopsided()
    monkeypatch.setattr("edgecnn.convert.tune._most_sensitive_first", lambda *_: [])
    with pytest.raises(CheckError, match="int8 was not written") as caught:
        edgecnn.export(module, data=zoo.DIGITS, out=tmp_path, **described)
    assert [file.failure is None for file in caught.value.report.files] == [True, False]
    assert [path.name for path in tmp_path.iterdir()] == ["sequential.fp32.onnx"]


@pytest.mark.parametrize("channels_last", [False, True])
def test_another_frameworks_file(colours, tmp_path, channels_last):
    shape, order = ("1,32,32,3", "0,3,1,2") if channels_last else ("1,3,32,32", "0,1,2,3")
    model = onnx.parser.parse_model(f"""<ir_version: 7, opset_import: ["" : 12]>
        keras (float[{shape}] input_1) => (float[1,3] out) <int64[2] flat = {{1, -1}}> {{
            a = Transpose <perm = [{order}]> (input_1)  b = Conv (a, w)  c = Relu (b)
            d = GlobalAveragePool (c)  e = Reshape (d, flat)  out = Softmax (e) }}""")
    weights = np.eye(3, dtype=np.float32)[:, :, None, None]
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, source := tmp_path / "keras.onnx")
    described = {"labels": LABELS, "mean": [0, 0, 0], "std": [1, 1, 1]}
    report = edgecnn.export(source, data=colours, out=tmp_path, **described)
    assert [file.comparison.accuracy for file in report.files] == [100, 100]
    assert Predictor(tmp_path / "keras.int8.onnx").card.output == "probabilities"
    assert edgecnn.validate(tmp_path / "keras.fp32.onnx", against=source, data=colours).passed
