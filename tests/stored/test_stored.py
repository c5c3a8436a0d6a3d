"""Files as each released format wrote them. They are never remade: add a folder for a new one."""

from pathlib import Path

import numpy as np
import pytest

import edgecnn
from edgecnn.data.load import load_data
from edgecnn.evaluate.budget import stored_max_drop
from edgecnn.networks.load import load_network
from edgecnn.networks.weights import checkpoint_bytes
from edgecnn.runtime import second_graph
from edgecnn.runtime.card import VERSION
from edgecnn.support import zoo

FILES = sorted(Path(__file__).parent.glob("version-*/*.*"))
FIRST = Path(__file__).parent / "version-1"


def test_the_first_releases_checksums_keep_their_meaning(tmp_path):
    splits, network = load_data(zoo.DIGITS), load_network("lenet5", None, {})
    assert not len(network.trained_on.hashes)
    again = tmp_path / "again.safetensors"
    again.write_bytes(checkpoint_bytes(network.module, network.card, network.trained_on))
    for trained_on in (network.trained_on, load_network(again, None, {}).trained_on):
        assert trained_on.among(splits.train).all() and not trained_on.among(splits.val).any()


def test_wide_hashes_keep_their_meaning():
    splits = load_data(zoo.DIGITS)
    trained_on = load_network(FIRST / "wide-hashes.safetensors", None, {}).trained_on
    assert not len(trained_on.checksums)
    assert trained_on.among(splits.train).all() and not trained_on.among(splits.val).any()


def test_a_file_keeps_its_budget_and_one_without_has_the_default():
    assert stored_max_drop(FIRST / "with-budget.onnx") == 0.2
    assert stored_max_drop(FIRST / "compressed.onnx") == 1


def test_a_second_graph_is_still_found():
    assert second_graph.unpack(FIRST.with_name("version-2") / "two-graphs.int8.onnx")


def test_there_are_samples_of_the_present_version():
    assert {f.suffix for f in FILES if f.parent.name == f"version-{VERSION}"} == {
        ".onnx",
        ".safetensors",
    }


@pytest.mark.parametrize("file", [f for f in FILES if f.suffix == ".onnx"], ids=lambda f: f.name)
@pytest.mark.parametrize("provider", ["cpu", "openvino"])
def test_model_files(file, provider, digits):
    predictor = edgecnn.Predictor(file, provider)
    assert predictor.self_check().passed
    found = [result.label for result in predictor.predict_batch(digits[0][:200])]
    assert np.mean(found == digits[1][:200].astype(str)) > 0.97


@pytest.mark.parametrize("file", [f for f in FILES if f.suffix != ".onnx"], ids=lambda f: f.name)
def test_checkpoints(file, digits):
    network = load_network(file, None, {})
    assert network.card.labels == tuple("0123456789") and network.trained_on
    assert np.mean(network.run(digits[0][:200, ..., None]).argmax(1) == digits[1][:200]) > 0.97
