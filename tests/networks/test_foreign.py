"""`export`, `predict` and `inspect` on the same files from other tools."""

import numpy as np
import onnx
import pytest
import torch
from onnx import helper
from onnxruntime import quantization
from PIL import Image

import edgecnn
from edgecnn import InputError, ModelError, Predictor
from tests.helpers import cli, photo, refused, small_cnn

MEANS = "p = GlobalAveragePool(x)  y = Flatten(p)"
DENSE = "f = Reshape(x, rows)  y = MatMul(f, w)"
PLAIN = {"size": 8, "mean": [0] * 3, "std": [1] * 3, "labels": ["a", "b", "c"]}
GREY = {"mean": [0], "std": [1]}
RED = [1, 0, 0]


def saved(folder, signature, body, opset=13, **metadata):
    text = (
        f'<ir_version: 7, opset_import: ["": {opset}, "ai.onnx.ml": 1]> g {signature} {{ {body} }}'
    )
    model = onnx.parser.parse_model(text)
    # Each of three classes gets the mean of every third value, or of a third of them.
    width = 64 if "64" in signature or "8,8]" in signature.replace("3,8,8", "") else 192
    weights = np.eye(3, dtype=np.float32)[np.arange(width) % 3] * 3 / width
    for name, array in (("w", weights), ("rows", np.array([-1, width]))):
        if f"{name})" in body:
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    helper.set_model_props(model, metadata)
    onnx.save(model, folder / "m.onnx")
    return folder / "m.onnx"


def check(file, expected, **described):
    """Predicting with the file, and with its export, gives these probabilities for red."""
    Image.new("RGB", (8, 8), "red").save(picture := file.with_name("red.png"))
    described = PLAIN | described
    exported = edgecnn.export(file, out=file.parent, precision="fp32", **described).fastest
    for model, told in ((file, described), (exported, {})):
        [found] = edgecnn.predict(model, picture, top=3, **told)
        shares = dict(found.top)
        np.testing.assert_allclose([shares[x] for x in "abc"], expected, atol=2e-3)
    assert Predictor(exported).run(np.zeros((3, 8, 8, len(described["mean"])), np.uint8)).shape == (
        3,
        3,
    )
    assert edgecnn.inspect(file, size=8, mean=described["mean"]).layers


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


@pytest.mark.parametrize(
    ("given", "body", "described"),
    [
        ("float[?,3,8,8] x", MEANS, {}),
        ("float[4,3,H,W] x", MEANS, {}),
        ("float[3,8,8] x", "y = ReduceMean <axes = [1, 2], keepdims = 0> (x)", {}),
        ("float[8,8,3] x", DENSE, {}),
        ("float[N,192] x", DENSE, {"layout": "nhwc"}),
        ("float16[N,3,8,8] i", f"x = Cast <to = 1> (i)  {MEANS}", {}),
        ("double[N,3,8,8] i", f"x = Cast <to = 1> (i)  {MEANS}", {}),
        (
            "uint8[N,8,8,3] i",
            f"c = Cast <to = 1> (i)  k = Constant <value_float = 255.0> ()  x = Div(c, k)  {DENSE}",
            {},
        ),
    ],
)
def test_input_forms(tmp_path, given, body, described):
    check(saved(tmp_path, f"({given}) => (float[?,?] y)", body), softmax(RED), **described)


@pytest.mark.parametrize("shape", ["N,8,8", "N,64", "1,1,8,8"])
def test_grey_input_forms(tmp_path, shape):
    file = saved(tmp_path, f"(float[{shape}] x) => (float[?,3] y)", DENSE)
    check(file, softmax(np.array([22, 21, 21]) * 3 / 64 * 76 / 255), **GREY)


def test_a_batch_of_one_that_is_built_in(tmp_path, colours):
    body = f"""t = Constant <value = float[1,1,8,8] {{{",".join("0" * 64)}}}> ()
        c = Concat <axis = 1> (x, t)  v = Conv(c, k)  p = GlobalAveragePool(v)  y = Squeeze(p)"""
    model = onnx.load(file := saved(tmp_path, "(float[1,3,8,8] x) => (float[3] y)", body))
    kernel = 9 * np.eye(3, 4, dtype=np.float32)[..., None, None]
    model.graph.initializer.append(onnx.numpy_helper.from_array(kernel, "k"))
    onnx.save(model, file)
    described = PLAIN | {"labels": "red,green,blue"}
    for one in edgecnn.export(file, data=colours, out=tmp_path, **described).files:
        assert edgecnn.validate(one.path, against=file, data=colours).accuracy == 100


def test_a_file_in_half_precision(tmp_path):
    check(saved(tmp_path, "(float16[N,3,8,8] x) => (float16[N,3] y)", MEANS), softmax(RED))


def test_an_operator_from_a_later_opset(tmp_path):
    file = saved(tmp_path, "(float[N,3,8,8] x) => (float[N,3] z)", f"{MEANS}  z = Gelu(y)", 20)
    check(file, softmax([0.8413, 0, 0]))


def test_flat_colour_needs_its_layout(tmp_path):
    with pytest.raises(ModelError, match="--layout"):
        check(saved(tmp_path, "(float[N,192] x) => (float[N,3] y)", DENSE), RED)


@pytest.mark.parametrize("input_kind", ["uint8-nhwc", "float-nchw"])
def test_bgr_as_declared_or_as_told(tmp_path, input_kind):
    signature = "(float[N,3,8,8] x) => (float[N,3] y)"
    check(
        saved(tmp_path, signature, MEANS, **{"Image.BitmapPixelFormat": "Bgr8"}), softmax([0, 0, 1])
    )
    told = PLAIN | {"bgr": True, "mean": [0.5, 0, 0], "input": input_kind, "force": True}
    file = edgecnn.export(saved(tmp_path, signature, MEANS), out=tmp_path, **told).fastest
    found = Predictor(file).predict(Image.new("RGB", (8, 8), "red")).probabilities
    np.testing.assert_allclose(found, softmax([-0.5, 0, 1]), atol=1e-5)


def test_a_converters_label_and_map_of_scores(tmp_path):
    body = f"""x = ImageScaler <scale = 2.0, bias = [0.0, 1.0, 0.0]> (i)  {MEANS}  s = Softmax(y)
        label = ArgMax <axis = 1> (s)
        scores = ai.onnx.ml.ZipMap <classlabels_strings = ["z", "y", "x"]> (s)"""
    outputs = "(int64[N,1] label, seq(map(string, float)) scores)"
    check(
        file := saved(tmp_path, f"(float[N,3,8,8] i) => {outputs}", body, opset=7),
        softmax([2, 1, 0]),
    )
    done = cli("predict", file, tmp_path / "red.png", "--mean=0", "--std=255/255", "--json")
    assert done.json()[0]["top"][0]["label"] == "z"


@pytest.mark.parametrize(
    ("end", "expected"),
    [
        ("l = LogSoftmax(y)  z = Exp(l)", softmax(RED)),
        ("s = Sigmoid(y)  z = Identity(s)", [0.731, 0.5, 0.5]),
    ],
)
def test_kinds_of_scores(tmp_path, end, expected):
    check(saved(tmp_path, "(float[N,3,8,8] x) => (float[N,3] z)", f"{MEANS}  {end}"), expected)


def test_two_heads_need_a_choice(tmp_path):
    signature = "(float[N,3,8,8] x) => (float[N,3] y, float[N,3] other)"
    file = saved(tmp_path, signature, f"{MEANS}  other = Neg(y)")
    told = "--mean=0,0,0", "--std=1,1,1", "--labels=a,b,c"
    for command in (["export", file, "--out", tmp_path], ["predict", file, "x.png"]):
        assert "--output. It has 'y [3 values]', 'other [3 values]'" in refused(*command, *told)
    check(file, softmax([-1, 0, 0]), output="other")


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    """As PyTorch exports it by default, with open sizes."""
    path, shapes = tmp_path_factory.mktemp("traced") / "net.onnx", ({0: "n", 2: "h", 3: "w"},)
    example = (torch.zeros(2, 3, 8, 8),)
    torch.onnx.export(small_cnn().eval(), example, path, dynamic_shapes=shapes, external_data=False)
    model = onnx.load(path)
    del model.graph.value_info[:]
    onnx.save(model, path)
    return path


def test_open_sizes_are_counted_from_size(traced):
    assert edgecnn.inspect(traced, size=(8, 16), profile=True).macs == 128 * 432 + 32 * 2304 + 48
    with pytest.raises(InputError, match="--size"):
        edgecnn.inspect(traced)


@pytest.mark.parametrize("form", ["dynamic", "QDQ", "QOperator"])
def test_a_file_that_is_quantized_already(traced, tmp_path, form):
    pictures = [np.asarray(photo(8, 8, seed)) for seed in range(8)]
    file, name = tmp_path / "q.onnx", onnx.load(traced).graph.input[0].name
    feeds = iter({name: x.transpose(2, 0, 1)[None] / np.float32(255)} for x in pictures)
    reader = type("Reader", (), {"get_next": lambda _: next(feeds, None)})()
    types = {"weight_type": quantization.QuantType.QUInt8}
    if form == "dynamic":
        quantization.quantize_dynamic(traced, file, **types)
    else:
        types |= {"activation_type": quantization.QuantType.QUInt8, "per_channel": True}
        quantization.quantize_static(traced, file, reader, quantization.QuantFormat[form], **types)
    original = Predictor(file, preprocessing=edgecnn.Preprocessing(8, 8, (0,) * 3, (1,) * 3))
    fp32, int8 = edgecnn.export(file, out=tmp_path, **PLAIN).files
    for one, weights in ((fp32, {"fp32"}), (int8, {"uint8", "int8"})):
        assert Predictor(one.path).card.precision == one.precision
        assert {x.precision for x in edgecnn.inspect(one.path).layers if x.macs} <= weights
        np.testing.assert_allclose(
            Predictor(one.path).run(np.array(pictures)), original.run(np.array(pictures)), atol=5e-3
        )
    assert int8.verdict == "within" and original.card.precision == "int8"
    assert edgecnn.inspect(file, size=8).macs == edgecnn.inspect(traced, size=8).macs
