import numpy as np
import onnx
import pytest
import torch

import edgecnn
from edgecnn.networks.load import load_network
from edgecnn.support import zoo
from tests.helpers import RGB, cli, refused, small_cnn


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


@pytest.fixture
def without_torch(monkeypatch):
    for module in ("api.validate", "support.extras"):
        monkeypatch.setattr(f"edgecnn.{module}.has_export", lambda: False)


def test_without_torch_or_data_only_the_self_check_runs(exported, tmp_path, without_torch):
    done = cli("validate", exported["int8"])
    assert done.code == 0 and "only the card's self-check ran" in done.out
    assert cli("validate", damaged(exported["int8"], tmp_path / "bad.onnx", np.negative)).code == 1
    assert "--against" in refused("validate", exported["int8"], "--max-drop=1")


def test_without_torch_labels_still_give_accuracy(exported, digits, tmp_path, without_torch):
    command = "validate", exported["int8"], "--data", zoo.DIGITS
    found = cli(*command, "--json").json()
    answers = edgecnn.Predictor(exported["int8"]).predict_batch(digits[0])
    is_right = [answer.index for answer in answers] == digits[1]
    assert found["accuracy"] == pytest.approx(100 * is_right.mean())
    assert found["classes"][9]["recall"] == pytest.approx(100 * is_right[digits[1] == 9].mean())
    assert [cli(*command, f"--min-accuracy={x}").code for x in (98, 99.9)] == [0, 1]
    np.savez(tmp_path / "bare.npz", x=digits[0])
    assert "labelled" in refused(*command[:3], tmp_path / "bare.npz", "--min-accuracy=50")
    np.savez(tmp_path / "shifted.npz", x=digits[0], y=(digits[1] + 1) % 10)
    done = cli(*command[:3], tmp_path / "shifted.npz")
    assert done.code == 1 and "another order" in done.out


def test_a_missed_accuracy_blames_no_node_of_a_faithful_file(exported):
    result = edgecnn.validate(exported["int8"], min_accuracy=99.9)
    assert result.failures == ("The accuracy is 99.20%, under the minimum of 99.9%.",)


def test_against_one_of_our_own_files(exported, tmp_path, without_torch):
    found = edgecnn.validate(exported["int8"], against=exported["fp32"])
    assert found.verdict == "within" and 0 < found.comparisons[7].relative_error < 0.05
    bad = damaged(exported["fp32"], tmp_path / "bad.onnx", lambda w: w * np.float32(1.01))
    assert "outputs differ" in edgecnn.validate(bad, against=exported["fp32"]).failures[-1]


def test_new_against_old_with_other_weights_and_another_order(exported, tmp_path):
    network = load_network("lenet5", None, {})
    module, rule = network.module, network.card.preprocessing
    for tensor in (module.output.weight, module.output.bias):
        tensor.data = tensor.data.flip(0)
    described = {"size": 28, "mean": rule.mean, "std": rule.std, "labels": list("9876543210")}
    with np.load(zoo.DIGITS) as archive:
        np.savez(data := tmp_path / "named.npz", x=archive["x_val"], y=archive["y_val"].astype(str))
    new = edgecnn.export(module, out=tmp_path, name="new", **described).fastest
    found = edgecnn.validate(new, against=exported["fp32"], data=data)
    assert found.passed and found.comparisons[7].agreement > 99
    module.output.bias.data[0] += 7
    worse = edgecnn.export(module, out=tmp_path, name="worse", **described).fastest
    assert "over the budget" in edgecnn.validate(worse, against=new, data=data).failures[0]
    other = edgecnn.export(small_cnn(), out=tmp_path, labels="a,b,c", **RGB).fastest
    assert "other labels" in refused("validate", new, "--against", other)


def test_the_budget_is_the_one_at_export(tmp_path):
    [file] = edgecnn.export("lenet5", precision="int8", max_drop=4, out=tmp_path).files
    found, strict = (edgecnn.validate(file.path, images=100, max_drop=x) for x in (None, 1))
    assert (found.max_drop, found.verdict, strict.verdict) == (4, "within", "cannot tell")
    assert edgecnn.validate(zoo.LENET5_FILE).max_drop == 1


def test_a_gate_does_not_open_on_two_pictures_however_many_copies(exported, digits, tmp_path):
    np.savez(tmp_path / "two.npz", x=np.tile(digits[0][:2], (500, 1, 1)))
    done = cli("validate", exported["int8"], "--data", tmp_path / "two.npz")
    assert done.code == 1 and "cannot tell" in done.out and "998" in done.out
    assert "pass" not in done.out.lower()


def test_labels_in_another_order_are_refused(exported, digits, tmp_path):
    np.savez(tmp_path / "turned.npz", x=digits[0], y=9 - digits[1])
    assert "another order" in refused(
        "validate", exported["int8"], "--data", tmp_path / "turned.npz"
    )
