import json
import re
import shutil

import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import save_file

import edgecnn
from edgecnn import ModelError
from edgecnn.networks.factory import from_zoo
from edgecnn.networks.load import load_network
from edgecnn.networks.source import open_source
from edgecnn.runtime.card import Card
from edgecnn.support import zoo
from tests.helpers import RGB, small_cnn

DESCRIBED = {**RGB, "labels": "a,b,c"}
STATE = small_cnn().state_dict()


@pytest.fixture
def factory(tmp_path):
    (tmp_path / "neighbour.py").write_text("from tests.helpers import small_cnn")
    (tmp_path / "net.py").write_text("from neighbour import small_cnn as net")
    return f"{tmp_path}/net.py:net"


@pytest.mark.parametrize(
    ("name", "side", "classes", "count"),
    [
        ("lenet5", 28, 10, 44_426),
        ("fashion-cnn", 28, 10, 80_662),
        ("mlp", 28, 10, 235_146),
        ("vgg16", 224, 1000, 138_357_544),
        ("vgg19", 224, 1000, 143_667_240),
    ],
)
def test_parameter_counts(name, side, classes, count):
    rule = edgecnn.Preprocessing(side, side, *[[1] * (1 if side == 28 else 3)] * 2)
    module = from_zoo(name).build(Card(["x"] * classes, rule), ["no memory is needed"])
    assert sum(parameter.numel() for parameter in module.parameters()) == count
    assert (zoo.FOLDER / f"{name}.md").is_file()


@pytest.mark.parametrize(
    "content",
    [
        STATE,
        {"epoch": 3, "model_state_dict": STATE, "optimizer": {"state": {}}},
        {"network": {f"module._orig_mod.{key}": value for key, value in STATE.items()}},
    ],
)
def test_every_way_to_save_gives_the_same_model(factory, tmp_path, content):
    torch.save(content, tmp_path / "w.pt")
    save_file(STATE, tmp_path / "w.safetensors")
    hashes = {
        load_network(factory, path, DESCRIBED).card.source.sha256 for path in tmp_path.glob("w.*")
    }
    assert hashes == {load_network(small_cnn(), None, DESCRIBED).card.source.sha256}


def test_mismatched_weights_name_their_keys(factory, tmp_path):
    state = {**small_cnn(4).state_dict(), "extra": torch.ones(1)}
    del state["0.bias"]
    torch.save(state, tmp_path / "w.pt")
    with pytest.raises(
        ModelError, match=r"missing: '0.bias'.*'extra'.*9.weight \[4, 16\], not \[3, 16\]"
    ):
        load_network(factory, tmp_path / "w.pt", DESCRIBED)


def test_a_pickle_never_runs(factory, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"state_dict": Payload()}, tmp_path / "w.pt")
    with pytest.raises(ModelError, match="could run code"):
        load_network(factory, tmp_path / "w.pt", DESCRIBED)
    assert not (tmp_path / "ran").exists()


def test_a_checkpoint_cannot_name_code(tmp_path):
    (tmp_path / "net.py").write_text("raise SystemExit('it ran')")
    card = json.loads(load_network("lenet5", None, {}).card.to_json())
    card["source"]["name"] = f"{tmp_path}/net.py:net"
    save_file(STATE, tmp_path / "w.safetensors", {"edgecnn": json.dumps(card)})
    with pytest.raises(ModelError, match="Name the code yourself"):
        load_network(tmp_path / "w.safetensors", None, {})


def test_nothing_is_guessed(factory, tmp_path):
    with pytest.raises(ModelError, match="has no weights"):
        load_network(factory, None, DESCRIBED)
    torch.save(load_network("lenet5", None, {}).module.state_dict(), tmp_path / "w.pt")
    with pytest.raises(ModelError, match="--labels, --size, --mean, --std"):
        load_network("lenet5", tmp_path / "w.pt", {})


def test_a_zoo_file_is_a_template(tmp_path):
    shutil.copy(zoo.FOLDER / "lenet5.py", tmp_path / "mine.py")
    network = load_network(f"{tmp_path}/mine.py:lenet5", zoo.LENET5_WEIGHTS, {})
    assert network.card.source.name == "mine.py:lenet5"


@pytest.mark.parametrize("name", ["mnasnet0_5", "densenet121", "vit_b_32"])
def test_torchvision_state_dicts_as_saved_and_as_published(name, tmp_path):
    module = torchvision.models.get_model(
        name, num_classes=3, **({"image_size": 32} if "vit" in name else {})
    )
    expected = load_network(module, None, DESCRIBED).card.source.sha256
    published = {
        re.sub(r"(denselayer\d+\.(norm|conv))([12])", r"\1.\3", key)
        .replace(".mlp.0", ".mlp.linear_1")
        .replace(".mlp.3", ".mlp.linear_2"): value
        for key, value in module.state_dict().items()
    }
    for state in (module.state_dict(), published):
        torch.save(state, tmp_path / "w.pt")
        assert (
            load_network(f"torchvision:{name}", tmp_path / "w.pt", DESCRIBED).card.source.sha256
            == expected
        )


@pytest.mark.parametrize(
    ("lines", "labels"),
    [("name a b c", "a b c"), ("name a b", "name a b"), ("a class b", "a class b")],
)
def test_the_outputs_decide_whether_a_line_is_a_header(factory, tmp_path, lines, labels):
    torch.save(STATE, tmp_path / "w.pt")
    (tmp_path / "labels.txt").write_text(lines.replace(" ", "\n"))
    source = open_source(factory, tmp_path / "w.pt", {**RGB, "labels": tmp_path / "labels.txt"})
    assert source.card.labels == tuple(labels.split())


def test_published_torchvision_weights_bring_their_description(monkeypatch):
    original = torchvision.models.googlenet(transform_input=True, init_weights=False).eval()
    weights = type(torchvision.models.GoogLeNet_Weights.DEFAULT)
    monkeypatch.setattr(weights, "get_state_dict", lambda *_, **__: original.state_dict())
    network = load_network("torchvision:googlenet", None, {})
    assert (network.card.labels[1], network.card.wordnet_ids[1]) == ("goldfish", "n01443537")
    assert (network.card.preprocessing.shorter_side, network.module.transform_input) == (256, True)
    assert network.run(np.zeros((1, 224, 224, 3), np.uint8)).shape == (1, 1000)
