import numpy as np
import onnx
import pytest
import torch

import edgecnn
from edgecnn.networks.load import load_network
from tests.helpers import cli, refused


def damaged(path, target, change):
    """A copy in which the second convolution's weights have gone through `change`."""
    model = onnx.load(path)
    [tensor] = [t for t in model.graph.initializer if tuple(t.dims) == (16, 6, 5, 5)]
    array = change(onnx.numpy_helper.to_array(tensor))
    tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
    onnx.save(model, target)
    return target


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_a_good_file_passes(exported, precision):
    done = cli("validate", exported[precision], "--json")
    comparisons = done.json()["comparisons"]
    assert (done.code, list(comparisons), comparisons["7"]["images"]) == (0, ["1", "2", "7"], 1000)
    assert comparisons["7"]["accuracy"] > 99


@pytest.mark.parametrize(
    ("precision", "change", "cause"),
    [
        ("fp32", lambda w: w * np.float32(1.01), "outputs differ"),
        ("fp32", lambda w: w * np.float32("inf"), "diverge"),
        ("fp16", lambda w: w[::-1], "outputs differ"),
        ("int8", lambda w: w[:, :, ::-1], "outputs differ"),
    ],
)
def test_one_bad_layer_is_named(exported, tmp_path, precision, change, cause):
    done = cli("validate", damaged(exported[precision], tmp_path / "bad.onnx", change))
    assert done.code == 1 and cause in done.out
    assert "first diverge at conv2/Conv" in done.out or "first diverge at act2/Relu" in done.out


def test_nan_fails(exported, tmp_path):
    model = onnx.load(exported["fp32"])
    [bias] = [tensor for tensor in model.graph.initializer if tuple(tensor.dims) == (10,)]
    bias.raw_data = np.full(10, np.nan, np.float32).tobytes()
    onnx.save(model, tmp_path / "nan.onnx")
    done = cli("validate", tmp_path / "nan.onnx", "--json")
    assert done.code == 1 and "NaN" in " ".join(done.json()["failures"])


def test_the_wrong_source(exported, tmp_path):
    module = load_network("lenet5", None, {}).module
    module.dense2.weight.data = module.dense2.weight.data.flip(0)
    torch.save(module.state_dict(), tmp_path / "other.pt")
    failures = edgecnn.validate(exported["fp32"], weights=tmp_path / "other.pt").failures
    assert "Wrong source" in failures[0] and "dense2/Gemm" in failures[-1]


def test_an_unknown_source_must_be_named(colour_model):
    assert "--against" in refused("validate", colour_model)


def test_without_torch_only_the_self_check_runs(exported, tmp_path, monkeypatch):
    monkeypatch.setattr("edgecnn.api.validate.has_export", lambda: False)
    done = cli("validate", exported["int8"])
    assert done.code == 0 and "only the card's self-check ran" in done.out
    assert cli("validate", damaged(exported["int8"], tmp_path / "bad.onnx", np.negative)).code == 1
