import numpy as np
import pytest
import torch

import edgecnn
from edgecnn import ModelError, Predictor
from edgecnn.networks.load import load_network
from edgecnn.runtime.preprocess import normalize, preprocess
from tests.helpers import photo, provided

transformers = pytest.importorskip("transformers")


def saved(folder, processor, **settings):
    torch.manual_seed(0)
    sizes = {"embedding_size": 8, "hidden_sizes": [8], "depths": [1], "layer_type": "basic"}
    config = transformers.ResNetConfig(id2label={0: "a", 1: "b", 2: "c"}, **sizes, **settings)
    model = transformers.ResNetForImageClassification(config).eval()
    for part in (model, processor):
        part.save_pretrained(folder)
    return model


def test_a_saved_folder(tmp_path):
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 56})
    model = saved(tmp_path / "mine", processor, problem_type="multi_label_classification")
    file = edgecnn.export(tmp_path / "mine", out=tmp_path).fastest
    expected = model(**processor(photo(99, 64), return_tensors="pt")).logits.sigmoid()[0].detach()
    np.testing.assert_allclose(
        Predictor(file).predict(photo(99, 64)).probabilities, expected, atol=1e-3
    )
    assert (file.name, Predictor(file).card.labels) == ("mine.fp32.onnx", ("a", "b", "c"))
    assert str(tmp_path).encode() not in file.read_bytes()
    assert edgecnn.validate(file, against=tmp_path / "mine").passed


@pytest.mark.parametrize(
    "family",
    [
        "ViT",
        "DeiT",
        "Beit",
        "Bit",
        "MobileNetV2",
        "MobileViT",
        "EfficientNet",
        "Levit",
        "PoolFormer",
    ],
)
def test_each_processors_own_numbers(tmp_path, family):
    published = {"size": {"shortest_edge": 288}} if family == "MobileViT" else {}
    saved(tmp_path, processor := getattr(transformers, f"{family}ImageProcessor")(**published))
    rule = load_network(tmp_path, None, {}).card.preprocessing
    for picture in (photo(333, 500), photo(641, 427)):
        expected = processor(picture, return_tensors="pt")["pixel_values"].numpy()
        error = np.abs(normalize(preprocess(picture, rule)[None], rule) - expected)
        assert error.mean() * 255 * max(rule.std) < 0.25


def test_what_a_folder_lacks_is_never_guessed(tmp_path):
    model = saved(tmp_path, transformers.ViTImageProcessor())
    (tmp_path / "preprocessor_config.json").unlink()
    with pytest.raises(ModelError, match="--size, --mean, --std"):
        load_network(tmp_path, None, {})
    model.resnet.save_pretrained(tmp_path)
    with pytest.raises(ModelError, match="no head"):
        load_network(tmp_path, None, {})


@pytest.mark.heavy
def test_resnet_50_from_the_hub(tmp_path):
    file = edgecnn.export("hf:microsoft/resnet-50", out=tmp_path).fastest
    found = edgecnn.validate(file, data=provided("DATA") / "imagenet" / "val", images=50)
    assert found.passed and found.accuracy > 70
