"""Files as each released format wrote them. They are never remade: add a folder for a new one."""

from pathlib import Path

import numpy as np
import pytest

import edgecnn
from edgecnn.networks.load import load_network
from edgecnn.runtime.card import VERSION

FILES = sorted(Path(__file__).parent.glob("version-*/*.*"))


def test_there_are_samples_of_the_present_version():
    assert {f.suffix for f in FILES if f.parent.name == f"version-{VERSION}"} == {
        ".onnx",
        ".safetensors",
    }


@pytest.mark.parametrize("file", [f for f in FILES if f.suffix == ".onnx"], ids=lambda f: f.name)
def test_model_files(file, digits):
    predictor = edgecnn.Predictor(file)
    assert predictor.self_check().passed
    found = [result.label for result in predictor.predict_batch(digits[0][:200])]
    assert np.mean(found == digits[1][:200].astype(str)) > 0.97


@pytest.mark.parametrize("file", [f for f in FILES if f.suffix != ".onnx"], ids=lambda f: f.name)
def test_checkpoints(file, digits):
    network = load_network(file, None, {})
    assert network.card.labels == tuple("0123456789") and len(network.trained_on)
    assert np.mean(network.run(digits[0][:200, ..., None]).argmax(1) == digits[1][:200]) > 0.97
