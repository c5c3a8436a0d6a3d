import copy
import getpass
import shutil

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import edgecnn
from edgecnn import CheckError, InputError, Predictor
from edgecnn.networks.load import load_network
from edgecnn.runtime.preprocess import normalize
from edgecnn.runtime.session import ort
from edgecnn.search.candidate import Recipe
from edgecnn.support import zoo
from tests.helpers import RGB, ROOT, cli, photo, refused, small_cnn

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


def test_int8_runs_in_integers_from_the_pixels_on(colours, tmp_path):
    fp32, int8 = edgecnn.export(small_cnn(), data=colours, labels=LABELS, out=tmp_path, **RGB).files
    found = fused_operators(int8.path, tmp_path)
    assert found.count("QLinearConv") >= 2 and found.count("QGemm") == 1
    assert not {"Conv", "Cast", "QuantizeLinear", "DequantizeLinear"} & set(found)
    assert (fp32.int8_share, int8.int8_share) == (0, 100) and int8.comparison.relative_error < 0.01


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


def test_training_and_every_file_follow_bgr_and_padding(colours, tmp_path):
    out = tmp_path / "net.safetensors"
    described = {**RGB, "bgr": True, "pad": 0, "interpolation": "opencv-linear"}
    edgecnn.train("lenet5", data=colours, out=out, epochs=30, **described)
    for file in edgecnn.export(out, data=colours, out=tmp_path).files:
        assert Predictor(file.path).predict(colours / "red" / "0.png").label == "red"
        assert "Gather" not in fused_operators(file.path, tmp_path)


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


def test_one_huge_channel_costs_the_others_nothing(tmp_path):
    module, described = lopsided()
    [file] = edgecnn.export(
        module, data=zoo.DIGITS, precision="int8", out=tmp_path, **described
    ).files
    assert (file.int8_share, file.verdict) == (100, "within")
    assert file.comparison.relative_error < 0.02


class Ramp(nn.Module):
    """Adds or removes a slope across the map, so steep that 8 bits lose the picture on it."""

    def __init__(self, sign):
        super().__init__()
        self.register_buffer("slope", sign * 300 * torch.arange(12.0))

    def forward(self, x):
        return x + self.slope[: x.shape[-1]]


class Fragile(nn.Module):
    """LeNet-5 with one more layer, whose output is right only if it is computed in float."""

    def __init__(self, lenet):
        super().__init__()
        self.before, self.after = lenet[:3], lenet[3:]
        self.up, self.copy, self.down = Ramp(1), nn.Conv2d(6, 6, 1, bias=False), Ramp(-1)
        nn.init.dirac_(self.copy.weight)

    def forward(self, x):
        return self.after(self.down(self.copy(self.up(self.before(x)))))


def fragile():
    module, described = lopsided()
    return Fragile(nn.Sequential(*module.children())), {"data": zoo.DIGITS, **described}


@pytest.fixture
def timings(monkeypatch):
    """Stands in for the clock. A draft takes as long as it has float layers, or as noted here."""
    times = {}

    def wins(*drafts):
        rival, holder = (len(draft.recipe.float_layers) for draft in drafts)
        return times.get(rival, rival) < times.get(holder, holder)

    monkeypatch.setattr("edgecnn.search.tuning._wins", wins)
    return times


@pytest.mark.usefixtures("timings")
def test_a_sensitive_layer_computes_in_float_and_stays_small(tmp_path):
    module, described = fragile()
    report = edgecnn.export(module, out=tmp_path, **described)
    fp32, int8 = report.files
    [note] = [note for note in report.notes if "left in float" in note]
    assert "1 layers" in note and "copy" in note and 90 < int8.int8_share < 100
    assert int8.comparison.drop.points <= 0.3 and int8.bytes < 0.33 * fp32.bytes


def test_a_start_that_is_no_slower_in_float_comes_before_the_sensitive_layers(tmp_path, timings):
    timings.update({1: 0, 3: 0})
    module, described = fragile()
    report = edgecnn.export(module, precision="int8", out=tmp_path, **described)
    [note] = [note for note in report.notes if "left in float" in note]
    assert "3 tries" in note and "3 layers" in note and "before.0" in note
    assert report.files[0].path.name == "fragile.mixed.onnx" and report.files[0].verdict == "within"


@pytest.mark.parametrize(("count", "kind"), [(2, "mixed"), (6, "int8-weights")])
def test_the_name_says_how_much_is_int8(exported, tmp_path, monkeypatch, count, kind):
    shutil.copy(exported["int8"], tmp_path)
    layers = ("conv1/Conv", "pool1/Conv", "conv2/Conv", "dense1/Gemm", "dense2/Gemm", "output/Gemm")
    recipe = Recipe("int8", float_layers=layers[:count])
    monkeypatch.setattr("edgecnn.search.plain.fastest_recipe", lambda *_: recipe)
    done = cli("export", "lenet5", "--precision=int8", "--out", tmp_path)
    [path] = tmp_path.iterdir()
    assert path.name == f"lenet5.{kind}.onnx" and path.stat().st_size < 62_000
    row = next(line for line in done.out.splitlines() if path.name in line).split()
    assert row[3] == {"mixed": "57%", "int8-weights": "0%"}[kind] and "passed" in row


@pytest.mark.usefixtures("timings")
def test_a_failing_file_is_not_left_behind(tmp_path, monkeypatch):
    module, described = fragile()
    monkeypatch.setattr("edgecnn.quantize.int8.Quantizer.errors", lambda *_: {})
    with pytest.raises(CheckError, match="int8 was not written") as caught:
        edgecnn.export(module, out=tmp_path, **described)
    assert [file.failure is None for file in caught.value.report.files] == [True, False]
    assert [path.name for path in tmp_path.iterdir()] == ["fragile.fp32.onnx"]


@pytest.mark.parametrize(
    ("options", "code", "written"),
    [
        (["--max-size=100KB"], 0, ["lenet5.int8.onnx"]),
        (["--max-size=100KB", "--precision=fp32,int8"], 1, ["lenet5.int8.onnx"]),
        (["--max-latency=0.01us"], 1, []),
    ],
)
def test_limits_on_size_and_latency(tmp_path, options, code, written):
    done = cli("export", "lenet5", "--out", tmp_path, *options)
    assert done.code == code and "fp32 was not written" in done.out and "over the limit" in done.out
    assert [path.name for path in tmp_path.iterdir()] == written


def test_a_latency_that_cannot_be_measured_is_refused():
    assert "not timed" in refused("export", "lenet5", "--precision=fp16", "--max-latency=1s")


def test_force_leaves_no_earlier_file_beside_the_new_ones(exported, tmp_path):
    shutil.copy(exported["int8"], tmp_path)
    for force, left in ((False, 2), (True, 1)):
        edgecnn.export("lenet5", precision="fp32", out=tmp_path, force=force)
        assert len(list(tmp_path.iterdir())) == left


def test_labels_in_another_order_are_refused(digits, tmp_path):
    np.savez(tmp_path / "shifted.npz", x=digits[0], y=(digits[1] + 1) % 10)
    said = refused(
        "export", "lenet5", "--data", tmp_path / "shifted.npz", "--out", tmp_path / "out"
    )
    assert "in another order" in said and "'1 -> 0'" in said and not (tmp_path / "out").exists()


def test_two_images_prove_nothing(digits, tmp_path):
    np.savez(tmp_path / "two.npz", x=digits[0][:2], y=digits[1][:2])
    command = "export", "lenet5", "--val", tmp_path / "two.npz", "--out", tmp_path
    done = cli(*command, "--precision=int8")
    assert (
        done.code == 0 and "cannot tell" in done.out and "images like them would tell" in done.out
    )
    assert "pass" not in done.out.lower() and (tmp_path / "lenet5.int8.onnx").exists()
    report = cli(*command, "--json").json()
    assert [file["verdict"] for file in report["files"]] == ["within", "cannot tell"]
    assert not report["passed"] and report["fastest"].endswith("fp32.onnx")


def test_test_images_change_no_file(digits, tmp_path):
    (images, labels), files = digits, []
    parts = {"x_train": images[:600], "y_train": labels[:600], "y_test": labels[600:]}
    for name, test in (("clean", images[600:]), ("upside-down", images[600:, ::-1])):
        np.savez(data := tmp_path / f"{name}.npz", x_test=test, **parts)
        [file] = edgecnn.export("lenet5", data=data, val=data, precision="int8", out=tmp_path).files
        files.append(file.path.read_bytes())
        assert file.comparison.images == 400
    assert files[0] == files[1] and file.comparison.accuracy < 70


def test_a_first_look_goes_on_only_while_it_leaves_doubt(digits, tmp_path, monkeypatch):
    monkeypatch.setattr("edgecnn.search.build._BATCHES_FOR_FIRST_LOOK", 1)
    np.savez(tmp_path / "bare.npz", x=digits[0])
    for max_drop, images in ((2, 256), (0.4, 1000)):
        options = {"val": tmp_path / "bare.npz", "max_drop": max_drop, "out": tmp_path}
        [file] = edgecnn.export("lenet5", precision="int8", **options).files
        assert (file.comparison.images, file.verdict) == (images, "within")


class InvertedResidual(nn.Module):
    """MobileNetV3's block: depthwise, with HardSwish and squeeze-and-excitation."""

    def __init__(self):
        super().__init__()
        self.expand = nn.Sequential(nn.Conv2d(8, 24, 1), nn.BatchNorm2d(24), nn.Hardswish())
        self.depthwise = nn.Sequential(nn.Conv2d(24, 24, 3, padding=1, groups=24), nn.ReLU6())
        self.excite = nn.Sequential(nn.Conv2d(24, 24, 1), nn.Hardsigmoid())
        self.project = nn.Conv2d(24, 8, 1)

    def forward(self, x):
        y = self.depthwise(self.expand(x))
        return x + self.project(y * self.excite(y.mean((2, 3), keepdim=True)))


def test_a_depthwise_network(colours, tmp_path):
    torch.manual_seed(0)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3)
    module = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), InvertedResidual(), *head)
    options = {"labels": LABELS, "precision": ["fp32", "fp16", "int8"], "out": tmp_path, **RGB}
    files = edgecnn.export(module, data=colours / "red", **options).files
    errors = [file.comparison.relative_error for file in files]
    assert errors[0] < 1e-6 and errors[1] < 2e-3 and 0 < errors[2] < 0.02
    found = fused_operators(files[2].path, tmp_path)
    assert not {"Conv", "MatMulInteger", "ReduceMean"} & set(found) and files[2].int8_share == 100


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
