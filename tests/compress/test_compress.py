import itertools
from dataclasses import replace

import numpy as np
import onnx_ir as ir
import pytest
import torch
import torchvision
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import edgecnn
from edgecnn.compress.compressor import Compressor
from edgecnn.compress.factorize import Whitened
from edgecnn.compress.layers import find_layers
from edgecnn.compress.plan import Cut, Plan, Planner
from edgecnn.compress.statistics import gather
from edgecnn.data.load import load_data
from edgecnn.data.pixels import Pixels
from edgecnn.data.roles import Roles
from edgecnn.evaluate.budget import Budget
from edgecnn.evaluate.compare import compare, relative_error
from edgecnn.graph.write import add_card, write_graph
from edgecnn.networks.load import load_network
from edgecnn.networks.source import fp32_graph
from edgecnn.networks.weights import checkpoint_bytes
from edgecnn.search.build import Builder
from edgecnn.search.candidate import Recipe
from edgecnn.support import zoo
from edgecnn.training.loop import Step, take_steps
from edgecnn.training.muon import orthogonalize, relative_optimizers
from edgecnn.training.teacher import Teacher
from tests.helpers import RGB, small_cnn


@settings(max_examples=25)
@given(
    st.tuples(st.integers(2, 4), st.integers(2, 3)),
    st.tuples(st.integers(1, 2), st.integers(1, 2)),
    st.tuples(st.integers(0, 2), st.integers(0, 1)),
    st.booleans(),
    st.booleans(),
)
def test_factors_of_full_rank_are_the_layer(kernel, stride, padding, spatial, channel):
    torch.manual_seed(0)
    module, x = (
        nn.Sequential(nn.Conv2d(2, 5, kernel, stride, padding), nn.Flatten()),
        torch.randn(8, 2, 9, 8),
    )
    [layer], _ = find_layers(module, x)
    stats = gather(Teacher(module, "logits", torch.device("cpu"), x), [layer], [x + 1], 50)["0"]
    mean = layer.weight.flatten(1) @ stats.mean.flatten() + layer.bias
    parts = Whitened(layer, layer.weight, stats).parts(spatial * 2 * kernel[0], channel * 5, mean)
    assert len(parts) == 1 + spatial + channel
    torch.testing.assert_close(nn.Sequential(*parts)(x), module[0](x), atol=2e-3, rtol=0)


@settings(max_examples=15)
@given(st.tuples(st.integers(2, 4), st.integers(2, 3)), st.integers(1, 2), st.integers(0, 1))
def test_a_separable_layer_is_found_again(kernel, stride, padding):
    torch.manual_seed(0)
    layer, x = nn.Conv2d(8, 10, kernel, stride, padding), torch.randn(16, 8, 9, 8) + 1
    factors = torch.randn(10, 3), torch.randn(8, 3), torch.randn(3, *kernel)
    # Small logits keep every class likely, so that the fit cares for every output.
    layer.weight.data, layer.bias.data = (
        torch.einsum("nr,cr,rhw->nchw", *factors) / 99,
        0 * layer.bias,
    )
    module = nn.Sequential(layer, nn.Flatten())
    [found], _ = find_layers(module, x)
    stats = gather(Teacher(module, "logits", torch.device("cpu"), x), [found], [x], 50)["0"]
    mean = found.weight.flatten(1) @ stats.mean.flatten() + found.bias
    parts = nn.Sequential(*Whitened(found, found.weight, stats).separable_parts(5, mean))
    assert [part.groups for part in parts] == [1, 5, 1]
    assert (parts(x) - layer(x)).norm() < 0.02 * layer(x).norm()


@settings(max_examples=15)
@given(st.integers(2, 4), st.integers(1, 3), st.booleans())
def test_a_dense_layers_own_pooling_is_found_again(side, sums, channel):
    torch.manual_seed(0)
    x, dense = torch.randn(64, 2, side, side) + 1, nn.Linear(6 * side**2, 5)
    dense.weight.data = (torch.randn(5, 6, sums) @ torch.randn(sums, side**2)).flatten(1) / 30
    module = nn.Sequential(nn.Conv2d(2, 6, 1), nn.Flatten(), dense)
    layers, _ = find_layers(module, x)
    stats = gather(Teacher(module, "logits", torch.device("cpu"), x), layers, [x], 50)["2"]
    whitened = Whitened(layers[1], layers[1].weight, stats)
    errors = whitened.spatial_errors()
    assert errors[sums] < 1e-5 * errors[0] < errors[sums - 1]
    parts = whitened.parts(sums, channel * 5, dense(stats.mean.flatten()).detach())
    torch.testing.assert_close(nn.Sequential(*parts)(module[:2](x)), module(x), atol=2e-3, rtol=0)


def test_residual_channels_are_not_pruned():
    torch.manual_seed(0)
    _, links = find_layers(torchvision.models.resnet18().eval(), torch.randn(1, 3, 32, 32))
    blocks = [f"layer{stage}.{block}" for stage in range(1, 5) for block in (0, 1)]
    found = [(link.producer.name, *link.norms, link.consumer.name) for link in links]
    assert found == [(f"{block}.conv1", f"{block}.bn1", f"{block}.conv2") for block in blocks]


@pytest.fixture(scope="module")
def studied():
    network, splits = load_network("lenet5", None, {}), load_data(zoo.DIGITS)
    fit = Pixels(splits.val, network.card.preprocessing)
    compressor = Compressor(network, "logits", fit, torch.device("cpu"))
    return network, compressor, compressor.study(1e9), splits.train.images


def test_distilling_helps_and_the_checkpoint_rebuilds(studied, tmp_path, monkeypatch):
    network, compressor, _, fresh = studied
    cuts = [(1, 6, 4, 0), (6, 12, 16, 8), (12, 120, 0, 32), (120, 84, 0, 24), (84, 10, 0, 0)]
    named = tuple(Cut(layer.name, *cut) for layer, cut in zip(compressor.layers, cuts, strict=True))
    student = compressor.cut(Plan(named))
    before = relative_error(network.run(fresh), compressor.as_network(student).run(fresh))
    monkeypatch.setattr(
        "edgecnn.training.loop.monotonic", itertools.count().__next__
    )  # a second for each look
    compressor.distill(student, 200)
    small = compressor.as_network(student)
    assert relative_error(network.run(fresh), small.run(fresh)) < 0.8 * before
    assert compare(network.run(fresh), small.run(fresh), "logits").agreement > 95
    (tmp_path / "small.safetensors").write_bytes(
        checkpoint_bytes(small.module, small.card, small.trained_on)
    )
    again = load_network(tmp_path / "small.safetensors", None, {})
    np.testing.assert_allclose(again.run(fresh), small.run(fresh), atol=1e-4)
    assert again.card.source.sha256 == small.card.source.sha256


def test_a_draft_has_the_size_of_its_file_but_lends_it_no_rough_weights(studied, tmp_path):
    network, compressor, _, fresh = studied
    images = load_data(zoo.DIGITS).val
    builder = Builder(
        network, Roles(images, images, None, np.empty(0, np.uint64)), Budget(), tmp_path, 8
    )
    builder.compressor = compressor
    cuts = [Cut(x.name, x.channels, x.outputs, 0, 0) for x in compressor.layers]
    cuts[1] = replace(cuts[1], separable=24)
    recipe = Recipe("fp32", plan=Plan(tuple(cuts)))
    files = builder.write(recipe, "draft", is_draft=True), builder.write(recipe, "file")
    assert files[0].stat().st_size == pytest.approx(files[1].stat().st_size, rel=0.01)
    rough, careful = (edgecnn.Predictor(file).run(fresh) for file in files)
    assert relative_error(network.run(fresh), careful) < relative_error(network.run(fresh), rough)


def test_orthogonalizing_evens_out_the_singular_values():
    torch.manual_seed(0)
    matrix = torch.randn(40, 8) * torch.logspace(0, -1.5, 8)
    values = torch.linalg.svdvals(orthogonalize(matrix))
    assert values.min() > 0.6 and values.max() < 1.3


def test_a_smaller_input_travels_with_the_file(colours, tmp_path):
    described = {**RGB, "size": 128, "resize": 146, "labels": ["red", "green", "blue"]}
    network = load_network(small_cnn(), None, described)
    fit = Pixels(load_data(colours).train, network.card.preprocessing)
    compressor = Compressor(network, "logits", fit, torch.device("cpu"))
    compressor.study(0)
    assert list(compressor.scales(0)) == [1, 0.75]
    student = compressor.cut(
        Plan((Cut("0", 3, 16, 0, 0), Cut("4", 16, 16, 24, 0), Cut("9", 16, 3, 0, 0)), 0.75)
    )
    assert compressor.distill(student, 0.5) > 0
    small = compressor.as_network(student)
    assert small.card.preprocessing.shape == (96, 96, 3)
    model, card = fp32_graph(small, "uint8-nhwc")
    assert "Range" not in {node.op_type for node in model.graph}
    write_graph(ir.to_proto(model), tmp_path / "small.onnx")
    add_card(tmp_path / "small.onnx", card)
    options = {"file": tmp_path / "small.onnx", "data": colours / "red"}
    assert edgecnn.validate(against=small.module, **options).passed
    found = edgecnn.validate(against=network.module, **options)
    assert (found.failures, found.comparisons[7].agreement) == ((), 100)


def test_a_dead_channel_that_its_norm_amplifies_stays_quiet():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8)).eval()
    with torch.no_grad():
        module[0].weight[0] *= 1e-6
        module[0].bias[0] = module[1].running_var[0] = 0
    images = torch.randn(16, 3, 8, 8)
    before = module(images).detach()
    steps = [Step(torch.randn_like(before), 0.5, 2e-3) for _ in range(10)]

    def loss_of(noise):
        return (module(images) * noise).mean()

    assert len(list(take_steps(steps, loss_of, relative_optimizers(module, torch.float32)))) == 10
    moved = (module(images) - before).square().mean((0, 2, 3)).sqrt()
    assert moved[0] < moved[1:].min()


class Arithmetic:
    def milliseconds(self, shape):
        return shape.work()[..., :2].sum(-1)


def test_a_pooled_dense_layer_is_planned_stored_and_quantized(studied, tmp_path, monkeypatch):
    network, _, _, fresh = studied
    monkeypatch.setattr("edgecnn.compress.compressor._WORTH_POOLING", 0)
    fit = Pixels(load_data(zoo.DIGITS).val, network.card.preprocessing)
    compressor = Compressor(network, "logits", fit, torch.device("cpu"))
    spectra = compressor.study(1e9)
    spectra[compressor.layers[2].name].spatial[8:] = 0  # as if the pooling lost nothing
    plan = Planner(compressor.layers, [], spectra, Arithmetic()).plan(np.inf, 30_000)
    assert plan.cuts[2].spatial == 8
    small = compressor.as_network(compressor.cut(plan))
    assert sum(p.numel() for p in small.module.parameters() if p.ndim > 1) == plan.weights
    assert compare(network.run(fresh), small.run(fresh), "logits").agreement > 97
    stored = tmp_path / "small.safetensors"
    stored.write_bytes(checkpoint_bytes(small.module, small.card, small.trained_on))
    [file] = edgecnn.export(stored, data=zoo.DIGITS, precision="int8", out=tmp_path).files
    for provider in ("cpu", "openvino"):
        found = edgecnn.Predictor(file.path, provider).run(fresh)
        assert relative_error(small.run(fresh), found) < 0.03


def test_plans_keep_their_limits(studied):
    _, compressor, spectra, _ = studied
    planner = Planner(compressor.layers, compressor.links, spectra, Arithmetic())
    assert planner.original.weights == 44_426 - 236  # without the biases
    plan = planner.plan(planner.original.milliseconds / 2, 12_000)
    assert 0.4 < plan.milliseconds / planner.original.milliseconds <= 0.5
    assert 9_000 < plan.weights <= 12_000
    module = compressor.cut(plan).module
    assert sum(p.numel() for p in module.parameters() if p.ndim > 1) == plan.weights
