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
from edgecnn.compress import distill
from edgecnn.compress.compressor import Compressor
from edgecnn.compress.factorize import Whitened
from edgecnn.compress.goal import Goal
from edgecnn.compress.layers import find_layers
from edgecnn.compress.plan import Choice, Plan, Planner
from edgecnn.compress.search import Search
from edgecnn.compress.statistics import gather
from edgecnn.compress.steps import orthogonalize
from edgecnn.compress.teacher import Teacher
from edgecnn.compress.trials import Candidate
from edgecnn.convert.source import fp32_graph
from edgecnn.convert.write import add_card, write_graph
from edgecnn.data.load import load_data
from edgecnn.data.pixels import Pixels
from edgecnn.measure.compare import compare, relative_error
from edgecnn.networks.load import load_network
from edgecnn.networks.weights import save_checkpoint
from edgecnn.support import zoo
from tests.helpers import RGB, cli, refused, small_cnn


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
    choices = {layer.name: Choice(*cut) for layer, cut in zip(compressor.layers, cuts, strict=True)}
    student = compressor.cut(Plan(choices, 0, 0))
    before = relative_error(network.run(fresh), compressor.as_network(student).run(fresh))
    monkeypatch.setattr(distill, "monotonic", itertools.count().__next__)  # a second for each look
    compressor.distill(student, 200)
    small = compressor.as_network(student)
    assert relative_error(network.run(fresh), small.run(fresh)) < 0.8 * before
    assert compare(network.run(fresh), small.run(fresh), "logits").agreement > 95
    save_checkpoint(tmp_path / "small.safetensors", small.module, small.card, small.trained_on)
    again = load_network(tmp_path / "small.safetensors", None, {})
    np.testing.assert_allclose(again.run(fresh), small.run(fresh), atol=1e-4)
    assert again.card.source.sha256 == small.card.source.sha256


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
    whole = {x.name: Choice(x.channels, x.outputs, 0, 0) for x in compressor.layers}
    student = compressor.cut(Plan({**whole, "4": Choice(16, 16, 24, 0)}, 0, 0, scale=0.75))
    assert compressor.distill(student, 0.5) > 0
    small = compressor.as_network(student)
    assert small.card.preprocessing.shape == (96, 96, 3)
    model, card = fp32_graph(small, "uint8-nhwc")
    assert "Range" not in {node.op_type for node in model.graph}
    write_graph(ir.to_proto(model), tmp_path / "small.onnx")
    add_card(tmp_path / "small.onnx", card)
    for source in (network.module, small.module):
        assert edgecnn.validate(tmp_path / "small.onnx", against=source, data=colours).passed


def test_plans_keep_their_limits(studied):
    _, compressor, spectra, _ = studied

    class Arithmetic:
        def milliseconds(self, shape):
            return shape.work()[..., 0]

    planner = Planner(compressor.layers, compressor.links, spectra, Arithmetic())
    assert planner.original.weights == 44_426 - 236  # without the biases
    plan = planner.plan(planner.original.milliseconds / 2, 12_000)
    assert 0.4 < plan.milliseconds / planner.original.milliseconds <= 0.5
    assert 9_000 < plan.weights <= 12_000
    module = compressor.cut(plan).module
    assert sum(p.numel() for p in module.parameters() if p.ndim > 1) == plan.weights


def test_a_lucky_candidate_is_not_chosen():
    labels, reference = np.zeros(40, int), np.tile([0.8, 0.2], (40, 1))
    reference[0], answers = (0.2, 0.8), reference.copy()
    answers[1] = 0.2, 0.8  # one answer gained and one lost
    found, estimate = (compare(reference, answers, "probabilities", x) for x in (labels, None))
    lucky = Candidate("try1.int8", "int8", 10, 1.0, 3.0, found, estimate.drop)
    goal = Goal(1, None, None, None)
    assert (found.drop.points, goal.miss(lucky), goal.is_unclear(lucky)) == (0, "accuracy", True)
    assert replace(goal, max_drop=None, speedup=2, max_bytes=9).miss(lucky) == "size"


def test_right_answers_outrank_close_logits():
    reference = np.tile([1.0, 0.0, -50], (40, 1))
    outputs = {"flipped": reference[:, [1, 0, 2]], "shifted": reference + 20}
    found = {name: compare(reference, logits, "logits") for name, logits in outputs.items()}
    tried = [Candidate(name, "int8", 10, 1.0, 3.0, one, one.drop) for name, one in found.items()]
    assert Goal(None, 2, None, None).ranked(tried)[0].name == "shifted"


@pytest.mark.heavy
def test_the_whole_search_survives_an_interruption(tmp_path, monkeypatch, digits):
    data, out = tmp_path / "digits.npz", tmp_path / "small.onnx"
    np.savez(data, x=digits[0])
    options = {"data": data, "out": out, "max_drop": 5, "max_size": 100_000, "time": 50}
    finish = Search._finish

    def interrupt(*arguments):
        finish(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Search, "_finish", interrupt)
        edgecnn.optimize("lenet5", **options)
    assert edgecnn.Predictor(out).self_check().passed
    assert "--resume" in refused("optimize", "lenet5", "--data", data, "--out", out)
    result = edgecnn.optimize("lenet5", resume=True, keep=2, **options)
    assert {"try1", "try2"} <= {candidate.name.split(".")[0] for candidate in result.candidates}
    assert out.stat().st_size == result.best.bytes <= 100_000 and result.runners_up[0].exists()
    assert not (tmp_path / "small.onnx.search").exists()
    assert cli("validate", out, "--against", result.checkpoint, "--data", data).code == 0
    assert cli("validate", out, "--data", data, "--max-drop=6").code == 0
    assert cli("export", result.checkpoint, "--out", tmp_path).code == 0


def test_too_little_time_gives_plain_export(tmp_path):
    command = (
        "optimize",
        "lenet5",
        "--data",
        zoo.DIGITS,
        "--out",
        tmp_path / "net.onnx",
        "--time=0.1s",
    )
    done = cli(*command)
    assert done.code == 0 and "Nothing beat plain export" in done.out
    assert "--force" in refused(*command)
    assert cli(*command, "--force", "--max-size=1KB").code == 1
