"""Stages, their refit, and the guard against training that does harm."""

import itertools
import math

import numpy as np
import pytest
import torch
import torchvision
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from edgecnn.compress.compressor import Compressor
from edgecnn.compress.plan import Cut, Plan
from edgecnn.data.load import load_data
from edgecnn.data.pixels import Pixels
from edgecnn.data.split import sample
from edgecnn.evaluate.compare import relative_error
from edgecnn.networks.load import load_network
from edgecnn.networks.stages import split_into_stages
from edgecnn.networks.weights import checkpoint_bytes
from edgecnn.support import zoo
from edgecnn.training.guard import never_worse
from edgecnn.training.hooks import watching
from tests.helpers import RGB, small_cnn


class Skipped(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def layer_names(module):
    return [name for name, x in module.named_modules() if isinstance(x, nn.Conv2d | nn.Linear)]


@settings(max_examples=20)
@given(st.lists(st.integers(0, 2), min_size=2, max_size=5))
def test_stages_in_a_row_give_each_layer_its_input(skips):
    torch.manual_seed(0)

    def block(skipped):
        layers = [x for _ in range(skipped or 1) for x in (nn.Conv2d(2, 2, 3, 1, 1), nn.Tanh())]
        return (Skipped if skipped else nn.Sequential)(*layers)

    module, x, inputs = nn.Sequential(*map(block, skips)), torch.randn(2, 2, 5, 5), {}
    parts = {name: module.get_submodule(name) for name in layer_names(module)}
    with watching(parts, lambda name, given, _: inputs.update({name: given})):
        module(x)
    stages = split_into_stages(module, parts)
    assert list(stages) == [f"{number}.0" for number in range(1, len(skips))]
    for name, stage in stages.items():
        torch.testing.assert_close(x := stage(x), inputs[name])


def test_a_residual_block_stays_whole():
    module = torchvision.models.resnet18().eval()
    blocks = [f"layer{stage}.{block}.conv1" for stage in range(1, 5) for block in (0, 1)]
    assert list(split_into_stages(module, layer_names(module))) == [*blocks, "fc"]


@pytest.mark.parametrize(("learnt", "kept"), [(1, 1), (2, 1), (9, 0), (math.nan, 0)])
def test_only_what_helps_is_kept(learnt, kept):
    module = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(module.weight)
    with never_worse(module, lambda: (module.weight - 1).square().sum()):
        nn.init.constant_(module.weight, learnt)
    assert module.weight.item() == kept


@pytest.fixture
def looks_as_seconds(monkeypatch):
    look = itertools.count().__next__
    for name in ("training.loop", "training.refit", "compress.compressor"):
        monkeypatch.setattr(f"edgecnn.{name}.monotonic", look)


@pytest.mark.usefixtures("looks_as_seconds")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_refitting_on_few_images_helps_and_the_checkpoint_rebuilds(dtype, tmp_path, monkeypatch):
    monkeypatch.setattr("edgecnn.training.teacher.fastest_type", lambda *_: dtype)
    monkeypatch.setattr("edgecnn.compress.compressor.distill", lambda *_: 0)
    network, splits = load_network("lenet5", None, {}), load_data(zoo.DIGITS)
    few, fresh = Pixels(sample(splits.val, 100), network.card.preprocessing), splits.train.images
    compressor = Compressor(network, "logits", few, torch.device("cpu"))
    compressor.study(1e9)
    cuts = [Cut(x.name, x.channels, x.outputs, 0, 0) for x in compressor.layers]
    cuts[:2] = Cut(cuts[0].layer, 1, 4, 0, 0), Cut(cuts[1].layer, 4, 16, 0, 0, separable=8)
    student = compressor.cut(Plan(tuple(cuts)))
    before = relative_error(network.run(fresh), compressor.as_network(student).run(fresh))
    compressor.distill(student, 250)
    small = compressor.as_network(student)
    assert relative_error(network.run(fresh), small.run(fresh)) < 0.85 * before
    file = tmp_path / "small.safetensors"
    file.write_bytes(checkpoint_bytes(small.module, small.card, small.trained_on))
    np.testing.assert_allclose(load_network(file, None, {}).run(fresh), small.run(fresh), atol=1e-4)


class Branching(nn.Sequential):
    def forward(self, x):
        return super().forward(x if x.shape[1] == 3 else x.expand(-1, 3, -1, -1))


@pytest.mark.usefixtures("looks_as_seconds")
@pytest.mark.parametrize("kind", [nn.Sequential, Branching])
def test_a_model_that_cannot_be_traced_still_learns(kind, colours, monkeypatch):
    said = []
    monkeypatch.setattr("edgecnn.compress.compressor.say", said.append)
    described = {**RGB, "size": 32, "labels": ["red", "green", "blue"]}
    network = load_network(kind(*small_cnn()), None, described)
    few = Pixels(sample(load_data(colours).train, 16), network.card.preprocessing)
    compressor = Compressor(network, "logits", few, torch.device("cpu"))
    compressor.study(1e9)
    cuts = Cut("0", 3, 16, 0, 0), Cut("4", 16, 16, 0, 0, separable=24), Cut("9", 16, 3, 0, 0)
    assert compressor.distill(compressor.cut(Plan(cuts, 0.75)), 600) > 200
    assert any("only as a whole" in line for line in said) == (kind is Branching)
