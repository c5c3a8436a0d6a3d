import pytest
import torch
import torchvision

import edgecnn
from edgecnn import Predictor
from tests.helpers import provided

pytestmark = pytest.mark.heavy


def test_vgg16(tmp_path):
    imagenet = provided("DATA") / "imagenet"
    for name in ("fit", "val"):
        (tmp_path / name).mkdir()
    for path in sorted((imagenet / "unlabelled").iterdir())[::40]:
        (tmp_path / "fit" / path.name).symlink_to(path)
    for path in sorted((imagenet / "val").iterdir())[::12]:
        (tmp_path / "val" / path.name).symlink_to(path)
    [file] = edgecnn.export("vgg16", data=tmp_path / "fit", precision="int8", out=tmp_path).files
    assert file.bytes <= 140e6 and "goldfish" in Predictor(file.path).card.labels[1]
    assert file.verdict == "cannot tell" and file.comparison.relative_error < 0.06
    # Among so few photos, one changed answer leaves a tight budget unproven.
    found = edgecnn.validate(file.path, data=tmp_path / "val", max_drop=10)
    assert found.passed and found.accuracy > 65 and found.comparisons[7].agreement > 94


def test_a_depthwise_network_is_small_and_right_on_both_engines(tmp_path):
    imagenet, model = provided("DATA") / "imagenet", "timm:mobilenetv3_large_100.ra_in1k"
    fp32, int8 = edgecnn.export(model, data=imagenet / "unlabelled", out=tmp_path).files
    assert int8.path.name.endswith(".int8.onnx") and int8.bytes < 0.3 * fp32.bytes
    for provider in ("cpu", "openvino"):
        options = {"against": fp32.path, "data": imagenet / "val", "provider": provider}
        checked = edgecnn.validate(int8.path, **options)
        found = checked.comparisons[7]
        assert checked.self_check.passed and found.agreement > 96 and found.relative_error < 0.16
        assert found.drop.low < found.estimate.points < found.drop.high + 0.5


@pytest.mark.parametrize(("name", "size"), [("alexnet", 224), ("alexnet", 160), ("googlenet", 96)])
def test_torchvision_architectures(tmp_path, name, size):
    torch.manual_seed(0)
    options = {"transform_input": True} if name == "googlenet" else {}
    module = torchvision.models.get_model(
        name, num_classes=3, **({"init_weights": False} if options else {})
    )
    torch.save(module.state_dict(), tmp_path / "net.pt")
    described = {"size": size, "mean": [0.5] * 3, "std": [0.2] * 3, "labels": ["a", "b", "c"]}
    source = {"model": f"torchvision:{name}", "weights": tmp_path / "net.pt"}
    [file] = edgecnn.export(**source, out=tmp_path, options=options, **described).files
    assert file.comparison.relative_error < 1e-4
    assert edgecnn.validate(file.path, against=source["model"], weights=source["weights"]).passed


def test_lenet5_learns_mnist(tmp_path):
    data, out = provided("DATA") / "mnist", tmp_path / "mine.safetensors"
    edgecnn.train("lenet5", data=data, out=out, epochs=3)
    for file in edgecnn.export(out, data=data, out=tmp_path).files:
        assert file.comparison.accuracy > 98.5 and file.verdict == "within"
